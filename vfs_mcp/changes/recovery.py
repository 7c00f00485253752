"""Take back a change that failed, or that a kill or an outage cut short: invert, rebase, and skip what clashes.

One that was cut short stands if it has nothing left to do. Otherwise its rollback is a change of its own, so whatever
that takes away is kept. What anyone else has done since is left alone.
"""

import logging
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from ..errors import Denied, Unavailable
from ..fs import paths
from ..fs.entry import Entry
from ..fs.faults import translate, translated
from ..fs.paths import show
from ..fs.rooted import RootedFileSystem
from ..history.journal import Journal
from ..history.records import Goal, Header, Intent, Stage
from ..history.rows import SAME, ChangeSet, Row, State, all_folders_above, posix_attributes
from .apply import Applier, as_copy, is_outage, keep_emptied_folders, with_version
from .order import Order
from .plan import Attributes, Plan
from .rebase import Rebaser, replay
from .recording import Recorder
from .tree import Stored, Tree, digest_of

log = logging.getLogger(__name__)
_PATHS_NAMED = 20


@dataclass
class Rollback:
    """Give it the stages of one change, from the last to the first.

    With a `journal`, the rollback is recorded as a change of its own.
    """

    fs: RootedFileSystem
    stored: Stored
    tag: str  # It names the temporary files.
    journal: Journal | None = None
    plans: list[list[Row]] = field(default_factory=list)  # The steps that it has taken.
    spared: set[str] = field(default_factory=set)  # These keys hold someone else's work, and are not touched.
    left: list[Row] = field(default_factory=list)
    was_refused: bool = False

    def take_back(self, taken: list[Row]) -> list[Row]:
        """Give the steps that still stand. It raises `Unavailable` if the store is down."""
        lost = {step.old for step in taken if step.before and step.before.is_lost}
        can_go = [step for step in taken if self.spared.isdisjoint(step.keys) and lost.isdisjoint(step.keys)]
        inverse = ChangeSet(can_go).inverted()
        plan = Plan(self.fs, ruled=False)  # The rules may have changed, but what is half done must go back.
        plan.restores = True
        try:
            results = Rebaser(Tree(self.fs, inverse), inverse, self.stored, "never", rolls_back=True).all()
            replay(plan, results, self.stored)
            is_refused = self.carry_out(plan)
            left = list(filter(None, as_taken(self.fs, self.stored, taken)))
        except OSError as error:
            if is_outage(error):
                raise
            is_refused, left = True, taken
        # A new folder that holds only someone else's files is theirs. A FIFO or a socket has nothing to put back.
        in_use = all_folders_above(key for step in left if not step.on_folder for key in step.keys)
        left = [step for step in left if not step.on_folder or is_refused or not in_use.isdisjoint(step.keys)]
        left = [step for step in left if not (step.new is None and step.before and step.before.kind == "other")]
        # An earlier step on these keys cannot go back before this one does.
        self.spared.update(key for step in left if not step.on_folder for key in step.keys)
        self.left += left
        self.was_refused |= is_refused
        return left

    def carry_out(self, plan: Plan) -> bool:
        """Do as much of a plan as the store allows, and say whether it refused any."""
        journal, is_refused = self.journal, False
        if journal:
            Recorder(plan, journal).record()
        for number, steps in enumerate(Order(plan).stages()):
            applier = Applier(plan, steps, keep_going=True)
            if journal:
                journal.add(Stage(steps), () if number else plan.rows)
            applier.run(journal.record.id if journal and journal.record else self.tag, journal)
            if outage := next(filter(is_outage, applier.errors), None):
                raise outage
            self.plans.append([applier.steps[at] for at in sorted(applier.done)])
            is_refused |= bool(applier.errors)
            if journal and applier.errors:
                journal.keep_only(len(journal.stages) - 1, self.plans[-1])
        return is_refused


def as_taken(fs: RootedFileSystem, stored: Stored, steps: list[Row], failed: Collection[int] = ()) -> list[Row | None]:
    """For each step of a stage, what the root shows to have been done of it: all, a part, or nothing.

    Where someone else has changed a file since, nobody can tell. The step then counts as taken, so that the bytes which
    it replaced stay on record, unless it is among those that this process has seen to have `failed`.
    """
    changes = ChangeSet(steps)
    tree = Tree(fs, changes)

    def look(at: int) -> Row | None:
        step = steps[at]
        old, new = (tree.entry(key) if key else None for key in step[:2])
        if step.is_move:
            return _as_moved(tree, step, old, new, changes.by_old.get(step.key), at in failed)
        if step.old is None:
            return _as_made(tree, step, new, changes.by_old.get(step.key))
        return _as_changed(tree, stored, step, old, at in failed) if old else step

    taken = list(fs.each(look, range(len(steps))))
    arrivals = {step.new: one for step, one in zip(steps, taken, strict=True) if step.new}
    for at, step in enumerate(steps):
        if step.new is None and step.old in arrivals:  # What is replaced has gone just if its replacement has come.
            taken[at] = step if arrivals[step.old] or not tree.entry(step.key) else None
    return taken


