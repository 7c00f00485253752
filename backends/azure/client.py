"""The connection to Azure Blob Storage. adlfs finds the account and the credentials, and Azure's own library sends."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from azure.core import exceptions
from azure.core.pipeline.transport import AioHttpTransport
from azure.storage.blob.aio import BlobServiceClient

from vfs_mcp import limits
from vfs_mcp.errors import Denied, Unavailable, Unsupported

from ..buckets.connection import (
    ANSWER_SECONDS,
    CONNECT_SECONDS,
    Connection,
    GarbledAnswer,
    Refused,
    archived,
    caused_by,
    untrusted_certificate,
)

_LOST_RACE = frozenset({
    "ConditionNotMet", "SourceConditionNotMet", "TargetConditionNotMet", "BlobAlreadyExists", "PathAlreadyExists",
    "BlobNotFound", "InvalidBlockList",  # another writer's commit discards the blocks that we have staged
})  # fmt: skip
_BAD_CREDENTIALS = frozenset({"AuthenticationFailed", "InvalidAuthenticationInfo", "NoAuthenticationInformation"})
_NO_ANSWER = (
    exceptions.ServiceRequestError, exceptions.ServiceResponseError, exceptions.IncompleteReadError,
    aiohttp.ClientError, TimeoutError,
)  # fmt: skip
_HELD_BY = {
    "LeaseIdMissing": "Another program holds a lease on this blob. Retry once it has let go.",
    "SnapshotsPresent": "This blob has snapshots, which a delete would destroy. Ask the user to remove them.",
    "BlobImmutableDueToPolicy": "A retention policy keeps this blob from being changed. Tell the user.",
    "BlobImmutableDueToLegalHold": "A legal hold keeps this blob from being changed. Tell the user.",
}


class AzureClient(Connection):
    service = "Azure Blob Storage"

    def __init__(self, fs: Any, container: str) -> None:
        super().__init__(container)
        self.endpoint = urlsplit(fs.service_client.url).netloc.rpartition("@")[2]
        self._session = self.run(_new_session())
        transport = AioHttpTransport(
            session=self._session,
            session_owner=False,
            connection_timeout=fs.storage_options.get("connection_timeout") or CONNECT_SECONDS,
            read_timeout=fs.storage_options.get("read_timeout") or ANSWER_SECONDS,
            connection_data_block_size=256 * limits.KIB,
        )
        self.credential = fs.service_client.credential
        self.uses_tokens = hasattr(self.credential, "get_token")
        self.account: Any = BlobServiceClient(
            fs.service_client.url, self.credential, transport=transport, retry_total=0
        )
        self.container: Any = self.account.get_container_client(container)

    def close(self) -> None:
        with suppress(Exception):
            self.run(self._session.close())

    def _meaning_of(self, error: Exception) -> Exception | None:
        response = getattr(error, "response", None)
        is_from_store = response is not None and urlsplit(response.request.url).netloc == self.endpoint
        if isinstance(error, exceptions.ClientAuthenticationError) and not is_from_store:
            return Unavailable(
                f"No usable Azure credentials were found ({type(error).__name__}). Run `az login`, or set "
                "AZURE_STORAGE_CONNECTION_STRING or AZURE_STORAGE_ACCOUNT_KEY; for a public container, -o anon=true."
            )
        if response is not None and response.status_code >= 300:
            return self._refusal(response.status_code, response.headers.get("x-ms-error-code", "")[:60])
        if caused_by(error, aiohttp.ClientSSLError):
            return untrusted_certificate("SSL_CERT_FILE")
        if isinstance(error, _NO_ANSWER):
            return None
        return GarbledAnswer()  # the library raises anything when a header or an element is missing

    def _refusal(self, status: int, code: str) -> Refused:
        source_is_gone = code == "CannotVerifyCopySource" and status in (404, 412)
        is_lost_race = code in _LOST_RACE or source_is_gone or (status == 412 and not code)
        refusal = Refused(status, code, self._error_for(code), is_lost_race)
        refusal.is_temporary |= code == "Md5Mismatch"
        return refusal

    def _error_for(self, code: str) -> OSError | None:
        if code == "ContainerNotFound":
            name = self.bucket
            return Unavailable(f"The container '{name}' does not exist. Check its name and the account, or create it.")
        if code in _BAD_CREDENTIALS:
            return Unavailable(f"The store rejected the credentials ({code}). Check them, and this machine's clock.")
        if code in ("BlobArchived", "BlobBeingRehydrated"):
            return archived()
        if code in _HELD_BY:
            return Denied(_HELD_BY[code])
        if code in ("InvalidUri", "InvalidResourceName", "OutOfRangeInput"):
            return Unsupported(f"Azure does not take this name ({code}). Use a shorter or plainer one.")
        return FileNotFoundError(code) if code == "BlobNotFound" else None


async def _new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        trust_env=True, cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False, middlewares=[_send_once]
    )


async def _send_once(
    request: aiohttp.ClientRequest, send: Callable[[aiohttp.ClientRequest], Awaitable[aiohttp.ClientResponse]]
) -> aiohttp.ClientResponse:
    """aiohttp repeats a PUT that fails with one of these errors, which would hide that its answer was lost."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError(type(error).__name__) from error
