"""Open what a read asks for: a file, or a part such as "a.py:10-20", "a.py::Class.method" or "a.pdf#page=3".

A file's content decides whether it is text, a document, media or binary.
"""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ... import limits, tables
from ...content import documents, media
from ...content.compressed import ARCHIVE_HINT, compression_of, has_archive_name
from ...content.encoding import BASE64, UTF8, by_bom, displayed, is_binary, named, unmarked_utf16
from ...content.kinds import kind_of, open_compressed
from ...content.source import Source
from ...errors import InvalidArgument, NotFound, TooLarge, Unavailable, Unsupported, VfsError
from ...fs import paths
from ...fs.entry import Entry
from ...fs.rooted import RootedFileSystem
from ...fs.types import type_by_name
from ...outline import Definition, Outline, comment_start, language_of, outline_of, outline_of_document
from ..kit.arguments import Arguments, Batch, Line
from ..kit.reply import Item, compact
from ..kit.tool import Call

Form = Literal["raw", "lines", "numbered", "base64"]
_RANGE = re.compile(r"(?P<path>.+):(?P<first>[0-9]{1,15})(?P<dash>-(?P<last>[0-9]{1,15})?)?")
_SPLITS_TRIED = 4  # A file's name may hold "::" too, and each try can be a request to a store.
SEARCH_INSTEAD = "Find lines with search_files, then read their range."
_COMPRESSIONS = ("gzip", "bzip2", "xz", "zstd")
_PAGE = re.compile(r"(?P<path>.+)#page=(?P<number>[0-9]{1,9})")


class ReadContent(Arguments):
    paths: Batch[str]
    start_line: int | None = None
    end_line: int | None = None
    format: Literal["auto", "lines", "raw", "numbered", "outline", "text"] = Field(
        "auto", description='With a range: "numbered" is cheapest, "raw" is the exact text, "lines" (default) is JSON'
    )
    depth: Line | None = None
    encoding: str | None = Field(None, description='Overrides detection; "base64" gives any bytes')
    cursor: str | None = None

    @model_validator(mode="after")
    def _range(self) -> Self:
        first, last = self.start_line, self.end_line
        if first and last and (first > 0) == (last > 0) and last < first:
            raise ValueError("end_line is before start_line; swap them")
        if self.encoding == BASE64 and (first or last or self.format in ("numbered", "outline")):
            raise ValueError("base64 has no lines; leave out the range and format")
        return self

    def form(self, has_parts: bool) -> Form:
        """`has_parts` says that some path names a range or a definition."""
        if self.encoding == BASE64:
            return "base64"
        if self.format == "numbered" or (has_parts and self.format == "auto"):
            return "numbered"
        return (
            "lines" if (has_parts or self.start_line or self.end_line) and self.format in ("auto", "lines") else "raw"
        )


class Target(NamedTuple):
    """One entry of `paths`."""

    given: str
    path: str
    lines: tuple[int | None, int | None] | None = None
    definition: str | None = None
    names_lines: bool = False  # it is a part of a file that exists, and not a mistyped name with a colon in it

    @property
    def is_part(self) -> bool:
        return self.path != self.given

    def label(self, fs: RootedFileSystem) -> str:
        return fs.label(self.path) + self.given[len(self.path) :]


@dataclass
class Opened:
    entry: Entry
    facts: Item  # all of the file's entry but its path and content
    source: Source | None = None
    media: bytes | None = None  # an image or a sound, as the file has it
    lines: tuple[int | None, int | None] = (None, None)  # the first and the last that are wanted
    is_cut_out: bool = False  # The source holds only a piece of the file.


def targets_of(fs: RootedFileSystem, paths: list[str]) -> list[Target]:
    if ":" not in "".join(paths):
        return [Target(given, given) for given in paths]
    return list(fs.each(lambda given: _target(fs, given), paths))


def pieces_of(target: Target, opened: Opened, arguments: ReadContent) -> list[Opened]:
    """The file once for each range of lines that is wanted of it."""
    if arguments.depth and arguments.format != "outline":
        opened = replace(opened, facts=_with_note(opened.facts, 'depth applies only to format "outline".'))
    if not target.is_part:
        asked = arguments.start_line, arguments.end_line
        return [opened if asked == opened.lines else replace(opened, lines=asked)]
    if arguments.encoding == BASE64:
        raise InvalidArgument("base64 has no lines. Name the file alone, or leave out encoding.")
    facts = opened.facts
    if arguments.start_line or arguments.end_line:
        facts = _with_note(facts, "This path names its own lines, so start_line and end_line do not apply.")
    if target.definition:
        return _definitions(target.path, target.definition, replace(opened, facts=facts))
    first, last = lines = target.lines or (None, None)
    if first and last and last < first:
        raise InvalidArgument(f"This range ends before it begins. Swap its numbers, as {last}-{first}.")
    return [replace(opened, facts=facts, lines=lines)]


