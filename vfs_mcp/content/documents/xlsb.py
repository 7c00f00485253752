"""Excel's binary workbook, from the records that Microsoft's specification [MS-XLSB] describes."""

import struct
from collections.abc import Iterator

from . import drawing, number_formats, sheets
from .archive import Part, main_part
from .layout import Look
from .sheets import LAST_COLUMN, Area, CellStyle, Font, Sheet
from .sniff import number_at

_ROW, _COLUMNS, _MERGE, _OPTIONS, _SHEET, _SHARED_STRING = 0, 60, 176, 153, 156, 19
_VALUE_CELLS, _PACKED_NUMBER_CELL, _SHARED_STRING_CELL = range(2, 12), 2, 7
_ERROR_CELLS, _BOOLEAN_CELLS, _STRING_CELLS = (3, 11), (4, 10), (6, 8)  # Each as a value, and as a formula's result.
_BLANK_CELL, _SHORT_CELLS, _RICH_STRING_CELL = 1, range(12, 19), 62
_FONT, _NUMBER_FORMAT, _STYLE, _CELL_STYLES_START = 43, 44, 47, 617
_COMMENT_START, _COMMENT_TEXT = 635, 637


def lines(data: bytes) -> Iterator[str]:
    return sheets.lines(_Workbook(data).sheets())


class _Workbook:
    def __init__(self, data: bytes) -> None:
        self._main = main_part(data)
        self._fonts: dict[int, Font] = {}
        self._styles: dict[int, CellStyle] = {}
        self._read_styles()
        strings = _records(self._main.related("sharedStrings"))
        self._strings = [body for kind, body in strings if kind == _SHARED_STRING]
        self._from_1904 = any(kind == _OPTIONS and body[0] & 0x01 for kind, body in _records([self._main]))

    def sheets(self) -> Iterator[Sheet]:
        for entry in (body for kind, body in _records([self._main]) if kind == _SHEET):
            key, at = _string(entry, 8)
            sheet, part = Sheet(_string(entry, at)[0], hidden=entry[0] != 0), self._main.by_id(key)
            self._read_cells(part, sheet)
            sheet.extras.extend(drawing.sheet_lines(part))
            _read_comments(part, sheet)
            yield sheet

    def _read_styles(self) -> None:
        custom: dict[int, str] = {}
        in_cell_styles = False
        for kind, body in _records(self._main.related("styles")):
            if kind == _NUMBER_FORMAT:
                custom[number_at(body, 0, 2)] = _string(body, 2)[0]
            elif kind == _FONT:
                look = Look(struck=bool(body[2] & 0x08), shift=sheets.SHIFTS.get(number_at(body, 6, 2), ""))
                self._fonts[len(self._fonts)] = Font(_string(body, 21)[0], look)
            elif kind == _CELL_STYLES_START:
                in_cell_styles = True
            elif kind == _STYLE and in_cell_styles:
                number_format = number_formats.by_id(number_at(body, 2, 2), custom)
                font = self._fonts.get(number_at(body, 4, 2), Font())
                self._styles[len(self._styles)] = CellStyle(number_format, font)

    def _read_cells(self, part: Part, sheet: Sheet) -> None:
        row = column = 0  # Both count from 1 here, and from 0 in the file.
        for kind, body in _records([part]):
            if kind in _SHORT_CELLS:  # Such a record leaves out its column, which is the next one.
                kind, body = kind - _SHORT_CELLS.start + _BLANK_CELL, struct.pack("<I", column) + body
            if kind == _ROW and body:  # Some writers pad with zeros, which read as empty records of this kind.
                row, column = number_at(body, 0, 4) + 1, 0
                if body[11] & 0x10:
                    sheet.hidden_rows.add(row)
            elif kind in _VALUE_CELLS or kind in (_BLANK_CELL, _RICH_STRING_CELL):
                column, style = number_at(body, 0, 4) + 1, self._styles.get(number_at(body, 4, 3), CellStyle())
                sheet.put(row, column, "" if kind == _BLANK_CELL else self._text(kind, body[8:], style))
            elif kind == _COLUMNS and body[16] & 0x01:
                first, last = struct.unpack_from("<2I", body)
                sheet.hidden_columns.update(range(first + 1, min(last, LAST_COLUMN) + 2))
            elif kind == _MERGE:
                first_row, last_row, first_column, last_column = struct.unpack_from("<4I", body)
                sheet.merges.append(Area(first_row + 1, first_column + 1, last_row + 1, last_column + 1))

    def _text(self, kind: int, value: bytes, style: CellStyle) -> str:
        if kind in _ERROR_CELLS:
            return sheets.ERRORS.get(value[0], "#ERROR")
        if kind not in (_SHARED_STRING_CELL, _RICH_STRING_CELL):
            return style.text(_value(kind, value), self._from_1904)
        string = self._strings[number_at(value, 0, 4)] if kind == _SHARED_STRING_CELL else value
        text, at = _string(string, 1)
        # The text may be followed by a list of the places where its font changes.
        changes = string[at + 4 : at + 4 + 4 * number_at(string, at, 4)] if string[0] & 0x01 else b""
        fonts = [(start, self._fonts.get(font)) for start, font in struct.iter_unpack("<HH", changes)]
        return style.text(sheets.split_runs(text, fonts))


def _value(kind: int, value: bytes) -> float | str:
    if kind in _BOOLEAN_CELLS:
        return bool(value[0])
    if kind in _STRING_CELLS:
        return _string(value, 0)[0]
    if kind != _PACKED_NUMBER_CELL:
        return float(struct.unpack_from("<d", value)[0])
    # Two flags say whether the other 30 bits are an integer or the start of a float, and whether it is in hundredths.
    bits = int.from_bytes(value[:4], "little", signed=True)
    number: float = bits >> 2 if bits & 0x02 else struct.unpack("<d", struct.pack("<ii", 0, bits & ~0x03))[0]
    return number / 100 if bits & 0x01 else number


def _read_comments(part: Part, sheet: Sheet) -> None:
    place = ""
    for kind, body in _records(part.related("comments")):
        if kind == _COMMENT_START:
            place = sheets.cell_name(number_at(body, 4, 4) + 1, number_at(body, 12, 4) + 1)
        elif kind == _COMMENT_TEXT:
            sheet.add_comment(place, _string(body, 1)[0])


def _records(parts: list[Part]) -> Iterator[tuple[int, bytes]]:
    """Each record is its kind, its size and its body."""
    for part in parts:
        data, at = part.archive.read(part.name), 0
        while at < len(data):
            kind, at = _variable_number(data, at)
            size, at = _variable_number(data, at)
            yield kind, data[at : at + size]
            at += size


def _variable_number(data: bytes, at: int) -> tuple[int, int]:
    """A number of seven bits to the byte, and where it ends."""
    number = 0
    for shift in (0, 7, 14, 21):
        number |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            break
    return number, at


def _string(body: bytes, at: int) -> tuple[str, int]:
    """A string that starts with its length, and where it ends."""
    end = at + 4 + 2 * number_at(body, at, 4)
    return body[at + 4 : end].decode("utf-16-le", "replace"), end
