"""Reads a document's zip within the limits, and follows the relationships between its parts."""

import io
import posixpath
import re
import zipfile
from collections.abc import Callable
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring

from vfs_mcp import limits
from vfs_mcp.errors import TooLarge, Unsupported

from . import DAMAGED, ENCRYPTED, UNPACKS_TOO_FAR

OOXML = "http://schemas.openxmlformats.org"
R = f"{{{OOXML}/officeDocument/2006/relationships}}"
TRUE = ("1", "true")
_STRICT_NAMESPACE = re.compile(rb'(?<==")http://purl\.oclc\.org/ooxml/(\w+)/')


class Archive:
    """Names match in any letter case and with either kind of slash, as they do in Office."""

    def __init__(self, data: bytes) -> None:
        # Members are counted by signature, since zipfile builds an object for each before it can be asked.
        if data.count(b"PK\x01\x02") > limits.DOCUMENT_PARTS:
            raise TooLarge(f"has more than {limits.DOCUMENT_PARTS:,} parts")
        self.cells_at: Callable[[str], list[dict[int, str]]] = lambda _: []  # A workbook may set it, for charts.
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        self._members = {_key(member.filename): member for member in self._zip.infolist()}
        self._room = limits.DOCUMENT_UNPACKED_BYTES
        if sum(member.file_size for member in self._members.values()) > self._room:
            raise TooLarge(UNPACKS_TOO_FAR)

    def __contains__(self, name: str) -> bool:
        return _key(name) in self._members

    def read(self, name: str) -> bytes:
        """A member that is missing is empty."""
        if not (member := self._members.get(_key(name))):
            return b""
        if member.flag_bits & 1:
            raise Unsupported(ENCRYPTED)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Unsupported(DAMAGED)  # Office writes no other, and zipfile unpacks them without a bound.
        member.file_size = self._room + limits.CHUNK_BYTES * 2  # The declared size may lie, so count what comes out.
        chunks = []
        with self._zip.open(member) as stream:
            while chunk := stream.read(limits.CHUNK_BYTES):
                self._room -= len(chunk)
                if self._room < 0:
                    raise TooLarge(UNPACKS_TOO_FAR)
                chunks.append(chunk)
        return b"".join(chunks)


class Part:
    """One member of an Office zip. Others are found through its relationships, never by their usual names."""

    def __init__(self, archive: Archive, name: str) -> None:
        self.archive, self.name = archive, name
        self.targets: dict[str, str] = {}  # The parts that its relationships lead to, by their ids.
        self._kinds: dict[str, str] = {}  # The last word of each one's type, in lower case.
        folder, own_name = posixpath.split(name)
        listing = posixpath.join(folder, "_rels", f"{own_name}.rels")
        for link in fromstring(archive.read(listing)) if listing in archive else ():
            target = posixpath.normpath(posixpath.join("/", folder, link.get("Target", "").replace("\\", "/")))
            if link.get("TargetMode") != "External" and target in archive:
                self.targets[key := link.get("Id", "")] = target
                self._kinds[key] = link.get("Type", "").rpartition("/")[2].lower()

    def read_xml(self) -> bytes:
        """The part's XML, with the namespaces of Strict files made the usual ones."""
        return _STRICT_NAMESPACE.sub(rb"http://schemas.openxmlformats.org/\1/2006/", self.archive.read(self.name))

    def root(self) -> Element:
        return fromstring(self.read_xml())

    def by_id(self, key: str) -> "Part":
        return Part(self.archive, self.targets[key])

    def related(self, kind: str) -> list["Part"]:
        return [self.by_id(key) for key, found in self._kinds.items() if found == kind.lower()]

    def related_root(self, kind: str) -> Element:
        """The XML of the first related part of this kind, or an empty element."""
        return next((part.root() for part in self.related(kind)), Element(kind))


def main_part(data: bytes) -> Part:
    return Part(Archive(data), "").related("officeDocument")[0]


def _key(name: str) -> str:
    return unquote(name).replace("\\", "/").lstrip("/").lower()
