"""What the edit tools share: load each file afresh, edit its text, and change all of them or none."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import TypeVar

from ... import limits
from ...changes.plan import Plan
from ...content.encoding import Encoding
from ...content.kinds import editable_encoding
from ...errors import Aborted, Conflict, LostRace, TooLarge, VfsError
from ...fs.confinement import ResolvedPath
from ...fs.entry import Entry
from ...fs.rooted import RootedFileSystem
from ...text.diffs import unified
from ...text.edits import Edited
from ...text.splicing import check_size, flatten
from ...text.syntax import check_syntax
from .reply import Item, failure
from .tool import Call

F = TypeVar("F", bound="FileResult")
_HASH_DIGITS = 64
_ANOTHER_FAILED = "Not changed, because another file of this call failed. Fix that, and send all again."


@dataclass
class FileResult:
    """What became of one file of a call."""

    name: str
    _: KW_ONLY
    path: str = ""  # where it was written
    error: VfsError | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    diff: str = ""
    uri: Item = field(default_factory=dict)  # if it is in the thread folder

    @contextmanager
    def taking_errors(self) -> Iterator[None]:
        try:
            yield
        except LostRace:
            raise
        except VfsError as error:
            self.error = error

    def check_syntax(self, path: str, old: str, new: str) -> None:
        warning, note = check_syntax(path, old, new)
        self.warnings.insert(0, warning or "")
        self.notes.append(note or "")

    @property
    def status(self) -> Item:
        status = "skipped" if isinstance(self.error, Aborted) else "failed" if self.error else "success"
        return {"path": self.name, "status": status}

    @property
    def remarks(self) -> Item:
        """Why it failed, or else its warnings and notes."""
        return failure(self.error) if self.error else remarks(self.warnings, self.notes)


@dataclass
class FileEdit(FileResult):
    """A file whose text is changed in place."""

    place: ResolvedPath | None = None
    change: Callable[[str], Edited] | None = None  # what to do to its text
    count: int = 0  # of the diffs or replacements in that
    hashes: list[str | None] = field(default_factory=list)
    numbered: Sequence[str] = ()  # What the changes quote that also have a number to place them, or "" for nothing.
    encoding: str | None = None
    before_hash: str = ""
    after_hash: str = ""

    @property
    def modified(self) -> bool:
        return self.error is None and self.before_hash != self.after_hash

    def rests_on_numbers(self, text: str) -> bool:
        """Whether a number decides where some change goes, since its quote does not, and no hash vouches for it."""
        flat = flatten(text)
        return not any(self.hashes) and any(not quote or flat.count(flatten(quote)) != 1 for quote in self.numbered)


def files_named(fs: RootedFileSystem, given: Iterable[str]) -> Iterable[tuple[FileEdit, list[int]]]:
    """Each file that the paths lead to, once, with the numbers of the paths that name it."""
    known: dict[str, tuple[FileEdit, list[int]]] = {}
    for number, path in enumerate(given):
        file = FileEdit(fs.label(path))
        try:
            file.place = fs.locate(path, change=True)
        except VfsError as error:
            file.error = error
        key = file.place.path if file.place else f"/{path}"  # The slash keeps a failed path apart from the real ones.
        _, numbers = known.setdefault(key, (file, []))
        numbers.append(number)
    return known.values()


def edit_together(call: Call, work: Callable[[], Iterable[FileEdit]], *, dry_run: bool, diffs: bool) -> list[FileEdit]:
    """`work` runs under the lock, and again after a lost race."""

    def fill(plan: Plan) -> Iterator[FileEdit]:
        size = 0
        for file, rewrite in plan.fs.each(lambda file: (file, _edit(call, file, diffs)), work()):
            if rewrite and file.place:
                entry, old, new = rewrite
                size += max(len(old), len(new))
                check_call_size(len(plan.rows) + 1, size)
                with file.taking_errors():
                    plan.fs.rules.check(file.place.spelled, change=True)
                    plan.write(entry.path, new, entry, old)
                    file.path = file.place.path
            yield file

    return land_together(call, fill, dry_run)


def land_together(
    call: Call, fill: Callable[[Plan], Iterable[F]], dry_run: bool, paths: Iterable[str] | None = None
) -> list[F]:
    """Commit the plan that `fill` makes, unless this is a dry run. If one file ends with an error, all of them do."""
    files: list[F] = []

    def planner(plan: Plan) -> None:
        files[:] = fill(plan)
        if any(file.error for file in files):
            plan.rows.clear()

    try:
        if dry_run:
            planner(Plan(call.fs))
        else:
            call.commit(planner, paths)
    except VfsError as error:
        if not call.progress.committed:
            raise
        for file in files:
            file.error = error
    aborted = Aborted(_ANOTHER_FAILED) if any(file.error for file in files) else None
    uris = {row.path: call.uri_of([row]) for row in call.handed_over(call.rows)}
    for file in files:
        file.error, file.uri = file.error or aborted, uris.get(file.path, {})
    return files


def remarks(warnings: Iterable[str | None] = (), notes: Iterable[str | None] = ()) -> Item:
    """A result's `warning` and `message`, if it has any. Each sentence is given once."""
    said = {"warning": dict.fromkeys(filter(None, warnings)), "message": dict.fromkeys(filter(None, notes))}
    return {key: " ".join(texts) for key, texts in said.items() if texts}


