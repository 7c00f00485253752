"""What is stored about a change, and its stored form. Stored histories must keep opening: add, never alter."""

import json
import os
import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

from ..errors import Unavailable
from .rows import Row, State, path_of

T = TypeVar("T")
_HASH = re.compile("[0-9a-f]{64}")
_STATE_DEFAULTS = State("file")._replace(kind="")  # type: ignore[arg-type]


class Author(NamedTuple):
    """Who asked for a change."""

    session: str | None = None  # A label of our own for one stdio server or one HTTP session.
    user: str | None = None  # Set only where the server tells users apart.


def new_session_label() -> str:
    return os.urandom(4).hex()


class Header(NamedTuple):
    """What the caller of `commit` says about a change."""

    tool: str
    author: Author = Author()
    permanent: bool = False  # A delete that may go without keeping bytes. In a record, one that did.
    undoes: dict[str, list[str] | None] = {}  # noqa: RUF012 (By a change's id, the keys that go back, or None for all.)
    recovers: str | None = None  # The id of the interrupted change that this one rolls back.
    authors: tuple[str, ...] = ()  # The users whose work in a draft this applies.
    stores: dict[str, str] = {}  # noqa: RUF012 (By each mount's name, its store's id. The journal sets it.)

    @property
    def takes_back(self) -> bool:
        return bool(self.undoes or self.recovers)


class Goal(NamedTuple):
    """What a path will hold once an item of a batch is done. It is known before the item is planned."""

    path: str
    exists: bool = True
    sha256: str | None = None
    attributes: dict[str, int] | None = None


Goals = list[list[Goal] | None]  # For each item of a batch after the first. None where it cannot be told.


class DraftUpdate(NamedTuple):
    """The rows that leave a draft, and those that take their place."""

    draft: str
    removed: list[Row]
    added: list[Row]


@dataclass
class Intent:
    """What recovery must know of a change in progress, beside its stages."""

    locked: list[str] = field(default_factory=lambda: [""])  # While these paths are locked, its server lives.
    goals: Goals = field(default_factory=list)
    applies: DraftUpdate | None = None  # It is made if the change stands, in the transaction that closes the record.
    boot: str | None = None  # Notes are not synced, so they count only until the machine starts again.
    settled: int | None = None  # Set if the store went down. Recovery leaves this many stages in place.


class Stage(NamedTuple):
    """Rows that need no order among them but that of their kinds. A stage is recorded just before it runs."""

    rows: list[Row]
    plans_to_come: int | None = None  # How many planners are still to run. None if its own plan has more stages.
    rolled_back: bool = False  # Then `rows` are those that could not be taken back.
    put_back: Sequence[str] = ()  # The keys that the rollback has written to, so that their times prove nothing.


class Damaged(Unavailable):
    number: int | None = None  # Of the change.


def damaged(number: int) -> Damaged:
    error = Damaged(f"The record of change {number} is damaged, so it cannot be shown or undone. Others can, by id.")
    error.number = number
    return error


@dataclass
class Record:
    """One change. Its rows are read only when they are asked for."""

    number: int
    id: str
    time: str
    header: Header
    status: Literal["pending", "done", "dropped"] = "pending"
    load: Callable[[], list[list[Row]]] = list
    stored_intent: bytes = b""
    size: int | None = None  # Of its stored rows, which `forget` can cut.

    @cached_property
    def plans(self) -> list[list[Row]]:
        """Sets of rows that ran in turn."""
        return self.load()

    @property
    def rows(self) -> list[Row]:
        return [row for rows in self.plans for row in rows]

    @cached_property
    def intent(self) -> Intent:
        """Only a pending change has one."""
        return unpacked(self.stored_intent, self.number, _intent_from)

    @property
    def locked(self) -> list[str]:
        """A change whose intent is damaged may have locked anything."""
        with suppress(Damaged):
            return self.intent.locked
        return [""]


def packed(value: Any) -> bytes:
    """ASCII JSON, compressed. The checksum that comes with that shows damage, which a database may not notice."""
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode(), 1)


def unpacked(data: bytes | list[Any], number: int, parse: Callable[[Any], T]) -> T:
    """`data` is packed, or is a list that has been unpacked and is still to be parsed."""
    try:
        return parse(data if isinstance(data, list) else json.loads(zlib.decompress(data)))
    except (zlib.error, ValueError, LookupError, TypeError, AttributeError):
        raise damaged(number) from None


def plain_rows(rows: Iterable[Row]) -> list[dict[str, Any]]:
    """As JSON values, without the fields that are empty."""

    def plain(row: Row) -> dict[str, Any]:
        fields: dict[str, Any] = {name: value for name, value in zip(Row._fields, row, strict=True) if value}
        fields |= {side: _plain_state(fields[side]) for side in ("before", "after") if side in fields}
        return fields | {"gaps": list(map(_plain_state, row.gaps))} if row.gaps else fields

    return list(map(plain, rows))


def _plain_state(state: State) -> dict[str, Any]:
    triples = zip(State._fields, state, _STATE_DEFAULTS, strict=True)
    return {name: value for name, value, default in triples if value != default}


def rows_from(values: Iterable[dict[str, Any]]) -> list[Row]:
    return [checked(_row(fields)) for fields in values]


def _row(fields: dict[str, Any]) -> Row:
    before, after = (_state(fields[side]) if side in fields else None for side in ("before", "after"))
    gaps, authors = tuple(map(_state, fields.get("gaps", ()))), tuple(fields.get("authors", ()))
    return Row(fields.get("old"), fields.get("new"), before, after, fields.get("copy_of"), gaps, authors)


def _state(fields: dict[str, Any]) -> State:
    known = {name: value for name, value in fields.items() if name in State._fields}
    for name in known.keys() & {"versions", "markers"}:
        known[name] = tuple(known[name])
    if "pieces" in known:
        known["pieces"] = tuple(map(tuple, known["pieces"]))
    return State(**known)


def checked(row: Row) -> Row:
    """It raises `ValueError` for a path or a hash that could lead out of the root or out of the state folder."""
    states = [state for state in row.states if state]
    keys = (*row.keys, row.copy_of, *(state.lender for state in states))
    if any(name in ("", ".", "..") for key in keys if key is not None for name in path_of(key).split("/")):
        raise ValueError
    if not all(_HASH.fullmatch(name) for state in states for name in (state.sha256, *state.hashes) if name):
        raise ValueError
    return row


def packed_header(header: Header) -> bytes:
    return packed({name: value for name, value in header._asdict().items() if value})


def header_from(fields: dict[str, Any]) -> Header:
    header = Header(**{name: value for name, value in fields.items() if name in Header._fields})
    return header._replace(author=Author(*header.author), authors=tuple(header.authors))


def packed_intent(intent: Intent) -> bytes:
    update = intent.applies
    applies = update and [update.draft, plain_rows(update.removed), plain_rows(update.added)]
    return packed(vars(intent) | {"applies": applies})


def _intent_from(fields: dict[str, Any]) -> Intent:
    goals = [item and [Goal(*goal) for goal in item] for item in fields["goals"]]
    update = fields["applies"]
    applies = update and DraftUpdate(update[0], rows_from(update[1]), rows_from(update[2]))
    return Intent(fields["locked"], goals, applies, fields["boot"], fields["settled"])


def stage_from(fields: list[Any]) -> Stage:
    return Stage(rows_from(fields[0]), *fields[1:])
