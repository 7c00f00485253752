"""What the tools see of a tree of mounts, and what they may change in it."""

import inspect
import os

import pytest

from support.box import Box
from vfs_mcp import Backend
from vfs_mcp.fs.backend import Scan
from vfs_mcp.layers.forwarding import JoinedScan
from vfs_mcp.layers.mounts.backend import Mounts, MountsScan, OneMountScan
from vfs_mcp.server.instructions import instructions
from vfs_mcp_backends.local.scan import LocalScan

# Locks are the stores' own, and `Archives` lies above.
NOT_DISPATCHED = {"lock_descriptor", "as_folder", "check_change"}


def methods(kind):
    return {name for name, one in vars(kind).items() if inspect.isfunction(one) and name[0] != "_"}


def test_every_method_of_a_backend_and_of_a_scan_is_passed_down():
    assert methods(Backend) - methods(Mounts) <= NOT_DISPATCHED | {"new_attributes", "was_written_with"}
    # These scans rename every path, so they can never step aside for a walk.
    assert methods(Scan) - {"only_beneath"} == methods(OneMountScan) <= methods(MountsScan) | methods(JoinedScan)


@pytest.mark.unix("dir_fd")
def test_a_search_uses_each_stores_own_scan(two, monkeypatch):
    two.fill({"app/a": "x", "lib/b": "x"})
    read, real = [], LocalScan.read_many
    monkeypatch.setattr(LocalScan, "read_many", lambda scan, files, most: read.extend(files) or real(scan, files, most))
    assert [hit["file"] for hit in two.call("search_files", regex="x").data] == ["app/a", "lib/b"]
    assert [entry.path for entry in read] == ["a", "b"]


def test_pages_of_a_listing_and_a_search_cross_mounts_in_path_order(mounted, bucket, tmp_path):
    tree = mounted(**{"a": "disk", "a-b": bucket, "é": Box(tmp_path), "a.c": "disk"})
    files = [f"{name}/{folder}/file-{n:02}" for name in tree.boxes for folder in ("d", "d-") for n in range(12)]
    tree.fill(dict.fromkeys(files, "hit\n"))
    tree.options["max_output"] = 600
    pages = tree.pages("list_files", recursive=True)
    assert len(pages) > 2 and [path for page in pages for path in page.data] == sorted(tree.tree(), key=str.encode)
    hits = [hit["file"] for page in tree.pages("search_files", regex="hit") for hit in page.data]
    assert hits == sorted(files, key=str.encode)


def test_a_listing_shows_what_another_program_has_changed(two):
    two.fill({"app/a": ""})
    for name in "bcd":
        assert f"app/{name}" not in two.call("list_files", recursive=True).data
        two.fill({f"app/{name}": ""})
        assert f"app/{name}" in two.call("list_files", recursive=True).data


def test_ignore_rules_stay_within_their_mount(two):
    two.fill(
        {"app/.gitignore": "/out\n*.log\n", "app/out/f": "x", "app/a.log": "x", "lib/out/f": "x", "lib/a.log": "x"}
    )
    assert [hit["file"] for hit in two.call("search_files", regex="^x").data] == ["lib/a.log", "lib/out/f"]


def test_compare_and_patch_span_stores(mounted, bucket):
    tree = mounted(app="disk", lake=bucket)
    tree.fill({"app/a": "one\n", "app/same": "s", "lake/a": "two\n", "lake/same": "s"})
    before = tree.tree()
    assert "same" not in (text := tree.call("compare_items", old="app", new="lake").text) and "changed" in text
    patch = "--- a/app/a\n+++ b/app/a\n@@ -1 +1 @@\n-one\n+1\n--- a/lake/a\n+++ b/lake/a\n@@ -1 +1 @@\n-two\n+2\n"
    assert not tree.call("apply_patch", patch=patch).is_error
    assert (tree.get("app/a"), tree.get("lake/a")) == (b"1\n", b"2\n")
    assert not tree.call("undo_changes").is_error and tree.tree() == before


def chmod_where_offered(box, path):
    return [box.call("chmod_items", paths=[path], mode="700")] if "chmod_items" in box.dispatcher.offers else []


