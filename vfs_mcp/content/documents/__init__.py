"""PDFs, Office files and notebooks as text. Every start imports this module, so a reader is imported at first use.

A reader yields a file's lines. It refuses with a clause, such as "is encrypted", and `as_text` names the kind of file.
"""

import pkgutil
from collections.abc import Callable
from typing import NamedTuple

from vfs_mcp import limits
from vfs_mcp.errors import TooLarge, Unsupported
from vfs_mcp.recent import Recent

from .layout import clean
from .sniff import OLE, has_ole_stream, kind_of, may_be_document

__all__ = ["REVISION", "Extracted", "extract", "kind_of", "may_be_document", "notebook_text", "page_picture", "texts"]

REVISION = 5  # Raise it when a document's text changes, so that text which an older reader cached is not served.
DAMAGED = "is damaged or incomplete. Get or export a fresh copy."
ENCRYPTED = "is encrypted. Save a copy without the password, and read that."
TEXT_FREE = "has no text: it is blank, scanned or all pictures. Export it as PDF to see it."
UNPACKS_TOO_FAR = f"unpacks to more than {limits.in_words(limits.DOCUMENT_UNPACKED_BYTES)}"

_XML_NO_MEMORY = 1  # The XML parser reports it as a syntax error, with this code.
_FORMATS = {  # what each kind is called, and its reader
    "pdf": ("PDF", "pdf:lines"),
    "docx": ("Word document", "word:lines"),
    "xlsx": ("Excel workbook", "excel:lines"),
    "xls": ("Excel workbook", "xls:lines"),
    "xlsb": ("Excel workbook", "xlsb:lines"),
    "ods": ("OpenDocument spreadsheet", "open_document:spreadsheet_lines"),
    "odt": ("OpenDocument text", "open_document:text_lines"),
    "pptx": ("PowerPoint presentation", "powerpoint:lines"),
    "notebook": ("notebook", "notebook:lines"),
}

# Extracted text, as UTF-8 since one emoji makes a `str` four bytes a character. A `str` says why a file has none.
texts: Recent[bytes | str] = Recent(limits.EXTRACTED_CACHE_BYTES, len)


class Extracted(NamedTuple):
    kind: str
    text: str


class ReaderCrashed(Unsupported):
    """Unlike other refusals, this one may not come again: the machine may only have been short of memory."""


def extract(data: bytes, check: Callable[[], None], seconds: float | None = None) -> Extracted | None:
    """A document's text, or None for any other file. `check` is called while waiting; if it raises, the work stops."""
    kind = kind_of(data)
    # Office encrypts by wrapping the zip in an OLE container, as .doc, .msi and others also are.
    if kind is None and data.startswith(OLE) and has_ole_stream(data, "EncryptedPackage"):
        raise Unsupported(f"This Office document {ENCRYPTED}")
    return Extracted(kind, text) if kind and (text := _text(kind, data, check, seconds)) else None


def notebook_text(data: bytes, check: Callable[[], None] = lambda: None) -> str | None:
    """A Jupyter notebook's cells and short text outputs, or None for any other file."""
    from . import notebook

    if not notebook.is_evident(data):
        return None
    if len(data) <= limits.NOTEBOOK_IN_PROCESS_BYTES:
        return as_text(data, "notebook").decode() or None
    return _text("notebook", data, check) or None


def page_picture(data: bytes, number: int, check: Callable[[], None]) -> bytes:
    """A PDF's page as a PNG. Pages count from 1."""
    return _in_child(f"{__name__}.pdf:page_picture", "pdf", data, number, check)


def as_text(data: bytes, kind: str) -> bytes:
    """The child's side of reading a document."""
    noun, reader = _FORMATS[kind]
    lines, joined = pkgutil.resolve_name(f"{__name__}.{reader}"), bytearray()
    try:
        for line in lines(data):
            if line or joined:
                joined += clean(line).encode() + b"\n"
            if len(joined) > limits.DOCUMENT_TEXT_BYTES:
                raise TooLarge(f"holds more than {limits.in_words(limits.DOCUMENT_TEXT_BYTES)} of text")
        return bytes(joined)
    except TooLarge as clause:
        raise _too_large(kind, str(clause)) from None
    except Unsupported as clause:
        raise Unsupported(f"This {noun} {clause}") from None
    except Exception as error:  # Parsers raise anything at all on bad input.
        if not isinstance(error, MemoryError) and getattr(error, "code", None) != _XML_NO_MEMORY:
            raise Unsupported(f"This {noun} {DAMAGED}") from None
    # Out here the traceback is gone, and with it what filled the memory.
    raise _too_large(kind, f"needs more than {limits.in_words(limits.CHILD_MEMORY_BYTES)} of memory to read")


def _text(kind: str, data: bytes, check: Callable[[], None], seconds: float | None = None) -> str:
    """It is empty where a closer look shows that the file is not of this kind."""
    import hashlib

    key = hashlib.sha256(data).digest()
    if not isinstance(text := texts.get(key), bytes):
        texts.put(key, text := _in_child(f"{__name__}:as_text", kind, data, kind, check, seconds))
    return text.decode()


def _in_child(
    job: str, kind: str, data: bytes, argument: object, check: Callable[[], None], seconds: float | None = None
) -> bytes:
    from vfs_mcp import child_process

    if len(data) > limits.DOCUMENT_BYTES:
        raise _too_large(kind, f"is larger than {limits.in_words(limits.DOCUMENT_BYTES)}")
    seconds = seconds or limits.DOCUMENT_SECONDS
    try:
        return child_process.run(job, data, argument, seconds=seconds, check=check)
    except child_process.Stalled:
        raise _too_large(kind, f"takes more than {seconds:g} s to read") from None
    except child_process.Crashed:
        raise ReaderCrashed(
            f"This {_FORMATS[kind][0]} crashed its reader: it is damaged, or needs more memory than there is. "
            "Export a fresh or smaller copy."
        ) from None


def _too_large(kind: str, clause: str) -> TooLarge:
    return TooLarge(f"This {_FORMATS[kind][0]} {clause}. Split it, or export the part you need as text.")
