"""Carry out one stage of a plan on the backend."""

import logging
import posixpath
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ..errors import Unavailable, Unsupported, VfsError
from ..fs import paths
from ..fs.backend import Access, changed_meanwhile
from ..fs.entry import Entry
from ..fs.faults import translate, translated
from ..fs.rooted import RootedFileSystem
from ..fs.streaming import stream_copy
from ..history.journal import Journal
from ..history.records import Damaged
from ..history.rows import Row, State, folder_of, path_of, posix_attributes
from ..progress import CallProgress
from .plan import Plan

log = logging.getLogger(__name__)


class CannotRename(Unsupported):
    """The folder lies on another device than its destination, and nothing was done."""


class Applier:
    """It makes folders, then changes files, then removes. It stops at the first error, unless told to keep going.

    Steps go by their places in `steps`, where they are brought up to date with what could be known only afterwards.
    """

    def __init__(self, plan: Plan, steps: list[Row], keep_going: bool = False) -> None:
        self.steps = list(steps)
        self.done: set[int] = set()
        self.unsure: set[int] = set()  # These failed, but may have taken effect first.
        self.errors: list[VfsError] = []
        self._plan, self._fs, self._backend, self._keep_going = plan, plan.fs, plan.fs.backend, keep_going
        self._tag = ""
        self._journal: Journal | None = None
        self._is_recorded = False  # To write the record proves that the locks still hold.
        self._progress: CallProgress | None = None
        removed = {step.old: at for at, step in enumerate(steps) if step.new is None}
        # A file that arrives where another is removed replaces it, in one operation.
        self._replaced = {at: removed[step.new] for at, step in enumerate(steps) if step.new and step.new in removed}
        self._renamed = {step.old for step in steps if step.on_folder and step.is_move}

    def check_allowed(self) -> None:
        """Ask the store whether it would refuse. A rollback brings back bytes and modes, but not inodes or times."""
        needs: list[tuple[Access, str]] = []
        for step in self.steps:
            if step.copy_of:
                needs.append(("read", step.copy_of))
            if step.old is None or (step.is_move and not self._is_carried(step)):
                needs.append(("create", step.path))
            if step.leaves and not self._is_carried(step):
                needs.append(("remove", step.paths[0]))
            elif step.old == step.new:
                is_set = step.on_folder or step.keeps_bytes
                needs.append(("own" if is_set else "replace" if self._passes_mode(step) else "write", step.path))
        if len(self.steps) > 1:
            with translated(self.steps[0].path):
                self._backend.check_access(needs)

    def run(self, tag: str, journal: Journal | None = None, progress: CallProgress | None = None) -> None:
        self._progress = progress
        self._tag, self._journal = tag, journal if len(self.steps) > 1 else None  # A lone step begins with its stage.
        self._is_recorded = journal is not None
        replaced = set(self._replaced.values())
        places = [at for at, step in enumerate(self.steps) if at not in replaced and not self._is_carried(step)]
        removed = [at for at in places if self.steps[at].new is None]
        made = [at for at in places if self.steps[at].old is None and self.steps[at].on_folder]
        changed = sorted(set(places).difference(removed, made))
        filled = {folder_of(step.new) for step in self.steps if step.new}
        for at in made:
            self._attempt([at], partial(self._make_folder, at, self.steps[at].new in filled), atomic=False)
        list(self._backend.each(self._change, changed) if len(changed) > 1 else map(self._change, changed))
        self._remove(removed)
        self._attempt([], self._keep_emptied_folders)
        if journal and len(self.steps) == len(self.done) == 1:
            journal.note_ended(0, self._mtime_of(self.steps[0]))

    def _is_carried(self, step: Row) -> bool:
        return step.old is not None and folder_of(step.old) in self._renamed

    def _attempt(self, places: list[int], operation: Callable[[], object], atomic: bool = True) -> None:
        """Run the operation that carries out these steps, and note how it went."""
        if self.errors and (not self._keep_going or is_outage(self.errors[-1])):
            return
        try:
            if self._journal and places:
                self._journal.note_begun(places)
            elif places and not self._is_recorded:
                self._backend.require_locks()
            operation()
        except Exception as error:
            named = [self.steps[at].paths[0 if self.steps[at].on_folder else -1] for at in places]
            self.errors.append(failure := failure_of(error, posixpath.commonpath(named or [""])))
            if is_outage(failure) or not (atomic or isinstance(failure, CannotRename)):
                self.unsure.update(places)
        else:
            self.done.update(places)
            if self._progress:
                self._progress.advance(len(places))
            if self._journal:
                for at in places:
                    self._journal.note_ended(at, self._mtime_of(self.steps[at]) if at == places[0] else None)

    def _make_folder(self, at: int, is_filled: bool) -> None:
        step = self.steps[at]
        assert step.after
        path, attributes, capabilities = step.path, step.after.attributes, self._fs.capabilities_at(step.path)
        if is_filled and capabilities.implicit_folders:  # It comes with its files.
            return
        try:
            self._backend.make_folder(path)
        except FileExistsError:
            self.steps[at] = Row(step.new, step.new, step.after, step.after)  # It is not ours to take back.
            raise changed_meanwhile(path) from None
        with suppress(PermissionError):
            if capabilities.owners and "uid" in attributes:
                self._backend.chown(path, attributes["uid"], attributes["gid"])
        with suppress(PermissionError):  # Some mounts have one mode for all.
            if capabilities.modes and "mode" in attributes:
                self._backend.chmod(path, attributes["mode"])
        self._restore_extended(step)
        self._learn_mode(at)

    def _change(self, at: int) -> None:
        step = self.steps[at]
        assert step.after
        places = [at, *([self._replaced[at]] if at in self._replaced else [])]
        if step.on_folder and step.old and step.is_move:
            held = (other for other, one in enumerate(self.steps) if one.old and one.old.startswith(step.old))
            places += [other for other in held if other != at]
            self._attempt(places, partial(self._rename, step, places))
        elif step.is_move:
            self._attempt(places, partial(self._move, at), atomic=False)
        elif step.on_folder or step.keeps_bytes:
            self._attempt(places, partial(self._set, step), atomic=False)
        else:
            self._attempt(places, partial(self._write, at, step.after))

    def _entry(self, key: str | None, fresh: bool = False) -> Entry:
        """What the planner saw, unless an earlier stage has changed it. A step that destroys never looks again."""
        assert key
        seen = self._plan.seen.pop(key, None)
        if entry := (None if fresh else seen) or self._fs.entry_or_none(path_of(key), key.endswith("/")):
            return entry
        raise changed_meanwhile(path_of(key))

    def _replaces(self, at: int) -> Entry | None:
        step = self.steps[at]
        return self._entry(step.new) if at in self._replaced or step.old == step.new else None

    def _rename(self, step: Row, places: list[int]) -> None:
        try:
            self._backend.move_entry(self._entry(step.old, fresh=True), step.path, replaces=None, tag=self._tag)
        except Unsupported as error:
            raise CannotRename(str(error)) from None
        for at in places:
            self._plan.seen.pop(self.steps[at].old or "", None)

    def _move(self, at: int) -> None:
        step = self.steps[at]
        assert step.after
        source, replaces, path = self._entry(step.old), self._replaces(at), step.path
        if self._fs.same_store(source.path, path):
            self._learn_version(at, self._backend.move_entry(source, path, replaces=replaces, tag=self._tag))
            return
        if source.kind == "link":
            self._backend.symlink(path, self._fs.link_target(source), replaces=replaces, tag=self._tag)
        else:
            attributes = step.after.attributes or None
            self._learn_version(at, stream_copy(self._backend, source, path, replaces, self._tag, attributes, True))
            self._restore_extended(step)
        # Until the source has gone it is a copy, and a failure must take back just that.
        moved, self.steps[at] = self.steps[at], as_copy(self.steps[at])
        self._backend.require_locks()
        self._backend.remove_file(source)
        self.steps[at] = moved

    def _set(self, step: Row) -> None:
        assert step.before and step.after
        entry, before, after = self._entry(step.old, fresh=True), step.before.attributes, step.after.attributes
        owner = [after.get(name, getattr(entry, name)) for name in ("uid", "gid")]
        if owner != [entry.uid, entry.gid] or ("uid" in after and not self._plan.replays):
            self._backend.chown(step.path, *owner)
        if "mode" in after and (not step.on_folder or after["mode"] != before.get("mode")):
            self._backend.chmod(step.path, after["mode"])

    def _write(self, at: int, after: State) -> None:
        step, backend = self.steps[at], self._backend
        old, path, attributes = self._replaces(at), step.path, dict(after.attributes)
        if step.copy_of:
            self._learn_version(at, backend.copy_file(self._plan.seen[step.copy_of], path, replaces=old, tag=self._tag))
        elif after.target is not None:
            backend.symlink(path, after.target, replaces=old, tag=self._tag)
        elif not (old and not attributes and self._changed_in_place(old, after)):
            if old and old.uid is not None and self._passes_mode(step):
                attributes = {"uid": old.uid, "gid": old.gid} | attributes
            elif ("uid" in attributes) != ("gid" in attributes):
                attributes = {"uid": -1, "gid": -1} | attributes
            chunks = self._plan.chunks(after.recipe, old, path)
            backend.write(path, chunks, replaces=old, attributes=attributes, tag=self._tag)
            self._restore_extended(step)
        if step.old is None and after.kind == "file":
            self._learn_mode(at)

    def _restore_extended(self, step: Row) -> None:
        """Without its ACL, a file's mode would give its whole group the rights that the ACL gave to a few."""
        if step.after and step.after.extended:
            with suppress(OSError):  # The bytes have landed, so the step must count as done.
                self._backend.set_extended_attributes(step.path, step.after.extended)

    def _passes_mode(self, step: Row) -> bool:
        """A write that names an owner puts a whole file in place, whatever the mode of the one that it replaces."""
        attributes = step.after.attributes if step.after else {}
        return "uid" in attributes or ("mode" in attributes and self._plan.replays)

    def _changed_in_place(self, old: Entry, after: State) -> bool:
        """Append to a file or cut it, where the store can do that without replacing it."""
        (source, size), *tails = after.recipe
        try:
            if source is None and size == old.size and tails:
                chunks = self._plan.chunks(tuple(tails), None, old.path)
                self._backend.append(old, chunks, may_have_grown=old.path in self._plan.growing)
            elif source is None and size is not None and not tails:
                self._backend.truncate(old, size)
            else:
                return False
        except Unsupported:
            return False
        return True

    def _remove(self, places: list[int]) -> None:
        """A bucket removes many files in one request. On a disk each is noted, so recovery knows which were ours."""
        deepest_first = sorted(places, key=lambda at: self.steps[at].key, reverse=True)
        for on_folder, remove in ((False, self._backend.remove_files), (True, self._backend.remove_folders)):
            if chosen := [at for at in deepest_first if self.steps[at].on_folder == on_folder]:
                singly = self._keep_going or (self._journal and self._fs.is_on_disk(self.steps[chosen[0]].path))
                for group in [[at] for at in chosen] if singly else [chosen]:
                    self._attempt(group, partial(self._remove_with, remove, group), atomic=len(group) == 1)

    def _remove_with(self, remove: Callable[[list[Entry]], None], places: list[int]) -> None:
        remove([self._entry(self.steps[at].old) for at in places])

    def _keep_emptied_folders(self) -> None:
        for folder in keep_emptied_folders(self._fs, self.steps):
            self._plan.seen.pop(f"{folder}/", None)  # A later stage that removes it must know of the new marker.

    def _learn_version(self, at: int, version: str | None) -> None:
        self.steps[at] = with_version(self.steps[at], version)

    def _learn_mode(self, at: int) -> None:
        """The umask or a default ACL chooses it. Undo must know it, to tell whether someone has changed it since."""
        step = self.steps[at]
        if step.after and "mode" not in step.after.attributes and self._fs.is_on_disk(step.path):
            with suppress(OSError):
                known = posix_attributes(self._backend.entry(step.path))
                self.steps[at] = step._replace(after=step.after._replace(attributes=known))

    def _mtime_of(self, step: Row) -> float | None:
        """Only a disk is asked. Elsewhere it would cost a request, and times are too coarse to tell writes apart."""
        if step.new and not step.on_folder and self._fs.is_on_disk(step.path):
            with suppress(OSError):
                return self._backend.entry(step.path).mtime
        return None


