"""Undo, as planners for `commit`."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from ..errors import Conflict, Denied, InvalidArgument, NotFound, Unsupported
from ..fs import paths
from ..fs.rooted import RootedFileSystem
from ..history.records import Damaged, State, Step
from ..history.store import History
from . import review
from .inverse import Inverse, has_changed, has_new_entries
from .plan import Plan


class Undo:
    """`own` is the ids of the changes that this server made; with no `change_id`, they are the only candidates.

    `only` narrows it to some paths, each given by all the names that it may have been recorded under.
    """

    def __init__(
        self, fs: RootedFileSystem, history: History, change_id: str | None, only: list[list[str]], own: Collection[str]
    ) -> None:
        self.header: dict[str, Any] = {}
        self.steps: list[Step] = []
        self._fs, self._history, self._change_id, self._only, self._own = fs, history, change_id, only, own
        self._inverse = Inverse(fs, history.stored_bytes, strict=True)

    def planners(self) -> Iterator[Callable[[Plan], None]]:
        change = self._newest() if self._change_id is None else review.find(self._fs, self._history, self._change_id)
        record, steps = change.record, change.record.steps
        if record.permanent:
            raise Unsupported(f"Change {record.id} was a permanent delete, which cannot be undone. Others can, by id.")
        if change.undone:
            raise Conflict(f"Change {record.id} is already undone. To redo it, undo that undo (see list_changes).")
        open_steps = {at: step for at, step in enumerate(steps) if at not in change.undone_steps}
        chosen = self._choose(open_steps, record.id) if self._only else open_steps
        self.header |= {"undoes": record.id, "undone_steps": sorted(chosen)}
        self.steps = [steps[at] for at in sorted(chosen)]
        self._check(record.id)
        end = len(steps)
        for plan in reversed(record.plans):
            yield from self._inverse.planners([steps[at] for at in range(end - len(plan), end) if at in chosen])
            end -= len(plan)

    def _newest(self) -> review.Change:
        numbers = {one.partition("-")[0] for one in self._own}
        for change in review.changes(self._fs, self._history):
            if isinstance(change, Damaged):
                if not numbers or str(change.number) in numbers:
                    raise change  # to pass over it would undo something that was not meant
            elif not (change.undone or change.record.undoes) and (not numbers or change.record.id in self._own):
                return change
        whose = "of this server's " if self._own else ""
        raise NotFound(f"There is no change {whose}left to undo. list_changes shows every change, with its id.")

    def _choose(self, steps: dict[int, Step], change_id: str) -> dict[int, Step]:
        """The steps on the wanted paths, on the other ends of their moves, and on the folders that they need back."""
        chosen: dict[int, Step] = {}
        for names in self._only:
            found = {
                at: step
                for at, step in steps.items()
                if any(paths.is_within(path, name) for path in step.paths for name in names)
            }
            if not found:
                raise InvalidArgument(
                    f"Change {change_id} has nothing left to undo at '{paths.show(names[0])}'. Pass one of its paths."
                )
            chosen |= found
        while True:
            touched = {path for step in chosen.values() for path in step.paths}
            more = {at: step for at, step in steps.items() if at not in chosen and touched.intersection(step.paths)}
            if not more:
                break
            chosen |= more
        above = {folder for path in touched for folder in paths.ancestors(path)}
        for at, step in sorted(steps.items(), key=lambda item: item[1].path, reverse=True):
            if at not in chosen and step.path in above and step.on_folder and self._goes_along(step, chosen):
                chosen[at] = step
        return chosen

    def _goes_along(self, step: Step, chosen: dict[int, Step]) -> bool:
        """A removed folder comes back with a file of its own, and a new one goes with its last."""
        exists = self._fs.probe(step.path, folder=True) is not None
        if step.op == "mkdir" and exists:
            return self._fs.child_paths(step.path) <= {one.path for one in chosen.values() if one.before is None}
        return step.op == "remove" and not exists

    def _check(self, change_id: str) -> None:
        """Refuse before anything is touched. Each plan checks again, but only once the later ones are reversed."""
        first: dict[tuple[str, bool], State | None] = {}
        last: dict[tuple[str, bool], State | None] = {}
        for step in self.steps:
            for path in step.paths:
                if self._fs.rules.is_denied(path, step.on_folder):
                    raise Denied(f"Change {change_id} touched a path that is now denied. Pass the others as 'paths'.")
                self._fs.rules.check(path, step.on_folder, change=True)
                first.setdefault((path, step.on_folder), step.before if path == step.path else step.after)
                last[path, step.on_folder] = step.after if path == step.path else None
        filled = {path for (path, _), state in last.items() if state}

        def check(key: tuple[str, bool]) -> None:
            path, state = key[0], last[key]
            if (state or path not in filled) and not self._inverse.holds(self._fs.probe(*key), state):
                raise has_changed(path)
            if state and key[1] and not first[key] and not self._fs.child_paths(path) <= filled:
                raise has_new_entries(path)

        list(self._fs.each(check, last))
