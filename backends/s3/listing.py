"""Walk a bucket. Keys come in path order, so one flat listing serves many folders, and a skipped one is leapt over."""

import asyncio
import re
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from vfs_mcp import limits
from vfs_mcp.errors import Unavailable
from vfs_mcp.fs.backend import Backend, Scan
from vfs_mcp.fs.entry import Entry
from vfs_mcp.fs.faults import translate
from vfs_mcp.fs.paths import join

from .objects import Objects

Read = tuple[bytes, Hashable | None] | OSError
_LAST = "\U0010ffff"  # sorts after every name
# Stores refuse a position with a control character, or with a segment that is empty, "." or "..".
_REFUSED = re.compile(r"[\x00-\x1f\\]|\[minio_cache|(?:^|(?<=/))\s*\.{0,2}\s*(?:[/\x00-\x1f\\]|$)")
# A continuation token makes MinIO walk all the rest of the listing in the background, which would make paging
# quadratic, so it is asked by position. This suffix, which its tokens carry, has that cost too, but gives a whole page.
_MINIO_RESUME = "[minio_cache:v2,return:]"
_MINIO_SPARE_KEYS = 4  # it reads at least this many more than it was asked for
_PAGE_KEYS = 1_000
_GROUP_BYTES = 16 * limits.MIB  # fetched side by side, and held at once


def entry_in(objects: Objects, prefix: str, item: dict[str, Any]) -> Entry:
    """The child of the folder `prefix` that a listed key is, or lies in."""
    key = item["Key"]
    name, slash, rest = key[len(prefix) :].partition("/")
    if name in ("", ".", ".."):
        return Entry(key[len(objects.prefix) :], "unnamable")
    if slash:
        marked = not rest if "Size" in item else None
        return Entry(prefix[len(objects.prefix) :] + name, "directory", native=marked)
    return Entry(key[len(objects.prefix) :], "file", item["Size"], item.get("ETag"), item["LastModified"].timestamp())


def items_of(page: dict[str, Any]) -> list[dict[str, Any]]:
    return [*page.get("Contents", ()), *({"Key": one["Prefix"]} for one in page.get("CommonPrefixes", ()))]


class BulkScan(Scan):
    """A request for each folder, for stores whose flat listings are out of order. Files are fetched side by side."""

    def __init__(self, backend: Backend, objects: Objects) -> None:
        super().__init__(backend)
        self._objects = objects

    def read_many(self, entries: Sequence[Entry], limit: int) -> Iterator[Read]:
        for group in _groups(entries, limit):
            for entry, read in zip(group, self._objects.client.run(self._fetch(group, limit)), strict=True):
                yield from [read] if read else super().read_many([entry], limit)

    async def _fetch(self, entries: list[Entry], limit: int) -> list[Read | None]:
        reads: list[Read | None] = [None] * len(entries)
        todo = iter(enumerate(entries))
        span = {"Range": f"bytes=0-{limit - 1}"}

        async def work() -> None:
            for at, entry in todo:
                if not entry.size:
                    reads[at] = b"", entry.version
                    continue
                status, etag, body = await self._objects.direct.send("GET", self._objects.prefix + entry.path, span)
                if status not in (200, 206):
                    return  # the plain way retries, and tells why; a store that throttles gets less at once
                reads[at] = body[:limit], etag

        await asyncio.gather(*(work() for _ in range(min(limits.STORE_CONNECTIONS, len(entries)))))
        return reads


