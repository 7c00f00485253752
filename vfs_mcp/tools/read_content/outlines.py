"""format "outline": a header for each file, and a line for each of its definitions."""

import sys
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial

from ...errors import Conflict, NotAFile, Unavailable, VfsError
from ...fs.entry import Entry, order
from ...fs.paths import name_of
from ...outline import Definition, language_of
from ...search.walk import Filter, Walk
from ..kit.notes import no_outline_notes, walk_notes
from ..kit.paging import Cursor, page
from ..kit.reply import Item, Reply, compact, failure, fitted, shortened
from ..kit.tool import Call
from .opening import SEARCH_INSTEAD, Opened, ReadContent, Target, is_notebook, open_file, outlined, pieces_of
from .page import remember

_DOCUMENTS = (".pdf", ".docx", ".odt", ".pptx", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".ipynb")
_FACTS_SHOWN = ("total_lines", "size", "extracted", "note")
_FILES_AT_ONCE = 16  # from a folder; a page seldom holds many more, and each is a request to a store

Results = Iterator[tuple[str | None, Cursor]]


def read_outlines(call: Call, arguments: ReadContent, targets: list[Target]) -> Reply:
    outlines = _Outlines(call, arguments, targets)
    with closing(outlines.results()) as results:
        narrow = "name a subfolder, a file or a class"
        reply = page(call, arguments, results, lambda end: end, outlines.notes_at, narrow, True, nothing="No outlines.")
    if len(outlines.failures) == len(targets) and "next_cursor" not in reply.notes:
        return fitted(outlines.failures, call.budget, {})
    reply.codes = [item["code"] for item in outlines.failures]
    return reply


