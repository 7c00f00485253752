"""PowerPoint. The XML is walked here, since python-pptx's shape classes skip some content."""

from collections.abc import Iterator
from functools import cache
from xml.etree.ElementTree import Element, SubElement

from vfs_mcp.errors import Unsupported

from . import TEXT_FREE, drawing
from .archive import OOXML, Part, R, main_part
from .layout import heading

P = f"{{{OOXML}/presentationml/2006/main}}"
_NOTES_FURNITURE = {"sldImg", "sldNum", "hdr", "ftr", "dt"}


def lines(data: bytes) -> Iterator[str]:
    main = main_part(data)
    root_of = cache(lambda name: Part(main.archive, name).root())  # Many slides share a layout and a master.
    has_text = False
    for number, entry in enumerate(main.root().iterfind(f"{P}sldIdLst/{P}sldId"), 1):
        part = main.by_id(entry.attrib[f"{R}id"])
        slide = part.root()
        for layout in part.related("slideLayout"):
            _inherit_lists(slide, root_of(layout.name), [root_of(one.name) for one in layout.related("slideMaster")])
        is_hidden = slide.get("show") in ("0", "false")
        yield from heading(f"Slide {number} (hidden)" if is_hidden else f"Slide {number}")
        found = list(_slide(slide, part))
        has_text = has_text or bool(found)
        yield from found or ["(no text on this slide)"]
    if not has_text:
        raise Unsupported(TEXT_FREE)


def _slide(slide: Element, part: Part) -> Iterator[str]:
    yield from _shapes(slide, part, skip={"sldNum"})
    for page in part.related("notesSlide"):
        if notes := list(_shapes(page.root(), page, skip=_NOTES_FURNITURE)):
            yield "### Notes"
            yield from notes
    if comments := list(_comments(part)):
        yield "### Comments"
        yield from comments


def _shapes(slide: Element, part: Part, skip: set[str]) -> Iterator[str]:
    """The title comes first, then the other shapes from back to front."""
    shapes = [(shape, _placeholder(shape).get("type")) for shape in slide.iterfind(f"{P}cSld/{P}spTree/*")]
    for shape, role in sorted(shapes, key=lambda pair: pair[1] not in ("title", "ctrTitle")):
        if role not in skip:
            yield from drawing.lines(shape, part)


def _placeholder(shape: Element) -> dict[str, str]:
    return next(({"idx": "0"} | found.attrib for found in shape.iterfind(f"{P}nvSpPr/{P}nvPr/{P}ph")), {})


def _inherit_lists(slide: Element, layout: Element, masters: list[Element]) -> None:
    """A placeholder's list may be numbered by the layout or the master. This puts their styles after its own."""
    models = {_placeholder(shape).get("idx"): shape for shape in layout.iter(f"{P}sp")}
    for shape in slide.iter(f"{P}sp"):
        if (role := _placeholder(shape)) and (body := shape.find(f"{P}txBody")) is not None:
            body.extend(models.get(role["idx"], Element("none")).findall(f"{P}txBody/{drawing.A}lstStyle"))
            if role.get("type", "body") in ("body", "obj"):
                levels = [level for master in masters for level in master.iterfind(f"{P}txStyles/{P}bodyStyle/*")]
                SubElement(body, f"{drawing.A}lstStyle").extend(levels)


def _comments(slide: Part) -> Iterator[str]:
    for part in slide.related("comments"):
        comments = part.root()
        yield from (text.text for text in comments.iter(f"{P}text") if text.text)  # The form before PowerPoint 2021.
        yield from drawing.lines(comments, part)
