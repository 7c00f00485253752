"""OpenDocument's text files and spreadsheets, which share their markup. The XML is walked here, since the libraries
that give its text drop what is struck out, raised or hidden."""

import posixpath
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, fromstring

from vfs_mcp.errors import Unsupported

from . import ENCRYPTED, TEXT_FREE, equations, layout, number_formats, sheets, symbols
from .archive import Archive
from .layout import EMBEDDED, LOWERED, MERGED_LEFT, MERGED_UP, RAISED, TICKED, UNTICKED, Level, Look, Span
from .sheets import LAST_COLUMN, Area, Sheet

_BASE = "urn:oasis:names:tc:opendocument:xmlns"
OFFICE, TEXT, TABLE = f"{{{_BASE}:office:1.0}}", f"{{{_BASE}:text:1.0}}", f"{{{_BASE}:table:1.0}}"
STYLE, DRAW, FORM = f"{{{_BASE}:style:1.0}}", f"{{{_BASE}:drawing:1.0}}", f"{{{_BASE}:form:1.0}}"
SVG = f"{{{_BASE}:svg-compatible:1.0}}"
_OUTLINE = "outline/"  # The key of the list style that numbers headings. No style's name holds a slash.
_ID = "{http://www.w3.org/XML/1998/namespace}id"
_LABEL = "{urn:org:documentfoundation:names:experimental:office:xmlns:loext:1.0}num-list-format"
_LEVELS = 10
_NUMBER_STYLES = {"a": "lowerColumn", "A": "upperColumn", "i": "lowerRoman", "I": "upperRoman", "": "none"}
_NUMBER_STYLES |= {"1": "decimal", "01, 02, 03, ...": "decimalZero"}
_LINK = "{http://www.w3.org/1999/xlink}href"
_AUTHOR = "{http://purl.org/dc/elements/1.1/}creator"
_CHARACTERS = {f"{TEXT}tab": "\t", f"{TEXT}line-break": "\n"}
_NOT_SHOWN = {f"{TEXT}{name}" for name in ("tracked-changes", "number", "ruby-text", "script")} | {f"{OFFICE}forms"}
_BEFORE_ITEM_TEXT = (f"{TEXT}number", f"{TEXT}soft-page-break")  # These may precede a list item's first paragraph.
_WHITE_SPACE = re.compile(r"[ \t\r\n]+")
_MAX_REPEATS = 1_024  # The most spaces, or rows or cells of a table in running text, that one element stands for.
_CELLS = (f"{TABLE}table-cell", f"{TABLE}covered-table-cell")
_LAST_ROW = 1_048_576


def text_lines(data: bytes) -> Iterator[str]:
    document = _Document(data)
    found = [line for body in document.content.iterfind(f"{OFFICE}body") for line in document.blocks(body)]
    document.styles = _Styles(document.common)  # Headers have styles of their own, whose names the body also uses.
    for name in ("header", "footer"):
        parts = (part for part in document.common.iterfind(f"*/{STYLE}master-page/*") if name in part.tag)
        texts = ("\n".join(document.blocks(part)) for part in parts if part.get(f"{STYLE}display") != "false")
        found += layout.section(f"{name.title()}s", dict.fromkeys(filter(None, texts)))
    for title, notes in document.notes.items():
        found += layout.section(title, notes)
    if not found:
        raise Unsupported(TEXT_FREE)
    yield from found


def spreadsheet_lines(data: bytes) -> Iterator[str]:
    """Each cell is saved with the text that it shows, so no number format is needed."""
    document = _Document(data)
    tables = document.content.iterfind(f"{OFFICE}body/{OFFICE}spreadsheet/{TABLE}table")
    readers = [_SheetReader(document, table) for table in tables]
    found = [reader.read() for reader in readers]
    document.archive.cells_at = lambda reference: sheets.cells_at(reference, found)
    for reader, sheet in zip(readers, found, strict=True):
        sheet.extras.extend(line for shape in reader.shapes for line in document.shape(shape))
    return sheets.lines(found)


