"""What a change means to do. A planner reads the root and fills a `Plan` with rows; nothing is touched meanwhile."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from .. import limits
from ..errors import InvalidArgument, NotADirectory
from ..fs import paths
from ..fs.backend import changed_meanwhile
from ..fs.entry import Entry
from ..fs.rooted import RootedFileSystem
from ..fs.streaming import carried_mode
from ..history.records import Damaged
from ..history.rows import SAME, Recipe, Row, State, key_of, path_of, posix_attributes
from .tree import Stored, chunks_of, digest_of

Attributes = Mapping[str, Any]


def _nothing_stored(sha256: str) -> Iterable[bytes]:
    raise Damaged


class Plan:
    """Its rows take effect together, so one can fill the place that another leaves. `order` works out how.

    A planner says little of what it replaces. `recording` fills that in.
    """

    def __init__(self, fs: RootedFileSystem, ruled: bool = True) -> None:
        self.fs = fs
        self.rows: list[Row] = []
        self.seen: dict[str, Entry] = {}  # By key, what each row takes, replaces or copies. It must still be there.
        self.old_data: dict[str, bytes] = {}  # The bytes of those files, where the planner has read them all.
        self.contents: dict[str, bytes] = {}  # New bytes that are in memory, by their hashes.
        self.stored: Stored = _nothing_stored  # The other bytes that rows name.
        self.growing: set[str] = set()  # An append here may follow whatever another program has appended meanwhile.
        self.replays = False  # Its rows have been accepted before, so a read-only folder or file does not stop them.
        self.restores = False  # Its bytes come out of the same history that will record it.
        self.renames = True  # It is cleared if a folder turns out to lie on another device.
        self.rules = fs.rules  # A planner that takes secrets along with their folder sets `without_secrets` here.
        self.settle: Callable[[str], bool] = lambda path: False  # In a draft, accept the loss of what the root has.
        self.leaving: set[str] = set()  # The keys that rows take away. A planner may name them ahead of those rows.
        self._ruled = ruled
        self._old: set[str] = set()
        self._new: set[str] = set()
        self._created: dict[str, str] = {}  # New paths, by their folded forms.
        self._folders = {""}  # Those that are known to exist, or are planned.

    def add(self, row: Row, entry: Entry | None = None) -> None:
        """`entry` is what the row's old key holds."""
        if self._ruled and not (row.on_folder and row.old is None and self.rules.is_above_writable(row.path)):
            for path in row.paths:
                self.rules.check(path, row.on_folder, change=True)
        for key, taken in ((row.old, self._old), (row.new, self._new)):
            if key in taken:
                raise InvalidArgument(f"This would change '{paths.show(row.path)}' twice at once. Do it in two steps.")
            taken.update(filter(None, [key]))
        if row.new and row.new != row.old and self.fs.capabilities_at(row.path).ignores_case:
            self._check_one_spelling(row.path)
        if row.new and row.on_folder:
            self._folders.add(row.path)
        if row.old and row.old != row.new:
            self.leaving.add(row.old)
        if row.old and entry:
            self.seen[row.old] = entry
        self.rows.append(row)

    def prepare(self, path: str) -> None:
        """Vet a name that is about to be created, and plan the folders above it. Plan what is in its way first."""
        self.fs.check_new(path)
        self.make_folders(paths.parent_of(path))

    def make_folders(self, path: str) -> None:
        """Plan this folder and those above it, as far as they are missing."""
        missing = []
        for folder in (path, *paths.ancestors(path)):
            if folder in self._folders:
                break
            found = self.fs.entry_or_none(folder, folder=True)
            if found is None or key_of(found) in self.leaving:
                missing.append(folder)
            elif found.kind == "directory":
                self._folders.add(folder)
                break
            else:
                raise NotADirectory(f"'{paths.show(folder)}' is not a folder, so nothing can go beneath it. Rename it.")
        for folder in reversed(missing):
            self.make_folder(folder)
            self.fs.check_new(folder)

    def make_folder(self, path: str, attributes: Attributes | None = None) -> None:
        self.add(Row(None, path + "/", None, State("directory", attributes=attributes or {})))

    def write(
        self,
        path: str,
        data: bytes,
        old: Entry | None,
        old_data: bytes | None = None,
        attributes: Attributes | None = None,
        origin: str | None = None,
    ) -> str:
        """Create or replace a file, and give its new hash. If `old` is at another path, it is moved here.

        `origin` is another file that these bytes were made from.
        """
        if old is None or old.path != path:
            self.prepare(path)
        self.contents[sha256 := digest_of([data])] = data
        origins = {origin: self.fs.rules.user} if origin else {}
        self._put(path, State("file", len(data), sha256, attributes=attributes or {}, origins=origins), old, old_data)
        return sha256

    def write_stored(self, path: str, sha256: str, size: int, old: Entry | None) -> None:
        """Like `write`, for bytes that `stored` will give."""
        if old is None:
            self.prepare(path)
        self._put(path, State("file", size, sha256), old)

    def append(self, old: Entry, old_data: bytes | None, data: bytes, may_have_grown: bool = False) -> str | None:
        """Add to the end of a file, and give its new hash. A large file on disk is not read, and so has none."""
        self.contents[tail := digest_of([data])] = data
        size, sha256 = old.size or 0, None
        if old_data is not None or not self.fs.is_on_disk(old.path):
            sha256 = digest_of(chain(self.fs.chunks(old) if old_data is None else [old_data], [data]))
        if may_have_grown:
            self.growing.add(old.path)
        after = State("file", size + len(data), sha256, pieces=((None, size), (tail, len(data))))
        self._put(old.path, after, old, old_data)
        return sha256

    def link(self, path: str, target: str, old: Entry | None) -> None:
        self._put(path, State("link", target=target), old)

    def copy(self, source: Entry, path: str, old: Entry | None) -> None:
        self.seen[source.path] = source
        after = State("file", source.size, origins={source.path: self.fs.rules.user})
        self.add(Row(old and old.path, path, old and State(old.kind), after, copy_of=source.path), old)

    def move(self, source: Entry, path: str, attributes: Attributes | None = None) -> None:
        """For a folder, all that it holds must be moved too. What is at `path` must be removed."""
        before = State(source.kind, attributes=posix_attributes(source) if source.kind == "directory" else {})
        after = State(source.kind, attributes=attributes or {}, pieces=SAME)
        self.add(Row(key_of(source), key_of(source._replace(path=path)), before, after), source)

    def set(self, entry: Entry, attributes: Attributes) -> None:
        self.move(entry, entry.path, attributes)

    def remove(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.add(Row(key_of(entry), None, State(entry.kind), None), entry)

    def chunks(self, recipe: Recipe, file: Entry | None, key: str) -> Iterator[bytes]:
        """The bytes that a row gives the file at a key. What an append has read is not fetched again."""
        held = self.old_data.get(file.path) if file and not self.replays else None
        if held is not None and recipe[0] == (None, len(held)):
            return chain([held], self.chunks(recipe[1:], None, key))
        return chunks_of(self.fs, self.bytes_of, recipe, file, path_of(key))

    def bytes_of(self, sha256: str) -> Iterable[bytes]:
        return [self.contents[sha256]] if sha256 in self.contents else self.stored(sha256)

    def _put(self, path: str, after: State, old: Entry | None, old_data: bytes | None = None) -> None:
        self.add(Row(old and old.path, path, old and State(old.kind), after), old)
        if old and old_data is not None:
            self.old_data[old.path] = old_data

    def _check_one_spelling(self, path: str) -> None:
        """A name that exists comes in its stored spelling, so only new names can clash."""
        other = self._created.setdefault(paths.folded(path), path)
        if other != path:
            raise InvalidArgument(
                f"'{paths.show(other)}' and '{paths.show(path)}' are one name here, since this store ignores letter "
                "case. Use one spelling, or rename one of them."
            )


def carried_attributes(fs: RootedFileSystem, source: Entry, path: str) -> dict[str, Any]:
    """What a copy, or something that goes to another store, keeps beside its bytes."""
    if source.mode is not None:
        return carried_mode(fs.backend, source, path)
    return fs.backend.attributes(source) if source.kind == "file" and fs.same_store(source.path, path) else {}


def chunks_of_growing(fs: RootedFileSystem, entry: Entry) -> Iterator[bytes]:
    """A file up to the size in `entry`. On a disk, a program may go on appending to it meanwhile."""
    if not fs.is_on_disk(entry.path):
        yield from fs.chunks(entry)
        return
    for start in range(0, entry.size or 0, limits.CHUNK_BYTES):
        end = min(start + limits.CHUNK_BYTES, entry.size or 0)
        if len(data := fs.cat_file(entry, start, end)) < end - start:
            raise changed_meanwhile(entry.path)
        yield data
