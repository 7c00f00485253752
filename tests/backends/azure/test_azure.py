"""Azure Blob Storage, on Azurite."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from support import proxy as faults
from support.clouds import ACCOUNT, ACCOUNT_KEY, azure_error, connection_string
from support.wire import StdioClient, server_env
from vfs_mcp import open_root
from vfs_mcp.errors import Unavailable
from vfs_mcp_backends.buckets.backend import PART_BYTES

pytestmark = pytest.mark.slow
FOLDER = {"hdi_isfolder": "true"}
SETTINGS = {
    "content_type": "text/x-page",
    "cache_control": "max-age=60",
    "content_disposition": "inline",
    "content_language": "de",
}


def properties(azure, path):
    found = azure.blob(path).get_blob_properties()
    metadata = {name: value for name, value in found.metadata.items() if name != "vfs_mcp_writes"}
    settings = {name: found.content_settings[name] for name in SETTINGS}
    return settings, metadata, azure.blob(path).get_blob_tags(), found.blob_tier


def test_properties_are_kept_through_edit_copy_move_and_undo(azure):
    from azure.storage.blob import ContentSettings, StandardBlobTier

    # Not through the proxy, which would change the letter case of the metadata's names.
    azure.options["storage_options"] = {"connection_string": connection_string(azure.endpoint)}
    kept = SETTINGS, {"Owner": "web"}, {"team": "a b"}, "Cool"
    more = {"metadata": kept[1], "tags": kept[2], "standard_blob_tier": StandardBlobTier.COOL}
    azure.upload("project/page", b"old", content_settings=ContentSettings(**SETTINGS), **more)
    azure.fill({"plain": "x"})
    steps = [
        (lambda: azure.edit("page", "old", "new"), "page"),
        (lambda: azure.write("page", "x" * (PART_BYTES + 1)), "page"),
        (lambda: azure.call("undo_changes"), "page"),
        (lambda: azure.copy("page", "copy"), "copy"),
        (lambda: azure.move("copy", "d/moved"), "d/moved"),
        (lambda: azure.move("plain", "page", overwrite=True) and azure.call("undo_changes"), "page"),
        (lambda: azure.call("delete_items", paths=["d"]) and azure.call("undo_changes"), "d/moved"),
    ]
    for step, path in steps:
        assert not step().is_error
        assert properties(azure, path) == kept
    assert azure.get("page") == azure.get("d/moved") == b"new"


def test_a_thousand_appends_from_four_servers_all_land_once(azure, tmp_path):
    """Each server has a state folder of its own, so they share no lock."""

    def append(number):
        env = server_env(tmp_path / str(number))
        env["AZURE_STORAGE_CONNECTION_STRING"] = connection_string(azure.endpoint)
        server = StdioClient([azure.url, "--no-history"], env, tmp_path)
        try:
            for line in (f"{number}-{n}\n" for n in range(250)):
                answer = server.call("write_content", items=[{"path": "log", "content": line, "append": True}])
                assert not answer.is_error, answer.text
        finally:
            server.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(4)))
    lines = azure.get("log").decode().splitlines()
    assert sorted(lines) == sorted(f"{number}-{n}" for number in range(4) for n in range(250))


@pytest.mark.parametrize("flag", ["hdi_isfolder", "Hdi_isfolder", "is_directory"])
def test_a_folder_that_is_kept_by_a_blob_of_its_name(azure, flag):
    for folder in ("empty", "full"):
        azure.upload(f"project/{folder}", b"", metadata={flag: "true"})
    azure.fill({"full/a": "x", "full.txt": "y"})
    assert azure.call("list_files", recursive=True).data == ["empty/", "full.txt", "full/", "full/a"]
    assert azure.call("read_content", paths=["empty"]).is_error and azure.write("empty", "x").is_error
    assert not azure.move("full", "moved").is_error and not azure.call("delete_items", paths=["empty"]).is_error
    assert azure.call("list_files", recursive=True).data == ["full.txt", "moved/", "moved/a"]
    assert not {"empty", "full"} & set(azure.keys())


def test_a_data_lake_account_gets_real_folders(azure):
    """Azurite has no such accounts, so only the answer that names the kind of account is imitated."""

    def data_lake(request, forward):
        if request.query.get("restype") != "account":
            return forward(request)
        return faults.response(200, b"").replace(b"\r\n", b"\r\nx-ms-is-hns-enabled: true\r\n", 1)

    azure.proxy.inject(data_lake)
    assert not azure.call("create_directories", paths=["d"]).is_error
    assert azure.keys() == ["d"] and azure.blob("d").get_blob_properties().metadata == FOLDER
    assert not azure.write("d/a", "x").is_error and not azure.move("d", "e").is_error
    assert azure.call("list_files", recursive=True).data == ["e/", "e/a"]
    assert not azure.call("delete_items", paths=["e"]).is_error and azure.keys() == []


def test_a_listing_is_whole_where_azure_takes_no_start(azure):
    def refuse_start(request, forward):
        refuse = azure_error(400, "InvalidQueryParameterValue")
        return refuse(request, forward) if "startFrom" in request.query else forward(request)

    names = [f"{n:02}{'x' * 60}" for n in range(20)]
    azure.fill(dict.fromkeys(names, ""))
    azure.options["max_output"] = 500
    azure.proxy.inject(refuse_start)
    assert [name for page in azure.pages("list_files") for name in page.data] == names
    assert sum("startFrom" in request.query for request in azure.proxy.requests) == 1


@pytest.mark.parametrize("name", ["a.", "d./a"])
def test_a_name_that_azure_would_read_as_another_is_refused(azure, name):
    answer = azure.write(name, "x")
    assert answer.codes == ["INVALID_ARGUMENT"] and "cannot end in a dot" in answer.text and azure.keys() == []


def test_such_a_blob_is_named_in_a_walk(azure):
    azure.fill({"a.": "x", "b": "x"})
    answer = azure.call("list_files")
    assert (answer.data, answer.notes["unreadable"]) == (["b"], ["a."])


def test_what_holds_a_blob_is_named_and_nothing_is_lost(azure):
    azure.fill({"leased": "x", "snapped": "x", "archived": "x"})
    lease = azure.blob("leased").acquire_lease()
    azure.blob("snapped").create_snapshot()
    azure.blob("archived").set_standard_blob_tier("Archive")
    azure.blob("appended").create_append_blob()
    assert "lease" in azure.write("leased", "y").text
    assert "snapshots" in azure.call("delete_items", paths=["snapped"]).text
    assert "is archived" in azure.call("read_content", paths=["archived"]).text
    assert "AppendBlob" in azure.write("appended", "y", append=True).text
    assert azure.get("leased") == azure.get("snapped") == b"x" and azure.get("appended") == b""
    lease.release()


@pytest.mark.parametrize("ending", ["success", "failed"])
def test_a_move_waits_for_a_copy_that_azure_makes_in_the_background(azure, ending):
    statuses = ["pending", "pending", ending]

    def in_background(request, forward):
        reply = forward(request)
        if statuses and b"x-ms-copy-status" in reply:
            assert azure.get("a") == b"x"
            return re.sub(rb"(x-ms-copy-status: )\w+", rb"\g<1>" + statuses.pop(0).encode(), reply)
        return reply

    azure.fill({"a": "x"})
    azure.proxy.inject(in_background, key="/b")
    assert azure.move("a", "b").is_error == (ending == "failed")
    assert statuses == [] and azure.get("a") == (b"x" if ending == "failed" else None)


class TestCredentials:
    def test_a_wrong_key_is_not_shown(self, azure):
        options = {"connection_string": connection_string(azure.endpoint, "d3Jvbmcta2V5")}
        with pytest.raises(Unavailable, match="credentials") as caught:
            open_root(azure.url, storage_options=options)
        assert "d3Jvbmcta2V5" not in str(caught.value)

    def test_a_shared_access_signature_works_and_is_not_handed_out(self, azure):
        from azure.storage.blob import generate_container_sas

        expiry = datetime.now(UTC) + timedelta(hours=1)
        signature = generate_container_sas(ACCOUNT, azure.bucket, ACCOUNT_KEY, permission="racwdlt", expiry=expiry)
        address = f"BlobEndpoint={azure.endpoint}/{ACCOUNT};SharedAccessSignature={signature}"
        azure.options["storage_options"] = {"connection_string": address}
        assert not azure.write("a", "x").is_error and not azure.move("a", "b").is_error
        assert azure.tree() == {"b": b"x"}
        assert azure.root.fs.backend.download_url("b", 60) is None

    def test_no_identity_is_found(self, azure):
        """The tests let Azure's library look in the environment only, so it fails before any request."""
        options = {"account_name": ACCOUNT, "account_host": azure.proxy.endpoint.removeprefix("http://")}
        with pytest.raises(Unavailable, match="az login"):
            open_root(azure.url, storage_options=options)
        assert azure.proxy.requests == []
