"""The history as one caller sees it: what is undone, what their path rules hide, and which bytes they withhold."""

import posixpath
from collections.abc import Collection, Container, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ..errors import NotFound
from ..fs import paths
from ..fs.rules import CombinedRules, Rules
from ..history.records import Damaged, Record
from ..history.rows import Row, State, may_be_same, path_of, shown_paths
from ..history.store import History

PATHS_LISTED = 20
_LONG_CHANGE = 100  # From so many paths on, a summary is worth remembering.


class Summary(NamedTuple):
    first_paths: list[str]
    path_count: int
    top: str  # Every touched path is this one or lies beneath it.


# A long change is checked against the same rules only once. Summaries go by a log, a change's id and its size.
_SUMMARIES: WeakKeyDictionary[Rules, dict[tuple[str, str, int | None], Summary]] = WeakKeyDictionary()


class Change:
    """`undone_keys` are those of the rows that an undo has taken back, unless it is `undone` whole."""

    def __init__(self, listing: "Listing", record: Record, undone_keys: set[str] | None) -> None:
        self.record, self.id, self.header = record, record.id, record.header
        self.undone_keys = undone_keys or set()
        self.undone = undone_keys is None or (bool(undone_keys) and not any(self.open_plans))
        self._listing, self._rules = listing, listing.rules

    @property
    def is_dropped(self) -> bool:
        return self.record.status == "dropped"

    @property
    def open_plans(self) -> list[list[Row]]:
        """Without the rows that have been undone."""
        return [[row for row in rows if not self.undone_keys.issuperset(row.keys)] for rows in self.record.plans]

    @cached_property
    def visible_plans(self) -> list[list[Row]]:
        """The rows that may be shown: they touch nothing denied, and no store that is not mounted here."""
        here = self._listing.history.mounts.is_here
        return [self._seen(row for row in rows if here(self.header, row)) for rows in self.record.plans]

    @cached_property
    def summary(self) -> Summary:
        known, key = _SUMMARIES.setdefault(self._rules, {}), (self._listing.history.log, self.id, self.record.size)
        if key in known:
            return known[key]
        rows = self._seen(self.record.rows)
        shown = shown_paths(rows)
        top = posixpath.commonpath([path for row in rows for path in row.paths] or [""])
        summary = Summary(shown[:PATHS_LISTED], len(shown), top)
        if len(shown) >= _LONG_CHANGE:
            known[key] = summary
        return summary

    @property
    def is_visible(self) -> bool:
        if self.summary.path_count or self.is_dropped:
            return not self.is_dropped
        return not self.record.rows and self._rules.user in (None, self.header.author.user)

    def is_by(self, user: str | None) -> bool:
        """The apply of a draft counts for each user who worked in it. With no user, every change counts."""
        return not user or user in (self.header.author.user, *self.header.authors)

    def touches(self, wanted: Collection[str]) -> bool:
        if not self.is_visible:
            return False
        top = self.summary.top
        return is_within_any(top, wanted) or (
            any(paths.is_within(path, top) for path in wanted) and bool(self.rows_on(wanted))
        )

    def rows_on(self, wanted: Collection[str]) -> list[Row]:
        """Format 1 recorded only the top paths of a permanent delete, so it counts for all that lay beneath them."""
        above = {folder for path in wanted for folder in paths.ancestors(path)} if self.header.permanent else set()
        rows = (row for rows in self.visible_plans for row in replaced_first(rows))
        return [row for row in rows if any(path in above or is_within_any(path, wanted) for path in row.paths)]

    def withholds(self, state: State | None, key: str | None) -> bool:
        """Whether these bytes of one of its rows came from a denied path, or were copied or moved to one.

        Colleagues move files in and out of shared folders all day, and that must not stop a user's own undo. So grants
        withhold nothing of a user's own change, unless that user brought the bytes from a folder that they have lost.
        """
        if state is None or key is None or state.kind != "file" or state.size == 0 or not self._rules.denies_any:
            return False
        listing, user = self._listing, self._rules.user
        for path, taken_by in state.origins.items():
            if listing.is_denied_to_all(path) or (
                self._rules.is_denied(path) and (self.header.author.user != user or taken_by == user)
            ):
                return True
        return any(
            key in sent.origins and may_be_same(sent._replace(versions=()), state) for sent in listing.sent_to_denied
        )

    def _seen(self, rows: Iterable[Row]) -> list[Row]:
        """A user who is granted only one end of a move sees a file come or go, and not the other end's name."""
        seen = []
        for row in rows:
            hidden = [key for key in row.keys if self._rules.denies_any and _is_hidden(self._rules, key)]
            if not hidden:
                seen.append(row)
            elif len(hidden) < len(row.keys) and not self._listing.is_denied_to_all(path_of(hidden[0]), row.on_folder):
                before, after = (state and state._replace(pieces=()) for state in (row.before, row.after))
                comes = hidden[0] == row.old
                seen.append(Row(None, row.new, None, after) if comes else Row(row.old, None, before, None))
        return seen


