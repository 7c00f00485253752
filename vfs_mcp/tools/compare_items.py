"""compare_items: the difference between two files or two folders."""

import zlib
from bisect import bisect_right
from collections.abc import Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from weakref import WeakKeyDictionary

from pydantic import Field

from .. import limits
from ..content.encoding import detect
from ..content.kinds import Text, any_text, kind_of
from ..errors import Conflict, InvalidArgument, TooLarge, Unsupported
from ..fs.confinement import ResolvedPath
from ..fs.entry import Entry, order
from ..fs.paths import show
from ..root import Root
from ..search.walk import Filter, Walk
from ..text.diffs import unified
from .kit.arguments import Arguments
from .kit.editing import read_whole
from .kit.notes import walk_notes
from .kit.paging import Cursor, page
from .kit.reply import Reply, compact
from .kit.tool import READS, Call, tool

DESCRIPTION = """
See how two files or two folders differ, without reading either. Files give a unified diff, or "identical". Folders
give the paths that were added, removed or changed, skipping what search_files skips.
"""
_HINT = "For more, pass cursor; or lower context_lines."
_NOTES_ROOM = len(_HINT) + 70
_LARGE_BYTES = limits.MIB  # of both files; below it, a diff is made again for each page
Places = tuple[ResolvedPath, ResolvedPath]
Pair = tuple[bytes, Entry | None, Entry | None]  # a position relative to the two folders, and what each has there

# More threads would gain no time, and the allocator keeps the memory that each of them has used.
_large_diff_threads = ThreadPoolExecutor(2, "vfs-mcp diff")
_last_large_diff: WeakKeyDictionary[Root, tuple[Hashable, str]] = WeakKeyDictionary()


class CompareItems(Arguments):
    old: str
    new: str
    context_lines: int = Field(3, ge=0, le=limits.CONTEXT_LINES)
    cursor: str | None = None


def compare_items(call: Call, arguments: CompareItems) -> Reply:
    fs = call.fs
    places = fs.locate(arguments.old), fs.locate(arguments.new)
    old, new = (fs.info(place).entry for place in places)
    if (old.kind == "directory") != (new.kind == "directory"):
        raise InvalidArgument("One is a folder and the other is not. Name two files, or two folders.")
    if old.kind == "directory":
        return _compare_folders(call, arguments, *places)
    return _compare_files(call, arguments, places, (old, new))


def _compare_files(call: Call, arguments: CompareItems, places: Places, entries: tuple[Entry, Entry]) -> Reply:
    (start, last_checksum), context = Cursor.decode(arguments.cursor, arguments, 2).numbers, arguments.context_lines
    same, sizes = _known_same(call, *entries), [entry.size or 0 for entry in entries]
    is_too_large = max(sizes) > limits.EDIT_BYTES
    if same or (is_too_large and same is None and _same_bytes(call, *entries)):
        return Reply("identical")
    if is_too_large and all(entry.kind == "file" for entry in entries):
        raise TooLarge(
            f"The files differ, but the limit for a diff is {limits.in_words(limits.EDIT_BYTES)}. "
            "Search them, or read them in ranges."
        )
    is_large = sum(sizes) > _LARGE_BYTES
    diff = _large_diff(call, places, entries, context) if is_large else _diff_text(call, places, context)
    checksum = zlib.crc32(diff.encode())
    if start and checksum != last_checksum:
        raise Conflict("A file has changed since the last page. Compare again without the cursor.")
    if len(diff) - start <= call.budget:
        return Reply(diff[start:])
    end = start + call.budget - _NOTES_ROOM
    end = diff.rfind("\n", start, end) + 1 or end
    return Reply(diff[start:end], {"next_cursor": Cursor(b"", (end, checksum)).encode(arguments), "hint": _HINT})


def _large_diff(call: Call, places: Places, entries: tuple[Entry, Entry], context: int) -> str:
    """The last one is kept, and is used again for as long as the store gives both files the same versions."""
    with call.fs.scan(deep=False) as scan:
        versions = [None if isinstance(read, OSError) else read[1] for read in scan.read_many(entries, 1)]
    made_from, diff = _last_large_diff.get(call.root, (None, ""))
    if None in versions or made_from != (places, context, *versions):
        diff = _large_diff_threads.submit(_diff_text, call, places, context).result()
        _last_large_diff[call.root] = (places, context, *versions), diff
    return diff


