"""The tools that leave content alone: they make folders, and move, copy, delete, chmod and chown items."""

import re
from functools import partial

from pydantic import Field, field_validator

from ..changes.plan import Plan
from ..changes.transfer import plan_transfer
from ..errors import AlreadyExists, Denied
from ..fs.entry import Entry
from ..fs.paths import show
from ..history.records import Goal
from ..metadata import Behavior
from .kit.arguments import Arguments, Batch
from .kit.batch import change_each, change_paths
from .kit.notes import with_secrets
from .kit.reply import Item, Reply
from .kit.tool import EDITS, SETS, SHORT_THREAD_NOTE, Call, tool

_CREATE = """
Make folders, with their parents; one that exists is a success. Only empty folders need this: writing, moving and
copying make parents themselves.
"""
_MOVE = f"""
Move or rename files and folders, in order. destination is the full new path, not a folder to put it in; parents are
made. If it exists, the item fails unless overwrite: true, which replaces a file and merges a folder.
{SHORT_THREAD_NOTE}
"""
_COPY = f"""
Copy files and folders, which is far cheaper than reading and writing them. destination is the copy's full path;
parents are made. If it exists, the item fails unless overwrite: true, which replaces a file and merges a folder.
{SHORT_THREAD_NOTE}
"""
_DELETE = """
Delete files, and folders with all that they hold. Paths are literal, not globs. A missing path is a success with a
note. permanent: true also deletes what is too large to keep for undo: use it only if the user agrees.
"""
_CHMOD = """
Set the permissions of files or folders to an octal mode, such as "755" to make a script executable. Not recursive.
"""
_CHOWN = """
Set the numeric owner and group of files or folders, if the server's user may. stat_items shows them. Not recursive.
"""
_NO_CHANGE = 2**32 - 1  # what the kernel takes this id to mean


class CreateDirectories(Arguments):
    paths: Batch[str]


def _plan_folder(given: str, plan: Plan) -> Item:
    place = plan.fs.locate(given, change=True)
    done = {"resolvedPath": show(place.path)}
    if (found := plan.fs.find_entry(place._replace(slash=True))) is None:
        plan.prepare(place.path)
        plan.make_folder(place.path)
        return done
    if found.kind != "directory":
        raise AlreadyExists(f"'{show(place.spelled)}' exists and is not a folder. Choose another name.")
    return done | {"note": "It already exists."}


def create_directories(call: Call, arguments: CreateDirectories) -> Reply:
    def names(given: str) -> Item:
        return dict.fromkeys(("path", "resolvedPath"), call.fs.label(given))  # a failure has both keys too

    return change_each(call, arguments.paths, names, _plan_folder, lambda given: [Goal(call.fs.parse(given))])


_CREATES = Behavior.model_construct(operations=("create",), idempotent=True)
CREATE = tool("create_directories", "Make folders", _CREATE, _CREATES, CreateDirectories, create_directories)


class Transfer(Arguments):
    source: str
    destination: str
    overwrite: bool = False


class Transfers(Arguments):
    operations: Batch[Transfer]


def transfer_each(call: Call, arguments: Transfers, move: bool) -> Reply:
    fs = call.fs
    left_out: dict[int, int] = {}  # It goes by item, since an item is planned again after a lost race.
    filled_by: dict[str, int] = {}  # What an earlier item put at a path is no change of someone else's.

    def planner(item: Transfer, plan: Plan) -> Item:
        source = fs.locate(item.source, follow=False, change=move)
        destination = fs.locate(item.destination, follow=False, change=True)
        left_out[id(item)] = plan_transfer(plan, source, destination, move=move, overwrite=item.overwrite)
        for row in plan.rows:
            is_first = filled_by.setdefault(row.path, id(item)) == id(item)
            if is_first and row.old in plan.seen and not row.is_move:
                call.seen.before_replacing(plan.seen[row.old])
        return {}

    def names(item: Transfer) -> Item:
        return {"source": fs.label(item.source), "destination": fs.label(item.destination)}

    def goals(item: Transfer) -> list[Goal] | None:
        arrived = Goal(fs.parse(item.destination))
        if move:
            return [arrived, Goal(fs.parse(item.source), exists=False)]
        return None if item.overwrite else [arrived]

    return change_each(
        call, arguments.operations, names, planner, goals, notes=lambda: with_secrets({}, sum(left_out.values()))
    )


