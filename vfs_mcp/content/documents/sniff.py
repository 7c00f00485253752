"""What kind of document some bytes are. This runs in the server, so it unpacks no more than a zip's list of types."""

import re
import zlib

from vfs_mcp import limits

OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_ZIP = b"PK\x03\x04"
_DIRECTORY_ENTRY = b"PK\x01\x02"
_BEFORE_PDF = b"\xef\xbb\xbf \t\r\n"
_OLE_ENTRY_BYTES = 128
_CONTENT_TYPES = "[content_types].xml"
_MAIN_TYPES = {
    "docx": rb"(?:wordprocessingml|ms-word)\.[a-z.]{1,40}\.main\+xml",
    "xlsx": rb"(?:spreadsheetml|ms-excel)\.[a-z.]{1,40}\.main\+xml",
    "xlsb": rb"ms-excel\.sheet\.binary\.macroenabled\.main",
    "pptx": rb"(?:presentationml|ms-powerpoint)\.[a-z.]{1,40}\.main\+xml",
}
_OPEN_DOCUMENT_TYPES = {
    "odt": b"application/vnd.oasis.opendocument.text",
    "ods": b"application/vnd.oasis.opendocument.spreadsheet",
}
_USUAL_PARTS = re.compile(
    r"(?P<xlsb>xl/workbook\d*\.bin)|(?:(?P<docx>word)|(?P<xlsx>xl)|(?P<pptx>ppt))/.*\.(?:xml|rels)"
)


def may_be_document(head: bytes) -> bool:
    """Whether a file that starts so is worth fetching whole for `extract`."""
    return head.startswith((_ZIP, OLE)) or _is_pdf(head)


def kind_of(data: bytes) -> str | None:
    """The kind's usual suffix, such as "pdf", or None. An encrypted Office file hides its kind, and gives None."""
    if data.startswith(_ZIP):
        return _zip_kind(data)
    if data.startswith(OLE):
        return "xls" if has_ole_stream(data, "Workbook") or has_ole_stream(data, "Book") else None
    return "pdf" if _is_pdf(data) else None


def has_ole_stream(data: bytes, name: str) -> bool:
    """Whether the container's directory has the name. Each of its entries starts with one."""
    for spelling in (name, name.upper(), name.lower()):
        encoded = f"{spelling}\0".encode("utf-16-le")
        if any(found.start() % _OLE_ENTRY_BYTES == 0 for found in re.finditer(re.escape(encoded), data)):
            return True
    return False


def _zip_kind(data: bytes) -> str | None:
    """A zip that is cut short may have lost its list of types, so there the names of its parts are enough."""
    listed = _listed_members(data)
    members = listed or _scanned_members(data)
    if "mimetype" in members:
        declared = _member_start(data, members["mimetype"])
        return next((kind for kind, name in _OPEN_DOCUMENT_TYPES.items() if declared.startswith(name)), None)
    if listed and _CONTENT_TYPES not in listed:
        return None
    kinds = [found.lastgroup for name in members if (found := _USUAL_PARTS.fullmatch(name))]
    if kinds or not listed:
        return "xlsb" if "xlsb" in kinds else next(iter(kinds), None)
    types = _member_start(data, listed[_CONTENT_TYPES]).lower()
    return next((kind for kind, pattern in _MAIN_TYPES.items() if re.search(pattern, types)), None)


def _member_start(data: bytes, at: int) -> bytes:
    """The first bytes of the member whose header is at this offset."""
    start = at + 30 + number_at(data, at + 26, 2) + number_at(data, at + 28, 2)
    if number_at(data, at + 8, 2) == 0:  # It is stored as it is.
        return data[start : start + min(number_at(data, at + 18, 4) or limits.SNIFF_BYTES, limits.WHOLE_READ_BYTES)]
    try:
        packed = data[start : start + limits.WHOLE_READ_BYTES]
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, limits.WHOLE_READ_BYTES)
    except zlib.error:
        return b""


def _is_pdf(data: bytes) -> bool:
    start = data[:64].lstrip(_BEFORE_PDF)
    if not start.startswith((b"%PDF-1.", b"%PDF-2.")):
        return False
    # Scanners sign the header line; prose that opens with the header has no objects.
    return start[8:9] in b"\r\n" or b" 0 obj" in data[: limits.SNIFF_BYTES]


def _listed_members(data: bytes) -> dict[str, int] | None:
    """Each member's offset by its name, or None where the zip's directory is missing or too long. This does not use
    zipfile, whose time and memory a crafted directory decides."""
    end = data.rfind(b"PK\x05\x06", -(0xFFFF + 22))
    if end < 0:
        return None
    at = number_at(data, end + 16, 4)
    if at == 0xFFFFFFFF:  # Zip64: the locator before the end points to a record that has the offset
        at = number_at(data, number_at(data, end - 12, 8) + 48, 8)
    members: dict[str, int] = {}
    for _ in range(limits.DOCUMENT_PARTS):
        if not data.startswith(_DIRECTORY_ENTRY, at):
            return members or None
        name, extra, comment = (number_at(data, at + field, 2) for field in (28, 30, 32))
        members[_name(data, at + 46, name)] = number_at(data, at + 42, 4)
        at += 46 + name + extra + comment
    return None


def _scanned_members(data: bytes) -> dict[str, int]:
    """The same from the members' own headers, which outlive a truncation."""
    members: dict[str, int] = {}
    at = 0
    for _ in range(limits.DOCUMENT_PARTS):
        packed, name, extra = number_at(data, at + 18, 4), number_at(data, at + 26, 2), number_at(data, at + 28, 2)
        members[_name(data, at + 30, name)] = at
        if (at := data.find(_ZIP, at + 30 + name + extra + (0 if packed == 0xFFFFFFFF else packed))) < 0:
            break
    return members


def number_at(data: bytes, at: int, size: int) -> int:
    return int.from_bytes(data[at : at + size], "little")


def _name(data: bytes, at: int, size: int) -> str:
    return data[at : at + min(size, 255)].decode("latin-1").replace("\\", "/").lstrip("/").lower()
