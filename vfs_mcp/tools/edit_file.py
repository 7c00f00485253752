"""edit_file: replace, delete or insert text."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from ..content import documents
from ..content.encoding import displayed
from ..errors import InvalidArgument
from ..outline import comment_start, language_of, outline_of, outline_of_document
from ..text.edits import Edit, Edited, Part, apply_edits
from ..text.splicing import Check
from .kit.arguments import Arguments, Batch, Line
from .kit.editing import FileEdit, edit_together, files_named, remarks
from .kit.notes import change_note
from .kit.reply import Item, Reply, fitted
from .kit.tool import EDITS, Call, tool
from .read_content.opening import Target, definitions_named, is_notebook, targets_of

DESCRIPTION = """
Change parts of files: many changes and files in one call, all or nothing. Exactly the text old_string becomes
new_string ("" deletes it), so indent both as the file does. Quote just enough to match once, or add start_line or
replace_all, or limit path: "a.py::Class.method", "a.py:10-20". To insert lines before start_line, leave out old_string.
To replace a long block unquoted, pass start_line, end_line and expectedContentHash (the sha256 from a read). Every
change refers to the file as it was before the call. Line ends and encoding are kept. In a notebook, quote a cell's
source. The reply shows the diff, and warns of broken syntax.
"""


class Change(Arguments):
    path: str
    old_string: str | None = None
    new_string: str | None = None
    replace_all: bool = False
    start_line: Line | None = None
    end_line: Line | None = None
    match_occurrence: Line | None = Field(None, description="The Nth match from start_line on")
    use_regex: bool = Field(False, description="RE2; $1, $& and $$ expand")
    expectedContentHash: str | None = None
    encoding: str | None = None
    # The older form, for callers of filesystem-mcp. Models are not told of it.
    search_pattern: SkipJsonSchema[str | None] = None
    replace_content: SkipJsonSchema[str | None] = None
    ignore_leading_whitespace: SkipJsonSchema[bool] = True
    preserve_indentation: SkipJsonSchema[bool] = True

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.old_string or self.new_string) and (self.search_pattern or self.replace_content):
            raise ValueError("give old_string and new_string, or search_pattern and replace_content, not some of each")
        edit = self.edit
        if edit.exact and edit.replacement is None:
            raise ValueError('old_string needs a new_string; "" deletes the text')
        if edit.replace_all and (edit.occurrence or not edit.pattern):
            raise ValueError("replace_all needs an old_string, and no match_occurrence")
        if self.end_line and (not self.start_line or self.end_line < self.start_line):
            raise ValueError("end_line needs a start_line that is not after it")
        if not (edit.pattern or edit.end_line):
            has_lines = bool(edit.replacement) if edit.exact else edit.replacement is not None
            if not (edit.start_line and has_lines):
                raise ValueError("give an old_string; or, to insert, start_line and some lines as new_string")
        return self

    @property
    def edit(self) -> Edit:
        # A caller may send both forms, so the one that has text counts.
        has_older_text = bool(self.search_pattern or self.replace_content)
        exact = not has_older_text and (self.old_string is not None or self.new_string is not None)
        pattern = self.old_string if exact else self.search_pattern
        within = (Part(range(self.start_line or 1, self.end_line + 1)),) if pattern and self.end_line else ()
        return Edit(
            exact=exact,
            pattern=pattern,
            replacement=self.new_string if exact else self.replace_content,
            start_line=None if within else self.start_line,
            end_line=None if within else self.end_line,
            within=within,
            occurrence=self.match_occurrence,
            replace_all=self.replace_all,
            use_regex=self.use_regex,
            ignore_leading_whitespace=self.ignore_leading_whitespace,
            preserve_indentation=self.preserve_indentation,
        )


class EditFile(Arguments):
    changes: Batch[Change]
    dry_run: bool = False
    output_diff: bool = True


def edit_file(call: Call, arguments: EditFile) -> Reply:
    def work() -> Iterator[FileEdit]:
        targets = targets_of(call.fs, [change.path for change in arguments.changes])
        for file, numbers in files_named(call.fs, (target.path for target in targets)):
            changes = [arguments.changes[number] for number in numbers]
            file.hashes = [change.expectedContentHash for change in changes]
            file.encoding = next((change.encoding for change in changes if change.encoding), None)
            if not any(file.hashes) and any(change.edit.end_line for change in changes):
                file.error = file.error or InvalidArgument(
                    "end_line needs expectedContentHash, since line numbers go stale. Pass the sha256 from your read."
                )
            edits = [(arguments.changes[number].edit, targets[number]) for number in numbers]
            file.numbered = [
                edit.pattern or ""
                for edit, target in edits
                if edit.start_line or edit.within or edit.occurrence or target.lines
            ]
            file.change = partial(_apply, edits, call.progress.check)
            yield file

    files = edit_together(call, work, dry_run=arguments.dry_run, diffs=arguments.output_diff)
    return fitted([_result(file, arguments) for file in files], call.budget, change_note(call), {})


def _apply(edits: list[tuple[Edit, Target]], check: Check, text: str) -> Edited:
    return apply_edits(
        text, [_limited(edit, target, text) if target.is_part else edit for edit, target in edits], check
    )


def _limited(edit: Edit, target: Target, text: str) -> Edit:
    """The edit, held to the part of the file that its path names."""
    if not edit.pattern:
        raise InvalidArgument("A path that names a part limits where old_string matches. Give one, or name the file.")
    if target.definition:
        parts = list(_parts_named(target.path, target.definition, text))
    else:
        first, last = target.lines or (None, None)
        parts = [Part(range(first or 1, last + 1 if last else sys.maxsize))]
    for limit, _ in edit.within:
        parts = [Part(range(max(lines.start, limit.start), min(lines.stop, limit.stop)), own) for lines, own in parts]
    if not (parts := [part for part in parts if part.lines]):
        raise InvalidArgument(f"'{target.given}' names no lines, or none from start_line to end_line. Correct them.")
    return replace(edit, within=tuple(dict.fromkeys(parts)))


def _parts_named(path: str, name: str, text: str) -> Iterator[Part]:
    """Each definition as a read shows it, with the comment above. Of a line that it shares, only its own text."""
    data = displayed(text).encode().replace(b"\r\n", b"\n")
    cells = documents.notebook_text(data) if is_notebook(path) else None
    outline = outline_of_document("ipynb", cells.encode()) if cells else outline_of(path, data)
    for one in definitions_named(outline, name):
        on_its_lines = (other for other in outline.definitions if one.first <= other.first <= one.last)
        if one.end and any(not one.name_start <= other.name_start < one.end for other in on_its_lines):
            start, end = (len(data[:position].decode()) for position in (one.name_start, one.end))
            yield Part(range(one.first, one.last + 1), range(start, end))
        else:
            yield Part(range(comment_start(language_of(path, data), data.split(b"\n"), one.first), one.last + 1))


def _result(file: FileEdit, arguments: EditFile) -> Item:
    if file.error:
        return file.status | file.remarks
    if arguments.dry_run:
        outcome, sha256 = "Dry run: nothing was written.", file.before_hash
    else:
        outcome = "Edited." if file.modified else "The result equals the file, so nothing was written."
        sha256 = file.after_hash
    result = file.status | remarks(file.warnings) | ({"diff": file.diff} if arguments.output_diff else {})
    return result | remarks(notes=[outcome, *file.notes]) | {"sha256": sha256} | file.uri


TOOL = tool("edit_file", "Edit files", DESCRIPTION, EDITS, EditFile, edit_file)
