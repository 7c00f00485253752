"""The connection to S3: botocore's client, built from storage options as s3fs takes them, and what its errors mean.

Requests name their Bucket and Key themselves, so no name is ever taken for a pattern.
"""

import asyncio
import errno
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from aiobotocore.credentials import AioCredentials
from aiobotocore.session import AioSession
from botocore import exceptions
from botocore.loaders import create_loader
from botocore.parsers import ResponseParserError
from botocore.utils import parse_timestamp
from s3fs.core import S3FileSystem

from vfs_mcp import limits
from vfs_mcp.errors import InvalidArgument, Unavailable, Unsupported
from vfs_mcp.settings import unknown_name

from ..buckets.bucket import md5_of
from ..buckets.connection import (
    ANSWER_SECONDS,
    CONNECT_SECONDS,
    Connection,
    GarbledAnswer,
    Refused,
    archived,
    untrusted_certificate,
)
from . import internals

Response = dict[str, Any]
RENEW_SECONDS = 1.0  # between two readings of rejected credentials
_BAD_CREDENTIALS = frozenset({
    "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired",
    "InvalidClientTokenId", "ExpiredToken", "ExpiredTokenException",
})  # fmt: skip
TEMPORARY = frozenset({
    "SlowDown", "Throttling", "ThrottlingException", "RequestLimitExceeded", "RequestTimeout", "InternalError",
    "BadDigest", "IncompleteBody", "XAmzContentSHA256Mismatch", "OperationAborted", "ServiceUnavailable",
})  # fmt: skip
_WRONG_REGION = frozenset({"AuthorizationHeaderMalformed", "PermanentRedirect", "InvalidRegion"})
_LOST_RACE = frozenset({"PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey", "NoSuchUpload"})
_CREDENTIAL_ERRORS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.CredentialRetrievalError,
    exceptions.SSOError,
    exceptions.TokenRetrievalError,
)
# s3fs hands an option that it does not know to a session that drops it.
_OPTIONS = (
    "anon", "endpoint_url", "key", "secret", "token", "profile", "region_name", "use_ssl", "requester_pays",
    "client_kwargs", "config_kwargs", "s3_additional_kwargs", "username", "password",
)  # fmt: skip
# These tune s3fs's own caches and files, which are not used.
_IGNORED_OPTIONS = (
    "use_listings_cache", "listings_expiry_time", "skip_instance_cache", "default_block_size", "default_cache_type",
    "default_fill_cache", "max_concurrency",
)  # fmt: skip
_CONFIG = {
    "connect_timeout": CONNECT_SECONDS,
    "read_timeout": ANSWER_SECONDS,
    "max_pool_connections": 2 * limits.STORE_CONNECTIONS,
    "request_checksum_calculation": "when_required",  # many stores lack the newer sums; writes send Content-MD5
    "response_checksum_validation": "when_required",
}
_loader = cache(create_loader)  # parsing S3's API description is most of the cost of a second client


