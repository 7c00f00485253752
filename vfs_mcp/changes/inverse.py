"""The one inverse of a plan, shared by failure, recovery and undo."""

from collections.abc import Callable, Hashable, Iterable
from functools import partial

from ..errors import Conflict, NotADirectory
from ..fs import paths
from ..fs.entry import Entry
from ..fs.rooted import RootedFileSystem
from ..history.records import State, Step
from .plan import Action, Plan, digest_of

Stored = Callable[[str], Iterable[bytes]]


class Inverse:
    """Plans the way back, touching only paths that still hold a step's result.

    An undo is `strict`: any other path is a conflict. A rollback passes over them, since it may not know which steps
    ran, and can itself be cut short and run again.
    """

    def __init__(self, fs: RootedFileSystem, stored: Stored, strict: bool) -> None:
        self.passed: list[Step] = []  # holding neither what the step left nor what it found
        self._fs, self._stored, self._strict = fs, stored, strict
        self._digests: dict[tuple[str, Hashable], str] = {}

    def planners(self, steps: list[Step]) -> list[Callable[[Plan], None]]:
        """What a move replaced can return only once the move is reversed, so that takes a plan of its own."""
        replacing = [step for step in steps if step.op == "move" and step.before]
        return [partial(self._reverse, steps), *([partial(self._refill, replacing)] if replacing else [])]

    def holds(self, entry: Entry | None, state: State | None) -> bool:
        if entry is None or state is None:
            return entry is None and state is None
        if entry.kind != state.kind:
            return False
        if state.target is not None:
            return self._fs.link_target(entry) == state.target
        if state.size is not None and entry.size != state.size:
            return False
        if state.sha256:
            key = entry.path, entry.version
            if entry.version is None or key not in self._digests:
                self._digests[key] = digest_of(self._fs.chunks(entry)).hexdigest()
            return self._digests[key] == state.sha256
        # A pending record does not yet know the version that a copy got.
        return not (self._strict and state.versions) or entry.version in (state.versions or ())

    def _reverse(self, steps: list[Step], plan: Plan) -> None:
        actions = [action for action in self._fs.each(self._undoing, steps[::-1]) if action]
        removed = {a.source.path if a.source else a.path for a in actions if a.op in ("remove", "move")}
        for action in sorted(actions, key=lambda action: action.path if action.op == "mkdir" else "\U0010ffff"):
            if action.op == "remove" and action.on_folder and not self._emptied(action.path, removed):
                removed.discard(action.path)
            else:
                self._add(plan, action)

    def _refill(self, steps: list[Step], plan: Plan) -> None:
        for step in steps:
            if self._fs.probe(step.path) is None and (action := self._restoring(step, None)):
                self._add(plan, action)

    def _add(self, plan: Plan, action: Action) -> None:
        try:
            if action.old is None:
                plan.add_parents(action.path)
        except NotADirectory:
            self._pass(Step(action.op, action.path))
        else:
            plan.add(action)

    def _undoing(self, step: Step) -> Action | None:
        now = self._fs.probe(step.path, step.on_folder)
        if step.source is not None:
            return self._moving_back(step, step.source, now)
        if step.op == "set":
            return self._setting_back(step, now)
        if not self.holds(now, step.after):
            if self._strict or not self.holds(now, step.before):
                self._pass(step)
            return None
        if step.before is None:
            return Action("remove", step.path, now)
        return self._restoring(step, now)

    def _restoring(self, step: Step, now: Entry | None) -> Action | None:
        before = step.before
        assert before
        attributes = before.attributes or {}
        if before.kind == "directory":
            return Action("mkdir", step.path, attributes=attributes)
        if before.target is not None:
            return Action("link", step.path, now, target=before.target)
        if before.sha256 is None:
            if before.kind == "file":  # a FIFO or socket has nothing to put back
                self._pass(step)
            return None
        if step.op == "append" and now:
            content = partial(self._fs.chunks, now, before.size)
            return Action("write", step.path, now, content=content, size=before.size, sha256=before.sha256)
        stored = partial(self._stored, before.sha256)
        return Action(
            "write", step.path, now, None, content=stored, size=before.size, sha256=before.sha256, attributes=attributes
        )

    def _moving_back(self, step: Step, source: str, now: Entry | None) -> Action | None:
        at_source = self._fs.probe(source)
        arrived = now is not None and self.holds(now, step.after)
        lost = step.before is not None and step.before.kind == "file" and step.before.sha256 is None
        if at_source is None and arrived and not lost:
            return Action("move", source, source=now)
        if self._strict or at_source is None:
            self._pass(step)
        elif arrived and not self.holds(now, step.before):  # copied, but not yet removed from its source
            if self.holds(at_source, step.after) and not lost:
                return Action("remove", step.path, now)
            self._pass(step)
        return None

    def _setting_back(self, step: Step, now: Entry | None) -> Action | None:
        assert step.before and step.after
        wanted = step.after.attributes or {}
        if now and now.kind == step.after.kind and all(getattr(now, name) == wanted[name] for name in wanted):
            return Action("set", step.path, now, attributes=step.before.attributes or {})
        if self._strict:
            self._pass(step)
        return None

    def _emptied(self, folder: str, removed: set[str]) -> bool:
        if self._fs.child_paths(folder) <= removed:
            return True
        if self._strict:
            raise has_new_entries(folder)
        return False

    def _pass(self, step: Step) -> None:
        if self._strict:
            raise has_changed(step.path)
        self.passed.append(step)


def has_changed(path: str) -> Conflict:
    return Conflict(
        f"'{paths.show(path)}' has changed since, so nothing was undone. "
        "Undo the later changes first (list_changes with this path shows them), or pass the other files as 'paths'."
    )


def has_new_entries(folder: str) -> Conflict:
    return Conflict(
        f"The folder '{paths.show(folder)}' has new entries, so nothing was undone. "
        "Move them out, or pass the change's files as 'paths'."
    )
