"""One reply of `read_content`, filled file by file until the budget is spent, and where the next one begins."""

import base64
import zlib
from bisect import bisect_left
from itertools import accumulate
from typing import Any, NamedTuple

from ... import limits
from ...content.encoding import UTF8, displayed
from ...content.source import Source
from ...errors import Conflict, VfsError
from ..kit.reply import Item, Reply, compact, failure, longest_start, media_block, no_room, shortened
from ..kit.tool import Call
from .opening import Form, Opened, not_shown

HINT = "For more, pass cursor; or read less with start_line and end_line."
_NOTES_ROOM = len(HINT) + 98
_FACTS_ROOM = len(',"content":"","truncated":true,"encoding":"windows-1252","encoding_guessed":true,')
_WIDEST = 4  # bytes in a character
_ANCHOR = 256  # bytes before a page's end that must be the same when the next page is asked for


class Mark(NamedTuple):
    """Where a page begins in a file."""

    offset: int = 0
    line: int = 0  # It stays 0 where it is not needed, since counting would read the whole file.
    anchor: int = 0  # a checksum of the bytes before


class Excerpt(NamedTuple):
    content: Any
    start: int  # where it begins in the source
    data: bytes  # the bytes that it shows
    rest: Mark | None
    whole_lines: bool = True  # False if not even one line fitted


class Page:
    def __init__(self, call: Call, form: Form) -> None:
        self.reply = Reply("")
        self.texts: list[str] = []
        self.failures: list[str] = []
        self._call, self._form = call, form
        self._room = call.budget - len("[") - _NOTES_ROOM
        self._media_room = limits.MEDIA_BYTES

    def add(self, name: str, opened: Opened | VfsError, mark: Mark, last: bool) -> Mark | None:
        """Add what fits of one file, and give the place where its rest begins, if there is any."""
        if isinstance(opened, VfsError):
            item = {"path": name} | failure(opened)
            item = item if self.texts else shortened(item, self._room + _NOTES_ROOM * last - 1)
            if not self._fits(item, last):
                return mark
            self.failures.append(compact(item))
            self.reply.codes.append(opened.code)
        elif opened.source:
            try:
                return self._add_text(name, opened, mark, last)
            except VfsError as error:
                return self.add(name, error, mark, last)
        else:
            facts, kind, data = _fit_media(opened.facts, opened.media, self._media_room)
            if not self._fits({"path": name} | facts, last):
                return self._later(name, mark, last)
            if data:
                self._media_room -= len(data)
                self.reply.blocks.append(media_block(kind, data))
            if data and "page" not in facts:  # The picture of a PDF's page is not the file.
                self._call.seen.knows_all(opened.entry.path, opened.media or b"")
            else:
                remember(self._call, opened)
        return None

    def _add_text(self, name: str, opened: Opened, mark: Mark, last: bool) -> Mark | None:
        assert opened.source
        room = self._room - len(compact({"path": name} | opened.facts)) - _FACTS_ROOM
        part, item = self._text_item(name, opened, mark, room)
        if fault := opened.source.fault:  # This may have come to light only now, and it takes room too.
            part, item = self._text_item(name, opened, mark, room - len(compact({"note": fault})))
        if part.rest and last and opened.source.size - part.rest.offset <= _NOTES_ROOM + _FACTS_ROOM:
            # The rest may fit in the room that was kept for a cursor, which would save a page.
            to_the_end, whole = self._text_item(name, opened, mark, self._room + _NOTES_ROOM)
            if not to_the_end.rest and self._fits(whole, True):
                remember(self._call, opened, to_the_end, follows_cursor=mark.offset > 0)
                return None
        is_worth_sending = part.whole_lines or (part.content and not self.texts)
        if is_worth_sending and self._fits(item, last and not part.rest):
            remember(self._call, opened, part, follows_cursor=mark.offset > 0)
            return part.rest
        return self._later(name, mark, last)

    def _text_item(self, name: str, opened: Opened, mark: Mark, room: int) -> tuple[Excerpt, Item]:
        source = opened.source
        assert source
        part = excerpt(source, self._form, *opened.lines, mark, room)
        item = {"path": name, "content": part.content} | opened.facts
        if source.encoding != UTF8:
            item["encoding"] = source.encoding.label
        if source.encoding.guessed:
            item["encoding_guessed"] = True
        if source.fault:
            item["note"] = source.fault
        if part.rest:
            item["truncated"] = True
        return part, item

    def _later(self, name: str, mark: Mark, last: bool) -> Mark | None:
        """Leave a file to the next page. One that no page can hold fails, so that those after it are still read."""
        return mark if self.texts else self.add(name, no_room(), mark, last)

    def _fits(self, item: Item, last: bool) -> bool:
        """The call's last item may take the room that was kept for a cursor."""
        text = _as_plain_text(item) if self._form == "numbered" else compact(item)
        size = len(compact(item) if "error" in item else text) + 1  # a page of failures is JSON in every format
        if size > self._room + _NOTES_ROOM * last:
            return False
        self.texts.append(text)
        self._room -= size
        return True


def remember(call: Call, file: Opened, part: Excerpt | None = None, *, follows_cursor: bool = False) -> None:
    """Note that the caller has been shown this part of the text. With none, it got only facts or an outline."""
    sha256, extracted = file.facts.get("sha256"), file.facts.get("extracted")
    seen = call.seen.before_read(file.entry.path, file.entry.size or 0, sha256)
    if seen.whole:  # It is remembered already.
        return
    if part and file.source and not file.is_cut_out:
        if part.rest or follows_cursor:
            seen = seen._replace(cut_short=bool(part.rest))
        if not (sha256 or extracted):
            seen = seen.with_hash_of(part.start, part.data)
        # A notebook's or table's text leaves out much, and a large document has no hash to show a change.
        if not extracted or (sha256 and extracted not in ("ipynb", "parquet")):
            start = 0 if part.start <= file.source.start else part.start
            seen = seen.with_shown(start, part.start + len(part.data), file.source.size)
    call.seen.put(file.entry.path, seen)


