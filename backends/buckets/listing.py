"""Walk a bucket.

Where keys are known to come in path order, one flat listing serves many folders, and a folder that is skipped is leapt
over. Elsewhere nothing is leapt over: a tree, or one folder of a large tree, is listed to its end and sorted.
"""

import asyncio
import re
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from vfs_mcp import limits
from vfs_mcp.errors import Unavailable
from vfs_mcp.fs.backend import Backend, Scan
from vfs_mcp.fs.entry import Entry, order
from vfs_mcp.fs.faults import translate
from vfs_mcp.fs.paths import join

from .bucket import AFTER_EVERY_NAME, Bucket, Listed, Page
from .connection import Refused, refusals_as_errors

# Stores refuse to start at a key with a control character, or with a segment that is empty, "." or "..".
_UNUSABLE_IN_START = re.compile(r"[\x00-\x1f\\]|\[minio_cache|(?:^|(?<=/))\s*\.{0,2}\s*(?:[/\x00-\x1f\\]|$)")
_PAGE_KEYS = 1_000
_TREE_PAGES = 10  # A tree that takes more is split into its folders, some of which the walk may skip.
_GROUP_BYTES = 16 * limits.MIB  # fetched side by side, and held at once


class OutOfOrder(Unavailable):
    """The store's pages do not follow one another in key order."""


def child_entry(bucket: Bucket, prefix: str, item: Listed) -> Entry:
    """The child of the folder `prefix` that a listed key is, or lies in."""
    path = item.key[len(bucket.prefix) :]
    name, slash, rest = item.key[len(prefix) :].partition("/")
    if name in ("", ".", "..") or not bucket.can_name(name):
        return Entry(path, "unnamable")
    if slash:
        has_marker = None if item.size is None else not rest
        return Entry(prefix[len(bucket.prefix) :] + name, "directory", native=has_marker)
    return Entry(path, "file", item.size, item.version, item.mtime)


def folder_entries(bucket: Bucket, path: str) -> list[Entry]:
    prefix = bucket.folder_key(path)
    with refusals_as_errors():
        items = [item for page in bucket.pages(prefix, one_level=True) for item in page.items]
    return _children_among(bucket, prefix, items)


def _children_among(bucket: Bucket, prefix: str, items: list[Listed]) -> list[Entry]:
    """A folder is described by the first of its keys, which is its marker if it has one."""
    entries = (child_entry(bucket, prefix, item) for item in reversed(items) if item.key != prefix)
    return list({(entry.path, entry.kind): entry for entry in entries}.values())


class FolderScan(Scan):
    """It relies on no order, and fetches files side by side."""

    def __init__(self, backend: Backend, bucket: Bucket, deep: bool) -> None:
        super().__init__(backend)
        self._bucket, self._one_level = bucket, not deep
        self._tree_prefix: str | None = None
        self._tree: list[Listed] = []

    def listing(self, folder: str) -> list[Entry]:
        prefix = self._bucket.folder_key(folder)
        is_held = self._tree_prefix is not None and prefix.startswith(self._tree_prefix)
        if not is_held and not self._load_tree(prefix):
            return super().listing(folder)
        first = bisect_left(self._tree, prefix, key=lambda item: item.key)
        end = bisect_right(self._tree, prefix, key=lambda item: item.key[: len(prefix)])
        return sorted(_children_among(self._bucket, prefix, self._tree[first:end]), key=order)

    def _load_tree(self, prefix: str) -> bool:
        """Hold every key with this prefix, unless there are too many, or some may not be listed."""
        if self._one_level or not self._bucket.lists_whole_trees:
            return False
        with suppress(Refused):
            pages = list(islice(self._bucket.pages(prefix), _TREE_PAGES))
            if pages[-1].token is None:
                items = (item for page in pages for item in page.items)
                self._tree_prefix, self._tree = prefix, sorted(items, key=lambda item: item.key)
                return True
        return False

    def read_many(self, entries: Sequence[Entry], limit: int) -> Iterator[tuple[bytes, Hashable | None] | OSError]:
        for group in _groups(entries, limit):
            quick = self._bucket.client.run(self._read_quickly(group, limit))
            missed = [entry for entry, read in zip(group, quick, strict=True) if read is None]
            plain = iter(list(super().read_many(missed, limit)))
            for entry, read in zip(group, quick, strict=True):
                yield next(plain) if read is None else (read, entry.version)

    async def _read_quickly(self, entries: Sequence[Entry], limit: int) -> list[bytes | None]:
        """A file that gets None is left to be read the plain way."""
        reads: list[bytes | None] = [None] * len(entries)
        todo = iter(enumerate(entries))

        async def work() -> None:
            for at, entry in todo:
                reads[at] = await self._bucket.read_quickly(entry, limit) if entry.size else b""
                if reads[at] is None:
                    return  # with one worker fewer, a store that throttles gets fewer requests at once

        await asyncio.gather(*(work() for _ in range(min(limits.STORE_CONNECTIONS, len(entries)))))
        return reads


