"""What holds on both Azure and Google Cloud Storage."""

import gzip
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
from fsspec.implementations.dirfs import DirFileSystem

from support import proxy as faults
from support.clouds import azure_error, google_error
from support.wire import run
from vfs_mcp import limits, open_root
from vfs_mcp.errors import InvalidArgument, NotADirectory, Unavailable
from vfs_mcp.fs.backend import Scan
from vfs_mcp.testing import BackendConformance
from vfs_mcp_backends.buckets.backend import PART_BYTES, BucketBackend

pytestmark = pytest.mark.slow
BIG = "0123456789abcde\n" * (2 * PART_BYTES // 16 + 1000)


class TestConformance(BackendConformance):
    @pytest.fixture
    def root(self, cloud):
        return cloud.root


def on_writes(cloud, fault, times=1):
    """Apply a fault to the requests that publish a file."""
    hits = []

    def apply(request, forward):
        usually = cloud.proxy.usually or (lambda request, forward: forward(request))
        is_part = request.query.get("comp") == "block" or request.headers.get("content-range", "").endswith("*")
        begins = request.method == "POST" and request.query.get("uploadType") == "resumable"
        if is_part or begins or len(hits) >= times:
            return usually(request, forward)
        hits.append(request)
        return fault(request, lambda request: usually(request, forward))

    cloud.proxy.inject(apply, "PUT", "POST")
    return hits


def overwritten_once(cloud, path="log"):
    """The first overwrite tests the store's conditions, so a fault would meet that test."""
    cloud.fill({path: ""})
    assert not cloud.write(path, "one\n", append=True).is_error


def test_a_new_file_is_typed_by_its_name(cloud):
    assert not cloud.write("site/index.html", "<p>").is_error
    backend = cloud.root.fs.backend
    assert backend.attributes(backend.entry("site/index.html"))["ContentType"] == "text/html"


def test_a_folder_named_with_a_hash_is_reached_also_as_the_root(cloud):
    cloud.fill({"C#/a?.cs": "class A", "C/a?.cs": "other"})
    assert not cloud.edit("C#/a?.cs", "A", "B").is_error
    assert cloud.call("list_files", path="C#").data == ["C#/a?.cs"]
    cloud.url += "/C#"
    cloud.restart()
    assert cloud.root.fs.cat_file("a?.cs") == b"class B"


def test_gzip_is_served_and_kept_as_it_is_stored(cloud):
    packed, backend = gzip.compress(b"text" * 100), cloud.root.fs.backend
    backend.write("a.js", [packed], replaces=None, attributes={"ContentEncoding": "gzip"}, tag="t")
    assert backend.read("a.js")[0] == packed and backend.read("a.js", 3, 9)[0] == packed[3:9]
    assert not cloud.call("delete_items", paths=["a.js"]).is_error and not cloud.call("undo_changes").is_error
    assert cloud.get("a.js") == packed
    assert backend.attributes(backend.entry("a.js"))["ContentEncoding"] == "gzip"
    assert not cloud.write("a.js", "cGxhaW4=", encoding="base64").is_error
    assert "ContentEncoding" not in backend.attributes(backend.entry("a.js"))
    assert not cloud.call("undo_changes").is_error
    assert backend.attributes(backend.entry("a.js"))["ContentEncoding"] == "gzip"


@pytest.mark.parametrize("size", ["small", "large"])
def test_an_append_that_loses_a_race_is_made_on_the_new_content(cloud, size):
    overwritten_once(cloud)
    text = BIG if size == "large" else "two\n"
    on_writes(cloud, lambda request, forward: (cloud.fill({"log": "other\n"}), forward(request))[1])
    assert not cloud.write("log", text, append=True).is_error
    assert cloud.get("log") == f"other\n{text}".encode()


def test_a_new_file_does_not_replace_one_that_came_meanwhile(cloud):
    cloud.fill({"a": "mine"})
    on_writes(cloud, lambda request, forward: (cloud.fill({"b": "theirs"}), forward(request))[1])
    assert cloud.move("a", "b").is_error
    assert cloud.tree() == {"a": b"mine", "b": b"theirs"}


@pytest.mark.parametrize("fault", [faults.lose_answer, faults.drop, faults.server_error])
def test_an_append_lands_once_whatever_becomes_of_its_request(cloud, fault):
    overwritten_once(cloud)
    hits = on_writes(cloud, fault)
    assert not cloud.write("log", "two\n", append=True).is_error
    assert len(hits) == 1 and cloud.get("log") == b"one\ntwo\n"


def test_a_move_whose_answer_is_lost_succeeds(cloud):
    cloud.fill({"a": "mine"})
    hits = on_writes(cloud, faults.lose_answer)
    assert not cloud.move("a", "b").is_error
    assert len(hits) == 1 and cloud.tree() == {"b": b"mine"}


def test_an_outage_is_never_a_missing_file_or_an_empty_folder(cloud):
    cloud.fill({"d/a": "x"})
    assert cloud.root
    for fault in (faults.server_error, faults.drop, lambda *_: faults.response(200, b"<html>Welcome</html>")):
        cloud.proxy.heal()
        cloud.proxy.inject(fault)
        assert cloud.call("read_content", paths=["d/a"]).codes == ["UNAVAILABLE"]
        assert "UNAVAILABLE" in cloud.call("list_files", recursive=True).text
    cloud.proxy.heal()
    assert cloud.call("list_files", path="d").data == ["d/a"]


def test_a_refusal_is_denied(cloud):
    cloud.fill({"a": "x"})
    forbid = azure_error(403, "AuthorizationPermissionMismatch")
    cloud.proxy.inject(forbid if cloud.kind == "az" else lambda *_: google_error(403, "forbidden"), "PUT", "POST")
    assert cloud.write("a", "y").codes == ["DENIED"] and cloud.get("a") == b"x"


@pytest.mark.parametrize(("seed", "size"), [(1, 3)])
def test_a_walk_by_pages_equals_the_plain_one(cloud, monkeypatch, seed, size):
    pick, names = random.Random(seed), ["!", "a", "a-b", "a.b", "a0", "node_modules", "é"]
    paths = {"/".join(pick.choices(names, k=pick.randint(1, 3))) + ".txt" for _ in range(30)}
    cloud.fill(dict.fromkeys(paths, "hit"))
    if cloud.kind == "az":  # folders as blobfuse keeps them, some of them empty
        for folder in ("a", "a/a", "a-b/a", "é/a0", "z", "a0/a.b"):
            cloud.upload(f"project/{folder}", b"", metadata={"hdi_isfolder": "true"})
    cloud.options["max_output"] = 500
    backend = cloud.root.fs.backend

    def walks():
        kinds = [{}, {"recursive": True}, {"recursive": True, "include_ignored": True, "include_stats": True}]
        return [[item for page in cloud.pages("list_files", **how) for item in page.data] for how in kinds]

    with monkeypatch.context() as patch:
        patch.setattr(backend, "scan", lambda deep: Scan(backend))
        plain = walks()
    list_page = backend.inner._bucket.list_page
    monkeypatch.setattr(
        backend.inner._bucket, "list_page", lambda *one, **how: list_page(*one, **how | {"limit": size})
    )
    assert walks() == plain and len(plain[2]) > len(paths)
    assert backend.inner._bucket.lists_in_order


def test_a_page_of_a_listing_does_not_list_the_whole_folder(cloud, monkeypatch):
    names = [f"{n:03}{'x' * 60}" for n in range(150)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: cloud.fill({name: ""}), names))
    cloud.options["max_output"] = 1000
    bucket, sizes = cloud.root.fs.backend.inner._bucket, []
    list_page = bucket.list_page

    def counting(*one, **how):
        page = list_page(*one, **how)
        sizes.append(len(page.items))
        return page

    monkeypatch.setattr(bucket, "list_page", counting)
    pages = cloud.pages("list_files")
    assert [name for page in pages for name in page.data] == names
    assert len(pages) > 8 and max(sizes[1:]) <= 128 and sizes[-1] < 30