class S3Client(Connection):
    service = "S3"

    def __init__(self, bucket: str, options: Mapping[str, Any]) -> None:
        super().__init__(bucket)
        self._options = _checked_options(options)
        # These parameters go with every request that takes them.
        self.extra: dict[str, Any] = dict(self._options.get("s3_additional_kwargs") or {})
        if self._options.get("requester_pays"):
            self.extra["RequestPayer"] = "requester"
        self.boto: Any = None
        self.credentials: Any = None  # None for anonymous requests
        self._open_clients: list[Any] = []
        self._connected_at = 0.0
        self._renewing = asyncio.Lock()

    @property
    def reads_need_headers(self) -> bool:
        """Whether a GET needs more than its address and signature."""
        return any(name.startswith(("SSECustomer", "RequestPayer", "Expected")) for name in self.extra)

    async def connect(self) -> None:
        self.boto, self.credentials = await self._new_client()
        self._open_clients.append(self.boto)
        self._connected_at = time.monotonic()
        endpoint = urlsplit(self.boto.meta.endpoint_url).netloc
        if "@" in endpoint:
            raise InvalidArgument("The endpoint URL holds a user or password. Give those as AWS credentials instead.")
        self.endpoint = endpoint
        known = self._parameters_of("put_object")
        for name in self.extra:
            if name not in known:
                raise InvalidArgument(unknown_name("name in s3_additional_kwargs", name, sorted(known)))

    def call(self, operation: str, **parameters: Any) -> Response:
        """The response, with its body read."""
        extra = {name: value for name, value in self.extra.items() if name in self._parameters_of(operation)}
        request = {"Bucket": self.bucket} | extra | parameters
        return self.send(lambda: self._attempt(operation, request), len(parameters.get("Body", b"")))

    def close(self) -> None:
        while self._open_clients:
            with suppress(Exception):
                self.run(self._open_clients.pop().close())

    async def _new_client(self) -> tuple[Any, Any]:
        """The client, and the credentials that it signs with, if any. A credential_process may first ask for a code."""
        try:
            async with asyncio.timeout(limits.CREDENTIAL_SECONDS):
                fs = _filesystem(dict(self._options))
                credentials = await _credentials_of(fs)
                boto = await fs.set_session()
        except TimeoutError:
            raise Unavailable(
                f"No AWS credentials came within {limits.CREDENTIAL_SECONDS:g} s. If the profile's credential_process "
                "asks for a code, run it once in a terminal, then start again."
            ) from None
        except Exception as error:
            raise self._meaning_of(error) or InvalidArgument(
                f"The S3 client cannot be set up ({type(error).__name__}). Check the endpoint URL, which needs http:// "
                "or https://, the storage options, your AWS config file and any role or credential_process in it."
            ) from None
        boto.meta.events.register("before-sign.s3.DeleteObjects", _add_md5)
        boto.meta.events.register_first("choose-signer.s3.GetObject", _sign_links_with_v4)
        return boto, credentials

    async def _attempt(self, operation: str, request: dict[str, Any]) -> Response:
        boto = self.boto
        try:
            response: Response = await getattr(boto, operation)(**request)
        except exceptions.ClientError as error:
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            code = str(error.response.get("Error", {}).get("Code", status))[:60]
            refusal = Refused(status, code, _error_for(code, self.bucket), status == 412 or code in _LOST_RACE)
            refusal.is_temporary |= code in TEMPORARY
            if code in _BAD_CREDENTIALS:
                refusal.is_temporary = await self._renew_credentials(boto)
            raise refusal from None
        except ResponseParserError:
            raise GarbledAnswer from None
        if "Body" in response:
            async with response["Body"]:
                response["Body"] = await response["Body"].read()
        if operation == "list_objects_v2" and not _is_listing(response):
            raise GarbledAnswer
        return response

    def _meaning_of(self, error: Exception) -> OSError | None:
        if isinstance(error, exceptions.MissingDependencyException):
            return Unsupported(
                "This AWS profile or bucket needs AWS's common runtime, as a profile made by `aws login` does. "
                "Install it beside vfs-mcp: pip install 'botocore[crt]'"
            )
        if type(error).__name__.startswith("Login"):  # by name, since older versions of botocore lack these classes
            return Unavailable(f"The AWS login cannot be used ({type(error).__name__}). Run `aws login` again.")
        if isinstance(error, _CREDENTIAL_ERRORS):
            return Unavailable(
                f"No usable AWS credentials were found ({type(error).__name__}). Set AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; for a public bucket, pass -o anon=true."
            )
        if isinstance(error, exceptions.ProfileNotFound):
            return InvalidArgument(f"{error}. Check AWS_PROFILE or -o profile, and your AWS credentials file.")
        if isinstance(error, exceptions.ParamValidationError):
            return InvalidArgument("The bucket's name or a storage option is not valid for S3. Check them.")
        if isinstance(error, exceptions.SSLError):
            return untrusted_certificate("AWS_CA_BUNDLE")
        return None

    async def _renew_credentials(self, rejected_client: Any) -> bool:
        """Read the credentials again, as their file may have been renewed. False if that was only just done."""
        async with self._renewing:
            if self.boto is rejected_client and time.monotonic() - self._connected_at >= RENEW_SECONDS:
                await self.connect()
                while len(self._open_clients) > 2:  # the one before may still have requests under way
                    await self._open_clients.pop(0).close()
            return self.boto is not rejected_client

    def _parameters_of(self, operation: str) -> set[str]:
        meta = self.boto.meta
        return set(meta.service_model.operation_model(meta.method_to_api_mapping[operation]).input_shape.members)


