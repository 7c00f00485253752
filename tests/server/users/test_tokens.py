import asyncio
import base64
import contextlib
import hmac
import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from support.users import AUDIENCE, FakeIssuer, digest, public_jwk, rsa_key
from vfs_mcp import Unavailable, limits
from vfs_mcp.server.users.directory import Identity
from vfs_mcp.server.users.settings import Auth
from vfs_mcp.server.users.sign_in import BadToken, Issuer, TokenChecker

pytestmark = pytest.mark.anyio


class Checker:
    """A checker whose issuer's clock the test moves."""

    def __init__(self, url, **settings):
        self.now = 0.0
        self._checker = TokenChecker(Auth(issuer=url, audience=AUDIENCE, tokens={"ci": digest("dummy")}, **settings))
        self.issuer = self._checker.issuer = Issuer(url, lambda: self.now)

    async def identity(self, token):
        return (await self._checker.verify(token)).identity

    async def refusal(self, token):
        with pytest.raises(BadToken) as caught:
            await self._checker.verify(token)
        return str(caught.value)


def encoded(value):
    return base64.urlsafe_b64encode(value if isinstance(value, bytes) else json.dumps(value).encode()).strip(b"=")


async def test_a_token_gives_its_user_groups_and_scopes(issuer):
    checker = Checker(issuer.url)
    token = issuer.token("ann", groups=["a b", 7], scope="read write", aud=["other", AUDIENCE])
    assert await checker.identity(token) == Identity("ann", {"a b"}, {"read", "write"})
    assert await checker.identity(issuer.token("bo", groups="a b", scp=["x"])) == Identity("bo", {"a b"}, {"x"})
    assert await checker.identity("dummy") == Identity("ci")


async def test_other_claims_can_name_the_user_and_the_groups(issuer):
    checker = Checker(issuer.url, user_claim="email", groups_claim="realm.roles")
    token = issuer.token(
        "1", email="ann@example.com", email_verified=True, realm={"roles": ["staff"]}, groups=["admin"]
    )
    assert await checker.identity(token) == Identity("ann@example.com", {"staff"})
    token = issuer.token("1", email="a", email_verified=True, **{"realm.roles": ["x"]})
    assert (await checker.identity(token)).groups == {"x"}
    assert "names no user" in await checker.refusal(issuer.token("ann"))


@pytest.mark.parametrize("claim", ["email", "https://example.com/email", "workEmail"])
async def test_an_address_names_a_user_only_if_it_is_verified(issuer, claim):
    def token(**claims):
        return issuer.token("1", **{claim: "ann@example.com"}, **claims)

    checker = Checker(issuer.url, user_claim=claim)
    for claims in ({}, {"email_verified": False}, {"email_verified": "false"}, {"xms_edov": "0"}):
        assert "trust_email" in await checker.refusal(token(**claims))
    for claims in ({"email_verified": True}, {"email_verified": "true"}, {"xms_edov": True}, {"xms_edov": "1"}):
        assert await checker.identity(token(**claims)) == Identity("ann@example.com")
    assert await Checker(issuer.url, user_claim=claim, trust_email=True).identity(token())


async def test_an_integer_can_be_the_subject(issuer):
    assert await Checker(issuer.url).identity(issuer.token(42)) == Identity("42")


@pytest.mark.parametrize(
    ("header", "claims"),
    [
        ({}, {"nonce": "n"}),
        ({}, {"at_hash": "h"}),
        ({}, {"events": {"http://schemas.openid.net/event/backchannel-logout": {}}}),
        ({"typ": "logout+jwt"}, {}),
    ],
    ids=str,
)
async def test_id_tokens_and_logout_tokens_are_refused(issuer, header, claims):
    token = jwt.encode(issuer.claims("ann", **claims), rsa_key("one"), "RS256", header)
    assert "Send the access token" in await Checker(issuer.url).refusal(token)


