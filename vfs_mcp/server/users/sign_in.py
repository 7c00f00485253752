"""The server as an OAuth resource server: the issuer's keys, who a token stands for, and the user of each request.

No token, and no part of one, goes into an error or a log.
"""

import asyncio
import hashlib
import json
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx2
import jwt
from starlette.datastructures import Headers
from starlette.responses import JSONResponse

from ... import limits
from ...errors import Denied, Unavailable
from ..connections import SignedIn
from ..dispatch import Dispatcher
from ..http_auth import host_of, is_loopback, is_private_channel
from .directory import Directory, Identity, is_user_name
from .settings import Auth, UserSettings

log = logging.getLogger(__name__)

# These all have a private half. A token that is unsigned, or signed with a shared secret, fits none of them.
_ALGORITHMS = {
    "RSA": ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    "P-256": ("ES256",),
    "P-384": ("ES384",),
    "P-521": ("ES512",),
    "Ed25519": ("EdDSA",),
    "Ed448": ("EdDSA",),
}
_LEAST_RSA_BITS = 2048
_UNKNOWN = "The token is not known here."
_REASONS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "The token has expired.",
    jwt.ImmatureSignatureError: "The token is not valid yet. Check the clocks.",
    jwt.InvalidIssuerError: "The token is from another issuer.",
    jwt.MissingRequiredClaimError: "The token must have the claims iss, aud and exp.",
}
METADATA_PATH = "/.well-known/oauth-protected-resource"


class SigningKey(NamedTuple):
    id: str | None
    algorithms: tuple[str, ...]
    key: Any


class _BadAnswer(Exception):
    """What was wrong with the issuer's answer, in words for the log."""


class Issuer:
    """The provider's signing keys: found by discovery, kept for a while, and fetched again when they rotate.

    Every method runs on the event loop. At most one fetch runs at a time, and all who need it wait for that one.
    """

    def __init__(self, url: str, clock: Callable[[], float] = time.monotonic) -> None:
        self.url = url  # Discovery may add or drop a last slash, since `iss` must match it exactly.
        self._clock = clock
        self._keys: list[SigningKey] = []
        self._keys_url: str | None = None
        self._fetched = -math.inf
        self._asked_on_demand = -math.inf
        self._fetch: asyncio.Task[None] | None = None

    def start_fetch(self) -> asyncio.Task[None]:
        if self._fetch is None or self._fetch.done():
            self._fetch = asyncio.create_task(self._fetch_keys())
        return self._fetch

    async def keys(self) -> list[SigningKey]:
        """Keys that the issuer has vouched for lately. They are renewed in the background at half their life."""
        age = self._clock() - self._fetched
        if age >= limits.ISSUER_KEYS_SECONDS:
            await self.refresh()
            if self._clock() - self._fetched >= limits.ISSUER_KEYS_SECONDS:
                raise Unavailable("The identity provider cannot be reached, so no token can be checked. Retry later.")
        elif age >= limits.ISSUER_KEYS_SECONDS / 2:
            self._fetch_if_due()
        return self._keys

    async def refresh(self) -> None:
        """Anyone can cause this with a made-up token, so it asks the issuer only now and then."""
        self._fetch_if_due()
        if self._fetch:
            await asyncio.shield(self._fetch)

    def _fetch_if_due(self) -> None:
        running = self._fetch and not self._fetch.done()
        if not running and self._clock() - self._asked_on_demand >= limits.ISSUER_RETRY_SECONDS:
            self._asked_on_demand = self._clock()
            self.start_fetch()

    async def _fetch_keys(self) -> None:
        try:
            async with asyncio.timeout(limits.ISSUER_SECONDS), await asyncio.to_thread(self._client) as client:
                self._keys_url = self._keys_url or await self._discover(client)
                listed = (await _get_object(client, self._keys_url)).get("keys")
            if not isinstance(listed, list):
                raise _BadAnswer(f"{self._keys_url} is not a set of keys")
        except (_BadAnswer, httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            self._keys_url = None  # It may have moved.
            log.warning("The keys of %s cannot be fetched: %s.", self.url, str(error) or type(error).__name__)
            return
        self._keys, self._fetched = [key for key in map(_signing_key, listed) if key], self._clock()
        if not self._keys:
            log.warning("%s publishes no usable signing key, so it admits no one.", self.url)

    def _client(self) -> httpx2.AsyncClient:
        """This reads the certificate store, which is too slow for the event loop. It follows no redirect."""
        direct = {"all://localhost": None, "all://127.0.0.1": None, "all://[::1]": None}
        return httpx2.AsyncClient(timeout=None, mounts=direct, headers={"Accept": "application/json"})

    async def _discover(self, client: httpx2.AsyncClient) -> str:
        """The address of the keys, from the issuer's OpenID Connect or OAuth (RFC 8414) metadata."""
        base = self.url.removesuffix("/")
        path = urlsplit(base).path
        origin = base.removesuffix(path)
        faults = []
        for url in (
            f"{base}/.well-known/openid-configuration",
            f"{origin}/.well-known/oauth-authorization-server{path}",
        ):
            try:
                return self._keys_url_in(await _get_object(client, url))
            except _BadAnswer as error:
                faults.append(str(error))
        raise _BadAnswer("; ".join(dict.fromkeys(faults)))

    def _keys_url_in(self, metadata: dict[str, Any]) -> str:
        named, url = str(metadata.get("issuer")), str(metadata.get("jwks_uri"))
        if named.removesuffix("/") != self.url.removesuffix("/"):
            raise _BadAnswer(f"its metadata calls the issuer {named[:200]!r}")
        if not is_private_channel(url) or (url.startswith("http:") and not is_loopback(host_of(self.url))):
            raise _BadAnswer("its metadata has no https jwks_uri")
        self.url = named
        return url


async def _get_object(client: httpx2.AsyncClient, url: str) -> dict[str, Any]:
    body = b""
    async with client.stream("GET", url) as response:
        if response.status_code != 200:
            raise _BadAnswer(f"{url} answered {response.status_code}")
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > limits.ISSUER_BYTES:
                raise _BadAnswer(f"{url} is over {limits.in_words(limits.ISSUER_BYTES)}")
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(body), dict):
            return value
    raise _BadAnswer(f"{url} is not a JSON object")


