"""One change in progress: its plans, their journal, and what to do when one fails. See docs/history.md."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, Protocol

from ..errors import Conflict, Unavailable, VfsError
from ..fs.rooted import RootedFileSystem
from ..history.journal import Journal
from ..history.records import Stage
from ..history.rows import Row, compose
from ..progress import CallProgress
from .apply import Applier
from .order import Order
from .plan import Plan
from .recording import Recorder
from .recovery import Rollback, as_taken, some


class Attempt(Protocol):
    """Where the plans of one change go: to the store, or into a draft."""

    is_stuck: bool = False  # The store went down during a rollback, which is left to recovery.
    is_void: bool = False  # Recovery could not even be told which plans had finished, so it will roll back all.

    def new_plan(self) -> Plan: ...

    def carry_out(self, plan: Plan, plans_to_come: int) -> list[Row]:
        """Give its rows, filled in. A failed plan leaves nothing, or its error says what."""

    def note_locked(self, paths: list[str]) -> None:
        return  # Only a journal needs to know.

    def close(self) -> tuple[str | None, int]:
        """Let the plans stand. Give the change's id if the history has one, and how many changes made room for it."""

    def abandon(self, error: VfsError) -> VfsError:
        """Take back every plan, and give the error to report."""


class _Ran(NamedTuple):
    number: int  # Of the stage.
    steps: list[Row]
    unsure: tuple[int, ...] = ()  # The places of those that failed, and may have taken effect first.


