"""The backend for an object store. It never creates or deletes a bucket.

Its writes, copies and deletes hold to their conditions, and survive a lost answer. Each object lists the ids of its
latest writes, newest first, in its user metadata. From this trail, a writer whose answer was lost can tell whether its
own write landed, so an append is never made twice.
"""

import codecs
import hashlib
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from vfs_mcp import limits
from vfs_mcp.errors import TooLarge, Unavailable
from vfs_mcp.fs.backend import Backend, Capabilities, Scan, changed_meanwhile, wrong_length
from vfs_mcp.fs.entry import Entry, Kind
from vfs_mcp.fs.paths import show
from vfs_mcp.fs.types import type_by_name
from vfs_mcp.metadata import BackendMetadata

from .bucket import MOST_PARTS, Bucket, require_known_access
from .conditions import BROKEN, IGNORED, Conditions
from .connection import Refused, Unanswered, side_by_side, suppress_lost_race
from .listing import KeyScan, folder_entries

T = TypeVar("T")
R = TypeVar("R")

_DISK_ATTRIBUTES = ("mode", "uid", "gid")
PART_BYTES = 8 * limits.MIB
_TRAIL_WRITES = 64
_HEAD_BYTES = 512
_SIGNATURES = {"gzip": b"\x1f\x8b", "x-gzip": b"\x1f\x8b", "zstd": b"\x28\xb5\x2f\xfd"}
_WITHOUT_SIGNATURE = ("br", "deflate")


