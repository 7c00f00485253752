"""Users share the history, the caches and the layers. None of those may show one user what only another may see."""

import gzip
import json

import httpx2
import pytest

from support.users import Team
from vfs_mcp import VfsError, open_root
from vfs_mcp.server.instructions import instructions

SHARED = [{"users": ["*"], "write": ["shared", "home/{user}"]}, {"users": ["boss"], "write": ["."]}]
MARK = "c4n4ry"


@pytest.fixture
def mounted(disk):
    disk.fill({"docs/a": "", "team/": "", f"{MARK}/b": ""})
    mounts = {name: disk.dir / name for name in ("team", MARK)} | {f"{MARK}-down": disk.home / "missing"}
    with open_root(mounts | {"docs": {"root": disk.dir / "docs", "read_only": True}}, no_history=True) as disk.root:
        yield disk


def test_a_mount_that_is_not_granted_is_named_nowhere(mounted):
    ann = Team(mounted, [{"users": ["*"], "read": ["docs"], "write": ["team/home/{user}"]}]).user("ann")
    assert not ann.write("team/thread/ann/a", "").is_error
    listing = ann.call("list_files", recursive=True)
    assert "docs/a" in listing.data and not listing.notes
    tools = ann.dispatcher.listing
    assert set(tools[0]["_meta"]["arcade"]["metadata"]["extras"]["mounts"]) == {"docs", "team"}
    assert MARK not in json.dumps(
        [tools, instructions(ann.dispatcher), listing.texts, ann.write("nowhere/a", "").texts]
    )
    assert MARK in json.dumps(mounted.dispatcher.listing)


def test_leave_to_write_in_a_read_only_mount_gives_only_reading(mounted):
    ann = Team(mounted, [{"users": ["*"], "write": ["docs"]}]).user("ann")
    assert "write_content" not in ann.dispatcher.offers and ann.call("list_files").data == ["docs/"]


def test_a_grant_in_no_mount_is_refused(mounted):
    with pytest.raises(VfsError, match=r"'home/\{user\}' is in no mount"):
        Team(mounted)


def test_users_share_a_draft_and_see_only_their_part_of_it(disk):
    disk.options["draft"] = "work"
    disk.fill({"home/bo/old": MARK, "shared/a": "A"})
    team = Team(disk, SHARED)
    ann, bo = team.user("ann"), team.user("bo")
    bo.write(f"home/bo/{MARK}", MARK)
    bo.call("delete_items", paths=["home/bo/old"])
    bo.write("shared/a", "B")
    ann.write("home/ann/a", "A")
    assert ann.call("list_files", recursive=True).data == ["home/", "home/ann/", "home/ann/a", "shared/", "shared/a"]
    assert ann.call("read_content", paths=["shared/a"]).items[0]["content"] == "B"
    assert ann.call("read_content", paths=[f"home/bo/{MARK}", "home/bo/old"]).codes == ["DENIED"] * 2
    assert ann.call("search_files", regex=MARK).data == []
    assert [change["paths"] for change in ann.call("list_changes").data] == [["home/ann/a"], ["shared/a"]]
    assert not ann.call("undo_changes").is_error and ann.call("undo_changes").is_error
    assert disk.tree() == {
        "home/": b"",
        "home/bo/": b"",
        "home/bo/old": MARK.encode(),
        "shared/": b"",
        "shared/a": b"A",
    }


@pytest.mark.parametrize("restart", [False, True])
def test_what_one_user_has_searched_is_not_served_to_another(box, restart):
    box.options["cache"] = box.home / "cache"
    for user, text in (("bo", f"hit {MARK}"), ("ann", "hit public")):  # the same names and sizes
        box.fill({f"home/{user}/a.txt": text, f"home/{user}/a.gz": gzip.compress(text.encode(), mtime=0)})
    team = Team(box, SHARED)
    for _ in range(2):
        assert team.user("bo").call("search_files", regex="hit", extract=True).text.count(MARK) >= 2
    if restart:
        box.restart()
        team = Team(box, SHARED)
    found = team.user("ann").call("search_files", regex="hit", extract=True)
    assert [hit["file"] for hit in found.data] == ["home/ann/a.gz", "home/ann/a.txt"] and MARK not in found.text
    assert team.user("ann").call("search_files", regex="hit").notes["skipped"] == {"compressed": 1}
    assert team.user("ann").call("search_files", regex="hit", path="home/bo/a.gz").codes == ["DENIED"]


def test_a_cursor_carries_no_rights(memory):
    memory.options["max_output"] = 500
    memory.fill({f"home/bo/{MARK}{number}": f"{MARK}\n" * 200 for number in range(60)})
    team = Team(memory, SHARED)
    calls = {
        "list_files": {"recursive": True},
        "search_files": {"regex": "."},
        "read_content": {"paths": [f"home/bo/{MARK}0"]},
    }
    for tool, arguments in calls.items():
        cursor = team.user("bo").call(tool, **arguments).cursor
        assert cursor and MARK not in team.user("ann").call(tool, **arguments, cursor=cursor).text.replace(
            f"{MARK}0", ""
        )


def test_a_download_link_is_made_only_for_the_callers_own_hand_over(minio):
    minio.options["download_links"] = 60
    minio.fill({"home/bo/secret": MARK})
    team = Team(minio, SHARED)
    ann, bo = team.user("ann"), team.user("bo")
    assert "thread/bo/a" in bo.write("thread/bo/a", MARK).items[0]["url"]
    url = ann.write("thread/ann/a", "public").items[0]["url"]
    with httpx2.Client(trust_env=False) as http:
        assert (http.get(url).text, http.get(url.replace("/ann/", "/bo/")).status_code) == ("public", 403)
    taken = ann.call("copy_items", operations=[{"source": "home/bo/secret", "destination": "thread/ann/b"}])
    others = [taken, ann.write("thread/bo/a", ""), ann.call("list_changes"), team.user("boss").write("thread/bo/b", "")]
    assert "Signature" not in json.dumps([answer.blocks for answer in others]) and "Signature" in url
