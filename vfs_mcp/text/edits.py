"""The edit engine: a text and its changes go in, and the new text comes out."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from .. import limits
from ..content.encoding import displayed
from ..errors import Ambiguous, InvalidArgument, NoMatch, VfsError
from . import splicing
from .indentation import REINDENTED, Placed, fitted_lines, fitted_splice, indent_of, with_kept_lines
from .nearest import explain_miss, numbered
from .notebooks import JsonText, cells_of
from .pattern import Pattern
from .splicing import STRAY, EditBuffer, Key, Splice, flatten, too_long
from .substitution import Template, flat_pattern

_LINES_NAMED = 20
_MISSES_EXPLAINED = 8  # Finding the nearest lines takes a pass over the file, and the reply has room for few.
Check = Callable[[], None]  # It raises if the call has been cancelled.
_OTHER_SPACING = "old_string matched only with other white space at its lines' edges."


class Part(NamedTuple):
    """Some lines of a text. If a definition shares them with others, `characters` are its own."""

    lines: range = range(1, sys.maxsize)
    characters: range = range(sys.maxsize)


@dataclass(frozen=True, kw_only=True)
class Edit:
    """`exact` is the form with `old_string`. Otherwise it is the older one, with `search_pattern`."""

    exact: bool = False
    pattern: str | None = None
    replacement: str | None = None
    start_line: int | None = None
    end_line: int | None = None
    within: tuple[Part, ...] = ()  # If there are any, the pattern must lie in one of them.
    occurrence: int | None = None
    replace_all: bool = False
    use_regex: bool = False
    ignore_leading_whitespace: bool = True
    preserve_indentation: bool = True


class Match(NamedTuple):
    line: int
    start: int
    end: int
    place: Callable[[], Placed]  # It is called only for a match that is chosen.


Finder = Callable[[EditBuffer, range], Iterator[Match]]  # It gives the matches that begin in these lines or later.


class Edited(NamedTuple):
    """A new text, what was done beyond the plain reading of the changes, and what is probably a mistake."""

    text: str
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()


class LineDiff(NamedTuple):
    """A diff of `apply_diff`, which quotes its lines exactly. It is an insert if it ends before it starts."""

    search: str
    replacement: str
    start_line: int
    end_line: int


class Failures:
    """Gathers the failures of a file's changes, so that one error can name them all."""

    def __init__(self, noun: str, total: int) -> None:
        self._noun, self._total = noun, total
        self._errors: dict[int, VfsError] = {}

    @property
    def has_room(self) -> bool:
        """Whether one more miss is worth explaining."""
        return len(self._errors) < _MISSES_EXPLAINED

    @contextmanager
    def of(self, number: int) -> Iterator[None]:
        try:
            yield
        except VfsError as error:
            self._errors[number] = error

    def check(self) -> None:
        if not self._errors:
            return
        first = next(iter(self._errors.values()))
        if self._total == 1:
            raise first
        lines = [
            f"{self._noun} {number} of {self._total} to this file: {error}" for number, error in self._errors.items()
        ]
        if len(lines) > 1:
            lines.insert(0, f"{self._noun}s {', '.join(map(str, self._errors))} of {self._total} failed.")
        raise type(first)("\n".join(lines))


class _Region(NamedTuple):
    """A text that is searched on its own: the whole file, or one cell of a notebook."""

    buffer: EditBuffer
    splices: list[Splice]
    lines_before: int = 0
    cell: JsonText | None = None
    rows: range = range(1, sys.maxsize)  # the buffer's lines that are searched
    characters: range = range(sys.maxsize)

    def within(self, part: Part) -> "_Region":
        first, stop = (line - self.lines_before for line in (part.lines.start, part.lines.stop))
        return self._replace(rows=range(max(first, 1), stop), characters=part.characters)


class _Found(NamedTuple):
    line: int
    region: _Region
    match: Match


