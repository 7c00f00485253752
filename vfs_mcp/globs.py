"""Globs in gitignore's syntax, compiled to one RE2 set so that matching takes linear time."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import re2

from . import limits
from .errors import InvalidArgument, TooLarge

_CLASSES = frozenset("alnum alpha blank cntrl digit graph lower print punct space upper xdigit".split())  # noqa: SIM905
_SLASH = ord("/")
_ANY_FOLDER = "(?:.*/)?"
_ANY_NAME = r"[^/\x00]*"
_EXPANDED_CHARS = 64 * limits.GLOB_CHARS  # of one list, with its braces expanded; this much compiles within a second


class _Malformed(ValueError):
    pass


class _Rule(NamedTuple):
    regex: str
    negated: bool
    folders_only: bool


class GlobSet:
    """Ordered globs: the last one that matches decides, and `!` negates."""

    def __init__(self, rules: list[_Rule], options: re2.Options, beneath: bool, errors: str) -> None:
        """With `beneath`, a glob also covers all under what it matches. `errors` is for encoding paths as UTF-8."""
        options.log_errors = False
        options.dot_nl = True
        options.max_mem = 64 * limits.MIB
        self._negated = [rule.negated for rule in rules]
        self._errors, self._options, self._rules = errors, options, rules
        self._end = r"[\x00/]" if beneath else r"\x00"
        self._exact = GlobSet(rules, options, False, errors) if beneath and any(self._negated) else None
        self._set = re2.Set.FullMatchSet(options)
        # A folder is matched with a NUL after its path, since no name holds one.
        tail = r"(?:\x00|/.*)" if beneath else r"\x00"
        try:
            for rule in rules:
                self._set.Add((rule.regex + tail + ("" if rule.folders_only else "?")).encode())
            if rules:
                self._set.Compile()
        except re2.error:
            raise _too_complex() from None

    @classmethod
    def parse(cls, globs: Iterable[str], *, as_rules: bool = False) -> Self:
        """Globs from a person or a model, with `{a,b}`. Path rules ignore case and cover all beneath a match."""
        rules, room = [], _EXPANDED_CHARS
        for glob in globs:
            try:
                if len(glob) > limits.GLOB_CHARS:
                    raise _Malformed(f"it is over {limits.GLOB_CHARS:,} characters")
                for one in _expand_braces(glob):
                    if (room := room - len(one) - 1) < 0:
                        raise _too_complex()
                    rules.append(_translate(_without_dot(one)))
            except _Malformed as why:
                raise InvalidArgument(
                    f"The glob '{glob[:100]}' is not valid: {why}. Write it as in .gitignore, such as 'src/**/*.py'; "
                    "a backslash makes the next character literal."
                ) from None
        options = re2.Options()
        options.case_sensitive = not as_rules
        return cls(rules, options, as_rules, "surrogatepass")

    @classmethod
    def from_gitignore(cls, text: bytes) -> Self:
        """The rules of one file as git reads them: byte by byte, with no braces, and a bad line matches nothing."""
        rules = []
        for raw in text.removeprefix(b"\xef\xbb\xbf").decode("latin-1").split("\n"):
            line = _without_trailing_spaces(raw.removesuffix("\r").partition("\0")[0])
            if line and not line.startswith("#") and len(line) <= limits.GLOB_CHARS:
                with suppress(_Malformed):
                    rules.append(_translate(line))
        options = re2.Options()
        options.encoding = re2.Options.Encoding.LATIN1
        return cls(rules, options, False, "surrogateescape")

    def __bool__(self) -> bool:
        return bool(self._negated)

    def may_match_any(self, listed: str) -> bool:
        """For paths that each stand between NULs. One look at a whole folder is far quicker than one at each entry."""
        return bool(self._rules) and bool(self._anywhere.Match(listed.encode("utf-8", self._errors)))

    @cached_property
    def _anywhere(self) -> re2.Set:
        found: re2.Set = re2.Set.SearchSet(self._options)
        try:
            found.Add(f"(?:{'|'.join(_among_paths(rule.regex) for rule in self._rules)}){self._end}".encode())
            found.Compile()
        except re2.error:
            raise _too_complex() from None
        return found

    def decide(self, path: str, folder: bool) -> bool | None:
        """True if the last glob that matches is plain, False if it is negated, None if none matches."""
        if not self._negated:
            return None
        found = self._set.Match((path + "\0" if folder else path).encode("utf-8", self._errors))
        if found and self._exact and any(self._negated[at] for at in found):
            # As in git, `!` lifts only what it names, and nothing beneath a folder that stays matched.
            above = (path[:at] for at, char in enumerate(path) if char == "/")
            return any(self._exact.decide(one, True) for one in above) or self._exact.decide(path, folder)
        return not self._negated[max(found)] if found else None


@lru_cache(32)
def rule_globs(globs: tuple[str, ...]) -> GlobSet:
    """Path rules are put together in steps, and for each mount, but each list is compiled once."""
    return GlobSet.parse(globs, as_rules=True)


def literal_glob(path: str) -> str:
    """The anchored glob that matches this path alone."""
    return "/" + "".join(c if c.isalnum() or c in "/._-" else "\\" + c for c in path)


def globs_of_ignore_file(text: str) -> list[str]:
    """Its lines, for `GlobSet.parse`. As in git, braces are literal and a bad line matches nothing."""
    globs = []
    for line in map(_without_trailing_spaces, text.splitlines()):
        if line and not line.startswith("#"):
            glob = re.sub(r"(\\.)|\{", lambda found: found[1] or r"\{", line)
            with suppress(InvalidArgument):
                GlobSet.parse([glob])
                globs.append(glob)
    return globs


def globs_within(glob: str, folder: str) -> list[str]:
    """What a valid path rule says of the inside of one folder at the top, as rules that start from that folder."""
    sign, found = "!" if glob.startswith("!") else "", []
    for one in map(_without_dot, _expand_braces(glob.removeprefix("!"))):
        first, _, rest = one.removeprefix("/").partition("/")
        if "/" not in one.removesuffix("/") or first == "**":
            found.append(sign + one)
        elif rest and may_match_within(one, [folder]):
            found.append(f"{sign}/{rest}")
    return found


def may_match_within(glob: str, folders: Iterable[str]) -> bool:
    """Whether a valid path rule could match one of these folders at the top, or anything in one."""
    for one in map(_without_dot, _expand_braces(glob.removeprefix("!"))):
        if "/" not in one.removesuffix("/"):
            return True
        with suppress(InvalidArgument):
            start = GlobSet.parse(["/" + one.removeprefix("/").partition("/")[0]], as_rules=True)
            if any(start.decide(folder, True) for folder in folders):
                return True
    return False


def _among_paths(regex: str) -> str:
    """A rule's regex for a search in paths that follow NULs. Leading wildcards would only slow the automaton."""
    if not regex.startswith(_ANY_FOLDER):
        return rf"\x00{regex}"
    name = regex.removeprefix(_ANY_FOLDER)
    return name.removeprefix(_ANY_NAME) if name.startswith(_ANY_NAME) else rf"[\x00/]{name}"


