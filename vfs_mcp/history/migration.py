"""Bring the histories and drafts of format 1, which were files of checksummed lines, into the database.

Each is first marked as format 2, which makes the older releases refuse it. It is then copied in one transaction, and
only after that are its files removed. So a kill or a full disk loses nothing, and the next start goes on from there.

A line is ASCII JSON, a tab, the CRC-32 of that JSON as eight hex digits, and LF. A last line without LF was cut short
before anything relied on it. A record's first line is its header, and the others are handled in `_read_line`. A step
is `{"op", "path", "before", "after"}`, with `source` for a move, `origin` for a copy or a renamed folder, `tail` for
the hash of what an append added or a cut took off, and `left_behind` for the attributes of a file that left its store.
"""

import json
import logging
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from .. import host_files
from ..errors import Unavailable
from ..timestamps import timestamp
from . import drafts, records
from .database import FORMAT_VERSION, Transaction, check_version
from .journal import boot_id
from .mounted import MountedStores
from .records import Author, DraftUpdate, Goal, Goals, Header, Intent, Record, Stage
from .rows import SAME, Row, State, compose
from .sqlite import SqliteDatabase, unusable
from .store import History, hashes_of

log = logging.getLogger(__name__)
MARK, MANIFEST, OLD_MANIFEST = "format.json", "manifest", "manifest-1"
_DRAFT_MARK = b'{"version":%d}' % FORMAT_VERSION
_MARKED_MANIFEST = b"%s\t%08x\n" % (_DRAFT_MARK, zlib.crc32(_DRAFT_MARK))

Fields = dict[str, Any]
# It shuts out other servers: with None those that change the root, and otherwise those that work in that draft folder.
ShutOut = Callable[[Path | None], AbstractContextManager[None]]


def open_state_folder(database: SqliteDatabase, root: str | None, shut_out: ShutOut) -> None:
    folder = database.folder
    assert folder
    version = None
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        mark = json.loads((folder / MARK).read_bytes())
        version, root = int(mark["version"]), root or mark["root"]
    check_version(version or 0)
    old_drafts = [file.parent for file in folder.glob(f"drafts/*/{MANIFEST}") if _is_old_draft(file.parent)]
    if version == FORMAT_VERSION and not (folder / "changes").exists() and not old_drafts:
        database.connect()
        return
    with shut_out(None):
        host_files.make_private_folder(folder)
        _write(folder / MARK, json.dumps({"version": FORMAT_VERSION, "root": root}).encode() + b"\n")
        database.connect()
        history = History(database, 0, MountedStores())
        if (folder / "changes").exists():
            with database.transaction() as transaction:
                _import_log(transaction, history, folder, {})
                _note_blobs(transaction, history, folder / "blobs")
            _remove(folder, "head", "pending", "changes")
        for draft in old_drafts:
            try:
                with shut_out(draft):
                    _import_draft(history, draft)
            except DamagedManifest as error:  # It does not stop the others. `mark_draft` says so again.
                log.warning("%s", error)


def mark_draft(folder: Path) -> None:
    """Keep older releases from beginning a draft of their own under this name."""
    if _is_old_draft(folder):
        _read_manifest(folder)
        raise Unavailable(f"An older vfs-mcp has just written to the draft '{folder.name}'. End it, and start again.")
    if not (folder / MANIFEST).exists():
        try:
            host_files.make_private_folder(folder)
            _write(folder / MANIFEST, _MARKED_MANIFEST)
        except OSError as error:
            raise unusable(error) from None


class DamagedManifest(Unavailable):
    pass


def _is_old_draft(folder: Path) -> bool:
    with suppress(FileNotFoundError), open(folder / MANIFEST, "rb") as file:
        return not file.readline().startswith(_DRAFT_MARK) or (folder / OLD_MANIFEST).exists()
    return False


