"""The server as an OAuth resource server: its metadata, its challenges, and the user of each request."""

from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse

from ...errors import Denied, Unavailable
from ..connections import SignedIn
from ..dispatch import Dispatcher
from ..http_auth import host_of, is_loopback
from .directory import Directory
from .settings import UserSettings
from .tokens import BadToken, TokenChecker

METADATA_PATH = "/.well-known/oauth-protected-resource"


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
