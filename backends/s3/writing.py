"""Conditional writes and copies that survive a lost answer."""

import logging
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from vfs_mcp import limits
from vfs_mcp.errors import Unavailable
from vfs_mcp.fs.backend import changed_meanwhile
from vfs_mcp.fs.entry import Entry
from vfs_mcp.fs.paths import TEMP_SUFFIX, show

from .client import Response, md5_of
from .faults import Refused
from .objects import Objects

log = logging.getLogger(__name__)

PART_BYTES = 8 * limits.MIB
COPY_PART_BYTES = 512 * limits.MIB  # one request copies 5 GiB at the most, and must answer within the read time-out
# Each object names its latest writes, so that a writer whose answer was lost can tell whether its own landed.
TRAIL = "vfs-mcp-writes"
_TRAIL_WRITES = 64
_METADATA_BYTES = 2_000  # S3 allows 2 KB of user metadata
_NO_SUCH_ETAG = '"' + "0" * 32 + '"'
_NOT_COPIED = ("StorageClass", "WebsiteRedirectLocation", "ServerSideEncryption", "SSEKMSKeyId", "BucketKeyEnabled")


class Writer:
    def __init__(self, objects: Objects) -> None:
        self._objects, self._client = objects, objects.client
        self._trusted: bool | None = None  # whether the store honours conditions; None until an overwrite shows it

    def write(self, path: str, chunks: Iterable[bytes], replaces: Entry | None, headers: Mapping[str, Any]) -> None:
        key, write_id = self._objects.key(path), secrets.token_urlsafe(6)
        earlier = _trail(self._objects.headers(replaces)) if replaces else []
        headers = {**headers, "Metadata": _with_trail(headers.get("Metadata", {}), [write_id, *earlier])}
        parts = _parts(chunks)
        first, second = next(parts), next(parts, None)
        try:
            if second is None:
                self._put(path, replaces, {"Key": key, "Body": first, "ContentMD5": md5_of(first), **headers})
            else:
                bodies = ({"Body": part, "ContentMD5": md5_of(part)} for part in chain([first, second], parts))
                self._in_parts(path, replaces, headers, "upload_part", bodies)
        except Refused as refusal:
            if not (refusal.is_lost_race or refusal.code == "NoSuchUpload"):
                raise refusal.as_os_error(self._client.bucket) from None
            self._settle(path, write_id, earlier, refusal.unsure)
        except Unavailable:
            if write_id not in self._trail_now(path):
                raise

    def copy(self, source: Entry, path: str, replaces: Entry | None) -> str:
        """On the server. Most stores ignore a condition on the destination, so that is checked just before."""
        headers, size = self._objects.headers(source), source.size or 0
        origin = {
            "CopySource": {"Bucket": self._client.bucket, "Key": self._objects.key(source.path)},
            "CopySourceIfMatch": source.version,
        }
        try:
            if size <= COPY_PART_BYTES:
                self.expect(path, replaces)
                kept = {name: headers[name] for name in _NOT_COPIED if name in headers}
                copied = self.conditionally("copy_object", replaces, Key=self._objects.key(path), **origin, **kept)
                return str(copied["CopyObjectResult"]["ETag"])
            spans = (f"bytes={at}-{min(at + COPY_PART_BYTES, size) - 1}" for at in range(0, size, COPY_PART_BYTES))
            parts = (origin | {"CopySourceRange": span} for span in spans)
            headers |= self._objects.tagging(source)
            return str(self._in_parts(path, replaces, headers, "upload_part_copy", parts)["ETag"])
        except Refused as refusal:
            if refusal.is_lost_race:
                raise (_unknown(path) if refusal.unsure else changed_meanwhile(source.path)) from None
            raise refusal.as_os_error(self._client.bucket) from None

    def expect(self, path: str, entry: Entry | None) -> None:
        if self._objects.version(path) != (entry and entry.version):
            raise changed_meanwhile(path)

    def conditionally(self, operation: str, replaces: Entry | None, **parameters: Any) -> Response:
        """The caller has checked the version, unless the store is trusted. Some stores refuse conditions outright."""
        condition = {"IfMatch": replaces.version} if replaces else {"IfNoneMatch": "*"}
        try:
            return self._client.call(operation, **parameters, **condition)
        except Refused as refusal:
            if refusal.status != 501:
                raise
        return self._client.call(operation, **parameters)

    def probe(self) -> bool:
        """Try both conditions on a key of our own, and remove it."""
        key = self._objects.key(f".check{TEMP_SUFFIX}")
        with self._objects.faults():
            self._client.call("put_object", Key=key, Body=b"")
            try:
                self._trusted = all(
                    self._is_refused({"Key": key, "Body": b"", **condition})
                    for condition in ({"IfNoneMatch": "*"}, {"IfMatch": _NO_SUCH_ETAG})
                )
            finally:
                self._client.call("delete_object", Key=key)
        return self._trusted

    def _put(self, path: str, replaces: Entry | None, request: dict[str, Any]) -> None:
        if self._trusted is False or (replaces and not self._trusted):
            self.expect(path, replaces)
        if replaces and self._trusted is None:
            # The first overwrite is the test, so no key is made for it: a store that takes this one ignores conditions.
            self._trusted = self._is_refused(request | {"IfMatch": _NO_SUCH_ETAG})
            if not self._trusted:
                log.warning("This store ignores conditional writes, so two machines may lose each other's updates.")
                self._client.call("put_object", **request)
                return
        self.conditionally("put_object", replaces, **request)

    def _is_refused(self, request: dict[str, Any]) -> bool:
        try:
            self._client.call("put_object", **request)
        except Refused as refusal:
            if not refusal.is_lost_race and refusal.status != 501:
                raise
            return refusal.is_lost_race
        return False

    def _in_parts(
        self,
        path: str,
        replaces: Entry | None,
        headers: Mapping[str, Any],
        operation: str,
        parts: Iterable[dict[str, Any]],
    ) -> Response:
        key, call = self._objects.key(path), self._client.call
        upload = {"Key": key, "UploadId": call("create_multipart_upload", Key=key, **headers)["UploadId"]}
        try:
            done = []
            for number, part in enumerate(parts, 1):
                response = call(operation, PartNumber=number, **upload, **part)
                done.append({"PartNumber": number, "ETag": response.get("CopyPartResult", response)["ETag"]})
            self.expect(path, replaces)
            return self.conditionally("complete_multipart_upload", replaces, MultipartUpload={"Parts": done}, **upload)
        except BaseException:
            with suppress(Refused, OSError):
                call("abort_multipart_upload", **upload)
            raise

    def _settle(self, path: str, write_id: str, earlier: list[str], unsure: bool) -> None:
        """After a failed condition: return if it was our own earlier attempt that changed the object."""
        trail = self._trail_now(path)
        if write_id in trail:
            return
        # If the trail reaches back to the version that we read, it names every write since, and ours is not one.
        complete = earlier[0] in trail if earlier else 0 < len(trail) < _TRAIL_WRITES
        raise _unknown(path) if unsure and not complete else changed_meanwhile(path)

    def _trail_now(self, path: str) -> list[str]:
        now = self._objects.head(path)
        return _trail(self._objects.headers(now)) if now else []


def _unknown(path: str) -> Unavailable:
    return Unavailable(f"The store's answer was lost, and '{show(path)}' has changed. Read it before you retry.")


def _trail(headers: Mapping[str, Any]) -> list[str]:
    text = next((value for name, value in headers.get("Metadata", {}).items() if name.lower() == TRAIL), "")
    return text.split(",") if text else []


def _with_trail(metadata: Mapping[str, str], trail: list[str]) -> dict[str, str]:
    own = {name: value for name, value in metadata.items() if name.lower() != TRAIL}
    room = _METADATA_BYTES - sum(
        len(f"x-amz-meta-{name}{value}".encode()) for name, value in [*own.items(), (TRAIL, "")]
    )
    kept = trail[: max(min(_TRAIL_WRITES, room // (len(trail[0]) + 1)), 0)]
    return own | {TRAIL: ",".join(kept)} if kept else own


def _parts(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """One part at least. All but the last have one size, as some stores demand."""
    held = bytearray()
    for chunk in chunks:
        held += chunk
        while len(held) > PART_BYTES:
            yield bytes(held[:PART_BYTES])
            del held[:PART_BYTES]
    yield bytes(held)