def _as_plain_text(item: Item) -> str:
    facts = compact({key: value for key, value in item.items() if key not in ("path", "content")})
    return f"==> {item['path']} <== {facts}" + (f"\n{item['content']}" if item.get("content") else "")


def _fit_media(facts: Item, data: bytes | None, room: int) -> tuple[Item, str, bytes | None]:
    """What to say of a file that is not text, and the type and bytes of what to send of it, if anything."""
    kind = facts["mime_type"]
    if data and kind.startswith("image/"):
        from ...content import images  # Importing Pillow would slow every start.

        try:
            picture = images.fit(data, kind, room)
        except images.UnfitImage as error:
            return not_shown(facts, str(error)), kind, None
        return facts | ({"note": picture.note} if picture.note else {}), picture.mime_type, picture.data
    if data and len(data) > room:
        return not_shown(facts, "this reply's media are at their limit; read it alone"), kind, None
    return facts, kind, data


def excerpt(source: Source, form: Form, first: int | None, last: int | None, mark: Mark, room: int) -> Excerpt:
    """The lines from `first` to `last`, or those from `mark` on if an earlier page ended there."""
    if mark.offset and _anchor(source, mark.offset) != mark.anchor:
        raise Conflict("This file has changed since the last page. Read it again without the cursor.")
    if form == "base64":
        return _base64(source, mark.offset, room)
    needs_numbers = form != "raw" or (last or 0) > 0
    offset, line = mark[:2] if mark.offset else _start(source, first or 1, needs_numbers)
    data, text, has_more = _text_from(source, offset, line, last, room)
    if form == "raw":
        content, taken = _raw(text, room, has_more)
    else:
        content, taken = _by_line(text, line, room, has_more, as_json=form == "lines")
    is_finished = taken == len(text) and not has_more
    if last or not is_finished:
        data = data[: _size_of(source, offset, data, text[:taken])]
    if is_finished:
        return Excerpt(content, offset, data, None)
    end = offset + len(data)
    lines = text.count("\n", 0, taken)
    return Excerpt(content, offset, data, Mark(end, line + lines if line else 0, _anchor(source, end)), lines > 0)


def _base64(source: Source, offset: int, room: int) -> Excerpt:
    data = source.fetch(offset, offset + max(room, 0) // 4 * 3)
    end = offset + len(data)
    rest = Mark(end, 0, _anchor(source, end)) if end < source.size else None
    return Excerpt(base64.b64encode(data).decode(), offset, data, rest, not rest)


def _text_from(source: Source, offset: int, line: int, last: int | None, room: int) -> tuple[bytes, str, bool]:
    """Enough bytes to fill the room, their text, and whether the range goes on after it."""
    stop = source.tail_start(-last - 1) if last and last < 0 else source.size
    end = min(stop, offset + (max(room, 0) + 2) * _WIDEST)
    data = source.fetch(offset, end)
    has_more = end < min(stop, source.size)  # A compressed file's size may have come to light only now.
    if source.encoding.has_shifts:
        text = "".join(source.shifted_text(offset, data))
    else:
        text = source.decode(data, final=not has_more)
    if last and last > 0 and text.count("\n") > last - line:
        past_the_range = text.split("\n", max(last - line + 1, 0))[-1]
        return data, text[: len(text) - len(past_the_range)], False
    return data, text, has_more


def _size_of(source: Source, offset: int, data: bytes, text: str) -> int:
    """How many bytes of `data`, which lies at `offset`, hold this start of its text."""
    if source.encoding.has_shifts:
        return bisect_left([0, *accumulate(map(len, source.shifted_text(offset, data)))], len(text))
    return len(source.encoding.encode(text))


def _start(source: Source, first: int, numbered: bool) -> tuple[int, int]:
    if first > 0:
        return source.line_start(first), first
    offset = source.tail_start(-first)
    return offset, source.line_number(offset) if numbered else 0


def _anchor(source: Source, offset: int) -> int:
    """It covers all the earlier pages while a read holds them anyway, and after that only the end of the last."""
    return zlib.crc32(source.fetch(0 if offset < limits.WHOLE_READ_BYTES else offset - _ANCHOR, offset))


def _raw(text: str, room: int, more: bool) -> tuple[str, int]:
    # Escapes take six characters at the most.
    taken = len(text) if len(text) * 6 <= room else longest_start(text, room)
    if taken < len(text) or more:
        taken = text.rfind("\n", 0, taken) + 1 or taken
    return displayed(text[:taken]), taken


def _by_line(text: str, number: int, room: int, more: bool, as_json: bool) -> tuple[Any, int]:
    """A line is split only when it is first on the page. Its pieces then carry the same number."""
    lines: list[Any] = []
    taken = 0
    while taken < len(text):
        end = text.find("\n", taken) + 1
        line = text[taken : end - 1].removesuffix("\r") if end else text[taken:]
        frame = len(str(number)) + (len('{"lineNumber":,"content":""},') if as_json else len("|\n"))
        size = longest_start(line, room - frame) if as_json else min(len(line), room - frame)
        whole = size == len(line) and room >= frame and bool(end or not more)
        if not whole and (lines or size <= 0):
            break
        piece = displayed(line[:size])
        lines.append({"lineNumber": number, "content": piece} if as_json else f"{number}|{piece}")
        if not whole:
            taken += size
            break
        room -= frame + (len(compact(piece)) - 2 if as_json else size)
        taken, number = end or len(text), number + 1
    return lines if as_json else "\n".join(lines), taken