class Listing:
    def __init__(self, rules: Rules, history: History) -> None:
        self.rules, self.history = rules, history

    def newest_first(self) -> Iterator[Change | Damaged]:
        return self.marked(self.history.newest_first())

    def marked(
        self, newest_first: Iterable[Record | Damaged], ignored: Container[str] = ()
    ) -> Iterator[Change | Damaged]:
        """With what is undone of each. An undo counts only for the keys at which it has not been undone itself."""
        undos: dict[str, list[Change]] = {}
        for record in newest_first:
            if isinstance(record, Damaged):
                yield record
                continue
            change = Change(self, record, _undone_keys(record, undos.pop(record.id, [])))
            if not (change.undone or change.id in ignored):
                for change_id in change.header.undoes:
                    undos.setdefault(change_id, []).append(change)
            yield change

    def back_to(self, change_ids: Collection[str]) -> tuple[list[Change], list[Change | Damaged]]:
        """The named changes, and every change from the oldest of them on. Both are newest first.

        A change is named by its id, or by the number that begins it.
        """
        missing = set(change_ids)
        named, seen = [], []
        for change in self.newest_first():
            seen.append(change)
            if isinstance(change, Damaged):
                if any(one.partition("-")[0] == str(change.number) for one in missing):
                    raise change
            elif (names := missing & {change.id, change.id.partition("-")[0]}) and change.is_visible:
                named.append(change)
                missing -= names
            if not missing:
                return named, seen
        raise NotFound(
            f"There is no change '{min(missing)[:40]}'; it may have been forgotten, or dropped for room. "
            "list_changes shows the ids."
        )

    def since(self, change_id: str) -> list[Change]:
        """That change and all later ones, oldest first.

        A later recovery is left out. It only took back a change that is not in the history, so the two cancel.
        """
        *later, first = intact(self.back_to([change_id])[1])
        return [first, *(change for change in reversed(later) if not change.header.recovers)]

    def oldest_first(self) -> list[Change]:
        """Every change, from which to pick a session's. Nothing tells whose a damaged record is, so one is refused."""
        try:
            return intact(self.newest_first())[::-1]
        except Damaged as error:
            raise Damaged(
                f"The record of change {error.number} is damaged, and it may be one of this session's. "
                "Add since with the id of a later change, or name the changes by id."
            ) from None

    def is_denied_to_all(self, path: str, folder: bool = False) -> bool:
        """Whether the operator's rules deny it, and not only one user's grants."""
        parts = self.rules.shared if isinstance(self.rules, CombinedRules) else [self.rules]
        return any(part.is_denied(path, folder) for part in parts)

    @cached_property
    def sent_to_denied(self) -> list[State]:
        """The files that were copied or moved to a denied path."""
        sent = []
        for number, arrivals in self.history.transfers():
            if denied := set(filter(self.is_denied_to_all, arrivals)):
                record = self.history.record(number)
                rows = record.rows if isinstance(record, Record) else []
                sent += [row.after for row in rows if row.after and row.new in denied]
        return sent


def _undone_keys(record: Record, undos: list[Change]) -> set[str] | None:
    undone: set[str] = set()
    for undo in undos:
        keys = undo.header.undoes[record.id]
        if keys is None and not undo.undone_keys:
            return None  # The usual case, for which no rows need be read.
        taken_back = {key for row in record.rows for key in row.keys} if keys is None else set(keys)
        undone |= taken_back - undo.undone_keys
    return undone


def _is_hidden(rules: Rules, key: str) -> bool:
    """Whoever comes first makes the folders above everyone's grants, so those would tell of others' work."""
    return rules.is_denied(path_of(key), key.endswith("/")) or rules.is_passage(path_of(key))


def is_within_any(path: str, folders: Container[str]) -> bool:
    return "" in folders or path in folders or any(folder in folders for folder in paths.ancestors(path))


def of_session(found: Iterable[Change], session: str) -> list[Change]:
    own = [one for one in found if one.header.author.session == session and not one.header.recovers]
    if not any(change.is_visible for change in own):
        raise NotFound(f"There is no change of the session '{session[:40]}'. `vfs-mcp history` shows the sessions.")
    return own


def intact(found: Iterable[Change | Damaged]) -> list[Change]:
    """To pass over a damaged record would give a net effect that is wrong."""
    changes = []
    for change in found:
        if isinstance(change, Damaged):
            raise change
        changes.append(change)
    return changes


def replaced_first(rows: list[Row]) -> list[Row]:
    """So that a diff removes a file before another takes its place."""
    filled = {row.new for row in rows if row.new}
    return sorted(rows, key=lambda row: row.new is not None or row.old not in filled)
