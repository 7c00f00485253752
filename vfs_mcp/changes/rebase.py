"""Hold a change set against the root as it is now: a three-way merge of trees.

Each row says what it expects and what it wants. Where the root has something else by now, the two are merged. Where
they cannot be, the result is a clash, which is data: undo refuses it, a rollback skips it, and a draft shows it.
"""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from .. import limits
from ..errors import TooLarge
from ..fs import paths
from ..fs.entry import Entry
from ..fs.faults import translated
from ..history.records import Damaged
from ..history.rows import (
    POSIX,
    SAME,
    SET_ID,
    ChangeSet,
    Edit,
    Row,
    State,
    folder_of,
    folders_above,
    is_closed,
    key_of,
    made_from,
    may_be_same,
    other_kind,
    path_of,
    posix_attributes,
)
from ..text.merge import Side, has_clash, merge_bytes, settled
from .plan import Plan
from .tree import Stored, Tree, bytes_around, chunks_of, digest_of

Merging = Literal["never", "cleanly", "with markers"]

SAME_LINES = "both sides have changed the same or neighbouring lines"
NO_MERGE = "both sides have changed it, and it is not text, is too large, or its earlier text is no longer at hand"
MARKED = "it still holds the markers of a clash"
_NAMES_LISTED = 10


@dataclass(frozen=True)
class Rebased:
    """What is left to do of the row `asked`. In a clash, `row` is what would be done if the set had its way."""

    asked: Row
    row: Row | None
    entry: Entry | None = None  # What the root has at `row.old`.
    clash: str | None = None
    merged: bool = False  # The root has changed here, and its work is kept.
    data: bytes | None = None  # The bytes of `row.after`, if a merge made them.
    in_the_way: Entry | None = None  # It must be removed for the set to have its way.
    kept: bool = False  # It is a folder that cannot go, since it holds something that stays.


def shown_row(one: Rebased) -> Row:
    """What would be done, or else what was asked for and cannot be had."""
    return one.row or one.asked