class _Styles:
    """A style's key is its family, a slash and its name."""

    def __init__(self, *roots: Element) -> None:
        self._styles: dict[str, Element] = {}
        self.lists: dict[str | None, list[Level]] = {}
        self._looks: dict[tuple[str, ...], tuple[Look, str | None]] = {}
        for root in roots:
            for style in root.iterfind(f"*/{STYLE}style"):
                self._styles[f"{style.get(f'{STYLE}family')}/{style.get(f'{STYLE}name')}"] = style
            self.lists |= {one.get(f"{STYLE}name"): _levels(one) for one in root.iterfind(f"*/{TEXT}list-style")}
            for style in root.iterfind(f"*/{TEXT}outline-style"):
                self.lists[_OUTLINE] = _levels(style)

    def look_and_font(self, keys: tuple[str, ...]) -> tuple[Look, str | None]:
        """Of the styles that set a property, the last wins."""
        if keys not in self._looks:
            found: dict[str, str] = {}
            for key in keys:
                for style in reversed(list(self._lineage(key))):
                    found |= next((one.attrib for one in style.iterfind(f"{STYLE}text-properties")), {})
            # Within a cell's text, LibreOffice saves only the line's type.
            line = found.get(f"{STYLE}text-line-through-style") or found.get(f"{STYLE}text-line-through-type", "none")
            struck = line != "none"
            look = Look(struck, _shift(found.get(f"{STYLE}text-position", "0")), found.get(f"{TEXT}display") == "none")
            self._looks[keys] = look, found.get(f"{STYLE}font-name")
        return self._looks[keys]

    def list_style(self, paragraph: Element) -> str | None:
        """The list style that a paragraph's own style names. It is empty where that turns numbering off."""
        lineage = self._lineage(f"paragraph/{paragraph.get(f'{TEXT}style-name')}")
        return next((name for one in lineage if (name := one.get(f"{STYLE}list-style-name")) is not None), None)

    def _lineage(self, key: str) -> Iterator[Element]:
        seen = set()
        while key in self._styles and key not in seen:
            seen.add(key)
            yield self._styles[key]
            key = f"{key.partition('/')[0]}/{self._styles[key].get(f'{STYLE}parent-style-name')}"


def _shift(position: str) -> str:
    """A position is "super", "sub" or a percentage, and then the size."""
    height = position.partition(" ")[0].rstrip("%") or "0"
    if height == "sub" or height.startswith("-"):
        return LOWERED
    return RAISED if height == "super" or float(height) else ""


def _levels(style: Element) -> list[Level]:
    definitions = {one.get(f"{TEXT}level"): one for one in style}
    levels: list[Level] = []
    for depth in range(_LEVELS):
        found = definitions.get(str(depth + 1), Element("none"))
        if (kind := found.get(f"{STYLE}num-format")) is None:
            levels.append(Level(symbols.bullet(found.get(f"{TEXT}bullet-char", ""), None), "bullet"))
            continue
        kind = _NUMBER_STYLES.get(kind, kind)
        kind = kind.replace("Column", "Letter") if found.get(f"{STYLE}num-letter-sync") == "true" else kind
        outer = range(max(0, depth + 1 - int(found.get(f"{TEXT}display-levels", 1))), depth)
        numbers = "".join(f"%{at + 1}." for at in outer if levels[at].style not in ("none", "bullet"))
        label = f"{found.get(f'{STYLE}num-prefix', '')}{numbers}%{depth + 1}{found.get(f'{STYLE}num-suffix', '')}"
        label = re.sub(r"(%\d+)%", r"\1", found.get(_LABEL, "")) or label
        levels.append(Level(label, kind, int(found.get(f"{TEXT}start-value", 1))))
    return levels


class _ListNumbers:
    """Counts list items as it goes, so ask once for each, in order."""

    def __init__(self, styles: _Styles) -> None:
        self._styles = styles
        self._by_id: dict[str | None, dict[int, int]] = {}
        self._by_style: dict[str | None, dict[int, int]] = {_OUTLINE: {}}  # The last list in each style.

    def begin(self, element: Element, name: str | None) -> dict[int, int]:
        """The counts for an outermost list, or for a numbered paragraph: new ones, unless it continues a list."""
        counts: dict[int, int] = {}
        if earlier := element.get(f"{TEXT}continue-list") or element.get(f"{TEXT}list-id"):
            counts = self._by_id.setdefault(earlier, counts)
        elif element.get(f"{TEXT}continue-numbering") == "true":
            counts = self._by_style.get(name, counts)
        self._by_id[element.get(_ID)] = self._by_style[name] = counts
        return counts

    def next_heading(self, heading: Element, depth: int) -> str:
        if heading.get(f"{TEXT}is-list-header") == "true" or self._styles.list_style(heading) == "":
            return ""
        if heading.get(f"{TEXT}restart-numbering") == "true":
            self._by_style[_OUTLINE].pop(depth, None)
        return self.next(heading, _OUTLINE, self._by_style[_OUTLINE], depth).removeprefix("- ")

    def next(self, item: Element, name: str | None, counts: dict[int, int], depth: int) -> str:
        levels = self._styles.lists.get(item.get(f"{TEXT}style-override", name))
        if start := item.get(f"{TEXT}start-value"):
            counts[depth] = int(start) - 1
        return layout.next_label(levels, counts, depth) if levels and depth < _LEVELS else "- "


