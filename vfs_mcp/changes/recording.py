"""Fill in a plan's rows so that they can be inverted, and keep the bytes that they will destroy."""

from collections.abc import Callable, Iterable
from typing import Any

from .. import limits
from ..errors import Denied
from ..fs.backend import changed_meanwhile
from ..fs.entry import Entry
from ..fs.faults import translate
from ..fs.paths import show
from ..history.journal import Journal
from ..history.rows import NOT_KEPT, SAME, SET_ID, Row, State, posix_attributes
from ..history.store import Origins
from .plan import Plan
from .tree import Tree, digest_of


class Recorder:
    """With no journal it reads nothing, and only bytes that the planner holds can be put back."""

    def __init__(self, plan: Plan, journal: Journal | None, may_lose: bool = False) -> None:
        self._plan, self._fs, self._journal, self._may_lose = plan, plan.fs, journal, may_lose
        self._tree = Tree(plan.fs)
        self._tree.hash_budget = limits.MOVE_HASH_BYTES if journal else -1
        self._not_kept: set[str | None] = set()

    def record(self) -> None:
        plan, journal = self._plan, self._journal
        sizes = {row.old: self._bytes_destroyed(row) for row in plan.rows if row.old}
        if journal:
            if self._may_lose and sum(sizes.values()) > journal.room:
                # Many files would fill the history to the brim, and so cost the undo of every earlier edit.
                spare = journal.history.capacity // 5 if journal.history.size() > journal.reserved else 0
                self._leave_out_the_largest(sizes, journal.room - spare)
            journal.check_room(size := sum(sizes.values()))
        rows = list(self._fs.each(self._recorded, plan.rows))
        removed_files = (row for row in rows if row.new is None and row.before and row.before.kind == "file")
        lost = [row for row in removed_files if row.before and row.before.is_lost]
        if self._may_lose and any(self._fs.rules.is_secret(row.path) for row in lost):
            raise Denied(
                "This holds a secret, which is denied, and is deleted only where undo can bring it back. Delete the "
                "large files in it first, or ask the user."
            )
        if journal:
            journal.reserved += size
            journal.header = journal.header._replace(permanent=journal.header.permanent or bool(lost))
            rows = with_origins(plan, rows, journal.history.origins)
        plan.rows = rows

    def _leave_out_the_largest(self, sizes: dict[str, int], room: int) -> None:
        for key in sorted(sizes, key=sizes.__getitem__):
            if (room := room - sizes[key]) < 0 and sizes[key]:
                self._not_kept.add(key)
                del sizes[key]

    def _bytes_destroyed(self, row: Row) -> int:
        old = self._plan.seen[row.old or ""]
        if old.kind != "file" or (row.keeps_bytes and not self._goes_into_memory(row)):
            return 0
        return (old.size or 0) - self._bytes_staying(row)

    def _bytes_staying(self, row: Row) -> int:
        """How much of the file's start an append or a cut leaves as it is."""
        if row.after is None or self._goes_into_memory(row):
            return 0
        source, size = row.after.recipe[0]
        return (size or 0) if source is None else 0

    def _goes_into_memory(self, row: Row) -> bool:
        """Those bytes end with the server, so the history keeps them."""
        return row.is_move and [self._fs.capabilities_at(path).ephemeral for path in row.paths] == [False, True]

    def _recorded(self, row: Row) -> Row:
        try:
            before = self._before(row, self._plan.seen[row.old]) if row.old else None
            after = row.after and self._after(row, row.after, before)._replace(extended=row.after.extended)
            is_removed = after is None or not self._fs.same_store(row.paths[0], row.path)
            if before and is_removed and self._journal and before.kind in ("file", "directory"):
                before = before._replace(extended=self._fs.backend.extended_attributes(row.paths[0]))
            return row._replace(before=before, after=after, gaps=())
        except PermissionError:
            if self._may_lose and row.old not in self._not_kept:
                self._not_kept.add(row.old)
                return self._recorded(row)
            raise Denied(
                f"'{show(row.paths[0])}' cannot be read (permission denied), so this could not be undone and was not "
                "done. Ask the user; delete_items with permanent: true deletes it all the same."
            ) from None
        except OSError as error:
            raise translate(error, row.path) from None

    def _before(self, row: Row, old: Entry) -> State:
        after, leaves_its_store = row.after, not self._fs.same_store(old.path, row.path)
        if old.kind != "file":
            state = self._tree.state_of(old)
            return state._replace(pieces=SAME) if row.keeps_bytes else state
        # To write such a file, or to give it away, clears these bits. Undo must not give them to other bytes.
        is_set_id = bool((old.mode or 0) & SET_ID)
        if after and row.keeps_bytes and not self._goes_into_memory(row):
            state = self._identified(old, row.path) if row.is_move or is_set_id else State("file")
            names = {*after.attributes, *(["mode"] if is_set_id and after.attributes else [])}
            own = {name: value for name, value in posix_attributes(old).items() if name in names}
            return state._replace(pieces=SAME, attributes=self._fs.backend.attributes(old) if leaves_its_store else own)
        data = self._plan.old_data.get(old.path)
        loses_attributes = bool(after is None or after.attributes or row.copy_of or leaves_its_store or is_set_id)
        if loses_attributes and data is None and self._keeps(row) and (old.size or 0) <= limits.CHUNK_BYTES:
            data, now = self._fs.backend.read(old.path, 0, limits.CHUNK_BYTES + 1)  # It gives the headers too.
            if now.version != old.version or len(data) > limits.CHUNK_BYTES:
                raise changed_meanwhile(old.path)
            old = now
        state = self._kept(row, old, data)
        if loses_attributes and (self._keeps(row) or is_set_id):
            return state._replace(attributes=self._fs.backend.attributes(old))
        return state if state.pieces else state._replace(attributes=self._attributes_if_compressed(old, data))

    def _keeps(self, row: Row) -> bool:
        return self._journal is not None and row.old not in self._not_kept

    def _kept(self, row: Row, old: Entry, data: bytes | None) -> State:
        state, size, staying = self._tree.state_of(old), old.size or 0, self._bytes_staying(row)
        if staying == 0:
            sha256, size = self._keep(row, self._fs.chunks(old) if data is None else [data], size, data)
            return state._replace(sha256=sha256 or None, size=size)
        state = state._replace(pieces=((None, staying),), sha256=row.before and row.before.sha256)
        if data is not None:  # They are kept while there is room, for the diff.
            state = state._replace(sha256=self._keep(row, [data], size, data)[0])
        if staying == size:
            return state
        return state._replace(pieces=(*state.pieces, self._keep(row, self._tree.between(old, staying, size), size)))

    def _keep(self, row: Row, chunks: Iterable[bytes], size: int, data: bytes | None = None) -> tuple[str, int]:
        if self._journal and self._keeps(row):
            return self._journal.staging.add(chunks)
        if data is None:
            return NOT_KEPT, size
        self._plan.contents[sha256 := digest_of([data])] = data
        return sha256, size

    def _after(self, row: Row, after: State, before: State | None) -> State:
        if row.copy_of:
            return self._identified(self._plan.seen[row.copy_of], row.path)._replace(origins=after.origins)
        if before and after.pieces == SAME:
            attributes = after.attributes
            if row.on_folder and self._fs.same_store(row.paths[0], row.path):
                attributes = {**before.attributes, **attributes}
            return before._replace(attributes=attributes, pieces=SAME, origins=after.origins)
        if after.kind == "file" and self._journal and not self._plan.restores:
            for source, size in after.recipe:
                if source and (after.pieces or (size or 0) <= limits.WHOLE_READ_BYTES):
                    self._journal.staging.add(self._plan.chunks(((source, size),), None, row.key))
        return State(
            after.kind, after.size, after.sha256, after.target, after.attributes, after.pieces, (), after.origins
        )

    def _identified(self, source: Entry, path: str) -> State:
        """What `path` will hold once `source` is there. A version counts only within its own store."""
        return self._tree.identified(source, by_version=self._fs.same_store(source.path, path))

    def _attributes_if_compressed(self, old: Entry, data: bytes | None) -> dict[str, Any]:
        """A bucket drops Content-Encoding when plain bytes replace compressed ones, so undo must bring it back."""
        if self._fs.is_on_disk(old.path) or (data[:64].isascii() if data is not None else self._journal is None):
            return {}
        attributes = self._fs.backend.attributes(old)
        return attributes if "ContentEncoding" in attributes else {}


def with_origins(plan: Plan, rows: list[Row], look_up: Callable[[set[str]], dict[str, Origins]]) -> list[Row]:
    """Note on each file where its bytes came from, so that the history can withhold them as that place would."""
    sources = {path for row in plan.rows if row.after for path in row.after.origins}
    known = look_up(sources | {row.old for row in plan.rows if row.old and not row.on_folder})

    def with_own(row: Row) -> Row:
        before, after = row.before, row.after
        had = known.get(row.old or "", {})
        if before and had:
            row = row._replace(before=before._replace(origins=had))
        if after is None or after.kind != "file":
            return row
        origins: Origins = {}
        for path in after.origins:
            origins |= known.get(path, {})
        if not row.copy_of and (after.pieces or not plan.restores):
            origins |= had
        if row.old and row.is_move:
            origins[row.old] = plan.fs.rules.user
        origins = {path: user for path, user in (origins | dict(after.origins)).items() if path != row.new}
        return row if origins == after.origins else row._replace(after=after._replace(origins=origins))

    return list(map(with_own, rows))
