"""Reads a document, in a child process."""

import pkgutil
from collections.abc import Iterable

from vfs_mcp import limits
from vfs_mcp.errors import TooLarge, Unsupported

from . import refusals
from .layout import clean

_READERS = {"docx": "word:lines", "xlsx": "excel:lines", "pptx": "powerpoint:lines"}
_READERS |= {"odt": "open_document:text_lines", "ods": "open_document:spreadsheet_lines"}
_XML_NO_MEMORY = 1  # The XML parser reports it as a syntax error, with this code.


def text(data: bytes, kind: str) -> bytes:
    reader = pkgutil.resolve_name(f"{__package__}.{_READERS.get(kind, kind + ':lines')}")
    try:
        return _join(kind, reader(data))
    except (TooLarge, Unsupported):
        raise
    except Exception as error:  # Parsers raise anything at all on bad input.
        if not isinstance(error, MemoryError) and getattr(error, "code", None) != _XML_NO_MEMORY:
            raise refusals.damaged(kind) from None
    # Out here the traceback is gone, and with it what filled the memory.
    raise refusals.too_large(kind, f"needs more than {limits.in_words(limits.CHILD_MEMORY_BYTES)} of memory to read")


def _join(kind: str, lines: Iterable[str]) -> bytes:
    joined = bytearray()
    for line in lines:
        if line or joined:
            joined += clean(line).encode() + b"\n"
        if len(joined) > limits.DOCUMENT_TEXT_BYTES:
            raise refusals.too_large(kind, f"holds more than {limits.in_words(limits.DOCUMENT_TEXT_BYTES)} of text")
    return bytes(joined)
