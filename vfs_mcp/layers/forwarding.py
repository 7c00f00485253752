"""How a layer passes calls on to the one backend beneath it, and a walk on to several stores."""

import inspect
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import wraps
from itertools import chain, groupby
from typing import Any

from ..fs.backend import Backend, Scan
from ..fs.entry import Entry


class ForwardingBackend(Backend):
    """Passes every member of `Backend` on to `inner`, so that a layer overrides only what it changes.

    Shortcuts are passed on too, which keeps the store's fast paths. So a layer that changes what is read must also
    override `chunks`, `scan` and `copy_file`, and one that changes how files are written must also override
    `copy_file`, `move_entry`, `remove_files`, `remove_folders`, `append`, `truncate` and `check_access`. `Backend`'s
    own version of each leaves the work to the layer's basic methods: `Backend.chunks(self, entry, end)`. `download_url`
    gives the inner store's bytes, so a layer must answer None for a file that it shows differently.

    The attributes are copied from `inner`. To change one, set it after calling this constructor.
    """

    def __init__(self, inner: Backend) -> None:
        super().__init__(inner.identity)
        self.inner = inner
        self.capabilities = inner.capabilities
        self.metadata = inner.metadata
        self.title = inner.title
        self.spellings = inner.spellings
        self.host_folder = inner.host_folder

    def store_at(self, path: str) -> Backend:
        """Over a single store the layer is the store, so that its own capabilities and identity are the ones used."""
        store = self.inner.store_at(path)
        return self if store is self.inner else store


def forwarded(name: str) -> Callable[..., Any]:
    """The method of this name, passed on to the attribute `inner`."""

    @wraps(getattr(Backend, name))
    def method(self: ForwardingBackend, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.inner, name)(*args, **kwargs)

    return method


for _name, _ in inspect.getmembers(Backend, inspect.isfunction):
    if _name not in vars(ForwardingBackend):
        setattr(ForwardingBackend, _name, forwarded(_name))


class JoinedScan(Scan):
    """It hands each path to the scan of the store that holds it, which is begun when the walk first gets there."""

    def __init__(self, backend: Backend, deep: bool) -> None:
        super().__init__(backend)
        self.deep = deep
        self.begun: dict[str, Scan] = {}  # by the folder at which each store shows

    def scan_at(self, path: str) -> Scan:
        """A folder's path ends in a slash if what it holds is meant."""
        raise NotImplementedError

    def one_scan_for(self, entries: Sequence[Entry]) -> Scan | None:
        """The scan that holds them all, if that can be told without looking at each."""
        raise NotImplementedError

    def listing(self, folder: str) -> list[Entry]:
        return self.scan_at(folder + "/").listing(folder)

    def children(self, folder: str, after: bytes = b"") -> Iterable[Entry]:
        return self.scan_at(folder + "/").children(folder, after)

    def find(self, folder: str, name: str) -> Entry | None:
        return self.scan_at(folder + "/").find(folder, name)

    def describe(self, entry: Entry) -> Entry:
        return self.scan_at(entry.path).describe(entry)

    def versions(self, entries: Sequence[Entry]) -> list[Hashable | None]:
        return [*chain.from_iterable(scan.versions(group) for scan, group in self._by_scan(entries))]

    def read_many(self, entries: Sequence[Entry], limit: int) -> Iterator[tuple[bytes, Hashable | None] | OSError]:
        return chain.from_iterable(scan.read_many(group, limit) for scan, group in self._by_scan(entries))

    def close(self) -> None:
        with ExitStack() as closing:
            for scan in set(self.begun.values()):
                closing.callback(scan.close)

    def _by_scan(self, entries: Sequence[Entry]) -> Iterable[tuple[Scan, Sequence[Entry]]]:
        if entries and (scan := self.one_scan_for(entries)):
            return [(scan, entries)]
        return ((scan, list(group)) for scan, group in groupby(entries, lambda entry: self.scan_at(entry.path)))
