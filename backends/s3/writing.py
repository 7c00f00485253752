"""Conditional writes and copies that survive a lost answer."""

import hashlib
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
from vfs_mcp.fs.paths import show, temp_name

from .client import Response
from .faults import Refused, Unanswered
from .objects import Objects
from .session import md5_of

log = logging.getLogger(__name__)

PART_BYTES = 8 * limits.MIB
COPY_PART_BYTES = 512 * limits.MIB  # one request copies 5 GiB at the most, and must answer within the read time-out
# Each object names its latest writes, so that a writer whose answer was lost can tell whether its own landed.
TRAIL = "vfs-mcp-writes"
_TRAIL_WRITES = 64
_METADATA_BYTES = 2_000  # S3 allows 2 KB of user metadata
_NO_SUCH_ETAG = '"' + "0" * 32 + '"'
_ENCRYPTION = ("ServerSideEncryption", "SSEKMSKeyId", "BucketKeyEnabled")
_NOT_COPIED = ("StorageClass", "WebsiteRedirectLocation", *_ENCRYPTION)


class Writer:
    def __init__(self, objects: Objects) -> None:
        self._objects, self._client = objects, objects.client
        self._trusted: bool | None = None  # whether the store honours conditions; None until an overwrite shows it
        self._unconditional: set[str] = set()  # operations on which the store refuses a condition outright

    def write(self, path: str, chunks: Iterable[bytes], replaces: Entry | None, headers: Mapping[str, Any]) -> None:
        key, write_id = self._objects.key(path), secrets.token_urlsafe(6)
        earlier = (_trail(self._objects.headers(replaces)) if replaces else []) or [_origin(replaces)]
        headers = self._encrypted(headers) | {
            "Metadata": _with_trail(headers.get("Metadata", {}), [write_id, *earlier])
        }
        parts = _parts(chunks)
        first, second = next(parts), next(parts, None)
        try:
            if second is None:
                self._put(path, replaces, {"Key": key, "Body": first, "ContentMD5": md5_of(first), **headers})
            else:
                bodies = ({"Body": part, "ContentMD5": md5_of(part)} for part in chain([first, second], parts))
                self._in_parts(path, replaces, headers, "upload_part", bodies)
        except Refused as refusal:
            if refusal.unsure:
                self._settle(path, replaces, write_id, earlier[0])
            elif refusal.is_lost_race or refusal.code == "NoSuchUpload":
                # A gateway may have sent the request twice.
                if write_id not in self._trail_of(self._objects.head(path)):
                    raise changed_meanwhile(path) from None
            else:
                raise refusal.as_os_error(self._client.bucket) from None
        except Unanswered as outage:
            if not outage.unsure:
                raise
            self._settle(path, replaces, write_id, earlier[0])

    def copy(self, source: Entry, path: str, replaces: Entry | None) -> str:
        """On the server. Most stores ignore a condition on the destination, so that is checked just before."""
        headers, size = self._encrypted(self._objects.headers(source)), source.size or 0
        origin = {
            "CopySource": {"Bucket": self._client.bucket, "Key": self._objects.key(source.path)},
            "CopySourceIfMatch": source.version,
        } | {f"CopySource{name}": value for name, value in self._client.extra.items() if "SSECustomer" in name}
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
            if not refusal.is_lost_race:
                raise refusal.as_os_error(self._client.bucket) from None
            now = self._objects.version(path)
            if refusal.unsure and now == source.version:  # our own earlier attempt made it
                return str(now)
            if now == (replaces and replaces.version):
                raise changed_meanwhile(source.path) from None
            raise (_unknown(path) if refusal.unsure else changed_meanwhile(path)) from None

    def expect(self, path: str, entry: Entry | None) -> None:
        if self._objects.version(path) != (entry and entry.version):
            raise changed_meanwhile(path)

    def conditionally(self, operation: str, replaces: Entry | None, **parameters: Any) -> Response:
        """The caller has checked the version, unless the store is trusted. Some stores refuse conditions outright."""
        condition = {"IfMatch": replaces.version} if replaces else {"IfNoneMatch": "*"}
        if operation not in self._unconditional:
            try:
                return self._client.call(operation, **parameters, **condition)
            except Refused as refusal:
                if refusal.status != 501:
                    raise
        response = self._client.call(operation, **parameters)
        self._unconditional.add(operation)  # only now is it known that the 501 was for the condition
        return response

    def probe(self) -> bool:
        """Try both conditions on a key of our own, and remove it."""
        key = self._objects.key(temp_name("check"))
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
            refused = self._is_refused(request | {"IfMatch": _NO_SUCH_ETAG})
            self._trusted = bool(refused)
            if not refused:
                log.warning("This store ignores conditional writes, so two machines may lose each other's updates.")
            if refused is False:
                return
        self.conditionally("put_object", replaces, **request)

    def _is_refused(self, request: dict[str, Any]) -> bool | None:
        """False if the store took the write, and None if it knows no conditions."""
        try:
            self._client.call("put_object", **request)
        except Refused as refusal:
            if not refusal.is_lost_race and refusal.status != 501:
                raise
            return refusal.is_lost_race or None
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

    def _settle(self, path: str, replaces: Entry | None, write_id: str, previous: str) -> None:
        """After a lost answer: return if the write landed. It is a lost race only if it did not, and never can."""
        try:
            now = self._objects.head(path)
        except OSError:
            raise _unknown(path) from None
        if write_id in (trail := self._trail_of(now)):
            return
        # A request still under way can land on the version that we read. And only a trail that reaches back to that
        # version names every write since.
        if now and now.version != (replaces and replaces.version) and previous in trail:
            raise changed_meanwhile(path)
        raise _unknown(path)

    def _trail_of(self, entry: Entry | None) -> list[str]:
        return _trail(self._objects.headers(entry)) if entry else []

    def _encrypted(self, headers: Mapping[str, Any]) -> dict[str, Any]:
        """The operator's choice of encryption replaces an object's own as a whole: a mix of the two is refused."""
        chosen = self._client.extra.keys() & {*_ENCRYPTION, "SSECustomerKey"}
        return {name: value for name, value in headers.items() if not (chosen and name in _ENCRYPTION)}


def _unknown(path: str) -> Unavailable:
    return Unavailable(
        f"The store failed during a write: '{show(path)}' may or may not be written. Read it before you retry."
    )


def _origin(entry: Entry | None) -> str:
    """What stands in a trail for a version that has none: another program's, or no object at all."""
    return hashlib.sha256(str(entry and entry.version).encode()).hexdigest()[:8]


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
