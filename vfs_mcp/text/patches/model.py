"""What a patch says, whichever form it came in."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ...errors import InvalidArgument

CONTEXT, REMOVED, ADDED = " ", "-", "+"


class HunkLine(NamedTuple):
    mark: str
    text: str  # without its line end
    end: str  # LF, CRLF, or nothing where the patch says that the file ends without one


@dataclass
class Hunk:
    patch_line: int  # where it begins in the patch, for errors
    lines: list[HunkLine] = field(default_factory=list)
    old_start: int | None = None  # the line of the old file at which its header says that it begins
    headings: list[str] = field(default_factory=list)  # lines that come before it, such as a class and a method
    needs_headings: bool = False  # Otherwise they are only a hint.
    is_last: bool = False  # The patch says that it reaches the end of the file.
    after: list[str] = field(default_factory=list)  # the text that follows it, which only the file can show to be more

    def __str__(self) -> str:
        return f"hunk at patch line {self.patch_line}"

    @property
    def at_end(self) -> bool:
        return self.is_last or any(not line.end for line in self.lines)

    @property
    def old_lines(self) -> list[str]:
        return [line.text for line in self.lines if line.mark != ADDED]

    @property
    def new_lines(self) -> list[str]:
        return [line.text for line in self.lines if line.mark != REMOVED]


@dataclass
class FilePatch:
    """No `old_path` means that the file is added, and no `new_path` that it is removed."""

    old_path: str | None
    new_path: str | None
    hunks: list[Hunk] = field(default_factory=list)
    mode: int | None = None  # the new file's, as git gives it
    copies: bool = False  # The old path stays as it is.
    is_unified: bool = True  # Such a patch quotes all of a file that it removes, and takes emptied folders with it.

    @property
    def adds_if_missing(self) -> bool:
        """Whether its one hunk begins `@@ -0,0`, which also stands for the start of a file that exists."""
        hunks = [(hunk.old_start, hunk.old_lines) for hunk in self.hunks]
        return self.old_path == self.new_path and hunks == [(1, [])]


class PatchLines:
    """A patch's lines, read from the first to the last."""

    def __init__(self, text: str) -> None:
        lines = text.removesuffix("\n").split("\n")
        # If even its headers end in CRLF, the patch was saved that way, and that says nothing about the files.
        header = next((line for line in lines if line.startswith(("--- ", "diff ")) or "Begin Patch" in line), "")
        self.all = [line.removesuffix("\r") for line in lines] if header.endswith("\r") else lines
        self.taken = 0

    def __bool__(self) -> bool:
        return self.taken < len(self.all)

    def peek(self, ahead: int = 0) -> str:
        return self.all[self.taken + ahead] if self.taken + ahead < len(self.all) else ""

    def take(self) -> str:
        self.taken += 1
        return self.peek(-1)

    def malformed(self, why: str, line: int | None = None) -> InvalidArgument:
        """The error for the line of this number, or else for the next one."""
        number = min(line or self.taken + 1, len(self.all))
        return InvalidArgument(
            f"Line {number} of the patch ({self.all[number - 1][:60]!r}): {why} Nothing was changed."
        )


def is_hunk_line(line: str) -> bool:
    return line in ("", "\r") or line.startswith((CONTEXT, REMOVED, ADDED, "\\ "))


def is_bullet(line: str) -> bool:
    """Whether a line that begins like a change reads as an item of a list."""
    return re.match(r"[-+] \S", line) is not None


def hunk_lines(lines: Iterable[str]) -> list[HunkLine]:
    """An empty line is context whose leading space was trimmed."""
    found: list[HunkLine] = []
    for line in lines:
        if not line.startswith("\\"):
            text, end = (line[:-1], "\r\n") if line.endswith("\r") else (line, "\n")
            found.append(HunkLine(text[:1] or CONTEXT, text[1:], end))
        elif found:  # "\ No newline at end of file"
            found[-1] = found[-1]._replace(text=found[-1].text + found[-1].end[:-1], end="")
    return found


def without_last_blanks(lines: list[str]) -> list[str]:
    """Empty lines at the end only set the next header apart."""
    return lines[: max((number for number, line in enumerate(lines, 1) if line), default=0)]


NOT_A_HUNK_LINE = "each line of a hunk must begin with a space, + or -."
