"""What a command did to its copy, as one change set: from the copy as it was to the copy as it is."""

import os
import stat
from collections.abc import Iterable

from ... import limits
from ...changes.plan import Plan
from ...changes.rebase import Rebaser, replay
from ...changes.tree import Tree, digest_of
from ...errors import Conflict, Denied, TooLarge, Unavailable, Unsupported, VfsError
from ...fs import paths
from ...fs.entry import Entry
from ...fs.placing import check_new_link
from ...history.blobs import verified
from ...history.records import Damaged
from ...history.rows import SAME, ChangeSet, Row, State, all_folders_above, key_of, path_of
from ...search.ignores import GIT
from ..files import UNFIT_NAME, Found, is_file, is_folder
from .copies import Copy, Held, signature
from .refresh import Ignored, Source

_LANDED = "landed"  # No entry has this version, so the next run fetches what the root has made of the file.


class Work:
    """Making one reads the copy alone. `index` is what the copy's index gains if the change stands."""

    def __init__(self, copy: Copy, source: Source, found: Found) -> None:
        self._copy, self._source, self._found, self._fs = copy, source, found, source.fs
        self.rows: list[Row] = []
        self.index: dict[str, Held] = {}
        self.refused: set[str] = set()
        self.kept_folders, self.merged = list[str](), list[str]()  # They are known once it has been planned.
        self._new_bytes: dict[str, str] = {}  # By a hash, the copy's file that has those bytes.
        self._old_bytes: dict[str, Held] = {}
        changed = {path for path, info in found.items() if signature(info) != self._held(path).signature}
        changed |= {path for path, held in copy.index.items() if held.signature and path not in found}
        # The sandbox itself made the places where it laid the machine's folders.
        changed -= {name for path in source.covered for name in (path, *paths.ancestors(path))}
        own = changed | {path for path, held in copy.index.items() if held.aside}
        self._is_ignored = Ignored(source, copy.files, {path for path in own if is_file(found.get(path))})
        self._new_links = {path: copy.files.target(path) for path in changed if _is_link(found.get(path))}
        for path in sorted(changed):
            self._look_at(path)
        aside = [path for path, held in self.index.items() if held.aside]
        self.ignored = sum(not self._is_a_folder(path) for path in aside) or len(aside)
        self._without_folders_of_the_left_out(aside)
        self._pair_moves()

    def plan(self, plan: Plan) -> None:
        tree = Tree(plan.fs, ChangeSet(self.rows))
        changes = ChangeSet(row for row in self.rows if not self._is_there_already(tree, row))
        results = Rebaser(tree, changes, self._bytes_of, "cleanly").all()
        if clash := next((one for one in results if one.clash), None):
            raise Conflict(
                f"None of the command's work was kept. '{paths.show(clash.asked.path)}' changed while it ran, or was "
                f"not in its copy: {clash.clash}. Run it again, with that path in 'only' if you gave one."
            )
        replay(plan, results, self._bytes_of)
        self.kept_folders = [one.asked.path for one in results if one.kept]
        self.merged = [one.asked.path for one in results if one.merged and one.data is not None]

    def _is_there_already(self, tree: Tree, row: Row) -> bool:
        return row.old is None and not row.on_folder and tree.holds(tree.entry(row.key), row.after)

    def _held(self, path: str) -> Held:
        return self._copy.index.get(path) or _NOTHING

    def _is_a_folder(self, path: str) -> bool:
        """In the root, or else in the copy, now or before."""
        if entry := self._source.entries.get(path):
            return entry.kind == "directory"
        return stat.S_ISDIR((signature(self._found.get(path)) or self._held(path).signature)[0])

    def _look_at(self, path: str) -> None:
        old, info, held = self._source.entries.get(path), self._found.get(path), self._held(path)
        if info and self.refused and not self.refused.isdisjoint(paths.ancestors(path)):
            return
        if self._stays_aside(path) or not (old or info):
            self.index[path] = Held(held.version, signature(info), aside=True)
            return
        before, after = old and self._before(old, held), info and self._after(path, info, old, held)
        now = held._replace(signature=signature(info), sha256=after.sha256 if after else None, aside=False)
        if before and after and after.pieces == SAME and not after.attributes:
            self.index[path] = now  # It was only touched.
            return
        new = path + "/" * is_folder(info)
        if old and before and key_of(old) == new:
            rows = [Row(new, new if after else None, before, after)]
        else:
            rows = [Row(key_of(old), None, before, None)] if old else []
            rows += [Row(None, new, None, after)] if after else []
        if not all(map(self._is_allowed, rows)):
            if self.refused.isdisjoint(paths.ancestors(path)):
                self.refused.add(path)
            return
        self.rows += rows
        self.index[path] = now._replace(version=_LANDED, text_at=None)
        if len(self.rows) > limits.RUN_CHANGES:
            raise TooLarge(
                f"The command changed over {limits.RUN_CHANGES:,} files and folders, so none of its work was kept. "
                "List what it builds in .gitignore, or work in parts."
            )

    def _stays_aside(self, path: str) -> bool:
        """A rule against the path itself outweighs its being ignored, as for `.env`."""
        folder, rules = paths.parent_of(path), self._fs.rules
        if not self._is_ignored(path, is_a_folder := self._is_a_folder(path)):
            return False
        if folder and (self._is_ignored(folder, True) or rules.is_protected(folder, True)):
            return True
        return not (rules.is_denied(path, is_a_folder) or rules.is_protected(path, is_a_folder))

    def _before(self, old: Entry, held: Held) -> State:
        attributes = {} if old.mode is None or old.kind == "link" else {"mode": old.mode}
        if old.kind != "file":
            return State(old.kind, target=held.target, attributes=attributes)
        if held.sha256 and held.text_at is not None:
            self._old_bytes[held.sha256] = held
        stamp = None if old.version is None else str(old.version)
        return State("file", held.signature[1], held.sha256, attributes=attributes, stamp=stamp)

    def _after(self, path: str, info: os.stat_result, old: Entry | None, held: Held) -> State:
        """Setuid and its like are never taken from a copy."""
        if _is_link(info):
            target = self._new_links[path]
            return State("link", target=target, pieces=SAME if target == held.target else ())
        if not (is_file(info) or is_folder(info)):
            return State("other")
        stays = old is not None and stat.S_IFMT(held.signature[0]) == stat.S_IFMT(info.st_mode)
        mode, has_modes = info.st_mode & 0o777, self._fs.capabilities_at(path).modes
        attributes = {} if stays and mode == held.signature[0] & 0o777 else {"mode": mode}
        if is_folder(info):
            is_usual = not stays and (not has_modes or mode == self._usual_folder_mode(path))
            return State("directory", attributes={} if is_usual else attributes, pieces=SAME if stays else ())
        self._new_bytes[sha256 := digest_of(self._copy.files.chunks(path))] = path
        if stays and sha256 == held.sha256:
            return State("file", info.st_size, sha256, attributes=attributes, pieces=SAME)
        return State("file", info.st_size, sha256, attributes=attributes if has_modes else {})

    def _usual_folder_mode(self, path: str) -> int:
        """A folder that is given no mode inherits setgid and default ACLs."""
        return int(self._fs.backend.store_at(path).new_attributes(path, "directory").get("mode", 0)) & 0o777

    def _is_allowed(self, row: Row) -> bool:
        fs, path, after = self._fs, row.path, row.after
        can = fs.capabilities_at(path)
        try:
            fs.backend.check_change(path)
            if not (row.on_folder and row.old is None and fs.rules.is_above_writable(path)):
                fs.rules.check(path, row.on_folder, change=True)
            if row.old is None:
                fs.check_new(path)
                if UNFIT_NAME.search(name := paths.name_of(path)) or paths.folded(name) == GIT:
                    raise Denied(path)
            if after and after.kind == "link":
                check_new_link(fs, path, self._new_links)
            if after and (after.kind == "other" or (after.target and not can.links)):
                raise Unsupported(path)
        except Unavailable:
            raise
        except VfsError:
            return False
        return can.writable and (can.modes or not (after and after.attributes))

    def _without_folders_of_the_left_out(self, aside: list[str]) -> None:
        """A new folder such as `__pycache__` stays out of the root if all that it holds does."""
        holders = all_folders_above(self._found) if any(row.on_folder for row in self.rows) else set()
        made = {row.key for row in self.rows if row.old is None and row.key in holders}
        left_out = made - all_folders_above(row.new for row in self.rows if row.new and row.new not in made)
        self.rows = [row for row in self.rows if row.new not in left_out]
        for path in map(path_of, left_out & all_folders_above(aside)):
            self.index[path] = Held(None, signature(self._found[path]), aside=True)

    def _pair_moves(self) -> None:
        """A file that went to a new name is moved, so that it keeps its headers, its origin and others' edits."""
        removed = {self._held(row.path).signature[-1:]: row for row in self.rows if row.new is None and row.before}
        rows = {(row.old, row.new): row for row in self.rows}
        for row in self.rows:
            if row.old or not (row.after and row.after.sha256):
                continue
            source = removed.pop(signature(self._found[row.path])[-1:], None)  # It goes by the inode.
            if not (source and source.before and source.before.sha256 == row.after.sha256):
                continue
            if self._fs.same_store(source.path, row.path) and row.after.attributes == source.before.attributes:
                del rows[source.old, None]
                rows[None, row.new] = Row(source.old, row.new, source.before, row.after._replace(pieces=SAME))
        self.rows = list(rows.values())

    def _bytes_of(self, sha256: str) -> Iterable[bytes]:
        if held := self._old_bytes.get(sha256):
            with open(self._copy.texts, "rb") as texts:
                text = os.pread(texts.fileno(), held.signature[1], held.text_at or 0)
            if digest_of([text]) == sha256:
                return [text]
        if sha256 not in self._new_bytes:
            raise Damaged
        return verified(self._copy.files.chunks(self._new_bytes[sha256]), sha256)


_NOTHING = Held(None, ())


def _is_link(info: os.stat_result | None) -> bool:
    return info is not None and stat.S_ISLNK(info.st_mode)
