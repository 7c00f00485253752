"""What a draft keeps for its review.

Its agent and its owner say things to each other: the request for a review, comments, and news. The last commands that
were run in it show the owner whether the work was tested.
"""

import json
import os
import time
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from .. import limits
from ..timestamps import timestamp
from .store import History


class Message(NamedTuple):
    kind: Literal["request", "comment", "news"]
    text: str
    path: str | None = None
    line: int | None = None
    on_old_side: bool = False  # The line is one of the root's, which the draft removes.
    user: str | None = None
    revision: str | None = None  # Of the draft, when a review was asked for.
    time: str = ""
    id: str = ""
    is_waiting: bool = False  # The agent has yet to be told.


def add(history: History, messages: Iterable[Message]) -> None:
    with history.database.transaction() as transaction:
        history.count(transaction)  # `forget` finds a draft by its log.
        for at, one in enumerate(messages, time.time_ns()):
            data = json.dumps(one._replace(time=timestamp())[:-2])
            values = history.log, f"{at}-{os.urandom(4).hex()}", int(one.kind != "request"), data
            transaction.execute("INSERT INTO reviews VALUES (?, ?, ?, ?)", values)


def messages(history: History, only_waiting: bool = False) -> list[Message]:
    """Oldest first."""
    sql = "SELECT data, id, waiting FROM reviews WHERE log = ? AND waiting >= ? ORDER BY id"
    found = history.query(sql, int(only_waiting))
    return [Message._make([*json.loads(data), id, bool(waiting)]) for data, id, waiting in found]


def take(history: History, wanted: list[Message]) -> list[Message]:
    """Those that no other reply has taken meanwhile."""
    with history.database.transaction() as transaction:
        found = history.execute(transaction, "SELECT id FROM reviews WHERE log = ? AND waiting = 1")
        waiting = {id for (id,) in found}
        keys = [(history.log, one.id) for one in wanted]
        transaction.executemany("UPDATE reviews SET waiting = 0 WHERE log = ? AND id = ?", keys)
    return [one for one in wanted if one.id in waiting]


def forget(history: History, is_named: Callable[[str], bool]) -> None:
    keys = [(history.log, one.id) for one in messages(history) if is_named(one.path or "")]
    with history.database.transaction() as transaction:
        transaction.executemany("DELETE FROM reviews WHERE log = ? AND id = ?", keys)


class Run(NamedTuple):
    command: str
    exit_code: int
    time: str
    user: str | None
    revision: str | None  # The draft's revision after it. The run is current for as long as the draft has this one.


def record_run(history: History, command: str, exit_code: int, user: str | None, revision: str | None) -> None:
    """`history` is the draft's. `revision` is None if the draft changed while the command ran."""
    if len(command) > limits.RUN_COMMAND_CHARS:
        command = command[: limits.RUN_COMMAND_CHARS] + "…"
    data, log = json.dumps(Run(command, exit_code, timestamp(), user, revision)), history.log
    with history.database.transaction(durable=False) as transaction:
        history.count(transaction)  # `forget` finds a draft by its log.
        ((last,),) = transaction.execute("SELECT COALESCE(MAX(number), 0) FROM runs WHERE log = ?", (log,))
        transaction.execute("INSERT INTO runs VALUES (?, ?, ?)", (log, last + 1, data))
        transaction.execute("DELETE FROM runs WHERE log = ? AND number <= ?", (log, last + 1 - limits.RUNS_KEPT))


def last_runs(history: History) -> list[Run]:
    """Oldest first."""
    return [Run(*json.loads(data)) for (data,) in history.query("SELECT data FROM runs WHERE log = ? ORDER BY number")]
