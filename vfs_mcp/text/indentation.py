"""Fit new text to the indentation of the lines that it replaces, so that no line changes its level by accident."""

import re
from collections import Counter
from fractions import Fraction
from itertools import compress, pairwise
from math import floor, gcd
from typing import NamedTuple

from ..errors import Ambiguous, NoMatch
from .splicing import EditBuffer, Splice, begin_in_strings, check_size

REINDENTED = "The new text's indentation was changed to fit the file."
_LINES_ABOVE = 40  # They are looked at to learn how the file indents.
_INDENTATION = re.compile(r"[ \t]+")
_CLOSER = re.compile(r"\s*(?:[)\]}\"'`]|</|end\b|#(?:if|el|endif)|$)")
# The line after one of these is always deeper.
_HEADER = re.compile(
    r"(?:if|elif|else|for|while|with|try|except|finally|def|class|async)\b.*:$"
    r"|(?!.*\b(?:switch|select|namespace|extern|class)\b).*\{$"
)
_BLOCK_GOES_ON = re.compile(r"\s*(?:[ \t]\S|[)\]}]|</|end\b)")
_TAB_WIDTH = 4

_STRING_OR_COMMENT = re.compile(
    r"""("(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+')|(?:^|\s)(?:#|//|--)(?:\s.*|$)|^(?:#|//).*"""
)
_LIST_ITEM = re.compile(r"(?:[-*+]|\d+[.)])(?:\s|$)")
_OPEN_END = re.compile(r"(?:[:=\\|>&+?.-]|\s[*/]|:\s+[&!][\w:!-]+|\b(?:do|then|else|begin|and|or|in))$")
_CLOSED_END = re.compile(r"(?:\+\+|--|/>|</[\w:.-]+>|\.\.\.|\w\.)$")
_KEYWORD = re.compile(
    r"(?:if|elif|elsif|else|unless|for|foreach|while|until|case|when|def|class|module|rescue|ensure|function)\b"
    r"(?![.:]|\s*=)(?!.*(?::\s|[;}]$|\bend$))"
)
_CONTINUATION = re.compile(r"\.\w|\?|:\s|&&|\|\||[+|]\s")


def fitted_lines(buffer: EditBuffer, first: int, wanted: list[str], new: list[str]) -> list[str]:
    """The `new` lines, indented to take the place of the `wanted` ones that were found at line `first`."""
    matched = buffer.lines(first, len(wanted))
    if wanted == matched:
        return new
    check_size(len(new) * max(map(width_of, matched)))
    opening = buffer.open_string_at(first)
    was_string, is_string = begin_in_strings(matched, opening), begin_in_strings(new, opening)
    was_code, is_code = [not one for one in was_string], [not one for one in is_string]
    above = _lines_above(buffer, first)
    code = reindent([*compress(new, is_code)], [*compress(wanted, was_code)], [*compress(matched, was_code)], above)
    strings = _in_strings(
        [*compress(new, is_string)], [*compress(wanted, was_string)], [*compress(matched, was_string)]
    )
    if strings is None:
        raise NoMatch(
            f"The text matches at line {first} only with other indentation, and there that is part of a multi-line "
            "string. Copy those lines exactly, and indent the new ones as they must be."
        )
    next_code, next_string = iter(code), iter(strings)
    return [next(next_string if inside else next_code) for inside in is_string]


def _lines_above(buffer: EditBuffer, line: int) -> list[str]:
    return buffer.lines(max(line - _LINES_ABOVE, 1), min(line - 1, _LINES_ABOVE))


def _in_strings(new: list[str], wanted: list[str], matched: list[str]) -> list[str] | None:
    """White space in a string is data, so it is never made up. None means that it cannot be known."""
    if shape_of(wanted) in (shape_of(matched), shape_of(new)):
        return reindent(new, wanted, matched, [])
    found = dict(zip(wanted, matched, strict=True))
    if len(set(zip(wanted, matched, strict=True))) == len(found) and {*new} <= {*wanted, ""}:
        return [found.get(line, line) for line in new]
    return None


