"""The connection. Requests name Bucket and Key themselves and have our own, bounded retries."""

import asyncio
import random
import time
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

from botocore.exceptions import ClientError, ConnectTimeoutError, EndpointConnectionError
from botocore.parsers import ResponseParserError
from fsspec.asyn import get_loop

from vfs_mcp import limits
from vfs_mcp.errors import InvalidArgument, Unavailable, VfsError
from vfs_mcp.settings import unknown_name

from .faults import BAD_CREDENTIALS, GarbledAnswer, Refused, Unanswered, is_passing, lasting_fault
from .outage import unless_given_up
from .session import checked, new_client

T = TypeVar("T")
Response = dict[str, Any]
PAUSE_SECONDS = 0.1  # doubled before each retry
RENEW_SECONDS = 1.0  # between two readings of rejected credentials

_SLOWEST_UPLOAD = 32 * limits.KIB  # a second; the client has no time-out for a store that stops reading
_GARBLED = (GarbledAnswer, ResponseParserError)


class Client:
    def __init__(self, bucket: str, options: Mapping[str, Any]) -> None:
        options = checked(options)
        self.bucket = bucket
        self.extra: dict[str, Any] = dict(options.get("s3_additional_kwargs") or {})
        if options.get("requester_pays"):
            self.extra["RequestPayer"] = "requester"
        self.boto: Any = None
        self._options = options
        self._loop: asyncio.AbstractEventLoop = get_loop()  # type: ignore[no-untyped-call]
        self._opened: list[Any] = []
        self._connected_at = 0.0
        self._renewing = asyncio.Lock()
        self._hanging = False  # the last request ran out of time

    @property
    def endpoint(self) -> str:
        return str(urlsplit(self.boto.meta.endpoint_url).netloc) if self.boto else "the store"

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def call(self, operation: str, **parameters: Any) -> Response:
        with unless_given_up():
            return self.run(self.request(operation, **parameters))

    async def connect(self) -> None:
        self.boto = await new_client(self._options)
        self._opened.append(self.boto)
        self._connected_at = time.monotonic()
        if "@" in urlsplit(self.boto.meta.endpoint_url).netloc:
            raise InvalidArgument("The endpoint URL holds a user or password. Give those as AWS credentials instead.")
        for name in self.extra.keys() - (known := self._members("put_object")):
            raise InvalidArgument(unknown_name("name in s3_additional_kwargs", name, sorted(known)))

    async def request(self, operation: str, **parameters: Any) -> Response:
        """The response, with its body read. It raises `Refused`, or `Unanswered` once the retries are spent."""
        extra = {name: value for name, value in self.extra.items() if name in self._members(operation)}
        began, unsure, why = time.monotonic(), False, ""
        # A failed change asks what landed and rolls back. Those requests must not each wait the whole time again.
        deadline = began + limits.STORE_SECONDS / (4 if self._hanging else 1)
        for attempt in range(limits.STORE_ATTEMPTS):
            if attempt:
                if time.monotonic() >= deadline:
                    break
                await asyncio.sleep(random.uniform(0.5, 1) * PAUSE_SECONDS * 2**attempt)
            boto = self.boto
            try:
                response = await _send(boto, operation, {"Bucket": self.bucket} | extra | parameters)
                self._hanging = False
                return response
            except ClientError as error:
                status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
                code = str(error.response.get("Error", {}).get("Code", status))[:60]
                if not (is_passing(status, code) or (code in BAD_CREDENTIALS and await self._renew(boto))):
                    self._hanging = False
                    raise Refused(status, code, unsure) from None
                unsure, why = unsure or (status >= 500 and code != "SlowDown"), f"it answers {status} {code}"
            except Exception as error:  # botocore, aiohttp and asyncio each have their own
                if fault := lasting_fault(error):
                    raise fault from None
                unsure = unsure or not isinstance(error, EndpointConnectionError | ConnectTimeoutError)
                why = "it does not answer as S3 does" if isinstance(error, _GARBLED) else _silence(error)
        self._hanging = time.monotonic() >= deadline
        outage = Unanswered(f"The store at {self.endpoint} is unavailable ({why}). Check that it is up, then retry.")
        outage.unsure = unsure
        raise outage

    async def reach(self, prefix: str, on_listing: Callable[..., None]) -> Response:
        """Connect, and list the root: a policy that allows only the prefix permits that, and not HeadBucket."""
        try:
            async with asyncio.timeout(limits.START_SECONDS):
                await self.connect()
                self.boto.meta.events.register("before-send.s3.ListObjectsV2", on_listing)
                return await self.request("list_objects_v2", Prefix=prefix, MaxKeys=1)
        except TimeoutError:
            raise Unavailable(f"No answer from {self.endpoint}. Check the endpoint and the credentials.") from None
        except Refused as refusal:
            if isinstance(error := refusal.as_os_error(self.bucket), VfsError):
                raise error from None
            raise Unavailable(
                f"{self.endpoint} refused to list '{self.bucket}/{prefix}' ({refusal.status} {refusal.code}). Check "
                "the endpoint, the credentials, and that their policy allows s3:ListBucket on this prefix."
            ) from None

    def close(self) -> None:
        while self._opened:
            with suppress(Exception):
                self.run(self._opened.pop().close())

    async def _renew(self, rejected: Any) -> bool:
        """Read the credentials again, as their file may have been renewed. False if that was only just done."""
        async with self._renewing:
            if self.boto is rejected and time.monotonic() - self._connected_at >= RENEW_SECONDS:
                await self.connect()
                while len(self._opened) > 2:  # the one before may still have requests under way
                    await self._opened.pop(0).close()
            return self.boto is not rejected

    def _members(self, operation: str) -> set[str]:
        meta = self.boto.meta
        return set(meta.service_model.operation_model(meta.method_to_api_mapping[operation]).input_shape.members)


async def _send(boto: Any, operation: str, parameters: dict[str, Any]) -> Response:
    body = parameters.get("Body")
    async with asyncio.timeout(limits.STORE_SECONDS + len(body) / _SLOWEST_UPLOAD if body else None):
        response: Response = await getattr(boto, operation)(**parameters)
    if "Body" in response:
        async with response["Body"]:
            response["Body"] = await response["Body"].read()
    if operation == "list_objects_v2" and not _is_listing(response):
        raise GarbledAnswer
    return response


def _is_listing(response: Response) -> bool:
    """botocore takes any page, or none, for an empty listing."""
    if response.get("IsTruncated"):
        return bool(response.get("NextContinuationToken"))
    return "Name" in response or "KeyCount" in response


def _silence(error: Exception) -> str:
    if isinstance(error, EndpointConnectionError | ConnectTimeoutError):
        return "cannot connect"
    return "no answer in time" if "Timeout" in type(error).__name__ else f"no answer: {type(error).__name__}"