def _count(element: Element, attribute: str) -> int:
    return max(1, int(element.get(attribute, 1)))


def _table_parts(table: Element, name: str) -> Iterator[Element]:
    """A table's rows or columns, through the groups that they may be in."""
    for child in table:
        if child.tag == f"{TABLE}table-{name}":
            yield child
        elif child.tag in (f"{TABLE}table-{name}s", f"{TABLE}table-header-{name}s", f"{TABLE}table-{name}-group"):
            yield from _table_parts(child, name)


class _Document:
    """It reads with tracked changes accepted. Notes and comments are collected in `notes` as their marks are met."""

    def __init__(self, data: bytes) -> None:
        self.archive = Archive(data)
        if b"encryption-data" in self.archive.read("META-INF/manifest.xml"):
            raise Unsupported(ENCRYPTED)
        self.content = fromstring(self.archive.read("content.xml"))
        self.common = fromstring(self.archive.read("styles.xml") or "<none/>")
        self.styles = _Styles(self.common, self.content)
        self.notes: dict[str, list[str]] = {"Footnotes": [], "Endnotes": [], "Comments": []}
        self._numbers = _ListNumbers(self.styles)
        self._controls = {item.get(f"{FORM}id"): item for item in self.content.iterfind(f".//{FORM}form/*")}

    def blocks(self, element: Element, style: tuple[str, ...] = ()) -> Iterator[str]:
        """The lines beneath an element. `style` holds the keys of the styles in force, from the outermost in."""
        for child in element:
            if child.tag in (f"{TEXT}p", f"{TEXT}h"):
                yield from self._paragraph(child, style, None)
            elif child.tag in (f"{TEXT}list", f"{TEXT}numbered-paragraph"):
                inherited = filter(None, map(self.styles.list_style, child.iter()))
                name = child.get(f"{TEXT}style-name") or next(inherited, None)
                depth = min(_count(child, f"{TEXT}level"), _MAX_REPEATS) - 1
                yield from self._list(child, style, name, self._numbers.begin(child, name), depth)
            elif child.tag == f"{TABLE}table":
                yield from self._table(child)
            elif child.tag.startswith(DRAW):
                yield from self.shape(child)
            elif child.get(f"{TEXT}display") == "none":
                yield from (layout.marked([Span(line, Look(hidden=True))]) for line in self.blocks(child, style))
            elif child.tag not in _NOT_SHOWN and not child.tag.endswith("-source"):
                yield from self.blocks(child, style)

    def shape(self, shape: Element) -> Iterator[str]:
        if shape.tag == f"{DRAW}control":
            yield from self._control(shape)
            return
        if alt_text := layout.picture(shape.findtext(f"{SVG}title"), shape.findtext(f"{SVG}desc")):
            yield alt_text
        if shape.tag in (f"{DRAW}object", f"{DRAW}object-ole"):
            yield from self._object(shape)
        else:
            yield from self.blocks(shape)

    def _object(self, element: Element) -> Iterator[str]:
        source = self.archive.read(posixpath.normpath(f"{element.get(_LINK, 'none')}/content.xml"))
        root = fromstring(source) if source else next(iter(element), element)
        if root.tag.endswith("}math"):
            yield equations.linear(root)
        elif (chart := root.find(f"{OFFICE}body/{OFFICE}chart")) is not None:
            yield from self._chart(chart, is_dated=root.find(".//{*}date-style") is not None)
        else:
            yield EMBEDDED

    def _chart(self, chart: Element, is_dated: bool) -> Iterator[str]:
        """Its table holds bare numbers, so its categories are taken from their cells if there are any."""
        yield "[Chart]"
        address = next((one.get(f"{TABLE}cell-range-address", "") for one in chart.iterfind(".//{*}categories")), "")
        levels = self.archive.cells_at(re.sub(r"\.([$A-Z\d]+):.*\.", r"!\1:", address))
        for place, cell in enumerate(chart.iterfind(f".//{TABLE}table-rows/*/{TABLE}table-cell[1]")):
            if len(cell) and (number := cell.get(f"{OFFICE}value")):
                saved = number_formats.show(float(number), "yyyy-mm-dd" if is_dated else "General", from_1904=False)
                cell[0].text = levels[0].get(place, saved) if len(levels) == 1 else saved
        for cell in chart.iter(f"{TABLE}table-cell"):
            del cell[1:]  # The rest repeats the text, and says where it came from.
        yield from self.blocks(chart)

    def _control(self, shape: Element) -> Iterator[str]:
        control = self._controls.get(shape.get(f"{DRAW}control"), shape)
        if control.tag in (f"{FORM}checkbox", f"{FORM}radio"):
            is_ticked = control.get(f"{FORM}current-state") == "checked"
            is_chosen = control.get(f"{FORM}current-selected") == "true"
            yield f"{TICKED if is_ticked or is_chosen else UNTICKED} {control.get(f'{FORM}label', '')}".strip()
        elif text := control.get(f"{FORM}current-value") or control.get(f"{FORM}label"):
            yield text

    def _list(
        self, element: Element, style: tuple[str, ...], name: str | None, counts: dict[int, int], depth: int
    ) -> Iterator[str]:
        name = element.get(f"{TEXT}style-name", name)
        for item in element if element.tag == f"{TEXT}list" else [element]:
            for place, child in enumerate(child for child in item if child.tag not in _BEFORE_ITEM_TEXT):
                if child.tag == f"{TEXT}list":
                    yield from self._list(child, style, name, counts, depth + 1)
                elif place == 0 and item.tag != f"{TEXT}list-header":
                    label = self._numbers.next(item, name, counts, depth)
                    yield from self._paragraph(child, style, "  " * depth + label)
                else:
                    yield from self._paragraph(child, style, "")

    def _table(self, table: Element) -> Iterator[str]:
        for table_row in _table_parts(table, "row"):
            cells: list[str] = []
            merged_until = 0
            for cell in (child for child in table_row if child.tag in _CELLS):
                if cell.tag == f"{TABLE}table-cell":
                    text = "\n".join(self.blocks(cell))
                    merged_until = len(cells) + _count(cell, f"{TABLE}number-columns-spanned")
                else:
                    text = MERGED_LEFT if len(cells) < merged_until else MERGED_UP
                cells += [text] * min(_count(cell, f"{TABLE}number-columns-repeated"), _MAX_REPEATS)
            yield from [layout.row(cells)] * min(_count(table_row, f"{TABLE}number-rows-repeated"), _MAX_REPEATS)

    def _paragraph(self, paragraph: Element, style: tuple[str, ...], prefix: str | None) -> Iterator[str]:
        """`prefix` is None outside a list."""
        if paragraph.tag == f"{TEXT}h":
            rank = min(_count(paragraph, f"{TEXT}outline-level"), 9)
            label = self._numbers.next_heading(paragraph, rank - 1) if prefix is None else prefix.lstrip()
            prefix = f"{'#' * rank} {label}"
        anchored: list[str] = []
        style = (*style, f"paragraph/{paragraph.get(f'{TEXT}style-name')}")
        if text := layout.marked(self._spans(paragraph, style, anchored)).strip():
            yield (prefix or "") + text
        yield from anchored

    def _spans(self, element: Element, style: tuple[str, ...], anchored: list[str]) -> Iterator[Span]:
        """Yields the running text, and adds the lines of text boxes and charts to `anchored`."""
        look, font = self.styles.look_and_font(style)
        yield Span(symbols.in_font(_WHITE_SPACE.sub(" ", element.text or ""), font), look)
        for child in element:
            if (text := self._stand_in(child, anchored)) is not None:
                yield Span(text, look._replace(shift=""))
            elif child.tag not in _NOT_SHOWN:
                yield from self._spans(child, (*style, f"text/{child.get(f'{TEXT}style-name')}"), anchored)
            yield Span(symbols.in_font(_WHITE_SPACE.sub(" ", child.tail or ""), font), look)

    def _stand_in(self, element: Element, anchored: list[str]) -> str | None:
        """The text for an element that is more than a stretch of running text."""
        if element.tag == f"{TEXT}s":
            return " " * min(_count(element, f"{TEXT}c"), _MAX_REPEATS)
        if element.tag == f"{TEXT}note":
            is_endnote = element.get(f"{TEXT}note-class") == "endnote"
            return self._note(element, "Endnotes", "e") if is_endnote else self._note(element, "Footnotes", "")
        if element.tag == f"{OFFICE}annotation":
            return self._note(element, "Comments", "c")
        if element.tag.endswith("}fieldmark") and any(value.endswith("CHECKBOX") for value in element.attrib.values()):
            return TICKED if any("true" in option.attrib.values() for option in element) else UNTICKED
        if element.tag.startswith(DRAW):
            found = list(self.shape(element))
            if len(found) == 1 and element.find(f".//{TEXT}p") is None:
                return found[0]
            anchored.extend(found)
            return ""
        return _CHARACTERS.get(element.tag)

    def _note(self, note: Element, title: str, mark: str) -> str:
        text = "\n".join(self.blocks(note))
        if author := note.findtext(_AUTHOR):
            text = f"({author}) {text}"
        label = f"[^{mark}{len(self.notes[title]) + 1}]"
        self.notes[title].append(f"{label}: {text}")
        return label