def fitted_splice(buffer: EditBuffer, splice: Splice) -> Splice:
    """For an exact match. If it leaves out some of its first line's indentation, that stays before the new text."""
    text, (start, end, new) = buffer.flat, splice[:3]
    if text[start - 1 : start] not in (" ", "\t"):
        return splice
    line = buffer.index.line_at(start)
    line_start = buffer.index.start_of(line)
    if not _INDENTATION.fullmatch(text, line_start, start) or not (old := text[start:end]).partition("\n")[0].strip():
        return splice
    left_out, rest = text[line_start:start], text[end : text.find("\n", end)]
    note = f"The match left out some of line {line}'s indentation"
    if old.endswith("\n") and not new.strip(" \t"):
        return Splice(line_start, end, "", note=f"{note}, which was removed with the line.")
    old_lines, new_lines = (old + rest).split("\n"), (new + rest).split("\n")
    is_one_line = "\n" not in old.rstrip()
    has_two_levels = indent_of(old) and not is_one_line and _adds_shallower_line(left_out, old_lines, new_lines)
    if not is_one_line:
        is_relative: bool | None = False
    elif indent_of(old):
        is_relative = _counts_from_match(left_out, old, new)
    else:
        is_relative = _counts_from_first_word(buffer, line, new_lines[: new.count("\n") + ("\n" not in old)])
    if is_relative is None or has_two_levels or _pulls_up_a_line(left_out, old_lines, new_lines):
        raise Ambiguous(
            f"The match leaves out some of line {line}'s indentation, so other lines could change their level by "
            f"accident. Begin both texts with all of it: the line is {left_out + old_lines[0][:80]!r}."
        )
    if is_relative:
        tail = "" if "\n" in old else rest
        lines = fitted_lines(buffer, line, old_lines[:1], (new + tail).split("\n"))
        return Splice(line_start, end + len(tail), "\n".join(lines), note=f"{note}. {REINDENTED}")
    second = "".join(new_lines[1:2])
    steps_out = width_of(second) < width_of(left_out) and second not in old_lines and not _CLOSER.match(second)
    if steps_out or (new_lines[0].strip() and indent_of(new) != indent_of(old)):
        return splice.noted(f"The match began after the start of line {line}: check each new line's level.")
    return splice


def _pulls_up_a_line(left_out: str, old: list[str], new: list[str]) -> bool:
    """Whether a later line would come first, and go deeper behind the indentation that was left out."""
    head, depth = new[0].strip(), width_of(left_out + new[0])
    moved = set(old[1:]) - set(new[1:])
    return head not in ("", old[0].strip()) and any(line.strip() == head and width_of(line) < depth for line in moved)


def _adds_shallower_line(left_out: str, old: list[str], new: list[str]) -> bool:
    """Such a line may be meant to stand beside the first one, or at the level that it has."""
    margin, added = width_of(left_out + old[0]), set(new[1:]) - set(old[1:])
    return shape_of(old) != shape_of(new) and any(line.strip() and width_of(line) < margin for line in added)


def _counts_from_match(left_out: str, old: str, new: str) -> bool:
    """Whether the new text's later lines were indented to go with the match, and not with the file."""
    first, *later = new.split("\n")
    second = next((line for line in later if line.strip()), None)
    return second is not None and (opens_block(first) or indent_of(second) != left_out + indent_of(old))


def _counts_from_first_word(buffer: EditBuffer, line: int, new: list[str]) -> bool | None:
    """The same, for a match that has none of its line's indentation. None means that either could be meant."""
    if len(new) < 2 or not new[0].strip() or indent_of(new[0]):
        return False
    around = _lines_above(buffer, line) + buffer.lines(line, 1)
    margin, old = width_of(around[-1]), around[-1].strip()
    first, *later = [
        one for one, inside in zip(new, begin_in_strings(new, ""), strict=True) if one.strip() and not inside
    ]
    if not later or counts_from_margin([first, *later], margin, around):
        return False
    if min(map(width_of, later)) >= margin and not _HEADER.match(first):
        return False
    is_sure = bool(indent_of(later[0])) or (first.strip() != old and old in map(str.strip, later))
    if not is_sure:
        goes_on = _BLOCK_GOES_ON.match(buffer.flat, buffer.index.start_of(line + 1))
        has_gap = not new[1].strip()
        if _CLOSER.match(later[0]) or (has_gap and not goes_on):
            return False  # The new text ends the block, and may add something after it.
        is_sure = bool(goes_on) and not has_gap and (opens_block(first) or not opens_block(later[0]))
    return True if is_sure and not buffer.open_string_at(line) else None


class _Pair(NamedTuple):
    """One line's indentation in the pattern, and in the file."""

    given: str
    found: str


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def width_of(line: str) -> int:
    """The columns of a line's indentation."""
    return len(indent_of(line).expandtabs(_TAB_WIDTH))