@pytest.mark.parametrize(
    ("claims", "reason"),
    [
        ({"aud": "https://other.example/mcp"}, "another audience"),
        ({"aud": AUDIENCE + "/more"}, "another audience"),
        ({"iss": "https://other.example"}, "another issuer"),
        ({"iss": "http"}, "another issuer"),
        ({"exp": time.time() - 1}, "expired"),
        ({"nbf": time.time() + 86_400}, "not valid yet"),
        *(({name: None}, "must have") for name in ("exp", "aud", "iss")),
        *(({"exp": odd}, "not known") for odd in ("soon", [1], float("nan"), float("inf"), 10**400)),
        *(({"sub": odd}, "names no user") for odd in (None, "", "\ud800", "x" * 5000)),
        ({"sub": ["ann"]}, "names no user"),
        ({"aud": None, "client_id": AUDIENCE}, "must have"),
        ({"sub": "ci"}, "named tokens"),
    ],
    ids=lambda value: ascii(value)[:20] if isinstance(value, str) else next(iter(value)),
)
async def test_wrong_claims_are_refused(issuer, claims, reason):
    assert reason in await Checker(issuer.url).refusal(issuer.token("ann", **claims))


async def test_a_token_that_expired_a_moment_ago_gets_no_leeway(issuer):
    checker = Checker(issuer.url)
    assert "expired" in await checker.refusal(issuer.token("ann", exp=time.time() - 1))
    assert await checker.identity(issuer.token("ann", nbf=time.time() + 2, iat=time.time() + 2))


async def test_a_token_that_was_admitted_still_expires(issuer, monkeypatch):
    checker, token = Checker(issuer.url), issuer.token("ann")
    await checker.identity(token)
    later = time.time() + 1000
    monkeypatch.setattr(time, "time", lambda: later)
    assert "expired" in await checker.refusal(token)


async def test_only_the_issuers_private_key_signs(issuer):
    checker, claims = Checker(issuer.url), encoded(issuer.claims("ann"))
    pem = rsa_key("one").public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.PKCS1)
    spki = (
        rsa_key("one")
        .public_key()
        .public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    )
    as_secret = encoded({"alg": "HS256", "kid": "one"}) + b"." + claims
    header, _, signature = issuer.token("bo").encode().split(b".")
    own_key = {"jwk": public_jwk(rsa_key("two")), "jku": f"{issuer.origin}/other-keys"}
    tokens = [
        *(encoded({"alg": alg, "kid": "one"}) + b"." + claims + b"." for alg in ("none", "None", "RS256", None, [])),
        *(as_secret + b"." + encoded(hmac.digest(secret, as_secret, "sha256")) for secret in (pem, spki, b"")),
        b".".join([header, claims, signature]),
        issuer.token("ann", key="two", kid="one").encode(),
        jwt.encode(issuer.claims("ann"), rsa_key("two"), "RS256", own_key).encode(),
        *(encoded(odd) + b".." for odd in ([], {"alg": "RS256", "kid": {}}, b"[" * 5000, b"\xff")),
        *(b"", b"a.b", b"....", b"\xe9", digest("dummy").encode(), b"x" * 100_000),
    ]
    for token in tokens:
        await checker.refusal(token.decode("latin-1"))
    assert "/other-keys" not in issuer.requests


@pytest.mark.parametrize(
    ("algorithm", "key"),
    [
        ("PS256", lambda: rsa_key("two")),
        ("ES256", lambda: ec.generate_private_key(ec.SECP256R1())),
        ("ES384", lambda: ec.generate_private_key(ec.SECP384R1())),
        ("EdDSA", ed25519.Ed25519PrivateKey.generate),
    ],
)
async def test_each_kind_of_key_works_among_unusable_ones(issuer, algorithm, key):
    key = key()
    issuer.documents["/keys"]["keys"] += [None, {"kty": "RSA"}, {"kty": "new"}, public_jwk(key, algorithm)]
    assert await Checker(issuer.url).identity(jwt.encode(issuer.claims("ann"), key, algorithm)) == Identity("ann")