def _signing_key(jwk: Any) -> SigningKey | None:
    """None for a key that is for encryption, weak, malformed or of an unknown kind. It does not spoil the others."""
    with suppress(jwt.PyJWTError, AttributeError, KeyError, TypeError, ValueError):
        fitting = _ALGORITHMS["RSA" if jwk["kty"] == "RSA" else jwk["crv"]]
        algorithms = tuple(name for name in fitting if jwk.get("alg", name) == name)
        # A key whose private half ("d") is published proves nothing.
        if algorithms and jwk.get("use", "sig") == "sig" and "d" not in jwk:
            key = jwt.PyJWK(jwk, algorithms[0]).key
            if jwk["kty"] != "RSA" or key.key_size >= _LEAST_RSA_BITS:
                return SigningKey(jwk.get("kid"), algorithms, key)
    return None


class BadToken(Exception):
    """Why a token was refused, in words that are safe to send and fit in a header."""


class Verified(NamedTuple):
    identity: Identity
    expires: float | None = None  # in seconds since the epoch


class TokenChecker:
    def __init__(self, settings: Auth) -> None:
        self.issuer = Issuer(settings.issuer) if settings.issuer else None
        self._settings = settings
        self._names = {digest: name for name, digests in settings.tokens.items() for digest in digests}

    async def verify(self, token: str) -> Verified:
        """It raises `BadToken`, or `Unavailable` if the issuer cannot be asked."""
        # The time that a look-up takes tells something of a digest at most, and nothing of a token.
        digest = "sha256:" + hashlib.sha256(token.encode("latin-1")).hexdigest()
        if name := self._names.get(digest):
            return Verified(Identity(name))
        if self.issuer is None or len(token) > limits.TOKEN_BYTES:
            raise BadToken(_UNKNOWN)
        try:
            return await self._check(self.issuer, token)
        except (jwt.PyJWTError, ArithmeticError, RecursionError, TypeError, ValueError) as error:
            raise BadToken(_REASONS.get(type(error), _UNKNOWN)) from None

    async def _check(self, issuer: Issuer, token: str) -> Verified:
        header = jwt.get_unverified_header(token)
        claims = await _decoded(token, header, issuer)
        if claims is None:  # The keys may have rotated.
            await issuer.refresh()
            claims = await _decoded(token, header, issuer)
        if claims is None:
            raise BadToken("The token is not signed with one of the issuer's keys.")
        if _has_another_use(header, claims):
            raise BadToken("This is an ID token or a logout token. Send the access token.")
        self._check_audience(claims)
        if (expires := float(claims["exp"])) <= time.time():  # The leeway is for a token's start alone.
            raise jwt.ExpiredSignatureError
        return Verified(self._identity(claims), expires)

    def _check_audience(self, claims: dict[str, Any]) -> None:
        """Cognito's access tokens name only their client, unless the client asked for a resource."""
        audience = claims.get("aud", claims.get("client_id") if claims.get("token_use") == "access" else None)
        if audience is None:
            raise jwt.MissingRequiredClaimError("aud")
        if _names(audience).isdisjoint(self._settings.audience):
            raise BadToken("The token is meant for another audience.")

    def _identity(self, claims: dict[str, Any]) -> Identity:
        name = _claim(claims, self._settings.user_claim)
        if type(name) is int:
            name = str(name)
        if not is_user_name(name):
            raise BadToken("The token names no user. The operator can choose the claim with user_claim.")
        if name in self._settings.tokens:
            raise BadToken("The token's user has the name of one of this server's named tokens.")
        is_verified = any(str(claims.get(one)).lower() in ("true", "1") for one in ("email_verified", "xms_edov"))
        if self._settings.user_claim.lower().endswith("email") and not (is_verified or self._settings.trust_email):
            raise BadToken(
                "The token's email address is not verified. The operator can have the provider send email_verified or "
                "xms_edov, or set trust_email if users cannot choose their address."
            )
        scopes = claims.get("scope", claims.get("scp"))
        groups = _names(_claim(claims, self._settings.groups_claim))
        # Entra sends one of these two in place of a long list of groups.
        elsewhere = _claim(claims, f"_claim_names.{self._settings.groups_claim}") or claims.get("hasgroups")
        return Identity(
            name, groups, _names(scopes.split() if isinstance(scopes, str) else scopes), bool(elsewhere and not groups)
        )