def apply_edits(text: str, edits: Sequence[Edit], check: Check) -> Edited:
    """Every edit refers to the text as it is given."""
    file = _Region(EditBuffer(text), [])
    cells = cells_of(text) if any(edit.exact for edit in edits) else {}
    in_cells = [_Region(EditBuffer(cell.source), [], line - 1, cell) for line, cell in cells.items()]
    failures, notes, size = Failures("Change", len(edits)), list[str](), 0
    for number, edit in enumerate(edits, 1):
        check()
        with failures.of(number):
            groups = [in_cells, [file]] if edit.exact and in_cells else [[file]]
            if edit.within:  # A notebook's lines are those that a read shows, so its JSON is not searched.
                groups = [[region.within(part) for region in groups[0] for part in edit.within]]
            places = _places(edit, groups, check) if edit.pattern else [(file, _by_number(file.buffer, edit))]
            count = 0
            for region, (splice, note) in places:
                count, size = count + 1, size + len(splice.text)
                if size > limits.EDIT_BYTES:
                    raise too_long()
                region.splices.append(splice)
                notes += [note] if note else []
            if not count:
                raise _miss(edit, edits, groups[0] if failures.has_room else [])
            if edit.replace_all:
                notes.append(f"Change {number} replaced {count} occurrence(s).")
            if len(groups) > 1 and region is file:
                notes.append(f"Change {number} was made in the notebook's JSON, not in a cell's source.")
    failures.check()
    for region in in_cells:
        if region.cell and region.splices:
            file.splices.append(region.cell.with_source(_spliced(region)))
    new = _spliced(file)
    if cells and any(edit.exact and not edit.pattern for edit in edits) and not cells_of(new):
        raise InvalidArgument(
            "That would break the notebook, since line numbers alone count the lines of its JSON. "
            "Quote some of the cell's source as old_string instead."
        )
    return Edited(new, list(dict.fromkeys(notes)), _warnings(edits))


def apply_line_diffs(text: str, diffs: Sequence[LineDiff]) -> Edited:
    buffer = EditBuffer(text)
    return Edited(_spliced(_Region(buffer, [_by_diff(buffer, diff) for diff in diffs])))


def _by_diff(buffer: EditBuffer, diff: LineDiff) -> Splice:
    first, count = diff.start_line, diff.end_line - diff.start_line + 1
    _check_within(buffer, diff.end_line)
    search, new = flatten(diff.search), flatten(diff.replacement)
    lines = buffer.lines(first, count)
    there = displayed("\n".join(lines))
    if count and search == there + "\n":
        new = new.removesuffix("\n")
    elif search != there:
        raise NoMatch(
            f"'search' does not equal lines {first} to {diff.end_line}. Copy them exactly.\nThey are:\n"
            + numbered(lines, first)
        )
    deletes = count and not diff.replacement
    return buffer.with_strays(buffer.over_lines(first, count, [] if deletes else new.split("\n")))


def _check_within(buffer: EditBuffer, line: int) -> None:
    if line > buffer.index.count:
        raise InvalidArgument(f"Line {line} is past the end: the file has {buffer.index.count} lines. Read it again.")


def _spliced(region: _Region) -> str:
    return region.buffer.apply(sorted(region.splices, key=lambda splice: splice[:2]))


def _warnings(edits: Sequence[Edit]) -> list[str]:
    regexes = {(edit.pattern, edit.replacement or ""): None for edit in edits if edit.use_regex and edit.pattern}
    found = (Template(new, Pattern(flat_pattern(old, True), literal=False)).warning for old, new in regexes)
    return list(dict.fromkeys(filter(None, found)))


def _by_number(buffer: EditBuffer, edit: Edit) -> Placed:
    first, new = edit.start_line or 1, flatten(edit.replacement or "")
    if edit.end_line is not None:
        _check_within(buffer, edit.end_line)
        deletes = edit.replacement is None or (edit.exact and not new)
        lines = [] if deletes else new.removesuffix("\n").split("\n")
        return Placed(buffer.with_strays(buffer.over_lines(first, edit.end_line - first + 1, lines)))
    note, lines = None, (new.removesuffix("\n") if edit.exact else new).split("\n")
    if first > buffer.index.count + 1:
        first, note = buffer.index.count + 1, f"The file had {buffer.index.count} lines, so the insert is at its end."
    follows_on = not edit.exact and edit.preserve_indentation and lines[0].strip() and not indent_of(lines[0])
    if follows_on and first > 1 and (indent := indent_of(buffer.lines(first - 1, 1)[0])):
        lines, note = [indent + line if line else line for line in lines], f"{note or ''} {REINDENTED}".strip()
    return Placed(buffer.over_lines(first, 0, lines), note)