class _SheetReader:
    def __init__(self, document: _Document, table: Element) -> None:
        self._document = document
        self._table = table
        hiding = document.content.iterfind(f"*/{STYLE}style/{STYLE}table-properties[@{TABLE}display='false']/..")
        is_hidden = table.get(f"{TABLE}style-name") in {style.get(f"{STYLE}name") for style in hiding}
        self._sheet = Sheet(table.get(f"{TABLE}name", ""), is_hidden)
        self.shapes = table.findall(f"{TABLE}shapes/*")
        self._column_styles: dict[int, str | None] = {}

    def read(self) -> Sheet:
        for columns, column in _places(_table_parts(self._table, "column"), "columns", LAST_COLUMN):
            self._column_styles |= dict.fromkeys(columns, column.get(f"{TABLE}default-cell-style-name"))
            if _is_hidden(column):
                self._sheet.hidden_columns.update(columns)
        for numbers, table_row in _places(_table_parts(self._table, "row"), "rows", _LAST_ROW):
            for columns, cell in _places((cell for cell in table_row if cell.tag in _CELLS), "columns", LAST_COLUMN):
                if numbers and columns:
                    self._read_cell(cell, numbers, columns)
            if _is_hidden(table_row):
                self._sheet.hidden_rows.update(numbers)
        return self._sheet

    def _read_cell(self, cell: Element, numbers: range, columns: range) -> None:
        top, left = numbers[0], columns[0]
        height, width = _count(cell, f"{TABLE}number-rows-spanned"), _count(cell, f"{TABLE}number-columns-spanned")
        if height > 1 or width > 1:
            self._sheet.merges.append(Area(top, left, top + height - 1, left + width - 1))
        own_text = Element(cell.tag, cell.attrib)
        for child in cell:
            if child.tag == f"{OFFICE}annotation":
                self._sheet.add_comment(sheets.cell_name(top, left), "\n".join(self._document.blocks(child)))
            elif child.tag.startswith(DRAW):
                self.shapes.append(child)
            else:
                own_text.append(child)
        if len(own_text) == 0 and not _saved_value(cell):
            return
        for column in columns:
            text = self._text(own_text, column)
            for number in numbers:
                self._sheet.put(number, column, text)

    def _text(self, cell: Element, column: int) -> str:
        style = (f"table-cell/{cell.get(f'{TABLE}style-name', self._column_styles.get(column))}",)
        # A date is given in ISO form, since 01/02/24 can be read in three ways.
        if len(cell) and f"{OFFICE}date-value" not in cell.attrib:
            return "\n".join(self._document.blocks(cell, style))
        saved, shown = _saved_value(cell), "".join(cell.itertext())
        parts = {int(part) for part in re.findall(r"\d+", saved)}
        parts |= {0, *(part % 100 for part in parts), *(part % 12 or 12 for part in parts)}
        if not parts.issuperset(map(int, re.findall(r"\d+", shown))):  # The page uses another calendar.
            saved += f" [shown as {shown.strip()}]"
        return layout.marked([Span(saved, self._document.styles.look_and_font(style)[0])])


def _saved_value(cell: Element) -> str:
    if date := cell.get(f"{OFFICE}date-value"):
        return date.replace("T", " ")
    names = ("value", "string-value", "boolean-value", "time-value")
    value = next(filter(None, (cell.get(OFFICE + name) for name in names)), cell.get(f"{TABLE}formula", ""))
    return f"{value.removeprefix('of:')} {cell.get(f'{OFFICE}currency', '')}".strip()


def _places(elements: Iterator[Element], unit: str, last: int) -> Iterator[tuple[range, Element]]:
    """One element may stand for many equal rows or columns. This gives the numbers of each."""
    start = 1
    for element in elements:
        end = start + _count(element, f"{TABLE}number-{unit}-repeated")
        yield range(start, min(end, last + 1)), element
        start = end


def _is_hidden(element: Element) -> bool:
    return element.get(f"{TABLE}visibility", "visible") != "visible"
