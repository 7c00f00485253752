"""Which encoding a text file has, and decoding that can be reversed byte for byte.

A file has its BOM's encoding, then UTF-8 if it is valid, then the operator's, and otherwise a guess.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .. import limits
from ..errors import BadEncoding, InvalidArgument

BASE64 = "base64"
MULTIBYTE = ("cp932", "euc_jp", "euc_jis_2004", "gbk", "gb18030", "cp950", "big5hkscs", "cp949")

# Python's table has holes at five bytes; Windows and browsers map each to the control character of that number.
_WINDOWS = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))
_TO_WINDOWS = codecs.charmap_build(_WINDOWS)
_UNITS = {"utf-16": 2, "utf-32": 4}
_SURROGATE = re.compile("[\ud800-\udfff]")
# Japanese codecs turn these into \ and ~. Each has a wide form that is safe.
_WRITTEN_AS_ASCII = {"¥": "￥", "‾": "￣"}
_ASCII = bytes(range(128))
_CLEAR_EVIDENCE_BYTES = 8  # outside ASCII; fewer can be valid UTF-8 by chance
_OUTSIDE_ASCII = re.compile(rb"[\x80-\xff]+")
# East Asian text always has these. Without them, the detector may take the "öl" of "Köln" for a Chinese character.
_CLOSE_TOGETHER = re.compile(rb"[\x80-\xff].?[\x80-\xff]")
_LEAD_IN = 100  # bytes of a long line that are kept before its first one outside ASCII
_UTF16 = ("utf-16-le", "utf-16-be")
_SINGLE_BYTE = (
    *("cp1252", "cp1250", "iso8859-2", "cp1254", "cp1257"),
    *("cp1251", "koi8-r", "koi8-u", "cp866", "iso8859-5"),
    *("cp1253", "iso8859-7", "cp1255", "cp1256", "cp874"),
)


class Encoding(NamedTuple):
    codec: str
    bom: bytes = b""
    guessed: bool = False
    rival: str | None = None  # the file's own encoding, where that is clearly not the one that the caller named

    @property
    def label(self) -> str:
        """The name that replies use. It is also accepted as an argument."""
        if self.bom == codecs.BOM_UTF8:
            return "utf-8-bom"
        return re.sub(r"^cp(?=125\d)", "windows-", self.codec)

    @property
    def unit(self) -> int:
        """Bytes in one code unit."""
        return _UNITS.get(self.codec[:6], 1)

    @property
    def has_shifts(self) -> bool:
        """Whether what a byte means depends on an escape sequence that came earlier."""
        return self.codec.startswith(("iso2022", "hz"))

    def decode(self, data: bytes, final: bool = True) -> str:
        """Text that encodes back to the same length. Stray bytes become surrogates: show it through `displayed`."""
        if self.codec == "cp1252":
            return codecs.charmap_decode(data, "strict", _WINDOWS)[0]
        errors = "surrogateescape" if self.unit == 1 else "replace"
        try:
            if final:
                return data.decode(self.codec, errors)
            return codecs.getincrementaldecoder(self.codec)(errors).decode(data)
        except UnicodeError:
            raise self.mismatch() from None

    def mismatch(self) -> BadEncoding:
        return BadEncoding(f"This file is not {self.label}. Pass its real encoding, or none.")

    def encode(self, text: str) -> bytes:
        try:
            if self.codec == "cp1252":
                return codecs.charmap_encode(text, "strict", _TO_WINDOWS)[0]
            return text.encode(self.codec, "surrogateescape" if self.unit == 1 else "surrogatepass")
        except UnicodeEncodeError as error:
            name = f"{self.label} (a guess)" if self.guessed else self.label
            raise BadEncoding(
                f"The encoding {name} cannot hold {text[error.start]!r}. Leave that character out, or convert the "
                "file: write all of it with write_content and encoding 'utf-8'."
            ) from None

    def decode_file(self, data: bytes) -> str:
        """A whole file's text, without its BOM."""
        return self.decode(data[len(self.bom) :])

    def decode_exactly(self, data: bytes) -> str:
        """A whole file's text for an edit, which must be able to put every other byte back."""
        body = data[len(self.bom) :]
        try:
            text = self.decode(body) if self.unit == 1 else body.decode(self.codec, "surrogatepass")
            if self.codec in ("utf-8", "cp1252") or self.encode_like(text, data) == data:
                return text
        except (UnicodeError, BadEncoding):
            pass
        raise BadEncoding(f"This file is not valid {self.label}, so an edit would damage it. Pass its real encoding.")

    def encode_like(self, text: str, original: bytes) -> bytes:
        """A whole file's bytes. A character that has two codes, as hundreds do in cp932, keeps the original's."""
        codes = self._unusual_codes(original) if self.codec in MULTIBYTE else {}
        if not codes:
            return self.bom + self.encode(text)
        # A character that the file holds under both codes gets them back in the same order.
        mixed = {char: iter(used) for char, used in codes.items() if len(set(used)) > 1}
        for char in mixed:
            if text.count(char) not in (0, len(codes[char])):
                raise self._two_codes(char)
        pieces = re.split(f"([{re.escape(''.join(codes))}])", text)
        data = b"".join(
            next(mixed[piece]) if piece in mixed else codes[piece][0] if piece in codes else self.encode(piece)
            for piece in pieces
        )
        if mixed and self._recodes_a_line(original, data):
            raise self._two_codes(next(iter(mixed)))
        return data

    def check_safe_to_write(self, new: str, old: str) -> None:
        """Raise if `new` would read back as other text, or mix two encodings in a file that now holds `old`."""
        for char, wide in _WRITTEN_AS_ASCII.items():
            if char in new and (read_back := self.decode(self.encode(char))) != char and read_back.isascii():
                raise BadEncoding(
                    f"{self.label} would store '{char}' as '{read_back}'. Write that, or the wide '{wide}'."
                )
        if not (self.guessed or self.rival) or new.isascii():
            return
        added = min((char for char in set(new).difference(old) if not char.isascii()), default=None)
        if added and self.guessed:
            raise BadEncoding(
                f"This file's encoding is a guess, and a wrong one would garble the new {added!r}. If the file reads "
                f"right, pass encoding '{self.label}'. If not, pass its real encoding."
            )
        if added:
            raise BadEncoding(
                f"This file looks like {self.rival}, and adding {self.label} would mix the two. Leave encoding out, or "
                "convert the file: write all of it with write_content."
            )

    def newline_map(self, data: bytes) -> bytes:
        """One byte for each code unit, which is LF exactly where the unit is."""
        unit = self.unit
        if unit == 1:
            return data
        count = len(data) // unit
        low_byte = 0 if self.codec.endswith("le") else unit - 1
        # Each unit's other bytes become 0xFF unless they are zero, and are then laid over its low byte.
        merged = 0
        for index in range(unit):
            column = data[index : count * unit : unit]
            merged |= int.from_bytes(column if index == low_byte else column.translate(b"\0" + b"\xff" * 255))
        return merged.to_bytes(count)

    def _unusual_codes(self, data: bytes) -> dict[str, list[bytes]]:
        """For each character that the file holds under a code that Python would not write, its codes in order."""
        if self.encode(self.decode(data)) == data:
            return {}
        lines = data.split(b"\n")
        odd_lines = (line for line in lines if self.encode(self.decode(line)) != line)
        codes: dict[str, list[bytes]] = {
            char: [] for line in odd_lines for char, code in self._characters(line) if code != self.encode(char)
        }
        for line in lines:
            if not codes.keys().isdisjoint(self.decode(line)):
                for char, code in self._characters(line):
                    if char in codes:
                        codes[char].append(code)
        return codes

    def _characters(self, line: bytes) -> Iterator[tuple[str, bytes]]:
        """Each character with its bytes."""
        end = 0
        for char in self.decode(line):
            start, end = end, end + len(self.encode(char))
            yield char, line[start:end]

    def _recodes_a_line(self, old: bytes, new: bytes) -> bool:
        """Whether some line has kept its text but not its bytes."""
        old_lines = set(old.split(b"\n"))
        old_texts = set(map(self.decode, old_lines))
        return any(line not in old_lines and self.decode(line) in old_texts for line in new.split(b"\n"))

    def _two_codes(self, char: str) -> BadEncoding:
        return BadEncoding(
            f"This file holds '{char}' under two {self.label} codes, and this change could swap them. Add, remove or "
            "move no such character, or write the whole file with write_content."
        )


