"""Keys, and reading single objects."""

import base64
import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, urlencode

from vfs_mcp.errors import Unsupported
from vfs_mcp.fs.entry import Entry
from vfs_mcp.fs.paths import show

from .client import Client, Response
from .direct import Direct
from .faults import Refused

KEY_BYTES = 1_024
_CONTROL = re.compile(r"[\x00-\x1f]")
# What a PUT would otherwise reset. Responses and requests give them the same names.
HEADERS = (
    "ContentType", "CacheControl", "ContentDisposition", "ContentEncoding", "ContentLanguage", "Metadata",
    "WebsiteRedirectLocation", "StorageClass", "ServerSideEncryption", "SSEKMSKeyId", "BucketKeyEnabled",
)  # fmt: skip


class Objects:
    def __init__(self, client: Client, prefix: str) -> None:
        self.client, self.prefix = client, prefix
        self.direct = Direct(client)

    def key(self, path: str) -> str:
        key = self.prefix + path
        try:
            if len(key.encode()) > KEY_BYTES:
                raise OSError(errno.ENAMETOOLONG, path)
        except UnicodeEncodeError:
            raise Unsupported(f"'{show(path)}' is not valid UTF-8, as keys must be. Choose another name.") from None
        return key

    def folder_key(self, path: str) -> str:
        return self.key(path + "/" if path else "")

    @contextmanager
    def faults(self) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            raise refusal.as_os_error(self.client.bucket) from None

    def list(self, **parameters: Any) -> Response:
        with self.faults():
            return self.client.call("list_objects_v2", **parameters)

    def head(self, path: str) -> Entry | None:
        if self._is_odd_and_absent(path):
            return None
        try:
            response = self._head(self.key(path))
        except Refused as refusal:
            self._absent(path, refusal)
            return None
        return _entry(path, response, response["ContentLength"])

    def get(self, path: str, start: int, end: int | None) -> tuple[bytes, Entry] | None:
        if end is not None and end <= start:
            return (b"", entry) if (entry := self.head(path)) else None
        if self._is_odd_and_absent(path):
            return None
        span = f"bytes={start}-{'' if end is None else end - 1}"  # with none, SeaweedFS gives a folder as an empty file
        try:
            response = self.client.call("get_object", Key=self.key(path), Range=span)
        except Refused as refusal:
            if refusal.status != 416:
                self._absent(path, refusal)
                return None
            entry = self.head(path)  # empty, or shorter than `start`; unless it has just been replaced
            return self.get(path, start, end) if entry and (entry.size or 0) > start else entry and (b"", entry)
        data, total = response["Body"], response.get("ContentRange", "").rpartition("/")[2]
        if not total.isdecimal():  # the store sent it all
            return data[start:end], _entry(path, response, len(data))
        return data, _entry(path, response, int(total))

    def version(self, path: str) -> str | None:
        status, etag, _ = self.client.run(self.direct.send("HEAD", self.key(path), {}))
        if status == 404 or (status == 200 and etag):
            return etag if status == 200 else None
        return str(entry.version) if (entry := self.head(path)) else None

    def folder(self, path: str) -> Entry | None:
        """Its `native` says whether it has a marker."""
        if len((self.prefix + path).encode("utf-8", "replace")) >= KEY_BYTES:
            return None
        prefix = self.folder_key(path)
        first = self._first_key(prefix)
        return Entry(path, "directory", native=first == prefix) if first else None

    def headers(self, entry: Entry) -> dict[str, Any]:
        known = entry if entry.native else self.head(entry.path)
        return dict(known.native["headers"]) if known else {}

    def tagging(self, entry: Entry) -> dict[str, str]:
        """A GET says how many tags there are, and a HEAD may not."""
        count = entry.native["tags"] if entry.native else None
        try:
            tags = [] if count == 0 else self.client.call("get_object_tagging", Key=self.key(entry.path))["TagSet"]
        except Refused as refusal:
            if count and not refusal.is_lost_race:  # they are known to be there, so they may not be dropped
                raise refusal.as_os_error(self.client.bucket) from None
            tags = []
        return {"Tagging": urlencode([(tag["Key"], tag["Value"]) for tag in tags], quote_via=quote)} if tags else {}

    def _is_odd_and_absent(self, path: str) -> bool:
        """A store that names a missing key in its XML refusal fails with 500 if that has a control character."""
        return bool(_CONTROL.search(path)) and self._first_key(self.key(path)) != self.key(path)

    def _first_key(self, prefix: str) -> str | None:
        # Some stores echo the prefix in XML, which cannot hold a control character. Those sort first, so a listing
        # of what comes before one soon gets there.
        asked = _CONTROL.split(prefix)[0]
        how: dict[str, Any] = {"Prefix": asked, "MaxKeys": 1 if asked == prefix else 100}
        while True:
            page = self.list(**how)
            for item in page.get("Contents", ()):
                if (key := str(item["Key"])) >= prefix:
                    return key if key.startswith(prefix) else None
            if not page.get("IsTruncated"):
                return None
            how["ContinuationToken"] = page["NextContinuationToken"]

    def _head(self, key: str) -> Response:
        try:
            return self.client.call("head_object", Key=key)
        except Refused as refusal:
            if refusal.status not in (400, 403):
                raise
        # A HEAD's refusal has no body, and so no reason. A GET's has, and renews credentials that have expired.
        try:
            self.client.call("get_object", Key=key, Range="bytes=0-0")
        except Refused as refusal:
            if refusal.status != 416:
                raise
        return self.client.call("head_object", Key=key)

    def _absent(self, path: str, refusal: Refused) -> None:
        """Return if the refusal means a missing key. Under a policy for one prefix, AWS says that with 403."""
        if refusal.status == 404 and refusal.code != "NoSuchBucket":
            return
        error = refusal.as_os_error(self.client.bucket)
        if not isinstance(error, PermissionError) or self._first_key(self.key(path)) == self.key(path):
            raise error from None


def _in_ascii(value: str) -> str:
    """botocore sends no other metadata. This is how AWS spells the rest (RFC 2047); MinIO gives it raw."""
    if value.isascii():
        return value
    return f"=?UTF-8?B?{base64.b64encode(value.encode('utf-8', 'surrogateescape')).decode()}?="


def _entry(path: str, response: Response, size: int) -> Entry:
    headers = {name: response[name] for name in HEADERS if response.get(name)}
    if "Metadata" in headers:
        headers["Metadata"] = {name: _in_ascii(value) for name, value in headers["Metadata"].items()}
    if headers.get("StorageClass") == "STANDARD":
        del headers["StorageClass"]
    if "Expires" in response:
        headers["Expires"] = response["Expires"].isoformat()
    tags = response.get("TagCount", 0 if "Body" in response else None)
    moment = response.get("LastModified")
    native = {"headers": headers, "tags": tags}
    return Entry(path, "file", size, response.get("ETag"), moment and moment.timestamp(), native=native)
