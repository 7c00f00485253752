"""The connection to Google Cloud Storage's JSON API.

gcsfs finds the endpoint and the credentials. Its own requests are not used, since they retry where we cannot see it,
and unpack an object that is stored with gzip.
"""

import asyncio
import io
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import aiohttp
from google.auth.exceptions import TransportError
from yarl import URL

from vfs_mcp.errors import Denied, Unavailable

from ..buckets.connection import (
    ANSWER_SECONDS,
    CONNECT_SECONDS,
    Answer,
    Connection,
    GarbledAnswer,
    Refused,
    untrusted_certificate,
)

RESUME_INCOMPLETE = 308
UNIFORM_ACCESS = "uniformAccess"  # the code that we give to a refusal that says that the bucket has no access lists


class GcsClient(Connection):
    service = "Google Cloud Storage"

    def __init__(self, fs: Any, bucket: str, owns_filesystem: bool) -> None:
        super().__init__(bucket)
        self.fs, self._owns_filesystem = fs, owns_filesystem
        self._origin = fs.base.removesuffix("/storage/v1/").rstrip("/")
        self.endpoint = urlsplit(self._origin).netloc.rpartition("@")[2]
        read_seconds = fs.storage_options.get("requests_timeout")
        if not isinstance(read_seconds, int | float):
            read_seconds = ANSWER_SECONDS
        self._timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=read_seconds)
        # gcsfs documents this method for asynchronous callers. Its session has the user's proxy and TLS settings.
        self._session: aiohttp.ClientSession = self.run(fs._set_session())

    def url(self, tail: str = "", api: str = "", **query: Any) -> str:
        """The address of the bucket's objects, or of what `tail` names beneath them. `api` is "/upload" or the like."""
        if self.fs.requester_pays:
            query["userProject"] = self.fs.project if self.fs.requester_pays is True else self.fs.requester_pays
        given = urlencode({name: value for name, value in query.items() if value is not None}, quote_via=quote)
        return f"{self._origin}{api}/storage/v1/b/{quote(self.bucket, safe='')}/o{tail}?{given}"

    def request(self, method: str, url: str, body: bytes = b"", headers: Mapping[str, str] | None = None) -> Answer:
        return self.send(lambda: self.attempt(method, url, body, headers), len(body))

    def request_json(
        self, method: str, url: str, expected: str, body: bytes = b"", headers: Mapping[str, str] | None = None
    ) -> dict[str, Any]:
        """An answer that lacks the field `expected` is not Google's, but perhaps a gateway's welcome page."""

        async def attempt() -> dict[str, Any]:
            answer = await self.attempt(method, url, body, headers)
            with suppress(ValueError):
                fields = json.loads(answer.body)
                if isinstance(fields, dict) and expected in fields:
                    return fields
            raise GarbledAnswer

        return self.send(attempt, len(body))

    async def attempt(self, method: str, url: str, body: bytes, headers: Mapping[str, str] | None) -> Answer:
        all_headers = {"Accept-Encoding": "identity", **(headers or {})}
        if self.fs.credentials.credentials is not None:
            await asyncio.to_thread(self._authorize, all_headers)
        async with self._session.request(
            method,
            URL(url, encoded=True),
            data=io.BytesIO(body) if body else None,
            headers=all_headers,
            timeout=self._timeout,
            allow_redirects=False,
            auto_decompress=False,
        ) as response:
            answer = Answer(response.status, response.headers, await response.read())
        # Only an upload's parts go by PUT. To any other request a 308 is a redirect, and nothing was done.
        if answer.status >= 300 and (method, answer.status) != ("PUT", RESUME_INCOMPLETE):
            raise self._refusal(answer, names_object="/o/" in urlsplit(url).path)
        return answer

    def close(self) -> None:
        if self._owns_filesystem:
            with suppress(Exception):
                self.run(self._session.close())

    def _authorize(self, headers: dict[str, str]) -> None:
        """This blocks while it renews a token."""
        try:
            self.fs.credentials.apply(headers)
        except TransportError:
            raise Unavailable("Google's token service cannot be reached. Check the network, then retry.") from None
        except Exception as error:
            raise Unavailable(
                f"The Google credentials cannot be renewed ({type(error).__name__}). Run `gcloud auth "
                "application-default login`, or check the key file in GOOGLE_APPLICATION_CREDENTIALS."
            ) from None

    def _meaning_of(self, error: Exception) -> Exception | None:
        if isinstance(error, aiohttp.ClientSSLError):
            return untrusted_certificate("SSL_CERT_FILE")
        if isinstance(error, aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError):
            return Unavailable("The endpoint is not a URL. Begin endpoint_url with http:// or https://.")
        return None

    def _refusal(self, answer: Answer, names_object: bool) -> Refused:
        status, reason = answer.status, ""
        with suppress(ValueError, LookupError, TypeError):
            reason = str(json.loads(answer.body)["error"]["errors"][0]["reason"])[:60]
        if status == 400 and b"uniform bucket-level access" in answer.body.lower():  # Its own reason is "invalid".
            reason = UNIFORM_ACCESS
        object_is_gone = status == 404 and names_object
        # A 412 also tells of a rule of the organisation that forbids the request.
        condition_failed = status == 412 and reason in ("conditionNotMet", "")
        error = FileNotFoundError(reason) if object_is_gone else self._error_for(status, reason)
        return Refused(status, reason, error, is_lost_race=object_is_gone or condition_failed)

    def _error_for(self, status: int, reason: str) -> OSError | None:
        if status == 404:
            return Unavailable(f"The bucket '{self.bucket}' does not exist. Check its name, or create it.")
        if status == 401:
            return Unavailable(
                "The store rejected the credentials, or none were found. Run `gcloud auth application-default login`, "
                "or set GOOGLE_APPLICATION_CREDENTIALS."
            )
        if reason in ("retentionPolicyNotMet", "objectUnderActiveHold"):
            return Denied(f"A hold or a retention policy keeps this object from being changed ({reason}).")
        return None
