"""Google Cloud Storage, on an emulator behind a proxy that adds its conditions and pages."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import pytest

from support import proxy as faults
from support.clouds import body_of
from vfs_mcp.errors import Unavailable
from vfs_mcp_backends.buckets.backend import PART_BYTES

pytestmark = pytest.mark.slow
KEPT = {
    "contentType": "text/x-page",
    "cacheControl": "max-age=60",
    "contentDisposition": "inline",
    "contentLanguage": "de",
    "storageClass": "NEARLINE",
    "customTime": "2020-01-02T03:04:05Z",
    "metadata": {"Owner": "wëb"},
    "acl": [{"entity": "allUsers", "role": "READER"}],
}


def properties(gcs, path):
    found = gcs.describe(path)
    found["metadata"].pop("vfs-mcp-writes", None)
    found["acl"] = [{"entity": grant["entity"], "role": grant["role"]} for grant in found["acl"]]
    return {name: found[name] for name in KEPT}


def test_properties_are_kept_through_edit_copy_move_and_undo(gcs):
    gcs.upload("project/page", b"old", **KEPT)
    gcs.fill({"plain": "x"})
    steps = [
        (lambda: gcs.edit("page", "old", "new"), "page"),
        (lambda: gcs.write("page", "x" * (PART_BYTES + 1)), "page"),
        (lambda: gcs.call("undo_changes"), "page"),
        (lambda: gcs.copy("page", "copy"), "copy"),
        (lambda: gcs.move("copy", "d/moved"), "d/moved"),
        (lambda: gcs.move("plain", "page", overwrite=True) and gcs.call("undo_changes"), "page"),
        (lambda: gcs.call("delete_items", paths=["d"]) and gcs.call("undo_changes"), "d/moved"),
    ]
    for step, path in steps:
        assert not step().is_error
        assert properties(gcs, path) == KEPT
    assert gcs.get("page") == gcs.get("d/moved") == b"new"


def test_a_copy_states_its_properties_and_may_take_several_requests(gcs):
    """Google copies no access list by itself, though the emulator does."""
    bodies = []

    def in_two_steps(request, forward):
        bodies.append(json.loads(request.body))
        if "rewriteToken" not in request.query:
            return faults.response(200, b'{"done": false, "rewriteToken": "more"}')
        return gcs.google(request, forward)

    gcs.upload("project/a", b"x", **KEPT)
    gcs.proxy.inject(in_two_steps, "POST")
    assert not gcs.move("a", "b").is_error
    assert bodies == [KEPT | {"name": "project/b"}] * 2 and gcs.tree() == {"b": b"x"}


def test_appends_from_four_roots_all_land_once(gcs, tmp_path):
    def append(number):
        replica = copy.copy(gcs)
        replica.options = gcs.options | {"history": tmp_path / str(number), "no_history": True}
        for n in range(15):
            assert not replica.write("log", f"{number}-{n}\n", append=True).is_error

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(4)))
    assert sorted(gcs.get("log").decode().split()) == sorted(f"{number}-{n}" for number in range(4) for n in range(15))


def test_the_bare_emulator_ignores_conditions_and_is_found_out(gcs):
    gcs.proxy.usually = None
    gcs.fill({"a": "one"})
    assert not gcs.edit("a", "one", "two").is_error and gcs.get("a") == b"two"
    assert "IGNORED" in gcs.root.fs.backend.replica_warning()


def test_a_search_takes_one_request_for_a_file(gcs):
    gcs.fill({f"{n}.txt": "hit" for n in range(5)})
    assert gcs.root
    gcs.proxy.take_counts()
    assert len(gcs.call("search_files", regex="hit").data) == 5
    assert gcs.proxy.take_counts() == {"GET": 1 + 5}


def test_a_part_that_is_kept_by_half_is_sent_again(gcs):
    def keep_half(request, forward):
        request.body = request.body[: PART_BYTES // 2]
        request.headers |= {"content-length": len(request.body), "content-range": f"bytes 0-{len(request.body) - 1}/*"}
        return gcs.google(request, forward)

    text = "0123456789abcde\n" * (PART_BYTES // 16 + 10)
    rule = gcs.proxy.inject(keep_half, "PUT", times=1)
    assert not gcs.write("big", text).is_error
    assert rule.hits == 1 and gcs.get("big") == text.encode()


def test_a_key_for_encryption_is_kept_and_a_payer_is_named(gcs):
    def encrypted(request, forward):
        reply = gcs.google(request, forward)
        if "projection" not in request.query or not reply.startswith(b"HTTP/1.0 200"):
            return reply
        resource = json.loads(body_of(reply)) | {"kmsKeyName": "keyRings/r/cryptoKeys/k/cryptoKeyVersions/3"}
        return faults.response(200, json.dumps(resource).encode())

    gcs.fill({"a": "one"})
    gcs.options["storage_options"]["requester_pays"] = True
    gcs.proxy.inject(encrypted)
    assert not gcs.edit("a", "one", "two").is_error and not gcs.copy("a", "b").is_error
    writes = [request.query for request in gcs.proxy.requests if request.method == "POST"]
    assert {query.get("kmsKeyName") or query["destinationKmsKeyName"] for query in writes} == {
        "keyRings/r/cryptoKeys/k"
    }
    assert {request.query["userProject"] for request in gcs.proxy.requests} == {"dummy"}


class TestServiceAccount:
    @pytest.fixture
    def account(self, gcs, tmp_path):
        """A key file whose token service is the proxy."""
        from cryptography.hazmat.primitives import serialization as s
        from cryptography.hazmat.primitives.asymmetric import rsa

        key = rsa.generate_private_key(65537, 2048).private_bytes(
            s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption()
        )
        fields = {"type": "service_account", "client_email": "dummy@dummy.invalid", "private_key": key.decode()}
        (tmp_path / "key.json").write_text(json.dumps(fields | {"token_uri": f"{gcs.proxy.endpoint}/oauth/token"}))
        gcs.options["storage_options"]["token"] = str(tmp_path / "key.json")
        return gcs

    def test_its_token_goes_with_every_request_and_it_signs_links(self, account):
        issued = b'{"access_token": "issued", "expires_in": 3600}'
        account.proxy.inject(lambda *_: faults.response(200, issued), key="token")
        account.options["download_links"] = 600
        link = urlsplit(account.write("thread/a b.txt", "x").data[0]["url"])
        assert {request.headers.get("authorization") for request in account.proxy.requests[1:]} == {"Bearer issued"}
        assert link.path == f"/{account.bucket}/project/thread/a%20b.txt"
        assert parse_qs(link.query)["X-Goog-Expires"] == ["600"] and "X-Goog-Signature" in link.query

    def test_a_revoked_key_is_named(self, account):
        account.proxy.inject(lambda *_: faults.response(400, b'{"error": "invalid_grant"}'), key="token")
        with pytest.raises(Unavailable, match="credentials cannot be renewed"):
            assert account.root


def test_a_redirect_is_not_taken_for_a_delete(gcs):
    gcs.fill({"a": "A"})
    gcs.proxy.inject(lambda request, forward: faults.response(308, b""), "DELETE")
    assert gcs.call("delete_items", paths=["a"]).codes == ["UNAVAILABLE"]
    assert gcs.get("a") == b"A"
