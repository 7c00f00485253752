"""Undo is `commit(rebase(invert(compose(chosen))))`. This adds what may be undone, and the words for a refusal."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

from .. import limits
from ..errors import Conflict, Denied, InvalidArgument, NotFound, Unsupported
from ..fs import paths
from ..fs.paths import show
from ..fs.rooted import RootedFileSystem
from ..history.records import Author, Damaged, Header
from ..history.rows import OWNER_RWX, ChangeSet, Row, State, compose, folders_above, path_of
from ..history.store import History
from .commit import Proposal
from .describing import describe
from .listing import Change, Listing, of_session
from .order import setting, shuts_out
from .parts import Ties, keys_within, with_folders
from .plan import Plan
from .rebase import Merging, Rebased, Rebaser, replay, shown_row
from .tree import Stored, Tree


@dataclass(frozen=True, kw_only=True)
class UndoRequest:
    """With none of `ids`, `since` and `session`, it asks for the caller's newest change."""

    caller: Author
    by_owner: bool = False  # The owner's command reaches every change, whoever made it.
    by_admin: bool = False  # An administrator may name anyone's changes. Their grants still hold.
    user: str | None = None  # The owner wants only this user's changes.
    ids: list[str] = field(default_factory=list)
    since: str | None = None
    session: str | None = None
    only: list[list[str]] = field(default_factory=list)  # Paths, each by all the names that it may be recorded under.
    merge: bool = False
    force: bool = False  # Put the old bytes back over later edits.

    @property
    def is_bare(self) -> bool:
        return not (self.ids or self.since or self.session)


def _select(listing: Listing, request: UndoRequest) -> tuple[list[Change], list[Change], int]:
    """Give the chosen changes, all from the first of those on, and how many `since` leaves alone as other people's.

    Both lists are oldest first. A chosen change is marked with what other undos took back, unless they are chosen too.
    """
    wanted, since_oldest = _changes(listing, request)
    ids = {change.id for change in wanted}
    marked = listing.marked((change.record for change in reversed(since_oldest)), ignored=ids)
    chosen = [one for one in marked if isinstance(one, Change) and one.id in ids and not one.undone][::-1]
    for change in chosen:
        if change.is_dropped:
            raise NotFound(
                f"Change {change.id} was dropped from the history for room, so nothing was undone. The others can be "
                "undone by id; list_changes shows them."
            )
    if request.ids and (done := ids - {change.id for change in chosen}):
        raise Conflict(f"Change {min(done)} is already undone. To redo it, undo that undo (see list_changes).")
    cancel_out = all(one.undone or (one.header.undoes and ids.issuperset(one.header.undoes)) for one in wanted)
    if cancel_out or not chosen:
        raise Conflict("These changes are already undone. To redo them, undo that undo (see list_changes).")
    left_alone = sum(one.is_visible for one in since_oldest if one.id not in ids) if request.since else 0
    return chosen, since_oldest, left_alone


def _may_undo(request: UndoRequest, change: Change) -> bool:
    """A user may undo only their own changes. An administrator, or a caller who is no user, may undo any."""
    if request.user:
        return change.header.author.user == request.user
    return request.by_admin or request.caller.user in (None, change.header.author.user)


def _changes(listing: Listing, request: UndoRequest) -> tuple[list[Change], list[Change]]:
    if (request.since or request.session) and request.caller == Author():
        raise InvalidArgument(
            "With no session and no user, the server cannot tell whose a change is. Pass the changes as id or ids."
        )
    if request.since:
        found = listing.since(request.since)
    elif request.session:
        found = listing.oldest_first()
    else:
        named, seen = listing.back_to(request.ids) if request.ids else _newest(listing, request)
        for change in named:
            if request.user and not _may_undo(request, change):
                raise InvalidArgument(f"Change {change.id} is not that user's. Leave out --user, or name another.")
            if not _may_undo(request, change):
                raise Denied(f"Change {change.id} is someone else's, and you can undo only your own. Ask them to.")
        return named[::-1], [one for one in reversed(seen) if isinstance(one, Change)]
    if request.session:
        wanted = of_session(found, request.session)
    else:
        first, *later = found
        wanted = [first, *(one for one in later if _is_own(request, one) or _made_by(first.header.author, one))]
    wanted = [change for change in wanted if _may_undo(request, change)]
    if not wanted and request.user:
        raise NotFound("None of these changes is that user's. `vfs-mcp history` shows whose they are.")
    if not wanted:
        raise NotFound("None of these changes is yours, and you can undo only your own. list_changes shows whose.")
    return wanted, found[found.index(wanted[0]) :] if request.session and not request.since else found