def _is_listing(response: Response) -> bool:
    """botocore takes any page, or none, for an empty listing."""
    if response.get("IsTruncated"):
        return bool(response.get("NextContinuationToken"))
    return "Name" in response or "KeyCount" in response


def _error_for(code: str, bucket: str) -> OSError | None:
    if code == "NoSuchBucket":
        return Unavailable(f"The bucket '{bucket}' does not exist. Check its name and the endpoint, or create it.")
    if code in _WRONG_REGION:
        return Unavailable(f"The store rejected the region ({code}). Set AWS_REGION to the bucket's.")
    if code in _BAD_CREDENTIALS:
        return Unavailable(f"The store rejected the credentials ({code}). Check the key, secret and token.")
    if code == "RequestTimeTooSkewed":
        return Unavailable("The store says that this machine's clock is wrong. Set it.")
    if code == "InvalidObjectState":
        return archived()
    if code in ("KeyTooLongError", "XMinioInvalidObjectName"):
        return OSError(errno.ENAMETOOLONG, code)
    if code in ("XMinioStorageFull", "QuotaExceeded", "XMinioAdminBucketQuotaExceeded", "EntityTooLarge"):
        return OSError(errno.ENOSPC, code)
    return FileNotFoundError(code) if code == "NoSuchKey" else None  # A bare 404 may come from a gateway with no store.


def _checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    used = {name: value for name, value in options.items() if name not in _IGNORED_OPTIONS}
    for name, value in used.items():
        if name not in _OPTIONS:
            raise InvalidArgument(unknown_name("S3 option", name, _OPTIONS))
        if name.endswith("_kwargs") and not isinstance(value, Mapping):
            raise InvalidArgument(f"The S3 option {name} is a table. Write it as -o {name}.NAME=VALUE.")
    return used


def _read_timestamp(text: str) -> datetime:
    """botocore's own reader takes most of a listing's time. Listings have the ISO form, and headers that of e-mail."""
    try:
        return parsedate_to_datetime(text) if text.endswith(" GMT") else datetime.fromisoformat(text)
    except (AttributeError, TypeError, ValueError):
        moment: datetime = parse_timestamp(text)  # type: ignore[no-untyped-call]
        return moment


def _filesystem(options: dict[str, Any]) -> Any:
    session: Any = AioSession(profile=options.pop("profile", None))  # type: ignore[no-untyped-call]
    session.register_component("data_loader", _loader(os.environ.get("AWS_DATA_PATH")))
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_read_timestamp)
    client_kwargs = dict(options.get("client_kwargs", {}))
    if region := options.pop("region_name", None) or os.environ.get("AWS_REGION"):
        client_kwargs.setdefault("region_name", region)
    no_retries = {"retries": {"total_max_attempts": 1}, "http_session_cls": internals.SessionThatSendsOnce}
    options["client_kwargs"] = client_kwargs
    options["config_kwargs"] = _CONFIG | options.get("config_kwargs", {}) | no_retries
    return S3FileSystem(
        session=session, asynchronous=True, skip_instance_cache=True, use_listings_cache=False, **options
    )


async def _credentials_of(fs: Any) -> Any:
    if fs.anon:
        return None
    key = fs.key or fs.client_kwargs.get("aws_access_key_id")
    secret = fs.secret or fs.client_kwargs.get("aws_secret_access_key")
    if key or secret:
        token = fs.token or fs.client_kwargs.get("aws_session_token")
        return AioCredentials(key, secret, token)  # type: ignore[no-untyped-call]
    credentials = await fs.session.get_credentials()
    if credentials:
        await credentials.get_frozen_credentials()  # a role's credentials are fetched only when they are first used
    return credentials


def _sign_links_with_v4(signature_version: Any, **kwargs: Any) -> str | None:
    """botocore would sign a download address with version 2, which newer buckets refuse."""
    return "s3v4-query" if signature_version in ("v4-query", "s3v4-query") else None


def _add_md5(request: Any, **kwargs: Any) -> None:
    """Stores from before 2025 insist on it for a bulk delete."""
    if "Content-MD5" not in request.headers:
        request.headers["Content-MD5"] = md5_of(request.body)