async def _decoded(token: str, header: dict[str, Any], issuer: Issuer) -> dict[str, Any] | None:
    """None if no key signed it. The header only chooses among the issuer's keys, and never supplies one."""
    options: Any = {"require": ["iss", "exp"], "verify_aud": False, "verify_iat": False, "verify_sub": False}
    names, leeway = [issuer.url.removesuffix("/") + end for end in ("", "/")], limits.CLOCK_SKEW_SECONDS
    for key in await issuer.keys():
        if header.get("alg") in key.algorithms and (key.id is None or header.get("kid", key.id) == key.id):
            with suppress(jwt.InvalidSignatureError):
                return jwt.decode(token, key.key, key.algorithms, options, issuer=names, leeway=leeway)
    return None


def _has_another_use(header: dict[str, Any], claims: dict[str, Any]) -> bool:
    """Whether this is an ID token or a logout token. The same keys sign those, often for the same audience."""
    # The standards put a token's type in its header. Cognito has the claim `token_use`, and Keycloak has `typ`.
    labels = (header.get("typ"), claims.get("token_use"), claims.get("typ"))
    types = {str(label).lower().removeprefix("application/") for label in labels}
    if types & {"id", "id_token+jwt", "logout", "logout+jwt"} or claims.keys() & {"events", "at_hash", "c_hash"}:
        return True
    if types & {"at+jwt", "access", "bearer"} or claims.keys() & {"scope", "scp"}:
        return False
    # Entra's tokens have `tid` and `ver`, and only its access tokens name the client.
    return "nonce" in claims or (claims.keys() >= {"tid", "ver"} and claims.keys().isdisjoint({"azp", "appid"}))


