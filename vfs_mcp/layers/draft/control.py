"""The owner's side of a draft: look at it, apply it to the root, or drop it."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from ... import limits
from ...changes.commit import Changes, Proposal
from ...changes.parts import Ties, dropping_paths, keys_within, with_folders, worth_naming
from ...changes.plan import Plan
from ...changes.rebase import MARKED, Rebased, replay, shown_row
from ...changes.tree import Tree, digest_of
from ...errors import Conflict, InvalidArgument, Unavailable
from ...fs.paths import show
from ...fs.rooted import RootedFileSystem
from ...fs.rules import Rules
from ...history import drafts, reviews
from ...history.blobs import DRAFT, Staging
from ...history.drafts import Revision
from ...history.records import DraftUpdate, Header
from ...history.reviews import Message
from ...history.rows import ChangeSet, Row
from ...progress import CallProgress
from ...text.merge import Side
from .attempt import DraftChanges, is_being_applied
from .patch import patch_of
from .store import DAMAGED, DraftStore
from .view import DraftView

_IN_MEMORY = "it is in a memory mount, which exists only inside the server"
_SIDES: dict[str | None, Side | None] = {None: None, "draft": "ours", "root": "theirs"}
Paths = str | Iterable[str] | None
Preference = Literal["draft", "root"] | None


class DraftClash(Conflict):
    """Some of the draft no longer fits the root. `reasons` says why, by path."""

    def __init__(self, effects: list[Rebased]) -> None:
        self.reasons = {show(effect.asked.key): effect.clash for effect in effects if effect.clash}
        named = "".join(f"\n  {path}: {reason}" for path, reason in self.reasons.items())
        super().__init__(f"Nothing was applied, and the draft is as it was. These cannot be applied:{named}")


class AppliedDraft(NamedTuple):
    """`change_id` is None if the root needed no change, or if it keeps no history."""

    change_id: str | None
    effects: list[Rebased]
    dropped_changes: int = 0  # How many of the root's oldest changes made room for this one.
    settled: Collection[Rebased] = ()  # These clashed, and the preferred side was taken.


class DraftControl:
    """`name`, `diff`, `apply` and `drop` are public. Each waits for the agent's change in progress, if there is one.

    `paths` names files or folders, and None means the whole draft. A move is taken whole.
    """

    def __init__(self, store: DraftStore, root_changes: Changes) -> None:
        self.name, self.store = store.name, store
        self.is_served = False  # A process that serves the draft also holds its memory mounts.
        self.progress = CallProgress()  # An apply reports to this.
        self.changes = DraftChanges(store, keeps_history=root_changes.history is not None)
        self._root_changes = root_changes

    def diff(self, paths: Paths = None) -> str:
        """A patch that `git apply` takes. Bytes that are not UTF-8 come as Python's surrogate escapes."""
        with self.held() as changes:
            patch = b"".join(patch_of(self.store, self.effects(self.select(changes, paths))))
        return patch.decode("utf-8", "surrogateescape")

    def apply(self, paths: Paths = None, *, expect: str | None = None, prefer: Preference = None) -> str | None:
        """Make one change to the root, and give its id. On a clash it raises `CONFLICT`, unless `prefer` settles it."""
        with self.held() as changes:
            return self.apply_rows(self.select(changes, paths), expect, prefer).change_id

    def drop(self, paths: Paths = None) -> None:
        """Discard the draft's work. This cannot be undone."""
        if paths is None:
            self.drop_all()
            return
        with self.held() as changes:
            self.take_out(*self.dropping(changes, paths))

    # The rest serves the root and the command line. What takes rows must be called inside `held`.

    def view(self, rules: Rules) -> DraftView:
        """The backend for one caller."""
        return DraftView(self.store, rules)

    def use_rules(self, rules: Rules) -> None:
        root = self.store.root
        self.store.root = RootedFileSystem(root.backend, rules, root.default_encoding)

    @contextmanager
    def held(self) -> Iterator[Revision]:
        """Keep the agent's changes out, and first clear up whatever a kill has left half done."""
        self.store.history.database.open()
        self.changes.recover()
        with self.changes.locks.held([""], limits.LOCK_SECONDS):
            if is_being_applied(self.store):
                self._root_changes.recover()
            yield self.store.changes()

    def select(self, changes: ChangeSet, paths: Paths) -> list[Row]:
        """The rows to apply for these paths."""
        if paths is None:
            return changes.rows
        keys = keys_within(changes.rows, self._parsed(changes, paths))
        return self.completed(changes, Ties(changes.rows, whole_folders=True).reached_from(keys))

    def completed(self, changes: ChangeSet, keys: set[str]) -> list[Row]:
        """The rows at these keys, with the folders that applying them makes or empties."""
        return with_folders(changes, keys, Tree(self.store.root))[0]

    def effects(self, rows: Collection[Row], prefer: Preference = None) -> list[Rebased]:
        """What applying these rows would do to the root as it is now. What the root has already is left out."""
        if prefer not in _SIDES:
            raise InvalidArgument("prefer must be 'draft' or 'root'.")
        self.store.require_same_mounts()
        effects = []
        for one in self.store.rebaser(ChangeSet(rows), _SIDES[prefer]).all():
            # To apply a change to this process's own, empty memory mount would lose it.
            if not self.is_served and any(self.store.root.capabilities_at(path).ephemeral for path in one.asked.paths):
                one = replace(one, clash=_IN_MEMORY)
            elif one.row and one.row.after and one.row.after.markers and not one.clash:
                one = replace(one, clash=MARKED)  # No side can be told from half a block.
            elif not self.store.is_intact(one):
                one = replace(one, row=None, clash=DAMAGED)
            if one.row or one.clash:
                effects.append(one)
        return effects

    def fingerprint(self, rows: Collection[Row], effects: list[Rebased]) -> str:
        """That of a part covers the whole draft too, but does not allow the whole to be applied."""

        def digest(effects: list[Rebased]) -> str:
            return digest_of(mark.encode() for mark in sorted(self.marks(effects)))[:16]

        whole = self.store.changes().rows
        return digest(effects) if len(rows) == len(whole) else digest(self.effects(whole)) + digest(effects)[:8]

    def marks(self, effects: list[Rebased]) -> list[str]:
        """Each changes whenever either side of what its effect would do changes, in anything but its time."""
        tree = Tree(self.store.root)

        def both_sides(one: Rebased) -> str:
            row, entry = shown_row(one), one.entry
            found = entry and tree.identified(entry)
            size_and_time = entry and entry.kind == "file" and (entry.size, entry.mtime)
            old = found and (found.sha256 or found.versions or found.target or size_and_time)
            content = row.after and (row.keeps_bytes or row.after.sha256 or row.after.target)
            new = row.after and (content, sorted(row.after.attributes.items()))
            return ascii((row.old, row.new, old, entry and entry.mode, new, one.clash))

        return list(self.store.root.each(both_sides, effects))

    def apply_rows(self, rows: list[Row], expect: str | None = None, prefer: Preference = None) -> AppliedDraft:
        settled: list[Rebased] = []

        def effects() -> list[Rebased]:
            shown = self.effects(rows)
            settled[:] = [one for one in shown if one.clash]
            self._require_fingerprint(rows, shown, expect)
            return self.effects(rows, prefer) if prefer else shown

        return self.apply_effects(rows, effects)._replace(settled=settled)

    def apply_effects(
        self, rows: list[Row], find: Callable[[], list[Rebased]], left: Iterable[Row] = (), partly: Collection[str] = ()
    ) -> AppliedDraft:
        """`find` gives the rows' effects, under the root's lock. `partly` are the keys of which only hunks are taken.

        The rows leave the draft in the transaction that closes the root's record, and `left` takes their place.
        """
        effects: list[Rebased] = []

        def planner(plan: Plan) -> None:
            effects[:] = find()
            if any(one.clash for one in effects):
                raise DraftClash(effects)
            plan.rules = plan.rules.without_secrets  # The draft may have taken secrets along with their folders.
            replay(plan, [self._as_append(one, plan) for one in effects], self.store.bytes_of)

        update = DraftUpdate(self.name, rows, list(left))
        is_whole = len(rows) == len(self.store.changes().rows) and not partly
        authors = tuple(sorted({user for row in rows for user in row.authors}))
        proposal = Proposal(Header(f"draft apply {self.name}", authors=authors), [planner], True, applies=update)
        paths = {path for row in rows for path in row.paths}
        outcome = self._root_changes.commit(self.store.root, proposal, self.progress, paths)
        if outcome.change_id is None and rows:
            self._update(update)
        else:
            self._free_bytes()
        done = {one.asked.key for one in effects if one.row}
        passed_over = [row for row in rows if row.key not in done and not row.on_folder]
        self.tell("applied", [row for row in rows if row.key in done], partly, is_whole and not passed_over)
        self.tell("kept the root's version, in place of", passed_over)
        return AppliedDraft(outcome.change_id, effects, outcome.dropped)

    def dropping(self, changes: ChangeSet, paths: str | Iterable[str]) -> tuple[list[Row], list[Row]]:
        return dropping_paths(changes, self._parsed(changes, paths), Tree(self.store.root))

    def drop_all(self) -> list[Row]:
        """It gives what was dropped, as far as that can be read. A damaged draft can be dropped too."""
        history, dropped = self.store.history, []
        history.database.open()
        with self.changes.locks.held([""], limits.LOCK_SECONDS):
            if is_being_applied(self.store):
                self._root_changes.recover()
            with suppress(Unavailable):
                dropped = self.store.changes().rows
            with history.database.transaction() as transaction:
                drafts.clear(transaction, history)
            self._free_bytes()
        self.tell("dropped", dropped, is_whole=True)
        return dropped

    def take_out(self, removed: list[Row], added: list[Row]) -> None:
        self._update(DraftUpdate(self.name, removed, added))
        self.tell("dropped", removed, {row.key for row in added})

    def keep(self, contents: list[bytes]) -> list[str]:
        """Store bytes for rows that the owner is about to put into the draft, and give their hashes."""
        history = self.store.history
        staging = Staging(history.database, history.log)
        try:
            hashes = [staging.add([data])[0] for data in contents]
            with history.database.transaction() as transaction:
                staging.store(transaction, hashes)
                history.blobs.use(transaction, DRAFT, set(hashes))
        finally:
            staging.clear()
        return hashes

    def tell(self, verb: str, rows: list[Row], partly: Collection[str] = (), is_whole: bool = False) -> None:
        """Leave the agent the news of what became of these rows."""
        named, most = worth_naming(rows), limits.REVIEW_NEWS_PATHS
        news = [
            Message("news", f"The owner {verb} {'part of ' * (row.key in partly)}your change here.", row.path)
            for row in named[:most]
        ]
        if len(named) > most:
            news.append(Message("news", f"The owner {verb} {len(named) - most:,} more of your changes."))
        with suppress(Unavailable):  # What it tells of has been done, even on a disk that is now full.
            if news:
                reviews.add(self.store.history, [Message("news", f"The owner {verb} the draft.")] if is_whole else news)

    def _update(self, update: DraftUpdate) -> None:
        with self.store.history.database.transaction() as transaction:
            drafts.update(transaction, self.store.history, update)
        self._free_bytes()

    def _free_bytes(self) -> None:
        history = self.store.history
        with suppress(Unavailable):  # The draft is up to date, and they go the next time.
            needed = drafts.hashes_of(self.store.changes().rows)
            held = {sha256 for (sha256,) in history.query("SELECT sha256 FROM uses WHERE log = ? AND number = 0")}
            with history.database.transaction(durable=False) as transaction:
                history.blobs.release(transaction, [(DRAFT, sha256) for sha256 in held - needed])
            history.blobs.remove_unused()

    def _require_fingerprint(self, rows: list[Row], effects: list[Rebased], expect: str | None) -> None:
        if expect is None or expect in (own := self.fingerprint(rows, effects), own[:16]):
            return
        is_of_others = expect.startswith(own[:16])
        why = "is that of other paths" if is_of_others else "does not match: the draft or the root has changed since"
        raise Conflict(f"Nothing was applied. The fingerprint {why}. Look at `vfs-mcp draft diff` again.")

    def _as_append(self, one: Rebased, plan: Plan) -> Rebased:
        """A file on disk that only grows keeps its inode, so a program that holds it open loses nothing."""
        row, entry = one.row, one.entry
        if not (row and row.after and row.after.sha256 and entry and entry.kind == "file" and row.old == row.new):
            return one
        size, root = entry.size or 0, self.store.root
        added = (row.after.size or 0) - size
        may_have_grown = 0 < added <= limits.WHOLE_READ_BYTES and root.is_on_disk(entry.path)
        if row.after.pieces or row.after.attributes or not may_have_grown:
            return one
        sha256, data = row.after.sha256, one.data
        start = self.store.range(sha256, 0, size) if data is None else [data[:size]]
        if (old := digest_of(start)) != Tree(root).digest(entry):
            return one
        tail = b"".join(self.store.range(sha256, size)) if data is None else data[size:]
        plan.contents[tail_hash := digest_of([tail])] = tail
        if size <= limits.WHOLE_READ_BYTES:  # It is kept for the diff.
            plan.old_data[entry.path] = b"".join(root.chunks(entry))
        after = row.after._replace(pieces=((None, size), (tail_hash, added)))
        return replace(one, row=row._replace(before=row.before and row.before._replace(sha256=old), after=after))

    def _parsed(self, changes: ChangeSet, paths: str | Iterable[str]) -> list[str]:
        """A link is not followed, since the draft may have changed where it leads."""
        given = [paths] if isinstance(paths, str) else list(paths)
        if not given or "" in given:
            raise InvalidArgument("A path is empty, or none was given. Name a file or a folder, or '.' for all.")
        rules = self.store.root.rules
        parsed = list(map(RootedFileSystem(self.view(rules), rules).parse, given))
        for path in parsed:
            if path and not keys_within(changes.rows, [path]):
                raise InvalidArgument(
                    f"The draft '{self.name}' has nothing at '{show(path)}' in the root. "
                    "`vfs-mcp draft diff --stat` shows its paths."
                )
        return parsed