def test_check_tries_conditions_and_leaves_nothing(cloud):
    done = run("check", *cloud._arguments(), env=cloud.env)
    assert (done.returncode, done.stderr) == (0, "")
    assert "conditional writes: honoured\n" in done.stdout and cloud.keys() == []


class TestOpening:
    def test_other_spellings_and_ready_filesystems_get_the_same_backend(self, cloud):
        cloud.fill({"a": "x"})
        options, place = cloud.options["storage_options"], f"{cloud.bucket}/project"
        schemes = ["abfs", "abfss"] if cloud.kind == "az" else ["gcs"]
        ready = fsspec.filesystem(cloud.kind, skip_instance_cache=True, **options)
        roots = [(f"{scheme}://{place}/", options) for scheme in schemes]
        roots += [(f"simplecache::{cloud.url}", options), (DirFileSystem(place, ready), {})]
        for root, given in roots:
            with open_root(root, storage_options=given, no_history=True) as opened:
                assert isinstance(opened.fs.backend.inner, BucketBackend) and opened.fs.cat_file("a") == b"x"
        assert ready.cat_file(f"{place}/a") == b"x"  # the caller's filesystem is left open

    def test_a_missing_bucket_is_named(self, cloud):
        with pytest.raises(Unavailable, match="'absent' does not exist"):
            open_root(f"{cloud.kind}://absent/x", storage_options=cloud.options["storage_options"])

    def test_a_file_is_not_a_root(self, cloud):
        with pytest.raises(NotADirectory):
            url = f"{cloud.kind}://{cloud.bucket}/project-old/secret.txt"
            open_root(url, storage_options=cloud.options["storage_options"])

    @pytest.mark.parametrize("place", ["", "lake/a/../b", "lake/a//b"])
    def test_a_malformed_root(self, cloud, place):
        with pytest.raises(InvalidArgument, match="NAME/PREFIX"):
            open_root(f"{cloud.kind}://{place}", storage_options=cloud.options["storage_options"])

    def test_a_dead_or_silent_endpoint(self, cloud, monkeypatch):
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            dead = f"http://127.0.0.1:{unused.getsockname()[1]}"
            options = {k: v.replace(cloud.proxy.endpoint, dead) for k, v in cloud.options["storage_options"].items()}
            with pytest.raises(Unavailable, match="cannot connect"):
                open_root(cloud.url, storage_options=options)
        monkeypatch.setattr(limits, "START_SECONDS", 0.5)
        cloud.proxy.inject(faults.hang)
        with pytest.raises(Unavailable, match="No answer from"):
            assert cloud.root
