"""The backend that hands each path to the mount that its first name picks, and its walk."""

import inspect
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import wraps
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar, cast

from ...errors import Denied, Unsupported
from ...fs.backend import Access, Backend, Capabilities, Scan
from ...fs.entry import Entry
from ...fs.paths import is_within, parent_of, show
from ...fs.streaming import stream_copy
from ..forwarding import JoinedScan
from .mount import Mount, Unreachable, merged_metadata
from .rules import refusal_to_change

T = TypeVar("T")
R = TypeVar("R")
Method = TypeVar("Method", bound=Callable[..., Any])


def _in_its_mount(method: Method, *, changes: bool) -> Method:
    """Pass a method on to the mount that holds its first argument. Its result must name no path."""
    _, first, *_ = inspect.signature(method).parameters

    @wraps(method)
    def passed_on(self: "Mounts", *arguments: Any, **options: Any) -> Any:
        subject, *rest = arguments or [options.pop(first)]
        path = subject.path if isinstance(subject, Entry) else subject
        mount = self._to_change(path) if changes else self.holder(path)
        return mount.call(method.__name__, subject, *rest, **options)

    return cast(Method, passed_on)


class Mounts(Backend):
    """Its `identity` keys the history, so it stays the same while mounts come and go."""

    def __init__(self, mounts: Sequence[Mount], identity: str) -> None:
        super().__init__(identity)
        self.by_name = {mount.name: mount for mount in mounts}
        self.writable = [mount for mount in mounts if mount.writable]
        self.capabilities = self._what_any_can_do()
        self.metadata = merged_metadata(mounts)
        self.title = "a tree in which each folder at the top is a mount, with a store of its own"

    def mount_at(self, path: str) -> Mount | None:
        return self.by_name.get(path.partition("/")[0])

    def holder(self, path: str) -> Mount:
        if (mount := self.mount_at(path)) is None:
            raise FileNotFoundError(path)
        return mount

    # What is where.

    def store_at(self, path: str) -> Backend:
        mount = self.mount_at(path)
        return mount.store.store_at(mount.inner_path(path)) if mount else self

    def host_folders(self) -> dict[str, Path]:
        return {
            mount.outer_path(top): folder
            for mount in self.by_name.values()
            for top, folder in mount.store.host_folders().items()
        }

    def folder_spellings(self) -> dict[str, tuple[str, ...]]:
        """A spelling that could mean another mount too, as `memory://` can, is left out."""

        def is_clear(spelling: str, mount: Mount) -> bool:
            others = (one for other in self.by_name.values() if other is not mount for one in other.store.spellings)
            return not any(is_within(spelling, other) or is_within(other, spelling) for other in others)

        return {
            name: tuple(spelling for spelling in mount.store.spellings if is_clear(spelling, mount))
            for name, mount in self.by_name.items()
        }

    # Reading.

    readlink = _in_its_mount(Backend.readlink, changes=False)
    attributes = _in_its_mount(Backend.attributes, changes=False)
    extended_attributes = _in_its_mount(Backend.extended_attributes, changes=False)
    was_written_with = _in_its_mount(Backend.was_written_with, changes=False)
    download_url = _in_its_mount(Backend.download_url, changes=False)

    def entry(self, path: str) -> Entry:
        return self._described("entry", path)

    def folder(self, path: str) -> Entry:
        return self._described("folder", path)

    def entries(self, path: str) -> list[Entry]:
        if not path:
            return [Entry(name, "directory") for name in self.by_name]
        mount = self.holder(path)
        return list(map(mount.outer_entry, mount.call("entries", path)))

    def read(self, path: str, start: int = 0, end: int | None = None) -> tuple[bytes, Entry]:
        if not path:
            raise IsADirectoryError(path)
        mount = self.holder(path)
        data, entry = mount.call("read", path, start, end)
        return data, mount.outer_entry(entry)

    def chunks(self, entry: Entry, end: int | None = None) -> Iterator[bytes]:
        mount = self.holder(entry.path)
        with mount.naming(entry.path):
            yield from mount.store.chunks(mount.inner_entry(entry), end)

    def resolve(self, path: str, follow: bool) -> str:
        """Each store keeps links within its own root, so one that leads into another mount is outside too."""
        mount = self.mount_at(path)
        return mount.outer_path(mount.call("resolve", path, follow)) if mount else path

    def check_copy(self, entries: Sequence[Entry]) -> None:
        mount = self.holder(entries[0].path)
        mount.store.check_copy([mount.inner_entry(entry) for entry in entries])

    def scan(self, deep: bool) -> Scan:
        return MountsScan(self, deep)

    def each(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """The items may lie in any mount, so they run side by side if any store gains by that."""
        stores = (mount.store for mount in self.by_name.values())
        runner = next((store for store in stores if type(store).each is not Backend.each), None)
        return runner.each(function, items) if runner else map(function, items)

    # Changing.

    write = _in_its_mount(Backend.write, changes=True)
    append = _in_its_mount(Backend.append, changes=True)
    truncate = _in_its_mount(Backend.truncate, changes=True)
    symlink = _in_its_mount(Backend.symlink, changes=True)
    make_folder = _in_its_mount(Backend.make_folder, changes=True)
    chmod = _in_its_mount(Backend.chmod, changes=True)
    chown = _in_its_mount(Backend.chown, changes=True)
    set_extended_attributes = _in_its_mount(Backend.set_extended_attributes, changes=True)
    remove_file = _in_its_mount(Backend.remove_file, changes=True)
    remove_folder = _in_its_mount(Backend.remove_folder, changes=True)

    def check_access(self, needs: Sequence[tuple[Access, str]]) -> None:
        for mount in self.by_name.values():
            inside = [(access, path) for access, path in needs if path.startswith(mount.prefix)]
            with mount.naming(*{name for _, path in inside for name in (path, parent_of(path))}):
                mount.store.check_access([(access, mount.inner_path(path)) for access, path in inside])

    def remove_files(self, entries: Sequence[Entry]) -> None:
        self._remove_by_mount("remove_files", entries)

    def remove_folders(self, entries: Sequence[Entry]) -> None:
        self._remove_by_mount("remove_folders", entries)

    def copy_file(self, source: Entry, path: str, *, replaces: Entry | None, tag: str) -> Any:
        mount = self._to_change(path)
        if self.holder(source.path) is not mount:
            return stream_copy(self, source, path, replaces, tag)
        with mount.naming(path):
            return mount.call("copy_file", source, mount.inner_path(path), replaces=replaces, tag=tag)

    def move_entry(self, source: Entry, path: str, *, replaces: Entry | None, tag: str) -> Any:
        mount = self._to_change(path)
        if self._to_change(source.path) is not mount:
            raise Unsupported(f"'{show(source.path)}' cannot be renamed into another mount. Use move_items.")
        with mount.naming(path):
            return mount.call("move_entry", source, mount.inner_path(path), replaces=replaces, tag=tag)

    def tidy(self, paths: Sequence[str], tag: str) -> None:
        for mount in self.writable:
            if inside := [mount.inner_path(path) for path in paths if path.startswith(mount.prefix)]:
                mount.store.tidy(inside, tag)

    # The stores as a whole.

    def diagnose(self, may_write: bool) -> dict[str, str]:
        findings = {}
        for name, mount in self.by_name.items():
            if mount.failure:
                findings[f"mount {name}"] = f"UNAVAILABLE. {mount.failure}"
                continue
            findings[f"mount {name}"] = f"{mount.store.title} ({'writable' if mount.writable else 'read-only'})"
            for what, finding in mount.store.diagnose(may_write and mount.writable).items():
                findings[f"mount {name}, {what}"] = finding
        return findings

    def replica_warning(self) -> str | None:
        warnings = {mount.name: mount.store.replica_warning() for mount in self.writable}
        return " ".join(f"In the mount '{name}': {text}" for name, text in warnings.items() if text) or None

    def close(self) -> None:
        with ExitStack() as closing:  # one that fails does not keep the others open
            for mount in self.by_name.values():
                closing.callback(mount.store.close)

    def _what_any_can_do(self) -> Capabilities:
        changeable = [mount.store.capabilities for mount in self.writable]
        return Capabilities(
            writable=bool(changeable),
            links=any(mount.store.capabilities.links for mount in self.by_name.values()),
            modes=any(one.modes for one in changeable),
            owners=any(one.owners for one in changeable),
            folder_moves=any(one.folder_moves for one in changeable),
            ephemeral=bool(changeable) and all(one.ephemeral for one in changeable),
        )

    def _to_change(self, path: str) -> Mount:
        """The path rules refuse these changes first. This stops what gets past them, such as a rollback."""
        mount = self.mount_at(path)
        if refusal := refusal_to_change(mount, path, folder=True):
            raise Denied(refusal)
        assert mount
        if isinstance(mount.store, Unreachable):
            raise mount.store.error()
        return mount

    def _described(self, method: str, path: str) -> Entry:
        if not path:
            return Entry("", "directory")
        mount = self.holder(path)
        return mount.outer_entry(mount.call(method, path))

    def _remove_by_mount(self, method: str, entries: Sequence[Entry]) -> None:
        groups = [(mount, list(group)) for mount, group in groupby(entries, lambda entry: self._to_change(entry.path))]
        for mount, group in groups:
            with mount.naming(*(entry.path for entry in group)):
                getattr(mount.store, method)(list(map(mount.inner_entry, group)))


class OneMountScan(Scan):
    """The store's own scan, with its fast paths, by outer paths."""

    def __init__(self, mount: Mount, deep: bool, expected: int) -> None:
        super().__init__(mount.store)
        self._mount, self._scan = mount, mount.store.scan(deep)
        self._scan.expected = expected

    def listing(self, folder: str) -> list[Entry]:
        return list(self.children(folder))

    def children(self, folder: str, after: bytes = b"") -> Iterable[Entry]:
        if after:
            prefix = self._mount.prefix.encode()
            if after[: len(prefix)] > prefix:
                return ()
            after = after[len(prefix) :] if after.startswith(prefix) else b""
        children = self._scan.children(self._mount.inner_path(folder), after)
        if isinstance(children, list) and not after:
            return self._mount.outer_listing(folder, children)
        return map(self._mount.outer_entry, children)

    def find(self, folder: str, name: str) -> Entry | None:
        found = self._scan.find(self._mount.inner_path(folder), name)
        return found and self._mount.outer_entry(found)

    def describe(self, entry: Entry) -> Entry:
        return self._mount.outer_entry(self._scan.describe(self._mount.inner_entry(entry)))

    def versions(self, entries: Sequence[Entry]) -> list[Hashable | None]:
        return self._scan.versions(self._inner(entries))

    def read_many(self, entries: Sequence[Entry], limit: int) -> Iterator[tuple[bytes, Hashable | None] | OSError]:
        return self._scan.read_many(self._inner(entries), limit)

    def close(self) -> None:
        self._scan.close()

    def _inner(self, entries: Sequence[Entry]) -> list[Entry]:
        """For entries that are as this mount gave them, or that have no `native`."""
        return [entry.native or self._mount.inner_entry(entry) for entry in entries]


class MountsScan(JoinedScan):
    backend: Mounts

    def describe(self, entry: Entry) -> Entry:
        if "/" in entry.path:
            return super().describe(entry)
        with suppress(OSError):  # a mount is there even while its store is not
            return self.backend.entry(entry.path)
        return entry

    def scan_at(self, path: str) -> Scan:
        name = path.partition("/")[0]
        if name not in self.begun:
            # The top holds only the mounts.
            scan = OneMountScan(self.backend.holder(path), self.deep, self.expected) if name else Scan(self.backend)
            self.begun[name] = scan
        return self.begun[name]

    def one_scan_for(self, entries: Sequence[Entry]) -> Scan | None:
        """All the paths that lie between two paths of one mount are in it too."""
        paths = list(map(itemgetter(0), entries))
        return scan if (scan := self.scan_at(min(paths))) is self.scan_at(max(paths)) else None
