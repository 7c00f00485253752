"""Turn a plan's actions into steps that can be reversed, and keep the bytes that they will destroy."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from .. import limits
from ..fs.backend import changed_meanwhile
from ..fs.entry import Entry
from ..fs.faults import translate
from ..history.journal import Journal
from ..history.records import State, Step
from .plan import Action, Plan, digest_of


class Recorder:
    """With no journal it reads nothing, and only bytes that the planner holds can be put back."""

    def __init__(self, plan: Plan, journal: Journal | None) -> None:
        self.held: dict[str, bytes] = {}
        self._plan, self._fs, self._journal = plan, plan.fs, journal
        self._hash_budget = limits.MOVE_HASH_BYTES

    def steps(self) -> list[Step]:
        actions = self._plan.actions
        if not self._journal:
            return [self._step(action) for action in actions]
        lost = [action.old for action in actions if action.old and action.op not in ("append", "set")]
        self._journal.check_room(sum(old.size or 0 for old in lost if old.kind == "file"))
        return list(self._fs.each(self._step, actions))

    def _step(self, action: Action) -> Step:
        try:
            source = action.source.path if action.source and action.op == "move" else None
            return Step(action.op, action.path, self._before(action), self._after(action), source)
        except OSError as error:
            raise translate(error, action.path) from None

    def _before(self, action: Action) -> State | None:
        old = action.old
        if old is None:
            return None
        if action.op == "set":
            return State(old.kind, attributes={name: getattr(old, name) for name in action.attributes})
        if action.op == "append":
            return State("file", old.size, action.old_sha256)
        if old.kind != "file":
            return self._without_bytes(old)
        if not self._journal:
            if action.old_data is None:
                return State("file", old.size)
            sha256 = hashlib.sha256(action.old_data).hexdigest()
            self.held[sha256] = action.old_data
            return State("file", old.size, sha256)
        chunks: Iterable[bytes] = self._fs.chunks(old) if action.old_data is None else [action.old_data]
        attributes: dict[str, Any] | None = None
        if action.op != "write" or action.attributes:  # a plain write leaves them as they are
            if (old.size or 0) <= limits.CHUNK_BYTES:  # one read gives the bytes and the attributes
                data, now = self._fs.backend.read(old.path, 0, limits.CHUNK_BYTES)
                if now.version != old.version:
                    raise changed_meanwhile(old.path)
                chunks, old = [data], now
            attributes = self._fs.backend.attributes(old)
        return State("file", old.size, self._journal.keep(chunks), attributes=attributes or None)

    def _after(self, action: Action) -> State | None:
        if action.source:
            return self._moved(action.source)
        if action.op == "link":
            return State("link", target=action.target)
        if action.op == "mkdir":
            return State("directory")
        if action.op == "set" and action.old:
            return State(action.old.kind, attributes=action.attributes)
        return None if action.op == "remove" else State("file", action.size, action.sha256)

    def _moved(self, source: Entry) -> State:
        if source.kind != "file":
            return self._without_bytes(source)._replace(attributes=None)
        if self._fs.capabilities.content_versions:
            return State("file", source.size, versions=(str(source.version),))
        if self._journal and (size := source.size or 0) <= self._hash_budget:
            self._hash_budget -= size
            with suppress(PermissionError):  # a file can be renamed without being readable
                return State("file", source.size, digest_of(self._fs.chunks(source)).hexdigest())
        return State("file", source.size)

    def _without_bytes(self, entry: Entry) -> State:
        if entry.kind == "link":
            return State("link", target=self._fs.link_target(entry))
        known = {"mode": entry.mode, "uid": entry.uid, "gid": entry.gid}
        return State(entry.kind, attributes={key: value for key, value in known.items() if value is not None} or None)