def with_version(step: Row, version: object) -> Row:
    """A copy in a bucket learns its version only when it has been made."""
    if not isinstance(version, str) or step.after is None or version in step.after.versions:
        return step
    return step._replace(after=step.after._replace(versions=(*step.after.versions, version)))


def as_copy(move: Row) -> Row:
    assert move.after
    return Row(None, move.new, None, move.after._replace(pieces=()), copy_of=move.old)


def failure_of(error: Exception, path: str) -> VfsError:
    """A bug of our own, or of a backend's, must end in a rollback like any other failure."""
    if isinstance(error, OSError):
        return translate(error, path)
    log.error("A change failed", exc_info=error)
    return Unavailable(f"The server failed ({type(error).__name__}); its log has the details. Retry.")


def is_outage(error: OSError) -> bool:
    return isinstance(error, Unavailable) and not isinstance(error, Damaged)


def keep_emptied_folders(fs: RootedFileSystem, steps: list[Row]) -> list[str]:
    """In a bucket a folder goes with its last entry. Make it again, since on a disk it would stay."""
    gone = {step.paths[0] for step in steps if step.leaves}
    at_risk = {folder for folder in map(paths.parent_of, gone) if fs.capabilities_at(folder).implicit_folders}
    if not at_risk:
        return []
    filled = {above for step in steps if step.new for above in paths.ancestors(step.path)}
    emptied = [folder for folder in at_risk - gone - filled - {""} if fs.entry_or_none(folder, folder=True) is None]
    for folder in emptied:
        fs.backend.make_folder(folder)
    return emptied
