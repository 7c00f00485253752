"""read_content: files, line ranges and tails, a page at a time."""

from typing import Literal, Self

from pydantic import Field, model_validator

from .. import limits
from ..errors import VfsError
from ..text.encoding import BASE64, UTF8
from .kit.arguments import Arguments, Batch
from .kit.cursor import Cursor
from .kit.excerpts import Form, Mark, excerpt
from .kit.opening import Opened, media_block, not_shown, open_file
from .kit.reply import Item, Reply, compact, failure, no_room, shortened
from .kit.tool import READS, Call, tool

DESCRIPTION = """
Read files, several in one call. From a big file read only what you need: start_line and end_line (1-based,
inclusive) with format "numbered", the cheapest form, which gives plain `12|text` lines. For a tail pass a negative
start_line (-50 is the last 50 lines) with format "raw". With no range, content is the exact text. A reply that is cut
ends with next_cursor. The sha256 it gives can guard a later write or edit. Images and audio come as such; PDF, docx,
xlsx and pptx as their text; a notebook without its pictures with format "text". Encodings are detected.
"""
_HINT = "For more, pass cursor; or read less with start_line and end_line."
_NOTES_ROOM = len(_HINT) + 90
_FACTS_ROOM = len(',"content":"","truncated":true,"encoding":"windows-1252","encoding_guessed":true')


class ReadContent(Arguments):
    paths: Batch[str]
    start_line: int | None = None
    end_line: int | None = None
    format: Literal["lines", "raw", "numbered", "text"] | None = Field(
        None, description='With a range, "lines" (the default) gives [{lineNumber, content}] and "raw" the text'
    )
    encoding: str | None = Field(None, description='Overrides detection; "base64" gives any bytes')
    cursor: str | None = None

    @model_validator(mode="after")
    def _range(self) -> Self:
        first, last = self.start_line, self.end_line
        if first == 0 or last == 0:
            raise ValueError("lines count from 1, or from -1 at the end; there is no line 0")
        if first and last and (first > 0) == (last > 0) and last < first:
            raise ValueError("end_line is before start_line; swap them")
        if self.encoding == BASE64 and (first or last or self.format == "numbered"):
            raise ValueError("base64 has no lines; leave out the range and format")
        return self

    @property
    def form(self) -> Form:
        if self.encoding == BASE64:
            return "base64"
        if self.format == "numbered":
            return "numbered"
        return "lines" if (self.start_line or self.end_line) and self.format in (None, "lines") else "raw"


class _Page:
    def __init__(self, call: Call, arguments: ReadContent) -> None:
        self.reply = Reply("")
        self.texts: list[str] = []
        self.failures: list[str] = []
        self._arguments, self._form = arguments, arguments.form
        self._room = call.budget - _NOTES_ROOM
        self._media_room = limits.MEDIA_BYTES

    def add(self, name: str, opened: Opened | VfsError, mark: Mark) -> Mark | None:
        """Add what fits of one file, and give the place where its rest begins, if there is any."""
        if isinstance(opened, VfsError):
            item = {"path": name} | failure(opened)
            item = item if self.texts else shortened(item, self._room - len(name) - 10)
            if not self._fits(item):
                return mark
            self.failures.append(compact(item))
            self.reply.codes.append(opened.code)
        elif opened.source:
            return self._add_text(name, opened, mark)
        elif opened.media and len(opened.media) > self._media_room:
            facts = not_shown(opened.facts, "this reply's media are at their limit; read it alone")
            return None if self._fits({"path": name} | facts) else mark
        elif not self._fits({"path": name} | opened.facts):
            return mark
        elif opened.media:
            self._media_room -= len(opened.media)
            self.reply.blocks.append(media_block(opened.facts["mime_type"], opened.media))
        return None

    def _add_text(self, name: str, opened: Opened, mark: Mark) -> Mark | None:
        assert opened.source
        arguments, facts = self._arguments, opened.facts
        room = self._room - len(compact(name)) - _FACTS_ROOM - sum(len(key) + len(str(facts[key])) + 6 for key in facts)
        try:
            part = excerpt(opened.source, self._form, arguments.start_line, arguments.end_line, mark, room - 12)
        except VfsError as error:
            return self.add(name, error, mark)
        if not part.whole_lines and self.texts:
            return mark
        if part.rest and not part.content:
            raise no_room()
        if (encoding := opened.source.encoding) != UTF8:
            facts = facts | {"encoding": encoding.label} | ({"encoding_guessed": True} if encoding.guessed else {})
        if part.rest:
            facts = facts | {"truncated": True}
        return part.rest if self._fits({"path": name, "content": part.content} | facts) else mark

    def _fits(self, item: Item) -> bool:
        text = _as_plain_text(item) if self._form == "numbered" else compact(item)
        if len(text) + 1 > self._room:
            if not self.texts:
                raise no_room()
            return False
        self.texts.append(text)
        self._room -= len(text) + 1
        return True


def _as_plain_text(item: Item) -> str:
    facts = compact({key: value for key, value in item.items() if key not in ("path", "content")})
    return f"==> {item['path']} <== {facts}" + (f"\n{item['content']}" if item.get("content") else "")


def read_content(call: Call, arguments: ReadContent) -> Reply:
    index, *numbers = Cursor.decode(arguments.cursor, arguments, 4).numbers
    mark: Mark | None = Mark(*numbers)
    fs, page = call.root.fs, _Page(call, arguments)
    as_text, tail = arguments.format == "text", (arguments.start_line or 0) < 0

    def opened(given: str) -> tuple[str, Opened | VfsError]:
        call.pulse.check()
        try:
            return fs.label(given), open_file(call, given, arguments.encoding, as_text=as_text, tail=tail)
        except VfsError as error:
            return fs.label(given), error

    for name, file in fs.each(opened, arguments.paths[index:]):
        mark = Mark() if page.texts and call.pulse.overdue else page.add(name, file, mark or Mark())
        if mark:
            page.reply.notes = {"next_cursor": Cursor(b"", (index, *mark)).encode(arguments), "hint": _HINT}
            break
        index += 1
    reply = page.reply
    failed = len(page.failures) == len(page.texts)
    # Only a page that is the whole call can say that every item failed.
    reply.is_error = failed and (len(arguments.paths) == 1 or not (arguments.cursor or reply.notes))
    if arguments.form == "numbered" and not failed:
        reply.text = "\n".join(page.texts)
    else:
        reply.text = f"[{','.join(page.failures if failed else page.texts)}]"
    return reply


TOOL = tool("read_content", "Read files", DESCRIPTION, READS, ReadContent, read_content)