def reindent(new: list[str], pattern: list[str], matched: list[str], above: list[str]) -> list[str]:
    """The replacement's lines as they go in. `matched` is the file's lines, and `above` some that come before them."""
    pairs = [
        _Pair(indent_of(one), indent_of(other)) for one, other in zip(pattern, matched, strict=True) if one.strip()
    ]
    if all(pair.given == pair.found for pair in pairs) or _only_quote_is_short(new, pattern, pairs):
        lines = list(new)
    elif shape_of(new) == shape_of(pattern):  # Each line takes the place of the one that it replaces.
        lines = [
            indent_of(found) + line.lstrip(" \t") if line.strip() else line
            for line, found in zip(new, matched, strict=True)
        ]
    elif not pairs[0].given and (from_margin := _from_margin(new, pattern, pairs, above + matched[:1])):
        return from_margin
    else:
        lines = _shift(new, pairs)
    return with_kept_lines(lines, new, pattern, matched)


def shape_of(lines: list[str]) -> list[str | None]:
    return [indent_of(line) if line.strip() else None for line in lines]


def with_kept_lines(lines: list[str], new: list[str], pattern: list[str], matched: list[str]) -> list[str]:
    """Lines that the replacement repeats from the pattern stay as the file has them, trailing white space included."""
    from rapidfuzz.distance import Indel

    if pattern != matched:
        for block in Indel.opcodes(pattern, new).as_matching_blocks():
            lines[block.b : block.b + block.size] = matched[block.a : block.a + block.size]
    return lines


def _only_quote_is_short(new: list[str], pattern: list[str], pairs: list[_Pair]) -> bool:
    """Whether the quoted lines lack one space and the added ones do not, as when a patch's context has no prefix."""
    if not all(found in (given, f" {given}") for given, found in pairs):
        return False
    margin = min(len(pair.found) for pair in pairs if pair.found)
    return all((width_of(line) - margin) % 2 == 0 for line in {*new} - {*pattern} if line.strip())


def _from_margin(new: list[str], pattern: list[str], pairs: list[_Pair], around: list[str]) -> list[str] | None:
    """Under an unindented pattern: the replacement's lines if they already carry the file's indentation, else None."""
    margin = pairs[0].found
    first = next((line for line in new if line.strip()), "")
    # Such a pattern was copied from its first word on, so only its first line lacks the indentation.
    is_copied = len(pairs) > 1 and all(width_of(pair.given) == width_of(pair.found) for pair in pairs[1:])
    if not margin or not (is_copied or _carries_indentation(new, pattern, width_of(margin), around)):
        return None
    lines = [_in_style_of(margin, line, pairs) for line in new]
    if first and not indent_of(first) and (first is new[0] or not is_copied):
        lines[new.index(first)] = margin + first
    return lines


def _carries_indentation(new: list[str], pattern: list[str], margin: int, around: list[str]) -> bool:
    if width := width_of(next((line for line in new if line.strip()), "")):
        above = next((line for line in reversed(around[:-1]) if line.strip()), "")
        # It does if, on top of the margin, it would stand too deep for the line above.
        return margin + width > width_of(above) and (width_of(above) < margin or not opens_block(above))
    if {*new} <= {*pattern}:
        return False
    # The pattern is known not to carry it. If it looks as if it did, its look proves nothing of the replacement.
    return counts_from_margin(new, margin, around) and not counts_from_margin(pattern, margin, around)


def _in_style_of(margin: str, line: str, pairs: list[_Pair]) -> str:
    """A line with tabs or spaces as the file has them. It keeps its column."""
    indent = indent_of(line)
    if not line.strip() or indent[:1] in ("", margin[0]) or _Pair(indent, indent) in pairs:
        return line
    tabs, spaces = divmod(width_of(line), _TAB_WIDTH) if margin[0] == "\t" else (0, width_of(line))
    return "\t" * tabs + " " * spaces + line[len(indent) :]