@pytest.mark.filterwarnings("ignore:.*below the minimum")
async def test_keys_that_prove_nothing_are_not_used(issuer):
    weak, secret = rsa.generate_private_key(65537, 1024), b"s" * 32
    issuer.documents["/keys"]["keys"] = [
        public_jwk(weak),
        public_jwk(rsa_key("one"), use="enc"),
        public_jwk(rsa_key("one"), alg="RS512"),
        jwt.get_algorithm_by_name("RS256").to_jwk(rsa_key("two"), as_dict=True),
        {"kty": "oct", "k": encoded(secret).decode(), "alg": "HS256"},
    ]
    checker = Checker(issuer.url)
    for key, algorithm in [(weak, "RS256"), (rsa_key("one"), "RS256"), (rsa_key("two"), "RS256"), (secret, "HS256")]:
        assert "not signed" in await checker.refusal(jwt.encode(issuer.claims("ann"), key, algorithm))


@pytest.mark.parametrize("kid", ["two", "one"])
async def test_a_new_key_works_at_once_and_the_old_one_stops(issuer, kid):
    checker = Checker(issuer.url)
    await checker.issuer.start_fetch()
    issuer.documents["/keys"] = {"keys": [public_jwk(rsa_key("two"), kid=kid)]}
    assert await checker.identity(issuer.token("ann", key="two", kid=kid))
    await checker.refusal(issuer.token("ann"))


async def test_a_withdrawn_key_stops_working_with_no_new_one_seen(issuer):
    checker, token = Checker(issuer.url), issuer.token("ann")
    assert await checker.identity(token)
    issuer.publish("two")
    checker.now += limits.ISSUER_KEYS_SECONDS / 2
    assert await checker.identity(token)  # It does not wait for the renewal that it starts.
    await checker.issuer.start_fetch()
    await checker.refusal(token)
    assert issuer.requests.count("/keys") == 2


@pytest.mark.parametrize("down", [False, True])
async def test_a_flood_of_unknown_key_ids_is_not_passed_on(issuer, down):
    checker, issuer.down = Checker(issuer.url), down
    tokens = [(encoded({"alg": "RS256", "kid": str(number)}) + b".e30.AA").decode() for number in range(300)]
    for _ in range(3):
        outcomes = await asyncio.gather(*map(checker.identity, tokens), return_exceptions=True)
        assert {type(outcome) for outcome in outcomes} == {Unavailable if down else BadToken}
    assert len(issuer.requests) == 2
    issuer.down = False
    issuer.publish("two")
    checker.now += limits.ISSUER_RETRY_SECONDS
    assert await checker.identity(issuer.token("ann", key="two"))


async def test_an_outage_is_ridden_out_for_the_keys_life_and_then_admits_no_one(issuer, caplog):
    checker, token = Checker(issuer.url), issuer.token("ann")
    await checker.identity(token)
    issuer.close()
    checker.now += limits.ISSUER_KEYS_SECONDS - 1
    assert await checker.identity(token)
    checker.now += 1
    with pytest.raises(Unavailable):
        await checker.identity(token)
    assert await checker.identity("dummy") == Identity("ci")
    assert "cannot be fetched" in caplog.text and token not in caplog.text


@pytest.mark.parametrize(
    ("metadata", "keys", "logged"),
    [
        ({"issuer": "https://other.example"}, None, "calls the issuer"),
        ({"jwks_uri": None}, None, "no https jwks_uri"),
        ({"jwks_uri": "file:///keys"}, None, "no https jwks_uri"),
        ({}, b"<html>", "not a JSON object"),
        ({}, {"keys": {}}, "not a set of keys"),
        ({}, b" " * (limits.ISSUER_BYTES + 1), "is over"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_an_issuer_that_answers_wrongly_admits_no_one(issuer, caplog, metadata, keys, logged):
    issuer.metadata |= metadata
    issuer.documents["/keys"] = keys or issuer.documents["/keys"]
    with pytest.raises(Unavailable):
        await Checker(issuer.url).identity(issuer.token("ann"))
    assert logged in caplog.text


async def test_discovery_finds_an_issuer_with_a_path_or_a_last_slash():
    with contextlib.closing(FakeIssuer("/realm/")) as issuer:
        checker = Checker(issuer.url.rstrip("/"))
        assert await checker.identity(issuer.token("ann"))
        assert checker.issuer.url == issuer.url
        moved = issuer.documents.pop("/realm/.well-known/openid-configuration")
        issuer.documents["/.well-known/oauth-authorization-server/realm"] = moved
        assert await Checker(issuer.url).identity(issuer.token("ann"))
