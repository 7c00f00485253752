"""apply_diff: exact edits by line number, for programs written against filesystem-mcp."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, Self

from pydantic import Field, model_validator

from ..content.encoding import displayed
from ..errors import NoMatch
from ..text.edits import Edited
from ..text.nearest import numbered
from ..text.splicing import EditBuffer, Splice, flatten, in_order
from .kit.arguments import Arguments, Batch, Line
from .kit.editing import FileEdit, edit_together, files_named
from .kit.notes import change_note
from .kit.reply import Reply, fitted
from .kit.tool import EDITS, Call, tool

DESCRIPTION = """
Replace exact lines in existing files, all or nothing. Lines are 1-based, inclusive, and refer to the file as it was;
search must equal them. To insert before start_line, pass operation "insert", an empty search and
end_line = start_line - 1. expected_content_hash (the sha256 from a read) refuses a file that has changed since.
"""


class Diff(Arguments):
    search: str
    replace: str
    start_line: Line
    end_line: int = Field(ge=0)
    operation: Literal["replace", "insert"] = "replace"

    @model_validator(mode="after")
    def _shape(self) -> Self:
        inserts = self.end_line == self.start_line - 1 and not self.search
        if not inserts and (self.operation == "insert" or self.end_line < self.start_line):
            raise ValueError(
                "an insert has an empty search and end_line = start_line - 1; a replace ends at or after its start"
            )
        return self


class FileDiffs(Arguments):
    path: str
    expected_content_hash: str | None = None
    diffs: Batch[Diff]


class ApplyDiff(Arguments):
    changes: Batch[FileDiffs]


def apply_diff(call: Call, arguments: ApplyDiff) -> Reply:
    def work() -> Iterator[FileEdit]:
        for file, numbers in files_named(call.fs, (change.path for change in arguments.changes)):
            changes = [arguments.changes[number] for number in numbers]
            diffs = [diff for change in changes for diff in change.diffs]
            file.hashes = [change.expected_content_hash for change in changes]
            file.numbered = [diff.search for diff in diffs]
            file.change, file.count = partial(_apply, diffs), len(diffs)
            yield file

    files, results = edit_together(call, work, dry_run=False, diffs=False), []
    for file in files:
        result = {"path": file.name, "success": not file.error}
        if not file.error:
            result |= {"before_hash": file.before_hash, "after_hash": file.after_hash, "diff_count": file.count}
        results.append(result | file.remarks | file.uri)
    return fitted(results, call.budget, change_note(call), {"success": not any(file.error for file in files)})


def _apply(diffs: list[Diff], text: str) -> Edited:
    buffer = EditBuffer(text)
    return Edited(buffer.apply(in_order(_splice(buffer, diff) for diff in diffs)))


def _splice(buffer: EditBuffer, diff: Diff) -> Splice:
    first, count = diff.start_line, diff.end_line - diff.start_line + 1
    buffer.check_has(diff.end_line)
    search, new = flatten(diff.search), flatten(diff.replace)
    lines = buffer.lines(first, count)
    there = displayed("\n".join(lines))
    if count and search == there + "\n":
        new = new.removesuffix("\n")
    elif search != there:
        raise NoMatch(
            f"'search' does not equal lines {first} to {diff.end_line}. Copy them exactly.\nThey are:\n"
            + numbered(lines, first)
        )
    deletes = count and not diff.replace
    return buffer.with_strays(buffer.over_lines(first, count, [] if deletes else new.split("\n")))


TOOL = tool("apply_diff", "Apply line diffs", DESCRIPTION, EDITS, ApplyDiff, apply_diff, stands_in_for="edit_file")
