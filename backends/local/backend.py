"""The disk backend's operations. Each reaches its name through a `Descent`."""

import errno
import os
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from vfs_mcp import limits
from vfs_mcp.errors import InvalidArgument, NotADirectory, NotFound, Unavailable, Unsupported
from vfs_mcp.fs import links, windows_paths
from vfs_mcp.fs.backend import Access, Backend, Capabilities, Scan, changed_meanwhile, closed
from vfs_mcp.fs.discovery import host_path
from vfs_mcp.fs.entry import Entry, Kind
from vfs_mcp.fs.faults import reason
from vfs_mcp.fs.paths import (
    TEMP_SUFFIX,
    differ_only_in_spelling,
    folded,
    is_temp,
    join,
    name_of,
    parent_of,
    show,
    temp_name,
)
from vfs_mcp.metadata import BackendMetadata

from . import extended
from .access import AccessCheck
from .descent import LIST_FOLDER, SET_ID, Address, Descent, has_dir_fd
from .letter_case import ignores_case
from .scan import Listings, LocalScan, PathScan
from .status import content_version, entry_of, expect, read_file, require_file
from .system import system
from .writing import append, beside, finish_in_place, require_writable, sync_folder, truncate, umask, write_file


class LocalBackend(Backend):
    def __init__(self, url: str, **options: Any) -> None:
        given = host_path(url)
        posix = os.name == "posix"
        real = os.path.realpath(given) if posix else windows_paths.plain(os.path.realpath(given))
        super().__init__(real)
        if options:
            raise InvalidArgument(f"A folder takes no storage options. Remove: {', '.join(options)}.")
        try:
            os.scandir(real).close()
        except FileNotFoundError:
            raise NotFound(f"The root folder '{given}' does not exist. Create it, or name another.") from None
        except NotADirectoryError:
            raise NotADirectory(f"The root '{given}' is a file. Name the folder that holds it.") from None
        except OSError as error:
            raise Unavailable(f"The root folder '{given}' cannot be opened: {reason(error)}.") from None
        self._root = os.open(real, LIST_FOLDER) if has_dir_fd() else None
        self._held = None if self._root is None else _inode_of(self._root)
        self._closed = False
        self._homes = system.absolute_paths(given, real)
        self._listings = Listings()
        self.capabilities = Capabilities(
            links=True,
            modes=posix,
            owners=posix,
            folder_moves=True,
            ignores_case=ignores_case(real),
            windows_names=not posix,
        )
        self.metadata = BackendMetadata(extras={"backend": "file"})
        self.host_folder = Path(real)
        self.title = f"the folder '{show(self.host_folder.name)}' on disk"
        self.spellings = (*self._homes, *(f"file://{home}" for home in self._homes))

    def entry(self, path: str) -> Entry:
        with self._descent() as descent:
            folder, name = descent.at(path)
            return entry_of(path, os.stat(name, dir_fd=folder, follow_symlinks=False))

    def entries(self, path: str) -> list[Entry]:
        found = []
        with self._descent() as descent:
            for child in descent.names(path):
                if self.capabilities.windows_names and not windows_paths.can_exist(child):
                    found.append(Entry(join(path, child), "unnamable"))  # A share that Unix serves can list one.
                    continue
                with suppress(FileNotFoundError):
                    folder, name = descent.at(join(path, child))
                    found.append(entry_of(join(path, child), os.stat(name, dir_fd=folder, follow_symlinks=False)))
        return found

    def resolve(self, path: str, follow: bool) -> str:
        with self._descent() as descent:
            resolved = links.resolve(path, follow, descent.link_target, self._homes)
            descent.check_lengths(resolved)
            return descent.stored_path(resolved, follow)

    def read(self, path: str, start: int = 0, end: int | None = None) -> tuple[bytes, Entry]:
        with self._descent() as descent:
            folder, name = descent.at(path)
            require_file(path, os.stat(name, dir_fd=folder, follow_symlinks=False))  # opening a device can act on it
            data, status = read_file(folder, name, path, start, end)
        return data, entry_of(path, status)

    def write(
        self, path: str, chunks: Iterable[bytes], *, replaces: Entry | None, attributes: Mapping[str, Any], tag: str
    ) -> None:
        with self._descent() as descent:
            at, inherit_from = descent.at(path), None
            if replaces and replaces.kind == "file":
                # Only an undo passes an owner. It restores the file's mode too, so it may replace a read-only file.
                if "uid" not in attributes:
                    require_writable(*at, replaces)
                # New bytes must not run with the old ones' privileges.
                attributes = self.attributes(replaces) | {"mode": (replaces.mode or 0) & ~SET_ID} | dict(attributes)
                inherit_from = at
            write_file(*at, path, chunks, replaces, attributes, tag, inherit_from)

    def extended_attributes(self, path: str) -> dict[str, str]:
        with self._descent() as descent:
            return extended.read(*descent.at(path))

    def set_extended_attributes(self, path: str, values: Mapping[str, str]) -> None:
        with self._descent() as descent:
            extended.write(*descent.at(path), values)

    def new_attributes(self, path: str, kind: Kind) -> dict[str, Any]:
        if not self.capabilities.modes:
            return {}
        mode = 0o777 if kind == "link" else (0o777 if kind == "directory" else 0o666) & ~umask()
        return {"mode": mode, "uid": os.geteuid(), "gid": os.getegid()}

    def append(self, entry: Entry, chunks: Iterable[bytes], *, may_have_grown: bool) -> None:
        with self._descent() as descent:
            append(*descent.at(entry.path), entry, chunks, may_have_grown)

    def truncate(self, entry: Entry, size: int) -> None:
        with self._descent() as descent:
            truncate(*descent.at(entry.path), entry, size)

    def check_access(self, needs: Sequence[tuple[Access, str]]) -> None:
        with self._descent() as descent:
            AccessCheck(descent, self._homes[0]).run(needs)

    def chunks(self, entry: Entry, end: int | None = None) -> Iterator[bytes]:
        end = (entry.size or 0) if end is None else end
        for start in range(0, end or 1, limits.CHUNK_BYTES):  # Only a read shows that a file is really empty.
            data, now = self.read(entry.path, start, min(start + limits.CHUNK_BYTES, end))
            if content_version(now) != content_version(entry):
                raise changed_meanwhile(entry.path)
            if data:
                yield data

    def remove_file(self, entry: Entry) -> None:
        self.remove_files([entry])

    def remove_files(self, entries: Sequence[Entry]) -> None:
        with self._descent() as descent:
            for entry in entries:
                system.when_free(entry.path, partial(_remove, *descent.at(entry.path), entry))

    def make_folder(self, path: str) -> None:
        with self._descent() as descent:
            folder, name = descent.at(path)
            os.mkdir(name, dir_fd=folder)

    def remove_folder(self, path: str) -> None:
        with self._descent() as descent:
            folder, name = descent.at(path)
            system.when_free(path, lambda: system.rmdir(name, dir_fd=folder))

    def move_entry(self, source: Entry, path: str, *, replaces: Entry | None, tag: str) -> None:
        system.when_free(source.path, lambda: self._move(source, path, replaces, tag))

    def readlink(self, path: str) -> str:
        with self._descent() as descent:
            folder, name = descent.at(path)
            return os.readlink(name, dir_fd=folder)

    def symlink(self, path: str, target: str, *, replaces: Entry | None, tag: str) -> None:
        with self._descent() as descent:
            folder, name = descent.at(path)
            temp = beside(name, temp_name(tag))
            system.symlink(target, temp, dir_fd=folder)
            try:
                expect(folder, name, path, replaces)
                system.replace(temp, name, src_dir_fd=folder, dst_dir_fd=folder)
            except OSError:
                os.unlink(temp, dir_fd=folder)
                raise
            sync_folder(folder)

    def chmod(self, path: str, mode: int) -> None:
        with self._descent() as descent:
            self._part_from_hard_links(descent.at(path), path)
            system.chmod(*descent.at(path), path, mode)

    def chown(self, path: str, uid: int, gid: int) -> None:
        with self._descent() as descent:
            folder, name = descent.at(path)
            self._part_from_hard_links((folder, name), path)
            os.chown(name, uid, gid, dir_fd=folder, follow_symlinks=False)

    def scan(self, deep: bool) -> Scan:
        self._require_root()
        if self._root is None:
            return PathScan(self, system.descent_by_path(self._homes))
        return LocalScan(self, self._root, self._listings)

    def tidy(self, paths: Sequence[str], tag: str) -> None:
        with self._descent() as descent:
            for path in paths:
                with suppress(NotADirectoryError, FileNotFoundError):
                    finish_in_place(*descent.at(path), tag)
                    _finish_respelling(descent.at(path), path, tag)
            for parent in sorted({parent_of(path) for path in paths}):
                with suppress(NotADirectoryError, FileNotFoundError):
                    for child in descent.names(parent):
                        if is_temp(child, tag):
                            folder, name = descent.at(join(parent, child))
                            system.unlink(name, dir_fd=folder)

    def lock_descriptor(self) -> int | None:
        with suppress(Unavailable):  # A root that is gone must not stop changes to the other mounts.
            self._require_root()
        return None if self._root is None else os.open(".", LIST_FOLDER, dir_fd=self._root)

    def diagnose(self, may_write: bool) -> dict[str, str]:
        return {"confinement": "by path checks, which a race can beat" if self._root is None else "by descriptor"}

    def close(self) -> None:
        root, self._root, self._closed = self._root, None, True
        if root is not None:
            os.close(root)

    def _require_root(self) -> None:
        """Make sure that the folder which is held open is the one that the root's path names now. It costs one stat."""
        if self._closed:
            raise closed()
        if self._root is None:
            return
        try:
            now = os.stat(self._homes[-1])
            if (now.st_ino, now.st_dev) != self._held:
                self._reopen(self._root)
        except OSError:
            raise Unavailable(
                f"The root, {self.title}, is gone, or its path now leads elsewhere. "
                "Ask the user to put it back, or to restart the server."
            ) from None

    def _reopen(self, root: int) -> None:
        """The new folder takes the old one's descriptor, so a call in progress never holds one that is closed."""
        if os.path.realpath(self._homes[-1]) != self._homes[0]:  # The history and the rules go by the real path.
            raise NotADirectoryError
        new = os.open(self._homes[0], LIST_FOLDER)
        try:
            os.dup2(new, root, inheritable=False)
        finally:
            os.close(new)
        self._held = _inode_of(root)

    def _part_from_hard_links(self, at: Address, path: str) -> None:
        """Replace a file by a copy, so that a new mode or owner does not reach its names outside the root."""
        status = os.stat(at[1], dir_fd=at[0], follow_symlinks=False)
        entry = entry_of(path, status)
        if status.st_nlink < 2 or entry.kind in ("directory", "link"):
            return
        if entry.kind != "file":
            raise Unsupported(f"'{show(path)}' is a special file with a hard link elsewhere. Ask the user to do this.")
        if sys.platform != "win32" and os.geteuid() not in (0, status.st_uid):  # A copy would become ours.
            raise PermissionError(errno.EPERM, path)
        attributes = self.attributes(entry) | {"mtime_ns": status.st_mtime_ns}
        write_file(*at, path, self.chunks(entry), entry, attributes, os.urandom(4).hex(), at)

    def _descent(self) -> Descent:
        self._require_root()
        return system.descent_by_path(self._homes) if self._root is None else Descent(self._root)

    def _move(self, source: Entry, path: str, replaces: Entry | None, tag: str) -> None:
        with self._descent() as here, self._descent() as there:
            (old_folder, old), (new_folder, new) = here.at(source.path), there.at(path)
            expect(old_folder, old, source.path, source)
            if self._is_respelling(source, path):
                self._respell((old_folder, old), (new_folder, new), path, tag)
                return
            expect(new_folder, new, path, replaces)
            if replaces and replaces.version == source.version:
                if not self._are_two_names(source.path, path):
                    raise InvalidArgument("The source and the destination are the same file. Give another destination.")
                system.unlink(old, dir_fd=old_folder)  # Renaming one hard link onto another would leave both.
                return
            try:
                system.replace(old, new, src_dir_fd=old_folder, dst_dir_fd=new_folder)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                self._move_across_devices(source, path, replaces, tag)

    def _respell(self, old: Address, new: Address, path: str, tag: str) -> None:
        """Some filesystems take a rename that changes only case for no change at all. There it needs two steps."""
        system.replace(old[1], new[1], src_dir_fd=old[0], dst_dir_fd=new[0])
        with self._descent() as descent:
            if name_of(path) in descent.names(parent_of(path)):
                return
        os.rename(old[1], beside(new[1], _halfway_name(path, tag)), src_dir_fd=old[0], dst_dir_fd=new[0])
        system.when_free(path, lambda: _finish_respelling(new, path, tag))

    def _is_respelling(self, source: Entry, path: str) -> bool:
        """A filesystem that ignores case finds the source under its new name too."""
        if not differ_only_in_spelling(source.path, path):
            return False
        with self._descent() as other:
            return name_of(path) not in other.names(parent_of(path))

    def _are_two_names(self, path: str, other: str) -> bool:
        """False where a bind mount, or a filesystem that ignores case, gives one name two paths."""
        folder_inodes = {content_version(self.entry(parent_of(one)))[0] for one in (path, other)}
        if len(folder_inodes) == 2:
            return True
        with self._descent() as descent:
            return len({name_of(path), name_of(other)}.intersection(descent.names(parent_of(path)))) == 2

    def _move_across_devices(self, source: Entry, path: str, replaces: Entry | None, tag: str) -> None:
        if source.kind == "link":
            self.symlink(path, self.readlink(source.path), replaces=replaces, tag=tag)
        elif source.kind == "file":
            attributes = self.attributes(source) | {"mtime_ns": content_version(source)[2]}
            with self._descent() as here, self._descent() as there:
                write_file(*there.at(path), path, self.chunks(source), replaces, attributes, tag, here.at(source.path))
            if self.entry(path).size != source.size:
                raise Unavailable(f"The copy of '{show(source.path)}' is incomplete, so it was not moved. Retry.")
        else:
            raise Unsupported(f"'{show(source.path)}' cannot be moved to another device. Choose another destination.")
        self.remove_file(source)


def _inode_of(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_ino, status.st_dev


def _remove(folder: int | None, name: str, entry: Entry) -> None:
    expect(folder, name, entry.path, entry)
    system.unlink(name, dir_fd=folder)


def _halfway_name(path: str, tag: str) -> str:
    """The name that a file has between the two steps of `_respell`.

    Its ending hides it from walks. It holds the only copy, so it must not look like a temporary file to `tidy`.
    """
    return f".{tag}-renaming-{zlib.crc32(os.fsencode(folded(path))):x}{TEMP_SUFFIX}"


def _finish_respelling(new: Address, path: str, tag: str) -> None:
    folder, name = new
    halfway = beside(name, _halfway_name(path, tag))
    os.stat(halfway, dir_fd=folder, follow_symlinks=False)
    expect(folder, name, path, None)
    os.rename(halfway, name, src_dir_fd=folder, dst_dir_fd=folder)
