"""The text of documents and compressed files, for a search that asks for it."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from .. import limits
from ..content import documents
from ..content.documents import ReaderCrashed
from ..content.encoding import displayed
from ..content.kinds import open_compressed
from ..content.source import Source
from ..errors import Cancelled, TooLarge, Unavailable, Unsupported
from ..fs.confinement import ResolvedPath
from ..fs.entry import Entry
from ..fs.rooted import RootedFileSystem
from ..progress import CallProgress
from .blocks import with_lf
from .cache import ContentCache
from .cache_file import Key
from .contents import Content, NotText, large_source
from .lasting import LastingTexts, is_same_version

_FILES_AHEAD = 16  # taken from the walk while the first of them is still being parsed
_NO_READER = "This kind of document has no reader. read_content says what it is."

Result = Content | OSError


class Extractor:
    """Parses documents side by side, and gives them back in order. Closing it stops the work that is still going on.

    `is_alone` says that the search has only one file, which may then take as long as in a read.
    """

    def __init__(self, fs: RootedFileSystem, cache: ContentCache, progress: CallProgress, is_alone: bool) -> None:
        self._fs, self._cache, self._progress, self._is_alone = fs, cache, progress, is_alone
        self._lasting = LastingTexts(fs, cache.file)
        self._pool = ThreadPoolExecutor(limits.CHILD_PROCESSES // 2, "extract")
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._is_closed = True
        self._pool.shutdown(cancel_futures=True)

    def extracted(self, files: Iterable[tuple[Entry, Content]]) -> Iterator[tuple[Entry, Result]]:
        """The same files, with text or an error in place of each document and compressed file."""
        waiting: deque[tuple[Entry, Result | Future[Result]]] = deque()
        for entry, content in files:
            waiting.append((entry, self._begin(entry, content)))
            while waiting and (len(waiting) > _FILES_AHEAD or not isinstance(waiting[0][1], Future)):
                yield self._finish(*waiting.popleft())
        while waiting:
            yield self._finish(*waiting.popleft())

    def _begin(self, entry: Entry, content: Content) -> Result | Future[Result]:
        if not isinstance(content, NotText) or content.kind in ("table", "binary"):
            return content
        held = documents.texts.get((self._cache.identity, entry.path, content.version))
        if held is not None and self._is_usable(held):
            return _as_result(held)
        is_document = content.kind == "document"
        key = self._lasting.extracted_key(entry, content.version, _if_whole(content.head) if is_document else None)
        if (kept := self._lasting.get(key)) is not None and self._is_usable(kept):
            return self._keep(entry, content, kept)
        return self._pool.submit(self._document, entry, content) if is_document else content

    def _is_usable(self, known: bytes | str) -> bool:
        """A file that is searched alone gets another try after a failure."""
        return isinstance(known, bytes) or not self._is_alone

    def _finish(self, entry: Entry, work: Result | Future[Result]) -> tuple[Entry, Result]:
        """A compressed file is opened only now, since each holds several MiB while it is open."""
        try:
            if isinstance(work, Future):
                result = work.result()
            elif isinstance(work, NotText) and work.kind == "compressed":
                result = self._compressed(entry, work)
            else:
                return entry, work
        except OSError as error:
            result = error
        self._progress.advance(1)
        return entry, result

    def _document(self, entry: Entry, file: NotText) -> Result:
        data, is_current = self._whole(entry, file)
        file = file if is_current else file._replace(version=None)
        key = self._lasting.extracted_key(entry, file.version, data)
        if (kept := self._lasting.get(key)) is not None and self._is_usable(kept):
            return self._keep(entry, file, kept)
        seconds = limits.DOCUMENT_SECONDS if self._is_alone else limits.SEARCHED_DOCUMENT_SECONDS
        try:
            found = documents.extract(data, self._check, seconds)
        except Unavailable as error:  # This is about the parser, and must not pass for a store that is down.
            return Unsupported(str(error))
        except (TooLarge, ReaderCrashed) as error:  # Another run may have more time or memory.
            return self._keep(entry, file, str(error))
        except Unsupported as error:
            return self._keep(entry, file, str(error), key)
        return self._keep(entry, file, with_lf(found.text.encode("utf-8", "replace")) if found else _NO_READER, key)

    def _whole(self, entry: Entry, file: NotText) -> tuple[bytes, bool]:
        """A document's bytes, and whether they are still of the version that the walk saw."""
        if (data := _if_whole(file.head)) is not None:
            return data, True
        data, now = self._read_head(entry)
        if (now.size or 0) > limits.DOCUMENT_BYTES:
            raise TooLarge(f"This document is over {limits.in_words(limits.DOCUMENT_BYTES)}. Ask the user to split it.")
        return _if_whole(data) or b"".join(self._fs.chunks(now)), is_same_version(file.version, now)

    def _compressed(self, entry: Entry, file: NotText) -> Result:
        if (head := file.head) is None:
            head, now = self._read_head(entry)
            file = file if is_same_version(file.version, now) else file._replace(version=None)
        is_small = len(head) < limits.CHUNK_BYTES
        packed = Source.of_bytes(head) if is_small else large_source(self._fs, entry, head, file.version, self._cache)
        source = open_compressed(head, packed.fetch, self._progress.check, self._fs.default_encoding)
        if source is None:
            return NotText("binary", file.version)
        data = source.fetch(source.start, limits.CHUNK_BYTES)
        if source.size > limits.CHUNK_BYTES or source.fault:
            return source
        text = with_lf(displayed(source.decode(data, final=True)).encode())
        return self._keep(entry, file, text, self._lasting.extracted_key(entry, file.version))

    def _read_head(self, entry: Entry) -> tuple[bytes, Entry]:
        return self._fs.read(ResolvedPath(entry.path, entry.path), limits.CHUNK_BYTES)

    def _keep(self, entry: Entry, file: NotText, outcome: bytes | str, key: Key | None = None) -> Result:
        """Remember the text, or the reason why there is none. With a key, later runs will know it too."""
        if file.version is not None:
            documents.texts.put((self._cache.identity, entry.path, file.version), outcome)
        self._lasting.put(key, outcome)
        return _as_result(outcome)

    def _check(self) -> None:
        if self._is_closed:
            raise Cancelled
        self._progress.check()


def _if_whole(head: bytes | None) -> bytes | None:
    return head if head is not None and len(head) < limits.CHUNK_BYTES else None


def _as_result(outcome: bytes | str) -> Result:
    return outcome if isinstance(outcome, bytes) else Unsupported(outcome)