UTF8 = Encoding("utf-8")
_MARKED = (
    Encoding("utf-8", codecs.BOM_UTF8),
    Encoding("utf-32-le", codecs.BOM_UTF32_LE),  # This comes before UTF-16, whose mark begins it.
    Encoding("utf-32-be", codecs.BOM_UTF32_BE),
    Encoding("utf-16-le", codecs.BOM_UTF16_LE),
    Encoding("utf-16-be", codecs.BOM_UTF16_BE),
)
_BOMS = tuple(encoding.bom for encoding in _MARKED)


def by_bom(head: bytes) -> Encoding | None:
    if not head.startswith(_BOMS):
        return None
    return next(one for one in _MARKED if head.startswith(one.bom))


def is_binary(head: bytes) -> bool:
    """Whether it has a NUL near its start, which is git's test, and no BOM to explain that."""
    return head.find(b"\0", 0, limits.SNIFF_BYTES) >= 0 and not head.startswith(_BOMS)


def named(name: str, head: bytes | None) -> Encoding:
    """The caller's choice. A file that starts with `head` keeps its BOM if that fits; None is for a fresh start."""
    try:
        codec = codecs.lookup("utf-8-sig" if name.lower() == "utf-8-bom" else name).name
        newline = "\n".encode(codec)
    except (LookupError, ValueError):
        codec, newline = "", b""
    family = codec.removesuffix("-sig")
    marked = by_bom(head or b"")
    if family and marked and marked.codec.startswith(family):
        return marked
    if codec in ("utf-8-sig", "utf-16", "utf-32"):
        usual = next(one for one in _MARKED if one.codec.startswith(family))
        return Encoding(usual.codec) if head else usual
    if (newline != b"\n" and Encoding(codec).unit == 1) or "escape" in codec or codec == "idna":
        raise InvalidArgument(f"'{name[:40]}' is not a usable encoding. Try utf-8, utf-16, windows-1252 or shift_jis.")
    return Encoding(codec)


