"""The connection. s3fs builds the client; requests name Bucket and Key themselves and have our own, bounded retries."""

import asyncio
import base64
import hashlib
import os
import random
import time
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import urlsplit

from aiobotocore.session import AioSession
from botocore.exceptions import ClientError
from botocore.utils import parse_timestamp
from fsspec.asyn import get_loop
from s3fs.core import S3FileSystem

from vfs_mcp import limits
from vfs_mcp.errors import InvalidArgument, Unavailable, VfsError
from vfs_mcp.settings import unknown_name

from .faults import EXPIRED, Refused, is_passing, lasting_fault

T = TypeVar("T")
Response = dict[str, Any]

# s3fs hands an option that it does not know to a session that drops it.
_OPTIONS = (
    "anon", "endpoint_url", "key", "secret", "token", "profile", "region_name", "use_ssl", "requester_pays",
    "client_kwargs", "config_kwargs", "s3_additional_kwargs", "username", "password",
)  # fmt: skip
_CONFIG = {
    "retries": {"total_max_attempts": 1},  # a hidden retry would hide that an answer was lost
    "connect_timeout": 4,
    "read_timeout": 10,
    "max_pool_connections": 2 * limits.STORE_CONNECTIONS,
    "request_checksum_calculation": "when_required",  # many stores lack the newer sums; writes send Content-MD5
    "response_checksum_validation": "when_required",
}


class Client:
    def __init__(self, bucket: str, options: Mapping[str, Any]) -> None:
        for name in options:
            if name not in _OPTIONS:
                raise InvalidArgument(unknown_name("S3 option", name, _OPTIONS))
        self.bucket = bucket
        self.extra: dict[str, Any] = dict(options.get("s3_additional_kwargs") or {})
        if options.get("requester_pays"):
            self.extra["RequestPayer"] = "requester"
        self.boto: Any = None
        self._options = options
        self._loop: asyncio.AbstractEventLoop = get_loop()  # type: ignore[no-untyped-call]
        self._opened: list[Any] = []
        self._connected_at = 0.0

    @property
    def endpoint(self) -> str:
        """Without any user or password."""
        return urlsplit(self.boto.meta.endpoint_url).netloc.rpartition("@")[2] if self.boto else "the store"

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def call(self, operation: str, **parameters: Any) -> Response:
        return self.run(self.request(operation, **parameters))

    async def connect(self) -> None:
        options = dict(self._options)
        self._connected_at = time.monotonic()
        try:
            session = AioSession(profile=options.pop("profile", None))  # type: ignore[no-untyped-call]
            parsers = session.get_component("response_parser_factory")  # type: ignore[no-untyped-call]
            parsers.set_parser_defaults(timestamp_parser=_timestamp)
            region = options.pop("region_name", None) or os.environ.get("AWS_REGION")
            options["client_kwargs"] = ({"region_name": region} if region else {}) | options.get("client_kwargs", {})
            options["config_kwargs"] = _CONFIG | options.get("config_kwargs", {})
            fs = S3FileSystem(
                session=session, asynchronous=True, skip_instance_cache=True, use_listings_cache=False, **options
            )
            self.boto = await fs.set_session()  # type: ignore[no-untyped-call]
        except Exception as error:
            raise lasting_fault(error) or InvalidArgument(
                f"The S3 client cannot be set up ({type(error).__name__}). Check the endpoint URL, which needs "
                "http:// or https://, the storage options and your AWS config file."
            ) from None
        self._opened.append(self.boto)
        self.boto.meta.events.register("before-sign.s3.DeleteObjects", _add_md5)
        for name in self.extra.keys() - (known := self._members("put_object")):
            raise InvalidArgument(unknown_name("name in s3_additional_kwargs", name, sorted(known)))

    async def request(self, operation: str, **parameters: Any) -> Response:
        """The response, with its body read. It raises `Refused`, or `Unavailable` once the retries are spent."""
        extra = {name: value for name, value in self.extra.items() if name in self._members(operation)}
        began, unsure, why = time.monotonic(), False, ""
        for attempt in range(limits.STORE_ATTEMPTS):
            if attempt:
                if time.monotonic() - began >= limits.STORE_SECONDS:
                    break
                await asyncio.sleep(random.uniform(0.05, 0.1) * 2**attempt)
            try:
                response: Response = await getattr(self.boto, operation)(Bucket=self.bucket, **extra | parameters)
                if "Body" in response:
                    async with response["Body"]:
                        response["Body"] = await response["Body"].read()
                return response
            except ClientError as error:
                status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
                code = str(error.response.get("Error", {}).get("Code", status))[:60]
                if code in EXPIRED and time.monotonic() - self._connected_at > 1:
                    await self.connect()  # the credentials file may have been renewed
                elif not is_passing(status, code):
                    raise Refused(status, code, unsure) from None
                unsure, why = unsure or (status >= 500 and code != "SlowDown"), f"it answers {status} {code}"
            except Exception as error:  # botocore, aiohttp and asyncio each have their own
                if fault := lasting_fault(error):
                    raise fault from None
                unsure, why = True, f"no answer: {type(error).__name__}"
        raise Unavailable(f"The store at {self.endpoint} is unavailable ({why}). Check that it is up, then retry.")

    async def reach(self, prefix: str, on_listing: Callable[..., None]) -> Response:
        """Connect, and list the root: a policy that allows only the prefix permits that, and not HeadBucket."""
        try:
            async with asyncio.timeout(limits.START_SECONDS):
                await self.connect()
                self.boto.meta.events.register("before-send.s3.ListObjectsV2", on_listing)
                response = await self.request("list_objects_v2", Prefix=prefix, MaxKeys=1)
        except TimeoutError:
            raise Unavailable(f"No answer from {self.endpoint}. Check the endpoint and the credentials.") from None
        except Refused as refusal:
            if isinstance(error := refusal.as_os_error(self.bucket), VfsError):
                raise error from None
            raise Unavailable(
                f"{self.endpoint} refused to list '{self.bucket}/{prefix}' ({refusal.status} {refusal.code}). Check "
                "the endpoint, the credentials, and that their policy allows s3:ListBucket on this prefix."
            ) from None
        if "Name" not in response and "KeyCount" not in response:
            raise Unavailable(f"{self.endpoint} answers, but not as S3 does. Check the endpoint and its port.")
        return response

    def close(self) -> None:
        while self._opened:
            with suppress(Exception):
                self.run(self._opened.pop().close())

    def _members(self, operation: str) -> set[str]:
        meta = self.boto.meta
        return set(meta.service_model.operation_model(meta.method_to_api_mapping[operation]).input_shape.members)


def md5_of(data: bytes) -> str:
    return base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()


def _add_md5(request: Any, **kwargs: Any) -> None:
    """Stores from before 2025 insist on it for a bulk delete."""
    if "Content-MD5" not in request.headers:
        request.headers["Content-MD5"] = md5_of(request.body)


def _timestamp(text: str) -> datetime:
    """botocore's parser takes most of a listing's time."""
    try:
        return datetime.fromisoformat(text)
    except (TypeError, ValueError):
        moment: datetime = parse_timestamp(text)  # type: ignore[no-untyped-call]
        return moment