class _Outlines:
    """A cursor holds the index of a path, the place in its walk, and the count and checksum of a file's rows so far.

    Its position begins with the index, so that positions are in order throughout the call.
    """

    def __init__(self, call: Call, arguments: ReadContent, targets: list[Target]) -> None:
        self.failures: list[Item] = []  # of the paths that the call names
        self._call, self._arguments, self._targets = call, arguments, targets
        self._start = Cursor.decode(arguments.cursor, arguments, 2)
        self._walks: list[tuple[bytes, Walk]] = []
        self._passed_over: list[tuple[bytes, str]] = []

    def results(self) -> Generator[tuple[str | None, Cursor], None, None]:
        first = int.from_bytes(self._start.position[:2])
        files = self._call.fs.each(self._open, self._targets[first:])
        for index, (target, file) in enumerate(zip(self._targets[first:], files, strict=True), first):
            prefix, after = index.to_bytes(2), (index + 1).to_bytes(2)
            try:
                if isinstance(file, NotAFile) and not target.is_part:
                    yield from self._of_folder(target, prefix, file)
                elif isinstance(file, VfsError):
                    raise file
                else:
                    remember(self._call, file)
                    yield from self._rows(target, file, prefix, after)
            except VfsError as error:
                name = target.label(self._call.fs)
                self.failures.append({"path": name} | failure(error))
                yield self._header(name, failure(error)), Cursor(after, (0, 0))
            if index + 1 < len(self._targets):
                yield None, Cursor(after, (0, 0))

    def notes_at(self, end: bytes | None) -> Item:
        reached = [(prefix, walk) for prefix, walk in self._walks if end is None or prefix <= end]
        ends = [(walk, end[2:] if end and end.startswith(prefix) else None) for prefix, walk in reached]
        names = [name for position, name in self._passed_over if end is None or position <= end]
        return no_outline_notes(walk_notes(ends, "name one to outline it"), names, "use search_files for those")

    def _open(self, target: Target) -> Opened | VfsError:
        self._call.progress.check()
        try:
            return open_file(
                self._call, target.path, self._arguments.encoding, as_text=is_notebook(target.path), far=False
            )
        except VfsError as error:
            return error

    def _of_folder(self, target: Target, prefix: bytes, not_a_file: NotAFile) -> Results:
        fs, start = self._call.fs, self._start
        place = fs.locate(target.path)
        if not fs.isdir(place):
            raise not_a_file
        after = start.position[2:] if start.position.startswith(prefix) else b""
        with self._call.walk(place, Filter(), after=after, again=any(start.numbers)) as walk:
            self._walks.append((prefix, walk))
            for batch in walk.batches(files_only=True, most=_FILES_AT_ONCE):
                for entry, file in zip(batch, fs.each(partial(self._open_found, walk), batch), strict=True):
                    yield from self._of_found(walk, entry, file, prefix + order(entry))
                if walk.position:
                    yield None, Cursor(prefix + walk.position, (0, 0))

    def _open_found(self, walk: Walk, entry: Entry) -> Opened | VfsError | None:
        """A file is not fetched if its name shows that it has no outline. One with no ending may be a script."""
        name = walk.name(entry.path)
        if language_of(name) or name.lower().endswith(_DOCUMENTS) or "." not in name_of(name):
            return self._open(Target(name, name))
        return None

    def _of_found(self, walk: Walk, entry: Entry, file: Opened | VfsError | None, position: bytes) -> Results:
        name = walk.name(entry.path)
        if isinstance(file, Unavailable):
            raise file
        if isinstance(file, VfsError):
            walk.could_not_read(entry, file)
        elif file and _may_have_outline(name, file):
            yield from self._rows(Target(name, name), file, position, position)
        else:
            self._passed_over.append((position, name))
        yield None, Cursor(position, (0, 0))

    def _listing(self, target: Target, file: Opened) -> tuple[Item, list[str]]:
        outline = outlined(target.path, file).outline
        pieces = pieces_of(target, file, self._arguments)
        ranges = [_counted_from_start(piece) for piece in pieces]
        shown = [one for one in outline.definitions if any(one.first <= b and a <= one.last for a, b in ranges)]
        if levels := self._arguments.depth:  # Those of a named definition are counted inside it.
            named = outline.named(target.definition) if target.definition else []
            levels += max((one.depth + 1 for one in named), default=0)
            shown = [one for one in shown if one.depth < levels]
        facts: Item = {key: value for key, value in pieces[0].facts.items() if key in _FACTS_SHOWN}
        if outline.refusal:
            facts["note"] = f"No outline: {outline.refusal}. {SEARCH_INSTEAD}"
        elif outline.fault:
            facts["note"] = f"Line {outline.fault.line} does not parse, so definitions may be missing or cut short."
        elif facts.get("extracted") == "ipynb":
            facts["note"] = 'These are the lines of format "text".'
        return facts, [_row(one) for one in shown]

    def _rows(self, target: Target, file: Opened, inside: bytes, after: bytes) -> Results:
        """The header goes with the first row, so that it never ends a page."""
        name, (facts, rows) = target.label(self._call.fs), self._listing(target, file)
        done, checksum = self._start.numbers if inside == self._start.position else (0, 0)
        whole = zlib.crc32("\n".join(rows).encode())
        if done and checksum != whole:
            changed = Conflict("This file has changed since the last page. Outline it again without the cursor.")
            yield self._header(name, failure(changed)), Cursor(after, (0, 0))
            return
        header, rows = self._header(name, facts), rows[done:]
        texts = [f"{header}\n{rows[0]}", *rows[1:]] if rows else [header]
        for count, text in enumerate(texts[:-1], done + 1):
            yield text, Cursor(inside, (count, whole))
        yield texts[-1], Cursor(after, (0, 0))

    def _header(self, name: str, facts: Item) -> str:
        return f"==> {name} <== {compact(shortened(facts, self._call.budget // 2))}"


def _may_have_outline(name: str, file: Opened) -> bool:
    return bool("extracted" in file.facts or (file.source and language_of(name, file.source.fetch(0, 200))))


def _counted_from_start(file: Opened) -> tuple[int, int]:
    first, last = file.lines[0] or 1, file.lines[1] or sys.maxsize
    if file.source and min(first, last) < 0:
        past_the_end = file.source.total_lines() + 1
        first, last = (past_the_end + line if line < 0 else line for line in (first, last))
    return first, last


def _row(definition: Definition) -> str:
    return f"{' ' * definition.depth}{definition.first}-{definition.last} {definition.signature}"
