"""What kind of content a file has, and its text. Reading, search, comparison, edits and the history all ask here."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from .. import limits
from ..errors import BadEncoding, TooLarge, Unsupported
from . import documents
from .compressed import Fetch, Unpacked, compression_of
from .encoding import Encoding, checked_against, decoded, detect, is_binary, named, unmarked_utf16
from .source import Source, UnpackedSource

Kind = Literal["text", "document", "compressed", "table", "binary", "unmarked_utf16"]

_SIGNATURE_STARTS = frozenset(b"\x1fB\xfd(%PQRSTUVWXYZ[\\]^_\xd0\xef \t\r\n")  # of documents and compressed files
_DOCUMENT_NAME = re.compile(r"\.(pdf|od[pst]|(doc|ppt|xls)[mx]?|(dot|pot|pps|xlt)[mx]|xlsb)$", re.IGNORECASE)
TEXT_GOES_ELSEWHERE = 'Write the text under another name, or give write_content the bytes with encoding "base64".'


class Text(NamedTuple):
    text: str
    extracted: str | None = None  # the kind of document or compression that it came out of
    fault: str | None = None  # why it ends early, if it does


def kind_of(head: bytes) -> Kind:
    """By a file's first bytes, of which there should be at least `SNIFF_BYTES`. Its name never counts."""
    if head and head[0] in _SIGNATURE_STARTS:  # A search asks about every file, and most end at this test.
        if compression_of(head):
            return "compressed"
        if documents.may_be_document(head):
            # Most zips are not. An OLE container tells its kind only near its end, so every one counts.
            return "binary" if head.startswith(b"PK") and not documents.kind_of(head) else "document"
    if not is_binary(head):
        return "text"
    if head.startswith((b"PAR1", b"PARE", b"SQLite format 3\0")):
        return "table"
    return "unmarked_utf16" if unmarked_utf16(head) else "binary"


def plain_text(data: bytes, default: Encoding | None) -> str | None:
    """A whole file's text, or None unless it is a text file."""
    return decoded(data, default) if kind_of(data) == "text" else None


def any_text(data: bytes, default: Encoding | None, check: Callable[[], None]) -> Text | None:
    """A whole file's text, extracted if need be, or None if it is binary. This must never feed an edit."""
    kind = kind_of(data)
    if kind == "document":
        found = documents.extract(data, check)
        return found and Text(found.text, found.kind)
    if kind == "compressed":
        return _unpacked_text(data, default, check)
    return Text(decoded(data, default)) if kind == "text" else None


def open_compressed(
    head: bytes, fetch: Fetch, check: Callable[[], None], default: Encoding | None, asked: str | None = None
) -> UnpackedSource | None:
    """A compressed file's text, or None if what it holds is not text. `asked` is the caller's choice of encoding."""
    unpacked = Unpacked(compression_of(head) or "", fetch, check)
    start = unpacked.fetch(0, limits.WHOLE_READ_BYTES + 1)
    if unpacked.fault and not start:
        raise Unsupported(f"This {unpacked.kind} file is damaged or cut short before any text. Get a fresh copy.")
    if not asked and (kind := kind_of(start)) != "text":
        if kind == "unmarked_utf16":
            raise Unsupported(
                f"This {unpacked.kind} file seems to hold {unmarked_utf16(start)} text with no BOM. "
                "Read it with that as encoding."
            )
        return None
    return UnpackedSource(unpacked, start, named(asked, start) if asked else None, default)


def editable_encoding(name: str, data: bytes, asked: str | None, default: Encoding | None) -> Encoding:
    """The encoding to edit a file in. It raises if the file is not text."""
    kind = kind_of(data)
    if kind == "compressed":
        raise cannot_change_compressed(name, data)
    if kind == "document" and (format_name := documents.kind_of(data)):
        raise Unsupported(
            f"'{name}' is a {format_name} document: it can be read but not edited. Write a new file instead."
        )
    if asked:
        return checked_against(named(asked, data), data)
    if is_binary(data):
        codec = unmarked_utf16(data)
        advice = (
            f"It looks like {codec} with no BOM: pass that as encoding." if codec else "Use write_content with base64."
        )
        raise BadEncoding(f"'{name}' is binary (it has NUL bytes), so it cannot be edited as text. {advice}")
    return detect(data, default)


def encoding_in_folder(asked: str, head: bytes) -> Encoding | None:
    """A folder may mix encodings, so the caller's choice is only for files that do not show their own."""
    kind, encoding = kind_of(head), named(asked, b"\n")
    if kind == "unmarked_utf16" and encoding.unit > 1:
        return Encoding(unmarked_utf16(head) or encoding.codec)
    if kind != "text":
        return None
    if head.isascii() and encoding.unit == 1:
        return encoding
    whole_lines = head if len(head) < limits.CHUNK_BYTES else head[: head.rfind(b"\n") + 1]
    return detect(whole_lines, encoding if encoding.unit == 1 else None)


def check_name_suits_text(name: str, text: str) -> None:
    """Refuse text for a new file whose name promises a document. A PDF can be written as text."""
    promised = _DOCUMENT_NAME.search(name)
    if (
        promised
        and text
        and documents.kind_of(text[: limits.SNIFF_BYTES].encode(errors="replace")) != promised[1].lower()
    ):
        raise Unsupported(f"This text is not a {promised[0]} file, as '{name}' would promise. {TEXT_GOES_ELSEWHERE}")


def cannot_change_compressed(name: str, head: bytes) -> Unsupported:
    return Unsupported(
        f"'{name}' is compressed with {compression_of(head)}: its text can be read but not changed. "
        "Write a new, plain file instead."
    )


def _unpacked_text(data: bytes, default: Encoding | None, check: Callable[[], None]) -> Text | None:
    source = open_compressed(data, Source.of_bytes(data).fetch, check, default)
    if source is None:
        return None
    whole = source.fetch(0, limits.EDIT_BYTES + 1)
    if len(whole) > limits.EDIT_BYTES:
        raise TooLarge(f"This file unpacks to over {limits.in_words(limits.EDIT_BYTES)}. Search it, or read ranges.")
    return Text(decoded(whole, default), compression_of(data), source.fault)