class BucketBackend(Backend):
    """A folder exists while keys lie beneath it, and an empty marker object keeps one that has none."""

    capabilities = Capabilities(implicit_folders=True)

    def __init__(self, bucket: Bucket, protocol: str, address: str, service: str) -> None:
        """A subclass sets the `identity`. The bucket's connection is closed if the root cannot be listed."""
        super().__init__()
        try:
            bucket.connect()
        except BaseException:
            bucket.client.close()
            raise
        self.title, self.spellings = f"{address}, in {service}", (address,)
        self.metadata = BackendMetadata(
            open_world=True, service_domains=("cloud_storage",), extras={"backend": protocol}
        )
        self._bucket = bucket
        self._conditions = Conditions(bucket, lambda: self.require_locks())
        self._pool = ThreadPoolExecutor(limits.STORE_CONNECTIONS, f"vfs-mcp {protocol}")

    def entry(self, path: str) -> Entry:
        return _first_found(path, self._bucket.head, self._bucket.folder)

    def folder(self, path: str) -> Entry:
        return _first_found(path, self._bucket.folder, self._bucket.head)

    def entries(self, path: str) -> list[Entry]:
        return folder_entries(self._bucket, path)

    def read(self, path: str, start: int = 0, end: int | None = None) -> tuple[bytes, Entry]:
        if not path:
            raise IsADirectoryError(path)
        if end is not None and end <= start:  # no request can name an empty range
            if entry := self._bucket.head(path):
                return b"", entry
        elif found := self._bucket.get(path, start, end):
            return found
        raise IsADirectoryError(path) if self._bucket.folder(path) else FileNotFoundError(path)

    def chunks(self, entry: Entry, end: int | None = None) -> Iterator[bytes]:
        """A stream of another length than the listing's has been packed or unpacked on the way."""
        size = 0
        for chunk in super().chunks(entry, end):
            size += len(chunk)
            yield chunk
        if end is None and entry.size not in (None, size):
            raise wrong_length(entry.path)

    def attributes(self, entry: Entry) -> dict[str, Any]:
        return self._bucket.attributes(entry)

    def new_attributes(self, path: str, kind: Kind) -> dict[str, Any]:
        return {"ContentType": type_by_name(path) or "application/octet-stream"} if kind == "file" else {}

    def was_written_with(self, entry: Entry, tag: str) -> bool | None:
        """An object whose own metadata leaves no room for a trail has none, and then nobody can tell."""
        if trail := self._trail_of(entry):
            return trail[0].startswith(_mark_of(tag))
        metadata = self._bucket.properties(entry).attributes.get("Metadata", {})
        return False if self._with_trail(metadata, [_mark_of(tag) * 3]) != metadata else None

    def write(
        self, path: str, chunks: Iterable[bytes], *, replaces: Entry | None, attributes: Mapping[str, Any], tag: str
    ) -> None:
        replaces = self._with_properties(replaces) if replaces else None
        wanted = {name: value for name, value in attributes.items() if name not in _DISK_ATTRIBUTES}
        if not wanted:
            wanted = self.attributes(replaces) if replaces else self.new_attributes(path, "file")
            if replaces and (encoding := wanted.get("ContentEncoding")):
                head, chunks = _peek(chunks)
                if self._ends_compression(path, head, encoding):
                    del wanted["ContentEncoding"]
        if replaces:
            require_known_access(path, wanted)
        self._write_with_trail(path, parts_of(chunks, self._bucket.equal_part_bytes), replaces, wanted, tag)

    def copy_file(self, source: Entry, path: str, *, replaces: Entry | None, tag: str) -> str | None:
        version = self._copy(source, path, replaces)
        return version if self.capabilities.content_versions else None

    def remove_file(self, entry: Entry) -> None:
        self._conditions.expect(entry.path, entry)  # MinIO ignores a condition on a delete
        with suppress_lost_race():
            self._conditions.send("delete", partial(self._bucket.delete, self._bucket.key(entry.path)), entry)
            return
        if self._bucket.version(entry.path) is not None:
            raise changed_meanwhile(entry.path)

    def remove_files(self, entries: Sequence[Entry]) -> None:
        list(self.each(self.remove_file, entries))

    def make_folder(self, path: str) -> None:
        self._conditions.create_empty(*self._bucket.marker_for(path))

    def remove_folder(self, path: str) -> None:
        self.remove_folders([Entry(path, "directory")])

    def remove_folders(self, entries: Sequence[Entry]) -> None:
        may_be_marked = [entry.path for entry in entries if entry.native is not False or self._bucket.has_real_folders]
        self._remove_markers(may_be_marked)

    def each(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return side_by_side(self._pool, function, items)

    def scan(self, deep: bool) -> Scan:
        return KeyScan(self, self._bucket, deep)

    def download_url(self, path: str, seconds: int) -> str | None:
        return self._bucket.download_url(path, seconds)

    def diagnose(self, may_write: bool) -> dict[str, str]:
        findings = {"endpoint": self._bucket.client.endpoint}
        if not may_write:
            return findings | {"conditional writes": "not tried, since nothing may be written"}
        try:
            return findings | {"conditional writes": self._conditions.probe()}
        except PermissionError:
            return findings | {"writes": "refused by the store; use --read-only"}

    def replica_warning(self) -> str | None:
        verdict = self._conditions.probe()
        return f"conditional writes are {verdict}" if verdict in (IGNORED, BROKEN) else None

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._bucket.client.close()

    def _with_properties(self, entry: Entry) -> Entry:
        """One request gives both the attributes and the trail of this version."""
        if entry.native:
            return entry
        now = self._bucket.head(entry.path)
        if now is None or now.version != entry.version:
            raise changed_meanwhile(entry.path)
        return now

    def _ends_compression(self, path: str, new_head: bytes, encoding: str) -> bool:
        """Whether plain bytes replace compressed ones. With the old Content-Encoding, no browser could show them."""
        if _can_be_encoded(new_head, encoding):
            return False
        old = self._bucket.get(path, 0, _HEAD_BYTES)
        return old is not None and _can_be_encoded(old[0], encoding)

    def _remove_markers(self, folders: list[str]) -> None:
        for path in folders:
            with suppress_lost_race():  # Here a lost race only means that the folder had no marker.
                self._bucket.delete_marker(path)

    def _copy(self, source: Entry, path: str, replaces: Entry | None) -> str:
        """Copy inside the store. Many ignore a condition on the destination, so that is also checked just before."""
        try:
            with self._bucket.copying(source, self._bucket.key(path)) as publish:
                self._conditions.expect(path, replaces)
                return self._conditions.send("copy", publish, replaces, source)
        except Refused as refusal:
            if not refusal.is_lost_race:
                raise refusal.error from None
            now = self._bucket.head(path)
            if refusal.may_have_landed and now and self._is_copy_of(source, now):  # our own earlier attempt made it
                return str(now.version)
            if (now and now.version) == (replaces and replaces.version):
                raise changed_meanwhile(source.path) from None
            raise (_outcome_unknown(path) if refusal.may_have_landed else changed_meanwhile(path)) from None

    def _is_copy_of(self, source: Entry, entry: Entry) -> bool:
        if entry.version == source.version:
            return True
        original = source if source.native else self._bucket.head(source.path)
        if original is None or original.version != source.version:
            return False
        return entry.native.checksum is not None and entry.native.checksum == original.native.checksum

    def _write_with_trail(
        self, path: str, parts: Iterator[bytes], replaces: Entry | None, attributes: Mapping[str, Any], tag: str
    ) -> None:
        write_id = _mark_of(tag) + secrets.token_urlsafe(6)
        earlier = self._trail_of(replaces) or [_id_of_foreign(replaces)]
        metadata = self._with_trail(attributes.get("Metadata", {}), [write_id, *earlier])
        try:
            self._send(path, parts, replaces, {**attributes, "Metadata": metadata})
        except Refused as refusal:
            if refusal.may_have_landed:
                self._check_it_landed(path, replaces, write_id, earlier[0])
            elif not refusal.is_lost_race:
                raise refusal.error from None
            elif write_id not in self._trail_of(self._bucket.head(path)):  # a gateway may have sent the request twice
                raise changed_meanwhile(path) from None
        except Unanswered as outage:
            if not outage.may_have_landed:
                raise
            self._check_it_landed(path, replaces, write_id, earlier[0])

    def _send(self, path: str, parts: Iterator[bytes], replaces: Entry | None, attributes: Mapping[str, Any]) -> None:
        key = self._bucket.key(path)
        first, second = next(parts), next(parts, None)
        if second is None:
            self._conditions.put(path, replaces, partial(self._bucket.put, key, first, attributes))
            return
        all_parts = chain([first, second], parts)
        with self._bucket.uploading(key, all_parts, attributes, self._conditions.on(replaces)) as publish:
            self._conditions.expect(path, replaces)
            self._conditions.send("upload", publish, replaces)

    def _check_it_landed(self, path: str, replaces: Entry | None, write_id: str, previous_id: str) -> None:
        """After a lost answer, return if the write landed. It is a lost race only if it did not, and never can."""
        try:
            now = self._bucket.head(path)
        except OSError:
            raise _outcome_unknown(path) from None
        trail = self._trail_of(now)
        if write_id in trail:
            return
        # A request still under way can land for as long as the version that we read is there. And only a trail that
        # reaches back to that version names every write since.
        has_moved_on = now is not None and now.version != (replaces.version if replaces else None)
        if has_moved_on and previous_id in trail:
            raise changed_meanwhile(path)
        raise _outcome_unknown(path)

    def _trail_of(self, entry: Entry | None) -> list[str]:
        if entry is None:
            return []
        for name, value in self._bucket.properties(entry).attributes.get("Metadata", {}).items():
            if name.lower() == self._bucket.trail_name and value:
                return str(value).split(",")
        return []

    def _with_trail(self, metadata: Mapping[str, str], trail: list[str]) -> dict[str, str]:
        """The object's own metadata, and as much of the trail as there is room for."""
        result = {name: value for name, value in metadata.items() if name.lower() != self._bucket.trail_name}
        pairs = [*result.items(), (self._bucket.trail_name, "")]
        used = sum(len(f"{self._bucket.metadata_prefix}{name}{value}".encode()) for name, value in pairs)
        count = min(_TRAIL_WRITES, (self._bucket.metadata_bytes - used) // (len(trail[0]) + 1))
        if count > 0:
            result[self._bucket.trail_name] = ",".join(trail[:count])
        return result


def _first_found(path: str, first: Callable[[str], Entry | None], second: Callable[[str], Entry | None]) -> Entry:
    entry = (first(path) or second(path)) if path else Entry("", "directory")
    if entry is None:
        raise FileNotFoundError(path)
    return entry


def _outcome_unknown(path: str) -> Unavailable:
    return Unavailable(
        f"The store failed during a write: '{show(path)}' may or may not be written. Read it before you retry."
    )


def _mark_of(tag: str) -> str:
    """It begins the id of each write of one change, so that recovery can tell the change's own objects."""
    return hashlib.sha256(tag.encode()).hexdigest()[:4]


def _id_of_foreign(entry: Entry | None) -> str:
    """What stands in a trail for a version that has none: another program's, or no object at all."""
    return hashlib.sha256(str(entry.version if entry else None).encode()).hexdigest()[:8]


def parts_of(chunks: Iterable[bytes], equal_bytes: int | None) -> Iterator[bytes]:
    """There is always at least one part. The total is not known, so parts grow once half of them are used.

    They double every 500, up to 512 times the first, which makes room for S3's 5 TiB.
    """
    held, sent, size = bytearray(), 0, equal_bytes or PART_BYTES
    for chunk in chunks:
        held += chunk
        while len(held) > size:
            yield bytes(held[:size])
            del held[:size]
            sent += 1
            if sent == MOST_PARTS:
                raise TooLarge("This file is larger than the store takes in one upload. Nothing was written; split it.")
            size = equal_bytes or PART_BYTES << min(max(sent - MOST_PARTS // 2 + 500, 0) // 500, 9)
    yield bytes(held)


def _can_be_encoded(head: bytes, encoding: str) -> bool:
    """Whether a file's first bytes fit a Content-Encoding. One that is not known here fits anything."""
    encoding = encoding.strip().lower()
    if encoding not in _WITHOUT_SIGNATURE:
        return head.startswith(_SIGNATURES.get(encoding, b""))
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)  # This allows a character that is cut at the end.
    except UnicodeDecodeError:
        return True
    return False


def _peek(chunks: Iterable[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes, and all the chunks again."""
    rest, taken = iter(chunks), b""
    while len(taken) < _HEAD_BYTES and (chunk := next(rest, None)) is not None:
        taken += chunk
    return taken[:_HEAD_BYTES], chain([taken], rest)
