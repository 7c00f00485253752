"""Find where each hunk belongs by its context, and apply it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, takewhile

from ...errors import Ambiguous, NoMatch
from ..edits import LINES_NAMED, Edited, make_all
from ..indentation import REINDENTED, fitted_lines, indent_of
from ..nearest import explain_miss
from ..notebooks import cells_of
from ..splicing import (
    STRAY,
    Check,
    EditBuffer,
    Key,
    Splice,
    in_order,
    whole_line,
    without_outer_space,
    without_trailing_space,
)
from .model import ADDED, CONTEXT, REMOVED, Hunk, hunk_lines, is_hunk_line, without_last_blanks

_KEYS = (whole_line, without_trailing_space, without_outer_space)  # Each is tried if those before it find nothing.
_WORD = re.compile(r"\w")


def apply_hunks(text: str, hunks: list[Hunk], check: Check) -> Edited:
    """Every hunk refers to the text as it is given."""
    file = _File(text, hunks)
    make_all("Hunk", hunks, check, lambda _, hunk, explain: file.add(hunk, explain))
    return file.edited()


class _File:
    def __init__(self, text: str, hunks: list[Hunk]) -> None:
        self._buffer = EditBuffer(text)
        quotes_strays = any(STRAY in line.text for hunk in hunks for line in hunk.lines)
        self._searched = self._buffer.as_shown if quotes_strays else self._buffer
        self._has_crlf = any(line.end == "\r\n" for hunk in hunks for line in hunk.lines)
        self._splices: list[Splice] = []
        self._notes: list[str] = []
        self._next_line = 1  # the first line after the last hunk's changes
        self._drift = 0  # how far the last hunk lay from where its header said
        self._sets_last_end = False

    def add(self, hunk: Hunk, explain: bool) -> None:
        hunk = self._with_continuation(hunk)
        old, new = hunk.old_lines, hunk.new_lines
        first = self._find(hunk, explain) if old else self._insertion_line(hunk)
        if old:
            self._note_if_outside_heading(hunk, first)
        elif self._buffer.flat:
            self._check_insertion(hunk, first)
        if old and (there := self._searched.lines(first, len(old))) != old:
            self._notes.append(f"The {hunk} matched only with other white space.")
            if list(map(indent_of, there)) != list(map(indent_of, old)):
                new = fitted_lines(self._searched, first, old, new)
                self._notes.append(REINDENTED)
        self._splices += self._changes(hunk, first, iter(new))
        if all(line.mark == CONTEXT for line in hunk.lines):  # Such a hunk only shows where the next one lies.
            self._next_line = first + len(old)
        if hunk.old_start is not None:
            self._drift = first - hunk.old_start

    def edited(self) -> Edited:
        return Edited(self._buffer.apply(in_order(self._splices), not self._sets_last_end), self._notes)

    def _with_continuation(self, hunk: Hunk) -> Hunk:
        """The text after a hunk is more of it only if it quotes the file. A header's counts may be too low."""
        more = hunk_lines(without_last_blanks(list(takewhile(is_hunk_line, hunk.after))))
        longer = replace(hunk, lines=hunk.lines + more)
        quotes_more = any(line.text.strip() for line in more if line.mark != ADDED)
        if quotes_more and any(self._searched.line_matches(longer.old_lines, without_outer_space)):
            return longer
        changes = [line for line in hunk.after if line.startswith((ADDED, REMOVED)) and _WORD.search(line)]
        removed = {line[1:] for line in changes if line[0] == REMOVED} - {*hunk.old_lines}
        if removed and (quoted := removed.intersection(self._searched.flat.split("\n"))):
            raise NoMatch(
                f"The {hunk} is followed by '-{min(quoted)[:100]}', which does not fit "
                "as a part of it. Give that change its own @@ header, or correct the lines between."
            )
        if changes:
            self._notes.append(f"The text after the {hunk} was passed over, with '{changes[0][:60]}'.")
        return hunk

    def _find(self, hunk: Hunk, explain: bool) -> int:
        old, buffer = hunk.old_lines, self._searched
        expected = None if hunk.old_start is None else hunk.old_start + self._drift
        if expected and not hunk.at_end and buffer.matches_at(expected, old):
            leading = sum(1 for _ in takewhile(lambda line: line.mark == ADDED, hunk.lines))
            for line in (expected, expected - leading):
                if len(hunk.new_lines) > len(old) and buffer.matches_at(line, hunk.new_lines):
                    raise _applied(hunk, line)
            return expected
        for key in _KEYS:
            if places := self._places(hunk, old, key):
                first = self._choose(hunk, places, expected)
                self._check_not_applied(hunk, first, expected, key)
                return first
        for key in _KEYS:
            if done := self._places_of_result(hunk, key):
                raise _applied(hunk, done[0])
        where = "at the end of the file" if hunk.at_end else "in the file"
        why = self._explain_miss("\n".join(old)) if explain else ""
        raise NoMatch(f"The context and - lines of the {hunk} are not {where}. {why}")

    def _places(self, hunk: Hunk, lines: list[str], key: Key) -> list[int]:
        """Where one side of the hunk is in the file."""
        last_place = self._searched.index.count - len(lines) + 1 if hunk.at_end else None
        places = (line for line in self._searched.line_matches(lines, key) if last_place in (None, line))
        return [line for line in places if self._keeps_nesting(lines, line, key)]

    def _places_of_result(self, hunk: Hunk, key: Key) -> list[int]:
        """Where the hunk may have been applied. One that adds nothing leaves no trace."""
        adds = any(line.mark == ADDED for line in hunk.lines)
        differs = list(map(key, hunk.old_lines)) != list(map(key, hunk.new_lines))
        return self._places(hunk, hunk.new_lines, key) if adds and differs else []

    def _check_not_applied(self, hunk: Hunk, first: int, expected: int | None, key: Key) -> None:
        """The old lines were found at `first`. They may be a part of the result there, or belong to a twin of it."""
        old, new, marks = hunk.old_lines, hunk.new_lines, {line.mark for line in hunk.lines}
        results = self._places_of_result(hunk, key)
        has_strayed = results and hunk.headings and not self._is_under_heading(hunk, first)
        for line in results:
            is_nearer = expected is not None and abs(line - expected) < abs(first - expected)
            is_likelier = is_nearer or (has_strayed and self._is_under_heading(hunk, line))
            holds_old = line <= first <= line + len(new) - len(old)
            if holds_old or (is_likelier and (REMOVED not in marks or (CONTEXT in marks and line == expected))):
                raise _applied(hunk, line)

    def _check_insertion(self, hunk: Hunk, line: int) -> None:
        """For a hunk that has only + lines."""
        new, is_appended = hunk.new_lines, line > self._buffer.index.count
        there = line - len(new) if is_appended and hunk.old_start is None else line
        if self._searched.matches_at(there, new):
            raise _applied(hunk, there)
        where = "at the end" if is_appended else f"before {self._searched.lines(line, 1)[0].strip()[:60]!r}"
        self._notes.append(f"The {hunk} has no context, and went to line {line}, {where}.")

    def _explain_miss(self, wanted: str) -> str:
        if cells_of(self._buffer.flat):
            return "A patch sees a notebook's JSON. To change a cell, quote its source to edit_file."
        return explain_miss(self._searched.flat, wanted)

    def _keeps_nesting(self, old: list[str], line: int, key: Key) -> bool:
        """Other indentation is accepted only level for level, or a patch that indents could be applied twice."""
        if key is not without_outer_space:
            return True
        pairs = zip(old, self._searched.lines(line, len(old)), strict=True)
        levels = {(indent_of(ours), indent_of(theirs)) for ours, theirs in pairs if ours.strip()}
        return len(levels) == len({ours for ours, _ in levels}) == len({theirs for _, theirs in levels})

    def _choose(self, hunk: Hunk, places: list[int], expected: int | None) -> int:
        """Hunks come in order, so places after the last one are preferred. Then headings or the number decide."""
        lead = next((count for count, line in enumerate(hunk.lines) if line.mark != CONTEXT), 0)
        places = [line for line in places if line + lead >= self._next_line] or places
        if hunk.headings and len(places) > 1:
            blocks = [(top, end) for top in self._heading_lines(hunk) if (end := self._block_end(top))]
            places = [line for line in places if any(top - lead <= line <= end for top, end in blocks)] or places
        if expected is not None and len(places) > 1:
            distance = min(abs(line - expected) for line in places)
            places = [line for line in places if abs(line - expected) == distance]
            if distance:
                nearest = f"so the nearest to its number was taken, at line {places[0]}"
                self._notes.append(f"The {hunk} fits several places, {nearest}.")
        elif hunk.headings and (hunk.needs_headings or len(places) > 1):
            firsts = {next((line for line in places if line + lead >= top), 0) for top in self._heading_lines(hunk)}
            if not firsts - {0} and hunk.needs_headings:
                raise NoMatch(
                    f"The {hunk} fits at line {places[0]}, which is not beneath "
                    f"'{hunk.headings[-1][:100]}'. Correct the text after @@, or leave it out."
                )
            places = sorted(firsts - {0}) or places
        if len(places) > 1:
            raise _ambiguous(hunk, places)
        return places[0]

    def _note_if_outside_heading(self, hunk: Hunk, line: int) -> None:
        if hunk.headings and not self._is_under_heading(hunk, line):
            outside = f"which is outside '{hunk.headings[-1][:100]}'"
            self._notes.append(f"The {hunk} went to line {line}, {outside}. Check that this was meant.")

    def _is_under_heading(self, hunk: Hunk, line: int) -> bool:
        """A heading may be any earlier line. But if it begins a block, the hunk was probably meant for that block."""
        end = line + len(hunk.old_lines)
        top = max((top for top in self._heading_lines(hunk) if top < end), default=None)
        return top is not None and line <= (self._block_end(top) or line)

    def _block_end(self, top: int) -> int | None:
        """The first line after the indented block that line `top` begins, or None if it begins none.

        As in git, only a word ends a block, and not a bracket, a comment or a decorator.
        """
        text, index = self._searched.flat, self._searched.index
        width, start = len(indent_of(self._searched.lines(top, 1)[0])), index.start_of(top + 1)
        sibling = re.compile(rf"^[ \t]{{0,{width}}}(?:[^\W\d]|\$|\"\w.*\":)", re.MULTILINE).search(text, start)
        end = sibling.start() if sibling else len(text)
        is_block = re.compile(rf"^[ \t]{{{width + 1},}}\S", re.MULTILINE).search(text, start, end)
        return index.line_at(end) if is_block else None

    def _heading_lines(self, hunk: Hunk) -> list[int]:
        """The lines that can be the hunk's last heading, each beneath one of those before it."""
        tops: list[int] | None = None
        for heading in hunk.headings:
            lines = list(self._searched.line_matches([heading], without_outer_space))
            lines = lines or sorted(set(map(self._searched.index.line_at, self._searched.positions_of(heading))))
            if tops is not None:
                lines = sorted({next((line for line in lines if line > top), 0) for top in tops} - {0})
            tops = lines
        return tops or []

    def _insertion_line(self, hunk: Hunk) -> int:
        """For a hunk that has only + lines."""
        end = self._buffer.index.count + 1
        if hunk.at_end or end == 1:
            return end
        if hunk.old_start is not None:
            if not 1 <= (line := hunk.old_start + self._drift) <= end:
                raise NoMatch(f"The {hunk} lies past the file's end. Add context lines.")
            return line
        if not hunk.headings and hunk.needs_headings:  # In the envelope form, such a hunk appends.
            return end
        tops = self._heading_lines(hunk)
        if len(tops) == 1:
            return tops[0] + 1
        if hunk.headings and not tops:
            raise NoMatch(f"No line is '{hunk.headings[-1][:100]}', as patch line {hunk.patch_line} says. Correct it.")
        raise _ambiguous(hunk, tops)

    def _changes(self, hunk: Hunk, line: int, new: Iterator[str]) -> Iterator[Splice]:
        """A splice for each run of - and + lines, so that no byte of the context can change."""
        start_of = self._buffer.index.start_of
        as_given = self._has_crlf and self._ends_agree(hunk, line)
        for is_context, group in groupby(hunk.lines, key=lambda one: one.mark == CONTEXT):
            run = list(group)
            kept = [one._replace(text=next(new)) for one in run if one.mark != REMOVED]
            count = sum(one.mark != ADDED for one in run)
            if not is_context:
                text = "".join(one.text + (one.end if as_given else one.end[-1:]) for one in kept)
                yield self._buffer.with_strays(Splice(start_of(line), start_of(line + count), text, as_given))
                self._sets_last_end |= any(not one.end for one in run)
                self._next_line = line + count
            line += count

    def _ends_agree(self, hunk: Hunk, first: int) -> bool:
        """Whether the hunk quotes the file's own line ends, and so can be trusted with those of its new lines."""
        old = enumerate((one for one in hunk.lines if one.mark != ADDED), first)
        return all((one.end == "\r\n") == self._buffer.has_crlf_at(line) for line, one in old if one.end)


def _applied(hunk: Hunk, line: int) -> NoMatch:
    return NoMatch(
        f"The {hunk} seems to have been applied already: its result is at line {line}. "
        "Leave it out. If it is meant to add the lines again, quote them as context too."
    )


def _ambiguous(hunk: Hunk, places: list[int]) -> Ambiguous:
    where = "at lines " + ", ".join(map(str, places[:LINES_NAMED])) if places else "anywhere"
    return Ambiguous(f"The {hunk} fits {where}. Add context lines, or its line number.")