class StoreAttempt(Attempt):
    """If its plans stand `together`, the failure of one takes back all. A `permanent` one may lose bytes."""

    def __init__(
        self, fs: RootedFileSystem, journal: Journal | None, progress: CallProgress, together: bool, permanent: bool
    ) -> None:
        self._journal = journal
        self._fs, self._progress, self._together, self._permanent = fs, progress, together, permanent
        self._plans: list[list[_Ran]] = []  # Those that stand, and what could not be taken back of the others.
        self._is_whole = True
        self._held: dict[str, bytes] = {}  # With no journal, the old bytes that planners had in memory.
        self._random_tag = os.urandom(4).hex()

    def new_plan(self) -> Plan:
        return Plan(self._fs)

    def carry_out(self, plan: Plan, plans_to_come: int) -> list[Row]:
        asked, reserved = plan.rows, self._journal.reserved if self._journal else 0
        try:
            return self._record_and_apply(plan, plans_to_come)
        except VfsError as error:
            if self._journal is None:
                raise
            self._journal.staging.clear()
            self._journal.reserved = reserved
            if not (self._permanent and isinstance(error, Unavailable) and self._journal.record is None):
                raise
        plan.rows, self._journal = asked, None  # A full state folder must not stop the delete that would make room.
        return self._record_and_apply(plan, plans_to_come)

    def note_locked(self, paths: list[str]) -> None:
        if self._journal:
            self._journal.intent.locked = paths
            self._journal.update_intent()

    def close(self) -> tuple[str | None, int]:
        journal, dropped = self._journal, 0
        if journal and not self.is_stuck:
            plans = list(map(_composed, self._plans))
            # An undo that finds the files as it would leave them is recorded, so that those changes count as undone.
            must_count = journal.header.undoes and not self._progress.cancelled
            try:
                dropped = journal.close(plans or ([[]] if must_count and self._is_whole else []), self._is_whole)
            except VfsError as error:
                raise self.abandon(error) from None
        return journal.record.id if journal and journal.record and (self._plans or not self.is_stuck) else None, dropped

    def abandon(self, error: VfsError) -> VfsError:
        if not self.is_stuck and (self._is_whole or self._together):
            whole = slice(None if self._is_whole else -1)  # The last is then what a rollback has had to leave.
            stages = [ran for stages in self._plans[whole] for ran in stages]
            del self._plans[whole]
            error = self._roll_back(stages, error) if stages else error
        if self._journal and not self.is_stuck:
            with suppress(VfsError):  # Recovery then closes the record, and the first failure is the one to tell.
                self._journal.close(list(map(_composed, self._plans)), is_whole=False)
        return error

    @property
    def _tag(self) -> str:
        return self._journal.record.id if self._journal and self._journal.record else self._random_tag

    def _record_and_apply(self, plan: Plan, plans_to_come: int) -> list[Row]:
        journal = self._journal
        Recorder(plan, journal, self._permanent).record()
        if journal is None:
            self._held = self._held | plan.contents if self._together else plan.contents
        stages, ran = Order(plan).stages(), list[_Ran]()
        for steps in stages:
            applier = Applier(plan, steps)
            try:
                applier.check_allowed()
                self._progress.check()
                if journal:
                    journal.add(Stage(steps, plans_to_come if steps is stages[-1] else None), () if ran else plan.rows)
            except VfsError as error:
                raise (self._roll_back(ran, error) if ran else error) from None
            self._progress.committed = True
            applier.run(self._tag, journal, self._progress)
            ran.append(self._what_ran(applier))
            if applier.errors:
                raise self._roll_back(ran, applier.errors[0])
        if ran:
            self._plans.append(ran)
        return _composed(ran)

    def _what_ran(self, applier: Applier) -> _Ran:
        """With no journal, a single write that got no answer is not taken back. Its error says to check the file."""
        first = applier.steps[0]
        is_lone_write = self._journal is None and len(applier.steps) == 1 and first.edits and not first.copy_of
        places = sorted(applier.done if is_lone_write else applier.done | applier.unsure)
        unsure = tuple(at for at, place in enumerate(places) if place in applier.unsure)
        return _Ran(len(self._journal.stages) - 1 if self._journal else 0, [applier.steps[at] for at in places], unsure)

    def _roll_back(self, stages: list[_Ran], error: VfsError) -> VfsError:
        """Take back the last stages, and give the error to report."""
        journal, left = self._journal, list[_Ran]()
        rollback = Rollback(self._fs, self._stored, self._tag)
        try:
            if journal:
                journal.note_rollback()
            for number, steps, unsure in reversed(stages):
                if unsure:
                    looked = as_taken(self._fs, self._stored, steps, unsure)
                    steps = [one for at, step in enumerate(steps) if (one := looked[at] if at in unsure else step)]
                if standing := rollback.take_back(steps):
                    left.insert(0, _Ran(number, standing))
                if journal:
                    journal.keep_only(number, standing)
        except VfsError:
            return self._give_up(stages, error)
        if not left:
            return error
        self._plans.append(left)
        self._is_whole = False
        kind = Conflict if isinstance(error, Conflict) or (journal and not rollback.was_refused) else type(error)
        advice = f" Once that is mended, undo change {self._tag}." if journal and rollback.was_refused else ""
        return kind(f"{error} These could not be put back and are left changed: {some(rollback.left)}.{advice}")

    def _give_up(self, stages: list[_Ran], error: VfsError) -> VfsError:
        """The store, or the history, went down during the rollback."""
        touched = some(step for ran in stages for step in ran.steps)
        if self._journal is None:
            return Unavailable(f"{error} These may have been changed, so check them: {touched}.")
        self.is_stuck = True
        self._journal.intent.settled = 0 if self._together or not self._plans else stages[0].number
        try:
            self._journal.update_intent()
        except VfsError:
            self.is_void = True
            return Unavailable(
                f"{error} Recovery will keep this change if it is whole, and else roll it back. Read the files first."
            )
        return Unavailable(f"{error} These may be changed until the next change rolls them back: {touched}.")

    def _stored(self, sha256: str) -> Iterable[bytes]:
        if self._journal:
            return self._journal.history.blobs.chunks(sha256)
        return [self._held.get(sha256, b"")]


def _composed(stages: list[_Ran]) -> list[Row]:
    """The rows of one plan, without the ways in between."""
    return stages[0].steps if len(stages) == 1 else compose(ran.steps for ran in stages).rows
