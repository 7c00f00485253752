"""Read the members of a zip, or of a tar, plain or compressed."""

import copy
import io
import os
import stat
import struct
import tarfile
import tempfile
import time
import weakref
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, Any, cast

from ... import limits
from ...content.compressed import Unpacked, compression_of, decompressor_for
from ...content.encoding import MULTIBYTE, guess, is_utf8
from ...errors import TooLarge
from ...fs.entry import Entry, Kind
from .source import ArchiveFile, ranges_of

_BLOCK = 256 * limits.KIB
_BLOCKS_KEPT = 16
_METHODS = {12: "bzip2", 93: "zstd", 95: "xz"}
_LZMA_HEADER = struct.Struct("<4xBI")
_MADE_ON_UNIX = 3
_STANDARD_CODEC = "cp437"  # of names that are not marked as UTF-8
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_UTC_FIELD = 0x5455
_FEED = 64 * limits.KIB
_PAUSED_MEMBERS = 4
_HEADER_BYTES = 1 * limits.MIB  # of one member; its name and attributes take a few hundred
_MAGIC_AT, _PREFIX_AT = 257, 345  # in a header
_GNU_FOLDER = b"D"  # a folder's type in an incremental archive


class RangeFile(io.RawIOBase):
    """A file object for `zipfile` and `tarfile`. They read as much as a header asks for, so `most` bounds each read."""

    def __init__(self, file: ArchiveFile, most: int) -> None:
        self.most = most
        self._file, self._at = file, 0
        # Small reads are served from whole blocks, since each read of a remote file is a request.
        self._block = lru_cache(_BLOCKS_KEPT)(lambda start: file.read(start, min(start + _BLOCK, file.size)))

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._file.size)[whence])
        return self._at

    def read(self, size: int = -1) -> bytes:
        end = self._file.size if size < 0 else min(self._at + size, self._file.size)
        if end - self._at > self.most:
            raise index_too_large(self._file.name)
        data = self.range(self._at, end)
        self._at += len(data)
        return data

    def range(self, start: int, end: int) -> bytes:
        end = min(end, self._file.size)
        if end - start > _BLOCK:
            return self._file.read(start, end)
        blocks = range(start - start % _BLOCK, end, _BLOCK) if start < end else ()
        return b"".join(self._block(at)[max(start - at, 0) : end - at] for at in blocks)


class BadMember(Exception):
    """A member's bytes cannot be had. The message is the end of a sentence that begins with "it"."""


def plain_name(name: str) -> str:
    while name.startswith("./"):
        name = name[2:]
    return name.removesuffix("/")


def index_too_large(name: str) -> TooLarge:
    return TooLarge(
        f"'{name}' has over {limits.ARCHIVE_MEMBERS:,} members, or over {limits.in_words(limits.ARCHIVE_INDEX_BYTES)} "
        "of names and headers, so it cannot be opened as a folder. Ask the user to unpack it."
    )


class ZipReader:
    def __init__(self, file: ArchiveFile) -> None:
        self._file = RangeFile(file, limits.ARCHIVE_INDEX_BYTES)
        self._zip = zipfile.ZipFile(self._file)
        # A member that was read in part stays open, or each further range would unpack all that lies before it.
        # With it are its position and the bytes just before that, since the next page begins a little way back.
        self._paused: dict[zipfile.ZipInfo, tuple[IO[bytes], int, bytes]] = {}

    def members(self) -> Iterator[Entry]:
        members = self._zip.infolist()
        codec = _codec_of_names([name for member in members if (name := _unmarked_name(member))])
        return (_zip_entry(member, _name(member, codec)) for member in members)

    def read(self, member: zipfile.ZipInfo, start: int, end: int) -> bytes:
        """The range is at most one chunk. zipfile checks the checksum before it gives a member's last byte."""
        stream, at, kept = self._paused.pop(member, (None, 0, b""))
        if stream is None or start < at - len(kept):
            stream, at, kept = self._open(member), 0, b""
        if member.compress_type == zipfile.ZIP_STORED and start > at:
            self._open(member)  # This leaves the file at the member's first byte.
            return self._file.range(self._file.tell() + start, self._file.tell() + min(end, member.compress_size))
        while at < end and (data := stream.read(min(end - at, limits.CHUNK_BYTES))):
            at, kept = at + len(data), kept[-limits.CHUNK_BYTES :] + data
        if member.file_size > limits.WHOLE_READ_BYTES:
            self._paused[member] = stream, at, kept
            if len(self._paused) > _PAUSED_MEMBERS:
                del self._paused[next(iter(self._paused))]
        return kept[len(kept) - (at - start) :][: end - start]

    def link_target(self, member: zipfile.ZipInfo) -> str:
        return self.read(member, 0, min(member.file_size, limits.PATH_BYTES)).decode("utf-8", "surrogateescape")

    def _open(self, member: zipfile.ZipInfo) -> IO[bytes]:
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise BadMember("is encrypted")
        if member.file_size == 0 and member.CRC:
            raise BadMember("is damaged")
        if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            return self._zip.open(member)
        packed = _as_stored(member, member.compress_size)
        del packed.CRC  # The checksum is of the unpacked bytes.
        unpacker: Any = _Unpacker(self._zip.open(packed), member.compress_type)
        return cast(IO[bytes], zipfile.ZipExtFile(unpacker, "r", _as_stored(member, member.file_size)))


