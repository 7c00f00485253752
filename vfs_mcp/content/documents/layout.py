"""How extracted text looks, whatever the format: headings, rows, marks and the labels of list items."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ..encoding import displayed

_BREAKS = re.compile("\r\n?|[\v\f]")
_CONTROLS = re.compile("[\x00-\x08\x0e-\x1f]")
_COMPOUND = re.compile(r"\s|.[-+−=/*^_]")

RAISED, LOWERED = "^", "_"
SHIFTS_BY_NAME = {"superscript": RAISED, "subscript": LOWERED}
TICKED, UNTICKED = "☒", "☐"
MERGED_LEFT, MERGED_UP = "[merged ←]", "[merged ↑]"
EMBEDDED = "[embedded content not shown]"
_ROMAN = dict(m=1000, cm=900, d=500, cd=400, c=100, xc=90, l=50, xl=40, x=10, ix=9, v=5, iv=4, i=1)  # noqa: C408
_KNOWN = re.compile("none|bullet|decimal(Zero)?|(lower|upper)(Letter|Column|Roman)")


class Look(NamedTuple):
    """The formatting that changes what text means."""

    struck: bool = False
    shift: str = ""  # RAISED, LOWERED or nothing.
    hidden: bool = False


class Span(NamedTuple):
    text: str
    look: Look = Look()


def clean(text: str) -> str:
    """Text that ends its lines with LF, holds no other control character but tab, and can be encoded."""
    return displayed(_CONTROLS.sub("", _BREAKS.sub("\n", text)))


def heading(title: str) -> list[str]:
    return ["", f"## {' '.join(title.split())}"]


def section(title: str, lines: Iterable[str]) -> Iterator[str]:
    """The lines under a heading, or nothing if there are none."""
    if kept := list(lines):
        yield from heading(title)
        yield from kept


def one_line(text: str) -> str:
    return _BREAKS.sub("\n", text.strip()).replace("\n", "<br>")


def row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(one_line(cell).replace("|", "\\|") for cell in cells) + " |"


def picture(*descriptions: str | None) -> str:
    """A picture's title and alt text, or nothing if it has neither."""
    texts = dict.fromkeys(" ".join(text.split()) for text in descriptions if text and text.strip())
    return f"[Picture: {': '.join(texts)}]" if texts else ""


def marked(spans: Iterable[Span]) -> str:
    """Joins the spans, with one mark around each stretch of text that looks the same."""
    pieces = []
    filled = (span for span in spans if span.text)
    for (hidden, struck), stretch in groupby(filled, lambda span: (span.look.hidden, span.look.struck)):
        text = _with_shifts(stretch)
        if struck:
            text = _enclose(text, "~~", "~~")
        if hidden:
            text = _enclose(text, "[hidden: ", "]")
        pieces.append(text)
    return "".join(pieces)


def _with_shifts(spans: Iterable[Span]) -> str:
    groups = groupby(spans, lambda span: span.look.shift)
    stretches = [(shift, "".join(span.text for span in group)) for shift, group in groups]
    following = [text[0] for _, text in stretches[1:]] + [""]
    pieces = []
    for (shift, text), after in zip(stretches, following, strict=True):
        if not shift:
            pieces.append(text)
        elif _needs_brackets(text, after):
            pieces.append(_enclose(text, f"{shift}(", ")"))
        else:
            pieces.append(_enclose(text, shift, ""))
    return "".join(pieces)


def _needs_brackets(text: str, after: str) -> bool:
    """Whether a reader could not tell where raised or lowered text ends. H_2O is clear, but 10^23 for 10²3 is not."""
    runs_on = (text[-1].isdigit() and after.isdigit()) or (text[-1].isalpha() and after.isalpha())
    return runs_on or bool(_COMPOUND.search(text.strip()))


def _enclose(text: str, opening: str, closing: str) -> str:
    """Marks each line by itself, so that a line found by a search still has its marks."""
    return re.sub(r"\S(?:.*\S)?", lambda found: opening + found[0] + closing, text)


class Level(NamedTuple):
    """How a list numbers the items at one depth. Styles have Word's names, such as "lowerRoman"."""

    label: str  # In it, %1 stands for the number at the outermost level.
    style: str = "decimal"
    start: int = 1
    restart: int = 10  # It starts again after an item at one of this many outermost levels.
    is_legal: bool = False  # Its label gives every number in digits.


def next_label(levels: Sequence[Level], counts: dict[int, int], depth: int) -> str:
    """Count one more item, and give its label and a space. `counts` holds the list's last number at each depth."""
    level = levels[depth]
    counts[depth] = counts.get(depth, level.start - 1) + 1
    for other, settings in enumerate(levels):
        if other < depth:
            counts.setdefault(other, settings.start)
        elif other > depth and depth < settings.restart:
            counts.pop(other, None)
    unknown = {}

    def number(found: re.Match[str]) -> str:
        if not 0 <= (place := int(found[1]) - 1) <= depth:
            return ""
        style = levels[place].style
        if level.is_legal and style not in ("decimalZero", "none"):
            style = "decimal"
        if not _KNOWN.fullmatch(style):
            unknown[style] = f" [number style: {style}]"
        return _spelled(counts[place], style)

    placeholder = "%(10|[1-9])" if len(levels) > 9 else "%([1-9])"  # Only OpenDocument has a tenth level.
    label = re.sub(placeholder, number, level.label).strip() + "".join(unknown.values())
    return label and f"{label} "


def _spelled(number: int, style: str) -> str:
    if style in ("none", "bullet"):
        return ""
    if not style.startswith(("lower", "upper")) or not _KNOWN.fullmatch(style) or not 0 < number < 4000:
        return f"{number:02}" if style == "decimalZero" else str(number)
    text = ""
    if style.endswith("Letter"):  # After z come aa and bb.
        rounds, letter = divmod(number - 1, 26)
        text = letters(letter + 1) * (rounds + 1)
    elif style.endswith("Column"):  # After z come aa and ab.
        text = letters(number)
    else:
        for digits, value in _ROMAN.items():
            times, number = divmod(number, value)
            text += digits * times
    return text.upper() if style.startswith("upper") else text.lower()


def letters(column: int) -> str:
    return letters((column - 1) // 26) + chr(ord("A") + (column - 1) % 26) if column > 0 else ""
