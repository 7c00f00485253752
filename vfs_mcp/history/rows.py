"""The one model of a change: a set of rows, each taking one file, link or folder from one state to another.

Rows name places by key. A key is a path, with a slash after it for a folder, so a file and a folder that take each
other's place are two things. A bucket can also hold both at once. The key of the root itself is empty.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from ..fs import paths
from ..fs.entry import Entry, Kind

# The first so many bytes of a source. The source is the hash of stored bytes, or None for the row's other side.
Piece = tuple[str | None, int | None]
Recipe = tuple[Piece, ...]
SAME: Recipe = ((None, None),)
NOT_KEPT = ""  # The source of bytes that nobody has a copy of.

POSIX = ("mode", "uid", "gid")
OWNER_RWX = 0o700
SET_ID = 0o6000


class State(NamedTuple):
    """What a path holds. Whatever is not known is left empty.

    A file is recognised by `sha256`, or else by one of its `versions`, or else by its size and the pieces it ends in.
    """

    kind: Kind
    size: int | None = None
    sha256: str | None = None
    target: str | None = None
    attributes: Mapping[str, Any] = {}  # Mode and owner, or an object's headers. A row that keeps them leaves them out.
    pieces: Recipe = ()  # How to make the bytes, if they are not simply stored under `sha256`.
    versions: tuple[str, ...] = ()  # The ETags that these bytes have had.
    origins: Mapping[str, str | None] = {}  # The paths that these bytes came from, each with the user who took them.
    extended: Mapping[str, str] = {}  # The ACLs and extended attributes that it had when it was removed.
    # The rest is set only in a draft.
    mtime: float | None = None
    stamp: str | None = None  # A disk's version of the root's file. While that stays, the file need not be read.
    lender: str | None = None  # The root's file that has these bytes, of which the draft keeps no copy.
    markers: tuple[int, ...] = ()  # Set while it holds a clash: how many lines of each marker are ordinary text.

    @property
    def recipe(self) -> Recipe:
        return self.pieces or ((self.sha256 or NOT_KEPT, self.size),)

    @property
    def hashes(self) -> set[str]:
        """Those of the stored bytes that it is made of."""
        return {source for source, _ in self.recipe if source}

    @property
    def stands_alone(self) -> bool:
        """Whether it can be made without the row's other side."""
        return all(source is not None for source, _ in self.pieces)

    @property
    def is_lost(self) -> bool:
        """Whether it cannot be made again, being a device, or a file whose bytes were not kept."""
        if self.kind != "file":
            return self.kind == "other"
        return not self.lender and any(source == NOT_KEPT for source, _ in self.recipe)


Edit = tuple[State | None, State | None]


class Row(NamedTuple):
    """`before` at the key `old` becomes `after` at the key `new`. With no `old` it is made, with no `new` removed."""

    old: str | None
    new: str | None
    before: State | None
    after: State | None
    copy_of: str | None = None  # The file from which the store itself is to copy the bytes.
    gaps: tuple[State, ...] = ()  # For each time that someone else came between two rows, what was left and found.
    authors: tuple[str, ...] = ()  # The users who made it, in a draft.

    @property
    def key(self) -> str:
        return self.new or self.old or ""

    @property
    def keys(self) -> tuple[str, ...]:
        return (self.old, self.new) if self.old and self.new and self.old != self.new else (self.key,)

    @property
    def path(self) -> str:
        return path_of(self.key)

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(map(path_of, self.keys))

    @property
    def on_folder(self) -> bool:
        return self.key.endswith("/")

    @property
    def is_move(self) -> bool:
        return self.old is not None and self.new is not None and self.old != self.new

    @property
    def leaves(self) -> bool:
        """Whether it takes something away from `old`, by a move or a removal."""
        return self.old is not None and self.old != self.new

    @property
    def keeps_bytes(self) -> bool:
        """Whether it only moves, or sets attributes, whatever the content is."""
        return self.after is not None and self.after.pieces == SAME

    @property
    def has_new_content(self) -> bool:
        return self.after is not None and self.after.pieces != SAME

    @property
    def states(self) -> list[State | None]:
        return [self.before, *self.gaps, self.after]

    @property
    def edits(self) -> list[Edit]:
        """What it does to the content, in turn. There are several only if there are gaps."""
        states = self.states
        return [edit for edit in zip(states[::2], states[1::2], strict=True) if not keeps_content(*edit)]

    @property
    def is_idle(self) -> bool:
        if self.old != self.new or self.before is None or self.after is None:
            return False
        return self.before.attributes == self.after.attributes and not self.edits

    def inverted(self) -> "Row":
        return Row(self.new, self.old, self.after, self.before, gaps=self.gaps[::-1])