def _as_stored(member: zipfile.ZipInfo, size: int) -> zipfile.ZipInfo:
    stored = copy.copy(member)
    stored.compress_type, stored.compress_size, stored.file_size = zipfile.ZIP_STORED, size, size
    return stored


class _Unpacker:
    """For the methods that zipfile lacks, or would unpack with no bound on memory."""

    def __init__(self, packed: IO[bytes], method: int) -> None:
        self._packed = packed
        if method in _METHODS:
            self._stream, self._error_class = decompressor_for(_METHODS[method])
        elif method == zipfile.ZIP_LZMA:
            self._stream, self._error_class = _lzma_decompressor(packed.read(_LZMA_HEADER.size))
        else:
            raise BadMember(f"is packed by a method that this server lacks (number {method})")

    def read(self, size: int) -> bytes:
        while not self._stream.eof:
            is_hungry = self._stream.needs_input
            data = self._packed.read(_FEED) if is_hungry else b""
            try:
                piece: bytes = self._stream.decompress(data, size)
            except self._error_class:
                raise BadMember("is damaged") from None
            if piece or (is_hungry and not data):
                return piece
        return b""


def _lzma_decompressor(header: bytes) -> tuple[Any, type[Exception]]:
    import lzma

    packed, dictionary = _LZMA_HEADER.unpack(header)
    if dictionary > limits.UNPACKER_MEMORY_BYTES:
        raise BadMember("needs too much memory")
    options = {"dict_size": dictionary, "lc": packed % 9, "lp": packed // 9 % 5, "pb": packed // 45}
    try:
        return lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA1, **options}]), lzma.LZMAError
    except lzma.LZMAError:
        raise BadMember("is damaged") from None


def _zip_entry(member: zipfile.ZipInfo, name: str) -> Entry:
    mode = member.external_attr >> 16 if member.create_system == _MADE_ON_UNIX else 0
    kind: Kind = "link" if stat.S_ISLNK(mode) else "file"
    if name.endswith("/"):
        kind = "directory"
    return Entry(
        name, kind, member.file_size, member.CRC, _time(member), mode=stat.S_IMODE(mode) or None, native=member
    )


def _time(member: zipfile.ZipInfo) -> float | None:
    """A zip's own times are local, in a zone that it does not name. Many tools add the time in UTC."""
    at = 0
    while at + 9 <= len(member.extra):
        field, size, flags, seconds = struct.unpack_from("<HHBI", member.extra, at)
        if field == _UTC_FIELD and size >= 5 and flags & 1:
            return int(seconds)
        at += 4 + size
    return time.mktime((*member.date_time, 0, 0, -1)) if 1 <= member.date_time[1] <= 12 else None


def _name(member: zipfile.ZipInfo, codec: str) -> str:
    """macOS and Linux tools write UTF-8 without saying so, and some Windows tools separate names by backslashes."""
    name = member.filename
    if unmarked := _unmarked_name(member):
        name = unmarked.decode("utf-8" if is_utf8(unmarked) else codec)
    return name if member.create_system == _MADE_ON_UNIX else name.replace("\\", "/")


def _unmarked_name(member: zipfile.ZipInfo) -> bytes | None:
    """The bytes of a name that goes beyond ASCII, if the zip does not say what encoding they have."""
    stored = member.orig_filename
    if member.flag_bits & _UTF8_FLAG or stored.isascii():
        return None
    # From Python 3.12, `filename` comes from an extra field with the name in Unicode, if there is one.
    has_unicode_field = member.filename != stored.replace(os.sep, "/")
    return None if has_unicode_field else stored.encode(_STANDARD_CODEC)


