"""The definitions of C and C++, found by their brackets and semicolons.

Real code is full of macros that no grammar can know, and one of them can make it lose the rest of a file.
Whatever is taken out of the text becomes spaces, so that every position stays as it is.
"""

import re
from collections.abc import Iterator

from .. import limits
from .definitions import Found, shown_head, shown_variable, spelled, too_deep

STRING_OR_COMMENT = re.compile(
    rb"""
    //(?:\\\n|[^\n])* | /\*.*?(?:\*/|\Z)
    | R"([^\s()\\"]{0,16})\(.*?\)\1"
    | "(?:\\.|[^"\\\n])*"
    | '(?<![0-9A-Fa-f]')(?:\\.|[^'\\\n])*'  # A quote after a digit only parts the digits of a number.
    | (?:(?<=\#include)|(?<=\#include[ ]))<[^>\n]*>
    """,
    re.DOTALL | re.VERBOSE,
)
_DIRECTIVE = re.compile(rb"^[ \t]*#[ \t]*(\w*)((?:\\\n|[^\n])*)", re.MULTILINE)
_SPACES = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))
_BRACKET = re.compile(rb"[][(){}]")
_OPENERS = {b")": b"(", b"]": b"[", b"}": b"{"}
Span = tuple[int, int]

_WORD = re.compile(rb"(?:[\w$\x80-\xff]+\s*::\s*)*(?:~\s*)?[\w$\x80-\xff]+")
_CALL = re.compile(rb"(?<![\w$\x80-\xff])(%s)\s*\(" % _WORD.pattern)
_OPERATOR = re.compile(rb"\boperator\b\s*(?:\(\s*\)|[^(;{]*[^(;{\s])")
_TYPE_ARGUMENTS = re.compile(rb"<[^<>;]*>")
_MACRO = re.compile(rb"_*[A-Z][A-Z0-9_]+|__\w+")
_HEAD_END = re.compile(rb"[={;]|(?<!:):(?!:)")
_MACROS_TRIED = 8  # of those in one head, which a table made of macros can fill with thousands
_TYPES = {*b"void bool char short int long float double signed unsigned auto".split()}
_QUALIFIERS = {
    *b"const constexpr constinit volatile static extern inline typedef using concept template typename".split(),
    *b"struct class union enum namespace register thread_local virtual explicit friend final".split(),
}
_NOT_NAMES = {
    *_TYPES,
    *_QUALIFIERS,
    *b"__attribute__ __declspec alignas _Alignas asm __asm__ decltype typeof __typeof__ noexcept throw".split(),
    *b"requires sizeof static_assert _Static_assert _Pragma if for while switch catch return".split(),
}
_STOP = re.compile(rb"[(\[{;}]")
_MACRO_USE = rb"_*[A-Z][A-Z0-9_]+\b(?:[ \t]*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))?"
_LABEL = rb"(?:public|protected|private|signals)\b[ \t]*\w*\s*:(?!:)|[A-Z_]+:(?!:)"
_NEW_START = rb"\n[ \t]*\n|\n\s*(?:%s|}|(?:class|struct|enum|namespace|template|typedef|using|static)\b)" % _LABEL
_MARKER = rb"(?=Q_|(?:\w+_)?(?:BEGIN|END|PUSH|POP)[_\W])%s[ \t]*\n(?!\s*{)" % _MACRO_USE
# What stands before a statement and is no part of it: labels, and macros that are statements with no semicolon.
_LEAD = re.compile(rb"(?:\s+|%s|%s|(?:\s*%s)+?[ \t]*(?=%s))*+" % (_LABEL, _MARKER, _MACRO_USE, _NEW_START))
# The statements inside a function that are listed: types, aliases and named lambdas.
_LOCAL = re.compile(
    rb"(?<=[;{}])\s*+(?=typedef\b|using\s+\w+\s*=|(?:const\s+)?auto\s+\w+\s*=\s*\[|(?:class|struct|union|enum)\b[^;(=]*{)"
)
# A name in brackets of its own, as in `(*name)(int)`, `(name)(int)` and `(*name) OF((int))`.
_WRAPPED_NAME = re.compile(
    rb"\(\s*(?:(?:[\w:]+\s*)?[*&^][^,()]*(?:\([^()]*\)\s*)?|\w+\s*)\)\s*(?:\(|\[(?!\[))|\(\*\s*\w+\)\s*[A-Z_]+\(\("
)
_LINKAGE = re.compile(rb'\bextern\s*"\s*"\s*$')
_NAMESPACE = re.compile(rb"\bnamespace\b[\s\[\]]*([\w:]*)[^=]*$")
_TYPE = re.compile(rb"\b(?:enum\s+)?(?:class|struct|union|enum)\b")
_REFERENCE = re.compile(
    rb"\s*(?:template\s*)?(?:friend\b|(?:using|return)\b[^=]*$|(?:enum )?(?:class|struct|union|enum)\s+\S+\s*;)"
)
_CATCH = re.compile(rb"catch\b")  # It belongs to the function before it, whose whole body is a `try`.
_ALIAS = re.compile(rb"\b(?:typedef|using)\b")
_INITIALIZED = re.compile(rb"\)[^:]*:(?!:).*\w\s*$", re.DOTALL)  # The next brace is that of `Box() : size{1}`.
_BEFORE_INITIALIZERS = re.compile(rb"\)\s*(?:noexcept\s*)?(?=:(?!:))")
_DEFINE = re.compile(rb"\s*(\w+)(?:(\([^)]*\))|\s+\S)")
_TEST = re.compile(rb'\w*(?:TEST|SCENARIO)\w*\s*\(\s*(?:"([^"]+)"|(\w+\s*(?:,\s*\w+)?))')


