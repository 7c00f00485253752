"""Three-way merge by lines, for undo and for drafts.

It follows `git merge-file`: two changes clash if they overlap or touch, unless they are the same change. The one
maintained library for this, merge3, is under the GPL, so the merge is built here on our own diff.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import cycle, takewhile
from typing import Literal, NamedTuple

from ..content.encoding import Encoding, by_bom, detect
from ..content.kinds import kind_of
from ..errors import BadEncoding
from .diffs import changed_blocks, split_lines

_BYTES = Encoding("latin-1")  # One character for each byte, so every byte comes back as it was.


MARKERS = "<<<<<<< draft", "=======", ">>>>>>> root"
_MIDDLE = re.compile(r"^=======\r?$", re.MULTILINE)
_BLOCK = re.compile(
    r"^<<<<<<< draft\r?\n(?P<ours>.*?)^=======\r?\n(?P<theirs>.*?)^>>>>>>> root\r?(?:\n|\Z)", re.MULTILINE | re.DOTALL
)

Side = Literal["ours", "theirs"]


class Clash(NamedTuple):
    ours: str
    theirs: str


class _Hunk(NamedTuple):
    """The lines of the base from `start` up to `end` became `lines`."""

    start: int
    end: int
    lines: list[str]


class Merged(NamedTuple):
    data: bytes
    ordinary_markers: tuple[int, ...] = ()  # Set if it holds a clash: how many lines of each marker are ordinary text.


def merge_bytes(base: bytes, ours: bytes, theirs: bytes, prefer: Side | None = None) -> Merged | None:
    """A file with both sides' changes to `base`. None if the versions are not text of one kind.

    Where the changes clash it has the side that is preferred, or else both between markers.
    """
    if base == theirs or ours == theirs:
        return Merged(ours)
    if base == ours:
        return Merged(theirs)
    versions = (base, ours, theirs) if base else (ours, theirs)
    if any(kind_of(version) != "text" for version in versions) or (encoding := _shared_encoding(versions)) is None:
        return None
    try:
        texts = [encoding.decode_exactly(version) if version else "" for version in (base, ours, theirs)]
    except BadEncoding:
        return None
    pieces = merge_text(*texts)
    newline = "\r\n" if texts[2].count("\r\n") * 2 > texts[2].count("\n") else "\n"
    text = "".join(piece if isinstance(piece, str) else _shown(piece, prefer, newline) for piece in pieces)
    clashes = sum(not isinstance(piece, str) for piece in pieces) if prefer is None else 0
    ordinary = tuple(count - clashes for count in _marker_counts(text)) if clashes else ()
    return Merged(encoding.bom + encoding.encode(text), ordinary)


def merge_text(base: str, ours: str, theirs: str) -> list[str | Clash]:
    """The text with both sides' changes to `base`, in pieces."""
    lines = split_lines(base)
    pieces: list[str | Clash] = []
    done = 0
    for start, end, sides in _regions(_hunks(lines, ours), _hunks(lines, theirs)):
        results = [_applied(lines, start, end, hunks) for hunks in sides if hunks]
        pieces.append("".join(lines[done:start]))
        pieces += ["".join(results[0])] if results[0] == results[-1] else _narrowed(*results)
        done = end
    return [*pieces, "".join(lines[done:])]


def has_clash(data: bytes, ordinary_markers: tuple[int, ...]) -> bool:
    """Whether a file has more lines of some marker than those that are its ordinary text."""
    counts = _marker_counts(_encoding_of(data).decode(data))
    return any(count > ordinary for count, ordinary in zip(counts, ordinary_markers, strict=True))


def settled(data: bytes, base: bytes, prefer: Side) -> bytes:
    """A file with each of its clashes replaced by one side. Those that `base` has too are ordinary text."""
    encoding = _encoding_of(data)
    ordinary = set(_BLOCK.findall(_encoding_of(base).decode(base)))

    def side(block: re.Match[str]) -> str:
        return block[0] if block.groups() in ordinary else block[prefer]

    return encoding.bom + encoding.encode(_BLOCK.sub(side, encoding.decode_exactly(data)))


def _narrowed(ours: list[str], theirs: list[str]) -> list[str | Clash]:
    """The lines that both sides begin or end with are no part of the clash."""
    from rapidfuzz.distance import Postfix, Prefix

    start = Prefix.similarity(ours, theirs)
    end = Postfix.similarity(ours[start:], theirs[start:])
    clash = Clash("".join(ours[start : len(ours) - end]), "".join(theirs[start : len(theirs) - end]))
    return ["".join(ours[:start]), clash, "".join(ours[len(ours) - end :])]


