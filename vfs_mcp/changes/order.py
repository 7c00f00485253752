"""Put a plan's rows in an order that a store can carry out.

The result is stages of steps. A step is a row that does one thing: it writes, makes, moves, removes or sets. Composed,
the stages give the plan again. Most plans are one stage, and the longest are these:

1. Read-only folders are opened, if the plan is a replay.
2. Files that will move get their new content, at the paths that they have now.
3. Things are removed, moved and made, each as soon as nothing is in its way. In a swap, one waits under another name.
4. Modes and owners are set, those of folders last.
"""

import os
from collections import Counter
from collections.abc import Iterator
from functools import cache

from ..fs import paths
from ..fs.entry import Kind
from ..history.rows import (
    OWNER_RWX,
    SAME,
    ChangeSet,
    Row,
    State,
    all_folders_above,
    folder_of,
    folders_above,
    is_closed,
    path_of,
)
from .plan import Plan


class Order:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._fs = plan, plan.fs
        self._changes = ChangeSet(self._without_impossible_renames())
        self._leaving = {key for key, row in self._changes.by_old.items() if row.on_folder and row.leaves}
        self._opening: list[Row] = []
        self._edits: list[Row] = []
        self._waiting: list[Row] = []
        self._settings: list[Row] = []
        self._carried: dict[str, list[Row]] = {}  # By the key of a folder that is renamed, all that it holds.

    def stages(self) -> list[list[Row]]:
        in_use = self._folders_in_use() if self._plan.replays else set()
        for row in self._changes.rows:
            self._split(self._opened(row) if row.old in in_use and is_closed(row.before) else row)
        moving = {step.old for step in self._waiting if step.new} | self._leaving
        edits_first = any(step.old in moving or folder_of(step.key) in self._leaving for step in self._edits)
        first, *later = list(self._structure()) or [[]]
        stages = [self._edits, first] if edits_first else [self._edits + first]
        # What a folder holds must be done before it is closed, and cannot be looked at until it is opened again.
        deepest_first = sorted(self._settings, key=lambda step: (not step.on_folder, step.key), reverse=True)
        closing = [[step] for step in deepest_first if step.on_folder and shuts_out(step.after)]
        others = [step for step in deepest_first if not (step.on_folder and shuts_out(step.after))]
        opening = sorted(self._opening, key=lambda step: step.key)
        return [stage for stage in (opening, *stages, *later, others, *closing) if stage]

    def _without_impossible_renames(self) -> list[Row]:
        """Where a folder cannot be renamed, a new one is made and the old one removed. One that is both just stays."""
        rows, removed, made = [], {}, {}
        for row in self._plan.rows:
            if not row.on_folder or row.old == row.new or (row.is_move and self._can_rename(row)):
                rows.append(row)
                continue
            if row.old and row.before:
                removed[row.old] = Row(row.old, None, row.before._replace(pieces=()), None)
            if row.new and row.after:
                made[row.new] = Row(None, row.new, None, row.after._replace(pieces=()))
        for key in removed.keys() & made.keys():
            rows.append(Row(key, key, removed.pop(key).before, made.pop(key).after))
        return [*rows, *removed.values(), *made.values()]

    def _can_rename(self, row: Row) -> bool:
        return self._plan.renames and self._fs.can_rename_folder(*row.paths)

    def _folders_in_use(self) -> set[str | None]:
        """The old keys of the folders in which something happens, other than going along with them."""
        changes, folders = self._changes, set[str | None]()
        for row in changes.rows:
            if row.is_idle or (changes.is_carried(row) and not row.edits):
                continue
            folders.add(row.old and folder_of(row.old))
            if row.new and (parent := changes.by_new.get(folder_of(row.new))):
                folders.add(parent.old)
            if row.is_move and len(set(map(folder_of, row.keys))) > 1:  # Its `..` is rewritten.
                folders.add(row.old)
        return folders

    def _opened(self, row: Row) -> Row:
        assert row.old and row.before
        mode = row.before.attributes["mode"]
        self._opening.append(setting(row.old, "directory", mode, mode | OWNER_RWX))
        before = row.before._replace(attributes={**row.before.attributes, "mode": mode | OWNER_RWX})
        after = row.after and row.after._replace(attributes={"mode": mode, **row.after.attributes})
        return row._replace(before=before, after=after)

    def _split(self, row: Row) -> None:
        old, new, before, after = row[:4]
        if not (old and new and before and after):
            if new and after and is_closed(after):
                mode = after.attributes["mode"]
                self._settings.append(setting(new, "directory", mode | OWNER_RWX, mode))
                row = row._replace(after=after._replace(attributes={**after.attributes, "mode": mode | OWNER_RWX}))
            self._waiting.append(row)
            return
        stays_in_store = self._fs.same_store(path_of(old), path_of(new))
        if not row.on_folder and row.has_new_content:
            edited = after if stays_in_store else after._replace(attributes={})
            self._edits.append(Row(old, old, before, edited, row.copy_of))
            before = after._replace(attributes={} if stays_in_store else before.attributes, pieces=SAME)
            after = before if stays_in_store else after._replace(pieces=SAME)
        elif stays_in_store and any(before.attributes.get(name) != one for name, one in after.attributes.items()):
            self._settings.append(Row(new, new, before._replace(origins=after.origins), after))
            after = after._replace(attributes=before.attributes)
        elif old == new and not self._plan.replays:  # It changes nothing, and is recorded all the same.
            self._settings.append(row)
        if old != new or not self._leaving.isdisjoint(folders_above(old) if self._leaving else ()):
            self._move(Row(old, new, before, after))

    def _move(self, step: Row) -> None:
        top = step
        while self._changes.is_carried(top):
            top = self._changes.by_old[folder_of(top.old or "")]
        if top is step:
            self._waiting.append(step)
        else:
            self._carried.setdefault(top.old or "", []).append(step)

    def _structure(self) -> Iterator[list[Row]]:
        waiting = self._waiting
        while waiting:
            ready = self._ready(waiting)
            if ready:
                waiting = [step for step in waiting if id(step) not in ready]
                yield [one for step in ready.values() for one in self._with_carried(step)]
            else:
                parked = dict(self._parked(waiting))
                assert parked, "These rows contradict each other."
                yield [one for step in parked.values() for one in self._with_carried(step)]
                waiting = [step._replace(old=parked[id(step)].new) if id(step) in parked else step for step in waiting]

    def _ready(self, waiting: list[Row]) -> dict[int, Row]:
        occupied = Counter(self._name(step.old) for step in waiting if step.old)
        not_emptied = all_folders_above(step.old for step in waiting if step.old)
        removed_files = {step.old for step in waiting if step.new is None and not step.on_folder}
        awaited = {step.new for step in waiting if step.new and step.on_folder}
        ready: dict[int, Row] = {}

        @cache
        def is_in_place(folder: str) -> bool:
            return not folder or (
                folder not in awaited and self._name(folder) not in occupied and is_in_place(folder_of(folder))
            )

        for step in sorted((step for step in waiting if step.new), key=lambda step: step.key):  # Parents come first.
            name = self._name(step.key)
            is_respelled = step.is_move and self._name(step.old or "") == name
            in_the_way = occupied[name] - (step.new in removed_files) - is_respelled
            if not in_the_way and step.old not in not_emptied and is_in_place(folder_of(step.key)):
                ready[id(step)] = step
                if step.old is None:
                    awaited.discard(step.key)
        not_emptied = all_folders_above(step.old for step in waiting if step.old and step.new and id(step) not in ready)
        return ready | {id(step): step for step in waiting if step.new is None and step.old not in not_emptied}

    def _parked(self, waiting: list[Row]) -> Iterator[tuple[int, Row]]:
        """Steps that take what is to be moved out of the way, into the nearest folder that stays."""
        not_emptied = all_folders_above(step.old for step in waiting if step.old)
        leaving = {step.old for step in waiting}
        for step in waiting:
            is_unparked_move = step.new and step.old in self._changes.by_old
            if is_unparked_move and step.old and step.before and step.old not in not_emptied:
                top = next((key for key in reversed(folders_above(step.old)) if key in leaving), step.old)
                key = f"{folder_of(top)}moving-{os.urandom(6).hex()}{'/' * step.on_folder}"
                yield id(step), Row(step.old, key, step.before, step.before._replace(pieces=SAME))

    def _with_carried(self, step: Row) -> list[Row]:
        """A rename is one step for the store. It is recorded with all that it takes along."""
        if not (step.old and step.new and step.old in self._carried):
            return [step]
        held = self._carried.pop(step.old)
        moved = [one._replace(new=step.new + (one.old or "")[len(step.old) :]) for one in held]
        has_arrived = step.new in self._changes.by_new
        self._carried[step.new] = [] if has_arrived else [one._replace(old=one.new) for one in moved]
        return [step, *moved]

    def _name(self, key: str) -> str:
        path = path_of(key)
        return paths.folded(path) if self._fs.capabilities_at(path).ignores_case else path


def shuts_out(state: State | None) -> bool:
    """Whether not even its owner can look into it."""
    if state is None or "mode" not in state.attributes:
        return False
    return bool(~state.attributes["mode"] & (0o500 if state.kind == "directory" else 0o400))


def setting(key: str, kind: Kind, old_mode: int, new_mode: int) -> Row:
    before, after = (State(kind, attributes={"mode": mode}, pieces=SAME) for mode in (old_mode, new_mode))
    return Row(key, key, before, after)
