"""apply_patch: change, add, move and remove files by a patch, as one change with a row for each file.

The rows take effect together. So, as in git, a path that one part vacates may be filled by another, whichever of the
two comes first.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import Field

from ..changes.plan import Plan, carried_attributes
from ..changes.tree import digest_of
from ..content import encoding as encodings
from ..content.kinds import check_name_suits_text, editable_encoding
from ..errors import AlreadyExists, Denied, NoMatch, NotFound, Unsupported, VfsError
from ..fs import paths
from ..fs.backend import changed_meanwhile
from ..fs.confinement import ResolvedPath
from ..fs.entry import Entry
from ..fs.faults import not_a_file
from ..history.rows import all_folders_above, key_of, path_of
from ..text.patches import FilePatch, apply_hunks, parse_patch
from .kit.arguments import Arguments
from .kit.editing import FileResult, check_call_size, edit_diff, edited_bytes, land_together, read_whole
from .kit.notes import change_note
from .kit.reply import Item, Reply, fitted
from .kit.tool import CHANGES, Call, tool

DESCRIPTION = """
Apply a unified diff (as git diff writes it) or a "*** Begin Patch" patch, all or nothing. It can add, change, move and
delete files. Hunks are placed by their context lines, so line numbers need not be right.
"""
_BOM = "\ufeff"
_PLAIN_MODE, _READ_BITS, _RUN_BITS = 0o644, 0o444, 0o111


class ApplyPatch(Arguments):
    patch: str = Field(min_length=1)
    dry_run: bool = False
    encoding: str | None = None


@dataclass
class Outcome(FileResult):
    """What became of one file's part of the patch."""

    operation: Literal["added", "changed", "removed", "moved"]
    source_name: str | None = None
    is_known: bool = False  # The path is new, and the caller knows its every byte.


@dataclass
class _File:
    """Its bytes are read only if a hunk needs them."""

    outcome: Outcome  # That of the last part which put it somewhere.
    origin: Entry | None = None  # The file that it was, or was copied from.
    old_data: bytes | None = None
    data: bytes | None = None
    mode: int | None = None  # As the patch gives it.
    is_copy: bool = False


