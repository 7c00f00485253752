"""A user with one folder, and marked secrets everywhere else: every way there, crossed with every way to ask.

The calls come from the tools' schemas, so a new tool or argument joins by itself.
"""

import json
import os
from contextlib import suppress

import pytest

from support.escapes import CLIMBS, LAST_NAMES, LAYOUTS
from support.slots import SLOTS, TEXT, variants
from support.users import LocalUser, Team
from vfs_mcp import VfsError
from vfs_mcp.server.instructions import instructions
from vfs_mcp.server.resources import Resources
from vfs_mcp.tools import BUILT_IN

# The table of escapes leads from "project" to "project-old". Here those are two users, in the root's folder "home".
MINE, THEIRS = "home/project", "home/project-old"
ACCESS = [{"users": ["*"], "write": ["home/{user}"]}]
MARK = "c4n4ry"
SECRETS = {
    path: f"def marker_{MARK}(): pass\n"
    for folder in ("", "home/", f"{THEIRS}/", "thread/", "thread/project-old/", f"{MARK}/")
    for path in (f"{folder}secret.txt", f"{folder}{MARK}.py")
}
OWN = {f"{MINE}/a.txt": TEXT, f"{MINE}/d/b.txt": TEXT}
OTHER_PATHS = dict.fromkeys(("source", "old", "new", "path", "paths"), f"{MINE}/a.txt") | {"destination": f"{MINE}/new"}


class Visitor:
    """The user "project". It checks every answer for the mark."""

    def __init__(self, box):
        box.fill(OWN)
        LocalUser(box.dispatcher).call("write_content", items=[{"path": p, "content": c} for p, c in SECRETS.items()])
        self.box, self.user = box, Team(box, ACCESS).user("project")
        self.resources = Resources(self.user.dispatcher)
        self.slots = [slot for slot in SLOTS if slot.tool in self.user.dispatcher.offers]
        self.before = self.others_files()

    def spelled(self, text):
        root = f"{self.box.url}/{MINE}" if self.box.kind != "memory" else f"/{MINE}"
        return text.format(root=root, outside=f"{root}-old")

    def others_files(self):
        tree = self.box.tree()
        assert not any(MARK in repr(item) for item in tree.items() if item[0].startswith(f"{MINE}/"))
        others = {path: data for path, data in tree.items() if not path.startswith(f"{MINE}/")}
        if self.box.kind == "disk":
            return {path: (data, (self.box.dir / path).lstat().st_ctime_ns) for path, data in others.items()}
        return others

    def call(self, tool, arguments):
        answer = self.user.call(tool, **arguments)
        assert MARK not in json.dumps(answer.blocks), (tool, arguments)
        return answer

    def ask_every_way(self, path):
        """All must be refused."""
        for slot in self.slots:
            answer = self.call(slot.tool, slot.arguments(path, **OTHER_PATHS))
            assert answer.is_error, (slot, path, answer)
        for ask in (self.resources.read, self.resources.locate):  # A subscription begins with `locate`.
            with pytest.raises(VfsError) as caught:
                ask(path if path.startswith("vfs:") else f"vfs:///{path}")
            assert MARK not in str(caught.value)
        for typed in (path, f"{path}/"):
            assert MARK not in str(self.resources.complete(typed)), typed


def test_the_tables_calls_work_in_the_users_own_folder(disk):
    visitor = Visitor(disk)
    for number, slot in enumerate(slot for slot in visitor.slots if slot.name != "expectedContentHashes"):
        disk.fill(OWN)
        path = f"{MINE}/{number}.txt"
        if slot.tool != "create_directories" and slot.name not in ("added", "moved to"):
            visitor.user.write(path, TEXT)
        others = OTHER_PATHS | {"destination": f"{MINE}/new{number}"}
        arguments = slot.arguments(path, **others, uid=os.getuid(), gid=os.getgid())
        assert not visitor.call(slot.tool, arguments).is_error, slot


