"""The text that edits search, with LF line ends only, and how their result goes back among the file's own bytes."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from operator import methodcaller
from typing import NamedTuple

from .. import limits
from ..content.encoding import displayed
from ..errors import BadEncoding, InvalidArgument, TooLarge
from .lines import LineIndex

STRAY = "\ufffd"  # A read shows this for each byte that the file's encoding cannot decode.

Key = Callable[[str], str]  # It gives the part of a line that has to be equal.
whole_line: Key = str
without_indentation: Key = methodcaller("lstrip", " \t")
without_trailing_space: Key = methodcaller("rstrip", " \t")
without_outer_space: Key = methodcaller("strip", " \t")
Check = Callable[[], None]  # It raises if the call has been cancelled.
Span = tuple[int, int]

# Strings that span lines are found by the look of common languages, which also works on a fragment.
# Comments and one-line strings are matched too, so that a quote inside them begins nothing.
_TOKEN = re.compile(
    r"""
    (?P<string>
        (?P<quotes>"{3}|'{3}) (?:\\.|.)*? (?:(?P=quotes)|\Z)
      | \b[bc]?r(?P<hashes>\#+)" .*? (?:"(?P=hashes)|\Z)                  # Rust
      | \bR"(?P<mark>\w*)\( .*? (?:\)(?P=mark)"|\Z)                       # C++
      | @\$?" (?:""|[^"])*+ (?:"|\Z)                                      # C#
      | (?:(?<![\w<`)\]])|(?=<<EO)) <<[<~-]? (?:[ ](?=['"]|EO|END))? ['"]? (?P<word>[A-Z][A-Z_]++) [^\n]*+ \n
            .*? (?:^[ \t]*(?P=word)\b|\Z)                                 # a here-document
      | (?<![`\\]) `(?![`;,)]) (?:\\.|[^`\\])*+ (?:`|\Z)                  # JavaScript, Go
      | (?:=[ ]?|\() (?P<quote>["']) (?!(?P=quote){2}|\w+[,)>]) (?:\\.|(?!(?P=quote))[^\\])*+ (?:(?P=quote)|\Z)
    )
    | (?<!\S)(?:\#|//)[^\n]* | (?<!\S)/\*(?=[\s*]) .*? (?:\*/|\Z)
    | "(?:\\.|[^"\\\n])*+"? | (?<!\w)[bfruBFRLU]{0,2}'(?!'')(?:\\.|[^'\\\n])*+' | `[^`\n]*`
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


class Splice(NamedTuple):
    """Replace `flat[start:end]` by `text`. Its lines take the file's line ends, unless it goes in `as_given`."""

    start: int
    end: int
    text: str
    as_given: bool = False
    note: str = ""  # what the caller should hear about it

    def noted(self, note: str) -> "Splice":
        return self._replace(note=f"{note} {self.note}".strip())


def flatten(text: str) -> str:
    return text.replace("\r\n", "\n")


def in_order(splices: Iterable[Splice]) -> list[Splice]:
    """Inserts at one place stay as they were given."""
    return sorted(splices, key=lambda splice: splice[:2])


class EditBuffer:
    """A text to edit. `flat` is that text with LF line ends.

    A last line with no end is lent one, so that edits of whole lines need no special case. `own` is `flat` without it.
    """

    def __init__(self, text: str, keep_cr: bool = False) -> None:
        self._lent = ""
        if text and not keep_cr and not text.endswith("\n"):
            last = text.rfind("\n")
            self._lent = "\r\n" if text.endswith("\r") or (last > 0 and text[last - 1] == "\r") else "\n"
        self._raw = text + self._lent
        self.flat = self._raw if keep_cr else flatten(self._raw)
        self.own = self.flat[:-1] if self._lent else self.flat

    @cached_property
    def index(self) -> LineIndex:
        return LineIndex(self.flat)

    @cached_property
    def as_shown(self) -> "EditBuffer":
        """The text as a read shows it. Every position is the same."""
        return EditBuffer(displayed(self._raw.removesuffix(self._lent)))

    def lines(self, first: int, count: int) -> list[str]:
        """Up to `count` lines from line `first`, without their ends."""
        return self.index.text_of(first, first + count).split("\n")[:-1]

    def check_has(self, line: int) -> None:
        if line > self.index.count:
            raise InvalidArgument(f"Line {line} is past the end: the file has {self.index.count} lines. Read it again.")

    def positions_of(self, part: str, start: int = 0) -> Iterator[int]:
        """Every position of `part`, also where two of them overlap."""
        while (found := self.own.find(part, start)) >= 0:
            yield found
            start = found + 1

    def matches_at(self, line: int, wanted: list[str]) -> bool:
        return line >= 1 and self.lines(line, len(wanted)) == wanted

    def line_matches(self, wanted: list[str], key: Key, start_line: int = 1) -> Iterator[int]:
        """Each line from `start_line` on at which the `wanted` lines begin.

        The longest of them is sought as plain text, which is fast, and only its finds are compared line by line.
        """
        text, keys = self.flat, list(map(key, wanted))
        offset = keys.index(longest := max(keys, key=len))
        position = self.index.start_of(min(start_line + offset, self.index.count + 1))
        while position < len(text) and (found := text.find(longest, position)) >= 0:
            start, position = text.rfind("\n", 0, found) + 1, text.find("\n", found) + 1
            if key(text[start : position - 1]) == longest:
                first = self.index.line_at(start) - offset
                if list(map(key, self.lines(first, len(keys)))) == keys:
                    yield first

    def open_string_at(self, line: int) -> str:
        """The text so far of a multi-line string in which this line begins."""
        position = self.index.start_of(line)
        start = _string_start(self._strings, position)
        return "" if start is None else self.flat[start:position]

    def has_crlf_at(self, line: int) -> bool:
        end = self._raw_position(self.index.start_of(line + 1))
        return self._raw.endswith("\r\n", 0, end)

    def over_lines(self, first: int, count: int, lines: Iterable[str]) -> Splice:
        """Put `lines` in the place of `count` lines from line `first`."""
        start, end = self.index.start_of(first), self.index.start_of(first + count)
        return Splice(start, end, "".join(line + "\n" for line in lines))

    def with_strays(self, splice: Splice) -> Splice:
        """A splice that quotes stray bytes as U+FFFD, with each put back as the byte that it stands for."""
        first, *parts = splice.text.split(STRAY)
        old = self.flat[splice.start : splice.end] if parts else ""
        strays = [char for char, shown in zip(old, displayed(old), strict=True) if shown == STRAY]
        if set(strays) <= {STRAY}:
            return splice
        if len(parts) != len(strays):
            raise BadEncoding(
                "U+FFFD stands for stray bytes here. Keep all of them in the replacement, or none; "
                "or match only the text beside them."
            )
        return splice._replace(text=first + "".join(map(str.__add__, strays, parts)))

    def apply(self, splices: Iterable[Splice], keep_last_end: bool = True) -> str:
        """The edited text. The splices come in order.

        A text with no final line end stays without one. If not `keep_last_end`, a splice at the end decides that.
        """
        pieces: list[str] = []
        done = raw_done = added = 0
        for splice in splices:
            if splice.start < done:
                raise InvalidArgument(
                    f"Two changes overlap at line {self.index.line_at(splice.start)}. "
                    "Each refers to the file as it was, so merge them into one."
                )
            start, end = self._raw_position(splice.start), self._raw_position(splice.end)
            text = splice.text if splice.as_given else self._with_line_ends(splice.text, start, end)
            pieces += self._raw[raw_done:start], text
            done, raw_done, added = splice.end, end, added + len(splice.text)
            check_size(added)
        if raw_done < len(self._raw):  # A lent end is still there, and a CR before it is the file's own.
            return "".join([*pieces, self._raw[raw_done : len(self._raw) - len(self._lent)]])
        text = "".join(pieces)
        if self._lent and keep_last_end and text.endswith("\n"):
            return text[:-1].removesuffix("\r")
        return text

    @cached_property
    def _strings(self) -> list[Span]:
        """In a whole file, a quote that is never closed began no string."""
        return [span for span in _string_spans(self.flat) if span[1] < len(self.flat)]

    @cached_property
    def _raw_index(self) -> LineIndex:
        return LineIndex(self._raw)

    def _raw_position(self, position: int) -> int:
        if len(self.flat) == len(self._raw):
            return position
        line = self.index.line_at(position)
        return self._raw_index.start_of(line) + position - self.index.start_of(line)

    def _with_line_ends(self, text: str, start: int, end: int) -> str:
        """Lines that stay keep their ends; the others take those of the lines they replace, or else join."""
        if len(self.flat) == len(self._raw) or "\n" not in text:
            return text
        *new, rest = text.split("\n")
        old = self._raw[start:end].split("\n")[:-1]
        kept: list[str] = []
        while old and new and old[-1].removesuffix("\r") == new[-1]:
            kept.append(old.pop())
            new.pop()
        if not old:
            near = self._raw.find("\n", start) if start < len(self._raw) else len(self._raw) - 1
            old = [self._raw[near - 1 : near]]
        ends = ["\r" if line.endswith("\r") else "" for line in old]
        changed = [line + ends[min(number, len(ends) - 1)] for number, line in enumerate(new)]
        return "\n".join([*changed, *reversed(kept), rest])


def check_size(size: int) -> None:
    if size > limits.EDIT_BYTES:
        raise TooLarge(f"The edited file would be over {limits.in_words(limits.EDIT_BYTES)}. Make a smaller change.")


def _string_spans(text: str) -> list[Span]:
    """A string that is never closed runs to the end of the text."""
    return [found.span() for found in _TOKEN.finditer(text) if "\n" in (found["string"] or "")]


def _string_start(spans: list[Span], position: int) -> int | None:
    """Where the string begins that holds this position, if one does."""
    before = bisect_left(spans, (position,))
    return spans[before - 1][0] if before and position < spans[before - 1][1] else None


def begin_in_strings(lines: list[str], opening: str) -> list[bool]:
    """For each line, whether it begins inside a string. `opening` is the text of a string that is open above them."""
    spans = _string_spans(opening + "\n".join(lines) + "\n")
    starts = accumulate((len(line) + 1 for line in lines), initial=len(opening))
    return [_string_start(spans, start) is not None for start in starts][:-1]
