"""Excel 97-2003, through xlrd, which gives number formats and fonts as well as values."""

import io
import struct
from collections.abc import Iterator
from typing import Any

import xlrd

from vfs_mcp.errors import Unsupported

from . import ENCRYPTED, number_formats, sheets
from .layout import EMBEDDED, Look
from .sheets import Area, CellStyle, Font, Sheet

# What xlrd calls corruption is a container whose streams share a sector, which Excel opens.
_OPTIONS = {"formatting_info": True, "ragged_rows": True, "ignore_workbook_corruption": True}
_START, _DRAWN_OBJECT, _WORKSHEET = 0x809, 0x5D, b"\x10\0"
_WITH_TEXT = (2, 3, 5, 6, 30)  # The kinds of object: a rectangle, an oval, a chart, a text box and any other shape.


def lines(data: bytes) -> Iterator[str]:
    """Yields nothing for another kind of file that only has a workbook embedded in it."""
    try:
        book = xlrd.open_workbook(file_contents=data, logfile=io.StringIO(), on_demand=True, **_OPTIONS)
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            raise Unsupported(ENCRYPTED) from None
        if "Can't find workbook" in str(error):
            return
        raise
    yield from sheets.lines(_sheets(book))


def _sheets(book: Any) -> Iterator[Sheet]:
    fonts = dict(enumerate(map(_font, book.font_list)))
    custom = {key: entry.format_str for key, entry in book.format_map.items()}
    styles = {
        index: CellStyle(number_formats.by_id(style.format_key, custom), fonts.get(style.font_index, Font()))
        for index, style in enumerate(book.xf_list)
    }
    with_drawings = set(_sheets_with_drawings(book.mem[book.base : book.base + book.stream_len]))
    for source in book.sheets():
        sheet = _empty_sheet(source)
        if source.number in with_drawings:
            sheet.extras.append(EMBEDDED)
        for row in range(source.nrows):
            for column, cell in enumerate(source.row(row)):
                value = _value(cell)
                if changes := source.rich_text_runlist_map.get((row, column)):
                    value = sheets.split_runs(value, [(start, fonts.get(font)) for start, font in changes])
                sheet.put(row + 1, column + 1, styles.get(cell.xf_index, CellStyle()).text(value, book.datemode == 1))
        yield sheet


def _sheets_with_drawings(records: bytes) -> Iterator[int]:
    """xlrd passes over charts and text boxes in silence. Each record is its kind, its size and its body."""
    number, at = -1, 0
    while at + 9 <= len(records):
        kind, size = struct.unpack_from("<HH", records, at)
        number += kind == _START and records.startswith(_WORKSHEET, at + 6)
        if kind == _DRAWN_OBJECT and records[at + 8] in _WITH_TEXT:
            yield number
        at += 4 + size


def _empty_sheet(source: Any) -> Sheet:
    """All of the sheet but its cells. xlrd counts from 0, and its ranges exclude their ends."""
    sheet = Sheet(source.name, hidden=source.visibility != 0)
    sheet.merges = [Area(top + 1, left + 1, bottom, right) for top, bottom, left, right in source.merged_cells]
    sheet.hidden_rows = {row + 1 for row, info in source.rowinfo_map.items() if info.hidden}
    sheet.hidden_columns = {column + 1 for column, info in source.colinfo_map.items() if info.hidden}
    for (row, column), note in sorted(source.cell_note_map.items()):
        sheet.add_comment(sheets.cell_name(row + 1, column + 1), note.text)
    return sheet


def _font(font: Any) -> Font:
    return Font(font.name, Look(bool(font.struck_out), sheets.SHIFTS.get(font.escapement, "")))


def _value(cell: Any) -> Any:
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return bool(cell.value)
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return sheets.ERRORS.get(cell.value, "#ERROR")
    return cell.value
