"""Make a draft's next revision: its rows, which lead from the root, composed with those of one plan.

The plan's rows are first filled in as the agent saw them, which is also how the draft's own history keeps them.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ... import limits
from ...changes.listing import is_within_any
from ...changes.plan import Plan, carried_attributes
from ...changes.rebase import Rebased
from ...changes.recording import with_origins
from ...changes.tree import Tree, digest_of, stamp_of
from ...content.encoding import is_binary
from ...errors import Conflict, Denied
from ...fs.entry import Entry
from ...fs.faults import translated
from ...fs.paths import parent_of, show
from ...fs.rooted import RootedFileSystem
from ...history.drafts import Revision
from ...history.records import Header
from ...history.rows import (
    POSIX,
    SAME,
    SET_ID,
    ChangeSet,
    Row,
    State,
    compose,
    folder_of,
    keeps_content,
    key_of,
    posix_attributes,
)
from ...history.store import Origins
from ...text.merge import has_clash
from .store import Shown
from .view import DraftView


class Reviser:
    """`changes` are the draft's rows before this plan."""

    def __init__(self, view: DraftView, fs: RootedFileSystem, header: Header, changes: Revision) -> None:
        self._view, self._store, self._fs, self._root = view, view.store, fs, view.store.root
        self._header, self._changes = header, changes
        self._tree = Tree(self._root)
        self._tree.hash_budget = limits.MOVE_HASH_BYTES

    def after(self, plan: Plan) -> tuple[list[Row], Revision]:
        """Each row that is new gets the bytes that it needs: its own, and the root's text for a merge."""
        for row in plan.rows:
            self._check_allowed(plan, row)
        if not plan.replays:
            self._check_folders(ChangeSet(plan.rows))
        rows = list(self._fs.each(lambda row: self._completed(plan, row), plan.rows))
        rows = with_origins(plan, rows, self._origins)
        changes = _composed(self._caught_up(plan, rows), rows)
        known = set(map(id, self._changes.rows))
        kept = [row for row in changes.rows if id(row) in known]
        fresh = list(self._root.each(self._self_contained, [row for row in changes.rows if id(row) not in known]))
        return rows, Revision(compose([kept + fresh]).rows if any(row.is_idle for row in fresh) else kept + fresh)

    def after_removal(self, path: str) -> Revision | None:
        """To delete a path again accepts the loss of what the root has put there since. None if there is nothing."""
        changes = self._changes
        hidden = [row for key in (path, path + "/") for row in self._out_of_sight(key)]
        tops = [row.path for row in hidden if row.new is None]
        beneath = [row for row in changes.rows if row.new is None and is_within_any(row.path, tops)] if tops else []
        if not hidden or not all(map(self._may_see, hidden + beneath)):
            return None
        chosen = set(map(id, hidden + beneath))
        results = [one for one in self._store.rebaser(changes).all() if id(one.asked) in chosen]
        if not any(one.clash for one in results):
            return None
        settled = [self._as_stored(one) for one in results if one.row and one.row.new is None]
        return Revision([row for row in changes.rows if id(row) not in chosen] + settled)

    # The plan's rows.

    def _check_allowed(self, plan: Plan, row: Row) -> None:
        """A draft cannot try a change, so it works out what the store would refuse. Only a disk has such rules."""
        for path in row.paths:
            if not self._root.capabilities_at(path).writable:
                raise Denied(f"'{show(path)}' is in a store that cannot be changed, even in a draft.")
        entry, after = plan.seen.get(row.old or ""), row.after
        if not (entry and after and entry.mode is not None and self._root.is_on_disk(entry.path)) or plan.replays:
            return
        if not self._root.capabilities_at(entry.path).modes or os.geteuid() == 0:
            return
        if row.has_new_content and entry.kind == after.kind == "file" and not entry.mode & 0o222:
            raise Denied(
                f"'{show(entry.path)}' is read-only (permission denied): its mode is {entry.mode:o}. Ask the user "
                "whether it may be changed."
            )
        is_own = entry.uid in (None, os.geteuid()) and after.attributes.get("uid", entry.uid) == entry.uid
        may_have_group = after.attributes.get("gid", entry.gid) in (entry.gid, os.getegid(), *os.getgroups())
        if row.old == row.new and row.keeps_bytes and not (is_own and may_have_group):
            with translated(entry.path):
                raise PermissionError

    def _check_folders(self, changes: ChangeSet) -> None:
        """An apply opens read-only folders where it must, so only this keeps the agent out of them."""
        rows = (row for row in changes.rows if row.old != row.new and not changes.is_carried(row))
        for folder in dict.fromkeys(parent_of(path) for row in rows for path in row.paths):
            if self._root.is_on_disk(folder) and self._root.capabilities_at(folder).modes and os.geteuid() != 0:
                entry = self._fs.entry_or_none(folder)
                if entry and entry.kind == "directory" and entry.mode is not None and not entry.mode & 0o222:
                    raise Denied(
                        f"The folder '{show(folder)}' is read-only (permission denied). Ask the user whether it may be "
                        "changed."
                    )

    def _completed(self, plan: Plan, row: Row) -> Row:
        with translated(row.path):
            entry = plan.seen[row.old] if row.old else None
            before = self._before(row, entry) if entry else None
            after = row.after and self._after(plan, row, row.after, entry, before)
        user = self._header.author.user
        return Row(row.old, row.new, before, after, authors=(user,) if user else ())

    def _before(self, row: Row, entry: Entry) -> State:
        attributes = _own_attributes(entry)
        loses_headers = not row.keeps_bytes and (row.after is None or row.after.attributes or row.copy_of)
        if entry.kind == "file" and not attributes and loses_headers:
            attributes = self._fs.backend.attributes(entry)
        return self._content_of(entry, row)._replace(attributes=attributes, pieces=SAME if row.keeps_bytes else ())

    def _content_of(self, entry: Entry, row: Row) -> State:
        """What the agent saw: the draft's own bytes, a merge, or a file of the root."""
        shown = entry.native if isinstance(entry.native, Shown) else None
        own = shown.row.after if shown and shown.row else None
        if (
            shown
            and own
            and own.pieces != SAME
            and (row.keeps_bytes or shown.is_withheld or self._undoes_stored(row, own))
        ):
            return own
        if shown and shown.after and not shown.is_borrowed:
            if shown.data is not None:
                self._store.staging.add([shown.data])
            return shown.after
        if shown and shown.is_withheld and own:
            return own._replace(lender=shown.lender and shown.lender.path)
        lender = shown.lender if shown and shown.lender else entry
        state = self._base(lender, must_hash=not row.keeps_bytes or row.is_move)
        return state._replace(lender=lender.path if lender.kind == "file" else None, origins=own.origins if own else {})

    def _undoes_stored(self, row: Row, own: State) -> bool:
        """An undo takes back the draft's own edit, whatever the root's later work has been merged into it."""
        return bool(self._header.undoes and row.before and row.before.sha256 and row.before.sha256 == own.sha256)

    def _after(self, plan: Plan, row: Row, after: State, entry: Entry | None, before: State | None) -> State:
        source = plan.seen[row.copy_of] if row.copy_of else entry
        attributes = self._attributes_after(row, after, entry, source)
        if before and after.pieces == SAME:
            return before._replace(attributes=attributes)
        if after.kind != "file":
            return State(after.kind, target=after.target, attributes=attributes, mtime=time.time())
        if after.lender and not self._store.has(after.sha256):
            return after._replace(attributes=attributes)
        chunks = self._fs.chunks(source) if source and row.copy_of else plan.chunks(after.recipe, entry, row.key)
        sha256, size = self._store.stage(chunks, (entry and entry.size) or 0)
        markers = self._markers(after, source)
        if markers and not has_clash(b"".join(self._store.bytes_of(sha256)), markers):
            markers = ()
        return State("file", size, sha256, None, attributes, origins=after.origins, mtime=time.time(), markers=markers)

    def _attributes_after(self, row: Row, after: State, entry: Entry | None, source: Entry | None) -> dict[str, Any]:
        """Those that the store would leave it with."""
        store, attributes = self._root.backend.store_at(row.path), dict(after.attributes)
        if source and (row.copy_of or not self._root.same_store(source.path, row.path)) and not attributes:
            attributes = carried_attributes(self._fs, source, row.path)
        if not attributes.keys() <= set(POSIX):  # Headers are always given whole.
            return attributes
        if entry is None or entry.kind != after.kind or not self._root.same_store(entry.path, row.path):
            return attributes if after.kind == "link" else store.new_attributes(row.path, after.kind) | attributes
        kept = _own_attributes(entry)
        if entry.kind == "file" and "mode" in kept and (after.pieces != SAME or "uid" in attributes):
            kept["mode"] &= ~SET_ID
        return kept | attributes

    def _markers(self, after: State, source: Entry | None) -> tuple[int, ...]:
        """Bytes that are made from a clashing file may hold its markers."""
        shown = source.native if source else None
        if markers := after.markers or (isinstance(shown, Shown) and shown.after and shown.after.markers):
            return markers
        for row in filter(None, map(self._changes.by_new.get, after.origins)):
            now = self._store.rebased(self._changes, row).row
            if now and now.after and now.after.markers:
                return now.after.markers
        return ()

    def _origins(self, named: set[str]) -> dict[str, Origins]:
        rows = (self._changes.by_new.get(path) for path in named)
        own = {row.key: dict(row.after.origins) for row in rows if row and row.after}
        return self._store.history.of_draft("").origins(named - own.keys()) | own

    def _base(self, entry: Entry, must_hash: bool = True) -> State:
        """The root's entry, so that it can be recognised later."""
        stamp = stamp_of(self._root, entry) if self._root.is_on_disk(entry.path) else None
        state = self._tree.identified(entry) if must_hash else self._tree.state_of(entry)
        return state._replace(mtime=entry.mtime, stamp=stamp) if entry.kind == "file" else state

    # The draft's rows.

    def _caught_up(self, plan: Plan, rows: list[Row]) -> list[Row]:
        """The draft's rows, brought up to the root as it is now wherever the agent has just acted on what it saw.

        That stores a merge, and settles a clash that has no merge. A file that is only moved stays as it was. An undo
        settles nothing, since it takes back the draft's own work and has no say over the root's.
        """
        changes, replaced, added = self._changes, set[int](), list[Row]()
        is_undo = bool(self._header.undoes)

        def put(old: Row, result: Rebased) -> None:
            replaced.add(id(old))
            added.extend(self._as_stored(one) for one in self._store.rebaser(changes).settled(result) if one.row)

        for row in rows:
            if row.new and row.new != row.old:
                for hidden in self._out_of_sight(row.new):
                    result = self._store.rebased(changes, hidden)
                    if not (is_undo and result.clash and hidden.new is None):
                        put(hidden, result)
            if not (row.old and row.before):
                continue
            entry, own = plan.seen[row.old], changes.by_new.get(row.old)
            shown = entry.native if isinstance(entry.native, Shown) else None
            if own and not (shown and shown.row):  # Nothing is left of it, so the agent saw the root's entry.
                put(own, self._store.rebased(changes, own))
                own = None
            if own is None and shown and shown.lender:
                unchanged = row.before._replace(pieces=SAME)
                added.append(Row(key_of(shown.lender), row.old, unchanged, unchanged))
            elif own is None and entry.mtime is None and row.on_folder and Tree(self._root).entry(row.old) is None:
                added.append(Row(None, row.old, None, row.before))  # It showed only as the way to the draft's files.
            elif own and own.after and not (shown and shown.is_withheld):
                result = self._store.rebased(changes, own)
                is_elsewhere = not result.clash and (result.row.old if result.row else row.old) != own.old
                is_unedited = own.after.pieces != SAME and row.before.sha256 == own.after.sha256
                is_left_unmerged = is_unedited and (result.data is not None or (is_undo and result.clash))
                if is_elsewhere or not (row.keeps_bytes or is_left_unmerged):
                    put(own, result)
        return [row for row in changes.rows if id(row) not in replaced] + added

    def _out_of_sight(self, key: str) -> Iterator[Row]:
        """The rows for a key that shows nothing: a removal, or the move of a file that is gone."""
        changes, folder = self._changes, folder_of(key)
        for source in changes.folders_at(folder):
            if (row := changes.by_old.get(source + key[len(folder) :])) and row.new is None and self._may_see(row):
                yield row
        if (row := changes.by_new.get(key)) and self._view.at_key(changes, key) is None:
            yield row

    def _may_see(self, row: Row) -> bool:
        return not any(self._fs.rules.without_secrets.is_denied(path, row.on_folder) for path in row.paths)

    def _as_stored(self, result: Rebased) -> Row:
        row, entry, asked = result.row, result.entry, result.asked
        assert row
        if result.data is not None:
            self._store.staging.add([result.data])
        before, after = row.before, row.after
        if entry and before:
            if row.new is None and row.old != asked.old:
                self._fs.rules.without_secrets.check(entry.path, row.on_folder, change=True)
            is_as_it_was = row.old == asked.old and not result.merged and not result.clash
            before = asked.before if is_as_it_was and asked.before else self._base(entry)
            attributes, stays = _own_attributes(entry), row.keeps_bytes
            before = before._replace(attributes=attributes or before.attributes, pieces=SAME if stays else ())
            if after and self._root.same_store(entry.path, row.path):
                content = before._replace(origins=asked.after.origins if asked.after else {}) if stays else after
                after = content._replace(attributes={**attributes, **after.attributes})
        elif after and asked.after and asked.old is None:
            after = after._replace(attributes=asked.after.attributes)
        return row._replace(before=before, after=after, authors=asked.authors)

    def _self_contained(self, row: Row) -> Row:
        before, after = row.before, row.after
        if before and after and (keeps_content(before, after) or _is_lent_back(before, after)):
            before = before._replace(pieces=SAME)
            after = before._replace(attributes=after.attributes, origins=after.origins)
            return row._replace(before=before, after=after, gaps=())
        if after and after.kind == "file" and after.lender:
            after = self._with_own_bytes(after, after.lender)
        if row.old and before and after and before.kind == after.kind == "file" and not self._store.has(before.sha256):
            before = self._with_text(before, row.old)
        return row._replace(before=before and before._replace(pieces=()), after=after, gaps=())

    def _with_own_bytes(self, state: State, lender: str) -> State:
        if not self._store.has(state.sha256):
            tree = Tree(self._root)
            if (entry := tree.entry(lender)) is None or not tree.holds(entry, state):
                raise Conflict(
                    f"A draft keeps no copy of a file that it deletes or replaces, and '{show(lender)}' has since "
                    "changed or gone in the root. Ask the owner to bring it back, or undo the other files with 'paths'."
                )
            sha256, size = self._store.stage(self._root.chunks(entry))
            state = state._replace(sha256=sha256, size=size)
        return state._replace(lender=None, stamp=None, versions=())

    def _with_text(self, base: State, key: str) -> State:
        """With the root's text staged, if that is still what the row found."""
        tree = Tree(self._root)
        entry = tree.entry(key) if (base.size or 0) <= limits.EDIT_BYTES else None
        if entry is None or (entry.size or 0) > limits.EDIT_BYTES:
            return base
        with suppress(PermissionError):
            data = b"".join(self._root.chunks(entry))
            is_the_base = digest_of([data]) == base.sha256 if base.sha256 else tree.holds(entry, base)
            if is_the_base and not is_binary(data[: limits.SNIFF_BYTES]):
                return base._replace(sha256=self._store.staging.add([data])[0])
        return base


def _own_attributes(entry: Entry) -> dict[str, Any]:
    """A link's mode and owner are never set."""
    return posix_attributes(entry) if entry.kind != "link" else {}


def _is_lent_back(before: State, after: State) -> bool:
    """For a file that is too large to have been hashed."""
    return bool(after.lender) and (after.lender, after.size, after.sha256) == (before.lender, before.size, None)


def _composed(current: list[Row], rows: list[Row]) -> ChangeSet:
    """A deleted file that an undo brings back is the root's own again, since the draft has no copy of it."""
    lent = {id(row): row for row in rows if row.old is None and row.after and row.after.lender}
    changes = compose([current, [row for row in rows if id(row) not in lent]])
    if not lent:
        return changes
    revived = {}
    for row in lent.values():
        assert row.after
        removal = changes.by_old.get(row.after.lender or "")
        if removal and removal.before and removal.new is None and id(removal) not in revived:
            before = removal.before._replace(pieces=SAME)
            after = before._replace(attributes=row.after.attributes, origins=row.after.origins)
            revived[id(removal)] = row._replace(old=removal.old, before=before, after=after)
        else:
            revived[id(row)] = row
    return compose([[row for row in changes.rows if id(row) not in revived] + list(revived.values())])