class KeyScan(BulkScan):
    """It holds one page of keys: those after `_low`, up to its last one or, if `_ended`, to the end."""

    def __init__(self, backend: Backend, objects: Objects, deep: bool, is_minio: bool) -> None:
        super().__init__(backend, objects)
        self._is_minio = is_minio
        self._how = {} if deep else {"Delimiter": "/"}
        self._top: str | None = None
        self._low = ""
        self._keys: list[str] = []
        self._items: list[dict[str, Any]] = []
        self._token: str | None = None
        self._ended = False
        self._doubted = False  # MinIO's last page needs checking

    def children(self, folder: str, after: bytes = b"") -> Iterable[Entry]:
        prefix = self._objects.folder_key(folder)
        low = max(prefix, self._objects.prefix + after.decode("utf-8", "ignore")[:-1])
        if not low.startswith(prefix):
            return ()
        if self._top is None or not prefix.startswith(self._top) or (self._how and prefix != self._top):
            self._top, self._token, self._doubted = prefix, None, False
            self._load(low)
        return self._children(folder, prefix, low)

    def find(self, folder: str, name: str) -> Entry | None:
        path = join(folder, name)
        key = self._objects.prefix + path
        if self._top is None or not key.startswith(self._top) or key == self._low or not self._holds(key):
            return self._objects.head(path)
        at = bisect_left(self._keys, key)
        found = self._keys[at : at + 1] == [key]
        return entry_in(self._objects, self._objects.folder_key(folder), self._items[at]) if found else None

    def _children(self, folder: str, prefix: str, low: str) -> Iterator[Entry]:
        left = None  # the last folder; a name in it that starts with `_LAST` can outlast the leap
        while True:
            try:
                while not self._holds(low):
                    self._load(low)
            except OSError as error:
                raise translate(error, folder) from None
            at = bisect_right(self._keys, low)
            if at == len(self._keys) or not self._keys[at].startswith(prefix):
                return
            entry, low = entry_in(self._objects, prefix, self._items[at]), self._keys[at]
            if entry.kind == "directory":
                if entry.path == left:
                    continue
                left, low = entry.path, max(low, f"{self._objects.prefix}{entry.path}/{_LAST * 2}")
            yield entry

    def _holds(self, key: str) -> bool:
        """Whether the page shows what follows this key."""
        return self._low <= key and (self._ended or (bool(self._keys) and key < self._keys[-1]))

    def _load(self, low: str) -> None:
        last = self._keys[-1] if self._keys else self._low
        top = self._top or ""
        start = _REFUSED.split(low[len(top) :], maxsplit=1)[0]
        if self._is_minio:
            by_token = not self._keys or top + start < last
        else:
            by_token = bool(self._how) or not self._keys or top + start <= last
        where: dict[str, Any] = {"MaxKeys": self.expected} if 0 < self.expected < _PAGE_KEYS else {}
        self.expected = self.expected // 2 if not self._keys else 0  # a guess that fell short gets one small top-up
        may_be_cut = False
        if self._token and self._low <= low and by_token:
            where["ContinuationToken"], self._low = self._token, last
        else:
            self._low = top + start
            is_risky = self._is_minio and _may_cut_page(start)
            if is_risky and self._doubted:
                where["StartAfter"] = self._low + _MINIO_RESUME
            elif start:
                where["StartAfter"], may_be_cut = self._low, is_risky
        page = self._objects.list(Prefix=self._top, **self._how, **where)
        self._items = sorted(items_of(page), key=lambda item: item["Key"])
        self._keys = [item["Key"] for item in self._items]
        self._token = page.get("NextContinuationToken") if page.get("IsTruncated") else None
        self._ended, self._doubted = not self._token, False
        if self._token and not self._how and self._keys and self._keys[0] < self._low:
            raise Unavailable("This store lists keys out of order, so a walk could miss some. Name a smaller folder.")
        if may_be_cut:
            self._drop_doubtful_keys(low)

    def _drop_doubtful_keys(self, low: str) -> None:
        """MinIO's walk may stop early, add a stray key for each folder that it leaves, and call the listing over."""
        levels = max(key.count("/") for key in (self._low, *self._keys))
        del self._keys[-levels - 1 :], self._items[-levels - 1 :]
        claimed_end, self._token, self._ended = self._ended, None, False
        self._doubted = claimed_end or not self._holds(low)


def _may_cut_page(start: str) -> bool:
    """Whether MinIO may count more keys before this position towards its limit than it has room for.

    From a position in `a/` it counts the keys of `a-b/`. From `a.b.c` it counts the files `a` and `a.b`, since it
    sorts them as `a/` and `a.b/`.
    """
    return "/" in start or sum(char < "/" for char in start) >= _MINIO_SPARE_KEYS


def _groups(entries: Sequence[Entry], limit: int) -> Iterator[list[Entry]]:
    group, size = [], 0
    for entry in entries:
        group.append(entry)
        if (size := size + min(entry.size or 0, limit)) >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
