"""The one matcher behind search, replace and regex edits: RE2 on UTF-8 bytes whose lines end in LF."""

import copy
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import re2

from .. import limits
from ..content.compressed import unpacked_name
from ..errors import InvalidArgument, TooLarge
from ..outline import language_of
from . import regex_syntax
from .prefilter import prefilter

Spans = Sequence[tuple[int, int]]  # the match, then its groups; (-1, -1) for one that took no part
_SLASHED = re.compile(r"/(.+)/([gimsu]+)", re.DOTALL)
_WITH_DOLLAR = ("JavaScript", "TypeScript", "TSX", "Java")
_WITH_HYPHEN = ("YAML", "JSON", "TOML")
_OTHER_ENDINGS_WITH_HYPHEN = ("ini", "cfg", "css", "scss", "sass", "less", "html", "htm", "xhtml", "json5", "jsonl")


def without_slashes(regex: str) -> tuple[str, bool]:
    """The pattern of `/pattern/flags` and whether it ignores case. `/admin/` and `/api/sums` are plain patterns."""
    found = _SLASHED.fullmatch(regex)
    if found and len(set(found[2])) == len(found[2]):
        return found[1], "i" in found[2]
    return regex, False


class Pattern:
    def __init__(
        self, text: str, *, literal: bool, ignore_case: bool = False, whole_word: bool = False, one_line: bool = False
    ) -> None:
        if literal:
            syntax = regex_syntax.Syntax(regex_syntax.escape(text), (text,), False, False)
        else:
            syntax = regex_syntax.read(text)
        options = re2.Options()
        options.log_errors = False
        options.never_nl = one_line
        options.case_sensitive = not ignore_case
        options.max_mem = 32 * limits.MIB
        self._word_before = whole_word or syntax.word_before
        self._word_after = whole_word or syntax.word_after
        self._whole_word, self._joiner = whole_word, ""
        self._one_line = one_line
        self._at_very_end = not literal and r"\z" in text
        self._regexp = _compile(syntax.regex, text, options)
        if not literal:
            _check_size(syntax.regex, text, options)
        if self._word_after:
            self._regexp = _compile(f"({syntax.regex})(?:$|[^{regex_syntax.WORD}])", text, options)
        self._before_no_joiner = cache(
            lambda joiner: _compile(f"({syntax.regex})(?:$|[^{joiner}{regex_syntax.WORD}])", text, options)
        )
        self.may_match = prefilter(syntax.required, ignore_case)

    def in_file(self, path: str, start: bytes = b"") -> "Pattern":
        """The same pattern, whose whole words are those of this file's language."""
        if not self._whole_word:
            return self
        other = copy.copy(self)
        other._joiner = joiner_of(path, start)
        return other

    def group_number(self, name: str) -> int | None:
        """The number of the group that has this name or number, if there is one. The whole match is 0."""
        added = int(self._word_after)  # the group that was put round the pattern
        if name.isascii() and name.isdecimal():
            return int(name) if int(name) <= self._regexp.groups - added else None
        number: int | None = self._regexp.groupindex.get(name.encode())
        return number and number - added

    def search(self, data: bytes, at: int = 0) -> Spans | None:
        while at <= len(data) and (found := self._regexp.search(data, at)):
            spans: Spans = [found.span(group) for group in range(self._word_after, self._regexp.groups + 1)]
            start = spans[0][0]
            if start == len(data) and data[-1:] in (b"\n", b"") and (self._one_line or not self._at_very_end):
                return None  # no line begins after the last line end
            if start < len(data) and data[start] & 0xC0 == 0x80:  # an empty match inside a character
                at = start + 1
            elif self._word_before and _ends_in_word(data, start):
                at = _after_word(data, start)
            elif whole := self._whole_name(data, spans) if self._joiner else spans:
                return whole
            else:
                at = _after_word(data, start)
        return None

    def _whole_name(self, data: bytes, spans: Spans) -> Spans | None:
        """The match, unless it is only a part of a name. Another choice of the regex may then take in all of it."""
        start, end = spans[0]
        if joins_at(data, start - 1, self._joiner):
            return None
        if not joins_at(data, end, self._joiner):
            return spans
        found = self._before_no_joiner(self._joiner).match(data, start)
        return found and [found.span(group) for group in range(1, self._regexp.groups + 1)]

    def places(self, data: bytes) -> Iterator[tuple[int, int]]:
        """The bytes of every match that does not overlap an earlier one."""
        at = 0
        while spans := self.search(data, at):
            start, end = spans[0]
            yield start, end
            at = end + (start == end)

    def all_in(
        self, text: str, check: Callable[[], None], begin: int = 0
    ) -> Iterator[tuple[int, int, list[memoryview]]]:
        """Every match that does not overlap an earlier one: its place in the text, and the bytes of each group."""
        data = text.encode("utf-8", "surrogatepass")
        view, characters, last_end = memoryview(data), begin, -1
        at = done = len(text[:begin].encode("utf-8", "surrogatepass"))
        while spans := self.search(data, at):
            check()
            start, end = spans[0]
            at = end + (start == end)
            if start == end == last_end:  # as sed has it, no empty match right after a match
                continue
            first = characters + len(decoded(view[done:start]))
            characters = first + len(decoded(view[start:end]))
            done = last_end = end
            yield first, characters, [view[low:high] for low, high in spans]


