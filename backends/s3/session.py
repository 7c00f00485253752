"""Build the botocore client, from storage options as s3fs takes them."""

import base64
import hashlib
import os
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Any

from aiobotocore.httpsession import AIOHTTPSession
from aiobotocore.session import AioSession
from botocore.loaders import create_loader
from botocore.utils import parse_timestamp
from s3fs.core import S3FileSystem

from vfs_mcp import limits
from vfs_mcp.errors import InvalidArgument
from vfs_mcp.settings import unknown_name

from .faults import lasting_fault

# s3fs hands an option that it does not know to a session that drops it.
_OPTIONS = (
    "anon", "endpoint_url", "key", "secret", "token", "profile", "region_name", "use_ssl", "requester_pays",
    "client_kwargs", "config_kwargs", "s3_additional_kwargs", "username", "password",
)  # fmt: skip
# These tune s3fs's own caches and files, which are not used.
_IDLE_OPTIONS = (
    "use_listings_cache", "listings_expiry_time", "skip_instance_cache", "default_block_size", "default_cache_type",
    "default_fill_cache", "max_concurrency",
)  # fmt: skip
_CONFIG = {
    "connect_timeout": 4,
    "read_timeout": 10,
    "max_pool_connections": 2 * limits.STORE_CONNECTIONS,
    "request_checksum_calculation": "when_required",  # many stores lack the newer sums; writes send Content-MD5
    "response_checksum_validation": "when_required",
}
_loader = cache(create_loader)  # parsing S3's API description is most of the cost of a second client


class _SendsOnce(AIOHTTPSession):
    async def _get_session(self, proxy_url: str | None) -> Any:
        session = await super()._get_session(proxy_url)  # type: ignore[no-untyped-call]
        session._retry_connection = False  # aiohttp would repeat a PUT whose connection drops
        return session


# A hidden retry would hide that an answer was lost.
_NO_RETRIES = {"retries": {"total_max_attempts": 1}, "http_session_cls": _SendsOnce}


def checked(options: Mapping[str, Any]) -> dict[str, Any]:
    used = {name: value for name, value in options.items() if name not in _IDLE_OPTIONS}
    for name, value in used.items():
        if name not in _OPTIONS:
            raise InvalidArgument(unknown_name("S3 option", name, _OPTIONS))
        if name.endswith("_kwargs") and not isinstance(value, Mapping):
            raise InvalidArgument(f"The S3 option {name} is a table. Write it as -o {name}.NAME=VALUE.")
    return used


async def new_client(given: Mapping[str, Any]) -> Any:
    options = dict(given)
    try:
        session: Any = AioSession(profile=options.pop("profile", None))  # type: ignore[no-untyped-call]
        session.register_component("data_loader", _loader(os.environ.get("AWS_DATA_PATH")))
        session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_timestamp)
        region = options.pop("region_name", None) or os.environ.get("AWS_REGION")
        options["client_kwargs"] = ({"region_name": region} if region else {}) | options.get("client_kwargs", {})
        options["config_kwargs"] = _CONFIG | options.get("config_kwargs", {}) | _NO_RETRIES
        fs = S3FileSystem(
            session=session, asynchronous=True, skip_instance_cache=True, use_listings_cache=False, **options
        )
        boto = await fs.set_session()  # type: ignore[no-untyped-call]
    except Exception as error:
        raise lasting_fault(error) or InvalidArgument(
            f"The S3 client cannot be set up ({type(error).__name__}). Check the endpoint URL, which needs http:// or "
            "https://, the storage options, your AWS config file and any credential_process in it."
        ) from None
    boto.meta.events.register("before-sign.s3.DeleteObjects", _add_md5)
    return boto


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