def _too_complex() -> TooLarge:
    return TooLarge("These globs are too complex. Use fewer or shorter ones.")


def _without_dot(glob: str) -> str:
    """`./src` is how people anchor a path; to git it would match nothing."""
    return glob.replace(".", "", 1) if glob.startswith(("./", "!./")) else glob


def _without_trailing_spaces(line: str) -> str:
    bare = line.rstrip(" ")
    escaped = (len(bare) - len(bare.rstrip("\\"))) % 2 == 1
    return line[: len(bare) + 1] if escaped else bare


def _expand_braces(glob: str) -> list[str]:
    done, waiting = [], [glob]
    while waiting:
        text = waiting.pop()
        if cuts := _first_group(text):
            head, tail = text[: cuts[0]], text[cuts[-1] + 1 :]
            waiting += [head + text[cuts[n - 1] + 1 : cuts[n]] + tail for n in range(len(cuts) - 1, 0, -1)]
        else:
            done.append(text)
        if len(done) + len(waiting) > limits.GLOB_ALTERNATIVES:
            raise _Malformed(f"its braces give over {limits.GLOB_ALTERNATIVES:,} alternatives")
    return done


def _first_group(text: str) -> list[int]:
    """Where the first `{a,b}` to close has its braces and commas. Braces without a comma are literal."""
    if "," not in text:
        return []
    groups: list[list[int]] = []
    escaped = False
    for at, char in enumerate(text):
        if escaped or char == "\\":
            escaped = not escaped
        elif char == "{":
            groups.append([at])
        elif char == "," and groups:
            groups[-1].append(at)
        elif char == "}" and groups and len(group := groups.pop()) > 1:
            return [*group, at]
    return []