def _definitions(path: str, name: str, opened: Opened) -> list[Opened]:
    """Each with the comment above it."""
    outline, language, text = outlined(path, opened)
    lines, pieces = text.split(b"\n"), {}
    is_one_line = language == "JSON" and b"\n" not in text.strip()
    for one in definitions_named(outline, name):
        facts = {"definition": one.shown_name} | opened.facts
        if one.doubtful:
            facts = _with_note(facts, "The parser may have misjudged where this ends. Check the lines after it.")
        if is_one_line:
            value = Source.of_bytes(text[one.name_end : one.end].lstrip(b": \t"))
            pieces[one.name_end, one.end] = replace(opened, facts=facts, source=value, is_cut_out=True)
        else:
            wanted = comment_start(language, lines, one.first), one.last
            pieces[wanted] = replace(opened, facts=facts, lines=wanted)
    return list(pieces.values())


def _with_note(facts: Item, note: str) -> Item:
    return facts | {"note": f"{facts.get('note', '')} {note}".lstrip()}


def _target(fs: RootedFileSystem, given: str) -> Target:
    """A file that has the very name wins."""
    readings = list(_readings(given))
    if not readings or _exists(fs, given):
        return Target(given, given)
    return next((one._replace(names_lines=True) for one in readings if _exists(fs, one.path)), readings[-1])


def _readings(given: str) -> Iterator[Target]:
    """The ways to split a path, from the longest file name to the shortest."""
    splits = [found.start() for found in re.finditer(r"(?<=.)::(?=.)", given)][:_SPLITS_TRIED]
    if found := _RANGE.fullmatch(given):
        last = found["last"] if found["dash"] else found["first"]
        yield Target(given, found["path"], lines=(int(found["first"]) or None, int(last or 0) or None))
    for at in reversed(splits):
        yield Target(given, given[:at], definition=given[at + 2 :])


def _exists(fs: RootedFileSystem, given: str) -> bool:
    try:
        return fs.lexists(given)
    except Unavailable:
        raise
    except VfsError:
        return False


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


class Outlined(NamedTuple):
    outline: Outline
    language: str | None = None
    text: bytes = b""  # as it was parsed


def outlined(path: str, opened: Opened) -> Outlined:
    """Its line numbers are those of the text that a read gives, however the file is encoded or packed."""
    source, extracted = opened.source, opened.facts.get("extracted")
    if source is None:
        return Outlined(Outline(refusal="it is not text"))
    is_document = extracted and extracted not in _COMPRESSIONS
    most = limits.DOCUMENT_TEXT_BYTES if is_document else limits.OUTLINE_BYTES
    data = source.fetch(source.start, source.start + most + 1)
    if len(data) > most:
        return Outlined(Outline(refusal=f"it is over {limits.in_words(most)}"))
    text = displayed(source.decode(data, final=True)).encode().replace(b"\r\n", b"\n")
    if is_document:
        return Outlined(outline_of_document(str(extracted), text))
    name = path.rpartition(".")[0] if extracted else path
    return Outlined(outline_of(name, text), language_of(name, text), text)


def definitions_named(outline: Outline, name: str) -> list[Definition]:
    if outline.refusal:
        raise Unsupported(f"This file has no outline: {outline.refusal}. {SEARCH_INSTEAD}")
    if found := outline.named(name):
        return found
    nearest = ", ".join(f"'{one}'" for one in outline.nearest(name))
    advice = (
        f"The nearest: {nearest}. For a local variable or a field, use search_files." if nearest else SEARCH_INSTEAD
    )
    if outline.fault:
        advice += f" Line {outline.fault.line} does not parse, which may hide it."
    raise NotFound(f"This file has no definition '{name[:200]}'. {advice}")


def open_page(call: Call, given: str, arguments: ReadContent) -> Opened | None:
    """None unless the path names a page. A file that has the very name wins."""
    if not (found := _PAGE.fullmatch(given)) or _exists(call.fs, given):
        return None
    file = open_file(call, found["path"], BASE64, as_text=False, far=False)
    assert file.source
    if documents.kind_of(file.source.fetch(0, limits.SNIFF_BYTES)) != "pdf":
        raise InvalidArgument("Only a PDF's pages can be read as pictures. Name this file without #page.")
    data = file.source.fetch(0, limits.DOCUMENT_BYTES + 1)
    facts = {"mime_type": "image/png", "page": int(found["number"])}
    if arguments.start_line or arguments.end_line or arguments.encoding:
        facts["note"] = "This is a picture, so a range or an encoding does not apply."
    picture = documents.page_picture(data, int(found["number"]), call.progress.check)
    return replace(file, facts=facts, source=None, media=picture)