def _newest(listing: Listing, request: UndoRequest) -> tuple[list[Change], list[Change | Damaged]]:
    seen = []
    for change in listing.newest_first():
        seen.append(change)
        if isinstance(change, Damaged):
            raise change  # To pass over it would undo something that was not meant.
        if not (change.undone or change.header.takes_back) and _is_own(request, change):
            return [change], seen
    newest = next((one for one in seen if isinstance(one, Change) and one.is_visible), None)
    if newest is None or request.by_owner:
        raise NotFound("There is no change left to undo. list_changes shows every change, with its id.")
    raise NotFound(
        f"There is no change left to undo that is known to be yours. The root's newest change is {newest.id}, by "
        f"{newest.header.tool}. If you mean that one, pass it as id; list_changes shows the others."
    )


def _is_own(request: UndoRequest, change: Change) -> bool:
    return _may_undo(request, change) if request.by_owner else _made_by(request.caller, change)


def _made_by(caller: Author, change: Change) -> bool:
    """A caller is a session, or else a user. With neither there is no caller, so no change is theirs."""
    author = change.header.author
    return caller != Author() and caller.user == author.user and caller.session in (None, author.session)


class Undo:
    """Making one reads the history alone, unless it is for some paths only. `stored` gives the bytes that it keeps."""

    def __init__(self, fs: RootedFileSystem, history: History, stored: Stored, request: UndoRequest) -> None:
        self._fs, self._history, self._stored, self._request = fs, history, stored, request
        self._chosen, self._since_oldest, self.left_alone = _select(Listing(fs.rules, history), request)
        self.not_restored: list[str] = []
        self.results: list[Rebased] = []  # They are there once it has been planned.
        self._plans = [(change, rows) for change in self._chosen for rows in self._plans_of(change)]
        inverse, keys = compose(rows for _, rows in self._plans).inverted(), None
        if request.only:
            inverse, keys = self._narrowed(inverse)
        self._undoes: dict[str, list[str] | None] = {}
        for change in self._chosen:
            rows = [row for rows in self._plans_of(change) for row in rows if keys is None or keys.issuperset(row.keys)]
            if rows or keys is None:
                self._check_undoable(change, rows)
                is_whole = keys is None and not change.undone_keys
                self._undoes[change.id] = None if is_whole else sorted({key for row in rows for key in row.keys})
        self.ids = list(self._undoes)
        self._inverse = ChangeSet(self._without_the_lost(inverse.rows))

    @property
    def paths(self) -> set[str]:
        """Those to lock."""
        return {path for row in self._inverse.rows for path in row.paths}

    @property
    def merged(self) -> list[str]:
        kept = (one for one in self.results if one.merged and not self._is_forced(one))
        return [shown_row(one).paths[0] for one in kept if self._is_seen(one.asked)]

    @property
    def kept_folders(self) -> list[str]:
        kept = (one.asked.paths[0] for one in self.results if one.kept)
        return [path for path in kept if not self._fs.rules.is_above_writable(path)]

    @property
    def rows(self) -> list[Row]:
        """What it does, without secrets that go along with their folders."""
        rows = (one.row for one in self.results if one.row and self._is_seen(one.row))
        return [
            row for row in rows if row.old != row.new or row.has_new_content or (row.after and row.after.attributes)
        ]

    def proposal(self, tool: str) -> Proposal[None]:
        """What shuts its owner out is opened by a plan of its own, before it is looked at."""
        opening = sorted((row for row in self._inverse.rows if _must_be_opened(row)), key=lambda row: row.old or "")
        sets = [*(ChangeSet([_opening(row)]) for row in opening), self._inverse]
        header = Header(tool, self._request.caller, undoes=self._undoes)
        return Proposal(header, [partial(self._plan, changes) for changes in sets], together=True)

    def diff(self) -> Iterator[str]:
        """For a dry run. What shuts its owner out is taken to be as it was left."""
        shut = {row.old for row in self._inverse.rows if _must_be_opened(row)}
        unseen = [row for row in self._inverse.rows if not shut.isdisjoint([row.old, *folders_above(row.key)])]
        plan = Plan(self._fs)
        self._plan(ChangeSet(row for row in self._inverse.rows if row not in unseen), plan)
        self.results += [Rebased(row, row) for row in unseen]
        return describe(self._fs, plan.bytes_of, (self._shown(row, plan) for row in self.rows), is_done=False)

    def _shown(self, row: Row, plan: Plan) -> Row:
        """The file as it is now can be read anyway, so nothing of it is withheld.

        In a draft, a `before` that has a hash is the draft's own text, without what the root has merged into it since.
        """
        before, after = (state and state._replace(origins={}) for state in (row.before, row.after))
        entry = plan.seen.get(row.old or "")
        is_rewritten = entry and entry.kind == "file" and not row.keeps_bytes
        if before and entry and is_rewritten and (entry.size or 0) <= limits.HISTORY_TEXT_BYTES:
            before = before._replace(sha256=before.sha256 or Tree(self._fs).digest(entry), pieces=())
        return row._replace(before=before, after=after)

    def _plans_of(self, change: Change) -> list[list[Row]]:
        """A move into another server's memory is undone from the bytes that were kept for that."""
        mounts, plans = self._history.mounts, change.open_plans
        if not change.header.stores:
            return plans
        lasting = [mounts.without_lost_memory(change.header, rows) for rows in plans]
        moved = {row.old for rows in plans for row in rows if row.is_move}
        was_moved_there = any(row.new is None and row.old in moved for rows in lasting for row in rows)
        return lasting if was_moved_there else plans

    def _narrowed(self, inverse: ChangeSet) -> tuple[ChangeSet, set[str]]:
        rows, keys = [row for _, own in self._plans for row in own], set[str]()
        for names in self._request.only:
            if not (matching := keys_within(rows, names)) and rows:
                subject = f"Change {self._chosen[0].id} has" if len(self._chosen) == 1 else "These changes have"
                raise InvalidArgument(
                    f"{subject} nothing left to undo at '{show(names[0])}'. list_changes shows the paths."
                )
            keys |= matching
        ties = Ties(rows, whole_folders=False)
        while more := keys_within(rows, [path_of(key) for key in ties.reached_from(keys)]) - keys:
            keys |= more
        part, stand_ins = with_folders(inverse, keys, Tree(self._fs))
        return ChangeSet(part + stand_ins), ties.reached_from(keys.union(*(row.keys for row in part)))

    def _check_undoable(self, change: Change, rows: list[Row]) -> None:
        rules = self._fs.rules
        old_files = [row.before for row in rows if row.before and not row.on_folder]
        is_all_lost = all(state.is_lost for state in old_files) and not any(row.new for row in rows)
        if is_all_lost and (change.header.permanent or 0 < len(old_files) == len(rows)):
            what = "was a permanent delete" if change.header.permanent else "deleted a device, socket or FIFO"
            raise Unsupported(f"Change {change.id} {what}, which cannot be undone. Others can, by id.")
        folders = {key for row in change.record.rows if row.on_folder and row.old != row.new for key in row.keys}
        for row in rows if rules.denies_any else ():
            if not any(rules.is_denied(path, row.on_folder) for path in row.paths):
                continue
            is_hidden = all(rules.is_secret(path, row.on_folder) for path in row.paths) and not row.copy_of
            if not is_hidden or all(folders.isdisjoint(folders_above(key)) for key in row.keys):
                raise Denied(f"Change {change.id} touched a path that is now denied. Pass the others as 'paths'.")
        self._history.mounts.check_for_undo(change.id, change.header, rows)

    def _without_the_lost(self, rows: list[Row]) -> Iterator[Row]:
        for row in rows:
            if not (row.after and row.after.is_lost and row.edits):
                yield row
                continue
            self.not_restored += [row.path] if self._is_seen(row) else []
            if row.old:
                yield Row(row.old, None, row.before, None)

    def _plan(self, inverse: ChangeSet, plan: Plan) -> None:
        request, tree = self._request, Tree(self._fs, inverse, self._aliases)
        merging: Merging = "never" if request.force and not request.merge else "cleanly"
        self.results = Rebaser(tree, inverse, self._stored, merging, "ours" if request.force else None).all()
        self._check_result()
        plan.restores, plan.rules = True, plan.rules.without_secrets  # Only secrets that went with a folder are left.
        replay(plan, self.results, self._stored)

    def _check_result(self) -> None:
        # The bytes that a key gets back are those that the first of the changes found there.
        first = {row.old: (change, row) for change, rows in reversed(self._plans) for row in rows}
        for row in self.rows:
            change, found = first.get(row.new, (None, row))
            if row.new and row.after and row.after.hashes and change and change.withholds(found.before, row.new):
                raise Denied(
                    f"This would give '{show(row.path)}' bytes that were copied or moved from or to a path that "
                    "is now denied. Pass the other files as 'paths'."
                )
        if clash := next((one for one in self.results if one.clash), None):
            what, step = self._what_changed(clash)
            raise Conflict(f"{what}, so nothing was undone: {clash.clash}. {step}, or pass the other files as 'paths'.")
        if self._request.merge or self._request.force:
            return
        if merged := next((one for one in self.results if one.merged), None):
            what, _ = self._what_changed(merged)
            raise Conflict(
                f"{what}, so nothing was undone. Pass merge: true to take back only this change and keep the later "
                "work, or pass the other files as 'paths'."
            )
        if self.kept_folders:
            raise Conflict(
                f"The folder '{show(self.kept_folders[0])}' has new entries, so nothing was undone. Pass merge: true "
                "to leave it with them, or pass the change's files as 'paths'."
            )

    def _what_changed(self, one: Rebased) -> tuple[str, str]:
        """Whether the history knows the later edit, or else it was another program's; and the way past it."""
        key = (one.asked.new if one.in_the_way else one.asked.old) or one.asked.key
        while not self._is_seen(Row(key, key, None, None)):  # A secret is named by its folder.
            key = paths.parent_of(path_of(key)) + "/"
        start, tree = f"'{show(path_of(key))}' has changed since", Tree(self._fs)
        step = "Undo the later changes first (list_changes with this path shows them)"
        later = [(one, row) for one in self._since_oldest for row in one.record.rows if key in row.keys]
        if not later:
            return start, step
        last, others = later[-1][1], [change for change, _ in later if change.id not in self._undoes]
        with suppress(OSError):
            if others and tree.holds(tree.entry(key), last.after if last.new == key else None):
                by = f"change {others[-1].id}" if others[-1].is_visible else "a later change"
                return f"{start}, by {by}", step
        return f"{start}, by another program", "Change that file by hand"

    def _is_forced(self, one: Rebased) -> bool:
        """Whether it replaces or removes the later work."""
        if not self._request.force or one.row is None or (self._request.merge and one.data is not None):
            return False
        return not one.row.keeps_bytes

    def _is_seen(self, row: Row) -> bool:
        return not self._fs.rules.is_denied(row.path, row.on_folder)

    def _aliases(self, state: State) -> set[str]:
        """A bucket may give the same bytes a new version when an undo puts them back. Later records link the two."""
        names = set(state.versions)
        for same in self._names_since:
            if not names.isdisjoint(same):
                names |= same
        return names

    @cached_property
    def _names_since(self) -> list[set[str]]:
        """Oldest first, the names that each recorded file has gone by since the first of these changes."""
        states = (state for change in self._since_oldest for row in change.record.rows for state in row.states)
        return [{*state.versions, *filter(None, [state.sha256])} for state in states if state and state.versions]


def _opening(row: Row) -> Row:
    assert row.old and row.before
    mode = row.before.attributes["mode"]
    opened = row.after.attributes["mode"] if row.after else mode | OWNER_RWX
    return setting(row.old, row.before.kind, mode, opened)


def _must_be_opened(row: Row) -> bool:
    """Whether a change shut the owner out of something that the undo must look into."""
    will_be_open = row.after is None or ("mode" in row.after.attributes and not shuts_out(row.after))
    return shuts_out(row.before) and will_be_open and (row.on_folder or bool(row.edits))
