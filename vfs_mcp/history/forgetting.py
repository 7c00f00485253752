"""Erase what a root's logs hold of some paths."""

import heapq
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from . import reviews
from .blobs import DRAFT
from .records import Damaged, Record
from .rows import Row
from .store import History, make_room

_Plans = list[list[Row]]


@dataclass
class _Log:
    """What is to become of one log. Changes go by their numbers."""

    history: History
    cut: list[tuple[Record, _Plans]] = field(default_factory=list)  # Each with the rows that it keeps.
    hashes_left: dict[int, set[str]] = field(default_factory=dict)
    unreadable: set[int] = field(default_factory=set)  # Nobody can tell what they hold, and nobody can undo them.


def forget(histories: list[History], is_named: Callable[[str], bool]) -> tuple[int, list[str]]:
    """Give the number of changes erased from, and the other paths whose undo needs the very same bytes, which stay.

    A file is also followed to the names that it had earlier, and to the copies that were made of it under any name.
    """
    logs, all_names = [_Log(history) for history in histories], set[str]()
    for _ in _sifted(logs, is_named, all_names):  # A copy can be older than the move that reveals its source's name.
        pass
    erased: set[str] = set()
    needed_by: dict[str, set[str]] = {}
    for log, record, plans, gone in _sifted(logs, is_named, all_names):
        rows = [row for rows in plans for row in rows]
        erased |= _hashes(gone)
        log.hashes_left[record.number] = _hashes(rows)
        for row in rows:
            for sha256 in row.before.hashes if row.before and row.before.size else ():
                needed_by.setdefault(sha256, set()).add(row.paths[0])
        if gone or (is_named("") and not rows):
            log.cut.append((record, [rows for rows in plans if rows]))
    for log in logs:
        _erase(log, erased, is_named)
        reviews.forget(log.history, lambda path: is_named(path) or path in all_names)
        make_room(log.history, newest=0)  # It drops no change, and counts what is left.
    twins = {path for sha256 in erased for path in needed_by.get(sha256, ())}
    return sum(len(log.cut) + len(log.unreadable) for log in logs), sorted(twins)


def _sifted(
    logs: list[_Log], is_named: Callable[[str], bool], all_names: set[str]
) -> Iterator[tuple[_Log, Record, _Plans, list[Row]]]:
    """Each change, newest first, with the rows that stay and those that go. Earlier names are added to `all_names`."""
    earlier_names: set[str] = set()  # Before the move only, since another file may have taken the name afterwards.
    for log, record in heapq.merge(*map(_readable, logs), key=lambda one: one[1].time, reverse=True):
        plans: _Plans = []
        gone = []
        for rows in reversed(record.plans):
            plans.insert(0, [])
            moved_from = set()
            for row in rows:
                origins = (path for state in row.states if state for path in state.origins)
                is_copy = any(is_named(path) or path in all_names for path in origins)
                if not (is_copy or any(is_named(path) or path in earlier_names for path in row.paths)):
                    plans[0].append(row)
                    continue
                gone.append(row)
                if row.is_move and row.old and not row.on_folder:
                    moved_from.add(row.old)
            earlier_names |= moved_from
            all_names |= moved_from
        yield log, record, plans, gone


def _readable(log: _Log) -> Iterator[tuple[_Log, Record]]:
    for record in log.history.newest_first():
        if isinstance(record, Record):
            with suppress(Damaged):
                record.plans  # noqa: B018 (Reading them shows damage.)
                yield log, record
                continue
        log.unreadable.add(record.number or 0)


def _hashes(rows: list[Row]) -> set[str]:
    states = (state for row in rows for state in row.states if state)
    return {name for state in states for name in (state.sha256, *state.hashes) if name}


def _erase(log: _Log, erased: set[str], is_named: Callable[[str], bool]) -> None:
    history = log.history
    left = dict.fromkeys(log.unreadable, frozenset[str]()) | log.hashes_left
    with history.database.transaction() as transaction:
        numbers = [*log.unreadable, *(record.number for record, _ in log.cut)]
        history.delete(transaction, numbers, "changes", "transfers")
        for record, plans in reversed(log.cut):
            if plans:
                undoes = {change_id: _unnamed(keys, is_named) for change_id, keys in record.header.undoes.items()}
                history.put(transaction, record, record.header._replace(undoes=undoes), plans, is_new=False)
        uses = history.execute(transaction, "SELECT number, sha256, needed FROM uses WHERE log = ?")
        ended = [
            (number, sha256)
            for number, sha256, needed in uses
            if number != DRAFT and number in left and (sha256 not in left[number] or (sha256 in erased and not needed))
        ]
        history.blobs.release(transaction, ended)
        names = history.execute(transaction, "SELECT name FROM origins WHERE log = ?")
        named = [(history.log, name) for (name,) in names if is_named(json.loads(name))]
        transaction.executemany("DELETE FROM origins WHERE log = ? AND name = ?", named)
        if is_named(""):  # A command belongs to no path, but its text can hold a secret.
            history.execute(transaction, "DELETE FROM runs WHERE log = ?")


def _unnamed(keys: list[str] | None, is_named: Callable[[str], bool]) -> list[str] | None:
    return keys and [key for key in keys if not is_named(key.removesuffix("/"))]
