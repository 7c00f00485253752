"""The only filesystem that DuckDB has. Each of its reads is a question to the server."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.spec import AbstractBufferedFile

from .. import child_process, limits
from ..content.compressed import Unpacked, compression_of
from ..content.encoding import Encoding, by_bom, detect, is_binary, is_utf8, unmarked_utf16
from ..content.source import Source
from ..errors import BadEncoding, TooLarge, Unsupported, VfsError


class Files(AbstractFileSystem):
    protocol = "vfs"
    cachable = False

    def __init__(self, default: Encoding | None, thorough: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.thorough = thorough  # Encodings and types are told from whole files, not from their starts.
        self.notes: list[str] = []
        self.error: VfsError | None = None  # DuckDB keeps only the text of an error.
        self._default = default
        self._converted: dict[str, Callable[[bytes], bytes]] = {}
        self._known, self.as_utf8 = cache(self._ask), lru_cache(1)(self._convert)

    def glob(self, path: str, maxdepth: int | None = None, **kwargs: Any) -> Any:
        return self._known("glob", path)

    def info(self, path: str, **kwargs: Any) -> dict[str, Any]:
        size = len(self.as_utf8(path)) if path in self._converted else self._known("size", path)
        return {"name": path, "type": "file", "size": size}

    def modified(self, path: str) -> Any:
        return datetime.now(UTC)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path

    def _open(self, path: str, *args: Any, **kwargs: Any) -> Any:
        if path in self._converted:
            return io.BytesIO(self.as_utf8(path))
        return AbstractBufferedFile(self, path, cache_type="none")  # type: ignore[no-untyped-call]

    def cat_file(self, path: str, start: Any = 0, end: Any = None, **kwargs: Any) -> bytes:
        pieces = []
        while start < end and (piece := self._ask("read", path, start, end)):
            pieces.append(piece)
            start += len(piece)
        return b"".join(pieces)

    def as_text(self, url: str) -> str:
        """From now on DuckDB sees this file as plain UTF-8 with no BOM. The result is its first lines."""
        size = self._known("size", url)
        head = self.cat_file(url, 0, min(size, limits.TABLE_SAMPLE_BYTES))
        is_plain = is_utf8(_whole_lines(head)) and not (compression_of(head) or is_binary(head) or by_bom(head))
        if not is_plain or (self.thorough and size <= limits.TABLE_CONVERTED_BYTES):
            self._converted.setdefault(url, bytes)
            head = self.as_utf8(url)[: limits.TABLE_SAMPLE_BYTES]
        return _whole_lines(head).decode()

    def samples_of(self, urls: list[str]) -> dict[str, str]:
        """The first lines of files that DuckDB is to decode by itself, as far as we can decode them too."""
        apart, samples = Files(self._default, thorough=False), {}
        for url in urls:
            with suppress(TooLarge, Unsupported, BadEncoding):
                samples[url] = apart.as_text(url)
        return samples

    def rewrite(self, url: str, change: Callable[[bytes], bytes]) -> None:
        """From now on DuckDB sees this file's text with this change."""
        self._converted[url] = change
        self.as_utf8.cache_clear()

    def pieces_of(self, url: str) -> Iterator[bytes]:
        """The whole file. Each piece begins with the end of the one before, so that no short match is cut in two."""
        with self._open(url) as file:
            piece = b""
            while more := file.read(limits.CHUNK_BYTES):
                yield (piece := piece[-limits.SNIFF_BYTES :] + more)

    def end_of(self, url: str) -> str:
        with self._open(url) as file:
            file.seek(max(self.info(url)["size"] - limits.SNIFF_BYTES, 0))
            return str(file.read(), errors="replace")

    def _convert(self, url: str) -> bytes:
        most, size = limits.TABLE_CONVERTED_BYTES, self._known("size", url)
        data = self.cat_file(url, 0, size) if size <= most else b""
        if kind := compression_of(data):
            unpacked = Unpacked(kind, Source.of_bytes(data).fetch, lambda: None)
            data = unpacked.fetch(0, most + 1)
            if unpacked.fault:
                raise Unsupported(f"'{url}': {unpacked.fault} Get a fresh copy.")
        if size > most or len(data) > most:
            raise TooLarge(
                f"'{url}' must be unpacked or decoded, and is over {limits.in_words(most)}. "
                "Read it with read_csv or read_json, and name its compression or encoding."
            )
        codec = unmarked_utf16(data) if is_binary(data) else None
        if is_binary(data) and not codec:
            raise Unsupported(f"'{url}' is not text. Only CSV, TSV, JSON and Parquet can be queried; try read_content.")
        encoding = Encoding(codec) if codec else detect(data, self._default)
        if encoding.guessed:
            self.notes.append(f"'{url}' was read as {encoding.label}, which is a guess.")
        try:
            data = self._converted[url](encoding.decode_file(data).encode())
        except UnicodeEncodeError:
            raise BadEncoding(f"'{url}' has bytes that are not {encoding.label}. Save it as UTF-8.") from None
        # DuckDB takes only one kind of line end in a file.
        return data if data.count(b"\r\n") == data.count(b"\n") else data.replace(b"\r\n", b"\n")

    def _ask(self, *question: object) -> Any:
        answer = child_process.ask_server(json.dumps(question).encode())
        if isinstance(answer, VfsError):
            self.error = answer
            raise answer
        return answer


def _whole_lines(head: bytes) -> bytes:
    return head if len(head) < limits.TABLE_SAMPLE_BYTES else head[: max(map(head.rfind, b"\r\n")) + 1]
