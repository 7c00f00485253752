"""Replace every occurrence of a text or a regex, and expand a regex's groups in a replacement."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..content.encoding import displayed
from ..errors import InvalidArgument
from .indentation import fitted_splice
from .notebooks import JsonText, searchable_texts, structure_of, texts_of
from .pattern import Pattern, decoded
from .splicing import Check, EditBuffer, Splice, check_size, flatten

_DOLLAR = re.compile(r"\$(\$|&|[0-9]+(?:[.,][0-9]+)*)")
_FOREIGN_GROUP = re.compile(r"\\\\|\$\$|\\(\d)|\\g<(\w{1,40})>|\$\{(\w{1,40})\}")
_ONE_END = r"(?:\\r[?+*]?(?:\\n\??|\$)?|\\n)"
_ANY_END = re.compile(rf"\(?{_ONE_END}(?:\|{_ONE_END})*\)?")  # a regex for one line end and nothing else
# The first alternative is the CR of a CRLF. The others pass over escapes and classes, which may hold a false one.
_REGEX_CRLF = re.compile(r"(\\r)(?=\\n(?![?*]))|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]")
_IN_JSON = "This was replaced in the notebook's JSON, escapes and all, and not in the text of its cells."

Choice = Callable[[int], bool]  # Whether to replace the match that begins at this byte of `Substitution.searched`.


class Replaced(NamedTuple):
    text: str
    occurrences: int
    warning: str = ""


class Template:
    """A regex's replacement. `$1`, `$&` and `$$` are as in JavaScript, but a group that it lacks is refused."""

    def __init__(self, text: str, pattern: Pattern) -> None:
        self._parts: list[str | int] = []  # plain text, and the numbers of groups
        for index, piece in enumerate(_DOLLAR.split(text)):
            self._parts += _dollar_parts(piece, pattern) if index % 2 else [piece]
        self.warning = self._foreign_group(text, pattern)

    def expand(self, groups: list[memoryview]) -> str:
        check_size(sum(len(part if isinstance(part, str) else groups[part]) for part in self._parts))
        return "".join(part if isinstance(part, str) else decoded(groups[part]) for part in self._parts)

    def _foreign_group(self, text: str, pattern: Pattern) -> str:
        """Other dialects spell a group in ways that are plain text here. Only one who also writes `$1` means that."""
        warning, uses_ours = "", any(isinstance(part, int) and part for part in self._parts)
        for found in _FOREIGN_GROUP.finditer(text):
            if found.lastindex and (number := pattern.group_number(found[found.lastindex])) is not None:
                ours = f"${number}" if number else "$&"
                if not uses_ours and found[0] not in (r"\0", "${0}"):  # These two are common in C and in shell scripts.
                    raise InvalidArgument(
                        f"{found[0]} is no group here: groups are $1, $2 and so on, so write {ours}. "
                        "If it is meant as plain text, write the regex's group as (?:...)."
                    )
                warning = warning or f"{found[0]} was written as plain text. For the group's text, write {ours}."
        return warning


def _dollar_parts(name: str, pattern: Pattern) -> list[str | int]:
    """What `name` means after a `$`."""
    if name in "$&":
        return ["$" if name == "$" else 0]
    for digits in (name[:2], name[0]):
        if number := pattern.group_number(digits):
            return [number, name[len(digits) :]]
    if len(name) > 1 and not pattern.group_number("1"):  # It is a price, such as $20 or $4.50.
        return ["$" + name]
    raise InvalidArgument(
        f"The regex has no group for ${name[:20]}. Groups are its round brackets, counted from $1, and $& is the whole "
        "match. For a plain dollar sign, write $$."
    )


