"""The edit engine: a text and its changes go in, and the new text comes out."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import NamedTuple, TypeVar

from ..errors import Ambiguous, InvalidArgument, NoMatch, VfsError
from . import splicing
from .indentation import REINDENTED, fitted_lines, fitted_splice, indent_of, with_kept_lines
from .nearest import explain_miss
from .notebooks import JsonText, cells_of
from .pattern import Pattern
from .splicing import STRAY, Check, EditBuffer, Key, Splice, check_size, flatten, in_order
from .substitution import Template, flat_pattern

T = TypeVar("T")
LINES_NAMED = 20
_MISSES_EXPLAINED = 8  # Finding the nearest lines takes a pass over the file, and the reply has room for few.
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

    @property
    def quote_name(self) -> str:
        return "old_string" if self.exact else "search_pattern"


class Edited(NamedTuple):
    """A new text, and remarks on it. A report leaves out those that are blank or repeated."""

    text: str
    notes: Sequence[str] = ()  # what was done beyond the plain reading of the changes
    warnings: Sequence[str] = ()  # what is probably a mistake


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


class _Match(NamedTuple):
    start: int
    end: int
    place: Callable[[], Splice]  # It is called only for a match that is chosen.


class _Found(NamedTuple):
    line: int
    region: _Region
    match: _Match


_Finder = Callable[[EditBuffer, range], Iterator[_Match]]  # It gives the matches that begin in these lines or later.


def make_all(noun: str, changes: Sequence[T], check: Check, make: Callable[[int, T, bool], None]) -> None:
    """Make each of a file's changes, and raise one error that names all that failed.

    `make` is given a change's number, the change, and whether one more miss is worth explaining.
    """
    errors: dict[int, VfsError] = {}
    for number, change in enumerate(changes, 1):
        check()
        try:
            make(number, change, len(errors) < _MISSES_EXPLAINED)
        except VfsError as error:
            errors[number] = error
    if first := next(iter(errors.values()), None):
        lines = [f"{noun} {number} of {len(changes)} to this file: {error}" for number, error in errors.items()]
        if len(lines) > 1:
            lines.insert(0, f"{noun}s {', '.join(map(str, errors))} of {len(changes)} failed.")
        raise first if len(changes) == 1 else type(first)("\n".join(lines))


def apply_edits(text: str, edits: Sequence[Edit], check: Check) -> Edited:
    """Every edit refers to the text as it is given."""
    file = _Region(EditBuffer(text), [])
    cells = cells_of(text) if any(edit.exact for edit in edits) else {}
    in_cells = [_Region(EditBuffer(cell.source), [], line - 1, cell) for line, cell in cells.items()]
    notes, warnings, size = list[str](), list[str](), 0

    def make(number: int, edit: Edit, explain: bool) -> None:
        nonlocal size
        groups = [in_cells, [file]] if edit.exact and in_cells else [[file]]
        if edit.within:  # A notebook's lines are those that a read shows, so its JSON is not searched.
            groups = [[region.within(part) for region in groups[0] for part in edit.within]]
        search, count = _Search(edit, check), 0
        for region, splice in search.places(groups) if edit.pattern else [(file, _by_number(file.buffer, edit))]:
            count, size = count + 1, size + len(splice.text)
            check_size(size)
            region.splices.append(splice)
            notes.append(splice.note)
        if not count:
            raise _miss(edit, edits, groups[0] if explain else [])
        warnings.append(search.warning)
        if edit.replace_all:
            notes.append(f"Change {number} replaced {count} occurrence(s).")
        if len(groups) > 1 and region is file:
            notes.append(f"Change {number} was made in the notebook's JSON, not in a cell's source.")

    make_all("Change", edits, check, make)
    for region in in_cells:
        if region.cell and region.splices:
            file.splices.append(region.cell.with_source(region.buffer.apply(in_order(region.splices))))
    new = file.buffer.apply(in_order(file.splices))
    if cells and any(edit.exact and not edit.pattern for edit in edits) and not cells_of(new):
        raise InvalidArgument(
            "That would break the notebook, since line numbers alone count the lines of its JSON. "
            "Quote some of the cell's source as old_string instead."
        )
    return Edited(new, notes, warnings)


def _by_number(buffer: EditBuffer, edit: Edit) -> Splice:
    first, new = edit.start_line or 1, flatten(edit.replacement or "")
    if edit.end_line is not None:
        buffer.check_has(edit.end_line)
        deletes = edit.replacement is None or (edit.exact and not new)
        lines = [] if deletes else new.removesuffix("\n").split("\n")
        return buffer.with_strays(buffer.over_lines(first, edit.end_line - first + 1, lines))
    note, lines = "", (new.removesuffix("\n") if edit.exact else new).split("\n")
    if first > buffer.index.count + 1:
        first, note = buffer.index.count + 1, f"The file had {buffer.index.count} lines, so the insert is at its end."
    follows_on = not edit.exact and edit.preserve_indentation and lines[0].strip() and not indent_of(lines[0])
    if follows_on and first > 1 and (indent := indent_of(buffer.lines(first - 1, 1)[0])):
        lines, note = [indent + line if line else line for line in lines], f"{note} {REINDENTED}"
    return buffer.over_lines(first, 0, lines).noted(note)


class _Search:
    """Finds the places that one edit's pattern means."""

    def __init__(self, edit: Edit, check: Check) -> None:
        self.warning = ""
        self._edit, self._check = edit, check
        self._old, self._new = flat_pattern(edit.pattern or "", edit.use_regex), flatten(edit.replacement or "")

    def places(self, groups: list[list[_Region]]) -> Iterable[tuple[_Region, Splice]]:
        """Those in the first group of regions that has any."""
        edit, finders = self._edit, self._finders()
        for regions in groups:
            for finder in finders:
                chosen = iter(_choose(edit, finder, regions))
                if first := next(chosen, None):
                    if edit.exact and edit.start_line and not (edit.replace_all or edit.occurrence):
                        return [(first.region, _held_to_line(edit.start_line, first, finders, regions))]
                    return ((found.region, found.match.place()) for found in chain([first], chosen))
        return []

    def _finders(self) -> list[_Finder]:
        """Each is tried only if those before it find nothing in the whole file."""
        finders: list[_Finder] = [self._as_text]
        if self._edit.use_regex:
            pattern = Pattern(self._old, literal=False)
            template = Template(self._new, pattern)
            finders, self.warning = [partial(self._by_regex, pattern, template)], template.warning
        elif not self._edit.exact:
            finders.insert(0, self._as_whole_lines)
        elif self._old.strip():
            finders += self._with_other_spacing, self._over_trailing_space
        return [partial(_among_strays, finder) for finder in finders] if STRAY in self._old else finders

    def _as_text(self, buffer: EditBuffer, rows: range) -> Iterator[_Match]:
        for start in buffer.positions_of(self._old, buffer.index.start_of(rows.start)):
            end = start + len(self._old)
            yield _Match(start, end, partial(fitted_splice, buffer, Splice(start, end, self._new)))

    def _by_regex(self, pattern: Pattern, new: Template, buffer: EditBuffer, rows: range) -> Iterator[_Match]:
        def place(start: int, end: int, groups: list[memoryview]) -> Splice:
            is_whole_lines = buffer.flat[end : end + 1] == "\n" and buffer.flat[start - 1 : start] in ("", "\n")
            if self._edit.replacement is None and is_whole_lines and buffer.flat[start:end][-1:] != "\n":
                return Splice(start, end + 1, "")
            return fitted_splice(buffer, Splice(start, end, new.expand(groups)))

        text = buffer.own[: buffer.index.start_of(rows.stop)]
        for start, end, groups in pattern.all_in(text, self._check, buffer.index.start_of(rows.start)):
            yield _Match(start, end, partial(place, start, end, groups))

    def _as_whole_lines(self, buffer: EditBuffer, rows: range) -> Iterator[_Match]:
        """The older form's first choice. Neither text needs a final newline."""
        edit, old, new = self._edit, self._old, self._new
        deletes = edit.replacement is None or (old.endswith("\n") and not new)
        lines = [] if deletes else (new.removesuffix("\n") if old.endswith("\n") else new).split("\n")
        key = splicing.without_indentation if edit.ignore_leading_whitespace else splicing.whole_line
        return self._over_lines(old.removesuffix("\n").split("\n"), lines, key, buffer, rows)

    def _with_other_spacing(self, buffer: EditBuffer, rows: range) -> Iterator[_Match]:
        """The exact form's second choice: whole lines that differ only in the white space at their ends."""
        old, new = self._old, self._new

        def place(match: _Match) -> Splice:
            start, end, text, _, note = match.place()
            if old.endswith("\n") and not new.endswith("\n") and end < len(buffer.flat):
                text = text.removesuffix("\n")
            if old.startswith("\n") and not new.startswith("\n") and start and lines:
                start -= 1
            return Splice(start, end, text, note=note).noted(_OTHER_SPACING)

        def lines_of(text: str) -> list[str]:
            """A newline at an end of `old_string` is the edge of the lines, and no line of its own."""
            text = text.removeprefix("\n") if old.startswith("\n") else text
            return (text.removesuffix("\n") if old.endswith("\n") else text).split("\n")

        key = splicing.without_outer_space if self._edit.ignore_leading_whitespace else splicing.without_trailing_space
        # A newline in `old_string` takes the lines' end with it, so no empty line is left unless `new_string` has one.
        edges = old.startswith("\n") + old.endswith("\n")
        lines = [] if edges and new == "\n" * (edges - 1) else lines_of(new)
        for match in self._over_lines(lines_of(old), lines, key, buffer, rows):
            yield match._replace(place=partial(place, match))

    def _over_trailing_space(self, buffer: EditBuffer, rows: range) -> Iterator[_Match]:
        """The exact form's last choice, for text that begins or ends within a line. Any space may end its lines."""
        *wanted, last = self._old.split("\n")
        ended = (re.escape(line.rstrip(" \t")) + r"[ \t]*+\n" for line in wanted)
        pattern = re.compile("".join(ended).removeprefix(r"[ \t]*+") + re.escape(last))

        def place(found: re.Match[str]) -> Splice:
            *lines, rest = self._new.split("\n")
            lines = with_kept_lines(list(lines), lines, wanted, found[0].split("\n")[:-1])
            return fitted_splice(buffer, Splice(*found.span(), "\n".join([*lines, rest]))).noted(_OTHER_SPACING)

        start = buffer.index.start_of(rows.start)
        while wanted and (found := pattern.search(buffer.own, start)):
            yield _Match(*found.span(), partial(place, found))
            start = found.start() + 1

    def _over_lines(
        self, old: list[str], new: list[str], key: Key, buffer: EditBuffer, rows: range
    ) -> Iterator[_Match]:
        def place(first: int) -> Splice:
            lines = fitted_lines(buffer, first, old, new) if self._edit.preserve_indentation else new
            indents = [(indent_of(one), indent_of(other)) for one, other in zip(new, lines, strict=True) if one.strip()]
            if not indent_of(old[0]) and indents and not indents[0][0]:
                del indents[0]  # That line only stays where the pattern's first line was.
            changed = any(given != placed for given, placed in indents)
            return buffer.over_lines(first, len(old), lines).noted(REINDENTED if changed else "")

        for first in buffer.line_matches(old, key, rows.start):
            yield _Match(buffer.index.start_of(first), buffer.index.start_of(first + len(old)), partial(place, first))