def _translate(glob: str) -> _Rule:
    negated = glob.startswith("!")
    glob = glob.removeprefix("!")
    folders_only = glob.endswith("/")
    glob = glob.removesuffix("/")
    anchored = "/" in glob
    glob = glob.removeprefix("/")
    if not glob:
        raise _Malformed("it is empty")
    parts = [] if anchored else [_ANY_FOLDER]
    at = 0
    while at < len(glob):
        char, start, at = glob[at], at, at + 1
        if char == "*":
            regex, at = _stars(glob, start, anchored)
            parts.append(regex)
        elif char == "?":
            parts.append(r"[^/\x00]")
        elif char == "[":
            regex, at = _bracket(glob, at)
            parts.append(regex)
        else:
            char, at = _unescaped(glob, start)
            parts.append(_literal(ord(char)))
    return _Rule("".join(parts), negated, folders_only)


def _stars(glob: str, start: int, anchored: bool) -> tuple[str, int]:
    """The regex for a run of stars, and where the glob goes on. Only `**` as a whole name crosses folders."""
    end = len(glob) - len(glob[start:].lstrip("*"))
    if anchored and end - start > 1 and (start == 0 or glob[start - 1] == "/"):
        if end == len(glob):
            return r"[^\x00]+", end
        if glob[end] == "/":
            return _ANY_FOLDER, end + 1
        if glob.startswith("\\/", end):
            return ".*", end
    return _ANY_NAME, end


def _unescaped(glob: str, at: int) -> tuple[str, int]:
    if glob[at] != "\\":
        return glob[at], at + 1
    if at + 1 == len(glob):
        raise _Malformed("it ends in a backslash")
    return glob[at + 1], at + 2


def _bracket(glob: str, at: int) -> tuple[str, int]:
    """One `[...]`, from just after its bracket, as git's wildmatch reads it. It never matches a slash."""
    negated = glob[at : at + 1] in ("!", "^")
    if negated:
        at += 1
    first, previous = at, None
    spans: list[tuple[int, int]] = []
    while True:
        if at >= len(glob):
            raise _Malformed("a '[' is not closed")
        if glob[at] == "]" and at > first:
            break
        close = glob.find("]", at + 2) if glob.startswith("[:", at) else -1
        if close > at + 2 and glob[close - 1] == ":":
            spans += _named_class(glob[at + 2 : close - 1])
            previous, at = None, close + 1
        elif glob[at] == "-" and previous is not None and glob[at + 1 : at + 2] not in ("", "]"):
            last, at = _unescaped(glob, at + 1)
            spans.append((previous, ord(last)))
            previous = None
        else:
            char, at = _unescaped(glob, at)
            previous = ord(char)
            spans.append((previous, previous))
    return _character_class(spans, negated), at + 1


def _character_class(spans: list[tuple[int, int]], negated: bool) -> str:
    """Each span of code points is split round the slash, and NUL is left out."""
    members = ""
    for low, high in spans:
        for first, last in ((max(low, 1), min(high, _SLASH - 1)), (max(low, _SLASH + 1), high)):
            if first <= last:
                members += f"{_literal(first)}-{_literal(last)}"
    if negated:
        return rf"[^{members}/\x00]"
    return f"[{members}]" if members else r"[^\s\S]"  # the last matches nothing


def _named_class(name: str) -> list[tuple[int, int]]:
    if name not in _CLASSES:
        raise _Malformed(f"there is no class [:{name[:20]}:]")
    members: list[bytes] = re2.findall(f"[[:{name}:]]".encode(), bytes(range(128)))
    return [(member[0], member[0]) for member in members]


def _literal(point: int) -> str:
    return f"\\x{{{point:x}}}"
