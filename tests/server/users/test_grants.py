import dataclasses
import os
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.users import Team
from vfs_mcp.fs import paths
from vfs_mcp.server.instructions import instructions
from vfs_mcp.server.resources import Resources
from vfs_mcp.server.users.directory import folder_name

TREE = {"docs/a": "hit", "docs-old/b": "hit", "home/ann/c": "hit", "home/anna/d": "hit", "home/e": "hit", "f": "hit"}


def test_the_folders_above_a_grant_list_only_what_leads_to_it(box):
    box.fill(TREE)
    ann = Team(box).user("ann")
    assert ann.call("list_files", recursive=True).data == ["docs/", "docs/a", "home/", "home/ann/", "home/ann/c"]
    assert ann.call("list_files", path="home").data == ["home/ann/"]
    assert [hit["file"] for hit in ann.call("search_files", regex="hit").data] == ["docs/a", "home/ann/c"]
    totals = ann.call("stat_items", paths=[".", "home"], totals=True).items
    assert [item["stats"]["total_files"] for item in totals] == [2, 1]
    assert Resources(ann.dispatcher).complete("home/")["values"] == ["home/ann/"]


def test_a_first_write_makes_the_folders_above_and_nothing_else_changes_them(box):
    team = Team(box)
    ann = team.user("ann")
    assert not ann.write("home/ann/a", "A").is_error
    for tool in ("delete_items", "create_directories"):
        assert ann.call(tool, paths=["home", ".", "home/bo", "docs"]).codes == ["DENIED"] * 4
    assert ann.call("move_items", operations=[{"source": "home", "destination": "thread/ann/x"}]).codes == ["DENIED"]
    assert box.tree() == {"home/": b"", "home/ann/": b"", "home/ann/a": b"A"}


def test_a_file_with_the_name_of_a_folder_above_a_grant_is_denied(box):
    box.fill({"home": "secret"})
    ann = Team(box).user("ann")
    assert ann.call("list_files").data == []
    assert ann.call("read_content", paths=["home"]).codes == ann.call("stat_items", paths=["home"]).codes == ["DENIED"]
    assert ann.call("copy_items", operations=[{"source": "home", "destination": "thread/ann/x"}]).codes == ["DENIED"]
    with pytest.raises(PermissionError):
        Resources(ann.dispatcher).read("vfs:///home")


def test_a_caller_has_the_grants_of_every_entry_that_matches(memory):
    team = Team(
        memory,
        [
            {"users": ["ann"], "read": ["a"]},
            {"groups": ["staff"], "scopes": ["b"], "write": ["b"], "read": ["a/deeper"]},
        ],
    )
    assert [team.user("bo"), team.user("Ann"), team.user("staff", groups=["ann", "b"])] == [None] * 3
    assert team.user("bo", groups=["staff"], scopes=["b"]).dispatcher.grants.readable == {"a/deeper", "b", "thread/bo"}
    both = team.user("ann", groups=["staff"], scopes=["b"]).dispatcher.grants
    assert (both.readable, both.writable) == ({"a", "b", "thread/ann"}, {"b", "thread/ann"})


@pytest.mark.parametrize("who", [{"groups": ["hr"]}, {"users": ["ann"]}], ids=str)
def test_scopes_beside_users_or_groups_need_both(memory, who):
    team = Team(memory, [who | {"scopes": ["read", "all"], "read": ["payroll"]}])
    assert [team.user("bo", scopes=["read"]), team.user("ann", groups=["hr"])] == [None, None]
    assert team.user("ann", groups=["hr"], scopes=["read"]).dispatcher.grants.readable == {"payroll"}


def test_letter_case_is_exact(memory):
    memory.fill({"Docs/a": "", "home/Ann/b": ""})
    assert Team(memory).user("ann").call("read_content", paths=["Docs/a", "home/Ann/b"]).codes == ["DENIED"] * 2


def test_with_no_access_table_every_user_has_everything(memory):
    memory.fill(TREE)
    ann = Team(memory, None).user("ann")
    assert len(ann.call("search_files", regex="hit").data) == len(TREE)
    assert not ann.write("f", "").is_error and ann.dispatcher.thread == "thread/ann"


