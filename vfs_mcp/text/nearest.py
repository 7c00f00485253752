"""Show what a missed edit probably meant."""

import re
import unicodedata

_SHOWN_LINES = 12
_SHOWN_WIDTH = 200


def nearest_lines(lines: list[str], pattern: str) -> str:
    from rapidfuzz import fuzz, process

    wanted = [_short(line) for line in pattern.removesuffix("\n").split("\n")[:100]]
    anchor = max(range(len(wanted)), key=lambda n: len(wanted[n]))
    short = [_short(line) for line in lines]
    near = process.extract(wanted[anchor], short, scorer=fuzz.ratio, limit=20, score_cutoff=30)
    if not near:
        return "Nothing in the file is like it. Read the file, and copy the text from there."
    starts = [max(index - anchor, 0) for _, _, index in near]
    start = max(starts, key=lambda at: sum(map(fuzz.ratio, wanted, short[at : at + len(wanted)])))
    there = "\n".join(lines[start : start + len(wanted)])
    cause = ""
    if "".join(there.split()) == "".join(pattern.split()):
        cause = " They differ only in white space."
    elif unicodedata.normalize("NFKC", pattern.strip()) in unicodedata.normalize("NFKC", there):
        cause = " They differ only in characters that look alike, such as composed accents."
    elif re.match(r"\d+\|", pattern):
        cause = " Leave out the line numbers."
    return f"Copy it from the file.{cause} The nearest lines are:\n{numbered(lines, start + 1, len(wanted))}"


def numbered(lines: list[str], first: int, count: int) -> str:
    shown = lines[first - 1 : first - 1 + min(count, _SHOWN_LINES)]
    return "\n".join(
        f"{number}|{line[:_SHOWN_WIDTH]}{'…' * (len(line) > _SHOWN_WIDTH)}" for number, line in enumerate(shown, first)
    )


def _short(line: str) -> str:
    return line.strip()[:_SHOWN_WIDTH]
