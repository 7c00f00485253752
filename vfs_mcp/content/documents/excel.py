"""Excel's xlsx. The XML is walked here, since openpyxl refuses a workbook over faults in parts that hold no text."""

import io
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, iterparse

from . import drawing, number_formats, sheets
from .archive import OOXML, TRUE, Part, R, main_part
from .layout import SHIFTS_BY_NAME, Look, letters
from .sheets import LAST_COLUMN, Area, CellStyle, Font, Runs, Sheet

S = f"{{{OOXML}/spreadsheetml/2006/main}}"
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_RECALCULATE = re.compile(rb'sheetCalcPr fullCalcOnLoad="[1t]')
_QUOTED_OR_REFERENCE = re.compile(
    r""""[^"]*"|'[^']*'|\[[^\]]*\]|(?<![\w.$])(\$?[A-Z]{1,3}(?:\$?\d+|:\$?[A-Z]{1,3})|\$?\d+:\$?\d+)(?![\w(!.\[])"""
)


def lines(data: bytes) -> Iterator[str]:
    return sheets.lines(_Workbook(main_part(data)).sheets())


class _Workbook:
    def __init__(self, main: Part) -> None:
        self._main = main
        self._root = main.root()
        self._strings = [_runs(item) for item in main.related_root("sharedStrings").iterfind(f"{S}si")]
        self._styles = dict(enumerate(_cell_styles(main.related_root("styles"))))
        options = {name: value for item in self._root for name, value in item.items()}
        self._from_1904 = options.get("date1904") in TRUE
        # A program that cannot calculate saves 0 or an old result, and leaves the work to whoever opens the file.
        is_skipped = not {options.get("calcOnSave"), options.get("calcCompleted")}.isdisjoint(("0", "false"))
        self._is_stale = is_skipped or options.get("fullCalcOnLoad") in TRUE

    def sheets(self) -> list[Sheet]:
        found, parts = [], []
        for entry in self._root.iterfind(f"{S}sheets/{S}sheet"):
            found.append(sheet := Sheet(entry.get("name", ""), hidden=entry.get("state", "visible") != "visible"))
            if key := entry.get(f"{R}id"):  # An old macro module is listed as a sheet, but has no part.
                parts.append((part := self._main.by_id(key), sheet))
                self._read_sheet(part.read_xml(), sheet)
        if self._is_stale:  # The values that its charts saved are no better.
            self._main.archive.cells_at = lambda reference: sheets.cells_at(reference, found)
        for part, sheet in parts:
            sheet.extras.extend(drawing.sheet_lines(part))
            for comment in part.related_root("comments").iter(f"{S}comment"):
                runs = [run for text in comment.iterfind(f"{S}text") for run in _runs(text)]
                sheet.add_comment(comment.get("ref", ""), CellStyle().text(runs))
        return found

    def _read_sheet(self, xml: bytes, sheet: Sheet) -> None:
        formulas = _Formulas(self._is_stale or bool(_RECALCULATE.search(xml)))
        number = 0
        for _, element in iterparse(io.BytesIO(xml)):
            if element.tag == f"{S}row":
                number = int(float(element.get("r", number + 1)))
                self._read_row(element, number, sheet, formulas)
                element.clear()
            elif element.tag == f"{S}col" and element.get("hidden") in TRUE:
                first, last = int(element.get("min", 1)), int(element.get("max", 0))
                sheet.hidden_columns.update(range(first, min(last, LAST_COLUMN) + 1))
            elif element.tag == f"{S}mergeCell" and (area := sheets.area(element.get("ref", ""))):
                sheet.merges.append(area)

    def _read_row(self, row: Element, number: int, sheet: Sheet, formulas: "_Formulas") -> None:
        if row.get("hidden") in TRUE:
            sheet.hidden_rows.add(number)
        column = 0
        for cell in row:
            letters = cell.get("r", "").rstrip("0123456789")
            column = sheets.column_number(letters) if letters else column + 1
            if len(cell):
                sheet.put(number, column, formulas.text(cell, number, column, self._saved(cell)))

    def _saved(self, cell: Element) -> str:
        style = self._styles.get(int(cell.get("s") or 0), CellStyle())
        kind, stored = cell.get("t", "n"), cell.findtext(f"{S}v", "")
        if (inline := cell.find(f"{S}is")) is not None:
            return style.text(_runs(inline))
        if not stored.strip():
            return ""
        if kind == "s":
            return style.text(self._strings[int(stored)])
        if kind == "e":  # With metadata, the error is only there for programs that cannot show what the cell holds.
            return "[picture or linked data not shown]" if "vm" in cell.attrib else stored
        if kind == "d":
            return stored.replace("T", " ").strip()
        value = stored in TRUE if kind == "b" else number_formats.parsed(stored) if kind == "n" else _unescaped(stored)
        return style.text(value, self._from_1904)


