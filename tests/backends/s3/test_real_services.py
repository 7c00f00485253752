"""What R2, Google's S3 API and AWS do, and MinIO or moto alone would not."""

import gzip
import random
import re
import urllib.request
from contextlib import closing
from itertools import repeat
from urllib.parse import parse_qs, urlsplit

import pytest

from support import proxy as faults
from support.clouds import with_header
from support.mounts import MountsBox
from support.services import unpacking
from vfs_mcp import limits
from vfs_mcp.errors import TooLarge
from vfs_mcp_backends.buckets import backend, listing
from vfs_mcp_backends.s3 import bucket as s3_bucket

TEXT = "".join(f"line {random.Random(n).random()}\n" for n in range(3_000)).encode()
PACKED = gzip.compress(TEXT)
EVERYONE = "http://acs.amazonaws.com/groups/global/AllUsers"


@pytest.fixture
def store(bucket_on):
    return bucket_on("moto")


@pytest.fixture
def both(store, proxy, disk, tmp_path):
    store.s3.put_object(Bucket=store.bucket, Key="project/d/page", Body=PACKED, ContentEncoding="gzip")
    store.fill({"d/plain": TEXT, "d/empty": ""})
    with closing(MountsBox(tmp_path / "both", s3=store, disk=disk)) as box:
        yield box


def encoding_of(store, path):
    return store.s3.head_object(Bucket=store.bucket, Key=f"project/{path}").get("ContentEncoding")


@pytest.mark.parametrize("how", [{}, {"weak": False}, {"packs": True}], ids=str)
class TestAStoreThatUnpacks:
    @pytest.mark.parametrize("source", ["d", "d/page"])
    def test_a_move_to_disk_takes_the_stored_bytes_and_undo_puts_them_back(self, both, store, disk, proxy, how, source):
        proxy.usually, before = unpacking(**how), store.tree()
        assert not both.move(f"s3/{source}", f"disk/{source}").is_error
        assert (disk.get("d/page"), store.get("d/page")) == (PACKED, None)
        assert disk.get("d/plain") == (TEXT if source == "d" else None)
        assert not both.call("undo_changes").is_error
        assert (store.tree(), encoding_of(store, "d/page")) == (before, "gzip")

    def test_it_can_be_described_searched_copied_and_replaced(self, both, store, proxy, how):
        proxy.usually = unpacking(**how)
        assert f":{len(PACKED)}," in store.call("stat_items", paths=["d/page"]).text
        assert "d/plain" in store.call("search_files", regex="^line", output="files").text
        assert not store.copy("d/page", "copy").is_error and store.get("copy") == PACKED
        assert not store.write("d/page", "bmV3", encoding="base64").is_error and store.get("d/page") == b"new"
        assert not store.call("undo_changes").is_error
        assert (store.get("d/page"), encoding_of(store, "d/page")) == (PACKED, "gzip")


@pytest.mark.parametrize("weak", [True, False])
def test_a_store_that_never_gives_the_stored_bytes_keeps_the_source(both, store, disk, proxy, weak):
    proxy.usually, before = unpacking(always=True, weak=weak), store.tree()
    answer = both.move("s3/d", "disk/d")
    assert answer.codes == ["UNAVAILABLE"] and "more or fewer bytes" in answer.text
    assert (store.tree(), disk.tree()) == (before, {})


def test_a_link_is_signed_for_the_region_that_a_redirect_named(store, proxy):
    def elsewhere(request, forward):
        if "/eu-west-2/" in request.headers.get("authorization", "") + request.query.get("X-Amz-Credential", ""):
            return forward(request)
        return with_header(
            faults.answer(301, "PermanentRedirect")(request, forward), "x-amz-bucket-region", "eu-west-2"
        )

    store.fill({"a b": "x"})
    proxy.usually = elsewhere
    link = store.root.fs.backend.download_url("a b", 60)
    assert "/eu-west-2/" in parse_qs(urlsplit(link).query)["X-Amz-Credential"][0]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link) as answer:
        assert answer.read() == b"x"