def _places(edit: Edit, groups: list[list[_Region]], check: Check) -> Iterable[tuple[_Region, Placed]]:
    """The edit's places in the first group of regions that has any."""
    ways = finders(edit, check)
    for regions in groups:
        for finder in ways:
            chosen = iter(_choose(edit, finder, regions))
            if first := next(chosen, None):
                if edit.exact and edit.start_line and not (edit.replace_all or edit.occurrence):
                    return [(first.region, _held_to_line(edit.start_line, first, ways, regions))]
                return ((found.region, found.match.place()) for found in chain([first], chosen))
    return []


def _held_to_line(start_line: int, found: _Found, ways: list[Finder], regions: list[_Region]) -> Placed:
    """A text's only match is taken even if `start_line` is stale, unless a looser match begins on that very line."""
    splice, note = placed = found.match.place()
    last_line = found.region.lines_before + found.region.buffer.index.line_at(max(splice.end - 1, splice.start))
    if found.line <= start_line <= max(found.line, last_line):
        return placed
    if any(other.line == start_line for finder in ways for other in islice(_found(finder, regions, start_line), 1)):
        raise Ambiguous(
            f"old_string matches exactly at line {found.line}, but at line {start_line} only with other white space. "
            f"Copy it from line {start_line}, or pass start_line {found.line}."
        )
    return Placed(splice, f"old_string was at line {found.line}, not {start_line}. {note or ''}".strip())


def _found(finder: Finder, regions: list[_Region], from_line: int) -> Iterator[_Found]:
    for region in regions:
        index = region.buffer.index
        rows = range(max(from_line - region.lines_before, region.rows.start), min(region.rows.stop, index.count + 1))
        if rows.start <= rows.stop:
            for match in finder(region.buffer, rows):
                if match.end > min(index.start_of(rows.stop), region.characters.stop):
                    break
                if match.start >= region.characters.start:
                    yield _Found(match.line + region.lines_before, region, match)


def _choose(edit: Edit, finder: Finder, regions: list[_Region]) -> Iterable[_Found]:
    """The matches that the edit means. It is empty only if there are none anywhere."""
    onward = _found(finder, regions, edit.start_line or 1)
    if edit.replace_all:
        if chosen := list(islice(onward, 1)):
            return _without_overlaps(chain(chosen, onward))
    elif edit.occurrence:
        chosen = list(islice(onward, min(edit.occurrence, sys.maxsize) - 1, min(edit.occurrence, sys.maxsize)))
    elif edit.start_line:
        chosen = [found for found in islice(onward, 2) if found.line == edit.start_line]
    else:
        chosen = []
    if len(chosen) == 1:
        return chosen
    some = list(islice(_found(finder, regions, 1), _LINES_NAMED + 1))
    if not some or (len(some) == 1 and not (edit.occurrence or edit.replace_all)):
        return some
    where = ", ".join(str(found.line) for found in some[:_LINES_NAMED])
    where += " and more" if len(some) > _LINES_NAMED else ""
    where += " of the notebook's text" if some[0].region.cell else ""
    if edit.occurrence or edit.replace_all:
        raise NoMatch(
            f"There is no occurrence {edit.occurrence or 1} at or after line {edit.start_line or 1}. "
            f"{_name(edit)} matches at lines {where}: pass one of these as start_line."
        )
    if chosen:
        raise Ambiguous(
            f"{_name(edit)} matches more than once in line {edit.start_line}. Quote more, or add match_occurrence."
        )
    not_there = f", and not at {edit.start_line}" if edit.start_line else ""
    raise Ambiguous(
        f"{_name(edit)} matches at lines {where}{not_there}. Add neighbouring lines to it, "
        "or pass the start_line where it begins, match_occurrence or replace_all."
    )