def _read_manifest(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    name = OLD_MANIFEST if (folder / MANIFEST).read_bytes().startswith(_DRAFT_MARK) else MANIFEST
    try:
        return read_manifest((folder / name).read_bytes())
    except ValueError as error:
        raise DamagedManifest(
            f"Line {error} of drafts/{folder.name}/{name} in the state folder is damaged, so that draft does not open. "
            "The owner can delete that line to keep the rest, or delete the draft's folder."
        ) from None


def _import_draft(root_history: History, folder: Path) -> None:
    if not _is_old_draft(folder):
        return
    items, notes = _read_manifest(folder)
    changed = timestamp((folder / MANIFEST).stat().st_mtime)
    if not (manifest := (folder / MANIFEST).read_bytes()).startswith(_DRAFT_MARK):
        _write(folder / OLD_MANIFEST, manifest)
        _write(folder / MANIFEST, _MARKED_MANIFEST)
    history = root_history.of_draft(folder.name)
    host_files.make_private_folder(folder / "blobs")
    for file in folder.glob("history/blobs/*"):
        if not (folder / "blobs" / file.name).exists():
            host_files.replace(file, folder / "blobs" / file.name)
    host_files.sync_folder(folder / "blobs")
    rows = draft_rows(items)
    apply = _apply_cut_short(root_history, folder.name, notes["applying"]["after"]) if notes.get("applying") else None
    # A rollback that failed has left only some rows in the root, and the draft must keep the others.
    landed = {key for row in apply.rows for key in row.keys} if apply else set()
    with root_history.database.transaction() as transaction:
        if not history.execute(transaction, "SELECT 1 FROM logs WHERE log = ?"):
            _import_log(transaction, history, folder / "history", _lenders(folder))
            drafts.update(transaction, history, DraftUpdate(folder.name, [], rows), by_owner=False)
            transaction.execute("UPDATE logs SET changed = ? WHERE log = ?", (changed, history.log))
            drafts.set_mounts(transaction, history, notes.get("mounts") or {})
            _note_blobs(transaction, history, folder / "blobs")
            applied = DraftUpdate(folder.name, [row for row in rows if landed.issuperset(row.keys)], [])
            if apply and apply.status == "pending":  # They leave the draft once recovery has let it stand.
                root_history.put_pending(transaction, apply, replace(apply.intent, applies=applied))
            elif apply:
                drafts.update(transaction, history, applied)
    _remove(folder / "history", "head", "lent", "pending", "changes", "blobs")
    _remove(folder, OLD_MANIFEST)


def _apply_cut_short(history: History, draft: str, after: str | None) -> Record | None:
    """The apply that came after this change and still stands. The draft was not told of it."""
    taken_back: set[str | None] = set()
    for record in chain(history.pending(), history.newest_first()):
        if not isinstance(record, Record):
            continue
        if record.id == after:
            break
        if record.header.tool == f"draft apply {draft}":
            return None if record.id in taken_back else record
        taken_back |= {record.header.recovers, *record.header.undoes}
    return None


def _import_log(transaction: Transaction, history: History, folder: Path, lenders: dict[str, str]) -> None:
    history.count(transaction)
    known = {change_id for (change_id,) in history.execute(transaction, "SELECT id FROM changes WHERE log = ?")}
    [(last,)] = history.execute(transaction, "SELECT last FROM logs WHERE log = ?")
    found = list(_old_changes(folder))
    if any((change.id if change else str(number)) in known for number, change in found):
        return  # It was copied, and a kill came before its files were removed.
    converter = Converter(lenders)
    for number, change in found:
        number += last  # It is above 0 only if an older release has begun another history beside this one.
        if change is None:
            sql = "INSERT INTO changes VALUES (?, ?, ?, 'done', '', ?, NULL, NULL)"
            history.execute(transaction, sql, number, str(number), b"")
            continue
        header, stages = converter.convert(change)
        record = Record(number, change.id, change.time, header)
        history.blobs.use(transaction, number, *hashes_of(row for stage in stages for row in stage.rows))
        if change.done or header.permanent:
            history.put(transaction, record, header, [stage.rows for stage in stages])
        elif stages:
            notes = change.notes(stages, boot_id())
            intent = Intent(goals=change.goals, boot=boot_id() if notes else "unknown", settled=change.settled)
            history.put_pending(transaction, record, intent)
            for at, stage in enumerate(stages):
                history.put_stage(transaction, record, at, stage)
            history.execute(transaction, "INSERT INTO notes VALUES (?, ?, ?)", number, json.dumps(notes or {}))
    history.count(transaction, last=max((number for number, _ in found), default=0))


def _old_changes(folder: Path) -> Iterator[tuple[int, "OldChange | None"]]:
    """Oldest first. A damaged one is None."""
    found = (*folder.glob("changes/*"), *folder.glob("pending/*"))
    for number, file in sorted({int(file.name): file for file in found if file.name.isdecimal()}.items()):
        data, activity = file.read_bytes(), file.with_suffix(".activity")
        is_pending = file.parent.name == "pending"
        if is_pending and b"\n" not in data and data.startswith(b'{"version"'[: len(data)]):
            continue  # Not even its first line was written, so nothing has run.
        change = read_change(data, activity.read_bytes() if activity.exists() else b"")
        yield number, change if change and (change.done or is_pending) else None


def _lenders(folder: Path) -> dict[str, str]:
    """By their hashes, the root's files that a draft has deleted."""
    found = {}
    with suppress(FileNotFoundError):
        for line in (folder / "history" / "lent").read_bytes().split(b"\n"):
            with suppress(ValueError, LookupError):
                fields = json.loads(line.rpartition(b"\t")[0])
                found[fields["sha256"]] = fields["path"]
    return found


def _note_blobs(transaction: Transaction, history: History, folder: Path) -> None:
    """They stay where they are, as files."""
    sizes = {file.name: file.stat().st_size for file in folder.glob("?" * 64)}
    sql = "INSERT INTO blobs VALUES (?, ?, ?, NULL) ON CONFLICT (log, sha256) DO NOTHING"
    transaction.executemany(sql, [(history.log, *one) for one in sizes.items()])
    history.count(transaction, size=sum(sizes.values()))


def _write(file: Path, data: bytes) -> None:
    temporary = file.with_name(file.name + ".new")
    with open(temporary, "wb", opener=host_files.open_private) as opened:
        opened.write(data)
        opened.flush()
        os.fsync(opened.fileno())
    host_files.replace(temporary, file)
    host_files.sync_folder(file.parent)


def _remove(folder: Path, *names: str) -> None:
    for name in names:
        shutil.rmtree(folder / name, ignore_errors=True)
        with suppress(OSError):
            (folder / name).unlink()


# Format 1, read as rows.


@dataclass
class OldChange:
    id: str
    time: str
    header: Fields
    plans: list[list[Fields]] = field(default_factory=list)
    plans_to_come: int | None = None
    rolled_back: set[int] = field(default_factory=set)
    settled: int | None = None
    done: bool = False
    torn: bool = False  # A rollback left some steps behind.
    activity: list[Fields] = field(default_factory=list)  # The unsynced notes of a pending change.

    @property
    def goals(self) -> Goals:
        items: list[Any] = next((note["goals"] for note in self.activity if note.get("goals")), [])
        return [item and [Goal(*goal) for goal in item] for item in items]

    def notes(self, stages: list[Stage], boot: str | None) -> Fields | None:
        """Those of a pending change, in today's form. None if there are none to go by."""
        begun: dict[int, set[str]] = {}
        ended: dict[str, float | None] = {}
        was_rolling_back = False
        for note in self.activity:
            if note.get("boot", boot) != boot:
                return None
            if "start" in note:
                begun[note["start"]] = set()
            elif "begin" in note:
                was_rolling_back |= note["plan"] is None
                begun.get(note["plan"], set()).update(note["begin"])
                ended = {path: mtime for path, mtime in ended.items() if path not in note["begin"]}
            elif "end" in note:
                ended[note["end"]] = note.get("mtime")
        if len(self.plans) - 1 not in begun:
            return None
        places = [(number, at, row) for number, stage in enumerate(stages) for at, row in enumerate(stage.rows)]
        begin = [(number, at, row) for number, at, row in places if not begun.get(number, set()).isdisjoint(row.paths)]
        last = {row.path: (number, at) for number, at, row in begin if row.new}
        end = [(*last[path], ended[path]) for path in ended if path in last]
        return {"begin": [place[:2] for place in begin], "end": end} | ({"rollback": True} if was_rolling_back else {})


def read_change(data: bytes, activity: bytes) -> OldChange | None:
    """None if it is damaged."""
    try:
        first, *rest = map(_checked, data.split(b"\n")[:-1])
        change = OldChange(first["id"], first["time"], first)
        for value in rest:
            if not change.done:
                _read_line(change, value)
        Converter({}).convert(change)
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    for line in activity.split(b"\n"):
        with suppress(ValueError, TypeError):
            change.activity.append(dict(json.loads(line)))
    return change


def _checked(line: bytes) -> Fields:
    body, _, checksum = line.rpartition(b"\t")
    if zlib.crc32(body) != int(checksum, 16):
        raise ValueError
    return dict(json.loads(body))


def _read_line(change: OldChange, value: Fields) -> None:
    if "plan" in value:
        change.plans.append(value["plan"])
        # The first release did not say. A first plan of several files is an edit, or one folder, and seldom has more.
        files = sum((step.get("after") or step["before"])["kind"] != "directory" for step in change.plans[0])
        change.plans_to_come = value.get("to_come", 0 if len(change.plans) == 1 and files > 1 else None)
    elif "rolled_back" in value:
        number = value["rolled_back"]
        change.plans[number] = [change.plans[number][at] for at in value["left"]]
        change.rolled_back.add(number)
    elif "dropped" in value:
        del change.plans[-1]
    elif "settled" in value:
        change.settled = value["settled"]
    elif "done" in value:
        change.done, change.torn = True, value.get("torn", False)
        steps = [step for plan in change.plans for step in plan]
        for number, version in value["done"].items():
            after = steps[int(number)]["after"]
            after["versions"] = list(dict.fromkeys([*after.get("versions", ()), version]))
        for number, mode in value.get("modes", {}).items():
            steps[int(number)]["after"]["attributes"] = {"mode": mode}


class Converter:
    """Give it the changes of one log, oldest first. `lenders` has the root's files that a draft deleted, by hash."""

    def __init__(self, lenders: dict[str, str]) -> None:
        self._lenders = lenders
        self._keys: dict[str, list[tuple[str, ...]]] = {}  # By a change's id, the keys of each of its steps.
        self._origins: dict[str, dict[str, str | None]] = {}

    def convert(self, change: OldChange) -> tuple[Header, list[Stage]]:
        fields, user = change.header, change.header.get("user")
        undone = fields.get("undoes_several", {})
        if "undoes" in fields:
            undone = {fields["undoes"]: fields.get("undone_steps", [])}
        undoes = {change_id: self._undone_keys(change_id, steps) for change_id, steps in undone.items()}
        author, stores = Author(fields.get("session"), user), fields.get("stores", {})
        header = Header(fields["tool"], author, fields.get("permanent", False), {} if change.torn else undoes)
        self._keys[change.id] = [_rows_of(step)[0].keys for plan in change.plans for step in plan]
        stages = []
        for number, plan in enumerate(change.plans):
            rows = [records.checked(row) for step in plan for row in _rows_of(step)]
            rows = self._with_origins(_with_renames(rows, plan), user)
            stages.append(Stage(rows, change.plans_to_come, number in change.rolled_back))
        return header._replace(recovers=fields.get("recovers"), stores=stores), stages

    def _undone_keys(self, change_id: str, steps: list[int]) -> list[str] | None:
        known = self._keys.get(change_id, [])
        return None if len(steps) >= len(known) else sorted({key for at in steps for key in known[at]})

    def _with_origins(self, rows: list[Row], user: str | None) -> list[Row]:
        """Format 1 found these by going through the whole history. Bytes that come back are known by their hash."""
        origins, result = self._origins, []
        for row in rows:
            before, after = row.before, row.after
            had = origins.get(row.old or "", {})
            if before:
                lender = self._lenders.get(before.sha256 or "") if row.new is None else None
                before = before._replace(origins=had, lender=lender)
                origins.setdefault(f"/{before.sha256}", had)
            if after and after.kind == "file":
                source = row.copy_of or (row.old if row.is_move else None)
                brought = origins.get(source, {}) | {source: user} if source else origins.get(f"/{after.sha256}", had)
                after = after._replace(origins={path: by for path, by in brought.items() if path != row.new})
            result.append(row._replace(before=before, after=after))
        origins.pop("/None", None)
        origins |= {row.old: {} for row in result if row.old}
        origins |= {row.new: dict(row.after.origins) for row in result if row.new and row.after}
        return result


def _rows_of(step: Fields) -> list[Row]:
    op, path = step["op"], step["path"]
    before, after = (_state(step[side]) if side in step else None for side in ("before", "after"))
    state = after or before
    assert state
    key = path + "/" * (state.kind == "directory")
    if op == "move" and after:
        moved = after._replace(pieces=SAME)
        row = Row(step["source"], key, moved._replace(attributes=step.get("left_behind") or {}), moved)
        return [row, Row(key, None, before, None)] if before else [row]
    if op == "set" and before and after:
        return [Row(key, key, after._replace(attributes=before.attributes, pieces=SAME), after._replace(pieces=SAME))]
    if op in ("append", "cut") and before and after:
        short, long = sorted((before.size or 0, after.size or 0))
        start, whole = ((None, short),), ((None, short), (step.get("tail") or "", long - short))
        before = before._replace(pieces=start if op == "append" else whole)
        after = after._replace(pieces=whole if op == "append" else start)
    return [Row(before and key, after and key, before, after, step.get("origin") if op == "copy" else None)]


def _state(fields: Fields) -> State:
    state = State(fields["kind"], fields.get("size"), fields.get("sha256"), fields.get("target"))
    return state._replace(attributes=fields.get("attributes") or {}, versions=tuple(fields.get("versions") or ()))


def _with_renames(rows: list[Row], plan: list[Fields]) -> list[Row]:
    """A folder's rename was recorded as new folders and removed ones. Only the topmost named its origin."""
    for step in plan:
        if step["op"] == "mkdir" and step.get("origin"):
            old, new = step["origin"] + "/", step["path"] + "/"
            removed = {row.old: row for row in rows if row.on_folder and row.new is None}
            made = [row.key for row in rows if row.on_folder and row.old is None and row.key.startswith(new)]
            pairs = {key: removed.get(old + key[len(new) :]) for key in made}
            renamed = [one._replace(new=key, after=one.before) for key, one in pairs.items() if one]
            taken = {key for row in renamed for key in row.keys}
            rows = [row for row in rows if row.key not in taken] + renamed
    return rows


def read_manifest(data: bytes) -> tuple[Fields, Fields]:
    """A draft's items by key, and its other fields. A damaged line raises `ValueError` with its number."""
    items: Fields = {}
    notes: Fields = {}
    for number, line in enumerate(data.split(b"\n")[:-1] or [b""], 1):
        try:
            fields = _checked(line)
            items |= fields.pop("items", {})
        except (ValueError, TypeError):
            raise ValueError(number) from None
        check_version(fields.get("version", 1))
        notes |= fields
    return {key: item for key, item in items.items() if item and key != "/"}, notes


def draft_rows(items: Fields) -> list[Row]:
    """An item has the `base` that the root held at its key, and the `new` thing that the draft shows there.

    That has its `origin` in the root. With no `blob` and no `target`, it shows whatever the root has at its origin.
    """
    bases = {key: _base(item["base"]) for key, item in items.items() if "base" in item}
    rows = []
    for key, node in ((key, item["new"]) for key, item in items.items() if "new" in item):
        source = node.get("origin") and node["origin"] + "/" * key.endswith("/")
        if key.endswith("/") and source != key and (key in bases or "new" in items.get(source or "", {})):
            source = None  # A folder counted as moved only if its old name was left free and its new name was free.
        before = bases.pop(source, None) if source else None
        after = State(node["kind"], node.get("size"), node.get("blob"), node.get("target"), node.get("attributes", {}))
        if before and not (after.sha256 or after.target):
            after = before._replace(attributes={**before.attributes, **after.attributes}, pieces=SAME)
        elif before and "mode" not in after.attributes:
            after = after._replace(attributes={})  # An edit leaves an object's headers as they are.
        origins = {source: None} if source and source != key and after.kind == "file" else {}
        after = after._replace(mtime=node.get("mtime", after.mtime), origins=origins)
        rows.append(Row(source if before else None, key, before, after))
    rows += [Row(key, None, base, None) for key, base in bases.items()]
    return [records.checked(row) for row in compose([rows]).rows]


def _base(fields: Fields) -> State:
    versions = (fields["version"],) if fields.get("version") else ()
    return _state(fields)._replace(versions=versions, mtime=fields.get("mtime"))