class KeyScan(FolderScan):
    """It holds one page of the keys under `_top`: those after `_after`, up to its last key or to the listing's end."""

    def __init__(self, backend: Backend, bucket: Bucket, deep: bool) -> None:
        super().__init__(backend, bucket, deep)
        self._top: str | None = None
        self._after = ""
        self._items: list[Listed] = []
        self._keys: list[str] = []
        self._token: object = None
        self._reaches_end = False

    def children(self, folder: str, after: bytes = b"") -> Iterable[Entry]:
        if not self._bucket.lists_in_order:
            return super().children(folder, after)
        prefix = self._bucket.folder_key(folder)
        position = max(prefix, self._bucket.prefix + after.decode("utf-8", "ignore")[:-1])
        if not position.startswith(prefix):
            return ()
        if self._top is None or not prefix.startswith(self._top) or (self._one_level and prefix != self._top):
            try:
                self._begin_listing(prefix, position)
            except OutOfOrder:  # nothing of this folder has been given yet, so it is not too late to list it whole
                return super().children(folder, after)
        return self._children(folder, prefix, position)

    def find(self, folder: str, name: str) -> Entry | None:
        if not self._bucket.lists_in_order:
            return super().find(folder, name)
        path = join(folder, name)
        key = self._bucket.prefix + path
        if self._top is None or not key.startswith(self._top) or key == self._after or not self._page_covers(key):
            return self._bucket.head(path)
        at = bisect_left(self._keys, key)
        if self._keys[at : at + 1] != [key]:
            return None
        return child_entry(self._bucket, self._bucket.folder_key(folder), self._items[at])

    def _children(self, folder: str, prefix: str, position: str) -> Iterator[Entry]:
        last_folder = None  # a name in it may sort even after `AFTER_EVERY_NAME`, and bring it up again
        while True:
            try:
                while not self._page_covers(position):
                    self._load_page(position)
            except OSError as error:
                raise translate(error, folder) from None
            at = bisect_right(self._keys, position)
            if at == len(self._keys) or not self._keys[at].startswith(prefix):
                return
            entry, position = child_entry(self._bucket, prefix, self._items[at]), self._keys[at]
            if entry.kind == "directory":
                if entry.path == last_folder:
                    continue
                last_folder = entry.path
                position = max(position, f"{self._bucket.prefix}{entry.path}/{AFTER_EVERY_NAME}")
            yield entry

    def _page_covers(self, key: str) -> bool:
        """Whether the page shows what follows this key."""
        if key < self._after:
            return False
        return self._reaches_end or (bool(self._keys) and key < self._keys[-1])

    def _begin_listing(self, prefix: str, position: str) -> None:
        self._top, self._token = prefix, None
        self._load_page(position)

    def _load_page(self, position: str) -> None:
        """Come nearer to `position`: by the next page, or by a new listing that starts as close to it as it can."""
        top = self._top or ""
        start = _UNUSABLE_IN_START.split(position[len(top) :], maxsplit=1)[0]
        if self._token and self._after <= position and (not self._keys or self._prefers_token(top + start)):
            self._load_next_page()
        else:
            self._load_page_from(start, position)

    def _prefers_token(self, start_key: str) -> bool:
        return self._one_level or start_key <= self._keys[-1]

    def _load_next_page(self) -> None:
        if self._keys:
            self._after = self._keys[-1]
        page = self._request(token=self._token)
        self._check_order(page, starts_too_early=bool(page.items) and page.items[0].key < self._after)

    def _load_page_from(self, start: str, position: str) -> None:
        """`start` is relative to `_top`."""
        self._after = (self._top or "") + start
        page = self._request(start=self._after if start else "")
        if page.token or start:  # otherwise this page is the whole listing, and sorting it was enough
            self._check_order(page, starts_too_early=self._ignored_start(page))

    def _ignored_start(self, page: Page) -> bool:
        """In a listing of one level, the folder that holds the start rightly comes before it."""
        return bool(page.token and page.items) and not self._one_level and page.items[0].key < self._after

    def _check_order(self, page: Page, starts_too_early: bool) -> None:
        if starts_too_early or not page.came_sorted:
            self._bucket.lists_in_order = False
            raise OutOfOrder(
                "This store lists keys out of order, so this walk may have missed some. Call again without a cursor: "
                "from now on its order is not relied on."
            )

    def _request(self, start: str = "", token: object = None) -> Page:
        limit = self.expected if 0 < self.expected < _PAGE_KEYS else None
        # If the caller's guess falls short, one small page tops it up, and after that pages are full.
        self.expected = 0 if self._keys else self.expected // 2
        top = self._top or ""
        with refusals_as_errors():
            page = self._bucket.list_page(top, one_level=self._one_level, limit=limit, start=start, token=token)
        self._items, self._keys = page.items, [item.key for item in page.items]
        self._token, self._reaches_end = page.token, page.token is None
        return page


def _groups(entries: Sequence[Entry], limit: int) -> Iterator[list[Entry]]:
    group, size = [], 0
    for entry in entries:
        group.append(entry)
        size += min(entry.size or 0, limit)
        if size >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
