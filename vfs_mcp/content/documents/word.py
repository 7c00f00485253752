"""Word. The XML is walked here, since python-docx skips text boxes, insertions, content controls and notes."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from vfs_mcp.errors import Unsupported

from . import TEXT_FREE, drawing, equations, layout, symbols
from .archive import OOXML, Part, main_part
from .layout import EMBEDDED, LOWERED, MERGED_LEFT, MERGED_UP, RAISED, TICKED, UNTICKED, Level, Look, Span

W = f"{{{OOXML}/wordprocessingml/2006/main}}"
_LEVELS = 9
_OFF = ("0", "false", "off")
_OLD_SHAPE = "{urn:schemas-microsoft-com:vml}shape"
_OLD_WORD_ART = "{urn:schemas-microsoft-com:vml}textpath"
_OBJECT = "{urn:schemas-microsoft-com:office:office}OLEObject"
_CHARACTERS = {f"{W}tab": "\t", f"{W}ptab": "\t", f"{W}br": "\n", f"{W}cr": "\n", f"{W}noBreakHyphen": "-"}
_MARKS = {"footnote": "", "endnote": "e", "comment": "c"}
_REFERENCES = {f"{W}{name}Reference": mark for name, mark in _MARKS.items()}
_NOT_SHOWN = {f"{W}{name}" for name in ("del", "moveFrom", "pPr", "rPr", "sdtPr", "tcPr", "rt")}
_TABLE_COLUMNS = 63  # Word's own limit


def lines(data: bytes) -> Iterator[str]:
    main = main_part(data)
    styles = _Styles(main.related_root("styles"))
    numbering = main.related_root("numbering")
    numbers: dict[str, dict[str | None, int]] = {mark: {} for mark in _MARKS.values()}

    def story(part: Part) -> _Story:
        return _Story(part, styles, _Prefixes(styles, numbering), numbers)

    found = list(story(main).blocks(main.root()))
    for name in ("header", "footer"):
        texts = ("\n".join(story(part).blocks(part.root())) for part in main.related(name))
        found += layout.section(f"{name.title()}s", dict.fromkeys(filter(None, texts)))
    for name, mark in _MARKS.items():
        for part in main.related(f"{name}s"):
            found += layout.section(f"{name.title()}s", story(part).notes(part.root(), mark))
    if not found:
        raise Unsupported(TEXT_FREE)
    yield from found


def _setting(element: Element | None, *path: str) -> str | None:
    """The `w:val` at a path beneath an element."""
    found = None if element is None else element.find("/".join(W + step for step in path))
    return None if found is None else found.get(f"{W}val")


def _is_on(switch: Element | None) -> bool:
    """A switch that is present is on, unless its value says otherwise."""
    return switch is not None and switch.get(f"{W}val") not in _OFF


def _font(fonts: Element | None) -> str | None:
    return None if fonts is None else fonts.get(f"{W}ascii") or fonts.get(f"{W}hAnsi")


class _Styles:
    def __init__(self, styles: Element) -> None:
        self._styles = {style.get(f"{W}styleId"): style for style in styles.iterfind(f"{W}style")}

    def lineage(self, name: str | None) -> Iterator[Element]:
        """A style, then the styles that it is based on."""
        seen = set()
        while name is not None and name in self._styles and name not in seen:
            seen.add(name)
            yield self._styles[name]
            name = _setting(self._styles[name], "basedOn")

    def look_and_font(self, run: Element, paragraph_style: str | None) -> tuple[Look, str | None]:
        own = _run_properties([run])
        of_characters = _run_properties(self.lineage(_setting(run, "rPr", "rStyle")))
        of_paragraph = _run_properties(self.lineage(paragraph_style))
        merged = of_paragraph | of_characters | own

        def toggled(name: str) -> bool:
            # Where both styles turn one of these on, Word turns it off again.
            if name in own:
                return _is_on(own[name])
            return _is_on(of_characters.get(name)) != _is_on(of_paragraph.get(name))

        struck = toggled("strike") or _is_on(merged.get("dstrike"))
        return Look(struck, _shift(merged, own), toggled("vanish")), _font(merged.get("rFonts"))


def _run_properties(sources: Iterable[Element]) -> dict[str, Element]:
    """The first source that sets a property wins."""
    found: dict[str, Element] = {}
    for source in sources:
        for properties in source.findall(f"{W}rPr"):
            for item in properties:
                found.setdefault(item.tag.removeprefix(W), item)
    return found


def _shift(merged: dict[str, Element], own: dict[str, Element]) -> str:
    """Text is raised or lowered by a switch, or by hand. A move of under three points only aligns it."""
    if "vertAlign" in merged and (shift := layout.SHIFTS_BY_NAME.get(merged["vertAlign"].get(f"{W}val", ""))):
        return shift
    half_points = own["position"].get(f"{W}val", "") if "position" in own else ""
    if not half_points.removeprefix("-").isdecimal() or abs(int(half_points)) < 6:
        return ""
    return RAISED if int(half_points) > 0 else LOWERED


def _schemes(numbering: Element) -> dict[str | None, Element]:
    """The numbering schemes by id. One that only names a list style stands for the scheme that defines that style."""
    schemes = numbering.findall(f"{W}abstractNum")
    by_style = {name: scheme for scheme in schemes if (name := _setting(scheme, "styleLink"))}
    return {one.get(f"{W}abstractNumId"): by_style.get(_setting(one, "numStyleLink") or "", one) for one in schemes}


def _level(definition: Element | None) -> Level:
    if definition is None:
        return Level("-", "bullet")
    label = _setting(definition, "lvlText") or ""
    style = next((found.get(f"{W}val", "") for found in definition.iter(f"{W}numFmt")), "decimal")
    if style == "bullet":
        return Level(symbols.bullet(label, _font(definition.find(f"{W}rPr/{W}rFonts"))), style)
    start, restart = int(_setting(definition, "start") or 0), int(_setting(definition, "lvlRestart") or _LEVELS)
    return Level(label, style, start, restart, _is_on(definition.find(f"{W}isLgl")))


class _List:
    """A scheme of numbering, with what one list overrides in it."""

    def __init__(self, settings: Element, scheme: Element) -> None:
        self.scheme = scheme
        found = (*scheme.iterfind(f"{W}lvl"), *settings.iter(f"{W}lvl"))
        definitions = {int(one.get(f"{W}ilvl", 0)): one for one in found}
        self.depths = {_setting(one, "pStyle"): depth for depth, one in definitions.items()}
        self.levels = [_level(definitions.get(depth)) for depth in range(_LEVELS)]
        self.restarts = []  # The depths that start again at the list's first item.
        for override in settings.iterfind(f"{W}lvlOverride"):
            if (start := _setting(override, "startOverride")) and (depth := int(override.get(f"{W}ilvl", 0))) < _LEVELS:
                self.levels[depth] = self.levels[depth]._replace(start=int(start))
                self.restarts.append(depth)


class _Prefixes:
    """Counts list items as it goes, so ask once for each paragraph, in order."""

    def __init__(self, styles: _Styles, numbering: Element) -> None:
        self._styles = styles
        self._settings = {item.get(f"{W}numId"): item for item in numbering.iterfind(f"{W}num")}
        self._schemes = _schemes(numbering)
        self._lists: dict[str, _List] = {}
        self._counts: dict[Element, dict[int, int]] = {}  # Lists with one scheme share their count.

    def of(self, paragraph: Element) -> str:
        sources = [paragraph, *self._styles.lineage(_setting(paragraph, "pPr", "pStyle"))]

        def inherited(*path: str) -> str | None:
            return next(filter(None, (_setting(source, *path) for source in sources)), None)

        depth, label = 0, ""
        if found := self._list(inherited("pPr", "numPr", "numId")):
            # A style has the level that names it.
            linked = (found.depths.get(style.get(f"{W}styleId")) for style in sources[1:])
            asked = (_setting(paragraph, "pPr", "numPr", "ilvl"), *linked, inherited("pPr", "numPr", "ilvl"), 0)
            depth = min(max(int(next(one for one in asked if one is not None)), 0), _LEVELS - 1)
            label = layout.next_label(found.levels, self._counts[found.scheme], depth)
        named = re.fullmatch(r"heading ([1-9])|title", (inherited("name") or "").lower())
        rank = int(named[1] or 1) if named else int(inherited("pPr", "outlineLvl") or _LEVELS) + 1
        if 1 <= rank <= _LEVELS:
            return f"{'#' * rank} {label}"
        return label and "  " * depth + label

    def _list(self, key: str | None) -> _List | None:
        if key is None or key not in self._settings:
            return None
        if key not in self._lists:
            scheme = self._schemes.get(_setting(self._settings[key], "abstractNumId"), Element("none"))
            self._lists[key] = _List(self._settings[key], scheme)
            counts = self._counts.setdefault(scheme, {})
            for depth in self._lists[key].restarts:
                counts.pop(depth, None)
        return self._lists[key]


def _within(element: Element, tag: str) -> Iterator[Element]:
    """The nearest elements with this tag, through whatever wraps them."""
    for child in drawing.children(element):
        if child.tag == tag:
            yield child
        elif child.tag not in _NOT_SHOWN:
            yield from _within(child, tag)


@dataclass
class _Story:
    """One part's flow of text, as it reads with tracked changes accepted."""

    part: Part
    styles: _Styles
    prefixes: _Prefixes
    numbers: dict[str, dict[str | None, int]]  # for each kind of note, from its id to its place in reading order

    def blocks(self, element: Element) -> Iterator[str]:
        for child in drawing.children(element):
            if child.tag == f"{W}p":
                yield from self._paragraph(child)
            elif child.tag == f"{W}tbl":
                rows = (item for item in _within(child, f"{W}tr") if item.find(f"{W}trPr/{W}del") is None)
                yield from (layout.row(self._cells(item)) for item in rows)
            elif child.tag == f"{W}altChunk":
                yield EMBEDDED
            elif child.tag in drawing.EQUATIONS:
                yield equations.linear(child)
            elif child.tag not in _NOT_SHOWN:
                yield from self.blocks(child)

    def notes(self, root: Element, mark: str) -> Iterator[str]:
        for note in root:
            if text := "\n".join(self.blocks(note)).strip():
                author = note.get(f"{W}author")
                yield f"{self._label(mark, note)}: {f'({author}) ' if author else ''}{text}"

    def _label(self, mark: str, note: Element) -> str:
        numbers = self.numbers[mark]
        return f"[^{mark}{numbers.setdefault(note.get(f'{W}id'), len(numbers) + 1)}]"

    def _cells(self, table_row: Element) -> Iterator[str]:
        """Each place that a merged cell covers is marked, so that columns still line up."""
        yield from [""] * min(int(_setting(table_row, "trPr", "gridBefore") or 0), _TABLE_COLUMNS)
        for cell in _within(table_row, f"{W}tc"):
            yield _merge_mark(cell) or "\n".join(self.blocks(cell))
            yield from [MERGED_LEFT] * (min(int(_setting(cell, "tcPr", "gridSpan") or 1), _TABLE_COLUMNS) - 1)

    def _paragraph(self, paragraph: Element) -> Iterator[str]:
        anchored: list[str] = []
        style = _setting(paragraph, "pPr", "pStyle")
        text = layout.marked(self._spans(paragraph, style, anchored)).strip("\n").rstrip()
        if text or all(paragraph.find(f"{W}pPr/{W}rPr/{W}{name}") is None for name in ("del", "moveFrom")):
            prefix = self.prefixes.of(paragraph)  # an empty item takes a number too
            if text:
                yield prefix + text
        yield from anchored

    def _spans(self, element: Element, style: str | None, anchored: list[str]) -> Iterator[Span]:
        """Yields the running text, and adds the lines of text boxes, charts and diagrams to `anchored`."""
        for child in drawing.children(element):
            if child.tag == f"{W}r":
                look, font = self.styles.look_and_font(child, style)
                yield from self._run(child, look, font, anchored)
            elif child.tag in drawing.EQUATIONS:
                yield Span(equations.linear(child))
            elif child.tag not in _NOT_SHOWN:
                yield from self._spans(child, style, anchored)

    def _run(self, element: Element, look: Look, font: str | None, anchored: list[str]) -> Iterator[Span]:
        for child in drawing.children(element):
            if child.tag == f"{W}t":
                yield Span(symbols.in_font(child.text or "", font), look)
            elif child.tag == f"{W}sym":
                yield Span(_symbol(child), look)
            elif child.tag in _REFERENCES:
                yield Span(self._label(_REFERENCES[child.tag], child))
            elif child.tag == f"{W}txbxContent":
                anchored.extend(self.blocks(child))
            elif child.tag.endswith("}chart") or child.tag == drawing.DIAGRAM:
                anchored.extend(drawing.lines(child, self.part))
            elif child.tag not in _NOT_SHOWN:
                yield Span(_stand_in(child), look._replace(shift=""))
                yield from self._run(child, look, font, anchored)


