"""write_content: create, overwrite or append."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from pydantic import Field

from .. import limits
from ..changes.plan import Plan, chunks_of_growing
from ..changes.tree import digest_of
from ..content.encoding import (
    BASE64,
    UTF8,
    Encoding,
    by_bom,
    checked_against,
    detect,
    detect_unmarked,
    displayed,
    named,
    unmarked_utf16,
)
from ..content.kinds import TEXT_GOES_ELSEWHERE, cannot_change_compressed, check_name_suits_text, kind_of, plain_text
from ..content.source import Source
from ..errors import AlreadyExists, BadEncoding, Conflict, InvalidArgument, NotAFile, Unsupported
from ..history.records import Goal
from ..metadata import Behavior
from ..text.syntax import Verdict, check_syntax, too_large_to_check
from .kit.arguments import Arguments, Batch
from .kit.batch import change_each
from .kit.editing import check_hash, remarks
from .kit.reply import Item, Reply
from .kit.seen import OUT_OF_DATE, Seen
from .kit.tool import THREAD_NOTE, Call, tool

DESCRIPTION = f"""
Create files, replace them whole, or add to their end with append: true. To change part of a file, use edit_file.
To replace a file, first read all of it, or pass its sha256 as expectedContentHash, or overwrite: true. create_only
never replaces one. A file keeps its encoding and CRLF. Parent folders are made.
{THREAD_NOTE}
"""
_OBJECT = re.compile(r"\ufeff?\s*\{")
_MADE_CRLF = "The text's LF became CRLF, as the file has. replace_content can convert it."


class Write(Arguments):
    path: str
    content: str
    append: bool = False
    overwrite: bool = False
    expectedContentHash: str | None = None
    create_only: bool = False
    encoding: str | None = Field(None, description='"base64" writes any bytes')


class WriteContent(Arguments):
    items: Batch[Write]


# By path, what the caller will know of the file once each item, by its `id`, is written. Later items go by that.
Planned = defaultdict[str, dict[int, Seen]]


def _plan(call: Call, planned: Planned, item: Write, plan: Plan) -> Item:
    fs, name, default = plan.fs, plan.fs.label(item.path), plan.fs.default_encoding
    place = fs.locate(item.path, change=True)
    if place.slash:
        raise NotAFile(f"'{name}' ends in a slash, so it names a folder. Give the file's name.")
    head, old = fs.read_or_none(place, limits.CHUNK_BYTES) or (b"", None)
    if old and item.create_only:
        raise AlreadyExists(f"'{name}' already exists. Choose another name, or leave out create_only to replace it.")
    if not old and item.expectedContentHash:
        raise Conflict(f"'{name}' does not exist, so it cannot have that hash. To create it, leave the hash out.")
    file = Source(head, (old.size or 0) if old else 0, partial(fs.cat_file, place), UTF8)
    whole = head if old and file.is_whole else None
    may_have_grown = item.append and not item.expectedContentHash  # A program may be writing to the same log.

    def chunks() -> Iterable[bytes]:
        if old is None or file.is_whole:
            return [head]
        return chunks_of_growing(fs, old) if may_have_grown else fs.chunks(old)

    check_hash(name, item.expectedContentHash, lambda: digest_of(chunks()))
    content = item.content
    warnings: list[str] = []
    if item.encoding == BASE64:
        data = _from_base64(content)
    else:
        _check_takes_text(item, name, head)
        _check_keeps_stray_bytes(item, name, file, default)
        content, warnings = _with_line_ends_of(file, item, head)
        data = _encoded(item, content, head, chunks(), default)

    earlier = planned[place.path]
    earlier.pop(id(item), None)  # After a lost race, an item is planned again.
    seen = next(reversed(earlier.values()), None) or call.seen.get(place.path)
    if old and item.append:
        sha256 = plan.append(old, whole, data, may_have_grown)
        earlier[id(item)] = _seen_after_append(seen, file, data, sha256)
    else:
        if head and not (len(data) == file.size and data == file.fetch(0, file.size)):
            _check_has_seen(call, item, place.path, seen, file)
        sha256 = plan.write(place.path, data, old, whole)
        earlier[id(item)] = Seen.of(len(data), sha256, whole=True)
    syntax = _syntax(item, place.path, file, data, default)
    result = {
        "operation": "appended" if item.append else "written",
        "sha256": sha256,
        "previous_size": old.size if old else None,
    }
    return result | remarks([syntax.warning, *warnings], [_MADE_CRLF if content != item.content else None, syntax.note])


def _check_has_seen(call: Call, item: Write, path: str, seen: Seen | None, file: Source) -> None:
    """Refuse to replace bytes that the caller has not seen."""
    name, is_cut_short = call.fs.label(item.path), bool(seen and seen.cut_short)
    if item.expectedContentHash and not is_cut_short:
        return
    if not item.expectedContentHash:
        call.seen.check_unchanged(name, path, seen, file)
    if item.overwrite or (seen and seen.whole):
        return
    if seen and (seen.shown or is_cut_short):
        raise AlreadyExists(
            f"You have read only part of '{name}', and this would lose the rest. Change it with edit_file, or pass "
            "overwrite: true to replace all of it."
        )
    raise AlreadyExists(
        f"'{name}' already exists, and is not one that you are known to have read. Pass its sha256 from read_content "
        "as expectedContentHash, or overwrite: true to replace it unseen."
    )


def _seen_after_append(seen: Seen | None, file: Source, data: bytes, sha256: str | None) -> Seen:
    if not file.size:
        return Seen.of(len(data), sha256, whole=True)
    seen = seen or Seen(file.size, {})
    if seen.size != file.size or (file.is_whole and not seen.matches(file)):
        return OUT_OF_DATE._replace(warned=seen.warned)
    if not file.is_whole:  # A change to its earlier bytes will show when their hashes are next checked.
        return seen.with_hash_of(file.size, data)
    return Seen.of(file.size + len(data), sha256, seen.whole)._replace(cut_short=seen.cut_short)


def _check_takes_text(item: Write, name: str, head: bytes) -> None:
    kind = kind_of(head)
    if kind == "compressed":
        raise cannot_change_compressed(name, head)
    if kind == "unmarked_utf16" and not item.encoding:
        refusal = BadEncoding if item.append else Unsupported
        raise refusal(f"'{name}' looks like {unmarked_utf16(head)} with no BOM. Pass that as encoding to write to it.")
    if kind in ("document", "table", "binary"):
        raise Unsupported(f"'{name}' is not a text file, and text would destroy it. {TEXT_GOES_ELSEWHERE}")
    if name.lower().endswith(".ipynb") and head and not item.append and not _OBJECT.match(item.content):
        raise Unsupported(f"'{name}' is a notebook, and text that is not JSON would destroy it. Use edit_file.")
    if not head:
        check_name_suits_text(name, item.content)


def _check_keeps_stray_bytes(item: Write, name: str, file: Source, default: Encoding | None) -> None:
    """A read shows a byte that is not text as U+FFFD. Writing that back would lose the byte for good."""
    if item.append or "\ufffd" not in item.content or not file.size:
        return
    data = file.fetch(0, limits.EDIT_BYTES)
    for encoding in {detect(data, default), *([named(item.encoding, data)] if item.encoding else [])}:
        text = encoding.decode(data)
        if displayed(text) != text or (encoding.unit > 1 and encoding.encode(text) != data):
            raise BadEncoding(
                f"'{name}' has bytes that read as U+FFFD, and writing that character back would lose them. "
                "Change it with edit_file, which keeps them."
            )


def _with_line_ends_of(file: Source, item: Write, head: bytes) -> tuple[str, list[str]]:
    """The content with the line ends that most of the file's lines have, and warnings about an append's lines."""
    content = item.content
    warnings: list[str] = []
    is_wide = kind_of(head) == "unmarked_utf16"
    encoding = named(item.encoding, head) if item.encoding and is_wide else by_bom(head) or UTF8
    with_cr = head.count(encoding.encode("\r\n"))
    without_cr = head.count(encoding.encode("\n")) - with_cr
    joins = item.append and file.size > len(encoding.bom)
    last = encoding.decode(file.fetch(file.size - encoding.unit, file.size)) if joins else ""
    added = last + content if last == "\r" else content  # The content may complete a CRLF.
    if with_cr > without_cr and "\r\n" not in added:
        added = content = content.replace("\n", "\r\n")
    if joins and bool(with_cr) != bool(without_cr) and added.count("\r\n") != (added.count("\n") if with_cr else 0):
        kind = "CRLF" if with_cr else "LF"
        warnings.append(
            f"The file's lines end in {kind}, but some added ones do not. To avoid the mix, undo and send {kind}."
        )
    if joins and last != "\n" and content.endswith("\n") and not content.startswith(("\n", "\r\n")):
        warnings.append(
            "The file had no final newline, so the first added line joined its last line. To keep them apart, undo "
            "and begin content with a newline."
        )
    return content, warnings


def _syntax(item: Write, path: str, file: Source, data: bytes, default: Encoding | None) -> Verdict:
    if max(file.size, len(data)) > limits.SYNTAX_BYTES:  # It is not worth decoding, since no parser will see it.
        return too_large_to_check(path)
    old = file.fetch(0, file.size)
    after = plain_text(old + data if item.append else data, default)
    return Verdict() if after is None else check_syntax(path, plain_text(old, default) if old else None, after)


def _from_base64(content: str) -> bytes:
    try:
        return base64.b64decode("".join(content.split()), validate=True)
    except ValueError:
        raise InvalidArgument("content is not valid base64. Send the encoded bytes alone, with padding.") from None


def _encoded(item: Write, content: str, head: bytes, chunks: Iterable[bytes], default: Encoding | None) -> bytes:
    """The bytes to write to a file that now begins with `head`."""
    joins = item.append and bool(head)
    if item.encoding:
        encoding = _asked_encoding(item.encoding, head, joins)
    else:
        encoding = by_bom(head) or (UTF8 if content.isascii() else detect_unmarked(chunks, default))
    encoding.check_safe_to_write(content, encoding.decode(head, final=False) if encoding.guessed else "")
    if joins or not encoding.bom:
        return encoding.encode(content)
    return encoding.bom + encoding.encode(content.removeprefix("\ufeff"))


def _asked_encoding(name: str, head: bytes, joins: bool) -> Encoding:
    if joins:
        return checked_against(named(name, head), head[: head.rfind(b"\n") + 1] or head)
    encoding, marked = named(name, None), by_bom(head)
    # UTF-16 keeps its BOM, as it would pass for binary without it.
    return marked if marked and marked.codec == encoding.codec != "utf-8" else encoding


def write_content(call: Call, arguments: WriteContent) -> Reply:
    def goals(item: Write) -> list[Goal] | None:
        if item.append or item.encoding:
            return None
        return [Goal(call.fs.parse(item.path), sha256=digest_of([item.content.encode()]))]

    planned: Planned = defaultdict(dict)
    planner = partial(_plan, call, planned)
    reply = change_each(call, arguments.items, lambda item: {"path": call.fs.label(item.path)}, planner, goals)
    for path in {row.path for row in call.rows}:
        if planned[path]:
            call.seen.put(path, next(reversed(planned[path].values())))
    return reply


BEHAVIOR = Behavior.model_construct(operations=("create", "update"), destructive=True)
TOOL = tool("write_content", "Write files", DESCRIPTION, BEHAVIOR, WriteContent, write_content)