def test_the_roots_own_rules_and_policy_hold_on_top(memory):
    memory.options |= {"deny": ["*.pin", "payroll"], "protect": ["*.lock", "vault"], "deny_operation": ["delete"]}
    ann = Team(memory).user("ann")
    assert [ann.write(f"home/ann/{name}", "").codes for name in ("a.pin", "a.lock", ".git/a")] == [["DENIED"]] * 3
    assert "delete_items" not in ann.dispatcher.offers
    assert not {"payroll", "vault"} & set(instructions(ann.dispatcher).replace(".", " ").replace(",", " ").split())
    assert ann.write("payroll/a", "").text.replace("payroll", "other") == ann.write("other/a", "").text


@pytest.mark.parametrize("options", [{}, {"read_only": True}])
def test_a_user_with_nothing_to_write_has_only_tools_that_read_and_no_thread_folder(memory, options):
    memory.options |= options
    memory.fill({"thread/ann/a": ""})
    ann = Team(memory, [{"users": ["*"], "write" if options else "read": ["docs"]}]).user("ann").dispatcher
    assert ann.offers and all(offer.metadata.behavior.read_only for offer in ann.offers.values())
    assert Resources(ann).page(None) == {"resources": []}
    assert "read-only" in instructions(ann)


def test_a_tool_that_stands_in_for_another_shares_only_that_users_limit(memory):
    memory.options["metadata"] = {"tools": {"edit_file": {"extras": {"max_requests_per_minute": 1}}}}
    team = Team(memory)
    calls = [("ann", "edit_file"), ("ann", "apply_diff"), ("bo", "apply_diff"), ("bo", "edit_file")]
    assert [team.user(name).call(tool).codes == ["RATE_LIMITED"] for name, tool in calls] == [False, True] * 2


ODD_NAMES = [
    "..", ".", "../bo", "bo/", "bo/x", "bo%2Fx", "bo\\x", "*", "{user}", "a\nb", "a\0", ".git", "x.vfs-tmp", "Bo",
    "bo ", "auth0|1", "ann@example.com", "é", "e\u0301", "x" * 300, "x" * 301, "界" * 100,
]  # fmt: skip


def test_any_name_gives_one_folder_of_its_own(disk):
    disk.fill({"home/bo/secret": ""})
    team = Team(disk)
    for name in ODD_NAMES:
        user = team.user(name)
        (home,) = user.dispatcher.grants.writable - {user.dispatcher.thread}
        assert not user.write(f"{home}/mine", name).is_error, name
        assert user.call("list_files", path="home", recursive=True).data == [f"{home}/", f"{home}/mine"], name
    assert len(os.listdir(disk.dir / "home")) == len(ODD_NAMES) + 1
    assert disk.get("home/ann@example.com/mine") and disk.get("home/auth0|1/mine")


@given(st.lists(st.text("aAsßſ%2F5e./\\~ é\u0301", min_size=1, max_size=4), unique=True, min_size=20), st.booleans())
def test_no_two_users_share_a_name(users, folds):
    names = [folder_name(user, folds) for user in users]
    assert all(paths.parse(name) == name and "/" not in name for name in names)
    if folds:
        names = [unicodedata.normalize("NFC", name).casefold().rstrip(". ") for name in names]
    assert len(set(names)) == len(users)


def test_where_case_is_ignored_capitals_are_escaped(disk, monkeypatch):
    backend = disk.root.fs.backend
    monkeypatch.setattr(backend, "capabilities", dataclasses.replace(backend.capabilities, ignores_case=True))
    assert [Team(disk).user(name).dispatcher.thread for name in ("ann", "Ann")] == ["thread/ann", "thread/%41nn"]


def test_a_user_cannot_be_given_everyones_thread_folders_by_their_name(memory):
    user = Team(memory, [{"users": ["*"], "write": ["{user}"]}]).user("thread")
    assert user.dispatcher.grants.writable == {"%74hread", "thread/thread"}


@pytest.mark.parametrize(
    ("folders", "name", "expected"),
    [
        (["home/{user}", "home/admins/{user}"], "admins", {"home/%61dmins", "home/admins/admins", "thread/admins"}),
        (["{user}/inbox"], "thread", {"%74hread/inbox", "thread/thread"}),
    ],
)
def test_a_user_cannot_be_given_a_parent_of_personal_folders_by_their_name(memory, folders, name, expected):
    assert Team(memory, [{"users": ["*"], "write": folders}]).user(name).dispatcher.grants.writable == expected


def test_a_refused_write_names_only_folders_that_can_be_written(memory):
    refusal = Team(memory).user("ann").write("elsewhere/a", "").text
    assert "you may change: home/ann/, thread/ann/." in refusal and "docs" not in refusal