class Substitution:
    """One operation of `replace_content`."""

    def __init__(self, search: str, replacement: str, *, use_regex: bool, ignore_case: bool, whole_word: bool) -> None:
        # A search for a line end alone, with a CR on either side, can only mean to convert line ends.
        if replacement == "\r\n" and (search == "\n" or (use_regex and search == r"\n")):
            search, use_regex = r"\r?\n", True
        is_regex_for_end = use_regex and r"\r" in search and _ANY_END.fullmatch(search) is not None
        self._converts_ends = search in ("\r", "\r\n") or is_regex_for_end
        if not self._converts_ends:
            search, replacement = flat_pattern(search, use_regex), flatten(replacement)
        self._search, self._replacement = search, replacement
        self._whole_word = whole_word
        self._plain = not (use_regex or ignore_case or whole_word)
        self._pattern = Pattern(search, literal=not use_regex, ignore_case=ignore_case, whole_word=whole_word)
        self._template = Template(replacement, self._pattern) if use_regex else None
        # Only text that spans lines can move one to another level. A regex says for itself where it begins.
        self._keeps_levels = not use_regex and bool(search.strip()) and "\n" in search + replacement

    def may_match(self, flat: bytes) -> bool:
        return self._converts_ends or self._is_in(flat) or any(map(self._is_in, searchable_texts(flat)))

    def apply(self, path: str, text: str, check: Check, is_named: bool = False, only: Choice | None = None) -> Replaced:
        """`is_named` says that the caller chose this very file, and not a folder that holds it."""
        pattern = self._pattern.in_file(path, text[:200].encode("utf-8", "replace"))
        if only or self._converts_ends or (texts := texts_of(text)) is None:
            return self._in_text(pattern, text, check, only)
        in_texts = self._in_notebook(pattern, text, texts, check)
        has_escaped_quote = is_named and '\\"' in self._replacement
        if self._whole_word or (in_texts.occurrences and not has_escaped_quote):
            return in_texts
        new, count, _ = self._in_text(pattern, text, check)
        if is_named and not in_texts.occurrences:
            means_json = True
        else:  # A replacement across a project must not reach a notebook's structure by accident.
            means_json = (has_escaped_quote or '"' in self._search) and structure_of(new) == structure_of(text)
        return Replaced(new, count, _IN_JSON) if count and means_json else in_texts

    def searched(self, text: str) -> bytes:
        return displayed(EditBuffer(text, keep_cr=self._converts_ends).own).encode()

    def _is_in(self, flat: bytes) -> bool:
        return self._pattern.may_match(flat) and self._pattern.search(flat) is not None

    def _in_notebook(self, pattern: Pattern, text: str, texts: list[JsonText], check: Check) -> Replaced:
        splices, total, size, warning = [], 0, 0, ""
        for one in texts:
            new, count, own_warning = self._in_text(pattern, one.source, check)
            total, size, warning = total + count, size + len(new), warning or own_warning
            check_size(size)
            if new != one.source:
                splices.append(one.with_source(new))
        return Replaced(EditBuffer(text).apply(splices), total, warning)

    def _in_text(self, pattern: Pattern, text: str, check: Check, only: Choice | None = None) -> Replaced:
        within_a_line = not {"\r", "\n"} & {*self._search, *self._replacement}
        is_plain = self._plain and not (self._keeps_levels or only)
        if is_plain and (self._converts_ends or within_a_line or "\r" not in text):
            count = text.count(self._search)
            check_size(len(text) + count * (len(self._replacement) - len(self._search)))
            return Replaced(text.replace(self._search, self._replacement), count)
        buffer = EditBuffer(text, keep_cr=self._converts_ends)
        count, warning = 0, ""

        def splices() -> Iterator[Splice]:
            nonlocal count, warning
            byte = counted = 0
            for start, end, groups in pattern.all_in(buffer.own, check):
                if only:
                    byte, counted = byte + len(buffer.own[counted:start].encode("utf-8", "surrogatepass")), start
                    if not only(byte):
                        continue
                if self._template:
                    splice = Splice(start, end, self._template.expand(groups), note=self._template.warning)
                else:
                    splice = Splice(start, end, self._replacement)
                    splice = fitted_splice(buffer, splice) if self._keeps_levels else splice
                count, warning = count + 1, warning or splice.note
                yield splice

        new = buffer.apply(splices())
        return Replaced(new, count, warning)


def flat_pattern(pattern: str, is_regex: bool) -> str:
    """A pattern for text whose lines end in LF."""
    return flatten(_REGEX_CRLF.sub(lambda found: "" if found[1] else found[0], pattern) if is_regex else pattern)
