"""DrawingML, the markup of shapes, charts and diagrams in all three Office formats."""

from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element

from . import equations, layout, number_formats, symbols
from .archive import OOXML, TRUE, Part, R
from .layout import EMBEDDED, LOWERED, MERGED_LEFT, MERGED_UP, RAISED, Level, Look, Span, row

A = f"{{{OOXML}/drawingml/2006/main}}"
C = f"{{{OOXML}/drawingml/2006/chart}}"
EQUATIONS = (f"{equations.M}oMathPara", f"{equations.M}oMath")
DIAGRAM = f"{{{OOXML}/drawingml/2006/diagram}}relIds"
_ALTERNATIVES = f"{{{OOXML}/markup-compatibility/2006}}AlternateContent"
_BULLETS = {f"{A}bu{name}" for name in ("None", "AutoNum", "Char", "Blip")}
_NUMBER_STYLES = {"alphaLc": "lowerLetter", "alphaUc": "upperLetter", "romanLc": "lowerRoman", "romanUc": "upperRoman"}
_NUMBER_STYLES |= {"arabic": "decimal"}
_LABELS = {"ParenBoth": "(%1)", "ParenR": "%1)", "Period": "%1.", "Minus": "%1-", "Plain": "%1", "": "%1"}

_Points = dict[int, str]  # A blank category or value has no point.


def children(element: Element) -> list[Element]:
    """Office writes some content twice, for new and for old readers. This takes the first."""
    return list(element)[:1] if element.tag == _ALTERNATIVES else list(element)


def embedded(program: str) -> str:
    """What stands for an object that another program draws."""
    return equations.LEFT_OUT if program.startswith(("Equation", "MathType")) else EMBEDDED


def lines(element: Element, part: Part) -> Iterator[str]:
    """The text in and beneath an element, in document order."""
    name = element.tag.rpartition("}")[2]
    if name == "txBody":
        yield from _text_body(element)
    elif name == "cNvPr":
        if alt_text := layout.picture(element.get("title"), element.get("descr")):
            yield alt_text
    elif name == "oleObj":
        yield embedded(element.get("progId", ""))
    elif element.tag == f"{A}tbl":
        for table_row in element.iterfind(f"{A}tr"):
            yield row(_cell(cell, part) for cell in table_row.iterfind(f"{A}tc"))
    elif name == "chart" or element.tag == DIAGRAM:
        yield from _chart_or_diagram(element, part)
    else:
        found = (line for child in children(element) for line in lines(child, part))
        if element.find("*/{*}cNvPr[@hidden='1']") is None:
            yield from found
        else:
            yield from (layout.marked([Span(line, Look(hidden=True))]) for line in found)


def sheet_lines(sheet: Part) -> Iterator[str]:
    for part in sheet.related("drawing"):
        yield from lines(part.root(), part)


def _chart_or_diagram(element: Element, part: Part) -> Iterator[str]:
    key = element.get(f"{R}id") or element.get(f"{R}dm") or ""
    if key not in part.targets:
        yield EMBEDDED
    elif element.tag == DIAGRAM:
        yield from filter(None, map(_paragraph, part.by_id(key).root().iter(f"{A}p")))
    else:
        chart = part.by_id(key).root()
        titles = [*map(_paragraph, chart.iter(f"{A}p")), *(one.text for one in chart.iterfind(f".//{C}title//{C}v"))]
        yield f"[Chart: {' / '.join(filter(None, titles))}]" if any(titles) else "[Chart]"
        yield from _chart_rows(chart, part.archive.cells_at)


def _text_body(body: Element) -> Iterator[str]:
    """A list goes on while the paragraphs at its depth are numbered alike, and none lies further out."""
    lists: dict[int, tuple[Level, dict[int, int]]] = {}
    for paragraph in body.iterfind(f"{A}p"):
        if not (text := _paragraph(paragraph)):
            continue
        own = paragraph.findall(f"{A}pPr")
        depth = min(int(own[0].get("lvl", 0)), 8) if own else 0
        settings = [item for holder in own + body.findall(f"{A}lstStyle/{A}lvl{depth + 1}pPr") for item in holder]
        level = _level(settings)
        counts = lists[depth][1] if depth in lists and lists[depth][0] == level else {}
        lists = {outer: one for outer, one in lists.items() if outer < depth} | {depth: (level, counts)}
        yield "  " * depth + layout.next_label([level], counts, 0) + text


def _level(settings: list[Element]) -> Level:
    """The first setting wins. A bullet is left out unless it is a tick or a box."""
    bullet = next((item for item in settings if item.tag in _BULLETS), Element("none"))
    if scheme := bullet.get("type"):
        ending = next(filter(scheme.endswith, _LABELS))
        style = scheme.removesuffix(ending)
        return Level(_LABELS[ending], _NUMBER_STYLES.get(style, style), int(bullet.get("startAt", 1)))
    font = next((item.get("typeface") for item in settings if item.tag == f"{A}buFont"), None)
    sign = symbols.in_font(bullet.get("char", ""), font)
    return Level(sign if sign in symbols.TICKS else "")