def _among_strays(finder: _Finder, buffer: EditBuffer, rows: range) -> Iterator[_Match]:
    """For a pattern that quotes stray bytes as a read shows them."""
    for match in finder(buffer.as_shown, rows):
        yield match._replace(place=partial(lambda place: buffer.with_strays(place()), match.place))


def _held_to_line(start_line: int, found: _Found, finders: list[_Finder], regions: list[_Region]) -> Splice:
    """A text's only match is taken even if `start_line` is stale, unless a looser match begins on that very line."""
    splice = found.match.place()
    last_line = found.region.lines_before + found.region.buffer.index.line_at(max(splice.end - 1, splice.start))
    if found.line <= start_line <= max(found.line, last_line):
        return splice
    if any(other.line == start_line for finder in finders for other in islice(_found(finder, regions, start_line), 1)):
        raise Ambiguous(
            f"old_string matches exactly at line {found.line}, but at line {start_line} only with other white space. "
            f"Copy it from line {start_line}, or pass start_line {found.line}."
        )
    return splice.noted(f"old_string was at line {found.line}, not {start_line}.")


def _found(finder: _Finder, regions: list[_Region], from_line: int) -> Iterator[_Found]:
    for region in regions:
        index = region.buffer.index
        rows = range(max(from_line - region.lines_before, region.rows.start), min(region.rows.stop, index.count + 1))
        if rows.start <= rows.stop:
            for match in finder(region.buffer, rows):
                if match.end > min(index.start_of(rows.stop), region.characters.stop):
                    break
                if match.start >= region.characters.start:
                    yield _Found(index.line_at(match.start) + region.lines_before, region, match)