def _without_overlaps(matches: Iterator[_Found]) -> Iterator[_Found]:
    last = None
    for found in matches:
        if last is None or found.region.buffer is not last.region.buffer or found.match.start >= last.match.end:
            yield (last := found)


def _miss(edit: Edit, edits: Sequence[Edit], regions: list[_Region]) -> NoMatch:
    """It shows the nearest lines of the regions, if it is given any."""
    pattern, text = flatten(edit.pattern or ""), list[str]()
    if any(other is not edit and pattern in flatten(other.replacement or "") for other in edits):
        why = "It is in another change's new text, but each change refers to the file as it was. Merge the two."
        return NoMatch(f"{_name(edit)} was not found. {why}")
    for region in regions:  # Blank lines stand in for what is not searched, so that line numbers are right.
        if found := region.buffer.lines(region.rows.start, len(region.rows)):
            top = region.lines_before + region.rows.start - 1
            text += [""] * (top - len(text)) + found
    where = ", ".join(
        f"{one.start}-{one.stop - 1}" if one.stop < sys.maxsize else f"{one.start}-" for one, _ in edit.within
    )
    why = explain_miss("".join(line + "\n" for line in text), pattern) if regions and (text or not where) else ""
    return NoMatch(f"{_name(edit)} was not found{where and f' in lines {where}'}. {why}".strip())


def _name(edit: Edit) -> str:
    return "old_string" if edit.exact else "search_pattern"


def finders(edit: Edit, check: Check) -> list[Finder]:
    """The ways to find an edit's pattern. Each is tried only if those before it find nothing in the whole file."""
    old = flat_pattern(edit.pattern or "", edit.use_regex)
    new = None if edit.replacement is None else flatten(edit.replacement)
    ways: list[Finder]
    if edit.use_regex:
        pattern = Pattern(old, literal=False)
        ways = [partial(_by_regex, pattern, None if new is None else Template(new, pattern), check)]
    elif not edit.exact:
        ways = [partial(_as_whole_lines, edit, old, new), partial(_as_text, old, new or "")]
    else:
        ways = [partial(_as_text, old, new or "")]
        if old.strip():
            ways += partial(_with_other_spacing, edit, old, new or ""), partial(_over_trailing_space, old, new or "")
    return [partial(_among_strays, way) for way in ways] if STRAY in old else ways


def _as_text(old: str, new: str, buffer: EditBuffer, rows: range) -> Iterator[Match]:
    for start in buffer.positions_of(old, buffer.index.start_of(rows.start)):
        end = start + len(old)
        yield Match(buffer.index.line_at(start), start, end, partial(fitted_splice, buffer, Splice(start, end, new)))


def _by_regex(pattern: Pattern, new: Template | None, check: Check, buffer: EditBuffer, rows: range) -> Iterator[Match]:
    def place(start: int, end: int, groups: list[memoryview]) -> Placed:
        is_whole_lines = buffer.flat[end : end + 1] == "\n" and buffer.flat[start - 1 : start] in ("", "\n")
        if new is None and is_whole_lines and buffer.flat[start:end][-1:] != "\n":
            return Placed(Splice(start, end + 1, ""))
        return fitted_splice(buffer, Splice(start, end, new.expand(groups) if new else ""))

    text = buffer.own[: buffer.index.start_of(rows.stop)]
    for start, end, groups in pattern.all_in(text, check, buffer.index.start_of(rows.start)):
        yield Match(buffer.index.line_at(start), start, end, partial(place, start, end, groups))


def _as_whole_lines(edit: Edit, old: str, new: str | None, buffer: EditBuffer, rows: range) -> Iterator[Match]:
    """The older form's first choice. Neither text needs a final newline."""
    if new is None or (old.endswith("\n") and not new):
        lines = []
    else:
        lines = (new.removesuffix("\n") if old.endswith("\n") else new).split("\n")
    key = splicing.without_indentation if edit.ignore_leading_whitespace else splicing.whole_line
    return _over_lines(edit, old.removesuffix("\n").split("\n"), lines, key, buffer, rows)