def _shift(new: list[str], pairs: list[_Pair]) -> list[str]:
    """Move each line by the difference between pattern and file, and convert its levels to the file's."""
    given, found = pairs[0]
    indents = [indent_of(line) for line in new if line.strip()]
    all_given = "".join([*(pair.given for pair in pairs), *indents])
    from_tabs, to_tabs = "\t" in all_given, "\t" in ("".join(pair.found for pair in pairs) or all_given)
    scale = _scale(pairs) if len(set(all_given)) == 1 else None
    if scale is None and from_tabs != to_tabs:
        tab = _tab_width(pairs[0], to_tabs, indents)
        scale = Fraction(1, tab) if to_tabs else Fraction(tab)

    def moved(indent: str) -> str:
        if indent.startswith(given):
            return found + indent[len(given) :]
        return found[: max(len(found) - len(given) + len(indent), 0)]

    def converted(indent: str, ratio: Fraction) -> str:
        # Spaces after tabs align the text, and are no level.
        levels, base = (indent.rstrip(" "), given.rstrip(" ")) if from_tabs else (indent, given)
        steps = (len(levels) - len(base)) * ratio
        alignment = " " * (len(indent) - len(levels) + int((steps - floor(steps)) / ratio))
        return ("\t" if to_tabs else " ") * max(len(found) + floor(steps), 0) + alignment

    same_style = from_tabs == to_tabs and scale in (None, 1)
    placed = {one: moved(one) if same_style else converted(one, scale or Fraction(1)) for one in set(indents)}
    placed[given] = found
    return [placed[indent_of(line)] + line.lstrip(" \t") if line.strip() else line for line in new]


def _scale(pairs: list[_Pair]) -> Fraction | None:
    """File characters for each pattern character, if the matched lines step in and agree on it."""
    given, found = pairs[0]
    steps = {(len(pair.given) - len(given), len(pair.found) - len(found)) for pair in pairs} - {(0, 0)}
    scales = {Fraction(other, one) if one else Fraction(0) for one, other in steps}
    return scales.pop() if len(scales) == 1 and min(scales) > 0 else None


def _tab_width(first: _Pair, to_tabs: bool, indents: list[str]) -> int:
    spaces, tabs = (len(first.given), len(first.found)) if to_tabs else (len(first.found), len(first.given))
    if tabs and spaces > tabs and spaces % tabs == 0:
        return spaces // tabs
    step = gcd(*map(len, indents)) if to_tabs else 0
    return step if step in (2, 3) else _TAB_WIDTH


def counts_from_margin(lines: list[str], margin: int, around: list[str]) -> bool:
    """Whether lines whose first is unindented, and will stand at column `margin`, carry the file's indentation.

    Under the pattern `return 1`, one model writes `x = 1\\nreturn x` and another `x = 1\\n    return x`. Only the step
    from the first line to the next differs between the two, so that step decides. It works on any language's look.
    `around` is some lines of the file, which show how far it indents one level.
    """
    first, *later = [line for line in lines if line.strip()] or [""]
    if not later or not (step := width_of(later[0])):
        return False
    code = _code(first)
    if brackets := _open_brackets(code):
        closer = _closing_line(later, len(brackets))
        if closer is not None and width_of(closer) in (0, margin):
            return width_of(closer) == margin
        if not code.endswith(("(", "[", "{")) and step == brackets[-1] + 1:
            return False  # It is aligned with the bracket.
    elif _LIST_ITEM.match(code) and step == margin and step != len(code) - len(code[1:].lstrip()):
        return step >= 2 * _level(around)
    elif not (opens_block(first) or _CONTINUATION.match(later[0].lstrip())):
        return True
    return step > margin


def opens_block(line: str) -> bool:
    code = _code(line.strip())
    if _open_brackets(code) or _LIST_ITEM.match(code) or _KEYWORD.match(code):
        return True
    return bool(_OPEN_END.search(code)) and not _CLOSED_END.search(code)


def _code(line: str) -> str:
    """A line without its comment. Strings are blanked out, and keep their length."""
    return _STRING_OR_COMMENT.sub(lambda found: "_" * len(found[1] or ""), line).rstrip()


def _open_brackets(code: str) -> list[int]:
    columns: list[int] = []
    for column, char in enumerate(code):
        if char in "([{":
            columns.append(column)
        elif char in ")]}" and columns:
            columns.pop()
    return columns


def _closing_line(lines: list[str], depth: int) -> str | None:
    """The line that begins by closing the first line's brackets, if there is one."""
    for line in lines:
        code = _code(line.strip())
        if depth <= len(code) - len(code.lstrip(")]}")):
            return line
        depth += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
        if depth <= 0:
            break
    return None


def _level(lines: list[str]) -> int:
    widths = [width_of(line) for line in lines if line.strip()]
    steps = Counter(deeper - width for width, deeper in pairwise(widths) if deeper > width)
    return steps.most_common(1)[0][0] if steps else _TAB_WIDTH
