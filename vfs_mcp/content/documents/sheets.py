"""How a workbook reads as text, whatever its format."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import NamedTuple

from vfs_mcp.errors import Unsupported

from . import TEXT_FREE, number_formats, symbols
from .layout import LOWERED, MERGED_LEFT, MERGED_UP, RAISED, Look, Span, heading, letters, marked, one_line, row

LAST_COLUMN = 16_384
_SPARSE = 50  # Past this many places in the grid for each filled cell, naming every cell is shorter and clearer.
SHIFTS = {1: RAISED, 2: LOWERED}  # As the binary formats number them.
ERRORS = {0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!", 42: "#N/A"}


class Area(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int

    def holds(self, number: int, column: int) -> bool:
        return self.top <= number <= self.bottom and self.left <= column <= self.right


@dataclass
class Sheet:
    """Rows and columns count from 1."""

    name: str
    hidden: bool = False
    rows: dict[int, dict[int, str]] = field(default_factory=dict)
    merges: list[Area] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    extras: list[str] = field(default_factory=list)  # The lines for comments, text boxes and charts.

    def put(self, number: int, column: int, text: str) -> None:
        if text.strip():
            self.rows.setdefault(number, {})[column] = text

    def add_comment(self, place: str, text: str) -> None:
        self.extras.append(f"[Comment on {place}: {one_line(text)}]")


def cell_name(number: int, column: int) -> str:
    return f"{letters(column)}{number}"


@cache
def column_number(name: str) -> int:
    return reduce(lambda number, letter: number * 26 + ord(letter) - ord("A") + 1, name.strip("$").upper(), 0)


def area(reference: str) -> Area | None:
    corners = [(int(number), column_number(name)) for name, number in re.findall(r"([A-Z]+)\$?(\d+)", reference)]
    return Area(*corners[0], *corners[-1]) if corners else None


def cells_at(reference: str, sheets: list[Sheet]) -> list[dict[int, str]]:
    """The texts in an area such as Sales!A2:B9, by their places in each of its columns or, if it is wide, its rows."""
    name, _, corners = reference.rpartition("!")
    sheet = next((one for one in sheets if one.name == name.strip("'").replace("''", "'")), None)
    if not sheet or not (span := area(corners)):
        return []
    found: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for number in range(span.top, min(span.bottom, max(sheet.rows, default=0)) + 1):
        for column, text in sheet.rows.get(number, {}).items():
            if span.holds(number, column):
                down, across = number - span.top, column - span.left
                line, place = (down, across) if span.right - span.left > span.bottom - span.top else (across, down)
                found[line][place] = text
    return [found[line] for line in sorted(found)]


def lines(sheets: Iterable[Sheet]) -> Iterator[str]:
    has_text = False
    for sheet in sheets:
        yield from heading(_label(f"Sheet: {sheet.name}", sheet.hidden))
        if sheet.rows or sheet.extras:
            has_text = True
            yield from _grid(sheet)
            yield from sheet.extras
        else:
            yield "(no text on this sheet)"
    if not has_text:
        raise Unsupported(TEXT_FREE)


def _grid(sheet: Sheet) -> Iterator[str]:
    """Empty rows and columns are left out, so those that remain carry their numbers and letters."""
    numbers = sorted(sheet.rows)
    columns = sorted({column for cells in sheet.rows.values() for column in cells})
    merges = sorted(merge for merge in sheet.merges if merge.left in sheet.rows.get(merge.top, ()))
    if len(numbers) * len(columns) > _SPARSE * sum(map(len, sheet.rows.values())):
        for number in numbers:
            yield row(_named_cell(sheet, number, column) for column in sorted(sheet.rows[number]))
    elif numbers:
        for merge in merges:
            _mark_covered(sheet, merge, numbers, columns)
        yield row(["", *(_label(letters(column), column in sheet.hidden_columns) for column in columns)])
        for number in numbers:
            cells = (sheet.rows[number].get(column, "") for column in columns)
            yield row([_label(str(number), number in sheet.hidden_rows), *cells])
    if merges:
        ranges = (f"{cell_name(merge.top, merge.left)}:{cell_name(merge.bottom, merge.right)}" for merge in merges)
        yield f"[Merged: {', '.join(ranges)}]"


def _named_cell(sheet: Sheet, number: int, column: int) -> str:
    is_hidden = number in sheet.hidden_rows or column in sheet.hidden_columns
    return f"{_label(cell_name(number, column), is_hidden)}: {sheet.rows[number][column]}"


def _mark_covered(sheet: Sheet, merge: Area, numbers: list[int], columns: list[int]) -> None:
    for number in numbers[bisect_left(numbers, merge.top) : bisect_right(numbers, merge.bottom)]:
        for column in columns[bisect_left(columns, merge.left) : bisect_right(columns, merge.right)]:
            if column > merge.left:
                sheet.rows[number][column] = MERGED_LEFT
            elif number > merge.top:
                sheet.rows[number][column] = MERGED_UP


def _label(name: str, is_hidden: bool) -> str:
    return f"{name} (hidden)" if is_hidden else name


class Font(NamedTuple):
    name: str | None = None
    look: Look = Look()


Runs = Sequence[tuple[str, Font | None]]  # A run with no font of its own has the cell's.


class CellStyle(NamedTuple):
    """In Excel's three formats, a cell has a number format and a font, and its text may change font midway."""

    number_format: str = "General"
    font: Font = Font()

    def text(self, value: float | str | Runs, from_1904: bool = False) -> str:
        if isinstance(value, int | float):
            value, after = number_formats.show(value, self.number_format, from_1904), ""
        else:
            after = number_formats.after_text(self.number_format)
        runs = [(value, None)] if isinstance(value, str) else value
        spans = [Span(symbols.in_font(text, (font or self.font).name), (font or self.font).look) for text, font in runs]
        # Nearly every cell is plain.
        text = spans[0].text if len(spans) == 1 and not any(spans[0].look) else marked(spans)
        return text and text + after


def split_runs(text: str, changes: list[tuple[int, Font | None]]) -> Runs:
    """The binary formats list where the font changes, counting in UTF-16 units."""
    units = text.encode("utf-16-le", "surrogatepass")
    ends = [start for start, _ in changes] + [len(units)]
    pairs = zip([(0, None), *changes], ends, strict=True)
    return [(units[2 * start : 2 * end].decode("utf-16-le", "replace"), font) for (start, font), end in pairs]
