"""One version of one archive, as a read-only store.

The index is ours: fsspec's scans every member for each listing, follows a tar's links to any member, takes a FIFO
for a file and never notices that the archive was replaced.
"""

import struct
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from ... import limits
from ...errors import InvalidArgument, NotFound, OutsideRoot, TooLarge, Unsupported, VfsError
from ...fs import links
from ...fs.backend import Backend, Capabilities, Scan, changed_meanwhile
from ...fs.entry import Entry, order
from ...fs.faults import unreadable_kind
from ...fs.paths import ancestors, is_within, join, parent_of, rebase, show
from .readers import BadMember, TarReader, ZipReader, index_too_large, plain_name
from .source import ArchiveFile

# What zipfile and tarfile raise on damage.
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    struct.error,
    EOFError,
    ValueError,
    LookupError,
    RuntimeError,
)


class Archive(Backend):
    """`kind` is "zip" or "tar". The archive's folder `top` shows at the path `at`, and every path lies within that."""

    capabilities = Capabilities(writable=False, links=True)

    def __init__(self, file: ArchiveFile, kind: str, top: str = "", at: str = "") -> None:
        super().__init__(file.name)
        self.file, self._top, self._at = file, top, at
        self._files: dict[str, Entry] = {}
        self._folders: dict[str, dict[tuple[str, bool], Entry]] = {"": {}}
        self._listings: dict[str, list[Entry]] = {}
        self._count = self._name_bytes = 0
        self._lock = threading.Lock()  # A reader has one position in its file.
        try:
            self._reader = ZipReader(file) if kind == "zip" else TarReader(file)
            for member in self._reader.members():
                self._add(member)
        except VfsError:
            raise
        except _DAMAGE:
            raise Unsupported(f"'{file.name}' is damaged, or is not a {kind} archive. Check the file.") from None
        for path in [path for path, entry in self._files.items() if entry.kind == "link" and path in self._folders]:
            del self._files[path]  # members lie beneath it, so the name is a folder's
            self._folders[parent_of(path)][path, False] = Entry(path, "unnamable")

    def entry(self, path: str) -> Entry:
        full = self._full(path)
        if full in self._files and (full != self._top or full not in self._folders):
            return self._files[full]._replace(path=path)
        return self.folder(path)

    def folder(self, path: str) -> Entry:
        full = self._full(path)
        if full in self._folders:
            return Entry(path, "directory")
        if full in self._files:
            return self._files[full]._replace(path=path)
        if any(above in self._files and above not in self._folders for above in ancestors(full)):
            raise NotADirectoryError(path)
        raise FileNotFoundError(path)

    def entries(self, path: str) -> list[Entry]:
        """The children in path order, shared with later callers."""
        if self.folder(path).kind != "directory":
            raise NotADirectoryError(path)
        if path not in self._listings:
            children = self._folders[self._full(path)].values()
            inside = (entry._replace(path=rebase(entry.path, self._top, self._at)) for entry in children)
            self._listings[path] = sorted(inside, key=order)
        return self._listings[path]

    def read(self, path: str, start: int = 0, end: int | None = None) -> tuple[bytes, Entry]:
        entry = self.entry(path)
        return b"".join(self._pieces(entry, start, end)), entry

    def chunks(self, entry: Entry, end: int | None = None) -> Iterator[bytes]:
        now = self.entry(entry.path)
        if now.version != entry.version:
            raise changed_meanwhile(entry.path)
        return self._pieces(now, 0, end)

    def readlink(self, path: str) -> str:
        if (entry := self.entry(path)).kind != "link":
            raise changed_meanwhile(path)
        with self._unpacking(path):
            return self._reader.link_target(entry.native)

    def resolve(self, path: str, follow: bool) -> str:
        return links.resolve(path, follow, self._target_or_none, (), self._at)

    def scan(self, deep: bool) -> Scan:
        return _ArchiveScan(self)

    def check_copy(self, entries: Sequence[Entry]) -> None:
        total = sum(entry.size or 0 for entry in entries if entry.kind == "file")
        if total > (most := self._most_unpacked()):
            raise TooLarge(
                f"This would unpack {limits.in_words(total)} from '{self.file.name}', and the limit for an archive of "
                f"its size is {limits.in_words(most)}. Copy fewer members, or ask the user to unpack it."
            )
        folders = {entry.path for entry in entries if entry.kind == "directory"}
        for entry in entries:
            name = rebase(entry.path, self._at, "")
            if entry.kind == "file" and entry.path in folders:
                raise Unsupported(
                    f"'{self.file.name}' holds both a file and a folder named '{show(name)}', so nothing was "
                    "unpacked. Copy the members one by one, and give those two different names."
                )
            if entry.kind == "link" and not self._stays_within(entry.path, entries[0].path):
                raise OutsideRoot(
                    f"The link '{show(name)}' in '{self.file.name}' would lead out of the copy, so nothing was "
                    "unpacked. Copy the other members."
                )

    def _full(self, path: str) -> str:
        if path and not {"", ".", ".."}.isdisjoint(path.split("/")):
            raise InvalidArgument(f"No path can spell the member '{show(path)}'. Unpack it with another tool.")
        return rebase(path, self._at, self._top)

    def _most_unpacked(self) -> int:
        size = self.file.size
        plausible = max(limits.ARCHIVE_SMALL_BYTES, limits.ARCHIVE_RATIO * size)
        return min(plausible, max(limits.ARCHIVE_UNPACKED_BYTES, size))

    def _pieces(self, entry: Entry, start: int, end: int | None) -> Iterator[bytes]:
        if entry.kind != "file":
            raise unreadable_kind(entry.path, entry.kind)
        end = (entry.size or 0) if end is None else min(end, entry.size or 0)
        if entry.size and start >= end:
            return
        if end > (most := max(self._most_unpacked(), limits.ARCHIVE_SCRATCH_BYTES)):
            raise TooLarge(
                f"'{show(entry.path)}' unpacks to {limits.in_words(entry.size or 0)}, and only the first "
                f"{limits.in_words(most)} can be read. Read its first lines, or ask the user to unpack it."
            )
        for at in range(start, end, limits.CHUNK_BYTES) or [0]:  # An empty member can be damaged too.
            stop = min(at + limits.CHUNK_BYTES, end)
            with self._unpacking(entry.path):
                if len(data := self._reader.read(entry.native, at, stop)) < stop - at:
                    raise BadMember("is cut short")
            yield data

    @contextmanager
    def _unpacking(self, path: str) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except VfsError:
            raise
        except (BadMember, *_DAMAGE) as error:
            why = error if isinstance(error, BadMember) else "is damaged"
            raise Unsupported(f"'{show(path)}' cannot be unpacked: it {why}. Tell the user.") from None

    def _target_or_none(self, path: str) -> str | None:
        return self.readlink(path) if self.entry(path).kind == "link" else None

    def _stays_within(self, link: str, top: str) -> bool:
        """Whether the link is sure to lead to a place beneath `top`, wherever that folder is copied to."""
        if link == top:
            return False
        try:
            links.resolve(link, True, self._target_or_none, (), top)
        except (OutsideRoot, NotFound):
            return False
        return True

    def _add(self, member: Entry) -> None:
        """A member with an unusable name, such as `../x`, is an unnamable entry in the last folder that has a name."""
        path = plain_name(member.path)
        if member.kind == "directory" and path in ("", "."):
            return
        names = path.split("/")
        usable = next((at for at, name in enumerate(names) if name in ("", ".", "..") or "\0" in name), len(names))
        if len(names) > limits.PATH_LEVELS:
            usable = 0
        is_leaf = usable == len(names) and member.kind != "directory"
        folder = self._add_folders(names[:-1] if is_leaf else names[:usable])
        self._count_name(path)
        if is_leaf:
            entry = member._replace(path=path, version=(self.file.version, member.version))
            self._files[path] = self._folders[folder][path, False] = entry
        elif usable < len(names) and is_within(folder, self._top):
            self._folders[folder][path, False] = Entry(path or member.path or "/", "unnamable")

    def _add_folders(self, names: list[str]) -> str:
        folder = ""
        for name in names:
            parent, folder = folder, join(folder, name)
            if folder not in self._folders:
                self._count_name(folder)
                self._folders[folder] = {}
                self._folders[parent][folder, True] = Entry(folder, "directory")
        return folder

    def _count_name(self, path: str) -> None:
        self._count += 1
        self._name_bytes += len(path)
        if self._count > limits.ARCHIVE_MEMBERS or self._name_bytes > limits.ARCHIVE_INDEX_BYTES:
            raise index_too_large(self.file.name)


class _ArchiveScan(Scan):
    """Until the file's version has settled, it gives the search cache no versions."""

    backend: Archive

    def listing(self, folder: str) -> list[Entry]:
        return self.backend.entries(folder)

    def versions(self, entries: Sequence[Entry]) -> list[Hashable | None]:
        return super().versions(entries) if self.backend.file.is_settled else [None] * len(entries)

    def read_many(self, entries: Sequence[Entry], limit: int) -> Iterator[tuple[bytes, Hashable | None] | OSError]:
        for read in super().read_many(entries, limit):
            yield read if isinstance(read, OSError) or self.backend.file.is_settled else (read[0], None)