def _choose(edit: Edit, finder: _Finder, regions: list[_Region]) -> Iterable[_Found]:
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
    some = list(islice(_found(finder, regions, 1), LINES_NAMED + 1))
    if not some or (len(some) == 1 and not (edit.occurrence or edit.replace_all)):
        return some
    where = ", ".join(str(found.line) for found in some[:LINES_NAMED])
    where += " and more" if len(some) > LINES_NAMED else ""
    where += " of the notebook's text" if some[0].region.cell else ""
    if edit.occurrence or edit.replace_all:
        raise NoMatch(
            f"There is no occurrence {edit.occurrence or 1} at or after line {edit.start_line or 1}. "
            f"{edit.quote_name} matches at lines {where}: pass one of these as start_line."
        )
    if chosen:
        raise Ambiguous(
            f"{edit.quote_name} matches more than once in line {edit.start_line}. Quote more, or add match_occurrence."
        )
    not_there = f", and not at {edit.start_line}" if edit.start_line else ""
    raise Ambiguous(
        f"{edit.quote_name} matches at lines {where}{not_there}. Add neighbouring lines to it, "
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
        return NoMatch(f"{edit.quote_name} was not found. {why}")
    for region in regions:  # Blank lines stand in for what is not searched, so that line numbers are right.
        if found := region.buffer.lines(region.rows.start, len(region.rows)):
            top = region.lines_before + region.rows.start - 1
            text += [""] * (top - len(text)) + found
    where = ", ".join(
        f"{one.start}-{one.stop - 1}" if one.stop < sys.maxsize else f"{one.start}-" for one, _ in edit.within
    )
    why = explain_miss("".join(line + "\n" for line in text), pattern) if regions and (text or not where) else ""
    return NoMatch(f"{edit.quote_name} was not found{where and f' in lines {where}'}. {why}".strip())