class ChangeSet:
    """Rows that take effect together, so that two of them can swap their keys. It never changes."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self.rows = list(rows)
        self.by_old = {row.old: row for row in self.rows if row.old}
        self.by_new = {row.new: row for row in self.rows if row.new}

    def inverted(self) -> "ChangeSet":
        return ChangeSet(row.inverted() for row in self.rows)

    def sources(self, key: str) -> list[str]:
        """The keys that no row names, and from which an entry would end up at this key, alone or with its folder."""
        if not self.takes_folders_away:
            return [] if key in self.by_old else [key]
        folder = folder_of(key)
        found = (source + key[len(folder) :] for source in self.folders_at(folder))
        return [source for source in found if source not in self.by_old]

    def folders_at(self, key: str) -> list[str]:
        """The folders whose entries end up in this folder: one that is moved here, and one that is here already."""
        if not key:
            return [key]
        row = self.by_new.get(key)
        return ([row.old] if row and row.old else []) + self.sources(key)

    def is_carried(self, row: Row) -> bool:
        """Whether a row goes just where the move of its folder takes it."""
        folder = self.by_old.get(folder_of(row.old)) if row.old else None
        if not (row.old and folder and folder.old and folder.new and folder.old != folder.new):
            return False
        return row.new == folder.new + row.old[len(folder.old) :]

    @cached_property
    def takes_folders_away(self) -> bool:
        return any(key.endswith("/") and row.new != key for key, row in self.by_old.items())

    @cached_property
    def filled_folders(self) -> set[str]:
        """Those in which some row ends, at any depth."""
        return all_folders_above(self.by_new)

    @cached_property
    def spellings(self) -> dict[str, set[str]]:
        """The paths of the rows and of their folders, by the name that a store which ignores case has for them."""
        found: dict[str, set[str]] = {}
        for path in map(path_of, (*self.by_old, *self.by_new, *self.filled_folders)):
            found.setdefault(paths.folded(path), set()).add(path)
        return found


def compose(sets: Iterable[Iterable[Row]]) -> ChangeSet:
    """The net effect of sets that ran in turn. It follows each thing from where it was to where it ended."""
    placed: dict[str, Row] = {}
    ended: list[Row] = []
    for rows in sets:
        followed = [_then(placed.pop(row.old), row) if row.old in placed and row.old else row for row in rows]
        for row in followed:
            if row.new is None:
                ended.append(row)
                continue
            if row.new in placed:  # Someone else removed it in between. A rebase finds two rows for one key.
                ended.append(placed[row.new])
            placed[row.new] = row
    rows = []
    for row in ended:
        made = placed.get(row.old or "")
        if row.old and row.new is None and made and made.old is None:
            placed[row.old] = _joined(row, made)
        elif row.old or row.new:
            rows.append(row)
    rows += placed.values()
    moved = {key for row in rows if row.is_move and row.on_folder for key in row.keys}
    return ChangeSet(row for row in rows if not row.is_idle or _still_matters(row, moved))


def _still_matters(row: Row, moved_folders: set[str]) -> bool:
    """What stays while its folder moves needs a row. So does a read-only folder, which a replay may have to open."""
    return is_closed(row.before) or (bool(moved_folders) and not moved_folders.isdisjoint(folders_above(row.key)))


def _then(first: Row, second: Row) -> Row:
    *earlier, start, left = first.states
    found, end, *later = second.states
    assert left and found
    if may_be_same(left, found):
        states = [*earlier, _seen_through(start, found), _seen_through(end, left), *later]
    else:
        states = [*earlier, start, left, found, end, *later]
    before, *gaps, after = states
    assert first.after and second.before
    if before and first.before:
        # Headers are recorded whole. A mode or an owner that the first row left alone is as the second found it.
        own, untouched = first.before.attributes, second.before.attributes
        if own:
            untouched = {name: value for name, value in untouched.items() if name in POSIX}
        before = before._replace(attributes={**untouched, **own}, extended=before.extended or second.before.extended)
    if after and second.after:
        kept = {name: value for name, value in first.after.attributes.items() if name not in second.before.attributes}
        after = after._replace(attributes={**kept, **second.after.attributes})
    return Row(first.old, second.new, before, after, None, tuple(filter(None, gaps)), _authors(first, second))


def _seen_through(outer: State | None, far: State) -> State | None:
    """One end of two rows that meet. `far` is the other row's state at the point where they do."""
    if outer is None or not outer.pieces:
        return outer
    if outer.pieces != SAME:
        return outer._replace(pieces=made_from(outer.pieces, far.recipe))
    if far.size is None:
        return outer._replace(pieces=far.pieces)
    versions = tuple(dict.fromkeys(outer.versions + far.versions)) if outer.versions else far.versions
    return far._replace(sha256=far.sha256 or outer.sha256, versions=versions, origins=outer.origins or far.origins)