def test_the_top_and_the_mounts_own_folders_cannot_change(two):
    two.fill({"app/f": "x", "lib/d/": ""})
    before, mode = two.tree(), two.boxes["app"].dir.stat().st_mode
    for answer in (
        two.write("top.txt", "x"),
        two.write("new/f", "x"),
        two.call("create_directories", paths=["new"]),
        two.call("delete_items", paths=["app"]),
        two.call("delete_items", paths=["."]),
        *chmod_where_offered(two, "app"),
        two.move("app", "other"),
        two.move("app", "lib/app"),
        two.move("app/f", "f"),
        two.copy("app", "copy"),
    ):
        assert answer.codes == ["DENIED"], answer
    assert two.write("app", "x").is_error and two.move("app/f", "lib", overwrite=True).is_error
    assert two.tree() == before and two.boxes["app"].dir.stat().st_mode == mode


def test_a_mounts_folder_can_be_copied_and_filled(two):
    two.fill({"app/f": "x"})
    assert not two.copy("app", "lib/app").is_error and not two.copy("app", "lib", overwrite=True).is_error
    assert two.boxes["lib"].tree() == {"app/": b"", "app/f": b"x", "f": b"x"}


def test_a_read_only_mount_is_denied_to_every_change(two):
    two.fill({"app/f": "old", "lib/f": "old"})
    two.extra["lib"] = {"read_only": True, "unprotect": ["*"]}
    for answer in (
        two.write("lib/f", "x"),
        two.edit("lib/f", "old", "new"),
        two.move("lib/f", "app/g"),
        two.copy("app/f", "lib/g"),
        two.call("delete_items", paths=["lib/f"]),
        *chmod_where_offered(two, "lib/f"),
    ):
        assert answer.codes == ["DENIED"] and "read-only" in answer.text, answer
    replaced = two.call("replace_content", paths=["."], operations=[{"search": "old", "replace": "new"}])
    assert "DENIED" in replaced.codes and two.get("app/f") == b"old"
    with pytest.raises(PermissionError):
        two.root.fs.backend.write("lib/g", [b""], replaces=None, attributes={}, tag="t")
    assert two.boxes["lib"].tree() == {"f": b"old"}


def test_with_only_read_only_mounts_no_tool_changes_anything(two):
    two.extra = {"app": {"read_only": True}, "lib": {"read_only": True}}
    assert not two.dispatcher.may_change


def test_a_link_into_another_mount_is_outside_and_errors_name_the_whole_path(two):
    two.fill({"lib/f": "secret", "app/g": "own"})
    app, lib = two.boxes["app"].dir, two.boxes["lib"].dir
    for name, target in {
        "absolute": lib / "f",
        "relative": os.path.relpath(lib / "f", app),
        "virtual": "../lib/f",
    }.items():
        (app / name).symlink_to(target)
        answer = two.call("read_content", paths=[f"app/{name}"])
        assert answer.codes == ["OUTSIDE_ROOT"] and f"'app/{name}'" in answer.data[0]["error"]
    (app / "own").symlink_to(app / "g")
    assert two.call("read_content", paths=["app/own"]).data[0]["content"] == "own"


def test_absolute_paths_and_urls_inside_a_mount_are_accepted(mounted, bucket, tmp_path):
    tree = mounted(app="disk", lake=bucket, one=Box(tmp_path), other=Box(tmp_path))
    tree.fill({"app/f": "A", "lake/f": "L", "one/f": "1"})
    app = tree.boxes["app"].url
    answer = tree.call("read_content", paths=[f"{app}/f", f"file://{app}/f", "vfs:///app/f", f"{bucket.url}/f"])
    assert [(item["path"], item["content"]) for item in answer.data] == [("app/f", "A")] * 3 + [("lake/f", "L")]
    assert tree.call("list_files", path=app).data == ["app/f"]
    for path in (f"{app}/../lake/f", f"{app}-old/secret.txt", f"{bucket.url}-old/secret.txt", "memory://f", "/app/f"):
        assert tree.call("read_content", paths=[path]).codes == ["OUTSIDE_ROOT"], path