class PatchPlanner:
    def __init__(self, call: Call, plan: Plan, encoding: str | None, diffs: bool) -> None:
        self._call, self._plan, self._fs, self._encoding, self._diffs = call, plan, plan.fs, encoding, diffs
        self._staying: dict[str, _File] = {}
        self._arriving: dict[str, _File] = {}
        self._vacated: dict[str, Entry] = {}
        self._read_ahead: dict[str, tuple[bytes, Entry]] = {}
        self._size = 0

    def fill(self, patches: list[FilePatch]) -> list[Outcome]:
        outcomes = []
        for patch, read in zip(patches, self._fs.each(self._read_early, patches), strict=True):
            self._call.progress.advance(1)
            self._read_ahead = {read[1].path: read} if read else {}
            if patch.adds_if_missing and not read and self._is_missing(patch.old_path or ""):
                patch = replace(patch, old_path=None)
            outcomes.append(outcome := self._outcome_of(patch))
            with outcome.taking_errors():
                self._follow(patch, outcome)
            check_call_size(len(outcomes), self._size)
        if not any(outcome.error for outcome in outcomes):
            self._add_rows(is_unified=any(patch.is_unified for patch in patches))
        return outcomes

    # One part.

    def _read_early(self, patch: FilePatch) -> tuple[bytes, Entry] | None:
        """A remote store reads several files at once. Any error comes up again when the part is applied."""
        if patch.old_path and patch.hunks:
            with suppress(VfsError):
                return read_whole(self._fs, self._fs.locate(patch.old_path), patch.old_path, "edit")
        return None

    def _is_missing(self, path: str) -> bool:
        with suppress(VfsError):  # The error comes up again when the part is applied.
            place = self._fs.locate(path)
            return place.path not in self._arriving and self._fs.find_entry(place) is None
        return False

    def _outcome_of(self, patch: FilePatch) -> Outcome:
        old, new = (path and self._fs.label(path) for path in (patch.old_path, patch.new_path))
        if not new:
            return Outcome(old or "", "removed")
        if not old or patch.copies:
            return Outcome(new, "added", old)
        return Outcome(new, "changed") if old == new else Outcome(new, "moved", old)

    def _follow(self, patch: FilePatch, outcome: Outcome) -> None:
        in_place = patch.old_path == patch.new_path
        source, target = (
            self._fs.locate(path, follow=in_place, change=changes) if path else None
            for path, changes in ((patch.old_path, not patch.copies), (patch.new_path, True))
        )
        if target and not in_place:
            target = target.as_written()
        in_place = bool(source and target and source.path == target.path and not patch.copies)
        if source is None:
            file = _File(outcome, data=b"")
        elif patch.copies:
            file = _File(outcome, self._entry(source), is_copy=True)
        else:
            file = self._file_at(source, outcome, vacate=not in_place)
        if patch.hunks:
            self._edit(file, patch, outcome)
        outcome.is_known = self._check_seen(file, patch, outcome)
        if target is None:
            self._check_emptied(file, patch, outcome)
            return
        outcome.path, file.mode = target.path, patch.mode or file.mode
        if target.slash:
            raise not_a_file(target.spelled, "directory")
        if not in_place:
            file.outcome = outcome
            if self._arriving.setdefault(target.path, file) is not file:
                raise Unsupported(f"The patch puts two files at '{outcome.name}'. Leave one out.")

    def _file_at(self, place: ResolvedPath, outcome: Outcome, vacate: bool) -> _File:
        """The file that was at this path, or once that has gone, the one that an earlier part put there."""
        path = place.path
        is_met = path in self._staying or path in self._vacated
        if not is_met and (path not in self._arriving or self._fs.find_entry(place)):
            self._staying[path] = _File(outcome, self._entry(place))
        files = self._staying if path in self._staying else self._arriving
        if path not in files:
            raise NotFound(f"An earlier part of the patch moves or removes '{outcome.source_name or outcome.name}'.")
        if vacate and files is self._staying and (origin := files[path].origin):
            self._vacated[path] = origin
        return files.pop(path) if vacate else files[path]

    def _entry(self, place: ResolvedPath) -> Entry:
        read = self._read_ahead.get(place.path)
        entry = read[1] if read else self._fs.info(place).entry
        if entry.kind == "link":
            raise Unsupported(f"'{place.spelled}' is a link. Move or remove it with move_items or delete_items.")
        if entry.kind != "file":
            raise not_a_file(place.spelled, entry.kind)
        return entry

    def _bytes_of(self, file: _File) -> bytes:
        if file.data is None:
            assert file.origin
            path = file.origin.path
            read = self._read_ahead.get(path) or read_whole(self._fs, ResolvedPath(path, path), path, "patch")
            if read[1].version != file.origin.version:
                raise changed_meanwhile(path)
            file.old_data = file.data = read[0]
        return file.data

    def _edit(self, file: _File, patch: FilePatch, outcome: Outcome) -> None:
        data = self._bytes_of(file)
        encoding = editable_encoding(outcome.name, data, self._encoding, self._fs.default_encoding)
        if encoding.codec == "utf-8" and any(line.text.startswith(_BOM) for line in patch.hunks[0].lines):
            encoding = encodings.UTF8  # To git, a BOM is part of the first line.
        old = encoding.decode_exactly(data)
        new, notes, _ = apply_hunks(old, patch.hunks, self._call.progress.check)
        file.data = edited_bytes(encoding, data, old, new) if new or patch.new_path else b""
        self._size += max(len(data), len(file.data))
        outcome.notes += notes
        if patch.new_path:
            outcome.check_syntax(patch.new_path, old, new)
        if patch.old_path and patch.new_path:
            if new == old:
                outcome.notes.append("Its hunks change no text.")
            elif self._diffs:
                outcome.diff = edit_diff(self._call, old, new, outcome.source_name or outcome.name, outcome.name)

    def _check_emptied(self, file: _File, patch: FilePatch, outcome: Outcome) -> None:
        left = len(file.data) if file.data is not None else file.origin and file.origin.size
        if patch.is_unified and left:
            raise NoMatch(
                f"'{outcome.name}' holds more than the patch removes, so it may have changed since. "
                "Quote all of its lines, or use delete_items."
            )

    def _check_seen(self, file: _File, patch: FilePatch, outcome: Outcome) -> bool:
        """Refuse line numbers that have gone stale, and say whether the caller knows all of a file at a new path."""
        if patch.old_path is None:
            check_name_suits_text(outcome.name, "\n".join(line for hunk in patch.hunks for line in hunk.new_lines))
            return True
        by_line_number = any(hunk.old_start is not None and not hunk.old_lines for hunk in patch.hunks)
        is_new_path = patch.new_path not in (None, patch.old_path)
        if not (file.origin and patch.hunks and (by_line_number or is_new_path)):
            return False
        path, data = file.origin.path, file.old_data or b""
        seen = self._call.seen.before_edit(outcome.name, path, data, digest_of([data]), lambda: by_line_number)
        return bool(is_new_path and seen and seen.whole)

    # The rows.

    def _add_rows(self, is_unified: bool) -> None:
        moved = {file.origin.path for file in self._arriving.values() if file.origin and not file.is_copy}
        self._plan.remove(entry for path, entry in self._vacated.items() if path not in moved)
        self._plan.remove(self._emptied_folders() if is_unified else ())
        self._plan.leaving |= moved
        for path, file in (self._staying | self._arriving).items():
            with file.outcome.taking_errors():
                if path in self._arriving:
                    self._check_free(path, file)
                # A unified diff quotes every line that it removes.
                if path in self._vacated and path not in moved and not is_unified:
                    self._call.seen.before_replacing(self._vacated[path])
                self._add(path, file)

    def _emptied_folders(self) -> Iterator[Entry]:
        """As git does, a patch takes a folder away with its last file."""
        fs, gone = self._fs, self._vacated.keys() - self._arriving.keys()
        for folder in sorted(all_folders_above(self._vacated) - all_folders_above(self._arriving), reverse=True):
            path = path_of(folder)
            if fs.child_paths(path) <= gone and fs.same_store(path, paths.parent_of(path)):
                with suppress(Denied):
                    fs.rules.check(path, folder=True, change=True)
                    if entry := fs.entry_or_none(path, folder=True):
                        gone.add(path)
                        yield entry

    def _check_free(self, path: str, file: _File) -> None:
        there = self._fs.find_entry(ResolvedPath(path, path))
        # A store that ignores case finds the old file under a name that differs only in that.
        is_taken = there and key_of(there._replace(path=self._fs.as_stored(path))) not in self._plan.leaving
        if is_taken or any(folder in self._arriving for folder in paths.ancestors(path)):
            raise AlreadyExists(
                f"'{file.outcome.name}' already exists, or a new file is in its way. "
                "Patch it in place, or remove it in the same patch."
            )

    def _add(self, path: str, file: _File) -> None:
        plan, origin = self._plan, file.origin
        stays_in_store = origin is not None and not file.is_copy and self._fs.same_store(origin.path, path)
        attributes = carried_attributes(self._fs, origin, path) if origin and not stays_in_store else {}
        if (mode := self._new_mode(path, file)) is not None:
            attributes["mode"] = mode
        if origin is None or file.is_copy:
            plan.write(path, self._bytes_of(file), None, None, attributes, origin and origin.path)
        elif file.data != file.old_data:
            plan.write(path, self._bytes_of(file), origin, file.old_data, attributes)
        elif origin.path != path or attributes:
            if origin.path != path:
                plan.prepare(path)
            plan.move(origin, path, attributes)

    def _new_mode(self, path: str, file: _File) -> int | None:
        """Git knows only whether a file can be run, so the other bits stay as they are. None leaves all of them."""
        if file.mode is None:
            return None
        known = file.origin
        old = _PLAIN_MODE if known is None or known.mode is None else known.mode & 0o777
        runs = bool(file.mode & _RUN_BITS)
        if runs == bool(old & _RUN_BITS):
            return None
        if not self._fs.capabilities_at(path).modes:
            file.outcome.notes.append("This store keeps no modes, so the patch's mode was passed over.")
            return None
        return old | (old & _READ_BITS) >> 2 if runs else old & ~_RUN_BITS


def apply_patch(call: Call, arguments: ApplyPatch) -> Reply:
    patches = parse_patch(arguments.patch)
    check_call_size(len(patches))

    def fill(plan: Plan) -> list[Outcome]:
        return PatchPlanner(call, plan, arguments.encoding, diffs=arguments.dry_run).fill(patches)

    named = [path for patch in patches for path in (patch.old_path, patch.new_path) if path]
    outcomes = land_together(call, fill, arguments.dry_run, named)
    for outcome in outcomes:
        if outcome.is_known and not (outcome.error or arguments.dry_run) and (seen := call.seen.get(outcome.path)):
            call.seen.put(outcome.path, seen._replace(whole=True))
    frame = {"message": "Dry run: nothing was written."} if arguments.dry_run else {}
    return fitted(list(map(_result, outcomes)), call.budget, change_note(call), frame)


def _result(outcome: Outcome) -> Item:
    result = outcome.status | {"operation": outcome.operation} | outcome.remarks
    more = {} if outcome.error else {"from": outcome.source_name, "diff": outcome.diff}
    return result | {key: value for key, value in more.items() if value} | outcome.uri


TOOL = tool("apply_patch", "Apply a patch", DESCRIPTION, CHANGES, ApplyPatch, apply_patch)