def c_definitions(text: bytes) -> Iterator[Found]:
    reader = _Reader(text)
    yield from reader.macros()
    yield from reader.statements(0, len(text), owner=None, depth=0)


class _Reader:
    def __init__(self, text: bytes) -> None:
        self._shown = _without_comments(text)
        self._tokens = _without_strings(self._shown)
        self._code = _without_directives(self._tokens)
        self._is_balanced = self._code.count(b"{") == self._code.count(b"}")
        self._ends = _bracket_ends(self._code, by_margin=not self._is_balanced)

    def macros(self) -> Iterator[Found]:
        """Those with parameters or a value. One with neither is only a switch, such as a header's guard."""
        for directive in _DIRECTIVE.finditer(self._tokens):
            if directive[1] == b"define" and (name := _DEFINE.match(self._tokens, *directive.span(2))):
                start, end = directive.span()
                line = self._shown[start:end]
                head = shown_head(line[: name.end() - start]) if name[2] else shown_variable(line)
                yield Found(start, end, name[1].decode(), head, name.span(1))

    def statements(self, at: int, end: int, owner: str | None, depth: int) -> list[Found]:
        """Those of a file or a namespace, or of the class `owner`."""
        found: list[Found] = []
        while (lead := _LEAD.match(self._code, at, end)) and lead.end() < end:
            at = self._read_statement(found, lead.end(), end, owner, depth)
        return found

    def _read_statement(self, found: list[Found], start: int, limit: int, owner: str | None, depth: int) -> int:
        """Add what it defines to `found`, and return its end."""
        if depth > limits.OUTLINE_LEVELS:
            raise too_deep()
        head, end = self._head(start, limit)
        inside = start + len(head)
        if head == b"{":
            self._give_body(found, end)
        elif found and _CATCH.match(head):
            found[-1] = found[-1]._replace(end=end)
        elif not head.endswith(b"{"):
            found += self._declared(start, end, head, owner)
        elif (namespace := _NAMESPACE.search(head)) or _LINKAGE.search(head[:-1]):
            if namespace and namespace[1]:
                found.append(self._found(start, end, namespace.span(1), len(head)))
            found += self.statements(inside, end - 1, None, depth + 1)
        elif name := _function_name(head, may_be_macro=not _is_type(head)):
            found.append(self._function(start, end, name, len(head)))
            while local := _LOCAL.search(self._code, inside, end):
                inside = self._read_statement(found, local.end(), end - 1, None, depth + 1)
        elif keyword := _TYPE.search(head):
            closed, (rest, end) = end, self._head(end, limit)
            if _ALIAS.search(head) or owner is None:
                shown = shown_head(self._shown[start:inside] + b"...}" + self._shown[closed:end])
                names = _names(b" " * (closed - start) + rest, has_type=False)
                found += [self._found(start, end, one, 0)._replace(signature=shown) for one in names]
            if tag := _last_name(b" " * keyword.end() + head[keyword.end() :], has_type=False):
                found.append(self._found(start, end, tag, len(head)))
            if not keyword[0].startswith(b"enum"):
                found += self.statements(inside, closed - 1, found[-1].name if tag else "", depth + 1)
        return end

    def _head(self, start: int, end: int) -> tuple[bytes, int]:
        """A statement up to its semicolon or the brace of its body, with its brackets emptied, and where it ends."""
        head, at = b"", start
        while stop := _STOP.search(self._code, at, end):
            head, at = head + self._code[at : stop.end()], stop.end()
            if stop[0] in b";}":
                return _simplified(head), at
            closed = min(self._ends.get(stop.start(), end if stop[0] == b"{" else at), end)
            if stop[0] == b"{" and _opens_a_body(simple := _simplified(head)):
                return simple, closed
            if _WRAPPED_NAME.match(self._code, stop.start(), end):
                head = head[:-1] + b" "
                inside = self._head(at, closed - 1)[0]
                head, at = head + inside + b" ", closed
            elif closed > at:
                head, at = head + b" " * (closed - at - 1) + self._code[closed - 1 : closed], closed
        return _simplified(head + self._code[at:end]), end

    def _declared(self, start: int, end: int, head: bytes, owner: str | None) -> Iterator[Found]:
        """Prototypes, aliases and variables. A class's fields are left out."""
        if _REFERENCE.match(head) or not head.endswith(b";"):
            return
        name = _function_name(head, may_be_macro=True)
        if name and not head[: name[0]].strip():  # Only a constructor has no type. Anything else is a macro's use.
            word = head[slice(*name)]
            if owner is None or (_is_macro(word) and word.decode() != owner):
                return
        if name:
            yield self._found(start, end, name, len(head))
        elif _ALIAS.search(head) or owner is None:
            for one in _names(head, has_type=True):
                to_name = self._shown[start : start + one[1]].replace(b"\n", b" ")
                shown = shown_variable(to_name + self._shown[start + one[1] : end])
                yield self._found(start, end, one, 0)._replace(signature=shown)

    def _function(self, start: int, end: int, name: Span, head_size: int) -> Found:
        """A test that a macro makes, as `TEST(Cart, Total)` does, is named by the macro's arguments."""
        found = self._found(start, end, name, head_size)
        if found.name.isupper() and (test := _TEST.match(self._shown, start + name[0])):
            title = test[1] or re.sub(rb"\s*,\s*", b".", test[2].strip())
            return found._replace(name=title.decode("utf-8", "replace"), defined=(0, 0))
        return found

    def _give_body(self, found: list[Found], end: int) -> None:
        """In old C, the types of the parameters stand between a function's head and its body."""
        for index in reversed(range(len(found))):
            if self._code[found[index].end - 1] != ord(";"):
                return
            if re.search(r"\([\w, ]+\) ?\w", found[index].signature):
                signature = found[index].signature.partition(")")[0] + ")"
                found[index:] = [found[index]._replace(end=end, signature=signature)]
                return

    def _found(self, start: int, end: int, name: Span, head_size: int) -> Found:
        """`name` counts from `start`. Only its last part is defined: `Box::open` merely mentions `Box`."""
        first, last = start + name[0], start + name[1]
        written = self._shown[first:last]
        own = first + len(written) - len(re.split(rb"::\s*(?=[^:]*$|operator)", written)[-1])
        initializers = _BEFORE_INITIALIZERS.search(self._code, last, start + head_size)
        head = self._shown[start : initializers.end() if initializers else start + head_size]
        doubtful = not self._is_balanced and self._code.find(b"{", start, end) >= 0
        return Found(start, end, spelled(written, "C++"), shown_head(head, written), (own, last), doubtful=doubtful)


