"""A walk of the root with a draft merged over it. Whatever the draft has not touched takes the root's own fast paths.

A listing says only what is there. A file that both sides have changed is merged when it is described or read.
"""

import heapq
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from ...changes.tree import Tree, is_absence
from ...fs import paths
from ...fs.backend import Scan
from ...fs.entry import Entry, order
from ...history.drafts import Revision
from ...history.rows import Row, folder_of, key_of, other_kind, path_of
from .store import DamagedBlob, Shown

if TYPE_CHECKING:
    from .view import DraftView

Read = tuple[bytes, Hashable | None] | OSError


class _Merged(NamedTuple):
    """A folder's listing with the draft laid over it, and what it was made from.

    A store that caches its listings gives the very same list while a folder is unchanged, so `is` compares them.
    """

    entries: list[Entry]
    changes: Revision
    listings: dict[str, list[Entry]]


class DraftScan(Scan):
    backend: "DraftView"

    def __init__(self, view: "DraftView", deep: bool) -> None:
        super().__init__(view)
        self._changes = view.store.changes()
        self._root = view.inner.scan(deep)
        # Files that were moved are looked up in a second walk, so that the first stays in path order.
        self._lenders = view.inner.scan(deep=False)
        self._listings: dict[str, list[Entry]] = {}  # The root's, by their folders' keys.
        self._by_key: dict[str, dict[str, Entry]] = {}  # For each of those.
        self._used: dict[str, list[Entry]] = {}  # Those that the listing in the making rests on.
        self._untouched = {""} - self._changes.by_old.keys()  # Folders that no row takes away or replaces.

    def listing(self, folder: str) -> list[Entry]:
        return list(self.children(folder))

    def children(self, folder: str, after: bytes = b"") -> Iterable[Entry]:
        if self.expected:
            self._root.expected, self.expected = self.expected, 0
        key = folder and folder + "/"
        if self._is_plain(key):
            return self._root.children(folder, after)
        changes, cache = self._changes, self.backend.listings
        held: _Merged | None = cache.get(key)
        if changes.folders_at(key) == [key] and key not in self._listings and self._is_so_spelled(key):
            listed = self._root_children(self._root, key, after)
            if after or not isinstance(listed, list):  # A bucket's listing is fetched as it is used.
                return self._overlaid(key, {key: listed})
            self._listings[key] = listed
        if held and held.changes is changes and all(self._listing_of(one) is old for one, old in held.listings.items()):
            return held.entries
        if key and key not in changes.by_new and key not in changes.arriving:
            top = self.backend.folder(folder)  # It raises for a folder that is gone.
            if top.kind != "directory":
                raise NotADirectoryError(top.path)
        self._used = {}
        sources = filter(self._is_so_spelled, changes.folders_at(key))
        entries = list(self._overlaid(key, {source: self._listing_of(source) for source in sources}))
        cache[key] = _Merged(entries, changes, self._used)
        return entries

    def find(self, folder: str, name: str) -> Entry | None:
        key = folder and folder + "/"
        if self._is_plain(key):
            return self._root.find(folder, name)
        if self.backend.is_untouched(self._changes, paths.join(folder, name)):
            try:
                return self._root.find(folder, name)
            except OSError as error:
                if is_absence(error):
                    return None
                raise
        entry = self.backend.at_key(self._changes, key + name)
        return entry if entry and entry.kind == "file" else None

    def describe(self, entry: Entry) -> Entry:
        shown = entry.native
        if not isinstance(shown, Shown):
            try:
                return self._root.describe(entry)
            except OSError as error:
                if is_absence(error) and key_of(entry) in self._changes.filled_folders:
                    return entry
                raise
        lender = shown.lender and self._lenders.describe(shown.lender)
        if shown.row is None and lender:
            return self.backend.carried(key_of(entry), lender) or entry
        return self.backend.described(entry, lender)

    def versions(self, entries: Sequence[Entry]) -> list[Hashable | None]:
        own = {at: entry for at, entry in enumerate(entries) if type(entry.native) is Shown}
        if not own:
            return self._root.versions(entries)
        versions = self._root.versions([entry for entry in entries if type(entry.native) is not Shown])
        for (at, entry), lent in zip(own.items(), self._lent(list(own.values())), strict=True):
            versions.insert(at, self._version(entry, lent))
        return versions

    def read_many(self, entries: Sequence[Entry], limit: int) -> Iterator[Read]:
        own = [entry for entry in entries if isinstance(entry.native, Shown)]
        if not own:
            return self._root.read_many(entries, limit)
        plain = self._root.read_many([entry for entry in entries if not isinstance(entry.native, Shown)], limit)
        # A file that has moved to where the root now has something is a clash, which only a rebase can tell.
        moved = (entry.path for entry in own if entry.native.row and entry.native.row.is_move)
        blocked = {path for path in moved if any(map(self._lender, self._changes.sources(path)))}

        def read(pair: tuple[Entry, Hashable | None]) -> Read:
            entry, lent = pair
            return (entry.path not in blocked and self._read_unmerged(entry, lent, limit)) or self._read(entry, limit)

        reads = self.backend.each(read, list(zip(own, self._lent(own), strict=True)))
        return (next(reads) if isinstance(entry.native, Shown) else next(plain) for entry in entries)

    def close(self) -> None:
        self._root.close()
        self._lenders.close()

    def _is_plain(self, key: str) -> bool:
        """Whether the draft has nothing to do with this folder's listing, as holds for most folders of a walk."""
        changes = self._changes
        return self._is_untouched(key) and key not in changes.arriving and key not in changes.departing

    def _is_untouched(self, key: str) -> bool:
        changes = self._changes
        has_row = key in changes.by_old or key in changes.by_new or key[:-1] in changes.by_new
        if has_row or folder_of(key) not in self._untouched:
            is_the_roots = key not in changes.by_new and changes.folders_at(key) == [key]
            if not is_the_roots or self.backend.is_hidden(changes, key):
                return False
        self._untouched.add(key)
        return True

    def _overlaid(self, key: str, listings: Mapping[str, Iterable[Entry]]) -> Iterator[Entry]:
        """`listings` are the root's, of the folders that end up here. Of two entries with one key, the first wins."""
        changes, own = self._changes, self._own_entries(key)
        hidden = {other for other in map(other_kind, own) if other not in own}
        theirs = (self._staying(source, key, listed) for source, listed in listings.items())
        with_rows = sorted((entry for entry in own.values() if entry.native), key=order)
        on_the_way = sorted((entry for entry in own.values() if not entry.native), key=order)
        for found, same in groupby(heapq.merge(with_rows, *theirs, on_the_way, key=order), key_of):
            if not (found in hidden and self.backend.is_hidden(changes, found)):
                yield next(same)

    def _is_so_spelled(self, folder: str) -> bool:
        """A store that ignores case would list the folder that the draft has taken away, under the new one's name."""
        return Tree(self.backend.store.root, self._changes).is_so_spelled(path_of(folder))

    def _staying(self, source: str, key: str, listed: Iterable[Entry]) -> Iterable[Entry]:
        """The entries of the root's folder `source` that have no row, as they show in the folder `key`."""
        if departing := self._changes.departing.get(source):
            listed = (entry for entry in listed if key_of(entry) not in departing)
        if source == key:
            return listed
        return filter(None, (self.backend.carried(key + key_of(entry)[len(source) :], entry) for entry in listed))

    def _own_entries(self, folder: str) -> dict[str, Entry]:
        found = {}
        for key in self._changes.arriving.get(folder, ()):
            row = self._changes.by_new.get(key)
            if entry := self._listed(key, row) if row else Entry(path_of(key), "directory"):
                found[key] = entry
        return found

    def _listed(self, key: str, row: Row) -> Entry | None:
        assert row.after
        sources = [row.old] if row.old else self._changes.sources(key)
        lender = next(filter(None, map(self._lender, sources)), None)
        if row.old and (lender is None or lender.kind != row.after.kind):  # Only a rebase can tell what is left of it.
            return self.backend.at_key(self._changes, key)
        return Entry(path_of(key), row.after.kind, native=Shown((), row, lender))

    def _lender(self, key: str) -> Entry | None:
        folder = folder_of(key)
        listed = self._listing_of(folder)
        if folder not in self._by_key:
            self._by_key[folder] = {key_of(entry): entry for entry in listed}
        return self._by_key[folder].get(key)

    def _listing_of(self, folder: str) -> list[Entry]:
        """One listing of the root serves all the rows that come from a folder."""
        if folder not in self._listings:
            listed = self._root_children(self._lenders, folder, b"")
            self._listings[folder] = listed if isinstance(listed, list) else list(listed)
        self._used[folder] = self._listings[folder] or _NOTHING
        return self._used[folder]

    def _root_children(self, scan: Scan, folder: str, after: bytes) -> Iterable[Entry]:
        try:
            return scan.children(path_of(folder), after)
        except OSError as error:
            if is_absence(error):
                return _NOTHING
            raise

    def _lent(self, entries: list[Entry]) -> list[Hashable | None]:
        lent = iter(self._lenders.versions([entry.native.lender for entry in entries if entry.native.lender]))
        return [next(lent) if entry.native.lender else None for entry in entries]

    def _version(self, entry: Entry, lent: Hashable | None) -> Hashable | None:
        """With None, no cache serves the file: it may have to be withheld, or to be named as a clash."""
        view, shown = self.backend, entry.native
        lender = shown.lender.path if shown.lender else None
        if entry.path in view.store.clashing or (lender and lender != entry.path and view.rules.is_denied(lender)):
            return None
        return view.version_of(entry.path, shown.row, lender, lent)

    def _read_unmerged(self, entry: Entry, lent: Hashable | None, limit: int) -> Read | None:
        """The bytes that the draft gave it, if the root's file is as the draft found it. This is the usual case."""
        row, lender = entry.native.row, entry.native.lender
        if not (row and row.after) or row.after.markers or row.is_move != row.keeps_bytes:
            return None
        if row.before and not (lender and lent and str(lent) in (row.before.stamp, *row.before.versions)):
            return None
        if lender and not row.before:
            return None
        with suppress(OSError):  # The plain way meets the same error.
            if not row.is_move:
                shown = Shown((), row, None, row.after)
                return self.backend.read_entry(entry._replace(native=shown), 0, limit)[0], self._version(entry, lent)
            data, now = self.backend.inner.read(lender.path, 0, limit)
            if now.version == lent and not self.backend.rules.is_denied(lender.path):
                return data, self._version(entry, lent)
        return None

    def _read(self, entry: Entry, limit: int) -> Read:
        shown, view = entry.native, self.backend
        try:
            data, now = view.read(entry.path, 0, limit)
        except DamagedBlob:
            return OSError(entry.path)  # The walk names this file as unreadable, and goes on.
        except OSError as error:
            return error
        if not isinstance(now.native, Shown):
            return data, None
        lender = now.native.lender
        is_cacheable = lender is None or view.store.is_settled(lender)
        is_as_listed = (lender and lender.path) == (shown.lender and shown.lender.path)
        return data, self._version(now, lender and lender.version) if is_cacheable and is_as_listed else None


_NOTHING: list[Entry] = []