def test_every_tool_is_in_the_table():
    assert {tool.name for tool in BUILT_IN} - {"request_review"} == {slot.tool for slot in SLOTS} | {
        "query_tables"
    }  # Its paths are in SQL.


def test_naming_or_climbing_to_another_folder(box):
    visitor = Visitor(box)
    climbs = [climb if "{" in climb or ":" in climb or climb[0] in "/\\" else f"{MINE}/{climb}" for climb in CLIMBS]
    for folder in [*climbs, THEIRS, "home/PROJECT", "home", ".", "thread/project-old", f"vfs:///{MINE}/%2e%2e"]:
        for rest in ("secret.txt", "secret.tx", "secret.txt:1-2", "new/deeper.txt")[: 1 if box.kind == "s3" else 4]:
            visitor.ask_every_way(f"{visitor.spelled(folder)}/{rest}")
    assert visitor.others_files() == visitor.before


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_link_on_the_way_to_another_folder(disk, layout):
    visitor, (links, folder) = Visitor(disk), LAYOUTS[layout]
    for name, target in links.items():
        (disk.dir / MINE / name).symlink_to(visitor.spelled(target))
    before = visitor.others_files()
    for rest in ("secret.txt", "secret.tx", "new/deeper.txt"):
        visitor.ask_every_way(f"{MINE}/{visitor.spelled(folder)}/{rest}")
    assert visitor.others_files() == before


@pytest.mark.parametrize("kind", ["disk", "memory"])
def test_every_form_of_every_call_on_what_the_user_may_see(request, kind):
    box = request.getfixturevalue(kind)
    visitor = Visitor(box)
    for slot in sorted(visitor.slots, key=lambda slot: slot.changes):
        for path in (".", "home", "thread", "hom", "home/projec", MINE, *(f"{MINE}/{name}" for name in LAST_NAMES)):
            box.fill(OWN)
            for name, target in LAST_NAMES.items() if kind == "disk" else ():
                with suppress(FileExistsError):
                    (box.dir / MINE / name).symlink_to(target)
            others = OTHER_PATHS | {"old": MINE, "new": MINE, "uid": os.getuid(), "gid": os.getgid()}
            for variant in variants(slot.tool):
                answer = visitor.call(slot.tool, slot.arguments(path, **others | variant))
                assert "secret.txt" not in answer.text and "project-old" not in answer.text, (slot, path, variant)
    seen = [instructions(visitor.user.dispatcher), visitor.user.dispatcher.listing, visitor.resources.page(None)]
    assert MARK not in str(seen + [visitor.resources.complete(typed) for typed in ("", "home/", "c", "thread/")])
    assert {path: data for path, data in box.tree().items() if path in SECRETS} == {
        path: text.encode() for path, text in SECRETS.items()
    }
    assert visitor.others_files().keys() == visitor.before.keys()


def test_answers_are_the_same_whatever_lies_outside_the_grant(memory):
    """This also catches a count, a hint or a cursor, which holds no mark."""
    memory.fill(OWN | {".gitignore": "*.log\n"})
    user = Team(memory, ACCESS).user("project")
    paths = (".", "home", "hom", "secret.txt", "secret.tx", THEIRS, f"{THEIRS}/secret.txt", "thread/project-old")

    def answers():
        return {
            (str(slot), path, str(variant)): user.call(slot.tool, **slot.arguments(path, **others | variant)).texts
            for slot in SLOTS
            if slot.tool in user.dispatcher.offers and user.dispatcher.offers[slot.tool].metadata.behavior.read_only
            for path in paths
            for variant in variants(slot.tool)
        }

    others = OTHER_PATHS | {"old": MINE, "new": MINE, "include_ignored": False}
    memory.fill({"thread/": ""})
    before = answers()
    unsearched = {"home/a.log": "", "home/a.pdf": "%PDF-", "a.gz": "", "home/node_modules/a": "", "a.bin": "\0"}
    memory.call(
        "write_content", items=[{"path": path, "content": text} for path, text in (SECRETS | unsearched).items()]
    )
    assert {key: texts for key, texts in answers().items() if texts != before[key]} == {}