def _as_made(tree: Tree, step: Row, new: Entry | None, replaced: Row | None) -> Row | None:
    if new is None or (replaced and tree.holds(new, replaced.before)):
        return None
    is_our_copy = step.copy_of and tree.have_same_bytes(new, tree.entry(step.copy_of))
    return with_version(step, new.version) if is_our_copy else step


def _as_changed(tree: Tree, stored: Stored, step: Row, old: Entry, has_failed: bool) -> Row | None:
    """For a step that writes, sets or removes something that is still there."""
    assert step.before
    if step.on_folder or step.keeps_bytes:
        return _as_set(step, step.before, old)
    if step.copy_of and tree.have_same_bytes(old, tree.entry(step.copy_of)):
        return with_version(step, old.version)
    if step.after and step.after.sha256 and tree.holds(old, step.after):
        return step
    if tree.holds(old, step.before):
        return None
    return _as_half_appended(tree, stored, step, old) or (None if has_failed else step)


def _as_moved(
    tree: Tree, step: Row, old: Entry | None, new: Entry | None, replaced: Row | None, has_failed: bool
) -> Row | None:
    """A move in a bucket, or to another device, is a copy and then a removal."""
    assert step.after
    if old is None:
        return with_version(step, new.version) if new and new.size == step.after.size else step
    if new is None or (replaced and tree.holds(new, replaced.before)):
        return None
    if step.on_folder:
        return None if has_failed else step
    is_certain = bool(step.after.sha256 or step.after.versions) and tree.holds(new, step.after)
    if tree.have_same_bytes(new, old) or (has_failed and is_certain):
        return as_copy(with_version(step, new.version))
    return step if not has_failed and (is_certain or replaced) else None


def _as_set(step: Row, before: State, entry: Entry) -> Row | None:
    """For a step that sets attributes, or removes a folder. A rollback may have made that again, but for its mode."""
    now = {name: value for name, value in posix_attributes(entry).items() if name in before.attributes}
    if step.after and all(getattr(entry, name) == value for name, value in step.after.attributes.items()):
        return step
    if now == before.attributes or not now:
        return None
    return step if step.after else Row(step.old, step.old, before, before._replace(attributes=now, pieces=SAME))


def _as_half_appended(tree: Tree, stored: Stored, step: Row, file: Entry) -> Row | None:
    """If the file ends in the first part of what the step was appending, as it may after a kill, that much of it."""
    before, after = step.before, step.after
    if not (before and after and len(after.pieces) > 1 and (before.size or 0) < (file.size or 0) < (after.size or 0)):
        return None
    start = before.size or 0
    with suppress(OSError):
        meant = _appended_bytes(stored, after)
        found = b"".join(tree.between(file, start, file.size or 0))
        starts_as_before = not before.sha256 or before.sha256 == digest_of(tree.fs.chunks(file, start))
        if starts_as_before and meant.startswith(found):
            pieces = ((None, start), (digest_of([found]), len(found)))
            return step._replace(after=State("file", file.size, pieces=pieces))
    return None


def _appended_bytes(stored: Stored, after: State) -> bytes:
    """All that an append adds to its file."""
    return b"".join(chunk for source, _ in after.pieces[1:] for chunk in stored(source or ""))


def some(rows: Iterable[Row]) -> str:
    """The first few paths, for a message. Folders are named only if there is nothing else."""
    rows = list(rows)
    paths = list(dict.fromkeys(row.path for row in [row for row in rows if not row.on_folder] or rows))
    named = ", ".join(map(show, paths[:_PATHS_NAMED]))
    return f"{named} and {len(paths) - _PATHS_NAMED} more" if len(paths) > _PATHS_NAMED else named


@dataclass
class Recovered:
    """What became of one interrupted change."""

    id: str
    stands: bool
    recovery_id: str | None = None  # Of the rollback, if that had anything to do.
    rows: list[Row] = field(default_factory=list)  # Of the rollback.
    left: list[Row] = field(default_factory=list)  # These were not put back.


