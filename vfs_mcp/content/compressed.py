"""Packed files: which are archives, and reading gzip, bzip2, xz and zstd by position, in bounded memory."""

import re
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from .. import limits
from ..errors import TooLarge

Fetch = Callable[[int, int], bytes]  # gives the bytes from one position to another

# Archives are known by name. To look into the files above every missing path would cost a bucket several requests.
ZIP_ENDINGS = (
    "zip|jar|war|ear|aar|apk|aab|ipa|whl|egg|pyz|npz|nupkg|vsix|xpi|epub|cbz|kmz|docx|xlsx|xlsm|pptx|odt|ods|odp"
)
_TAR_ENDINGS = r"tar|tgz|tbz2?|txz|tzst|crate|gem|tar\.(?:gz|bz2|xz|zstd?)"
ARCHIVE_NAME = re.compile(rf"\.(?:{ZIP_ENDINGS}|{_TAR_ENDINGS})(?=/)", re.IGNORECASE)
ARCHIVE_HINT = "To list, read or search inside an archive, put a slash after its name."
_COMPRESSED_ENDING = re.compile(r"\.(?:gz|bz2|xz|zst)$", re.IGNORECASE)

_SIGNATURES = {
    "gzip": rb"\x1f\x8b\x08",
    "bzip2": rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # The second begins a frame of metadata.
}
_SIGNATURE = re.compile(b"|".join(b"(?P<%s>%s)" % (name.encode(), one) for name, one in _SIGNATURES.items()))
_STEP = 256 * limits.KIB  # what is unpacked at a time, and so the most that a damaged place can take with it
_FEED = 64 * limits.KIB  # A decompressor copies the input that it has not used, so it is given little at a time.


def has_archive_name(path: str) -> bool:
    """Whether it opens as a folder when a slash follows its name."""
    return ARCHIVE_NAME.search(path.rpartition("/")[2] + "/") is not None


def unpacked_name(path: str) -> str:
    return _COMPRESSED_ENDING.sub("", path)


def compression_of(head: bytes) -> str | None:
    found = _SIGNATURE.match(head)
    return found and found.lastgroup


class Unpacked:
    """The unpacked bytes of one file. The last few MiB are kept; going further back unpacks from the start again."""

    def __init__(self, kind: str, fetch: Fetch, check: Callable[[], None]) -> None:
        self.kind = kind
        self.size: int | None = None  # known once the end has been reached
        self.fault: str | None = None  # a sentence that says why the bytes end early, if they do
        self._fetch_packed, self._check = fetch, check
        self._restart()

    def fetch(self, start: int, end: int) -> bytes:
        if start < self._kept_from:
            self._restart()
        self._unpack_to(end, keep_from=start)
        return bytes(self._kept[start - self._kept_from : end - self._kept_from])

    def find_size(self) -> int:
        if self.size is None:
            self._unpack_to(sys.maxsize, keep_from=sys.maxsize)
        assert self.size is not None
        return self.size

    def _restart(self) -> None:
        self._pieces = self._unpack()
        self._kept, self._kept_from = bytearray(), 0

    def _unpack_to(self, end: int, keep_from: int) -> None:
        deadline = time.monotonic() + limits.UNPACK_SECONDS
        while (reached := self._kept_from + len(self._kept)) < end:
            self._check()
            if reached > limits.UNPACKED_BYTES or time.monotonic() > deadline:
                raise TooLarge(
                    f"This {self.kind} file unpacks to over {limits.in_words(reached)}, too much to go through. "
                    "Read its first lines, or ask the user to unpack it."
                )
            if (piece := next(self._pieces, None)) is None:
                self.size = reached
                return
            self._kept += piece
            spare = min(len(self._kept) - limits.UNPACKED_KEPT_BYTES, keep_from - self._kept_from)
            if spare > 0:
                del self._kept[:spare]
                self._kept_from += spare

    def _unpack(self) -> Iterator[bytes]:
        """A file may be several streams in a row, as `cat a.gz b.gz` makes. Zeros may pad them."""
        packed, data = self._packed_pieces(), b""
        while data or (data := next(packed, b"")):
            if not (data := data.lstrip(b"\0")):
                yield b""
                continue
            stream, error_class = decompressor_for(self.kind)
            while not stream.eof:
                is_starved = False
                if stream.needs_input and not data:
                    data = next(packed, b"")
                    is_starved = not data
                try:
                    piece, data = stream.decompress(data, _STEP), b""
                except error_class:
                    # A checksum can fail long after the damaged place, whose text has been given by then.
                    self.fault = f"This {self.kind} file is damaged, so its text may be garbled or end early."
                    return
                if is_starved and not piece and not stream.eof:
                    self.fault = f"This {self.kind} file is cut short, so the end of its text is missing."
                    return
                yield piece
            data = stream.unused_data

    def _packed_pieces(self) -> Iterator[bytes]:
        at, step = 0, limits.WHOLE_READ_BYTES
        while chunk := self._fetch_packed(at, at + step):
            at, step = at + len(chunk), limits.CHUNK_BYTES
            for start in range(0, len(chunk), _FEED):
                yield chunk[start : start + _FEED]


class _GzipDecompressor:
    """zlib's decompressor, with the interface that the other three share."""

    def __init__(self) -> None:
        self._inner = zlib.decompressobj(16 + zlib.MAX_WBITS)
        self.needs_input, self.eof, self.unused_data = True, False, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        inner = self._inner
        piece = inner.decompress(inner.unconsumed_tail + data, max_length)
        self.needs_input, self.eof, self.unused_data = not inner.unconsumed_tail, inner.eof, inner.unused_data
        return piece


def decompressor_for(kind: str) -> tuple[Any, type[Exception]]:
    """One for a single stream, and the error that it raises on damage."""
    if kind == "gzip":
        return _GzipDecompressor(), zlib.error
    if kind == "bzip2":
        import bz2

        return bz2.BZ2Decompressor(), OSError
    if kind == "xz":
        import lzma

        return lzma.LZMADecompressor(lzma.FORMAT_XZ, limits.UNPACKER_MEMORY_BYTES), lzma.LZMAError
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    return zstd.ZstdDecompressor(), zstd.ZstdError  # By default it refuses a window of over 128 MiB.
