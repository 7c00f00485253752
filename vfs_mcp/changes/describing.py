"""Rows as text: a unified diff for each text file, and a line for everything else."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from .. import limits
from ..content.kinds import plain_text
from ..fs.paths import show
from ..fs.rooted import RootedFileSystem
from ..history.rows import POSIX, Row, State, compose, path_of
from ..text.diffs import unified
from .listing import Change, is_within_any
from .tree import Stored, bytes_around


def shown_rows(change: Change, rows: Iterable[Row]) -> list[Row]:
    """Rows of a change for `describe`. A state has origins here just if its bytes are withheld."""

    def marked(state: State | None, key: str | None) -> State | None:
        return state and state._replace(origins={"": None} if change.withholds(state, key) else {})

    return [row._replace(before=marked(row.before, row.old), after=marked(row.after, row.new)) for row in rows]


def net_effect(changes: Iterable[Change], wanted: Collection[str]) -> list[Row]:
    """For `describe`, in path order. What anyone else did between the changes is in none of them."""
    rows = compose(shown_rows(change, rows) for change in changes for rows in change.visible_plans).rows
    chosen = (row for row in rows if not row.is_idle and any(is_within_any(path, wanted) for path in row.paths))
    return sorted(chosen, key=lambda row: (row.key, row.new is not None))


def describe(fs: RootedFileSystem, stored: Stored, rows: Iterable[Row], is_done: bool = True) -> Iterator[str]:
    """It gives the text lazily, so that a caller with little room reads few files."""
    for row in rows:
        name, before, after = show(row.path), row.before, row.after
        if row.old and row.is_move:
            yield f"Moved {show(path_of(row.old))} to {name}\n"
        for edit in row.edits:
            yield _edit(fs, stored, name, row.path if is_done else row.paths[0], *edit)
        if before and after:
            names = [one for one in POSIX if before.attributes.get(one) not in (None, after.attributes.get(one))]
            if names := [one for one in names if one in after.attributes]:
                yield f"Changed {name} from {_listed(before.attributes, names)} to {_listed(after.attributes, names)}\n"


def _edit(fs: RootedFileSystem, stored: Stored, name: str, path: str, before: State | None, after: State | None) -> str:
    states = [state for state in (before, after) if state]
    verb = "Removed" if not after else "Changed" if before else "Created"
    if other := next((state for state in reversed(states) if state.kind != "file"), None):
        return f"{verb} {'folder' if other.kind == 'directory' else other.kind} {name}\n"
    if any(state.origins for state in states):
        return f"{verb} {name} (not shown: these bytes were copied or moved from or to a denied path)\n"
    sides = bytes_around(fs, stored, before, after, path, limits.HISTORY_TEXT_BYTES)
    old, new = (None if data is None else plain_text(data, fs.default_encoding) for data in sides)
    if old is None or new is None:
        sizes = " to ".join(f"{state.size or 0:,}" for state in states)
        return f"{verb} {name} ({sizes} bytes; binary, large or no longer at hand)\n"
    names = name if before else "/dev/null", name if after else "/dev/null"
    return unified(old, new, *names, width=2 * limits.LINE_WINDOW) or f"{verb} {name} (the same text)\n"


def _listed(attributes: Mapping[str, Any], names: list[str]) -> str:
    return ", ".join(f"mode {attributes[one]:03o}" if one == "mode" else f"{one} {attributes[one]}" for one in names)


def joined(pieces: Iterable[str], most: int | None = None) -> str:
    """It stops once it has more than `most` characters."""
    taken, size = [], 0
    for piece in pieces:
        taken.append(piece)
        size += len(piece)
        if most and size > most:
            break
    return "".join(taken)