def _shown(clash: Clash, prefer: Side | None, newline: str) -> str:
    if prefer:
        return clash.ours if prefer == "ours" else clash.theirs
    ours, theirs = (side if not side or side.endswith("\n") else side + newline for side in clash)
    return f"{MARKERS[0]}{newline}{ours}{MARKERS[1]}{newline}{theirs}{MARKERS[2]}{newline}"


def _marker_counts(text: str) -> list[int]:
    """The outer markers count even if an edit has indented them or put them in a comment."""
    return [text.count(MARKERS[0]), len(_MIDDLE.findall(text)), text.count(MARKERS[2])]


def _encoding_of(data: bytes) -> Encoding:
    marked = by_bom(data)
    return _BYTES if marked is None else marked if marked.unit > 1 else _BYTES._replace(bom=marked.bom)


def _shared_encoding(versions: tuple[bytes, ...]) -> Encoding | None:
    """How to split all versions into lines. None if one side converted the file, since a merge would mix encodings."""
    encodings = [detect(version) for version in versions]
    if any(encoding.unit > 1 for encoding in encodings):
        return encodings[0] if len(set(encodings)) == 1 else None
    if all(version.startswith(BOM_UTF8) for version in versions):
        return _encoding_of(versions[0])
    beyond_ascii = [encoding for encoding, version in zip(encodings, versions, strict=True) if not version.isascii()]
    return _BYTES if len({encoding.codec == "utf-8" for encoding in beyond_ascii}) <= 1 else None


def _hunks(base: list[str], changed_text: str) -> list[_Hunk]:
    """One side's changes, in order.

    Among repeated lines a diff can put an insertion or a deletion in several places. Each is moved to the last of
    them, so that the same change made on both sides is seen to be the same, and is not made twice.
    """
    hunks: list[_Hunk] = []
    changed = split_lines(changed_text)
    for start, end, new_start, new_end in changed_blocks("".join(base), changed_text):
        hunk = _Hunk(start, end, changed[new_start:new_end])
        while hunks and (raised := _slid(base, hunk, hunks[-1].end)).start == hunks[-1].end:
            hunk = _joined(hunks.pop(), raised)
        hunks.append(hunk)
    lowered: list[_Hunk] = []
    for hunk in reversed(hunks):
        while lowered and (moved := _slid(base, hunk, lowered[-1].start)).end == lowered[-1].start:
            hunk = _joined(moved, lowered.pop())
        lowered.append(_slid(base, hunk, lowered[-1].start if lowered else len(base)))
    return lowered[::-1]


def _joined(first: _Hunk, second: _Hunk) -> _Hunk:
    return _Hunk(first.start, second.end, first.lines + second.lines)


def _slid(base: list[str], hunk: _Hunk, limit: int) -> _Hunk:
    """The same change as far as it can go towards line `limit`, which lies above or below it."""
    start, end, lines = hunk
    if lines and start < end:
        return hunk
    way, ahead = (1, range(end, limit)) if limit >= end else (-1, range(start - 1, limit - 1, -1))
    alike = (base[at] == line for at, line in zip(ahead, cycle((lines or base[start:end])[::way])))
    steps = way * sum(takewhile(bool, alike))
    turn = steps % len(lines) if lines else 0
    return _Hunk(start + steps, end + steps, lines[turn:] + lines[:turn])


def _regions(ours: list[_Hunk], theirs: list[_Hunk]) -> Iterator[tuple[int, int, tuple[list[_Hunk], list[_Hunk]]]]:
    """Each stretch of the base in which hunks overlap or touch, with the hunks of each side."""
    queue = sorted([(hunk, 0) for hunk in ours] + [(hunk, 1) for hunk in theirs], reverse=True)
    while queue:
        start = end = queue[-1][0].start
        sides: tuple[list[_Hunk], list[_Hunk]] = ([], [])
        while queue and queue[-1][0].start <= end:
            hunk, side = queue.pop()
            sides[side].append(hunk)
            end = max(end, hunk.end)
        yield start, end, sides


def _applied(base: list[str], start: int, end: int, hunks: list[_Hunk]) -> list[str]:
    lines: list[str] = []
    for hunk in hunks:
        lines += base[start : hunk.start] + hunk.lines
        start = hunk.end
    return lines + base[start:end]
