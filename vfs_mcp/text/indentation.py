"""Carry a replacement from the indentation that the pattern was written in to the file's."""

from fractions import Fraction
from math import floor, gcd

_USUAL_TAB = 4


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def reindent(new: list[str], pattern: list[str], matched: list[str]) -> list[str]:
    """The replacement's lines as they go in. Those that it repeats from the pattern's two ends stay as in the file."""
    pairs = [
        (indent_of(ours), indent_of(theirs)) for ours, theirs in zip(pattern, matched, strict=True) if ours.strip()
    ]
    if all(ours == theirs for ours, theirs in pairs):
        lines = new
    elif _shape(new) == _shape(pattern):  # line for line, so each takes the place of the one it replaces
        lines = [
            indent_of(theirs) + line.lstrip(" \t") if line.strip() else line
            for line, theirs in zip(new, matched, strict=True)
        ]
    else:
        lines = _shift(new, pairs)
    shared = min(len(new), len(pattern))
    head = next((n for n in range(shared) if new[n] != pattern[n]), shared)
    tail = next((n for n in range(shared - head) if new[-1 - n] != pattern[-1 - n]), shared - head)
    return matched[:head] + lines[head : len(lines) - tail] + matched[len(matched) - tail :]


def _shape(lines: list[str]) -> list[str | None]:
    return [indent_of(line) if line.strip() else None for line in lines]


def _shift(new: list[str], pairs: list[tuple[str, str]]) -> list[str]:
    ours, theirs = pairs[0]
    if not ours and len(pairs) > 1 and all(one == other for one, other in pairs[1:]):
        # The pattern was copied from its first word on, so only the first line lacks its indentation.
        return [theirs + line if n == 0 and line and not indent_of(line) else line for n, line in enumerate(new)]
    indents = [indent_of(line) for line in new if line.strip()]
    given = "".join([*(one for one, _ in pairs), *indents])
    found = "".join(other for _, other in pairs) or given
    from_tabs, to_tabs = "\t" in given, "\t" in found
    scale = _scale(pairs) if len(set(given)) == 1 else None
    if scale is None and from_tabs != to_tabs:
        tab = _tab_width(ours, theirs, to_tabs, indents)
        scale = Fraction(1, tab) if to_tabs else Fraction(tab)

    def moved(line: str) -> str:
        indent = indent_of(line)
        if not line.strip():
            return line
        if from_tabs == to_tabs and scale in (None, 1):
            if indent.startswith(ours):
                return theirs + line[len(ours) :]
            return theirs[: max(len(theirs) - len(ours) + len(indent), 0)] + line[len(indent) :]
        ratio = scale or Fraction(1)
        body = indent.rstrip(" ") if from_tabs else indent  # spaces after tabs align, and are no level
        steps = (len(body) - len(ours.rstrip(" ") if from_tabs else ours)) * ratio
        whole = floor(steps)
        aligned = " " * (len(indent) - len(body) + int((steps - whole) / ratio))
        return ("\t" if to_tabs else " ") * max(len(theirs) + whole, 0) + aligned + line[len(indent) :]

    return [moved(line) for line in new]


def _scale(pairs: list[tuple[str, str]]) -> Fraction | None:
    """File characters for each pattern character, if the matched lines step in and agree on it."""
    ours, theirs = pairs[0]
    steps = {(len(one) - len(ours), len(other) - len(theirs)) for one, other in pairs} - {(0, 0)}
    scales = {Fraction(other, one) if one else Fraction(0) for one, other in steps}
    return scales.pop() if len(scales) == 1 and min(scales) > 0 else None


def _tab_width(ours: str, theirs: str, to_tabs: bool, indents: list[str]) -> int:
    spaces, tabs = (len(ours), len(theirs)) if to_tabs else (len(theirs), len(ours))
    if tabs and spaces > tabs and spaces % tabs == 0:
        return spaces // tabs
    step = gcd(*map(len, indents)) if to_tabs else 0
    return step if step in (2, 3) else _USUAL_TAB