def _compile(regex: str, given: str, options: re2.Options) -> re2._Regexp:
    try:
        compiled: re2._Regexp = re2.compile(b"(?m)" + regex.encode(), options)
    except re2.error as error:
        why = error.args[0].decode("utf-8", "replace") if isinstance(error.args[0], bytes) else str(error)
        if "too large" in why:
            raise _too_complex() from None
        raise InvalidArgument(
            f"'{given[:100]}' is not a valid regex: {why.partition(': ')[0]}. "
            "Escape special characters with a backslash, or match it as literal text."
        ) from None
    return compiled


def _check_size(regex: str, given: str, options: re2.Options) -> None:
    """Only repetition makes a program outgrow its pattern. Unicode classes are big but cheap, so count each as one."""
    if "{" in given:
        plain = re.sub(r"\\\\|\\[pP](?:\{[^}]*\}|.)", "a", regex)
        try:
            size = _compile(plain, given, options).programsize
        except InvalidArgument:
            return
        if size > limits.REGEX_PROGRAM + 2 * len(given):
            raise _too_complex()


def _too_complex() -> TooLarge:
    return TooLarge("This pattern is too complex to run in good time. Shorten it, or use smaller {n} counts.")


def decoded(data: memoryview) -> str:
    return str(data, "utf-8", "surrogatepass")


def _is_word(char: str) -> bool:
    return char == "_" or unicodedata.category(char)[0] in "LMN"


def _ends_in_word(data: bytes, at: int) -> bool:
    return at > 0 and _is_word(data[max(at - 4, 0) : at].decode("utf-8", "replace")[-1])


def _after_word(data: bytes, at: int) -> int:
    """The next place that has no word character just before it."""
    while at < len(data):
        width = 1 + (data[at] >= 0xC0) + (data[at] >= 0xE0) + (data[at] >= 0xF0)
        char, at = data[at : at + width].decode("utf-8", "replace")[0], at + width
        if not _is_word(char):
            return at
    return at + 1


def joiner_of(path: str, start: bytes = b"") -> str:
    """`$`, `-` or nothing. `start` is the file's first bytes, which may name a script's interpreter."""
    path = unpacked_name(path.lower())
    language = language_of(path, start)
    if language in _WITH_DOLLAR or path.endswith(".vue"):
        return "$"
    _, dot, ending = path.rpartition(".")
    return "-" if language in _WITH_HYPHEN or (dot and ending in _OTHER_ENDINGS_WITH_HYPHEN) else ""


def joins_at(data: bytes, at: int, joiner: str) -> bool:
    """Whether the byte at this place is the joiner, as a part of a name. A `-` is one only between two letters."""
    if at < 0 or data[at : at + 1] != joiner.encode():
        return False
    before, after = (part.decode("utf-8", "replace") for part in (data[max(at - 4, 0) : at], data[at + 1 : at + 5]))
    return joiner == "$" or (before[-1:].isalpha() and after[:1].isalpha())
