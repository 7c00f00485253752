"""The record of a change in progress. Each stage is in it before it runs, so that a kill can be rolled back.

The stages say what a change meant to do. That is not enough after a kill, since a person may then write the very bytes
that the change would have written. So **notes** say which rows have begun and ended. They are not synced, which would
cost as much as the rows themselves: they outlast a kill, and after a restart of the machine they are not believed.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from .. import limits
from ..errors import TooLarge, VfsError
from . import drafts, records
from .blobs import Staging
from .database import Transaction
from .records import Header, Intent, Record, Stage
from .rows import Row
from .store import History, hashes_of, make_room_after

_WHERE = "WHERE log = ? AND number = ?"


@dataclass
class Notes:
    """Rows go by the number of their stage and their place in it."""

    begun: set[tuple[int, int]] = field(default_factory=set)
    ended: dict[tuple[int, int], float | None] = field(default_factory=dict)  # With the file's time on a disk.
    was_rolling_back: bool = False


class Journal:
    """Nothing is written until the first stage is added."""

    def __init__(self, history: History, header: Header, intent: Intent, record: Record | None = None) -> None:
        self.history, self.intent, self.record = history, intent, record
        self.header = header if record else header._replace(stores=history.mounts.to_record)
        self.staging = Staging(history.database, history.log)
        self.stages: list[Stage] = []
        self.reserved = 0  # The room that the old bytes of this change take.
        self._ended: list[tuple[int, int, float | None]] = []  # They are written with the next note.

    @classmethod
    def resume(cls, history: History, record: Record) -> "Journal | None":
        """None if the change has ended meanwhile, when another may have its number."""
        now = history.record(record.number)
        if not (isinstance(now, Record) and now.id == record.id and now.status == "pending"):
            return None
        journal = cls(history, now.header, now.intent, now)
        journal.stages = history.stages(now.number)
        if not journal.stages:
            raise records.damaged(now.number)
        return journal

    @property
    def room(self) -> int:
        return self.history.capacity - self.reserved

    def check_room(self, size: int) -> None:
        """Recovery is never refused, since no other change can be made at those paths until it is done."""
        if size > self.room and not self.header.recovers:
            raise TooLarge(
                f"This was not done: to undo it later would take {limits.in_words(self.reserved + size)}, and the "
                f"history holds {limits.in_words(self.history.capacity)}. delete_items with permanent: true removes "
                "files for good; or the user can raise --history-size."
            )

    def add(self, stage: Stage, whole_plan: Iterable[Row] = ()) -> None:
        """Make a stage durable. The first of a plan takes along the staged bytes of all the plan's rows."""
        history, record = self.history, self.record
        needed, spare = hashes_of(whole_plan)
        try:
            with history.database.transaction() as transaction:
                size = self.staging.store(transaction, needed | spare)  # First, since other writers wait for the rest.
                record = record or self._begin(transaction)
                history.count(transaction, size=size)
                history.blobs.use(transaction, record.number, needed, spare)
                history.put_stage(transaction, record, len(self.stages), stage)
                self._write_note(transaction, record, {})
        finally:
            self.staging.clear()
        self.record = record
        self.stages.append(stage)

    def note_begun(self, places: list[int]) -> None:
        """For rows of the newest stage. One that cannot be noted must not run."""
        self._note({"begin": [(len(self.stages) - 1, at) for at in places]})

    def note_ended(self, at: int, mtime: float | None) -> None:
        self._ended.append((len(self.stages) - 1, at, mtime))

    def note_rollback(self) -> None:
        with suppress(VfsError):
            self._note({"rollback": True})

    def notes(self) -> Notes | None:
        """None if there are none to go by."""
        assert self.record
        if self.intent.boot != boot_id():
            return None
        notes = Notes()
        for (text,) in self.history.query(f"SELECT note FROM notes {_WHERE}", self.record.number):
            note = json.loads(text)
            notes.begun.update(map(tuple, note.get("begin", ())))
            notes.ended |= {(stage, at): mtime for stage, at, mtime in note.get("end", ())}
            notes.was_rolling_back |= "rollback" in note
        return notes

    def keep_only(self, number: int, left: list[Row]) -> None:
        """Note that a stage is rolled back, but for these rows. To do that twice could undo an earlier stage's work."""
        assert self.record
        self.stages[number] = Stage(left, None, True, [key for row in self.stages[number].rows for key in row.keys])
        with self.history.database.transaction() as transaction:
            self.history.put_stage(transaction, self.record, number, self.stages[number])

    def update_intent(self) -> None:
        if self.record:
            with self.history.database.transaction() as transaction:
                self.history.put_pending(transaction, self.record, self.intent)

    def close(self, plans: list[list[Row]], is_whole: bool = True) -> int:
        """Let these rows stand as the change, or forget it if there is no plan. Give the number of changes dropped.

        A change that is not whole does not count as the undo, or as the draft's apply, that it was meant to be.
        """
        history, record = self.history, self.record
        if record is None and not plans:
            return 0
        with history.database.transaction() as transaction:
            record = record or self._begin(transaction)
            history.delete(transaction, [record.number], "stages", "notes")
            if plans:
                history.put(transaction, record, self.header if is_whole else self.header._replace(undoes={}), plans)
            else:
                history.delete(transaction, [record.number], "uses", "changes")
                sql = "UPDATE logs SET last = last - 1 WHERE log = ? AND last = ?"
                history.execute(transaction, sql, record.number)
            if self.intent.applies and plans and is_whole:
                drafts.update(transaction, history.of_draft(self.intent.applies.draft), self.intent.applies)
        self.record = record if plans else None
        with suppress(VfsError):  # The change stands, and the next one makes room.
            if plans:
                return make_room_after(history, record)
            history.blobs.remove_unused()
        return 0

    def _begin(self, transaction: Transaction) -> Record:
        record = self.history.new_record(transaction, self.header)
        self.intent.boot = boot_id()
        self.history.put_pending(transaction, record, self.intent)
        return record

    def _note(self, note: dict[str, object]) -> None:
        if self.record:
            with self.history.database.transaction(durable=False) as transaction:
                self._write_note(transaction, self.record, note)

    def _write_note(self, transaction: Transaction, record: Record, note: dict[str, object]) -> None:
        if ended := self._ended[:]:
            note, self._ended[: len(ended)] = note | {"end": ended}, []
        if note:
            self.history.execute(transaction, "INSERT INTO notes VALUES (?, ?, ?)", record.number, json.dumps(note))


def close_damaged(history: History, number: int) -> None:
    """A pending record that cannot be read stays in the history as a damaged one, and keeps its bytes."""
    with history.database.transaction() as transaction:
        sql = f"UPDATE changes SET status = 'done', intent = NULL, plans = ? {_WHERE}"
        transaction.execute(sql, (b"", history.log, number))
        history.delete(transaction, [number], "stages", "notes")


@cache
def boot_id() -> str | None:
    """Linux gives each start of the machine an id. Elsewhere the notes are always believed."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return None
