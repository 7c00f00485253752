"""The files of a walk as the matcher wants them: valid UTF-8 with LF line ends, whatever was saved."""

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from .. import limits
from ..content.encoding import Encoding, by_bom, decoded, displayed, is_utf8
from ..content.kinds import kind_of
from ..content.source import Source
from ..errors import BadEncoding
from ..fs.entry import Entry
from ..fs.rooted import RootedFileSystem
from .blocks import with_lf
from .cache import ContentCache, Held
from .lasting import LastingTexts
from .walk import Walk

_WIDE_BOMS = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")


class NotText(NamedTuple):
    kind: str  # "document", "compressed" or "binary"
    version: Hashable | None
    head: bytes | None = None  # its first `CHUNK_BYTES`, if they have just been read


Content = bytes | Source | NotText  # A `Source` stands for a text that is too large to hold.
_Fresh = tuple[Hashable | None, Content | str | OSError, bool]  # like `Held`, with what the cache does not hold
_BINARY = NotText("binary", None)


def texts(
    walk: Walk, entries: list[Entry], cache: ContentCache, may_match: Callable[[bytes], bool], undecoded: bool = False
) -> Iterator[tuple[Entry, Content]]:
    """A batch of files with their content, less the texts that `may_match` rules out.

    `undecoded` says that `may_match` looks only for ASCII within a line. That has the same bytes in every encoding
    but UTF-16 and UTF-32, and with either line end, so only the files that pass it need decoding.
    """
    copies = _current_copies(walk, entries, cache)
    reads = _read_afresh(walk, [entry for entry, copy in zip(entries, copies, strict=True) if not copy], cache)
    for entry, copy in zip(entries, copies, strict=True):
        version, text, is_decoded = copy or next(reads)
        if not isinstance(text, bytes):
            if content := _BINARY if text == "binary" else _other_content(walk, entry, version, text):
                yield entry, content
        elif is_decoded:
            if may_match(text):
                yield entry, text
        elif not undecoded or may_match(text) or text.startswith(_WIDE_BOMS):
            text = searchable(text, walk.fs.default_encoding)
            cache.texts.keep(entry.path, version, text, is_decoded=True)
            if undecoded or may_match(text):
                yield entry, text


def large_source(
    fs: RootedFileSystem, entry: Entry, head: bytes, version: Hashable | None, cache: ContentCache
) -> Source:
    """A file whose first `CHUNK_BYTES` have been read."""
    now = entry if entry.size is not None and entry.version == version else fs.entry_or_none(entry.path)
    fetch = LastingTexts(fs, cache.file).fetcher(entry, version)
    return Source(head, (now and now.size) or 0, fetch, default=fs.default_encoding)


def searchable(data: bytes, default: Encoding | None = None) -> bytes:
    """A whole text file's bytes, decoded."""
    if not data.isascii() and (by_bom(data) or not is_utf8(data)):
        data = displayed(decoded(data, default)).encode()
    return with_lf(data)


def _current_copies(walk: Walk, entries: list[Entry], cache: ContentCache) -> list[Held | None]:
    """For each file, what the cache holds of it, if the store still has that version."""
    held = cache.texts.held.get
    copies = [held(entry.path) for entry in entries]
    versions = iter(walk.scan.versions([entry for entry, copy in zip(entries, copies, strict=True) if copy]))
    return [copy if copy and copy[0] == next(versions) else None for copy in copies]


def _read_afresh(walk: Walk, entries: list[Entry], cache: ContentCache) -> Iterator[_Fresh]:
    """Read each file, tell its kind, and cache it."""
    keep = cache.texts.keep
    for entry, read in zip(entries, LastingTexts(walk.fs, cache.file).read_many(walk.scan, entries), strict=True):
        if isinstance(read, OSError):
            yield None, read, False
            continue
        head, version = read
        if isinstance(head, str):  # The lasting cache knew that it is not text.
            keep(entry.path, version, head, False)
            yield version, head, False
        elif (kind := kind_of(head)) != "text":
            keep(entry.path, version, kind, False)
            yield version, NotText(kind, version, head) if kind in ("document", "compressed") else kind, False
        elif len(head) < limits.CHUNK_BYTES:
            keep(entry.path, version, head, False)
            yield version, head, False
        else:
            try:
                yield version, large_source(walk.fs, entry, head, version, cache), False
            except OSError as error:
                yield None, error, False


def _other_content(
    walk: Walk, entry: Entry, version: Hashable | None, found: str | Source | NotText | OSError
) -> Source | NotText | None:
    """For what is neither a small text nor binary. None means that it cannot be searched, as the walk is told."""
    if found == "unmarked_utf16":
        found = BadEncoding("This file looks like UTF-16 with no BOM. Read it with that as encoding.")
    if isinstance(found, OSError):
        walk.could_not_read(entry, found)
        return None
    return NotText(found, version) if isinstance(found, str) else found
