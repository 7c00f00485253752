"""The operations of `RootedFileSystem` that fsspec has no word for."""

import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

from .. import limits
from ..errors import InvalidArgument, NotFound, OutsideRoot, TooLarge, Unavailable, Unsupported, VfsError
from . import paths, windows_paths
from .backend import Backend, Capabilities, Scan
from .entry import Entry, order
from .faults import not_a_file, not_found, suggestion, translate, translated
from .rules import Rules

T = TypeVar("T")
R = TypeVar("R")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_NAMES_COMPARED = 2_000  # for a suggestion, so that a batch of misses in a huge folder stays cheap
_FOLDERS_TRIED = 4  # how far up from a missing path to look for the name that was mistyped


class ResolvedPath(NamedTuple):
    """A path that passed the rules: where it leads, and how the caller spelled it."""

    path: str
    spelled: str
    slash: bool = False  # It ended in a slash. Where a file and a folder share the name, it then means the folder.

    def as_written(self) -> "ResolvedPath":
        """With its last name in the caller's letter case, for a rename that changes only that."""
        name = paths.name_of(self.spelled)
        if not paths.differ_only_in_spelling(name, paths.name_of(self.path)):
            return self
        return self._replace(path=paths.join(paths.parent_of(self.path), name))


class Confinement:
    """A backend seen through one caller's rules.

    A method that takes `given` parses and checks what the caller wrote. One that takes a `ResolvedPath`, an entry or
    a `path` trusts that this has been done.
    """

    backend: Backend
    rules: Rules

    @property
    def capabilities(self) -> Capabilities:
        """What can be done somewhere in the root. For one path, ask `capabilities_at`."""
        return self.backend.capabilities

    def capabilities_at(self, path: str) -> Capabilities:
        return self.backend.store_at(path).capabilities

    def is_on_disk(self, path: str) -> bool:
        """Whether the path's store is a folder of this machine, where each look at a file is cheap."""
        return self.backend.store_at(path).host_folder is not None

    def same_store(self, path: str, other: str) -> bool:
        return self.backend.store_at(path) is self.backend.store_at(other)

    def can_rename_folder(self, path: str, new_path: str) -> bool:
        return self.same_store(path, new_path) and self.capabilities_at(path).folder_moves

    def same_version(self, one: Entry, other: Entry) -> bool:
        """Whether two files' versions prove that they have the same bytes. False proves nothing."""
        return (
            one.version is not None
            and one.version == other.version
            and self.same_store(one.path, other.path)
            and self.capabilities_at(one.path).content_versions
        )

    def parse(self, given: str) -> str:
        try:
            return paths.parse(given, self.backend.spellings, self._names_in)
        except OutsideRoot:
            for folder, spellings in self.backend.folder_spellings().items():
                with suppress(OutsideRoot):
                    return self._parse_within(folder, given, spellings)
            raise

    def label(self, given: str) -> str:
        """The path for a reply. It is as the caller wrote it, unless that was absolute or had backslashes."""
        if "\\" in given or paths.is_absolute(given):
            with suppress(VfsError):
                return paths.show(self.parse(given))
        return paths.show(given)[: limits.PATH_BYTES]

    def locate(self, given: str, *, follow: bool = True, change: bool = False) -> ResolvedPath:
        """Parse a path, follow its links, and apply the rules both to it and to where it leads."""
        return self.resolve(self.parse(given), follow=follow, change=change, slash=given.endswith("/"))

    def resolve(self, spelled: str, *, follow: bool = True, change: bool = False, slash: bool = False) -> ResolvedPath:
        """`locate`, for a path that has been parsed already."""
        passage = self.rules.is_passage(spelled)
        self.rules.check(spelled, passage, change=change)
        try:
            path = self.backend.resolve(spelled, follow)
        except OSError as error:
            raise translate(error, spelled) from None
        if path != spelled:
            self.rules.check(path, change=change, name=spelled)
        if change:
            with translated(spelled):
                self.backend.check_change(path + "/" if slash else path)
        # The rules show a passage only as a folder on the way to something else. A file or link there is denied.
        if passage and (entry := self.entry_or_none(path)) and entry.kind != "directory":
            self.rules.check(path)
        return ResolvedPath(path, spelled, slash or passage)

    def as_stored(self, path: str) -> str:
        """A path that was put together from names, and not resolved, as the store spells it."""
        with translated(path):
            return self.backend.resolve(path, False)

    def check_new(self, path: str) -> None:
        """Refuse to create what could not be addressed afterwards, or what the store cannot hold."""
        if _CONTROL.search(name := paths.name_of(path)):
            raise InvalidArgument(f"The name {paths.show(name)!r} has a control character. Choose another.")
        if path.endswith(paths.TEMP_SUFFIX):
            raise InvalidArgument(f"Names that end in {paths.TEMP_SUFFIX} are for temporary files. Choose another.")
        paths.check_length(path)
        self.check_store_can_hold(path)

    def check_store_can_hold(self, path: str) -> None:
        if self.capabilities_at(path).windows_names and (fault := windows_paths.fault(name := paths.name_of(path))):
            kind = TooLarge if windows_paths.is_too_long(name) else InvalidArgument
            raise kind(f"Windows cannot hold the name '{paths.show(name)[:100]}': {fault}. Choose another.")

    def entry_or_none(self, path: str, folder: bool = False) -> Entry | None:
        """What is there, if anything. A link is not followed."""
        try:
            return self.backend.folder(path) if folder else self.backend.entry(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise translate(error, path) from None

    def find_entry(self, place: ResolvedPath) -> Entry | None:
        entry = self.entry_or_none(place.path, place.slash)
        if entry and entry.kind == "file" and place.slash:
            with translated(place.spelled):
                entry = self.backend.as_folder(entry)
        if entry and entry.kind == "directory":
            self._check_folder(place)
        return entry

    def is_link(self, place: ResolvedPath) -> bool:
        """Whether the last name that the caller gave is a link."""
        return place.path != place.spelled and self.locate(paths.show(place.spelled), follow=False).path != place.path

    def read_start(self, given: str, end: int | None) -> tuple[bytes, Entry]:
        """A file's first bytes. Backends follow no link, so only a path that holds one is resolved."""
        spelled = self.parse(given)
        self.rules.check(spelled)
        if given.endswith("/") and (entry := self.find_entry(self.locate(given))) and entry.kind == "directory":
            raise not_a_file(spelled, "directory")  # A file may have the same name, as an archive does.
        if "~" not in spelled:  # Otherwise it may be a short name, which the rules do not know.
            try:
                return self.backend.read(spelled, 0, end)
            except OSError as error:
                may_be_a_link = error.errno == errno.ELOOP or isinstance(error, NotADirectoryError)
                if isinstance(error, VfsError) or not may_be_a_link:
                    raise self._read_error(error, ResolvedPath(spelled, spelled)) from None
        return self.read(self.locate(given), end)

    def read(self, place: ResolvedPath, end: int | None) -> tuple[bytes, Entry]:
        """Unlike `cat_file`, it also gives the entry of the very version that was read."""
        if found := self.read_or_none(place, end):
            return found
        raise self.not_found_error(place.spelled)

    def read_or_none(self, place: ResolvedPath, end: int | None) -> tuple[bytes, Entry] | None:
        """Like `read`, for a file that may well not exist."""
        try:
            return self.backend.read(place.path, 0, end)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise self._read_error(error, place) from None

    def chunks(self, entry: Entry, end: int | None = None) -> Iterator[bytes]:
        """One version of a file, streamed. It raises `LostRace` if the file changes meanwhile."""
        if entry.kind != "file":
            raise not_a_file(entry.path, entry.kind)
        with translated(entry.path):
            yield from self.backend.chunks(entry, end)

    def link_target(self, entry: Entry) -> str:
        with translated(entry.path):
            return self.backend.readlink(entry.path)

    def scan(self, deep: bool = True) -> Scan:
        """A raw walk: whoever takes entries from it applies `rules` to them."""
        return self.backend.scan(deep)

    def each(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Like `map`, but concurrent where that makes the store faster."""
        return self.backend.each(function, items)

    def child_paths(self, folder: str) -> set[str]:
        """Everything that keeps a folder from being empty, denied or not."""
        with translated(folder):
            return {entry.path for entry in self.backend.entries(folder)}

    def subtree(self, top: Entry, take_secret: Callable[[Entry], bool] | None = None) -> list[Entry]:
        """An entry and all beneath it, parents first, for a change that must take the whole or nothing.

        `take_secret` is asked of each secret whether to take it or leave it out. Without it, a secret is refused.
        """
        found, at = [top], top.path
        rules = self.rules.without_secrets if take_secret else self.rules
        try:
            with self.scan() as scan:
                levels = [iter(scan.children(at))] if top.kind == "directory" else []
                while levels:
                    if (child := next(levels[-1], None)) is None:
                        levels.pop()
                        continue
                    rules.check(child.path, child.kind == "directory", name=top.path)
                    is_secret = self.rules.is_denied(child.path, child.kind == "directory")
                    if is_secret and take_secret and not take_secret(child):
                        continue
                    at = top.path if is_secret else child.path  # No error may name a secret.
                    if child.kind == "unnamable":
                        raise Unsupported(
                            f"No path can spell the name '{at}'. Leave its folder out, or rename it with other tools."
                        )
                    found.append(scan.describe(child))
                    if child.kind == "directory":
                        levels.append(iter(scan.children(child.path)))
        except OSError as error:
            raise translate(error, at) from None
        return found

    def not_found_error(self, path: str) -> NotFound:
        """The error for a missing path, with the nearest name that does exist."""
        if self.capabilities_at(path).windows_names and not windows_paths.can_exist(path):
            return not_found(path, 'Windows cannot hold a name with any of < > : " | ? *.')
        with suppress(Unavailable):
            missing = path
            for folder in (*paths.ancestors(path), "")[:_FOLDERS_TRIED]:
                if names := self._names_in(folder, most=_NAMES_COMPARED):
                    wanted = paths.name_of(missing)
                    if wanted in names and self._is_dangling_link(missing):
                        return NotFound(f"'{paths.show(missing)}' is a link to something that is missing. Delete it.")
                    advice = None if wanted in names else suggestion(wanted, folder, names, path[len(missing) :])
                    return not_found(path, advice) if advice else not_found(path)
                missing = folder
        return not_found(path)

    def inside(self, host_path: Path) -> list[str]:
        """The names that a file of this machine has in the root: as given, and with its links followed."""
        names = {Path(os.path.realpath(host_path)), Path(os.path.realpath(host_path.parent), host_path.name)}
        return [
            PurePosixPath(top, name.relative_to(folder).as_posix()).as_posix()
            for top, folder in self.backend.host_folders().items()
            for name in names
            if name.is_relative_to(folder)
        ]

    def _parse_within(self, top: str, given: str, spellings: Iterable[str]) -> str:
        """An absolute path or URL that begins with one of this folder's spellings."""
        if not top or not paths.is_absolute(given) or self.rules.is_denied(top, folder=True):
            raise paths.outside(given)

        def names_in(folder: str, start: str) -> list[str]:
            return self._names_in(paths.rebase(folder, "", top), start)

        return paths.rebase(paths.parse(given, spellings, names_in), "", top)

    def _check_folder(self, place: ResolvedPath) -> None:
        """Rules that end in a slash apply only once a path is known to be a folder."""
        self.rules.check(place.spelled, folder=True)
        self.rules.check(place.path, folder=True, name=place.spelled)

    def _read_error(self, error: OSError, place: ResolvedPath) -> VfsError:
        if isinstance(error, IsADirectoryError):
            self._check_folder(place)
        missing = isinstance(error, FileNotFoundError | NotADirectoryError)
        return self.not_found_error(place.spelled) if missing else translate(error, place.spelled)

    def _is_dangling_link(self, path: str) -> bool:
        try:
            target = self.backend.resolve(path, True)
            return target != self.backend.resolve(path, False) and self.entry_or_none(target) is None
        except OSError:
            return False

    def _names_in(self, folder: str, start: str = "", most: int | None = None) -> list[str]:
        """The names that a listing shows and that begin with `start`; none if the folder may not be listed."""
        try:
            path = self.backend.resolve(folder, True)
            self._check_folder(ResolvedPath(path, folder))
            first = paths.join(path, start).encode("utf-8", "surrogateescape") if start else b""
            with self.scan(deep=False) as scan:
                near = takewhile(lambda entry: order(entry)[: len(first)] <= first, scan.children(path, first))
                found = [entry for entry in islice(near, most) if entry.kind != "unnamable"]
        except Unavailable:
            raise
        except OSError:
            return []
        if self.rules.denies_any:
            for top in {path, folder}:
                found = [
                    entry
                    for entry in found
                    if not self.rules.is_denied(paths.rebase(entry.path, path, top), entry.kind == "directory")
                ]
        return [paths.name_of(entry.path) for entry in found]