@dataclass
class Rebaser:
    """`prefer` settles clashes for one side. `merging` says what becomes of a file that the root has changed too.

    Where `is_leftover` is given, the set **follows** the root, as a draft does: new entries go along with a folder that
    it moves, and leftovers with one that it removes. Otherwise such a folder stays for them.

    A set that `rolls_back` skips what clashes. It alone may put a file beside a folder of its name, as a bucket allows.
    """

    tree: Tree
    changes: ChangeSet
    stored: Stored
    merging: Merging
    prefer: Side | None = None
    is_leftover: Callable[[Entry], bool] | None = None
    rolls_back: bool = False

    def __post_init__(self) -> None:
        self._fs, self._follows = self.tree.fs, self.is_leftover is not None
        self._content = ContentMerge(self.tree, self.stored, self.merging, self.prefer)

    def all(self) -> list[Rebased]:
        """In path order. A row that is skipped leaves its place taken, so the others are looked at again."""
        skipped: dict[int, Rebased] = {}
        while True:
            results = self._whole_set({one.asked.old for one in skipped.values()})
            skips = self.rolls_back or self.prefer == "theirs"
            stuck = {id(one.asked): one for one in results if one.kept or (one.clash and skips)}
            if not stuck:
                break
            skipped |= stuck
            rows = [row for row in self.changes.rows if id(row) not in stuck]
            made = [one.row for one in stuck.values() if one.kept and one.row]
            self.changes = ChangeSet([*rows, *made])
        if self.prefer == "ours":
            results = [settled for one in results for settled in self.settled(one)]
        results += [replace(one, row=None, clash=None if self.prefer else one.clash) for one in skipped.values()]
        return sorted(results, key=lambda one: (shown_row(one).path.split("/"), bool(shown_row(one).new)))

    def one(self, row: Row) -> Rebased:
        """It sees no other row's clash, nor what a folder holds."""
        with translated(row.path):
            if row.old is None:
                return self._making(row, row)
            entry = self.tree.entry(row.old)
            if row.is_move and (there := self._moved_there_already(row, entry)):
                return replace(self._changing(row, row._replace(old=key_of(there)), there), merged=True)
            if entry is None:
                return self._without_source(row)
            result = self._changing(row, row, entry)
            return self._arriving(result) if row.is_move else result

    def settled(self, one: Rebased) -> list[Rebased]:
        """With the set having its way."""
        removals = self._removals(one.asked, one.in_the_way) if one.in_the_way else []
        return [*removals, replace(one, clash=None, in_the_way=None)]

    # One row.

    def _making(self, asked: Row, row: Row) -> Rebased:
        assert row.new and row.after
        attributes = row.after.attributes
        if self._follows:  # A draft shows the usual mode and headers. The store itself knows best what those are.
            usual = self._fs.backend.store_at(row.path).new_attributes(row.path, row.after.kind)
            if attributes == usual or "mode" in usual:
                attributes = {name: value for name, value in attributes.items() if usual.get(name) != value}
        row = row._replace(after=row.after._replace(attributes=attributes))
        there = self._occupant(row.key)
        if there and row.on_folder and not self._follows:
            return Rebased(asked, None)
        if there and (self._follows or self.prefer == "ours"):
            empty = State(there.kind, 0 if there.kind == "file" else None, target="" if there.kind == "link" else None)
            return self._changing(asked, row._replace(old=key_of(there), before=empty), there)
        content = self._content.made(row)
        return self._arriving(Rebased(asked, row._replace(after=content.after, gaps=()), None, *content[1:]))

    def _changing(self, asked: Row, row: Row, entry: Entry) -> Rebased:
        content = self._content.changed(row, entry)
        is_as_expected = not content.merged and not content.clash
        before = row.before if row.before and is_as_expected and row.edits else self.tree.state_of(entry)
        if row.on_folder or (row.before and not self._follows):
            before = before._replace(attributes=posix_attributes(entry))
        after, clash = content.after, content.clash
        if after:
            after, attribute_clash = self._with_attributes(row, entry, after, is_as_expected)
            clash = clash or attribute_clash
        now = Row(row.old, row.new, before, after, authors=row.authors)
        is_done = after and row.old == row.new and after.pieces == SAME and not after.attributes
        if is_done and not (is_closed(before) or self._is_in_a_folder_that_leaves(row)):
            return Rebased(asked, None, entry, clash, content.merged and bool(row.edits))
        return Rebased(asked, now, entry, clash, content.merged, content.data)

    def _with_attributes(self, row: Row, entry: Entry, after: State, is_as_expected: bool) -> tuple[State, str | None]:
        """Field by field. Only those are left that must be set."""
        assert row.before and row.after
        base, wanted, clash = row.before.attributes, dict(row.after.attributes), None
        if not self._fs.same_store(entry.path, row.path):
            return after._replace(attributes=wanted), None
        is_written = after.pieces != SAME
        headers = {name: value for name, value in wanted.items() if name not in POSIX}
        if headers and is_written:
            return after._replace(attributes=headers), None
        if headers and entry.kind == "file" and headers != self._fs.backend.attributes(entry):
            return after._replace(attributes=headers, pieces=((None, entry.size),)), None
        result: dict[str, Any] = {}
        for name in wanted.keys() & posix_attributes(entry).keys() if after.kind != "link" else ():
            now, value = getattr(entry, name), wanted[name]
            if entry.kind != after.kind or (now != value and base.get(name, now) == now):
                if name == "mode" or name in base or is_written or os.geteuid() == 0:
                    result[name] = value
            elif now != value and base[name] != value:
                clash = f"both sides have changed its {name}"
                result |= {} if self.prefer == "theirs" else {name: value}
            elif name == "mode" and is_written and (now == value or not now & SET_ID):
                result[name] = now
        if after.kind == "file" and (result.get("mode", 0) & SET_ID or (is_written and "mode" in base)):
            is_new_to_us = (entry.mode or 0) & SET_ID & ~base.get("mode", 0)
            if is_new_to_us if is_as_expected else result.get("mode", 0) & SET_ID:
                clash = "setuid or setgid would pass to other bytes"
                result["mode"] = result.get("mode", entry.mode or 0) & ~SET_ID
        if result == {"mode": entry.mode} and (entry.mode or 0) & 0o200 and not (entry.mode or 0) & SET_ID:
            result = {}  # A write keeps it anyway, and only one that sets nothing can append in place.
        return after._replace(attributes=result), None if self.prefer == "theirs" else clash

    def _moved_there_already(self, row: Row, source: Entry | None) -> Entry | None:
        """The root's entry at the destination, if the root has made the same move."""
        if source and (row.on_folder or self.tree.holds(source, row.before)):
            return None
        there = self.tree.entry(row.key) if self.changes.sources(row.key)[-1:] == [row.key] else None
        if there is None or (source and row.key not in self.changes.by_old):
            return None
        return there if self.tree.holds(there, row.before) or self.tree.holds(there, row.after) else None

    def _without_source(self, row: Row) -> Rebased:
        assert row.old
        if row.new is None or row.is_idle:
            return Rebased(row, None, merged=row.new is None)
        if self._follows and not row.edits and self.changes.is_carried(row):
            return Rebased(row, None)
        verb = f"moved from '{paths.show(path_of(row.old))}'" if row.is_move else "changed"
        clash = f"it is {verb} on one side, and removed on the other"
        if row.after is None or not (row.on_folder or (row.edits and row.after.stands_alone)):
            return Rebased(row, None, clash=clash)
        attributes = {**row.before.attributes, **row.after.attributes} if row.before else row.after.attributes
        made = row._replace(old=None, before=None, after=row.after._replace(attributes=attributes), gaps=())
        result = self._making(row, made)
        return replace(result, clash=result.clash or clash)

    def _arriving(self, result: Rebased) -> Rebased:
        """Check that the place is free."""
        row = result.row
        if row is None or row.new is None:
            return result
        there = self._occupant(row.new)
        if there and row.on_folder:  # The folder is there already, so only the old one is left to go.
            if row.after and row.after.attributes and self._follows:
                return replace(result, clash="both sides have made this folder, with other modes or owners")
            return replace(result, row=(row.old and Row(row.old, None, row.before, None)) or None)
        if there is None and not (self.rolls_back and self._fs.capabilities_at(row.path).implicit_folders):
            there = self._occupant(other_kind(row.new))
        if there:
            return replace(result, clash="something else now has that name", in_the_way=there)
        for folder in folders_above(row.new):
            if folder in self.changes.by_new or self._occupant(folder):
                break
            if there := self._occupant(other_kind(folder)):
                return replace(result, clash=f"'{paths.show(there.path)}' is no longer a folder", in_the_way=there)
        return result

    def _occupant(self, key: str) -> Entry | None:
        """What the root has that would be at this key afterwards, though no row says so."""
        return next(filter(None, map(self._reached, self.changes.sources(key))), None)

    def _reached(self, key: str) -> Entry | None:
        """It looks from the top down, so that it never looks through a link or into an archive."""
        parent = folder_of(key)
        return self.tree.entry(key) if not parent or self._reached(parent) else None

    def _is_in_a_folder_that_leaves(self, row: Row) -> bool:
        above = folders_above(row.key) if self.changes.takes_folders_away else ()
        return any(folder and folder.leaves for folder in map(self.changes.by_old.get, above))

    # The whole set.

    def _whole_set(self, staying: set[str | None]) -> list[Rebased]:
        rows = self.changes.rows
        results = list(self._fs.each(self.one, rows) if len(rows) > 1 else map(self.one, rows))
        for side in (0, 1):
            uses = Counter(one.row[side] for one in results if one.row and one.row[side])
            for at, one in enumerate(results if len(uses) < uses.total() else ()):
                if one.row and uses[one.row[side]] > 1:
                    results[at] = replace(one, row=None, clash="someone else removed or made it between these changes")
        taken = {one.row.old for one in results if one.row}
        taken.update(key_of(one.in_the_way) for one in results if one.in_the_way)
        filled = {folder_of(one.row.new) for one in results if one.row and one.row.new}
        for at, one in enumerate(results):  # The list grows with the folders that are found in these.
            if one.row and one.row.old and one.row.on_folder and one.row.leaves:
                children = sorted(self.tree.children(one.row.old), key=key_of)
                new = [child for child in children if key_of(child) not in taken]
                needed = one.row.old in filled and one.row.old not in self.changes.by_new
                must_stay = needed or not staying.isdisjoint(map(key_of, new))
                results[at], *more = self._with_new_entries(one, new, must_stay)
                results += more
                taken.update(other.row.old for other in more if other.row)
        return results + self._missing_folders(results)

    def _with_new_entries(self, one: Rebased, new: list[Entry], must_stay: bool) -> list[Rebased]:
        """For a folder that leaves, and the entries in it that no row names."""
        asked, row = one.asked, one.row
        assert row and row.old
        if not (new or must_stay) and not (row.new is None and self._fs.rules.is_above_writable(row.path)):
            return [one]
        if must_stay or not self.is_leftover or not new:
            made = asked.new and asked.after and Row(None, asked.new, None, self._moved_folder(one))
            return [replace(one, row=made or None, kept=True)]
        if asked.new:
            return [one, *(self._carried(asked, child) for child in new)]
        wanted = [paths.show(key_of(child)) for child in new if not self.is_leftover(child)]
        if wanted:
            more = f" and {len(wanted) - _NAMES_LISTED} more" if len(wanted) > _NAMES_LISTED else ""
            one = replace(one, clash=f"it is removed, and has new entries: {', '.join(wanted[:_NAMES_LISTED])}{more}")
        return [one, *(removal for child in new for removal in self._removals(asked, child))]

    def _moved_folder(self, one: Rebased) -> State:
        assert one.asked.after and one.entry
        same_store = self._fs.same_store(one.entry.path, one.asked.path)
        attributes = (posix_attributes(one.entry) if same_store else {}) | dict(one.asked.after.attributes)
        return State("directory", attributes=attributes)

    def _carried(self, folder: Row, child: Entry) -> Rebased:
        assert folder.old and folder.new
        key, state = key_of(child), self.tree.state_of(child)
        row = Row(key, folder.new + key[len(folder.old) :], state, state._replace(pieces=SAME, attributes={}))
        rules = self._fs.rules
        if rules.is_secret(child.path, row.on_folder) and not rules.is_denied(row.path, row.on_folder):
            return Rebased(folder, None, clash="it now holds a secret, which would no longer be hidden there")
        others = [source for source in self.changes.sources(row.key) if source != key and self.tree.entry(source)]
        if others and row.on_folder:
            return Rebased(row, Row(key, None, state, None), child)
        there = self.tree.entry(others[0]) if others else None
        if other_kind(row.key) in self.changes.by_new or row.key in self.changes.by_new:
            return Rebased(row, Row(key, None, state, None), child, "something else now has its new name")
        return Rebased(row, row, child, there and "something else now has that name", in_the_way=there)

    def _removals(self, asked: Row, top: Entry) -> list[Rebased]:
        """Of an entry and all beneath it that no row takes elsewhere."""
        results, todo = [], [top]
        while todo:
            entry = todo.pop()
            if key_of(entry) not in self.changes.by_old:
                results.append(Rebased(asked, Row(key_of(entry), None, self.tree.state_of(entry), None), entry))
                todo += self.tree.children(entry.path) if entry.kind == "directory" else []
            if len(results) > limits.CACHED_ENTRIES:
                raise TooLarge(f"'{paths.show(top.path)}' is in the way, and holds too much. Remove it yourself.")
        return results

    def _missing_folders(self, results: list[Rebased]) -> list[Rebased]:
        """Those that rows arrive in, and that the root no longer has."""
        present = {"", *(one.row.new for one in results if one.row)}
        missing = []
        for one in results:
            key = one.row.new if one.row and one.row.new != one.row.old else None
            while key and (key := folder_of(key)) not in present:
                present.add(key)
                if self._occupant(key):
                    break
                missing.append(Rebased(one.asked, Row(None, key, None, State("directory"))))
        return missing


