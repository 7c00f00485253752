"""What a change does to one file: in plain words, and as two sides that are compared by their lines."""

from collections.abc import Callable, Container, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from .. import limits
from ..changes.rebase import Rebased, shown_row
from ..changes.tree import Stored, bytes_around
from ..content import documents, media
from ..content.encoding import Encoding, detect
from ..content.kinds import any_text, kind_of
from ..errors import Denied, TooLarge, Unsupported
from ..fs.faults import translated
from ..fs.rooted import RootedFileSystem
from ..history.rows import Row, posix_attributes
from ..layers.draft.patch import EMPTY, UNSEEN, later_bytes, versions_of
from ..layers.draft.store import DraftStore
from ..text.diffs import Block, changed_blocks, grouped, hunks, split_lines
from ..text.merge import settled

CONTEXT = 3
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # None of these can hold a script.
Sides = tuple[bytes, bytes]


class File(NamedTuple):
    row: Row
    remarks: list[str]
    sides: Callable[[], Sides] | None  # None if there are no bytes to compare. Its errors say why they are not shown.
    clash: str | None = None


def drafted_file(store: DraftStore, effect: Rebased) -> File:
    """The sides of a clash are the root's and the draft's. Otherwise they are the root's now, and after an apply."""
    row, entry = shown_row(effect), effect.entry
    later = later_bytes(store, effect)
    versions = (EMPTY, later) if later else versions_of(store, effect)

    def sides() -> Sides:
        if any(map(store.root.rules.is_secret, row.paths)):
            raise Denied(f"This is {UNSEEN}.")
        with translated(row.path):
            old, new = (version.whole() for version in versions or ())
        if old is None or new is None:
            raise TooLarge(f"It is over {limits.in_words(limits.EDIT_BYTES)}, which is too large to compare.")
        if effect.clash and row.after and row.after.markers:
            return settled(new, old, "theirs"), settled(new, old, "ours")
        return old, new

    remarks = list(_remarks(row, posix_attributes(entry) if entry else {}))
    if effect.merged and effect.data is not None and not effect.clash:
        remarks.append("It has also been edited outside the draft. The diff is against the file as it is now.")
    elif later:
        remarks.append("It has been edited outside the draft since it was moved. This is what an apply would move.")
    return File(row, remarks, sides if versions and _has_bytes(row) else None, effect.clash)


def recorded_files(fs: RootedFileSystem, stored: Stored, row: Row) -> list[File]:
    """For a row from `shown_rows`. There are several if someone else's edit came between its own."""

    def file(row: Row) -> File:
        def sides() -> Sides:
            if any(state and state.origins for state in row.states):
                raise Denied("These bytes were copied or moved from or to a denied path, so they are not shown.")
            old, new = bytes_around(fs, stored, row.before, row.after, row.path, limits.EDIT_BYTES)
            if old is None or new is None:
                raise Unsupported("The history does not hold both versions of this file, so it cannot compare them.")
            return old, new

        remarks = list(_remarks(row, row.before.attributes if row.before else {}))
        return File(row, remarks, sides if row.edits and _has_bytes(row) else None)

    edits = [row._replace(before=before, after=after, gaps=()) for before, after in row.edits]
    return list(map(file, edits if row.gaps and edits else [row]))


def _has_bytes(row: Row) -> bool:
    return any(state and state.kind == "file" for state in (row.before, row.after))


def _remarks(row: Row, had: Mapping[str, Any]) -> Iterator[str]:
    before, after = row.before, row.after
    if before and before.target and before.target != (after and after.target):
        yield f"It was a link to {before.target}"
    if after and after.target:
        yield f"It is now a link to {after.target}"
    if any(state and state.kind == "other" for state in (before, after)):
        yield "It is a device, socket or FIFO."
    now = after.attributes if after else {}
    if (mode := now.get("mode")) not in (None, old := had.get("mode")):
        words = "Its permissions change" if old is not None else "It gets its own permissions"
        if not row.on_folder and (mode ^ (old or 0)) & 0o100:
            words = "It can now be run as a program" if mode & 0o100 else "It can no longer be run as a program"
        yield f"{words} (mode {'' if old is None else f'{old:o} → '}{mode:o})."
    for name, word in (("uid", "owner"), ("gid", "group")):
        if now.get(name) not in (None, had.get(name)):
            yield f"Its {word} becomes {now[name]}."


class Comparison:
    """`lines` is None unless both sides have text. Each hunk is a list of blocks of changed lines."""

    def __init__(self, file: File, encoding: Encoding | None) -> None:
        assert file.sides
        self.sides = file.sides()
        self.pictures = [kind if (kind := media.sniff(data)) in _PICTURES else None for data in self.sides]
        self.remarks: list[str] = []
        self.lines: list[list[str]] | None = None
        self.hunks: list[list[Block]] = []
        if any(self.pictures):
            return
        found = [any_text(data, encoding, lambda: None) for data in self.sides]
        texts = [one.text for one in found if one]
        if len(texts) < 2:
            return
        is_plain = all(kind_of(data) == "text" for data in self.sides)
        if file.row.path.endswith(".ipynb"):
            cells = [documents.notebook_text(data) if data else "" for data in self.sides]
            if None not in cells and cells[0] != cells[1]:
                texts, is_plain = [one or "" for one in cells], False
        if not is_plain:
            self.remarks.append("Only its text is compared. Its layout, pictures and other parts may differ too.")
        elif all(self.sides):
            old, new = (detect(data, encoding) for data in self.sides)
            if old.bom != new.bom or (old.codec != new.codec and not any(data.isascii() for data in self.sides)):
                self.remarks.append(f"Its encoding changes from {old.label} to {new.label}.")
        if all(text.count("\n") == text.count("\r\n") for text in texts):  # Line ends show only if they differ.
            texts = [text.replace("\r\n", "\n") for text in texts]
        self.lines = list(map(split_lines, texts))
        self.hunks = list(grouped(changed_blocks(*texts), CONTEXT))

    @property
    def counts(self) -> tuple[int, int]:
        """How many lines are added, and how many removed."""
        blocks = [block for hunk in self.hunks for block in hunk]
        return sum(one.new_end - one.new_start for one in blocks), sum(one.end - one.start for one in blocks)

    def hunk_lines(self) -> list[list[str]]:
        """Each hunk as a unified diff has it."""
        old, new = map("".join, self.lines or ([], []))
        found = ("\n" + "".join(hunks(old, new, CONTEXT))).removesuffix("\n").split("\n@@")[1:]
        return [f"@@{hunk}".split("\n") for hunk in found]

    @cached_property
    def can_split(self) -> bool:
        """Whether it has several hunks, which together are the whole difference between the bytes."""
        if len(self.hunks) < 2 or self.remarks or list(map(len, self._byte_lines)) != list(map(len, self.lines or ())):
            return False
        return self.with_hunks(range(len(self.hunks))) == self.sides[1]

    def with_hunks(self, chosen: Container[int]) -> bytes:
        """The old side with only these hunks."""
        (old, new), done = self._byte_lines, 0
        lines: list[str] = []
        for block in (block for number, hunk in enumerate(self.hunks) if number in chosen for block in hunk):
            lines += old[done : block.start] + new[block.new_start : block.new_end]
            done = block.end
        return "".join(lines + old[done:]).encode("latin-1")

    @cached_property
    def _byte_lines(self) -> list[list[str]]:
        """In Latin-1 each byte is one character, so every byte comes back as it was."""
        return [split_lines(data.decode("latin-1")) for data in self.sides]