def _with_other_spacing(edit: Edit, old: str, new: str, buffer: EditBuffer, rows: range) -> Iterator[Match]:
    """The exact form's second choice: whole lines that differ only in the white space at their ends."""

    def place(match: Match) -> Placed:
        splice, note = match.place()
        if old.endswith("\n") and not new.endswith("\n"):
            splice = splice._replace(
                text=splice.text.removesuffix("\n") if match.end < len(buffer.flat) else splice.text
            )
        if old.startswith("\n") and not new.startswith("\n") and splice.start and lines:
            splice = splice._replace(start=splice.start - 1)
        return Placed(splice, f"{_OTHER_SPACING} {note or ''}".strip())

    def lines_of(text: str) -> list[str]:
        """A newline at an end of `old_string` is the edge of the lines, and no line of its own."""
        text = text.removeprefix("\n") if old.startswith("\n") else text
        return (text.removesuffix("\n") if old.endswith("\n") else text).split("\n")

    key = splicing.without_outer_space if edit.ignore_leading_whitespace else splicing.without_trailing_space
    # A newline in `old_string` takes the lines' end with it, so no empty line is left unless `new_string` has one.
    edges = old.startswith("\n") + old.endswith("\n")
    lines = [] if edges and new == "\n" * (edges - 1) else lines_of(new)
    for match in _over_lines(edit, lines_of(old), lines, key, buffer, rows):
        yield match._replace(place=partial(place, match))


def _over_trailing_space(old: str, new: str, buffer: EditBuffer, rows: range) -> Iterator[Match]:
    """The exact form's last choice, for text that begins or ends within a line. Its line ends match after any space."""
    *wanted, last = old.split("\n")
    ended = (re.escape(line.rstrip(" \t")) + r"[ \t]*+\n" for line in wanted)
    pattern = re.compile("".join(ended).removeprefix(r"[ \t]*+") + re.escape(last))

    def place(found: re.Match[str]) -> Placed:
        *lines, rest = new.split("\n")
        lines = with_kept_lines(list(lines), lines, wanted, found[0].split("\n")[:-1])
        splice, note = fitted_splice(buffer, Splice(*found.span(), "\n".join([*lines, rest])))
        return Placed(splice, f"{_OTHER_SPACING} {note or ''}".strip())

    start = buffer.index.start_of(rows.start)
    while wanted and (found := pattern.search(buffer.own, start)):
        yield Match(buffer.index.line_at(found.start()), *found.span(), partial(place, found))
        start = found.start() + 1


def _over_lines(
    edit: Edit, wanted: list[str], new: list[str], key: Key, buffer: EditBuffer, rows: range
) -> Iterator[Match]:
    def place(first: int) -> Placed:
        lines = fitted_lines(buffer, first, wanted, new) if edit.preserve_indentation else new
        indents = [(indent_of(one), indent_of(other)) for one, other in zip(new, lines, strict=True) if one.strip()]
        if not indent_of(wanted[0]) and indents and not indents[0][0]:
            del indents[0]  # That line only stays where the pattern's first line was.
        changed = any(given != placed for given, placed in indents)
        return Placed(buffer.over_lines(first, len(wanted), lines), REINDENTED if changed else None)

    for first in buffer.line_matches(wanted, key, rows.start):
        start, end = buffer.index.start_of(first), buffer.index.start_of(first + len(wanted))
        yield Match(first, start, end, partial(place, first))


def _among_strays(finder: Finder, buffer: EditBuffer, rows: range) -> Iterator[Match]:
    """For a pattern that quotes stray bytes as a read shows them."""

    def place(match: Match) -> Placed:
        splice, note = match.place()
        return Placed(buffer.with_strays(splice), note)

    return (match._replace(place=partial(place, match)) for match in finder(buffer.as_shown, rows))
