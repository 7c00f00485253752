"""PDF. PDFium gives each page's text. It passes over damage in silence, so pypdf first unpacks what the pages draw,
within the limits. pypdf also reads the forms and comments."""

import ctypes
import io
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import pypdfium2
import pypdfium2.raw as pdfium
from pypdf import PageObject, PasswordType, PdfReader
from pypdf.errors import LimitReachedError, PdfReadError, PyPdfError
from pypdf.filters import decode_stream_data
from pypdf.generic import NameObject, NullObject, PdfObject, StreamObject

from vfs_mcp import limits
from vfs_mcp.errors import NotFound, TooLarge, Unsupported

from . import DAMAGED, ENCRYPTED, UNPACKS_TOO_FAR
from .layout import TICKED, UNTICKED, clean, heading, one_line, picture
from .pdf_text import Box, page_text

_NO_TEXT = (
    "has no text: it is blank, scanned or all pictures. To see a page, add #page=1 to its path, or run OCR on it."
)
_SCALE = 2  # Pixels for each point. That is 144 to the inch, at which small print can be read.
_PUSH_BUTTON = 1 << 16  # A flag of a form field.
# The keys that lead from a page to the streams which its text depends on, and the tables of such things by name.
_TEXT_KEYS = ("/Contents", "/Resources", "/DescendantFonts", "/FontDescriptor", "/ToUnicode")
_FONT_FILE_KEYS = ("/FontFile", "/FontFile2", "/FontFile3")
_TABLE_KEYS = ("/Font", "/XObject")
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


def lines(data: bytes) -> Iterator[str]:
    damaged: set[int] = set()  # the pages that lost something
    try:
        pages, streams = dict(enumerate(_open(data), 1)), _Streams()
        for number, page in pages.items():
            with _on_page(number, damaged):
                if not streams.are_sound(page):
                    damaged.add(number)
    except LimitReachedError:
        raise TooLarge("has a part that is too large or too intricate to unpack") from None
    texts = dict.fromkeys(pages, "")
    with closing(pypdfium2.PdfDocument(data)) as document:
        for number, page in pages.items():
            with _on_page(number, damaged), closing(document[number - 1]) as drawn:
                texts[number] = _page_text(page, drawn)
    if not any(texts.values()):
        raise Unsupported(DAMAGED if damaged or not pages else _NO_TEXT)

    for number, text in texts.items():
        yield from heading(f"Page {number}")
        if text:
            yield text
        if number in damaged:
            yield "(some of this page could not be read)"
        elif not text:
            yield f"(no text on this page; to see it, add #page={number} to the path)"


def page_picture(data: bytes, number: int) -> bytes:
    try:
        with closing(pypdfium2.PdfDocument(data)) as document:
            if not 1 <= number <= len(document):
                raise NotFound(f"This PDF has no page {number}. Its pages go from 1 to {len(document)}.")
            document.init_forms()  # Without this, what was typed into a form is not drawn.
            page = document[number - 1]
            scale = min(_SCALE, (limits.IMAGE_PIXELS - 1) / max(page.get_size()))
            page.render(scale=scale).to_pil().save(png := io.BytesIO(), "PNG", compress_level=3)
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY)
        raise Unsupported(f"This PDF {ENCRYPTED if is_locked else DAMAGED}") from None
    return png.getvalue()


def _open(data: bytes) -> list[PageObject]:
    if b" 0 obj" in data[max(0, data.rfind(b"startxref")) :]:  # It was cut short, and would pass for an older version.
        raise Unsupported(DAMAGED)
    try:
        reader = PdfReader(io.BytesIO(data))
    except NotImplementedError:  # a certificate or a rights server holds the key
        raise Unsupported(ENCRYPTED if b"/Encrypt" in data else DAMAGED) from None
    if reader.is_encrypted and reader.decrypt("") == PasswordType.NOT_DECRYPTED:
        raise Unsupported(ENCRYPTED)
    return list(reader.pages)


@contextmanager
def _on_page(number: int, damaged: set[int]) -> Iterator[None]:
    """One bad page should not cost the reader all the others."""
    try:
        yield
    except (MemoryError, LimitReachedError, TooLarge):
        raise
    except Exception:
        damaged.add(number)