def _diff_text(call: Call, places: Places, context: int) -> str:
    call.progress.check()
    names = [show(place.spelled) for place in places]
    old, new = (read_whole(call.fs, place, show(place.spelled), "diff")[0] for place in places)
    if old == new:
        return "identical"
    before, after = _text(call, old), _text(call, new)
    if before is None or after is None:
        return f"Binary files {names[0]} and {names[1]} differ ({len(old):,} and {len(new):,} bytes)"
    faults = "".join(f"{name}: {one.fault}\n" for name, one in zip(names, (before, after), strict=True) if one.fault)
    if before.text != after.text:
        if before.text.replace("\r\n", "\n") == after.text.replace("\r\n", "\n"):
            faults += "Only line ends (LF, CRLF) differ.\n"
        return faults + unified(before.text, after.text, names[0], names[1], context)
    if before.extracted or after.extracted:
        return f"{faults}{names[0]} and {names[1]} differ, but not in their text"
    labels = ", ".join(detect(data, call.fs.default_encoding).label for data in (old, new))
    return f"{names[0]} and {names[1]} differ, but only in encoding: {labels}"


def _text(call: Call, data: bytes) -> Text | None:
    try:
        return any_text(data, call.fs.default_encoding, call.progress.check)
    except Unsupported:  # It may be a scan, say. That its bytes differ is still an answer.
        return None
    except TooLarge:
        if kind_of(data) == "compressed":
            raise
        return None


def _known_same(call: Call, old: Entry, new: Entry) -> bool | None:
    """Whether two entries are the same, if that can be told without reading them."""
    fs = call.fs
    if old.kind != new.kind or (old.kind == "file" and old.size != new.size):
        return False
    if old.kind != "file":
        if old.kind == "link" and all(fs.capabilities_at(link.path).links for link in (old, new)):
            return fs.link_target(old) == fs.link_target(new)
        return None
    return True if old.size == 0 or fs.same_version(old, new) else None


def _same_bytes(call: Call, old: Entry, new: Entry) -> bool:
    chunks = zip_longest(call.fs.chunks(old), call.fs.chunks(new))
    return all(one == other for one, other in call.progress.watching(chunks))


def _compare_folders(call: Call, arguments: CompareItems, old: ResolvedPath, new: ResolvedPath) -> Reply:
    fs, after = call.fs, Cursor.decode(arguments.cursor, arguments, 0).position
    prefixes = [order(Entry(place.path, "directory")).removeprefix(b"/") for place in (old, new)]

    def walk(place: ResolvedPath, prefix: bytes) -> Walk:
        return call.walk(place, Filter(), after=after and prefix + after)

    with walk(old, prefixes[0]) as left, walk(new, prefixes[1]) as right:

        def verdict(pair: Pair) -> tuple[str | None, bytes]:
            position, one, other = pair
            status = "removed" if other is None else "added" if one is None else None
            if status and (_skipped(right, prefixes[1] + position) if one else _skipped(left, prefixes[0] + position)):
                status = None
            try:
                if one and other and (same := _known_same(call, one, other)) is not True:
                    differs = same is False or (one.kind == "file" and not _same_bytes(call, one, other))
                    status = "changed" if differs else None
            except OSError as error:
                assert one
                left.could_not_read(one, error)
            path = show(position.decode("utf-8", "surrogateescape"))
            return status and compact({"path": path, "status": status}), position

        def notes_at(end: bytes | None) -> dict[str, object]:
            ends = [(left, end and prefixes[0] + end), (right, end and prefixes[1] + end)]
            return walk_notes(ends, lift="compare those by name")

        pairs = _merged(_leaves(left, len(prefixes[0])), _leaves(right, len(prefixes[1])))
        return page(call, arguments, fs.each(verdict, pairs), Cursor, notes_at, "compare smaller folders")


def _skipped(walk: Walk, position: bytes) -> bool:
    """Whether a walk passed over this place, so that its absence there says nothing."""
    at = bisect_right(walk.ignored, position)
    places = [*walk.ignored[max(at - 1, 0) : at], *(place for place, _ in walk.unreadable)]
    return any(position == place or (place.endswith(b"/") and position.startswith(place)) for place in places)


def _leaves(walk: Walk, skip: int) -> Iterator[tuple[bytes, Entry]]:
    """Files, links and empty folders."""
    folder = None
    for batch in walk.batches():
        for entry in batch:
            position = order(entry)[skip:]
            if folder and not position.startswith(folder[0]):
                yield folder
            folder = (position, entry) if entry.kind == "directory" else None
            if not folder:
                try:
                    yield position, walk.scan.describe(entry)
                except OSError as error:
                    walk.could_not_read(entry, error)
    if folder:
        yield folder


def _merged(left: Iterator[tuple[bytes, Entry]], right: Iterator[tuple[bytes, Entry]]) -> Iterator[Pair]:
    one, other = next(left, None), next(right, None)
    while one or other:
        position = min(side[0] for side in (one, other) if side)
        here = [side[1] if side and side[0] == position else None for side in (one, other)]
        # A folder that is empty on one side only is neither added nor removed.
        filled = position.endswith(b"/") and any(
            s and s[0] != position and s[0].startswith(position) for s in (one, other)
        )
        if not filled:
            yield position, here[0], here[1]
        one, other = next(left, None) if here[0] else one, next(right, None) if here[1] else other


TOOL = tool("compare_items", "Compare files or folders", DESCRIPTION, READS, CompareItems, compare_items)