def open_file(call: Call, given: str, codec: str | None, *, as_text: bool, far: bool) -> Opened:
    """`codec` is the caller's choice of encoding. `far` says that the part wanted lies far from the file's start."""
    head, entry = _read_head(call, given, far)
    size, default = entry.size or 0, call.fs.default_encoding
    facts: Item = {"sha256": hashlib.sha256(head).hexdigest()} if len(head) >= size else {}

    def fetch(start: int, end: int) -> bytes:
        call.progress.advance(1)
        return call.fs.cat_file(entry, start, end)

    if codec == BASE64:
        return Opened(entry, facts | {"encoding": codec, "size": size}, Source(head, size, fetch, UTF8))
    kind = kind_of(head)
    if kind == "compressed":
        source = open_compressed(head, Source(head, size, fetch, UTF8).fetch, call.progress.check, default, codec)
        return _text(source, entry, facts, compression_of(head)) if source else _binary(head, entry, facts)
    if kind == "table" and head.startswith(b"PAR1") and tables.is_installed():
        return _text(Source.of_text(_parquet(call, given)), entry, facts, "parquet")
    if (as_text or (kind != "text" and documents.may_be_document(head))) and (found := _document(call, head, entry)):
        return _text(Source.of_text(found.text), entry, facts, found.kind)
    mime_type = media.sniff(head)
    if mime_type and mime_type.startswith(("image/", "audio/")):
        return _media(call, mime_type, head, entry, facts)
    if kind != "text" and not codec and is_binary(head):
        return _binary(head, entry, facts)
    return _text(Source(head, size, fetch, named(codec, head) if codec else None, default), entry, facts)


def _read_head(call: Call, given: str, far: bool) -> tuple[bytes, Entry]:
    """All of a small file, and the start of a large one."""
    head, entry = call.fs.read_start(given, limits.SNIFF_BYTES if far else limits.WHOLE_READ_BYTES)
    if len(head) < (entry.size or 0) <= limits.WHOLE_READ_BYTES:
        return call.fs.read_start(given, limits.WHOLE_READ_BYTES)
    return head, entry


def _text(source: Source, entry: Entry, facts: Item, extracted: str | None = None) -> Opened:
    facts = facts | ({"total_lines": source.total_lines()} if source.is_whole else {"size": entry.size})
    return Opened(entry, facts | {"extracted": extracted} if extracted else facts, source)


def _binary(head: bytes, entry: Entry, facts: Item) -> Opened:
    facts = {"binary": True, "size": entry.size, "mime_type": media.mime_type(head, type_by_name(entry.path))} | facts
    if compression := compression_of(head):
        facts["note"] = f"It is compressed with {compression}, and what it holds is not text."
    elif note := media.unread_kind_note(head):
        facts["note"] = note
    elif likely := unmarked_utf16(head):
        facts["note"] = f"It looks like {likely} text with no BOM. Pass that as encoding."
    if has_archive_name(entry.path):
        facts = _with_note(facts, ARCHIVE_HINT)
    return Opened(entry, facts)


def _whole(call: Call, head: bytes, entry: Entry) -> bytes:
    return head if len(head) >= (entry.size or 0) else b"".join(call.fs.chunks(entry))


def _document(call: Call, head: bytes, entry: Entry) -> documents.Extracted | None:
    packed = documents.may_be_document(head)
    if not packed and head.removeprefix(b"\xef\xbb\xbf").lstrip()[:1] != b"{" and not by_bom(head):
        return None
    if (size := entry.size or 0) > limits.DOCUMENT_BYTES:
        if documents.kind_of(head) or b'"cells"' in head[:100]:
            raise TooLarge(
                f"This document is {limits.in_words(size)}; the limit is {limits.in_words(limits.DOCUMENT_BYTES)}. "
                "Ask the user to split it."
            )
        return None
    data = _whole(call, head, entry)
    if packed:
        return documents.extract(data, call.progress.check)
    text = documents.notebook_text(data, call.progress.check)
    return None if text is None else documents.Extracted("ipynb", text)


def _parquet(call: Call, given: str) -> str:
    source = tables.Tables(call.fs, call.progress, call.root.cache.ignore_files)
    url = tables.url_of(paths.show(call.fs.parse(given)))
    count = source.query(f"SELECT count(*) FROM read_parquet('{url}')", call.budget)["rows"][0][0]
    first = source.query(f"FROM read_parquet('{url}') LIMIT {limits.TABLE_ROWS_SHOWN}", call.budget)
    columns = ", ".join(f"{one['name']} {one['type']}" for one in first["columns"])
    heading = f"Rows: {count}. The first {len(first['rows'])} follow; query_tables reads the rest."
    return "\n".join([f"Columns: {columns}", heading, *map(compact, first["rows"]), ""])


def _media(call: Call, kind: str, head: bytes, entry: Entry, facts: Item) -> Opened:
    facts = {"size": entry.size, "mime_type": kind} | facts
    is_image = kind.startswith("image/")
    max_bytes = limits.IMAGE_BYTES if is_image else limits.MEDIA_BYTES
    if (entry.size or 0) > max_bytes:
        return Opened(entry, not_shown(facts, f"it is over {limits.in_words(max_bytes)}"))
    if not is_image and not call.audio:
        return Opened(entry, not_shown(facts, "this client's protocol revision has no audio"))
    return Opened(entry, facts, media=_whole(call, head, entry))


def not_shown(facts: Item, why: str) -> Item:
    return {"binary": True} | facts | {"note": f"Not shown: {why}."}