class _Formulas:
    """Gives a formula in place of a result that cannot be trusted. Ask for each cell of a sheet, in order."""

    def __init__(self, is_stale: bool) -> None:
        self._is_stale = is_stale
        self._shared: dict[str | None, tuple[str, int, int]] = {}
        self._arrays: list[tuple[Area, str]] = []

    def text(self, cell: Element, number: int, column: int, saved: str) -> str:
        formula = cell.find(f"{S}f")
        if formula is not None and formula.text:
            if formula.get("t") == "shared":
                self._shared[formula.get("si")] = (formula.text, number, column)
            elif formula.get("t") == "array" and (area := sheets.area(formula.get("ref", ""))):
                self._arrays = [(area, formula.text), *(one for one in self._arrays if one[0].bottom >= number)]
        stored = cell.findtext(f"{S}v")
        has_result = saved or (stored is not None and cell.get("t") == "str")
        if has_result and not self._is_stale and "vm" not in cell.attrib:
            return saved
        if not (source := self._source(formula, number, column)):
            return saved
        return f"{source} [last saved: {saved}]" if saved and stored != "0" and "vm" not in cell.attrib else source

    def _source(self, formula: Element | None, number: int, column: int) -> str:
        for area, text in self._arrays:
            if area.holds(number, column):
                return f"{{={text}}}"
        if formula is not None and formula.text:
            return f"={formula.text}"
        if formula is None or formula.get("si") not in self._shared:
            return ""
        text, top, left = self._shared[formula.get("si")]

        def moved(part: re.Match[str]) -> str:
            if part[0].isdecimal():
                return str(int(part[0]) + number - top)
            return part[0] if "$" in part[0] else letters(sheets.column_number(part[0]) + column - left)

        return "=" + _QUOTED_OR_REFERENCE.sub(
            lambda found: re.sub(r"\$?(?:[A-Z]+|\d+)", moved, found[1]) if found[1] else found[0], text
        )


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)


def _runs(string: Element) -> Runs:
    runs = []
    for holder in (string, *string.findall(f"{S}r")):
        if text := holder.findtext(f"{S}t"):
            properties = holder.find(f"{S}rPr")
            runs.append((_unescaped(text), None if properties is None else _font(properties)))
    return runs


def _font(font: Element) -> Font:
    values = {item.tag.removeprefix(S): item.get("val", "1") for item in font}
    look = Look(values.get("strike") in TRUE, SHIFTS_BY_NAME.get(values.get("vertAlign", ""), ""))
    return Font(values.get("name") or values.get("rFont"), look)


def _cell_styles(styles: Element) -> Iterator[CellStyle]:
    fonts = dict(enumerate(map(_font, styles.iterfind(f"{S}fonts/*"))))
    custom = {int(item.get("numFmtId", 0)): item.get("formatCode", "") for item in styles.iterfind(f"{S}numFmts/*")}
    for holder in styles.iterfind(f"{S}cellXfs/*"):
        style = next(holder.iter(f"{S}xf"), holder)  # Some programs write a style twice, for new and for old readers.
        number_format = number_formats.by_id(int(style.get("numFmtId", 0)), custom)
        yield CellStyle(number_format, fonts.get(int(style.get("fontId", 0)), Font()))
