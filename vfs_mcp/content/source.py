"""Find lines in a file of any size by byte position, in constant memory. A line ends at LF or CRLF, nowhere else."""

import codecs
import sys
from collections.abc import Iterator

from .. import limits
from .compressed import Fetch, Unpacked
from .encoding import UTF8, Encoding, by_bom, detect_unmarked, is_utf8

_TAIL_STEP = 64 * limits.KIB


class Source:
    """A file's text behind a function that fetches byte ranges. `head` is its first bytes, fetched already.

    Without `encoding` or a BOM, the encoding is UTF-8 until the first bytes outside ASCII are decoded. Those decide it.
    """

    def __init__(
        self, head: bytes, size: int, fetch: Fetch, encoding: Encoding | None = None, default: Encoding | None = None
    ) -> None:
        self.size = size
        self._head, self._fetch, self._default = head, fetch, default
        known = encoding or by_bom(head)
        self._is_decided = known is not None
        self.encoding = known or UTF8
        self.start = len(self.encoding.bom)
        if self.is_whole and not self._is_decided:
            self._is_decided, self.encoding = True, UTF8 if head.isascii() else detect_unmarked([head], default)

    @classmethod
    def of_text(cls, text: str) -> "Source":
        return cls.of_bytes(text.encode("utf-8", "replace"))

    @classmethod
    def of_bytes(cls, data: bytes) -> "Source":
        return cls(data, len(data), lambda start, end: b"", UTF8)

    @property
    def is_whole(self) -> bool:
        """Whether all of it is in memory."""
        return len(self._head) >= self.size

    @property
    def fault(self) -> str | None:
        """Why the text ends early, if it is known to."""
        return None

    def fetch(self, start: int, end: int) -> bytes:
        end, held = min(end, self.size), len(self._head)
        if end <= held or start >= end:
            return self._head[start:end]
        return self._head[start:] + self._fetch(max(start, held), end)

    def chunks(self, start: int, end: int) -> Iterator[tuple[int, bytes]]:
        """Each with its position."""
        while start < min(end, self.size):
            yield start, self.fetch(start, min(start + limits.CHUNK_BYTES, end))
            start += limits.CHUNK_BYTES

    def decode(self, data: bytes, final: bool) -> str:
        """Decode bytes that begin on a character. Unless they are `final`, they may end inside one."""
        if not self._is_decided and not data.isascii():
            self._decide(data if final else _without_cut_character(data))
        return self.encoding.decode(data, final)

    def shifted_text(self, position: int, data: bytes) -> list[str]:
        """For an encoding with shifts: what each byte of `data`, which lies at `position`, adds to the text."""
        decoder = codecs.getincrementaldecoder(self.encoding.codec)("replace")
        try:
            for _, chunk in self.chunks(0, position):
                decoder.decode(chunk)
            last = self.size - position - 1
            return [decoder.decode(data[at : at + 1], at == last) for at in range(len(data))]
        except UnicodeError:
            raise self.encoding.mismatch() from None

    def line_start(self, number: int) -> int:
        """Where a line begins, counting from 1; the size if there are fewer."""
        left = number - 1
        if not left:
            return self.start
        for at, chunk in self.chunks(self.start, self.size):
            marks = self.encoding.newline_map(chunk)
            if (count := marks.count(b"\n")) >= left:
                return at + (len(marks) - len(marks.split(b"\n", left)[-1])) * self.encoding.unit
            left -= count
        return self.size

    def tail_start(self, lines: int) -> int:
        """Where the last `lines` lines begin. It reads backwards from the end."""
        if not lines:
            return self.size
        unit, step, end = self.encoding.unit, _TAIL_STEP, self._last_unit()
        while end > self.start:
            at = max(self.start, end - step)
            marks = self.encoding.newline_map(self.fetch(at, end))
            if (count := marks.count(b"\n")) >= lines:
                return at + (len(marks.rsplit(b"\n", lines)[0]) + 1) * unit
            lines, end, step = lines - count, at, min(step * 4, limits.CHUNK_BYTES)
        return self.start

    def line_number(self, position: int) -> int:
        if position <= len(self._head) and self.encoding.unit == 1:
            return 1 + self._head.count(b"\n", self.start, position)
        return 1 + sum(self.encoding.newline_map(chunk).count(b"\n") for _, chunk in self.chunks(self.start, position))

    def total_lines(self) -> int:
        return self.line_number(self._last_unit()) if self.size > self.start else 0

    def _last_unit(self) -> int:
        """Where to stop looking for line ends, since a final newline begins no line."""
        unit = self.encoding.unit
        return self.size - ((self.size - self.start) % unit or unit)

    def _decide(self, part: bytes) -> None:
        """The start of the file has a say too, so that all pages agree even where one alone would be unclear."""
        if part.isascii():
            return
        self._is_decided = True
        if detect_unmarked([self._as_sample(self._head), part], self._default) != UTF8:
            start = self._as_sample(b"".join(chunk for _, chunk in self.chunks(0, limits.GUESS_BYTES)))
            self.encoding = detect_unmarked([start], self._default)
            if self.encoding == UTF8 and len(start) < self.size and is_utf8(start):
                self.encoding = detect_unmarked([start, part], self._default)

    def _as_sample(self, start: bytes) -> bytes:
        return start if len(start) >= self.size else _without_cut_character(start) + b"\n"


class UnpackedSource(Source):
    """A compressed file's text. Its size counts as endless until the end is reached."""

    def __init__(self, unpacked: Unpacked, head: bytes, encoding: Encoding | None, default: Encoding | None) -> None:
        self._unpacked = unpacked
        size = sys.maxsize if unpacked.size is None else unpacked.size
        super().__init__(head, size, self._fetch_unpacked, encoding, default)

    @property
    def fault(self) -> str | None:
        return self._unpacked.fault

    def _fetch_unpacked(self, start: int, end: int) -> bytes:
        data = self._unpacked.fetch(start, end + 1)  # The extra byte shows whether this is the end.
        if self._unpacked.size is not None:
            self.size = self._unpacked.size
        return data[: end - start]

    def _last_unit(self) -> int:
        self.size = self._unpacked.find_size()
        return super()._last_unit()


def _without_cut_character(data: bytes) -> bytes:
    """Bytes that end inside a character of UTF-8 must not count against that encoding."""
    return data[: len(UTF8.encode(UTF8.decode(data[-3:], final=False))) + max(len(data) - 3, 0)]
