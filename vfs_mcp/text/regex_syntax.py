"""Read a regex just far enough to give `\\w` its Unicode meaning and to learn what text every match must hold."""

import re
from itertools import pairwise
from typing import NamedTuple

from ..errors import InvalidArgument

WORD = r"\pL\pM\pN_"
# RE2 cannot nest a negated class, so this lists the rest: every other category, and \p{Pc} without "_".
_NOT_WORD = (
    r"\pS\pZ\pC\p{Pd}\p{Ps}\p{Pe}\p{Pi}\p{Pf}\p{Po}\x{203f}\x{2040}\x{2054}\x{fe33}\x{fe34}\x{fe4d}-\x{fe4f}\x{ff3f}"
)
_ESCAPE = r"\\[pPx]\{[^}]*\}|\\[pP].|\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\0[0-7]{0,2}|\\."
_TOKEN = re.compile(
    rf"\\Q.*?(?:\\E|\Z)|{_ESCAPE}|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*+\]"
    r"|\(\?(?:<?[=!]|P=|P?<\w+>|[a-zA-Z-]*[:)])|(?:[*+?]|\{\d+(?:,\d*)?\})\??|.",
    re.DOTALL,
)
_QUANTIFIER = re.compile(r"[*+?]|\{\d")
_SHORTEST_USEFUL = 3  # shorter text is in nearly every file
_MOST_CHOICES = 8  # each is one more pass over the file


class Syntax(NamedTuple):
    regex: str  # for RE2
    required: tuple[str, ...]  # every match holds one of these; empty if nothing is known
    word_before: bool  # it began with a \b that means "no word character before"
    word_after: bool


def read(pattern: str) -> Syntax:
    tokens: list[str] = _TOKEN.findall(pattern)
    for token in tokens:
        if token in ("(?=", "(?!", "(?<=", "(?<!"):
            raise InvalidArgument(f"Lookaround '{token}' is not supported (RE2). Use a group, or whole_word.")
        if token in ("(?P=", r"\k") or re.fullmatch(r"\\[1-9]", token):
            raise InvalidArgument(f"Backreferences ('{token}') are not supported (RE2). Spell the text out.")
        if token == r"\C":
            raise InvalidArgument(r"\C is not supported, since it can split a character. Use '.'.")
    # RE2's \b is ASCII. At either end of a word it says what whole_word says, which is Unicode.
    simple = len(tokens) > 1 and len(_branches(tokens)) == 1
    before = simple and tokens[0] == r"\b" and _has_word_at_edge(tokens[1:], last=False)
    after = simple and tokens[-1] == r"\b" and _has_word_at_edge(tokens[:-1], last=True)
    inner = tokens[before : len(tokens) - after]
    has_flags = any(re.fullmatch(r"\(\?[a-zA-Z-]+[:)]", token) for token in tokens)
    required = () if has_flags else _required(tokens)
    return Syntax("".join(map(_for_re2, inner)), required, before, after)


def escape(text: str) -> str:
    return "".join(c if c.isalnum() or not c.isascii() else f"\\x{ord(c):02x}" for c in text)


def _has_word_at_edge(tokens: list[str], last: bool) -> bool:
    """Whether every match of this branch begins, or ends, with a word character."""
    depths = _depths(tokens)
    if not _nests_well(depths):
        return False
    ends = [at + 1 for at, depth in enumerate(depths) if not depth]
    pieces: list[tuple[list[str], bool]] = []  # a token or a group, and whether it may be absent
    for start, end in pairwise([0, *ends]):
        if pieces and _QUANTIFIER.match(tokens[start]):
            pieces[-1] = pieces[-1][0], pieces[-1][1] or tokens[start].startswith(("{0", "*", "?"))
        else:
            pieces.append((tokens[start:end], False))
    for piece, optional in reversed(pieces) if last else pieces:
        if len(piece) > 1:
            is_word = all(_has_word_at_edge(branch, last) for branch in _branches(piece[1:-1]))
        else:
            is_word = piece[0] in (r"\w", "_") or piece[0].isalnum()
        if not (is_word and optional):
            return is_word
    return False


def _for_re2(token: str) -> str:
    if token.startswith(r"\Q"):
        return escape(token[2:].removesuffix(r"\E"))
    if token.startswith("[") and len(token) > 1:
        inside = {r"\w": WORD, r"\W": _NOT_WORD}
        return re.sub(_ESCAPE, lambda found: inside.get(found[0]) or _for_re2(found[0]), token)
    if len(token) == 6 and token.startswith(r"\u"):  # JavaScript's spelling
        return rf"\x{{{token[2:]}}}"
    return {r"\w": f"[{WORD}]", r"\W": f"[^{WORD}]"}.get(token, token)


def _depths(tokens: list[str]) -> list[int]:
    """How many groups are open after each token."""
    depths, depth = [], 0
    for token in tokens:
        depth += (token.startswith("(") and not token.endswith(")")) - (token == ")")
        depths.append(depth)
    return depths


def _nests_well(depths: list[int]) -> bool:
    """Every group is closed, and none lies too deep to recurse into."""
    return not depths or (depths[-1] == 0 and min(depths) >= 0 and max(depths) <= 20)


def _branches(tokens: list[str]) -> list[list[str]]:
    branches: list[list[str]] = [[]]
    for token, depth in zip(tokens, _depths(tokens), strict=True):
        if token == "|" and not depth:
            branches.append([])
        else:
            branches[-1].append(token)
    return branches


def _required(tokens: list[str]) -> tuple[str, ...]:
    choices = [_required_in_branch(branch) for branch in _branches(tokens)]
    texts = tuple(dict.fromkeys(text for choice in choices for text in choice))
    return texts if all(choices) and len(texts) <= _MOST_CHOICES else ()


def _required_in_branch(tokens: list[str]) -> tuple[str, ...]:
    depths = _depths(tokens)
    if not _nests_well(depths) or any(t.startswith(r"\Q") for t in tokens):
        return ()
    found: list[tuple[str, ...]] = []
    run, at = "", 0
    while at < len(tokens):
        token, end = tokens[at], depths.index(0, at) + 1
        repeats = end < len(tokens) and _QUANTIFIER.match(tokens[end])
        plain = (len(token) == 1 and token not in "().^$*+?") or (
            len(token) == 2 and token[0] == "\\" and token[1].isascii() and not token[1].isalnum()
        )
        if plain and not repeats:
            run += token[-1]
        else:
            found.append((run,))
            run = ""
            if end > at + 1 and not repeats:
                found.append(_required(tokens[at + 1 : end - 1]) or ("",))
        at = end
    best = max([*found, (run,)], key=lambda texts: (min(map(len, texts)), -len(texts)))
    return best if min(map(len, best)) >= _SHORTEST_USEFUL else ()