_COPIES = Behavior.model_construct(operations=("create", "update"), destructive=True, idempotent=True)
MOVE = tool("move_items", "Move or rename", _MOVE, EDITS, Transfers, partial(transfer_each, move=True))
COPY = tool("copy_items", "Copy", _COPY, _COPIES, Transfers, partial(transfer_each, move=False))


class DeleteItems(Arguments):
    paths: Batch[str]
    permanent: bool = False


def _plan_delete(is_kept: bool, given: str, plan: Plan) -> Item:
    place = plan.fs.locate(given, follow=False, change=True)
    if not place.path:
        raise Denied("The root itself cannot be deleted. Name what is in it.")
    if (top := plan.fs.find_entry(place)) is None:
        if plan.settle(place.path):
            return {"note": "The draft had deleted it already. That now holds for the root's later work there too."}
        return {"note": f"Nothing was deleted: {plan.fs.not_found_error(place.spelled)}"}

    def take_secret(secret: Entry) -> bool:
        if not is_kept:
            raise Denied(
                f"'{show(place.spelled)}' holds a secret, which is denied, and is deleted only where undo can bring it "
                "back. Ask the user to delete it."
            )
        plan.rules = plan.fs.rules.without_secrets
        return True

    plan.remove(plan.fs.subtree(top, take_secret))
    return {}


def delete_items(call: Call, arguments: DeleteItems) -> Reply:
    def goals(given: str) -> list[Goal]:
        return [Goal(call.fs.parse(given), exists=False)]

    planner = partial(_plan_delete, call.root.changes.history is not None)
    return change_paths(call, arguments.paths, planner, goals=goals, permanent=arguments.permanent)


_DELETES = Behavior.model_construct(operations=("delete",), destructive=True, idempotent=True)
DELETE = tool("delete_items", "Delete", _DELETE, _DELETES, DeleteItems, delete_items)


class ChmodItems(Arguments):
    paths: Batch[str]
    mode: str

    @field_validator("mode")
    @classmethod
    def _octal(cls, mode: str) -> str:
        if not re.fullmatch("[0-7]{3,4}", mode):
            raise ValueError('use three octal digits, such as "644"')
        if int(mode, 8) & 0o6000:
            raise ValueError("setuid and setgid are refused; use the last three digits alone")
        return mode


def chmod_items(call: Call, arguments: ChmodItems) -> Reply:
    return set_attributes(call, arguments.paths, {"mode": int(arguments.mode, 8)}, {"mode": arguments.mode})


class ChownItems(Arguments):
    paths: Batch[str]
    uid: int = Field(ge=0, lt=_NO_CHANGE)
    gid: int = Field(ge=0, lt=_NO_CHANGE)


def chown_items(call: Call, arguments: ChownItems) -> Reply:
    owner = {"uid": arguments.uid, "gid": arguments.gid}
    return set_attributes(call, arguments.paths, owner, owner)


def set_attributes(call: Call, given: list[str], attributes: Item, shown: Item) -> Reply:
    def planner(path: str, plan: Plan) -> Item:
        place = plan.fs.locate(path, change=True)
        if not place.path:
            raise Denied("The root's own mode and owner cannot be changed. Name something in it.")
        plan.set(plan.fs.info(place).entry._replace(path=place.path), attributes)
        return shown

    return change_paths(call, given, planner, goals=lambda path: [Goal(call.fs.parse(path), attributes=attributes)])


CHMOD = tool(
    "chmod_items",
    "Set permissions",
    _CHMOD,
    SETS,
    ChmodItems,
    chmod_items,
    needs=lambda root: root.fs.capabilities.modes,
)
CHOWN = tool(
    "chown_items", "Set owners", _CHOWN, SETS, ChownItems, chown_items, needs=lambda root: root.fs.capabilities.owners
)