def displayed(text: str) -> str:
    """Stray bytes as U+FFFD, one for one."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return _SURROGATE.sub("\ufffd", text)
    return text


def detect(data: bytes, default: Encoding | None = None) -> Encoding:
    """For a whole file. `default` is the operator's `--encoding`."""
    return by_bom(data) or detect_unmarked([data], default)


def decoded(data: bytes, default: Encoding | None = None) -> str:
    """A whole text file's text."""
    return detect(data, default).decode_file(data)


def detect_unmarked(chunks: Iterable[bytes], default: Encoding | None) -> Encoding:
    """For a file with no BOM. The chunks may stop before its end, but then only at the end of a line."""
    chunks = iter(chunks)
    decoder, seen = codecs.getincrementaldecoder("utf-8")(), bytearray()
    try:
        for chunk in chunks:
            if not chunk.isascii() or decoder.getstate()[0]:
                seen += chunk if len(seen) < limits.GUESS_BYTES else b""
                decoder.decode(chunk)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        while len(seen) < limits.GUESS_BYTES and (chunk := next(chunks, b"")):
            seen += chunk
    else:
        return UTF8
    sample = _lines_outside_ascii(seen)
    if default and _share_of_strays(default.decode(sample, final=False)) <= 1 / 4:
        return default
    if _is_utf8_with_strays(sample):
        return UTF8
    candidates = (*_SINGLE_BYTE, *MULTIBYTE) if _CLOSE_TOGETHER.search(sample) else _SINGLE_BYTE
    return Encoding(guess(sample, candidates) or "cp1252", guessed=True)