def replay(plan: Plan, results: list[Rebased], stored: Stored) -> None:
    """Fill a plan with what a rebase left to do."""
    plan.replays, plan.stored = True, stored
    for one in results:
        if one.row:
            plan.add(one.row, one.entry)
            if one.data is not None and one.row.after and one.row.after.sha256:
                plan.contents[one.row.after.sha256] = one.data


class Content(NamedTuple):
    after: State | None  # Its pieces are `SAME` if the root's file can stay as it is.
    clash: str | None = None
    merged: bool = False
    data: bytes | None = None  # Its bytes, if a merge made them.


class ContentMerge:
    """What one file or link is to hold, given what the root has now."""

    def __init__(self, tree: Tree, stored: Stored, merging: Merging, prefer: Side | None) -> None:
        self._tree, self._stored, self._merging, self._prefer = tree, stored, merging, prefer
        self._most = limits.EDIT_BYTES if merging == "with markers" else limits.HISTORY_TEXT_BYTES

    def made(self, row: Row) -> Content:
        first, *later = row.edits
        return self._after(row, None, self._own(*first), later)

    def changed(self, row: Row, entry: Entry) -> Content:
        tree, edits = self._tree, row.edits
        unchanged = State(entry.kind, entry.size, pieces=SAME)
        if row.on_folder:
            return Content(row.after and unchanged)
        if not edits:
            assert row.after
            if tree.holds(entry, row.before):
                return Content(row.after._replace(pieces=SAME))
            return Content(unchanged, merged=True)
        first, *later = edits
        if tree.holds(entry, first[0]):
            return self._after(row, entry, self._own(*first), later)
        wanted = row.after
        if wanted and (wanted.sha256 or wanted.target) and not wanted.markers and tree.holds(entry, wanted):
            return Content(wanted._replace(pieces=SAME), merged=True)
        return self._after(row, entry, self._merged(row, entry, Content(unchanged), first), later)

    def _after(self, row: Row, entry: Entry | None, content: Content, edits: list[Edit]) -> Content:
        """Go on with the edits that follow someone else's."""
        for edit in edits:
            now, (before, after) = content.after, edit
            if content.clash:
                break
            if now and before and may_be_same(now, before) and content.data is None:
                after = after and after._replace(pieces=after.pieces and made_from(after.pieces, now.recipe))
                content = Content(after, merged=content.merged)
            else:
                content = self._merged(row, entry, content, edit)
        if content.clash and content.data is None:
            return content._replace(after=row.after) if row.after is None or row.after.stands_alone else content
        return content

    def _own(self, before: State | None, after: State | None) -> Content:
        """The row's own result, which may hold the markers of an earlier clash."""
        if not (after and after.markers and after.sha256 and self._merging == "with markers"):
            return Content(after)
        if self._prefer is None:
            return Content(after, MARKED)
        base = b""
        with suppress(Damaged):
            base = b"".join(self._stored(before.sha256)) if before and before.sha256 else b""
        data = settled(b"".join(self._stored(after.sha256)), base, self._prefer)
        return self._as_content(after, data, after.markers, merged=False)

    def _merged(self, row: Row, entry: Entry | None, content: Content, edit: Edit) -> Content:
        (before, after), now = edit, content.after
        if after is None:
            return Content(None, "it is removed on one side, and changed on the other", True)
        no_merge = Content(after if after.stands_alone else now, NO_MERGE, True)
        if self._merging == "never" or not (now and before and now.kind == before.kind == after.kind == "file"):
            return self._forced(no_merge, row, entry, edit)
        if entry and now.pieces == SAME and (size := self._size_without_appended(entry, before, after)) is not None:
            return Content(after._replace(size=size, sha256=None, versions=(), pieces=((None, size),)), merged=True)
        base, ours = bytes_around(self._tree.fs, self._stored, before, after, row.paths[0], self._most)
        if base is None or ours is None or (now.size or 0) > self._most:
            return no_merge
        theirs = content.data or b"".join(chunks_of(self._tree.fs, self._stored, now.recipe, entry, row.path))
        markers = after.markers
        if markers and self._prefer:
            ours = settled(ours, base, self._prefer)
        if (result := merge_bytes(base, ours, theirs, self._prefer)) is None:
            return no_merge
        if result.ordinary_markers and self._merging == "cleanly":
            return no_merge._replace(clash=SAME_LINES)
        if result.data == theirs and not markers:
            return content._replace(merged=True)
        merged = self._as_content(after, result.data, markers or result.ordinary_markers, merged=True)
        is_only_cut = self._merging == "cleanly" and now.pieces == SAME and theirs.startswith(result.data)
        if entry and merged.after and is_only_cut:
            return merged._replace(after=merged.after._replace(pieces=((None, len(result.data)),)))
        return merged._replace(clash=SAME_LINES) if result.ordinary_markers else merged

    def _forced(self, no_merge: Content, row: Row, entry: Entry | None, edit: Edit) -> Content:
        """To put the old bytes back over later edits, they must be found. An append kept them only if it had room."""
        if self._prefer == "ours" and edit[1] and not edit[1].stands_alone:
            _, data = bytes_around(self._tree.fs, self._stored, *edit, row.paths[0], limits.EDIT_BYTES)
            if data is not None:
                return self._as_content(edit[1], data, (), merged=True)
        return no_merge

    def _as_content(self, after: State, data: bytes, markers: tuple[int, ...], merged: bool) -> Content:
        is_marked = bool(markers) and has_clash(data, markers)
        state = State("file", len(data), digest_of([data]), attributes=after.attributes, origins=after.origins)
        state = state._replace(mtime=after.mtime, markers=markers if is_marked else ())
        return Content(state, MARKED if is_marked else None, merged, data)

    def _size_without_appended(self, entry: Entry, before: State, after: State) -> int | None:
        """If the edit only takes bytes off the end, and the file still ends in exactly those, what is left."""
        if len(after.pieces) != 1 or len(before.pieces) < 2 or before.pieces[0] != after.pieces[0]:
            return None
        tail = sum(size or 0 for _, size in before.pieces[1:])
        return (entry.size or 0) - tail if self._tree.ends_in(entry, before.pieces[1:]) else None
