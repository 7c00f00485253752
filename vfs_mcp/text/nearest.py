"""Show what a missed edit probably meant."""

import re
import unicodedata

_SHOWN_LINES = 12
_SHOWN_WIDTH = 200
_CLOSE = 80  # of 100; a guess at where a typo ends and other text begins


def nearest_lines(lines: list[str], pattern: str) -> str:
    if not lines:
        return "The file is empty. To add text, leave out search_pattern and pass start_line 1."
    if len(lines) == 1 and "\r" in lines[0]:
        return (
            "This file's lines end in CR alone, so it counts as one line. "
            "Match text within a line, or convert it with replace_content from CR to LF."
        )
    wanted = [_short(line) for line in pattern.removesuffix("\n").split("\n")[:100]]
    start = _nearest_start([_short(line) for line in lines], wanted)
    if start is None:
        return "Nothing in the file is like it. Read the file, and copy the text from there."
    cause = _cause(pattern, "\n".join(lines[start : start + len(wanted)]))
    return f"Copy it from the file.{cause}\nThe nearest lines are:\n{numbered(lines, start + 1, len(wanted))}"


def numbered(lines: list[str], first: int, count: int) -> str:
    shown = lines[first - 1 : first - 1 + min(count, _SHOWN_LINES)]
    return "\n".join(
        f"{number}|{line[:_SHOWN_WIDTH]}{'…' * (len(line) > _SHOWN_WIDTH)}" for number, line in enumerate(shown, first)
    )


def _nearest_start(lines: list[str], wanted: list[str]) -> int | None:
    from rapidfuzz import fuzz, process

    anchor = max(range(len(wanted)), key=lambda n: len(wanted[n]))
    near = process.extract(wanted[anchor], lines, scorer=fuzz.ratio, limit=20, score_cutoff=30)
    if not near or near[0][1] < _CLOSE:  # it may be meant as part of a longer line
        longer = [line if len(line) > len(wanted[anchor]) else "" for line in lines]
        near = process.extract(wanted[anchor], longer, scorer=fuzz.partial_ratio, score_cutoff=_CLOSE) or near
    starts = [max(index - anchor, 0) for _, _, index in near]
    return max(starts, key=lambda at: sum(map(fuzz.ratio, wanted, lines[at : at + len(wanted)])), default=None)


def _cause(pattern: str, there: str) -> str:
    if [line.strip() for line in pattern.strip().split("\n")] == [line.strip() for line in there.strip().split("\n")]:
        return " They differ only in white space at the start or end of a line."
    if "".join(there.split()) == "".join(pattern.split()):
        return " They differ only in white space."
    if unicodedata.normalize("NFKC", pattern.strip()) in unicodedata.normalize("NFKC", there) and not (
        pattern.isascii() and there.isascii()
    ):
        return " They differ only in characters that look alike, such as composed accents."
    if re.match(r"\d+\|", pattern):
        return " Leave out the line numbers."
    return ""


def _short(line: str) -> str:
    return line.strip()[:_SHOWN_WIDTH]