def _opens_a_body(head: bytes) -> bool:
    """The other braces hold an initial value."""
    head = head[:-1]
    if head[len(_before_value(head)) :].startswith(b"=") or _INITIALIZED.search(head):
        return False
    return not head.strip() or b"(" in head or any(one.search(head) for one in (_TYPE, _NAMESPACE, _LINKAGE))


def _is_type(head: bytes) -> bool:
    """`struct ALIGNED(8) box {` is a type, but `struct box *MAKE(void) {` is a function."""
    return _TYPE.search(head) is not None and not _before_value(head).rstrip().endswith(b")")


def _names(head: bytes, has_type: bool) -> Iterator[Span]:
    """Those that stand between its commas."""
    for part in re.finditer(rb"[^,]+", head):
        if name := _function_name(part[0], False) or _last_name(part[0], has_type and not part.start()):
            yield part.start() + name[0], part.start() + name[1]


def _simplified(head: bytes) -> bytes:
    """A head whose brackets are empty, without type arguments, and with an operator's name made into one word."""
    head = _OPERATOR.sub(lambda found: b"o" * len(found[0]), head).replace(b"->", b"  ")
    while (bare := _TYPE_ARGUMENTS.sub(lambda found: _blank(found[0]), head)) != head:
        head = bare
    return head


