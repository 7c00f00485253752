"""replace_content: replace every occurrence, in files or across folders."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from pydantic import Field

from .. import limits
from ..changes.tree import digest_of
from ..content.kinds import encoding_in_folder
from ..content.source import Source
from ..errors import Denied, InvalidArgument
from ..fs.confinement import ResolvedPath
from ..fs.entry import Entry
from ..fs.paths import is_within, rebase
from ..search.blocks import blocks_of
from ..search.contents import NotText, texts
from ..search.walk import Walk
from ..text.code_only import CodeFilter
from ..text.edits import Edited
from ..text.substitution import Substitution
from .kit.arguments import Arguments, Batch, Line
from .kit.editing import FileEdit, check_call_size, check_hash, edit_together, files_named
from .kit.notes import change_note, glob_notes, left_out_notes, walk_notes, with_note
from .kit.reply import Item, Reply, fitted
from .kit.tool import EDITS, Call, tool

DESCRIPTION = """
Replace every occurrence of a text in files or folders (walked as in search_files), all or nothing. A project-wide
rename is one call: paths ["."], whole_word: true and limit 5, which only shortens the reply. code_only skips strings
and comments. Text is literal unless use_regex (RE2; $1, $& and $$ expand). Operations apply in order. dry_run shows
diffs. To change one place, use edit_file.
"""


class Operation(Arguments):
    search: str = Field(min_length=1)
    replace: str
    use_regex: bool = False
    ignore_case: bool = False
    whole_word: bool = False


class ReplaceContent(Arguments):
    paths: Batch[str]
    operations: Batch[Operation]
    file_pattern: str | None = None
    exclude: list[str] = Field([])
    include_ignored: bool = False
    code_only: bool = False
    expectedContentHashes: dict[str, str] = Field({}, description="{path: sha256}")
    dry_run: bool = False
    encoding: str | None = None
    limit: Line | None = None


class _Replacement:
    def __init__(self, call: Call, arguments: ReplaceContent) -> None:
        self.left_out: list[Counter[str]] = []  # the matches that `code_only` left
        self.named: set[str] = set()  # files that are listed even with no match
        self.notes: Item = {}
        self._call, self._fs, self._arguments = call, call.fs, arguments
        self._steps = [
            Substitution(
                op.search, op.replace, use_regex=op.use_regex, ignore_case=op.ignore_case, whole_word=op.whole_word
            )
            for op in arguments.operations
        ]
        self._binaries = 0

    def work(self) -> list[FileEdit]:
        self.left_out, self._binaries = [], 0
        walks: list[Walk] = []
        folders: list[str] = []
        files: dict[str, FileEdit] = {}
        for file, _ in files_named(self._fs, self._arguments.paths):
            if file.place and self._fs.isdir(file.place):
                folders.append(file.place.path)
                for path, found in self._matching(file.place, walks):
                    files.setdefault(path, found)
                    check_call_size(len(files))
            else:
                self.named.add(file.name)
                file.encoding = self._arguments.encoding
                files[file.place.path if file.place else f"/{file.name}"] = file
        self._add_guards(files, folders)
        self.notes = walk_notes([(walk, None) for walk in walks])
        if walks and not any(walk.has_found for walk in walks):
            self.notes = glob_notes(self.notes, self._arguments.file_pattern)
        hint = "Binary files, documents and compressed files were skipped."
        self.notes = with_note(self.notes, "binary", self._binaries, hint)
        for file in files.values():
            file.change = partial(self._replace, file)
        return list(files.values())

    def _matching(self, folder: ResolvedPath, walks: list[Walk]) -> Iterator[tuple[str, FileEdit]]:
        """This only picks the files; each is read afresh for its edit."""
        arguments, asked = self._arguments, self._arguments.encoding
        chosen = self._call.filter_for(folder, arguments.file_pattern, arguments.exclude, arguments.include_ignored)
        with self._call.walk(folder, chosen) as walk:
            walks.append(walk)
            for batch in walk.batches(files_only=True):
                for entry, encoding in self._picked_as(asked, walk, batch) if asked else self._picked(walk, batch):
                    place = ResolvedPath(entry.path, rebase(entry.path, folder.path, folder.spelled))
                    yield entry.path, FileEdit(walk.name(entry.path), place, encoding=encoding)

    def _picked(self, walk: Walk, batch: list[Entry]) -> Iterator[tuple[Entry, None]]:
        for entry, text in texts(walk, batch, self._call.root.cache, self._may_match):
            if isinstance(text, NotText):
                self._binaries += 1
            elif isinstance(text, bytes) or self._source_may_match(text):
                yield entry, None

    def _picked_as(self, asked: str, walk: Walk, batch: list[Entry]) -> Iterator[tuple[Entry, str | None]]:
        """Each with the encoding to edit it in. The cache was decoded by another one, so it is of no use here."""
        for entry, read in zip(batch, walk.scan.read_many(batch, limits.CHUNK_BYTES), strict=True):
            if isinstance(read, OSError):
                walk.could_not_read(entry, read)
                continue
            head = read[0]
            if encoding := encoding_in_folder(asked, head):
                size = len(head) if len(head) < limits.CHUNK_BYTES else walk.scan.describe(entry).size or 0
                source = Source(head, size, partial(self._fs.cat_file, entry), encoding)
                if self._source_may_match(source):
                    yield entry, None if encoding.guessed else encoding.label
            else:
                self._binaries += 1

    def _source_may_match(self, source: Source) -> bool:
        """A match may span two blocks, so a large file is left for the edit to judge, if it can be edited."""
        if not source.is_whole and source.size <= limits.EDIT_BYTES:
            return True
        return any(self._may_match(block.text) for block in self._call.progress.watching(blocks_of(source)))

    def _add_guards(self, files: dict[str, FileEdit], folders: list[str]) -> None:
        """A hash guards its file even if that no longer matches, and may not name one that the call leaves out."""
        for given, expected in self._arguments.expectedContentHashes.items():
            place, name = self._fs.locate(given), self._fs.label(given)
            if place.path in files:
                files[place.path].hashes.append(expected)
            elif any(is_within(place.path, folder) for folder in folders):
                check_hash(name, expected, partial(self._hash, place))
            else:
                raise InvalidArgument(f"expectedContentHashes names '{name}', which paths does not. Add or remove it.")

    def _hash(self, place: ResolvedPath) -> str:
        entry = self._fs.find_entry(place)
        return digest_of(self._fs.chunks(entry)) if entry and entry.kind == "file" else ""

    def _may_match(self, text: bytes) -> bool:
        return any(step.may_match(text) for step in self._steps)

    def _replace(self, file: FileEdit, text: str) -> Edited:
        name, check, warnings, notes = file.name, self._call.progress.check, [], set()
        for step in self._steps:
            if self._arguments.code_only:
                code = CodeFilter(name, step.searched(text))
                text, count, warning = step.apply(name, text, check, only=code.takes)
                self.left_out.append(code.left_out)
                if code.refusal:
                    notes.add(f"Its matches were left, since its code cannot be told apart: {code.refusal}.")
            else:
                text, count, warning = step.apply(name, text, check, is_named=name in self.named)
            file.count += count
            warnings.append(warning)
        return Edited(text, sorted(notes), warnings)


def replace_content(call: Call, arguments: ReplaceContent) -> Reply:
    replacement, dry_run = _Replacement(call, arguments), arguments.dry_run
    files = edit_together(call, replacement.work, dry_run=dry_run, diffs=dry_run)
    results: list[Item] = []
    for file in files:
        count = 0 if file.error else file.count
        if count or file.error or any(file.notes) or file.name in replacement.named:
            result = {"file": file.name, "replacements": count, "modified": file.modified and not dry_run}
            more = {"diff": file.diff} if dry_run else file.uri
            results.append(result | file.remarks | ({} if file.error else more))
    count, total = sum(bool(one["replacements"]) for one in results), sum(one["replacements"] for one in results)
    if any(file.error for file in files):
        message = "The call failed: see each file's error."
        if any(isinstance(file.error, Denied) and file.name not in replacement.named for file in files):
            message += " To change the other files, name the denied ones in exclude."
    else:
        message = f"{'Would replace' if dry_run else 'Replaced'} {total} occurrence(s) in {count} file(s)."
    frame = {"message": message, "total_files": count, "total_replacements": total}
    notes = left_out_notes(replacement.notes, sum(replacement.left_out, Counter()))
    return fitted(results, call.budget, change_note(call, notes), frame, limit=arguments.limit)


TOOL = tool("replace_content", "Replace text everywhere", DESCRIPTION, EDITS, ReplaceContent, replace_content)
