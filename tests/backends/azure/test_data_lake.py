"""A Data Lake account, which is a mock in front of Azurite, and blocks that another program left on Azurite itself."""

import base64

import pytest

from support.clouds import azure_error, connection_string, with_header
from support.services import DataLake
from vfs_mcp_backends.buckets.backend import PART_BYTES

pytestmark = pytest.mark.slow


@pytest.fixture
def lake(azure):
    azure.proxy.usually = DataLake(azure)
    return azure.proxy.usually


def fill(lake, files):
    for path in files:
        lake.add_folders_above(f"project/{path}")
    lake.box.fill(files)


def test_skipping_a_folder_drops_nothing_beside_it(azure, lake):
    kept = ["build-tools/a", "build.gradle", "z"]
    fill(lake, dict.fromkeys([*kept, *(f"build/{n}" for n in range(7))], "hit") | {".gitignore": "build/"})
    assert [hit["file"] for hit in azure.call("search_files", regex="hit").data] == kept
    assert azure.call("list_files").data == [".gitignore", "build-tools/", "build.gradle", "build/", "z"]


def test_folders_are_made_moved_deleted_and_brought_back(azure, lake):
    fill(lake, {"d/e/f": "x", "d.txt": "y"})
    before = azure.keys()
    assert not azure.call("create_directories", paths=["d/empty"]).is_error
    assert not azure.move("d", "m").is_error
    assert azure.keys() == ["d.txt", "m", "m/e", "m/e/f", "m/empty"]
    assert not azure.call("delete_items", paths=["m"]).is_error and azure.keys() == ["d.txt"]
    for _ in range(3):
        assert not azure.call("undo_changes").is_error
    assert azure.keys() == before


def test_a_flat_account_that_will_not_say_so_works_too(azure):
    def refuse(request, forward):
        is_asked = request.query.get("restype") == "account"
        return azure_error(403, "AuthorizationFailure")(request, forward) if is_asked else forward(request)

    azure.fill({"d/": "", "d/e/f": "x", "d/empty/": ""})
    azure.proxy.usually = refuse
    assert not azure.move("d", "m").is_error
    assert azure.call("list_files", recursive=True).data == ["m/", "m/e/", "m/e/f", "m/empty/"]
    assert not azure.call("delete_items", paths=["m"]).is_error and azure.keys() == []


def test_no_write_opens_a_file_to_more_people(azure, lake):
    fill(lake, {"private": "x", "usual": "x", "team/usual": "x"})
    team = "user::rw-,group::r--,group:1234:r--,mask::r--,other::---"
    lake.acls["project/private"] = "user::rw-,group::---,other::---"
    lake.acls["project/team/usual"] = team
    lake.acls["project/team"] = team + "," + ",".join(f"default:{entry}" for entry in team.split(","))
    before = azure.tree()
    for answer in (azure.edit("private", "x", "y"), azure.move("private", "p"), azure.copy("usual", "team/new")):
        assert answer.codes == ["DENIED"] and "narrower access list" in answer.text
    assert azure.tree() == before
    assert not azure.edit("team/usual", "x", "y").is_error and not azure.move("team/usual", "out").is_error


@pytest.mark.parametrize("name", ["7", "block-000001", b"\xff\xfe\x00\x01"])
def test_a_large_upload_fits_in_with_blocks_that_another_program_left(azure, name):
    azure.options["storage_options"] = {"connection_string": connection_string(azure.endpoint)}
    azure.fill({"big": "old"})
    azure.blob("big").stage_block(name, b"left behind")
    text = base64.b64encode(bytes(range(256))).decode() * (PART_BYTES // 300)
    assert not azure.write("big", text).is_error and azure.get("big") == text.encode()


def test_a_moved_blob_stays_in_its_encryption_scope(azure):
    azure.fill({"a": "x"})
    azure.proxy.inject(lambda request, send: with_header(send(request), "x-ms-encryption-scope", "own"), key="/a")
    assert not azure.move("a", "b").is_error and azure.tree() == {"b": b"x"}
    (write,) = [request for request in azure.proxy.requests if request.method == "PUT"]
    assert write.headers["x-ms-encryption-scope"] == "own"