def _joined(removal: Row, making: Row) -> Row:
    """What was removed from a key and what was then made there, as one thing that was replaced."""
    gaps = removal.gaps + making.gaps
    return Row(removal.old, making.new, removal.before, making.after, None, gaps, _authors(removal, making))


def _authors(first: Row, second: Row) -> tuple[str, ...]:
    return tuple(dict.fromkeys(first.authors + second.authors))


def made_from(recipe: Recipe, other_side: Recipe) -> Recipe:
    """A recipe, with the pieces that it takes from the other side spelled out by that side's own recipe."""
    pieces: list[Piece] = []
    for source, size in recipe:
        if source is not None:
            pieces.append((source, size))
            continue
        for inner, length in other_side:
            if size is None or length is None or size <= length:
                pieces.append((inner, length if size is None else size))
                if size is not None:
                    break
            else:
                pieces.append((inner, length))
                size -= length
    return tuple(pieces)


def keeps_content(before: State | None, after: State | None) -> bool:
    if before is None or after is None or before.kind != after.kind:
        return False
    if before.kind != "file":
        return before.target == after.target and (before.kind != "other" or after.pieces == SAME)
    if before.sha256 and after.sha256:
        return before.sha256 == after.sha256
    return after.pieces == SAME or (bool(after.pieces) and before.pieces == after.pieces)


def may_be_same(one: State, other: State) -> bool:
    """False only if the records prove that two states differ."""
    if one.kind != other.kind or one.target != other.target:
        return False
    if one.sha256 and other.sha256:
        return one.sha256 == other.sha256
    if None not in (one.size, other.size) and one.size != other.size:
        return False
    return not (one.versions and other.versions) or not set(one.versions).isdisjoint(other.versions)


def is_closed(state: State | None) -> bool:
    """Whether it is a folder whose mode keeps even its owner from changing what it holds."""
    if state is None or state.kind != "directory":
        return False
    return bool(~state.attributes.get("mode", OWNER_RWX) & OWNER_RWX)


def shown_paths(rows: Iterable[Row]) -> list[str]:
    """The touched paths as replies spell them, without folders that were made or removed only to hold the others."""
    touched: set[str] = set()
    with_new_attributes = set()
    for row in rows:
        touched.update(row.paths)
        if row.on_folder and row.old == row.new and not row.is_idle:
            with_new_attributes.add(row.path)
    holders = {paths.parent_of(path) for path in touched} - with_new_attributes
    return [paths.show(path) for path in sorted(touched - holders)]


def posix_attributes(entry: Entry) -> dict[str, Any]:
    return {name: value for name in POSIX if (value := getattr(entry, name)) is not None}


def key_of(entry: Entry) -> str:
    return entry.path + "/" if entry.kind == "directory" and entry.path else entry.path


def path_of(key: str) -> str:
    return key.removesuffix("/")


def other_kind(key: str) -> str:
    """The key of the file that has a folder's name, or the reverse."""
    return key[:-1] if key.endswith("/") else key + "/"


def folder_of(key: str) -> str:
    return key[: key.rfind("/", 0, -1) + 1]


def folders_above(key: str) -> list[str]:
    """Their keys, nearest first, without the root."""
    return [folder + "/" for folder in paths.ancestors(path_of(key))]


def all_folders_above(keys: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for key in keys:
        while (key := folder_of(key)) and key not in found:
            found.add(key)
    return found
