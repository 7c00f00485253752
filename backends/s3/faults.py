"""What a failed request means. Messages never quote the store's own, which can echo a key id or a signature."""

import errno

from botocore import exceptions

from vfs_mcp.errors import InvalidArgument, Unavailable, Unsupported

BAD_CREDENTIALS = frozenset({
    "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired",
    "InvalidClientTokenId", "ExpiredToken", "ExpiredTokenException",
})  # fmt: skip
_PASSING = frozenset({
    "SlowDown", "Throttling", "ThrottlingException", "RequestLimitExceeded", "RequestTimeout", "InternalError",
    "BadDigest", "IncompleteBody", "XAmzContentSHA256Mismatch", "OperationAborted", "ServiceUnavailable",
})  # fmt: skip
_WRONG_REGION = frozenset({"AuthorizationHeaderMalformed", "PermanentRedirect", "InvalidRegion"})
_LOST_RACE = frozenset({"PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"})
_CREDENTIAL_ERRORS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.CredentialRetrievalError,
    exceptions.SSOError,
    exceptions.TokenRetrievalError,
)


class Refused(Exception):
    """The store answered, and said no. `unsure` is set if an earlier attempt may have taken effect."""

    def __init__(self, status: int, code: str, unsure: bool) -> None:
        self.status, self.code, self.unsure = status, code, unsure

    @property
    def is_lost_race(self) -> bool:
        return self.status == 412 or self.code in _LOST_RACE

    def as_os_error(self, bucket: str) -> OSError:
        if self.code == "NoSuchBucket":
            return Unavailable(f"The bucket '{bucket}' does not exist. Check its name and the endpoint, or create it.")
        if self.code in _WRONG_REGION:
            return Unavailable(f"The store rejected the region ({self.code}). Set AWS_REGION to the bucket's.")
        if self.code in BAD_CREDENTIALS:
            return Unavailable(f"The store rejected the credentials ({self.code}). Check the key, secret and token.")
        if self.code == "RequestTimeTooSkewed":
            return Unavailable("The store says that this machine's clock is wrong. Set it.")
        if self.code == "InvalidObjectState":
            return Unsupported("This object is archived. Restore it with the store's own tools first.")
        if self.code in ("KeyTooLongError", "XMinioInvalidObjectName"):
            return OSError(errno.ENAMETOOLONG, self.code)
        if self.code in ("XMinioStorageFull", "QuotaExceeded", "XMinioAdminBucketQuotaExceeded", "EntityTooLarge"):
            return OSError(errno.ENOSPC, self.code)
        if self.status == 403:
            return PermissionError(self.code)
        if self.code == "NoSuchKey":  # a bare 404 may come from a gateway whose store is gone
            return FileNotFoundError(self.code)
        return Unavailable(f"The store refused the request ({self.status} {self.code}). If it lasts, tell the user.")


class Unanswered(Unavailable):
    """The retries are spent. `unsure` is set if one of the attempts may have taken effect."""

    unsure = False


class GarbledAnswer(Exception):
    """A 200 that is not S3's answer to the request."""


def is_passing(status: int, code: str) -> bool:
    return (status >= 500 and status not in (501, 507)) or status in (408, 429) or code in _PASSING


def lasting_fault(error: Exception) -> OSError | None:
    """The error for what no retry would mend."""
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
        return Unavailable("The store's TLS certificate was not accepted. Check the endpoint and AWS_CA_BUNDLE.")
    return None