@pytest.mark.parametrize("algorithm", ["CRC32", "SHA256"])
def test_an_upload_with_checksums_is_completed_with_them(minio, algorithm):
    minio.options["storage_options"] |= {"s3_additional_kwargs": {"ChecksumAlgorithm": algorithm}}
    big = "x" * (backend.PART_BYTES + 1)
    for text in (big, "small"):
        assert not minio.write("f", text).is_error and minio.get("f") == text.encode()


def test_five_tebibytes_fit_in_ten_thousand_parts(store, monkeypatch):
    """One byte stands for 8 MiB, and only the sizes of the parts reach the store."""
    sizes, total = [], 5 * 2**40 // backend.PART_BYTES
    monkeypatch.setattr(backend, "PART_BYTES", 1)
    monkeypatch.setattr(backend.BucketBackend, "_send", lambda self, path, parts, *_: sizes.extend(map(len, parts)))
    store.root.fs.backend.write("f", repeat(b"x" * 1024, total // 1024), replaces=None, attributes={}, tag="t")
    assert sum(sizes) == total and len(sizes) <= 10_000 and max(sizes) * 8 * limits.MIB <= 5 * 2**30
    with pytest.raises(TooLarge):
        list(backend.parts_of([b"x" * 10_001], equal_bytes=1))


class TestAccessLists:
    @staticmethod
    def is_public(store, path):
        return EVERYONE in str(store.s3.get_object_acl(Bucket=store.bucket, Key=f"project/{path}")["Grants"])

    @pytest.mark.parametrize("part", [s3_bucket.COPY_PART_BYTES, 2])
    def test_they_are_kept(self, store, monkeypatch, part):
        monkeypatch.setattr(s3_bucket, "COPY_PART_BYTES", part)
        store.s3.put_object(Bucket=store.bucket, Key="project/page", Body=b"old", ACL="public-read")
        store.fill({"private": "old"})
        assert not store.edit("page", "old", "no").is_error and self.is_public(store, "page")
        assert not store.move("page", "moved").is_error and self.is_public(store, "moved")
        assert not store.call("delete_items", paths=["moved"]).is_error and not store.call("undo_changes").is_error
        assert self.is_public(store, "moved")
        assert not store.edit("private", "old", "new").is_error and not self.is_public(store, "private")

    @pytest.mark.parametrize("ownership", [None, "ObjectWriter", "BucketOwnerEnforced", "hidden"])
    def test_on_aws_a_list_that_cannot_be_read_stops_the_write_if_lists_are_on(self, store, proxy, ownership):
        def least_rights(request, forward):
            hidden = "acl|ownershipControls" if ownership == "hidden" else "acl"
            if re.search(rf"[?&]({hidden})\b", request.target) or "x-amz-acl" in request.headers:
                return faults.answer(403, "AccessDenied")(request, forward)
            if "ownershipControls" not in request.target:
                return forward(request)
            if ownership is None:
                return faults.answer(404, "OwnershipControlsNotFoundError")(request, forward)
            rule = f"<Rule><ObjectOwnership>{ownership}</ObjectOwnership></Rule>"
            return faults.response(200, f"<OwnershipControls>{rule}</OwnershipControls>".encode())

        store.s3.put_object(Bucket=store.bucket, Key="project/page", Body=b"old", ACL="public-read")
        proxy.usually, are_on = least_rights, ownership in (None, "ObjectWriter")
        for answer in (store.edit("page", "old", "new"), store.copy("page", "copy")):
            assert answer.codes == ["DENIED" if are_on else None]
        assert (store.get("page"), self.is_public(store, "page")) == (b"old" if are_on else b"new", are_on)
        assert not store.call("delete_items", paths=["page"]).is_error and not store.call("undo_changes").is_error

    @staticmethod
    def google(list_answer=None, uniform=False):
        """New objects are public by default, unless the bucket has uniform access and so takes no lists."""

        def answer(request, forward):
            if list_answer and re.search(r"[?&]acl\b", request.target):
                return faults.answer(*list_answer)(request, forward)
            if uniform and "x-amz-acl" in request.headers:
                return faults.answer(400, "InvalidArgument")(request, forward)
            if request.method == "PUT" and not uniform:
                request.headers.setdefault("x-amz-acl", "public-read")
            return re.sub(rb"\r\nserver: [^\r]*", b"\r\nserver: UploadServer", forward(request), count=1)

        return answer

    def test_google_is_told_to_keep_a_private_object_private(self, store, proxy):
        store.fill({"private": "old"})
        proxy.usually = self.google()
        assert not store.edit("private", "old", "new").is_error and not store.move("private", "moved").is_error
        assert not self.is_public(store, "moved")

    def test_on_google_a_list_that_cannot_be_read_stops_the_write(self, store, proxy):
        store.fill({"private": "old"})
        proxy.usually = self.google((403, "AccessDenied"))
        for answer in (store.edit("private", "old", "new"), store.copy("private", "b"), store.move("private", "b")):
            assert answer.codes == ["DENIED"] and "access list" in answer.text
        assert not store.call("delete_items", paths=["private"]).is_error and not store.call("undo_changes").is_error
        assert store.tree() == {"private": b"old"} and not self.is_public(store, "private")
        assert not store.s3.list_multipart_uploads(Bucket=store.bucket).get("Uploads")

    @pytest.mark.parametrize("refusal", [(403, "AccessDenied"), (400, "InvalidArgument")], ids=str)
    def test_a_google_bucket_with_uniform_access_needs_no_such_right(self, store, proxy, refusal):
        store.fill({"page": "old"})
        proxy.usually = self.google(refusal, uniform=True)
        assert not store.edit("page", "old", "new").is_error and not store.move("page", "b").is_error
        assert store.tree() == {"b": b"new"}


@pytest.mark.parametrize("pages", [1, 10])
def test_no_walk_leaps_on_a_store_whose_order_is_not_known(store, proxy, monkeypatch, pages):
    """This one lists a folder's keys before `build.gradle`, and no single page shows that."""

    def by_folders(request, forward):
        query = request.query
        start, at = query.get("start-after", "").split("/"), int(query.get("continuation-token", 0))
        request.target = re.sub(r"&(continuation-token|max-keys|start-after)=[^&]*", "", request.target)
        found = re.finditer(r"<(Contents|CommonPrefixes)>.*?<(?:Key|Prefix)>(.*?)<.*?</\1>", forward(request).decode())
        lines = [line for name, line in sorted((one[2].split("/"), one[0]) for one in found) if name > start]
        more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{at + 3}</NextContinuationToken>"
        page = "".join(lines[at : at + 3]) + (more if at + 3 < len(lines) else "")
        return faults.response(200, f"<ListBucketResult><Name>n</Name>{page}</ListBucketResult>".encode())

    kept = [".gitignore", "build-tools/", "build-tools/a", "build.gradle", "z"]
    store.fill(dict.fromkeys([*kept[2:], *(f"build/{n}" for n in range(8))], "") | {".gitignore": "build/"})
    monkeypatch.setattr(listing, "_TREE_PAGES", pages, raising=False)
    proxy.inject(by_folders, "LIST")
    assert store.call("list_files", recursive=True).data == kept


def test_a_rollback_puts_a_file_back_beside_the_folder_of_its_name(store, proxy):
    store.fill({"x": "file\n", "x/y": "inner", "held": ""})
    before, refusal = store.tree(), proxy.inject(faults.answer(403, "AccessDenied"), "DELETE", key="held")
    patch = "*** Update File: x\n*** Move to: z\n*** Delete File: held\n"
    assert store.call("apply_patch", patch=f"*** Begin Patch\n{patch}*** End Patch").is_error
    assert refusal.hits and store.tree() == before