def _codec_of_names(names: list[bytes]) -> str:
    """Windows writes names in its own language's code page."""
    data = b"".join(name + b"\n" for name in names if not is_utf8(name))
    return (data and guess(data, (_STANDARD_CODEC, "cp866", *MULTIBYTE))) or _STANDARD_CODEC


class TarReader:
    def __init__(self, file: ArchiveFile) -> None:
        self._name, self._file = file.name, RangeFile(file, _HEADER_BYTES)
        head = self._file.range(0, tarfile.BLOCKSIZE)
        if not head.startswith(b"ustar", _MAGIC_AT) and (compression := compression_of(head)):
            # A compressed stream can only go back by starting again, which would make a search quadratic.
            copy = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, copy.close)  # A reader that is dropped from a cache may still be in use.
            size = _unpack(file.name, Unpacked(compression, self._file.range, lambda: None), copy)
            self._file = RangeFile(file._replace(size=size, read=ranges_of(copy)), _HEADER_BYTES)
        self._tar = tarfile.TarFile(fileobj=self._file, encoding="utf-8")

    def members(self) -> Iterator[Entry]:
        files: dict[str, Entry] = {}
        size = 0
        for member in self._tar:
            size += len(member.linkname) + len(member.uname + member.gname) + 64 * len(member.sparse or ())
            if size > limits.ARCHIVE_INDEX_BYTES or len(self._tar.pax_headers) > _HEADER_BYTES // limits.KIB:
                raise index_too_large(self._name)
            member.pax_headers, member.name = {}, self._name_of(member)
            first = files.get(plain_name(member.linkname)) if member.islnk() else None
            entry = first._replace(path=member.name) if first else _tar_entry(member)
            if entry.kind != "directory":
                files[plain_name(member.name)] = entry
            yield entry
        # tarfile takes a damaged header for the end, which would hide the members after it.
        if self._file.range(self._tar.offset, self._tar.offset + tarfile.BLOCKSIZE).strip(b"\0"):
            raise tarfile.ReadError
        self._file.most = limits.ARCHIVE_INDEX_BYTES  # The reads that follow are of members, a chunk at a time.

    def read(self, member: tarfile.TarInfo, start: int, end: int) -> bytes:
        file = self._tar.extractfile(member)
        assert file is not None
        file.seek(start)
        return file.read(end - start)

    def link_target(self, member: tarfile.TarInfo) -> str:
        return member.linkname

    def _name_of(self, member: tarfile.TarInfo) -> str:
        """Where other formats keep the start of a long name, `tar -g` keeps a time, which tarfile puts in the name."""
        header = self._file.range(member.offset_data - tarfile.BLOCKSIZE, member.offset_data)
        time = header[_PREFIX_AT:].partition(b"\0")[0] if header.startswith(tarfile.GNU_MAGIC, _MAGIC_AT) else b""
        return member.name.removeprefix(f"{time.decode()}/") if time.isdigit() else member.name


def _tar_entry(member: tarfile.TarInfo) -> Entry:
    kind: Kind = "other"
    if member.isreg():
        kind = "file"
    elif member.isdir() or member.type == _GNU_FOLDER:
        kind = "directory"
    elif member.issym():
        kind = "link"
    if member.size < 0:
        raise tarfile.ReadError
    mtime = member.mtime if 0 <= member.mtime < 2**35 else None
    mode = stat.S_IMODE(member.mode & 0o7777)
    return Entry(
        member.name, kind, member.size, member.offset, mtime, mode=mode, uid=member.uid, gid=member.gid, native=member
    )


def _unpack(name: str, unpacked: Unpacked, copy: IO[bytes]) -> int:
    """Give the unpacked size. Long runs of zeros become holes, which take no room."""
    size = 0
    while data := unpacked.fetch(size, size + limits.CHUNK_BYTES):
        size += len(data)
        if size > limits.ARCHIVE_SCRATCH_BYTES:
            raise TooLarge(
                f"'{name}' unpacks to over {limits.in_words(limits.ARCHIVE_SCRATCH_BYTES)}, so it cannot be "
                "opened as a folder. Ask the user to decompress it."
            )
        if data != bytes(len(data)):
            copy.write(data)
        copy.seek(size)
    if unpacked.fault:
        raise tarfile.ReadError
    copy.truncate(size)
    return size