def recover(fs: RootedFileSystem, journal: Journal) -> Recovered | None:
    """Run it with the change's paths locked. None for an interrupted recovery, whose record is only made true."""
    assert journal.record
    change_id, header = journal.record.id, journal.header
    rows = [row for stage in journal.stages for row in stage.rows]
    journal.history.mounts.check_for_recovery(change_id, header, rows)
    try:
        recovery = _Recovery(fs, journal, change_id)
        if header.recovers:
            recovery.close_as_it_is()
            return None
        result = recovery.run()
    except Unavailable as error:
        raise Unavailable(f"Change {change_id} was cut short and must be rolled back first. {error}") from None
    if result.stands:
        log.warning("Change %s (%s) was cut short, but has nothing left to do, so it stands.", change_id, header.tool)
    else:
        but = f", except for: {some(result.left)}" if result.left else ""
        log.warning("Change %s (%s) was cut short and has been rolled back%s.", change_id, header.tool, but)
    return result


class _Recovery:
    def __init__(self, fs: RootedFileSystem, journal: Journal, change_id: str) -> None:
        self._fs, self._journal, self._id = fs, journal, change_id
        self._stored = journal.history.blobs.chunks
        self._notes = journal.notes()
        self._ended = self._notes.ended if self._notes else {}
        self._last = len(journal.stages) - 1
        self._not_begun: set[int] = set()  # The places of such steps in the last stage.
        self._remove_temporary_files()

    def run(self) -> Recovered:
        journal = self._journal
        if (steps := self._if_complete()) is not None:
            with translated(""):
                keep_emptied_folders(self._fs, steps)
            journal.close([*(self._taken(number) for number in range(self._last)), steps])
            return Recovered(self._id, stands=True)
        header = Header("recovery", journal.header.author, recovers=self._id)
        own = Journal(journal.history, header, Intent(journal.intent.locked))
        rollback = Rollback(self._fs, self._stored, self._id, own)
        left = (row for stage in journal.stages if stage.rolled_back for row in stage.rows)
        rollback.spared = {key for row in left for key in row.keys}
        for number in reversed(range(journal.intent.settled or 0, len(journal.stages))):
            if not journal.stages[number].rolled_back:
                taken = self._taken(number, look=True)
                rollback.spared |= self._not_ours(number, taken)
                journal.keep_only(number, rollback.take_back(taken))
        own.close([rows for rows in rollback.plans if rows])
        journal.close([stage.rows for stage in journal.stages if stage.rows], is_whole=False)
        own_id = own.record.id if own.record else None
        return Recovered(self._id, False, own_id, [row for rows in rollback.plans for row in rows], rollback.left)

    def close_as_it_is(self) -> None:
        """The next recovery of the same change then goes on from here.

        Half an append is finished. If it were cut off instead, the file's new time would pass for someone else's work.
        """
        plans = [self._taken(number) for number in range(self._last)]
        last = self._journal.stages[-1]
        plans.append(last.rows if last.rolled_back else self._taken(self._last, look=True))
        meant = {step.key: step for step in last.rows}
        for at, step in enumerate(plans[-1]):
            whole, entry = meant.get(step.key, step), self._fs.entry_or_none(step.path)
            before, after, wanted = step.before, step.after, whole.after
            if before and after and wanted and entry and (after.size or 0) < (wanted.size or 0):
                rest = _appended_bytes(self._stored, wanted)[(after.size or 0) - (before.size or 0) :]
                with translated(step.path):
                    self._fs.backend.append(entry, [rest], may_have_grown=False)
                plans[-1][at] = whole
        self._journal.close([rows for rows in plans if rows])

    def _steps(self, number: int) -> list[Row]:
        return self._journal.history.mounts.without_lost_memory(self._journal.header, self._journal.stages[number].rows)

    def _has_begun(self, number: int, at: int) -> bool:
        """Without notes, any step may have. Rows in a lost memory are gone from a stage, so its notes do not fit."""
        if number < self._last:
            return True
        rows = self._journal.stages[number].rows
        if self._notes is None or len(rows) == 1 or (self._journal.header.stores and self._steps(number) != rows):
            return at not in self._not_begun
        return (number, at) in self._notes.begun and at not in self._not_begun

    def _taken(self, number: int, look: bool = False) -> list[Row]:
        """The steps of a stage that ran. One that ended is looked at only if a rollback may have begun on it."""
        steps = [step for at, step in enumerate(self._steps(number)) if self._has_begun(number, at)]
        has_versions = any(step.after and step.after.versions for step in steps)
        if not look and not has_versions:
            return steps
        looked = as_taken(self._fs, self._stored, steps)
        return list(filter(None, looked)) if look else [one or step for one, step in zip(looked, steps, strict=True)]

    def _if_complete(self) -> list[Row] | None:
        """If the change has nothing left to do, the steps of its last stage that it or a person has taken."""
        journal = self._journal
        has_failed = journal.intent.settled is not None or journal.stages[-1].rolled_back
        count, goals = journal.stages[-1].plans_to_come, journal.intent.goals
        if has_failed or count is None or count > len(goals) or self._steps(self._last) != journal.stages[-1].rows:
            return None
        if self._notes and self._notes.was_rolling_back:
            return None
        tree, steps, standing = Tree(self._fs), journal.stages[-1].rows, []
        with suppress(Denied):
            to_come = goals[len(goals) - count :]
            if not all(item is not None and all(_is_reached(tree, goal) for goal in item) for item in to_come):
                return None
            for at, (step, one) in enumerate(zip(steps, as_taken(self._fs, self._stored, steps), strict=True)):
                has_begun = self._has_begun(self._last, at)
                if (self._last, at) not in self._ended and not _is_whole(tree, step, one, has_begun):
                    return None
                if has_begun or (one and tree.holds(tree.entry(step.new) if step.new else None, one.after)):
                    standing.append(one if one and one[:2] == step[:2] else step)
            return standing
        return None

    def _not_ours(self, number: int, taken: list[Row]) -> set[str]:
        """The keys at which someone else has written since, even the same bytes, and the copies that must stay."""
        tree = Tree(self._fs)
        times = {step.key: self._ended.get((number, at)) for at, step in enumerate(self._journal.stages[number].rows)}
        rewritten = {key for stage in self._journal.stages[number + 1 :] for key in stage.put_back}
        keys, lost_an_origin = set(), False
        for step in taken:
            entry = tree.entry(step.new) if step.new and not step.on_folder else None
            if entry is None:
                continue
            if step.copy_of and not tree.have_same_bytes(entry, origin := tree.entry(step.copy_of)):
                keys.add(step.key)  # It could be the last copy.
                lost_an_origin |= origin is None
            elif step.key not in rewritten and not self._is_ours(tree, step, entry, times.get(step.key)):
                keys.add(step.key)
        if lost_an_origin:  # The links and folders of a copy name no origin, so they stay with its files.
            keys |= {step.key for step in taken if step.old is None and step.after and step.after.kind != "file"}
        return keys

    def _is_ours(self, tree: Tree, step: Row, entry: Entry, mtime: float | None) -> bool:
        if mtime is not None:
            return entry.mtime == mtime
        if step.is_move:
            with suppress(PermissionError):
                return tree.holds(entry, step.after)
            return False  # It could be read when it was moved.
        is_written = step.after and step.after.kind == "file" and step.has_new_content and not step.copy_of
        return not is_written or self._fs.backend.was_written_with(entry, self._id) is not False

    def _remove_temporary_files(self) -> None:
        """A temporary file also proves that the write which was running had not reached its path."""
        steps, notes = self._steps(self._last), self._notes
        stalled = {}
        for at, step in enumerate(steps if notes and not notes.was_rolling_back else ()):
            is_running = self._has_begun(self._last, at) and (self._last, at) not in self._ended
            if is_running and step.edits and step.new and (entry := self._awaiting_rename(step.path)):
                stalled[at] = entry
        try:
            touched = [path for number in range(self._last + 1) for row in self._steps(number) for path in row.paths]
            self._fs.backend.tidy(touched, self._id)
        except OSError as error:
            if is_outage(failure := translate(error, "")):
                raise failure from None
        # `tidy` finishes a write to a file that cannot be replaced, and the file is then ours after all.
        self._not_begun = {at for at, entry in stalled.items() if self._fs.entry_or_none(entry.path) == entry}

    def _awaiting_rename(self, path: str) -> Entry | None:
        with suppress(OSError):
            if self._fs.is_on_disk(path) and (entry := self._fs.entry_or_none(path)):
                siblings = self._fs.backend.entries(paths.parent_of(path))
                temporary = [one for one in siblings if paths.is_temp(paths.name_of(one.path), self._id)]
                # A new file is linked into place, so a temporary name with its version has already reached its path.
                return entry if any(one.version != entry.version for one in temporary) else None
        return None


def _is_whole(tree: Tree, step: Row, taken: Row | None, has_begun: bool) -> bool:
    """Whether nothing of a step is left to do."""
    if taken is None or taken[:2] != step[:2] or (taken.after and step.after and taken.after.size != step.after.size):
        return False
    if step.on_folder and step.old is None and step.after and has_begun:  # A new folder gets its mode afterwards.
        return _has_attributes(tree.entry(step.key), step.after.attributes)
    return True


def _is_reached(tree: Tree, goal: Goal) -> bool:
    entry = tree.fs.entry_or_none(goal.path)
    if entry is None or not goal.exists:
        return (entry is not None) == goal.exists
    if goal.sha256:
        return entry.kind == "file" and tree.digest(entry) == goal.sha256
    return _has_attributes(entry, goal.attributes or {})


def _has_attributes(entry: Entry | None, attributes: Attributes) -> bool:
    return entry is not None and all(getattr(entry, name) in (None, one) for name, one in attributes.items())
