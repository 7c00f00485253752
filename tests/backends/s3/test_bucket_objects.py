"""What objects carry beside their bytes, large objects, and keys that other programs wrote."""

import base64
from datetime import UTC, datetime

import pytest

from support import proxy as faults
from vfs_mcp import limits
from vfs_mcp_backends.buckets.backend import PART_BYTES
from vfs_mcp_backends.s3 import bucket as s3_bucket

HEADERS = {
    "ContentType": "text/x-special; charset=utf-8",
    "CacheControl": "max-age=60",
    "ContentDisposition": 'attachment; filename="a b.txt"',
    "ContentLanguage": "de",
}
TAGS = {"team": "a b", "path": "x/y=z+1"}
KMS = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "arn:aws:kms:us-east-1:0:key/one"}
BIG = b"0123456789abcde\n" * (PART_BYTES // 16 + 1000)
CHANGES = {
    "overwrite": lambda box: box.write("f", "new"),
    "append": lambda box: box.write("f", "new", append=True),
    "edit": lambda box: box.edit("f", "old", "new"),
    "replace": lambda box: box.call("replace_content", paths=["."], operations=[{"search": "old", "replace": "new"}]),
    "undo a write": lambda box: box.write("f", "new") and box.call("undo_changes"),
    "undo a delete": lambda box: box.call("delete_items", paths=["f"]) and box.call("undo_changes"),
    "move": lambda box: box.move("f", "g") and box.move("g", "f"),
}


def put(box, body=b"old\n", **headers):
    box.s3.put_object(Bucket=box.bucket, Key="project/f", Body=body, **headers)


def put_dressed(box, body=b"old\n", **more):
    put(box, body, Metadata={"owner": "me"}, Tagging="team=a%20b&path=x%2Fy%3Dz%2B1", **HEADERS, **more)


def head(box, path="f"):
    return box.s3.head_object(Bucket=box.bucket, Key=f"project/{path}")


def assert_dressed(box, path="f", **more):
    found = head(box, path)
    assert {name: found.get(name) for name in HEADERS | more} == HEADERS | more
    assert {name.lower(): value for name, value in found["Metadata"].items()}["owner"] == "me"
    tags = box.s3.get_object_tagging(Bucket=box.bucket, Key=f"project/{path}")["TagSet"]
    assert {tag["Key"]: tag["Value"] for tag in tags} == TAGS


@pytest.fixture
def moto(bucket_on):
    return bucket_on("moto")


@pytest.mark.parametrize("kind", ["moto", "minio", "seaweedfs"])
def test_headers_tags_and_encryption_outlive_every_change(bucket_on, kind):
    box = bucket_on(kind)
    more = KMS | {"StorageClass": "STANDARD_IA"} if kind == "moto" else {}  # the others need a key service
    for name, change in CHANGES.items():
        put_dressed(box, **more)
        box.call("read_content", paths=["f"])  # Otherwise that would be another program's unseen change.
        answer = change(box)
        assert not answer.is_error, (name, answer)
        assert_dressed(box, **more)


def test_an_overwrite_keeps_the_expiry(store):
    put(store, Expires=datetime(2040, 1, 2, tzinfo=UTC))
    assert not store.write("f", "new").is_error
    assert head(store)["ExpiresString"] == "Mon, 02 Jan 2040 00:00:00 GMT"


def test_a_new_file_gets_its_type(store):
    types = {
        "a.html": "text/html",
        "b.json": "application/json",
        "c.md": "text/markdown",
        "d": "application/octet-stream",
    }
    store.call("write_content", items=[{"path": path, "content": "x"} for path in types])
    assert {path: head(store, path)["ContentType"] for path in types} == types


def test_the_operator_s_settings_apply(moto):
    extra = KMS | {"Metadata": {"by": "agent"}, "CacheControl": "no-store"}
    moto.options["storage_options"] = moto.server.options | {"s3_additional_kwargs": extra}
    put(moto, ServerSideEncryption="AES256")
    assert not (moto.copy("f", "copy").is_error or moto.write("f", "new").is_error or moto.write("n", "x").is_error)
    for path in ("f", "copy", "n"):
        assert {name: head(moto, path).get(name) for name in KMS} == KMS
    assert (head(moto, "n")["Metadata"]["by"], head(moto, "n")["CacheControl"]) == ("agent", "no-store")


def test_full_metadata_leaves_no_room_for_ours(store):
    put(store, Metadata={"note": "x" * 1990})
    assert not store.write("f", "new", append=True).is_error
    assert list(head(store)["Metadata"].values()) == ["x" * 1990]


def test_headers_that_botocore_would_not_send(store, proxy):
    def odd(request, forward):
        return forward(request).replace(b"\r\n", "\r\nx-amz-meta-by: Zoë\r\nexpires: 0\r\n".encode(), 1)

    put(store)
    proxy.inject(odd, "GET", "HEAD")
    assert not store.write("f", "new").is_error
    assert proxy.requests[-1].headers["x-amz-meta-by"] == f"=?UTF-8?B?{base64.b64encode('Zoë'.encode()).decode()}?="
    assert "expires" not in proxy.requests[-1].headers or "1970" in proxy.requests[-1].headers["expires"]


def test_tags_that_cannot_be_read_are_not_dropped(minio):
    put_dressed(minio)
    with faults.Proxy(minio.server.endpoint) as proxy:
        minio.options["storage_options"] = minio.server.options | {"endpoint_url": proxy.endpoint}
        proxy.inject(faults.answer(403, "AccessDenied"), "TAGS")
        assert minio.write("f", "new").codes == ["DENIED"]
    assert_dressed(minio)


class TestLargeObjects:
    def uploads(self, box):
        return box.s3.list_multipart_uploads(Bucket=box.bucket).get("Uploads", [])

    @pytest.mark.parametrize("lost", ["PART", "COMPLETE"])
    def test_an_append_goes_in_parts_and_lands_once(self, store, proxy, lost):
        put_dressed(store, BIG)
        rule = proxy.inject(faults.lose_answer, lost, times=1)
        assert not store.write("f", "end\n", append=True).is_error
        assert rule.hits == 1 and "PUT" not in proxy.take_counts()
        assert store.get("f") == BIG + b"end\n" and self.uploads(store) == []
        assert_dressed(store)

    def test_a_failed_upload_is_aborted(self, store, proxy, history):
        put(store, BIG)
        proxy.inject(faults.server_error, "PART", skip=1)
        assert store.write("f", "end\n", append=True).codes == ["UNAVAILABLE"]
        assert store.get("f") == BIG and self.uploads(store) == []

    def test_an_upload_holds_to_its_condition(self, store, proxy):
        if store.server.kind == "moto":
            pytest.skip("moto ignores If-Match when it completes an upload")
        put(store, BIG)
        proxy.inject(lambda request, forward: (put(store, b"other\n"), forward(request))[1], "COMPLETE", times=1)
        assert not store.write("f", "end\n", append=True).is_error
        assert store.get("f") == b"other\nend\n" and self.uploads(store) == []

    @pytest.mark.parametrize(("part", "requests"), [(s3_bucket.COPY_PART_BYTES, {"COPY"}), (5 * limits.MIB, {"PART"})])
    def test_a_move_downloads_nothing_and_can_be_undone(self, store, proxy, monkeypatch, part, requests):
        monkeypatch.setattr(s3_bucket, "COPY_PART_BYTES", part)
        put_dressed(store, BIG)
        assert not store.move("f", "g").is_error
        assert proxy.take_counts().keys() & {"GET", "PUT", "COPY", "PART"} == requests
        assert store.tree() == {"g": BIG}
        assert_dressed(store, "g")
        assert not store.call("undo_changes").is_error
        assert store.tree() == {"f": BIG}

    def test_a_tail_fetches_little(self, store, proxy):
        put(store, BIG + b"last\n")
        assert store.call("read_content", paths=["f"], start_line=-1, format="raw").data[0]["content"] == "last\n"
        spans = [request.headers["range"][6:].split("-") for request in proxy.requests if request.kind == "GET"]
        assert sum(int(last) - int(first) for first, last in spans) < len(BIG) / 2


class TestOddKeys:
    def test_keys_that_no_path_spells_spoil_nothing(self, moto):
        moto.fill({"a//b": "hit", "a/ok": "hit", "../x": "hit", "./y": "hit", "/z": "hit"})
        listing = moto.call("list_files", recursive=True)
        assert listing.data == ["a/", "a/ok"] and len(listing.notes["unreadable"]) == 4
        assert [hit["file"] for hit in moto.call("search_files", regex="hit").data] == ["a/ok"]
        before = moto.keys()
        for answer in (moto.call("delete_items", paths=["a"]), moto.move("a", "b")):
            assert answer.codes == ["UNSUPPORTED"] and "a//b" in answer.text
        assert moto.keys() == before

    def test_a_file_beside_a_folder_of_its_name(self, moto):
        moto.fill({"x": "file", "x/y": "inner", "x.txt": ""})
        assert moto.call("list_files", recursive=True).data == ["x", "x.txt", "x/", "x/y"]
        assert [item["content"] for item in moto.call("read_content", paths=["x", "x/y"]).data] == ["file", "inner"]
        assert moto.call("list_files", path="x/").data == ["x/y"]
        assert not moto.write("x/z", "new").is_error
        assert not moto.call("delete_items", paths=["x"]).is_error
        assert moto.keys() == ["x.txt", "x/y", "x/z"]
        moto.fill({"x": "file"})
        assert not moto.call("delete_items", paths=["x/"]).is_error
        assert moto.keys() == ["x", "x.txt"]

    @pytest.mark.parametrize("kind", ["moto", "minio"])
    def test_awkward_keys_are_searched_moved_and_deleted(self, bucket_on, kind):
        box = bucket_on(kind)
        names = ["bell\x07", " both ", "a+b%20&<c>", "q?x=1#y", "tab\t", "界😀", "\U0010ffff", "~'\""]
        names.append("back\\slash" if kind == "moto" else "cr\rlf\n")
        box.fill({f"d/{name}": "hit" for name in names} | {"both": "stays", "d2/both": "stays"})
        assert len(box.call("search_files", regex="hit").data) == len(names)
        assert not box.copy("d", "c").is_error
        assert not box.call("delete_items", paths=["d"]).is_error
        assert not box.move("c", "m").is_error
        assert box.keys() == ["both", "d2/both", *sorted(f"m/{name}" for name in names)]

    def test_a_folder_with_a_control_character_is_found(self, moto):
        moto.fill({"a\x01/f": "x", "a\x1b/f": "x", "a0": "x"})
        assert moto.call("stat_items", paths=["a\x1b", "a\x02"]).codes == [None, "NOT_FOUND"]

    def test_markers_are_folders(self, store):
        store.fill({"": "", "empty/": "", "full/": "", "full/f": "x"})
        assert store.call("list_files", recursive=True).data == ["empty/", "full/", "full/f"]
        assert store.write("empty", "x").codes == store.call("read_content", paths=["empty"]).codes == ["NOT_A_FILE"]
        assert store.write("full/f/g", "x").codes == ["NOT_A_DIRECTORY"]
        assert not store.call("delete_items", paths=["empty", "full"]).is_error
        assert store.keys() == [""]

    def test_names_too_long_for_the_store(self, minio):
        for path in ("x" * 300, "/".join(["y" * 200] * 6)):
            assert minio.write(path, "x").codes == minio.call("stat_items", paths=[path]).codes == ["TOO_LARGE"]

    def test_a_root_with_odd_characters(self, store):
        store.fill({"a b+[c]::é/f": "hit"})
        store.url += "/a b+[c]::é"
        assert [hit["file"] for hit in store.call("search_files", regex="hit").data] == ["f"]
        assert store.root.fs.backend.diagnose(True)["conditional writes"] == "honoured"