def _claim(claims: dict[str, Any], name: str) -> Any:
    """A name with dots leads into nested objects, as `realm_access.roles` does, unless a claim has that very name."""
    if name in claims:
        return claims[name]
    value: Any = claims
    for part in name.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value


def _names(value: Any) -> frozenset[str]:
    return frozenset(one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str))


class SignIn:
    def __init__(self, owner: Dispatcher, settings: UserSettings) -> None:
        self._directory, auth = Directory(owner, settings), settings.auth
        self._tokens, self._scopes = TokenChecker(auth), auth.request_scopes
        # Some issuers want an audience that is no address, such as "api://files".
        self._address = next((one for one in auth.audience if one.startswith(("http://", "https://"))), "")
        self.public_host = host_of(self._address)
        self._metadata_paths = {METADATA_PATH + path for path in ("", "/mcp", urlsplit(self._address).path.rstrip("/"))}

    def start(self) -> None:
        """Fetch the keys now, so that a wrong issuer shows in the log before the first user comes."""
        if self._tokens.issuer:
            self._tokens.issuer.start_fetch()

    def metadata(self, path: str, headers: Headers) -> JSONResponse | None:
        """The document of RFC 9728, if the path asks for it. It needs no token."""
        if self._tokens.issuer is None or path not in self._metadata_paths:
            return None
        document: dict[str, Any] = {
            "resource": self._resource(headers),
            "authorization_servers": [self._tokens.issuer.url],
            "bearer_methods_supported": ["header"],
        }
        if self._scopes:
            document["scopes_supported"] = self._scopes
        return JSONResponse(document)

    async def admit(self, headers: Headers) -> SignedIn | JSONResponse:
        """The request's user, or the answer that turns it away."""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            return self._challenge(401, "Sign in, and send the header 'Authorization: Bearer TOKEN'.", headers)
        try:
            identity, expires = await self._tokens.verify(token.strip())
        except BadToken as error:
            return self._challenge(401, str(error), headers, "invalid_token")
        except Unavailable as error:  # A 401 would make the client throw away a token that may be good.
            return JSONResponse({"error": str(error), "code": error.code}, 503, {"Retry-After": "5"})
        if dispatcher := self._directory.dispatcher_for(identity):
            return SignedIn(identity.name, dispatcher, expires)
        why = self._directory.refusal(identity)
        if self._directory.dispatcher_for(identity._replace(scopes=identity.scopes.union(self._scopes))):
            return self._challenge(403, why, headers, "insufficient_scope")
        return JSONResponse({"error": why, "code": Denied.code}, 403)

    def _challenge(self, status: int, why: str, headers: Headers, error: str | None = None) -> JSONResponse:
        fields = {"error": error} if error else {}
        if error == "invalid_token":  # The reason for a 403 names the user, and a name may not fit in a header.
            fields["error_description"] = why
        if self._tokens.issuer:
            parts = urlsplit(self._resource(headers))
            fields["resource_metadata"] = f"{parts.scheme}://{parts.netloc}{METADATA_PATH}{parts.path.rstrip('/')}"
            if self._scopes:
                fields["scope"] = " ".join(self._scopes)
        challenge = ", ".join(f'{name}="{value}"' for name, value in fields.items())
        return JSONResponse({"error": why}, status, {"WWW-Authenticate": f"Bearer {challenge}".strip()})

    def _resource(self, headers: Headers) -> str:
        """The address that clients know this server by. The `Host` has been checked already."""
        if self._address:
            return self._address
        host = urlsplit(f"//{headers['host']}").netloc
        scheme = "http" if is_loopback(host_of(f"//{host}")) else "https"
        return f"{scheme}://{host}/mcp"