def _merge_mark(cell: Element) -> str | None:
    for name, mark in (("vMerge", MERGED_UP), ("hMerge", MERGED_LEFT)):
        merge = cell.find(f"{W}tcPr/{W}{name}")
        if merge is not None and merge.get(f"{W}val") != "restart":
            return mark
    return None


def _symbol(symbol: Element) -> str:
    return symbols.in_font(chr(int(symbol.get(f"{W}char", "F0FF"), 16)), symbol.get(f"{W}font"))


def _stand_in(element: Element) -> str:
    """The text for something that Word draws by itself, such as a tick box. Most elements have none."""
    tag = element.tag
    if tag == f"{W}checkBox":
        state = element.find(f"{W}checked")
        return TICKED if _is_on(element.find(f"{W}default") if state is None else state) else UNTICKED
    if tag == f"{W}ddList":
        entries = [entry.get(f"{W}val", "") for entry in element.iterfind(f"{W}listEntry")]
        chosen = int(_setting(element, "result") or _setting(element, "default") or 0)
        return entries[chosen] if 0 <= chosen < len(entries) else ""
    if tag.endswith("}docPr"):
        return layout.picture(element.get("title"), element.get("descr"))
    if tag == _OLD_SHAPE:
        return layout.picture(element.get("alt"))
    if tag == _OLD_WORD_ART:
        return element.get("string", "")
    if tag == _OBJECT:
        return drawing.embedded(element.get("ProgID", ""))
    return _CHARACTERS.get(tag, "")
