"""Find the lines in which two texts differ, and write them as a unified diff.

Long texts are first cut into sections at passages that both hold. Only one section at a time is copied and split
into lines, since slices of the whole would take four times a text's size.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ..content.encoding import displayed
from .lines import LineIndex

_SECTION_CELLS = 10**8  # The shortest diff of a section needs a bit for each pair of its lines.
_SECTION_LINES = 100_000
_ANCHOR_CHARS = 60  # A shorter passage would occur in both texts by chance.
_ANCHOR_PLACES = (0.5, 0.4, 0.6, 0.25, 0.75, 0.1, 0.9)
_LEAD = 80  # characters shown before the first difference in a line that is cut
_NO_NEWLINE = "\n\\ No newline at end of file\n"


class Block(NamedTuple):
    """The lines `old[start:end]` became `new[new_start:new_end]`."""

    start: int
    end: int
    new_start: int
    new_end: int


class _Span(NamedTuple):
    """Whole lines of a text, as positions in it. `line` counts the lines before them."""

    text: str
    start: int
    end: int
    line: int

    @property
    def size(self) -> int:
        return self.end - self.start

    def line_count(self) -> int:
        return self.text.count("\n", self.start, self.end) + (self.size > 0 and self.text[self.end - 1] != "\n")

    def line_start(self, position: int) -> int:
        return max(self.text.rfind("\n", self.start, position) + 1, self.start)

    def cut_at(self, position: int) -> tuple["_Span", "_Span"]:
        lines_before = self.line + self.text.count("\n", self.start, position)
        return self._replace(end=position), self._replace(start=position, line=lines_before)


def changed_blocks(old: str, new: str) -> Iterator[Block]:
    """In order. There is at least one unchanged line between two blocks."""
    pending = None
    for block in _blocks(_Span(old, 0, len(old), 0), _Span(new, 0, len(new), 0)):
        if pending and (pending.end, pending.new_end) == (block.start, block.new_start):
            block = Block(pending.start, block.end, pending.new_start, block.new_end)
        elif pending:
            yield pending
        pending = block
    if pending:
        yield pending


def split_lines(text: str) -> list[str]:
    """The lines with their ends. Only LF ends one."""
    *ended, last = text.split("\n")
    lines = [line + "\n" for line in ended]
    return [*lines, last] if last else lines


def _blocks(whole_old: _Span, whole_new: _Span) -> Iterator[Block]:
    from rapidfuzz.distance import Indel

    sections = [(whole_old, whole_new)]
    while sections:
        old, new = _without_shared_ends(*sections.pop())
        counts = old.line_count(), new.line_count()
        if not all(counts):
            if any(counts):
                yield Block(old.line, old.line + counts[0], new.line, new.line + counts[1])
        elif counts[0] * counts[1] > _SECTION_CELLS or sum(counts) > _SECTION_LINES:
            old_cut, new_cut = _cuts(old, new) if old.size <= new.size else _cuts(new, old)[::-1]
            sections += reversed(list(zip(old.cut_at(old_cut), new.cut_at(new_cut), strict=True)))
        else:
            numbers: dict[str, int] = {}
            lines = (split_lines(span.text[span.start : span.end]) for span in (old, new))
            for step in Indel.opcodes(*([numbers.setdefault(one, len(numbers)) for one in side] for side in lines)):
                if step.tag != "equal":
                    start, end = old.line + step.src_start, old.line + step.src_end
                    yield Block(start, end, new.line + step.dest_start, new.line + step.dest_end)


def _without_shared_ends(old: _Span, new: _Span) -> tuple[_Span, _Span]:
    def starts_agree(low: int, high: int) -> bool:
        return old.text.startswith(new.text[new.start + low : new.start + high], old.start + low)

    def ends_agree(low: int, high: int) -> bool:
        return old.text.startswith(new.text[new.end - high : new.end - low], old.end - high)

    head = old.line_start(old.start + _longest(min(old.size, new.size), starts_agree)) - old.start
    old, new = old.cut_at(old.start + head)[1], new.cut_at(new.start + head)[1]
    tail = _longest(min(old.size, new.size), ends_agree)
    if any(span.line_start(span.end - tail) != span.end - tail for span in (old, new)):
        tail = old.end - (old.text.find("\n", old.end - tail, old.end) + 1 or old.end)
    return old._replace(end=old.end - tail), new._replace(end=new.end - tail)


def _longest(most: int, agree: Callable[[int, int], bool]) -> int:
    """The longest stretch from 0 in which `agree` holds. The steps grow, so that a short one costs little."""
    low, step = 0, 256
    while low < most:
        high = min(low + step, most)
        if agree(low, high):
            low, step = high, min(step * 2, 2**20)
        else:
            most, step = high - 1, max((high - low) // 2, 1)
    return low


def _cuts(short: _Span, long: _Span) -> tuple[int, int]:
    """Where to cut each. Any two line starts give a correct diff; the start of a shared passage gives a short one."""
    unique: list[tuple[int, int]] = []
    repeated: list[tuple[int, int]] = []
    for share in _ANCHOR_PLACES:
        start = short.line_start(short.start + int(short.size * share))
        end = short.text.find("\n", start + _ANCHOR_CHARS, short.end) + 1
        if start > short.start and end and (places := _places_of(short.text[start - 1 : end], long, share)):
            (unique if len(places) == 1 else repeated).append((start, places[0]))
            if len(unique) == 3:
                break
    if found := unique or repeated[:1]:
        # A passage that was moved is shifted otherwise than its neighbours, so the middle shift is the safest.
        return sorted(found, key=lambda cut: cut[1] - cut[0])[len(found) // 2]
    return _middle(short), _middle(long)


def _places_of(passage: str, span: _Span, share: float) -> list[int]:
    """Up to two places of a passage that begins with a line end. The first is the nearest to that share of the span."""
    text, middle = span.text, span.start + int(span.size * share)
    after = text.find(passage, middle, span.end)
    before = text.rfind(passage, span.start, min(middle + len(passage) - 1, span.end))
    return sorted((place + 1 for place in (before, after) if place >= 0), key=lambda place: abs(place - middle))


def _middle(span: _Span) -> int:
    """The start of a line near the middle, and not of the first unless it is the only one."""
    start = span.line_start(span.start + span.size // 2)
    return start if start > span.start else span.text.find("\n", span.start, span.end - 1) + 1 or span.start


def unified(
    old: str,
    new: str,
    old_name: str,
    new_name: str,
    context: int = 3,
    width: int | None = None,
    most: int | None = None,
) -> str:
    """The diff, or "" if the texts are equal. It stops at `most` characters.

    Lines longer than `width` are cut to the part that differs.
    """
    if old == new:
        return ""
    parts, size = [f"--- {old_name}\n+++ {new_name}\n"], 0
    for part in hunks(old, new, context, width):
        parts.append(part)
        size += len(part)
        if most is not None and size >= most:
            break
    return displayed("".join(parts)[:most])


def hunks(old: str, new: str, context: int = 3, width: int | None = None) -> Iterator[str]:
    """The text of a diff's hunks, in pieces."""
    from rapidfuzz.distance import Prefix

    before, after = LineIndex(old), LineIndex(new)
    count = before.count + (old[-1:] not in ("", "\n"))
    for group in grouped(changed_blocks(old, new), context):
        first, last = group[0], group[-1]
        lead, trail = min(context, first.start), min(context, count - last.end)
        line, stop = first.start - lead, last.end + trail
        yield f"@@ -{_range(line, stop)} +{_range(first.new_start - lead, last.new_end + trail)} @@\n"
        for block in group:
            removed = before.text_of(block.start + 1, block.end + 1)
            added = after.text_of(block.new_start + 1, block.new_end + 1)
            shared = Prefix.similarity(removed, added)
            yield from _marked(" ", before.text_of(line + 1, block.start + 1), width, 0)
            yield from _marked("-", removed, width, shared)
            yield from _marked("+", added, width, shared)
            line = block.end
        yield from _marked(" ", before.text_of(line + 1, stop + 1), width, 0)


