"""What a search takes from parsing a file: the definition that holds a hit, and the hits on names or in code."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from ... import limits
from ...content.compressed import unpacked_name
from ...outline import Definition, Outline, dotted, language_of, outline_of
from ...search.hits import Hit
from ...text.code_only import CodeFilter
from ...text.pattern import Pattern

TOP_LEVEL = "(top level)"
_DOTTED_NAME = re.compile(r"(?:\\b|\^)?((?:[\w$]+(?:\\?\.|::|#))+~?([\w$]+?))(?:\\b|\$)?")


class DottedName(NamedTuple):
    """A pattern such as `Cart.total`, which is seldom written that way in the line that defines it."""

    pattern: re.Pattern[str]  # for a definition's dotted name
    last_part: Pattern  # which a file must hold if it defines the name

    @classmethod
    def of(cls, regex: str, ignore_case: bool) -> "DottedName | None":
        if not (found := _DOTTED_NAME.fullmatch(regex)):
            return None
        name = re.escape(dotted(found[1].replace("\\", "")))
        pattern = re.compile(rf"(?:^|\.){name}$", re.IGNORECASE if ignore_case else 0)
        return cls(pattern, Pattern(found[2], literal=True, ignore_case=ignore_case))


class OutlinedFile:
    """One file of one page. It is parsed at its first hit, and so never if it has none."""

    def __init__(self, name: str, text: bytes | None) -> None:
        """`text` is None for a file that is too large to hold."""
        self.name, self.text, self.is_held = name, text or b"", text is not None
        self._unpacked_name = unpacked_name(name)  # It tells the language.
        self.code = CodeFilter(self._unpacked_name, self.text)
        self._has_header = False
        self._holder: Definition | None = None

    @cached_property
    def outline(self) -> Outline:
        if not self.is_held:
            return Outline(refusal=f"it is over {limits.in_words(limits.OUTLINE_BYTES)}")
        return outline_of(self._unpacked_name, self.text)

    def headings_above(self, hit: Hit) -> list[str]:
        """The lines that grouped output needs before this hit, given the hits before it."""
        headings = []
        if not self._has_header:
            self._has_header = True
            why = self.outline.refusal if language_of(self._unpacked_name) else None
            headings.append(f"==> {self.name} <==" + (f" (no outline: {why})" if why else ""))
        holder = self.outline.holder_of(hit.line, hit.end)
        if holder != self._holder:
            self._holder = holder
            headings.append(holder.shown_name if holder else TOP_LEVEL)
        return headings

    def places_of_names(self, pattern: Pattern, dotted_name: DottedName | None) -> list[tuple[int, int]]:
        """The matches that take in some of a defined name, and the definitions that have the dotted name."""
        places = set(self._matches_on_names(pattern, self.text))
        if dotted_name:
            named = (one for one in self.outline.definitions if dotted_name.pattern.search(one.name))
            places |= {(one.name_start, one.name_end) for one in named if one.name_end}
        return sorted(places)

    def hits_at(self, places: Iterable[tuple[int, int]], after_line: int) -> Iterator[Hit]:
        """The first of these in each line past `after_line`."""
        line, counted = 1, 0
        for start, end in places:
            line += self.text.count(b"\n", counted, start)
            counted = start
            if line > after_line:
                after_line = line
                yield Hit(line, start, end)

    def _matches_on_names(self, pattern: Pattern, text: bytes) -> Iterator[tuple[int, int]]:
        matches = pattern.places(text)
        start = end = 0
        for name_start, name_end in sorted((one.name_start, one.name_end) for one in self.outline.definitions):
            if name_start == name_end:
                continue
            while end <= name_start or start == end:
                if (found := next(matches, None)) is None:
                    return
                start, end = found
            if start < name_end:
                yield start, end