class _Streams:
    """Unpacks the streams that text is drawn from, once each, and bounds their sum."""

    def __init__(self) -> None:
        self._room = limits.DOCUMENT_UNPACKED_BYTES
        self._verdicts: dict[int, bool] = {}

    def are_sound(self, reference: Any) -> bool:
        """Whether those that this leads to are whole. All are unpacked, also after one that is not."""
        item = _resolved(reference)
        if isinstance(item, list):
            return False not in list(map(self.are_sound, item))
        if not isinstance(item, dict) or item.get("/Subtype") == "/Image":
            return True
        if id(item) not in self._verdicts:
            self._verdicts[id(item)] = True  # A form may lead back to itself.
            parts = [item.get(key) for key in _TEXT_KEYS + _FONT_FILE_KEYS]
            tables = (_resolved(item.get(key)) for key in _TABLE_KEYS)
            parts += [part for table in tables if isinstance(table, dict) for part in table.values()]
            self._verdicts[id(item)] = self._is_whole(item) & self.are_sound(parts)
        return self._verdicts[id(item)]

    def _is_whole(self, item: dict[str, Any]) -> bool:
        """Both libraries use what they can of a stream that is cut short or fails its checksum, so zlib is asked."""
        if not isinstance(item, StreamObject) or not (data := StreamObject.get_data(item)):
            return True
        filters, is_whole = _resolved(item.get("/Filter")) or [], True
        try:
            for name in map(_resolved, filters if isinstance(filters, list) else [filters]):
                if name in ("/FlateDecode", "/Fl"):
                    unpacker = zlib.decompressobj()
                    data = unpacker.decompress(data, limits.DOCUMENT_BYTES)
                    if unpacker.unconsumed_tail:
                        raise LimitReachedError
                    is_whole &= unpacker.eof
                else:
                    is_whole &= not name.startswith("/A") or data.rstrip().endswith(b">")  # Both ASCII forms end so.
                    step = StreamObject()
                    step[NameObject("/Filter")] = name
                    step.set_data(data)
                    data = decode_stream_data(step)
        except (zlib.error, ValueError, NotImplementedError, PdfReadError):
            return False
        self._room -= len(data)
        if self._room < 0:
            raise TooLarge(UNPACKS_TOO_FAR)
        return is_whole


def _resolved(reference: Any) -> Any:
    found = reference.get_object() if isinstance(reference, PdfObject) else reference
    return None if isinstance(found, NullObject) else found


def _page_text(page: PageObject, drawn: Any) -> str:
    notes: list[str] = []
    struck_boxes: list[Box] = []
    for item in page.annotations or ():
        with suppress(PyPdfError, AttributeError, KeyError, TypeError, ValueError):
            notes.extend(_annotation(item.get_object()))
            struck_boxes.extend(_struck_boxes(item.get_object()))
    text = clean(page_text(drawn, struck_boxes)).translate(_LIGATURES)
    found = [line.rstrip() for line in text.split("\n")]
    return "\n".join([*found, *_alt_texts(drawn), *notes]).strip("\n")


def _struck_boxes(annotation: Any) -> Iterator[Box]:
    if annotation.get("/Subtype") != "/StrikeOut":
        return
    numbers = [float(number) for number in annotation["/QuadPoints" if "/QuadPoints" in annotation else "/Rect"]]
    for at in range(0, len(numbers), 8):  # Each line of text has four corners.
        across, up = numbers[at : at + 8 : 2], numbers[at + 1 : at + 8 : 2]
        yield Box(min(across), min(up), max(across), max(up))


def _alt_texts(drawn: Any) -> list[str]:
    """A tagged PDF describes its pictures in a tree beside the page."""
    if not (tree := pdfium.FPDF_StructTree_GetForPage(drawn)):
        return []
    count = pdfium.FPDF_StructTree_CountChildren(tree)
    found = [text for at in range(count) for text in _figures(pdfium.FPDF_StructTree_GetChildAtIndex(tree, at))]
    pdfium.FPDF_StructTree_Close(tree)
    return list(filter(None, found))


def _figures(element: Any) -> Iterator[str]:
    if not element:
        return
    if _string(pdfium.FPDF_StructElement_GetType, element) in ("Figure", "Formula"):
        yield picture(_string(pdfium.FPDF_StructElement_GetAltText, element))
    for at in range(pdfium.FPDF_StructElement_CountChildren(element)):
        yield from _figures(pdfium.FPDF_StructElement_GetChildAtIndex(element, at))


def _string(getter: Any, element: Any) -> str:
    """PDFium first tells a string's size, and then fills a buffer with it."""
    buffer = ctypes.create_string_buffer(getter(element, None, 0))
    getter(element, buffer, len(buffer))
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0")


def _annotation(annotation: Any) -> Iterator[str]:
    """What was typed into a form or a comment is no part of the page's own text."""
    if annotation.get("/Subtype") == "/Widget":
        field = annotation if "/T" in annotation or "/Parent" not in annotation else annotation["/Parent"]
        if value := _field_value(annotation, field):
            yield f"[Field {field['/T']}: {one_line(value)}]"
    elif annotation.get("/Subtype") not in ("/Link", "/Popup") and "/Contents" in annotation:
        comment = annotation["/Contents"]
        if isinstance(comment, str) and comment.strip():
            yield f"[Comment: {one_line(comment)}]"


def _field_value(widget: Any, field: Any) -> str:
    value = field["/V"] if "/V" in field else ""  # noqa: SIM401 (`get` does not follow a reference.)
    is_button = field.get("/FT") == "/Btn" and not field.get("/Ff", 0) & _PUSH_BUTTON
    if is_button or (isinstance(value, NameObject) and "/AS" in widget):
        state = str(widget.get("/AS") or value or "/Off")
        return UNTICKED if state == "/Off" else f"{TICKED} {state.removeprefix('/')}"
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return value if isinstance(value, str) else ""