def _before_value(head: bytes) -> bytes:
    """Up to an initial value, a body, a list of bases, or a constructor's initializers."""
    end = _HEAD_END.search(head)
    return head[: end.start()] if end else head


def _is_macro(word: bytes) -> bool:
    return _MACRO.fullmatch(word) is not None


def _function_name(head: bytes, may_be_macro: bool) -> Span | None:
    """The first word with brackets after it. A word in capitals counts only if nothing else can be the name."""
    calls = [call for call in _CALL.finditer(_before_value(head)) if call[1] not in _NOT_NAMES]
    if plain := [call for call in calls if not _is_macro(call[1])]:
        return plain[0].span(1)
    for call in calls[-_MACROS_TRIED:] if may_be_macro else ():
        words = _WORD.findall(head, 0, call.start())
        if _ends_in_a_name(words):  # as in `int count GUARDED_BY(lock)`
            return None
        if not all(word in _QUALIFIERS or _is_macro(word) for word in words) or call is calls[-1]:
            return call.span(1)
    return None


def _last_name(head: bytes, has_type: bool = True) -> Span | None:
    """The name of a variable or a type. `has_type` says that some other word has to stand before it."""
    head = _before_value(head)
    found = list(_WORD.finditer(head))
    words = [word[0] for word in found]
    while words and (
        words[-1] == b"final"
        or head[found[len(words) - 1].end() :].lstrip().startswith(b"(")
        or (_is_macro(words[-1]) and _ends_in_a_name(words[:-1]))
    ):
        words.pop()
    if len(words) <= has_type or words[-1] in _NOT_NAMES or words[-1][:1].isdigit():
        return None
    return found[len(words) - 1].span()


def _ends_in_a_name(words: list[bytes]) -> bool:
    """Whether they make up a type and a name."""
    plain = [word for word in words if word not in _QUALIFIERS and not _is_macro(word)]
    return len(plain) > 1 and plain[-1] not in _NOT_NAMES


def _blank(text: bytes) -> bytes:
    return text.translate(_SPACES)


def _without_comments(text: bytes) -> bytes:
    return STRING_OR_COMMENT.sub(lambda found: _blank(found[0]) if found[0].startswith(b"/") else found[0], text)


def _without_strings(text: bytes) -> bytes:
    """Only a pair of quotes is left of each, on one line."""
    return STRING_OR_COMMENT.sub(lambda found: b'"' + b" " * (len(found[0]) - 2) + b'"', text)


def _without_directives(text: bytes) -> bytes:
    """`#if 0` goes whole. Where each branch of an `#if` opens or closes the same brace, only the first is kept."""
    code = bytearray(text)
    branches: list[tuple[int, bool, bool]] = []  # of each open #if: its start, whether to drop it, and those after it
    for directive in _DIRECTIVE.finditer(text):
        word, (start, end) = directive[1], directive.span()
        code[start:end] = _blank(directive[0])
        if word.startswith(b"if"):
            branches.append((end, directive[2].strip() == b"0", False))
        elif word.startswith((b"el", b"endif")) and branches:
            begun, is_dropped, has_brace = branches.pop()
            if is_dropped:
                code[begun:start] = _blank(bytes(code[begun:start]))
            has_brace = has_brace or code.count(b"{", begun, start) != code.count(b"}", begun, start)
            if word != b"endif":
                branches.append((end, has_brace, has_brace))
    return bytes(code)


def _bracket_ends(code: bytes, by_margin: bool) -> dict[int, int]:
    """For the position of each opening bracket that is closed, the position after its partner.

    `by_margin` is for code that lacks a brace. A brace at the margin then passes over those of indented lines.
    """
    ends: dict[int, int] = {}
    still_open: dict[bytes, list[int]] = {opener: [] for opener in _OPENERS.values()}
    for bracket in _BRACKET.finditer(code):
        if bracket[0] in still_open:
            still_open[bracket[0]].append(bracket.start())
        elif openers := still_open[_OPENERS[bracket[0]]]:
            at_margin = by_margin and code.endswith(b"\n}", 0, bracket.end())
            while at_margin and len(openers) > 1 and code[code.rfind(b"\n", 0, openers[-1]) + 1] in b" \t":
                openers.pop()
            ends[openers.pop()] = bracket.end()
    return ends