def edit_diff(call: Call, old: str, new: str, old_name: str, new_name: str) -> str:
    return unified(old, new, old_name, new_name, width=2 * limits.LINE_WINDOW, most=call.budget + 1)


def check_call_size(files: int, size: int = 0) -> None:
    if files > limits.REPLACE_FILES or size > limits.REPLACE_BYTES:
        raise TooLarge(
            f"One call may change {limits.REPLACE_FILES:,} files and {limits.in_words(limits.REPLACE_BYTES)}, "
            "so nothing was changed. Go folder by folder, or narrow it with file_pattern."
        )


def check_hash(name: str, expected: str | None, actual: Callable[[], str]) -> None:
    if expected and (given := expected.strip().lower()) != actual():
        if len(given) != _HASH_DIGITS:
            raise Conflict(f"The hash for '{name}' is not a sha256. Pass all {_HASH_DIGITS} digits that a read gave.")
        raise Conflict(f"'{name}' has changed: its sha256 is not the one you gave. Read it again, then retry.")


def read_whole(fs: RootedFileSystem, place: ResolvedPath, name: str, purpose: str) -> tuple[bytes, Entry]:
    data, entry = fs.read(place, limits.CHUNK_BYTES)
    if (size := entry.size or 0) > limits.EDIT_BYTES:
        raise TooLarge(
            f"'{name}' is {limits.in_words(size)}; the limit to {purpose} is {limits.in_words(limits.EDIT_BYTES)}. "
            "It can still be searched, read in ranges and appended to."
        )
    return (data if len(data) >= size else b"".join(fs.chunks(entry))), entry


def edited_bytes(encoding: Encoding, old_data: bytes, old: str, new: str) -> bytes:
    encoding.check_safe_to_write(new, old)
    data = encoding.encode_like(new, old_data)
    check_size(len(data))
    return data


def _edit(call: Call, file: FileEdit, diffs: bool) -> tuple[Entry, bytes, bytes] | None:
    """The file's entry, and its old and new bytes. None if there is nothing to write, or if the edit failed."""
    if not (file.place and file.change) or file.error:
        return None
    call.progress.advance(1)
    with file.taking_errors():
        data, entry = read_whole(call.fs, file.place, file.name, "edit")
        file.before_hash = file.after_hash = hashlib.sha256(data).hexdigest()
        for expected in file.hashes:
            check_hash(file.name, expected, partial(str, file.before_hash))
        encoding = editable_encoding(file.name, data, file.encoding, call.fs.default_encoding)
        old = encoding.decode_exactly(data)
        call.seen.before_edit(file.name, entry.path, data, file.before_hash, partial(file.rests_on_numbers, old))
        new, notes, warnings = file.change(old)
        file.notes += notes
        if new != old:
            edited = edited_bytes(encoding, data, old, new)
            file.after_hash = hashlib.sha256(edited).hexdigest()
            file.warnings += warnings
            file.check_syntax(file.place.path, old, new)
            file.diff = edit_diff(call, old, new, file.name, file.name) if diffs else ""
            return entry, data, edited
    return None
