"""A prefix in an S3 bucket: an `s3://` root."""

from collections.abc import Sequence
from itertools import groupby, islice
from typing import Any

from vfs_mcp import limits
from vfs_mcp.errors import Denied, InvalidArgument, Unavailable
from vfs_mcp.fs.backend import Capabilities, Scan
from vfs_mcp.fs.entry import Entry, Kind
from vfs_mcp.fs.paths import show

from ..buckets.backend import BucketBackend
from ..buckets.connection import Refused, refusals_as_errors
from .bucket import S3Bucket
from .client import TEMPORARY, S3Client
from .minio import MinioScan

_KEYS_AT_ONCE = 1_000


class S3Backend(BucketBackend):
    """ETags are its versions."""

    capabilities = Capabilities(implicit_folders=True, content_versions=True)
    _bucket: S3Bucket

    def __init__(self, url: str, **options: Any) -> None:
        name, _, prefix = url.partition("://")[2].rstrip("/").partition("/")
        if not name or set(name) & set(":@?") or (prefix and {"", ".", ".."} & set(prefix.split("/"))):
            raise InvalidArgument("Write the root as s3://bucket/prefix, with no keys, '..' or doubled slashes in it.")
        client = S3Client(name, options)
        address = f"s3://{name}/{prefix}".rstrip("/")
        super().__init__(S3Bucket(client, prefix), "s3", address, "an S3 bucket")
        on_aws = client.endpoint.endswith(".amazonaws.com")  # there a name means one bucket, in whichever region
        self.identity = address if on_aws else f"{address} at {client.endpoint}"
        self.spellings += (url,)

    def remove_files(self, entries: Sequence[Entry]) -> None:
        if len(entries) == 1:
            self.remove_file(entries[0])
            return
        list(self.each(lambda entry: self._conditions.expect(entry.path, entry), entries))
        self._remove_keys([self._bucket.key(entry.path) for entry in entries])

    def make_folder(self, path: str) -> None:
        if not self._bucket.has_real_folders:
            super().make_folder(path)
            return
        with refusals_as_errors():  # a folder that is there with no marker would fail a condition, and stay unmarked
            self._bucket.put(self._bucket.folder_key(path), b"", {}, None)

    def scan(self, deep: bool) -> Scan:
        return MinioScan(self, self._bucket, deep) if self._bucket.is_minio else super().scan(deep)

    def new_attributes(self, path: str, kind: Kind) -> dict[str, Any]:
        return super().new_attributes(path, kind) | self._bucket.client.extra if kind == "file" else {}

    def _remove_markers(self, folders: list[str]) -> None:
        self._remove_keys([self._bucket.folder_key(path) for path in folders])

    def _remove_keys(self, keys: Sequence[str]) -> None:
        """In order. One key that XML cannot carry would fail a whole request, so such keys go alone."""
        with refusals_as_errors():
            for fits_in_xml, run in groupby(keys, str.isprintable):
                while batch := list(islice(run, _KEYS_AT_ONCE if fits_in_xml else 1)):
                    left = self._remove_in_bulk(batch) if len(batch) > 1 else batch
                    for key in left:
                        self._bucket.delete(key, None)

    def _remove_in_bulk(self, keys: list[str]) -> list[str]:
        """Give the keys that are left to delete one by one."""
        for _ in range(limits.STORE_ATTEMPTS):
            try:
                request = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
                errors = self._bucket.client.call("delete_objects", Delete=request).get("Errors", [])
            except Refused as refusal:
                if refusal.status not in (400, 501):
                    raise
                break  # this store has no bulk delete
            errors = [error for error in errors if error.get("Code") != "NoSuchKey"]
            if lasting := [error for error in errors if error.get("Code") not in TEMPORARY]:
                path, code = show(lasting[0]["Key"][len(self._bucket.prefix) :]), lasting[0].get("Code")
                kind = Denied if code == "AccessDenied" else Unavailable
                raise kind(
                    f"The store refused to delete {len(errors)} key(s), such as '{path}' ({code}). Ask the user."
                )
            keys = [error["Key"] for error in errors]
            if not keys:
                break
        return keys