def grouped(blocks: Iterable[Block], context: int) -> Iterator[list[Block]]:
    """The blocks of each hunk."""
    group: list[Block] = []
    for block in blocks:
        if group and block.start - group[-1].end > 2 * context:
            yield group
            group = []
        group.append(block)
    if group:
        yield group


def _range(start: int, end: int) -> str:
    """An empty range is named after the line before it."""
    return f"{start + 1 if end > start else start},{end - start}"


def _marked(mark: str, text: str, width: int | None, shared: int) -> Iterator[str]:
    """Each line of a text, after its mark. The first line's difference begins at `shared`."""
    if text and not width:
        marked = mark + text.removesuffix("\n").replace("\n", "\n" + mark)
        yield marked + ("\n" if text.endswith("\n") else _NO_NEWLINE)
    start = 0
    while width and start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        if end - start > width:
            yield mark + _cut(text[start:end], width, shared) + "\n"
        else:
            yield mark + text[start:end] + ("" if text[end - 1] == "\n" else _NO_NEWLINE)
        start, shared = end, 0


def _cut(line: str, width: int, shared: int) -> str:
    start = max(min(shared - _LEAD, len(line) - width), 0)
    before, after = "…" if start else "", "…" if start + width < len(line) else ""
    return before + line[start : start + width].removesuffix("\n") + after