def guess(data: bytes, candidates: Iterable[str]) -> str | None:
    """The likeliest of these codecs, or None if the bytes are text in none of them."""
    import chardet  # It is slow to import, and most trees never need it.

    found = chardet.detect(data, include_encodings=candidates, compat_names=False, no_match_encoding=None)
    return found["encoding"] and codecs.lookup(found["encoding"]).name


def unmarked_utf16(head: bytes) -> str | None:
    """The codec of a file with NUL bytes, if it is UTF-16 with no BOM. Three NULs in a row rule out most binaries."""
    sample = head[: limits.DETECTOR_BYTES]
    if b"\0\0\0" in sample:
        return None
    possible = [codec for codec in _UTF16 if "\ufffd" not in Encoding(codec).decode(sample, final=False)]
    return guess(sample, possible) if possible else None


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def checked_against(asked: Encoding, data: bytes) -> Encoding:
    """The caller's choice for a change to part of a file. If the file clearly has another, that becomes its rival.

    Latin-1 is the usual way to work on any bytes, and Windows-1252 may be ASCII with a stray byte, so both pass.
    """
    if asked.unit > 1 or asked.codec == "iso8859-1" or len(data.translate(None, _ASCII)) < _CLEAR_EVIDENCE_BYTES:
        return asked
    found = detect(data)
    clashes = (asked.codec == "utf-8") != (found.codec == "utf-8") and found.codec != "cp1252"
    is_clear = found.codec != "utf-8" or is_utf8(data)
    return asked._replace(rival=found.label) if clashes and is_clear else asked


def default_encoding(name: str | None) -> Encoding | None:
    """The operator's `--encoding`. It must keep ASCII as it is, since a file that is all ASCII is read as UTF-8."""
    if not name:
        return None
    encoding, ascii_text = named(name, b"\n"), bytes(range(32, 127))
    if encoding.unit > 1 or encoding.codec.startswith("iso2022") or encoding.decode(ascii_text) != ascii_text.decode():
        raise InvalidArgument(f"--encoding must extend ASCII, as cp932 or cp1251 do, and '{name[:40]}' does not.")
    return encoding


def _lines_outside_ascii(data: bytearray) -> bytes:
    """The lines that can tell encodings apart, up to the size that the detector is given."""
    sample, end = bytearray(), 0
    while len(sample) < limits.DETECTOR_BYTES and (first := _OUTSIDE_ASCII.search(data, end)):
        earliest = max(end, first.start() - _LEAD_IN)
        start = max(earliest, data.rfind(b"\n", earliest, first.start()) + 1)
        end = data.find(b"\n", first.start()) + 1 or len(data)
        sample += data[start : min(end, start + limits.DETECTOR_BYTES)]
    return bytes(sample)


def _share_of_strays(text: str) -> float:
    """Of its characters outside ASCII. A stray byte decodes as a surrogate."""
    letters = [char for char in text if not char.isascii()]
    return sum("\udc80" <= char <= "\udcff" for char in letters) / (len(letters) or 1)


def _is_utf8_with_strays(sample: bytes) -> bool:
    """Legacy text has some characters that are valid UTF-8 by chance, but seldom half of them, or many whole words."""
    words = _OUTSIDE_ASCII.findall(sample)
    return _share_of_strays(UTF8.decode(sample)) <= 1 / 2 or sum(map(is_utf8, words)) >= len(words) / 4