def test_a_mounts_rules_start_at_it_and_those_for_the_whole_add_to_them(two):
    names = ("private/f", "d/private/f", "x.key", "top", "host", "own", ".git/HEAD", "a.lock")
    two.fill({f"{mount}/{name}": "x" for mount in two.boxes for name in names})
    app, lib = two.boxes["app"].url, two.boxes["lib"].url
    two.extra["app"] = {"deny": ["/private", f"{app}/own", "!x.key"], "unprotect": [".git"], "protect": ["*.lock"]}
    two.options["deny"] = ["*.key", "lib/top", f"{lib}/host", "!app/private"]
    files = {f"{mount}/{name}" for mount in two.boxes for name in names}
    denied = {"app/private/f", "app/own", "app/x.key", "lib/x.key", "lib/top", "lib/host"}
    assert files - set(two.call("list_files", recursive=True, include_ignored=True).data) == denied
    assert {path for path in files if two.write(path, "y").codes == ["DENIED"]} == denied | {
        "lib/.git/HEAD",
        "app/a.lock",
    }
    assert str(two.home.parent) not in instructions(two.dispatcher)


def test_the_state_folder_is_denied_in_any_mount(two):
    two.options["history"] = two.boxes["lib"].dir / "state"
    assert not two.write("app/f", "x").is_error
    assert two.call("list_files", recursive=True).data == ["app/", "app/f", "lib/"]


def test_a_mount_that_is_away_is_unavailable_and_the_rest_is_served(two, caplog):
    two.fill({"app/f": "hit"})
    two.extra["lib"] = {"root": str(two.home / "unplugged")}
    for answer in (
        two.call("list_files", path="lib"),
        two.call("read_content", paths=["lib/f"]),
        two.call("stat_items", paths=["lib"]),
        two.call("search_files", regex="x", path="lib"),
        two.call("delete_items", paths=["lib/f"]),
        two.write("lib/f", "x"),
        two.move("app/f", "lib/f"),
    ):
        assert answer.codes == ["UNAVAILABLE"] and "unplugged" not in answer.text, answer
    found = two.call("search_files", regex="hit")
    assert [hit["file"] for hit in found.data] == ["app/f"] and found.notes["unreadable"] == ["lib"]
    assert [item["path"] for item in two.call("list_files", include_stats=True).data] == ["app/", "lib/"]
    assert "'lib' cannot be reached" in caplog.text and "lib/ is UNAVAILABLE" in instructions(two.dispatcher)
    assert not (two.home / "unplugged").exists()


def test_the_instructions_say_what_each_mount_is(mounted, bucket):
    tree = mounted(docs=bucket, app="disk", hidden="disk")
    tree.extra["docs"] = {"read_only": True, "deny": ["private/"]}
    tree.options["deny"] = ["/hidden"]
    lines = instructions(tree.dispatcher).splitlines()
    assert [line for line in lines if line.startswith("- ")] == [
        f"- docs/ (read-only) is {bucket.url}, in an S3 bucket. Denied in it: private/.",
        "- app/ (writable) is the folder 'project' on disk.",
    ]
    assert "Files that you put in app/thread/ are handed to the user." in lines


@pytest.mark.parametrize(("given", "thread"), [("out", "app/out"), ("lib/out", "lib/out")])
def test_a_thread_folder_that_names_no_mount_lies_in_the_first_writable_one(two, given, thread):
    two.options["thread_dir"] = given
    assert two.write(f"{thread}/f", "x").items[0]["uri"] == f"vfs:///{thread}/f"


def test_metadata_is_merged_over_what_a_tool_can_touch(mounted, bucket):
    tree = mounted(app="disk", docs=bucket)
    tree.extra["docs"] = {
        "read_only": True,
        "metadata": {"extras": {"class": "internal", "max_requests_per_minute": 9}},
    }
    read, write = (tree.dispatcher.offers[name].metadata for name in ("read_content", "write_content"))
    app = {"backend": "file", "open_world": False, "read_only": False}
    docs = {"backend": "s3", "open_world": True, "read_only": True, "class": "internal", "max_requests_per_minute": 9}
    assert read.extras == {"backend": "mounts", "mounts": {"app": app, "docs": docs}, "max_requests_per_minute": 9}
    assert read.behavior.open_world and read.classification.service_domains == ("cloud_storage",)
    assert write.extras == {"backend": "mounts", "mounts": {"app": app}}
    assert not write.behavior.open_world and write.classification is None