def _paragraph(paragraph: Element) -> str:
    return layout.marked(_spans(paragraph)).strip()


def _spans(element: Element) -> Iterator[Span]:
    for child in children(element):
        if child.tag in (f"{A}r", f"{A}fld"):
            yield _run(child)
        elif child.tag == f"{A}br":
            yield Span("\n")
        elif child.tag in EQUATIONS:
            yield Span(equations.linear(child))
        else:
            yield from _spans(child)


def _run(run: Element) -> Span:
    text = run.findtext(f"{A}t", "")
    properties = run.find(f"{A}rPr")
    if properties is None:
        return Span(symbols.in_font(text, None))
    fonts = {font.tag: font.get("typeface") for font in properties}
    text = symbols.private_signs(text, fonts[f"{A}sym"]) if f"{A}sym" in fonts else text
    height = float(properties.get("baseline", "0").rstrip("%"))
    shift = ""
    if height:
        shift = RAISED if height > 0 else LOWERED
    struck = properties.get("strike", "noStrike") != "noStrike"
    return Span(symbols.in_font(text, fonts.get(f"{A}latin")), Look(struck, shift))


def _cell(cell: Element, part: Part) -> str:
    if cell.get("hMerge") in TRUE:
        return MERGED_LEFT
    if cell.get("vMerge") in TRUE:
        return MERGED_UP
    return "\n".join(lines(cell, part))


def _chart_rows(chart: Element, cells_at: Callable[[str], list[_Points]]) -> Iterator[str]:
    """A row for each level of categories, and a row for each series.

    The values are those last drawn, unless `cells_at` knows the cells that they come from.
    """
    from_1904 = any(option.get("val", "1") in TRUE for option in chart.iter(f"{C}date1904"))

    def levels(series: Element, *names: str, axis_format: str = "") -> list[_Points]:
        """From the coarsest to the finest."""
        source = next((found for name in names for found in series.iterfind(C + name)), Element("none"))
        if cells := cells_at(source.findtext(f"*/{C}f", "")):
            return cells
        own_format = source.findtext(f".//{C}formatCode", "General")
        number_format = axis_format if axis_format and own_format == "General" else own_format
        is_number = any(child.tag.startswith(f"{C}num") for child in source)
        holders = source.findall(f".//{C}lvl")[::-1] or [source]
        return [_points(holder, number_format if is_number else None, from_1904) for holder in holders]

    if chart.find(f".//{C}plotArea") is None:  # The kinds that came with Office 2016 have another markup.
        yield EMBEDDED
    every = [(series, levels(series, "val", "yVal")[-1]) for series in chart.iter(f"{C}ser")]
    last_header: list[str] = []
    places = sorted({place for _, values in every for place in values})
    for series, values in every:
        *groups, categories = levels(series, "cat", "xVal", axis_format=_axis_format(chart))
        sizes = levels(series, "bubbleSize")[-1]
        # A series with no categories of its own keeps to the columns of the others.
        places = sorted(set(categories or places).union(values, *groups))
        header = [row(["", *(group.get(place, MERGED_LEFT if place else "") for place in places)]) for group in groups]
        header.append(row(["", *(categories.get(place, "") for place in places)]))
        if categories and header != last_header:
            yield from (last_header := header)
        name = " ".join(text for one in levels(series, "tx") for text in one.values())
        name = name or series.findtext(f"{C}tx/{C}v", "")
        for label, points in ((name, values), (f"{name} (size)", sizes)):
            if points:
                yield row([label, *(points.get(place, "") for place in places)])


def _axis_format(chart: Element) -> str:
    """The format of categories that have none of their own. A scatter chart's first axis of values holds them."""
    axes = (chart.find(f".//{C}{name}") for name in ("dateAx", "catAx", "valAx"))
    axis = next((one for one in axes if one is not None), Element("none"))
    code = next((found.get("formatCode", "General") for found in axis.iterfind(f"{C}numFmt")), "General")
    return "yyyy-mm-dd" if axis.tag == f"{C}dateAx" and code == "General" else code


def _points(holder: Element, number_format: str | None, from_1904: bool) -> _Points:
    points = {}
    for point in holder.iter(f"{C}pt"):
        text = point.findtext(f"{C}v", "")
        if number_format is not None:
            text = number_formats.show(number_formats.parsed(text), point.get("formatCode", number_format), from_1904)
        points[int(point.get("idx", 0))] = text
    return points
