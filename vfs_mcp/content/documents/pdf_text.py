"""A PDF page's text, through PDFium. A PDF only draws, so struck-out, raised and lowered text and fractions are
recognised by where the characters and the lines lie. Distances are in ems: multiples of the font's size."""

import ctypes
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple
from unicodedata import bidirectional, combining

import pypdfium2.raw as pdfium

from . import equations, pdf_tables, symbols
from .layout import LOWERED, RAISED, Look, Span, marked
from .pdf_tables import Cell, Line

UNREADABLE = "[unreadable text: its font has no Unicode map]"
_UNMAPPED = "\ufffd"
_UNMAPPED_STRETCH = re.compile(f"{_UNMAPPED}(?:\\s*{_UNMAPPED})*")
_RULE_POINTS = 2.5  # A shape that is taller than this is no line.
_STRIKE_HEIGHTS = (0.15, 0.5)  # Above the baseline. An underline lies below it, and an overline above the letters.
_SPACE = 0.15  # A wider gap parts two words.
_SMALLER = 0.9  # The largest size of raised or lowered text, beside the text that it follows.
_WIDE_SPACE = 0.4  # A wider gap may part two cells, if a rule stands in it.
_GUTTER = 0.8  # A wider gap parts two cells. After a stop, or typed as spaces, it must be twice as wide.
_FRACTION_REACH = 10  # How far a numerator or a denominator may lie from the text beside its fraction.
_LIST_LABEL = re.compile(r"[•◦▪●○■➢·]|\[symbol\]|\(?(?:\d+|[A-Za-z]|[ivx]+)[.)]")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_CLASSES = {"R": "R", "AL": "R", "L": "L", "EN": "9", "AN": "9", "ET": "%", "CS": ".", "ES": "."}
_FORWARD = re.compile(r"9*L(?:[^R]*[L9])?|%?9+(?:\.9+)*%?")  # Latin words and numbers still run from the left.
_BACKWARD = re.compile(r"R(?:[^L]*R)?")
_MIRRORED = str.maketrans("()[]{}", ")(][}{")


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float


@dataclass
class _Run:
    """Characters that were drawn together, on one baseline and in one size."""

    gap: str  # The white space before it.
    x: float
    y: float
    size: float
    is_level: bool
    characters: list[tuple[int, str]] = field(default_factory=list)  # Each with its index in the page.
    right: float = 0
    shift: str = ""


