"""Plain GETs and HEADs without botocore's request machinery, which costs several times the request itself.

They use the client's own credentials and connection pool, so its proxy and TLS settings too, and the address and
region that it signed its last listing for. Any answer but the expected one falls back to the client.
"""

import re
from typing import Any
from urllib.parse import quote

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest

from .client import Client

_SCOPE = re.compile(r"AWS4-HMAC-SHA256 Credential=[^/]+/\d+/([^/]+)/s3/")


class Direct:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._base: str | None = None
        self._region: str | None = None  # None for anonymous requests

    def learn(self, request: Any, **kwargs: Any) -> None:
        """A handler for botocore's `before-send` of a listing."""
        signature = request.headers.get("Authorization", b"")
        scope = _SCOPE.match(signature.decode() if isinstance(signature, bytes) else signature)
        special = any(name.startswith(("SSECustomer", "RequestPayer", "Expected")) for name in self._client.extra)
        self._base = None if special or (signature and not scope) else request.url.partition("?")[0].rstrip("/")
        self._region = scope[1] if scope else None

    async def send(self, method: str, key: str, headers: dict[str, str]) -> tuple[int, str | None, bytes]:
        """The status, ETag and body; status 0 if this way is closed or failed."""
        if self._base is None:
            return 0, None, b""
        boto = self._client.boto
        request = AWSRequest(method, f"{self._base}/{quote(key, safe='/~')}", headers)  # type: ignore[no-untyped-call]
        try:
            if self._region:
                credentials = await boto._get_credentials().get_frozen_credentials()
                S3SigV4Auth(credentials, "s3", self._region).add_auth(request)  # type: ignore[no-untyped-call]
            response = await boto._endpoint.http_session.send(request.prepare())  # type: ignore[no-untyped-call]
            return response.status_code, response.headers.get("ETag"), await response.content
        except Exception:
            return 0, None, b""