class _Page:
    """Where things lie on a page, once it is turned as a reader sees it."""

    def __init__(self, page: Any, struck_boxes: list[Box]) -> None:
        self._owner = page.get_textpage()
        self.text = self._owner.raw
        self.has_right_to_left = bool(_RIGHT_TO_LEFT.search(self._owner.get_text_range()))
        self._turn = (1, -1j, -1, 1j)[page.get_rotation() // 90]
        self.struck_boxes = [self._turned(*box) for box in struck_boxes]
        paths = [self._turned(*bounds) for bounds in _paths(page)]
        level = (box for box in paths if _is_thin(box.top - box.bottom, box.right - box.left))
        self._rules = sorted(level, key=_middle)
        self._uprights = sorted(box for box in paths if _is_thin(box.right - box.left, box.top - box.bottom))

    def box(self, index: int) -> Box:
        pdfium.FPDFText_GetLooseCharBox(self.text, index, box := pdfium.FS_RECTF())
        return self._turned(box.left, box.bottom, box.right, box.top)

    def new_run(self, index: int, gap: str) -> _Run:
        x, y, matrix = ctypes.c_double(), ctypes.c_double(), pdfium.FS_MATRIX()
        pdfium.FPDFText_GetCharOrigin(self.text, index, x, y)
        pdfium.FPDFText_GetMatrix(self.text, index, matrix)
        size = abs(pdfium.FPDFText_GetFontSize(self.text, index)) * math.hypot(matrix.c, matrix.d) or 1
        origin, way = complex(x.value, y.value) * self._turn, complex(matrix.a, matrix.b) * self._turn
        return _Run(gap, origin.real, origin.imag, size, is_level=abs(way.imag) < 0.01 * way.real)

    def rules_between(self, low: float, high: float) -> list[Box]:
        return self._rules[bisect_left(self._rules, low, key=_middle) : bisect_right(self._rules, high, key=_middle)]

    def borders(self, run: _Run) -> list[float]:
        """Where upright rules cross the run's line."""
        return [(box.left + box.right) / 2 for box in self._uprights if box.bottom < run.y and run.y + 3 < box.top]

    def _turned(self, left: float, bottom: float, right: float, top: float) -> Box:
        if self._turn == 1:
            return Box(left, bottom, right, top)
        a, b = complex(left, bottom) * self._turn, complex(right, top) * self._turn
        return Box(min(a.real, b.real), min(a.imag, b.imag), max(a.real, b.real), max(a.imag, b.imag))


def page_text(drawn: Any, struck_boxes: list[Box]) -> str:
    """`struck_boxes` are the places that comments strike out."""
    page = _Page(drawn, struck_boxes)
    runs = _runs(page)
    _find_shifts(runs)
    text = "\n".join(pdf_tables.text_lines(list(_stretches(page, runs))))
    # PDFium gives a character outside the first plane as two halves.
    text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return _UNMAPPED_STRETCH.sub(UNREADABLE, text)


def _runs(page: _Page) -> list[_Run]:
    """On a page with right-to-left text, each character is a run, so that it can be put in its place."""
    lines: list[list[_Run]] = []
    gap, drawn_by, last = "\n", None, 0
    for index in range(pdfium.FPDFText_CountChars(page.text)):
        character = _character(page.text, index)
        if character.isspace():
            gap += character
            continue
        source = bytes(pdfium.FPDFText_GetTextObject(page.text, index))  # The bytes of the pointer identify it.
        if "\n" in gap:
            lines.append([run := page.new_run(index, "\n")])
        elif (not combining(character[0]) if page.has_right_to_left else source != drawn_by) or (
            gap and page.box(index).left - page.box(last).right > _WIDE_SPACE * run.size
        ):
            lines[-1].append(run := page.new_run(index, gap))
        elif gap:
            run.characters.append((-1, gap))
        run.characters.append((index, character.rstrip("\n")))
        gap, drawn_by, last = "\n" if character.endswith("\n") else "", source, index
    return [run for line in lines for run in _measured(page, line)]


def _measured(page: _Page, line: list[_Run]) -> list[_Run]:
    """PDFium reorders right-to-left text, but not always rightly, so this puts it back as it stands on the page."""
    is_reordered = page.has_right_to_left and any(_RIGHT_TO_LEFT.match(run.characters[0][1]) for run in line)
    for run in line:
        first = page.box(run.characters[0][0])
        run.right = max(first.right, page.box(run.characters[-1][0]).right) if run.characters[1:] else first.right
        if is_reordered:
            run.x, run.gap = first.left, ""
    if is_reordered:
        line.sort(key=lambda run: run.x)
        line[0].gap = "\n"
    for previous, run in pairwise(line):
        if not run.gap and run.is_level and run.x - previous.right > _SPACE * run.size:
            run.gap = " "
    return line


def _stretches(page: _Page, runs: list[_Run]) -> Iterator[Line]:
    """The stretches of text that no line end, wide gap or rule divides."""
    at = 0
    while at < len(runs):
        start, first = at, runs[at]
        borders = page.borders(first) if first.is_level else []
        spans: list[Span] = []
        while at < len(runs):
            fraction = _fraction(page, runs, at)
            _mend_gap(runs, at, _FRACTION_REACH if fraction else _GUTTER)
            if at > start and runs[at].gap and _is_apart(page, runs[at - 1], runs[at], borders, spans):
                break
            own = _spans(page, runs[at])
            if at > start and runs[at].gap:  # A space is struck out or raised if the text on both sides of it is.
                spans.append(Span(runs[at].gap, own[0].look if own[0].look == spans[-1].look else Look()))
            if fraction:
                top, bottom = (marked(span for run in part for span in _plain(run)).strip() for part in fraction)
                spans.append(Span(equations.fraction(top, bottom)))
                at += sum(map(len, fraction))
                _mend_gap(runs, at, _FRACTION_REACH)
            else:
                spans += own
                at += 1
        if page.has_right_to_left and any(_RIGHT_TO_LEFT.match(span.text) for span in spans):
            spans = _in_reading_order(spans)
        cell = Cell(first.x, max(first.x + 1, *(run.right for run in runs[start:at])), marked(spans))
        yield Line(first.y if first.is_level else math.inf, first.size, [cell], borders)


def _is_apart(page: _Page, previous: _Run, run: _Run, borders: list[float], before: list[Span]) -> bool:
    if "\n" in run.gap or any(previous.right - 1 < border < run.x + 1 for border in borders):
        return True
    width = (run.x - previous.right) / max(run.size, previous.size)
    if not run.is_level or width < _GUTTER or _LIST_LABEL.fullmatch("".join(span.text for span in before)):
        return False
    spaces = range(previous.characters[-1][0] + 1, run.characters[0][0])
    is_typed = not all(pdfium.FPDFText_IsGenerated(page.text, index) for index in spaces)
    return width > 2 * _GUTTER or not (is_typed or previous.characters[-1][1] in ".,")


def _character(text_page: Any, index: int) -> str:
    code = pdfium.FPDFText_GetUnicode(text_page, index)
    if code == ord(" "):
        return " "
    if code < ord(" ") and pdfium.FPDFText_IsHyphen(text_page, index) == 1:
        return "-\n"
    if pdfium.FPDFText_HasUnicodeMapError(text_page, index) == 1 or not 0 < code <= 0x10FFFF:
        return _UNMAPPED
    if 0xE000 <= code <= 0xF8FF:  # A private code means something only in its own font.
        return symbols.private_signs(chr(code), _font_name(text_page, index)) if 0xF020 <= code <= 0xF0FF else _UNMAPPED
    return chr(code) if code > ord(" ") or chr(code) in "\t\r\n" else _UNMAPPED


def _font_name(text_page: Any, index: int) -> str:
    name = ctypes.create_string_buffer(256)
    pdfium.FPDFText_GetFontInfo(text_page, index, name, len(name), None)
    return name.value.decode("latin-1").rpartition("+")[2]  # The name of a subset starts with a tag and a plus.


def _paths(page: Any) -> Iterator[Box]:
    for path in page.get_objects(filter=[pdfium.FPDF_PAGEOBJ_PATH]):
        box, form = path.get_bounds(), path.container
        while form is not None:
            box, form = form.get_matrix().on_rect(*box), form.container
        yield box


def _is_thin(thickness: float, length: float) -> bool:
    return thickness <= _RULE_POINTS and length > max(thickness, 1)


def _middle(rule: Box) -> float:
    return (rule.top + rule.bottom) / 2


def _find_shifts(runs: list[_Run]) -> None:
    """Marks each run that closely follows larger text, a little above or below that text's baseline."""
    base = 0
    for at in range(1, len(runs)):
        run, previous = runs[at], runs[at - 1]
        run.shift = _shift(run, runs[base], previous)
        if run.shift:
            run.gap = " " if run.x - previous.right > _SPACE * runs[base].size else ""
            continue
        if previous.shift and abs(run.y - runs[base].y) < 0.05 * run.size:
            run.gap = " " if run.x - previous.right > _SPACE * run.size else ""
        base = at


def _shift(run: _Run, base: _Run, previous: _Run) -> str:
    if not (run.is_level and base.is_level):
        return ""
    rise = (run.y - base.y) / base.size
    is_close = base.right - 0.3 * base.size < run.x < previous.right + 0.4 * base.size
    is_smaller = run.size < _SMALLER * base.size
    if is_close and is_smaller and 0.2 < rise < 0.7:
        return RAISED
    if is_close and is_smaller and -0.45 < rise < -0.06:
        return LOWERED
    return ""


def _plain(run: _Run) -> list[Span]:
    return [Span(run.gap.replace("\n", " ")), Span("".join(text for _, text in run.characters), Look(shift=run.shift))]


def _spans(page: _Page, run: _Run) -> list[Span]:
    low, high = (run.y + height * run.size for height in _STRIKE_HEIGHTS)
    strikes = page.rules_between(low, high) if run.is_level else []
    strikes += [box for box in page.struck_boxes if box.bottom < low < box.top]
    if not strikes:
        return _plain(run)[1:]
    spans, look = [], Look()
    for index, text in run.characters:
        if index >= 0:  # A space looks like the character before it.
            box = page.box(index)
            look = Look(any(one.left < (box.left + box.right) / 2 < one.right for one in strikes), run.shift)
        spans.append(Span(text, look))
    return spans


def _fraction(page: _Page, runs: list[_Run], at: int) -> tuple[list[_Run], list[_Run]] | None:
    """The numerator and the denominator, if a fraction starts here. Unlike a table's border, its bar fits its text."""
    first = runs[at]
    for bar in page.rules_between(first.y - 0.9 * first.size, first.y - 0.1 * first.size):
        if not first.is_level or not bar.left - 1 < first.x < bar.right:
            continue
        y = _middle(bar)
        top = _runs_within(runs, at, Box(bar.left, y, bar.right, y + 1.5 * first.size))
        bottom = _runs_within(runs, at + len(top), Box(bar.left, y - 1.5 * first.size, bar.right, y))
        if not top or not bottom:
            continue
        margins = [(part[0].x - bar.left, bar.right - part[-1].right) for part in (top, bottom)]
        is_centred = all(abs(left - right) < 0.25 * first.size for left, right in margins)
        if is_centred and min(map(sum, margins)) < 0.5 * first.size and bar.right - bar.left < 20 * first.size:
            for run in top + bottom:
                run.shift = "" if run.size >= _SMALLER * first.size else run.shift
            return top, bottom
    return None


def _runs_within(runs: list[_Run], start: int, box: Box) -> list[_Run]:
    end = start
    while end < len(runs):
        run = runs[end]
        if not (box.left - 1 < run.x and run.right < box.right + 1 and box.bottom < run.y < box.top):
            break
        end += 1
    return runs[start:end]


def _mend_gap(runs: list[_Run], at: int, reach: float) -> None:
    """PDFium breaks the line at a fraction or a tall bracket. This mends it where the text goes on close by."""
    if 0 < at < len(runs) and "\n" in runs[at].gap:
        run, previous = runs[at], runs[at - 1]
        size = max(run.size, previous.size)
        if run.is_level and abs(run.y - previous.y) < 1.2 * size and -0.1 < (run.x - previous.right) / size < reach:
            run.gap = " "


def _in_reading_order(spans: list[Span]) -> list[Span]:
    """A PDF draws Hebrew and Arabic where they stand on the page. This puts them back in the order of reading.

    Each span is one character with its accents, from left to right. Most of the letters decide the direction.
    """
    classes = "".join(_CLASSES.get(bidirectional(span.text[0]), " ") for span in spans)
    is_backward = classes.count("R") >= classes.count("L") or classes.strip(" .")[-1:] + classes[0] == "RR"
    ordered = list(spans)
    for start, end in [(0, len(spans))] if is_backward else [found.span() for found in _BACKWARD.finditer(classes)]:
        for found in _FORWARD.finditer(classes, start, end):
            ordered[found.start() : found.end()] = reversed(spans[found.start() : found.end()])
        ordered[start:end] = reversed(ordered[start:end])
    # Some programs save a bracket as it looks, and others as it was typed.
    if re.fullmatch(r"[)\]}].*[(\[{]", "".join(span.text for span in ordered if span.text in "()[]{}")):
        return [span._replace(text=span.text.translate(_MIRRORED)) for span in ordered]
    return ordered
