"""The root as it is now with a draft merged over it, as one caller may see it."""

import errno
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...changes.rebase import Rebased
from ...changes.tree import Tree
from ...errors import ChangedElsewhere, Denied, VfsError
from ...fs import links, paths
from ...fs.backend import Backend, Capabilities, Scan, changed_meanwhile
from ...fs.entry import Entry
from ...fs.faults import not_a_file
from ...fs.rules import Rules
from ...history.blobs import verified
from ...history.database import SharedDatabase
from ...history.drafts import Revision
from ...history.records import Damaged
from ...history.rows import (
    POSIX,
    SAME,
    Row,
    State,
    folder_of,
    folders_above,
    key_of,
    other_kind,
    path_of,
    posix_attributes,
)
from ..forwarding import ForwardingBackend, forwarded
from .scan import DraftScan
from .store import DamagedBlob, DraftStore, Shown


class DraftView(Backend):
    """A path that the draft has not touched goes straight to the root. `DraftChanges` does the writing, as rows.

    It is not a `ForwardingBackend`, so that a member which `Backend` gains later cannot write to the root unnoticed.
    """

    host_folders = forwarded("host_folders")
    folder_spellings = forwarded("folder_spellings")
    each = forwarded("each")
    close = forwarded("close")

    def __init__(self, store: DraftStore, rules: Rules) -> None:
        self.inner = inner = store.root.backend
        super().__init__(f"draft {store.name} of {inner.identity}")
        self.store, self.rules = store, rules
        self.capabilities = _in_a_draft(inner.capabilities)
        self.metadata = inner.metadata.model_copy(update={"extras": inner.metadata.extras | {"draft": store.name}})
        self.title, self.spellings, self.host_folder = inner.title, inner.spellings, inner.host_folder
        self.listings: dict[str, Any] = {}  # `DraftScan` keeps its merged listings here.
        self._stores: dict[int, Backend] = {}

    def store_at(self, path: str) -> Backend:
        store = self.inner.store_at(path)
        if store is self.inner:
            return self
        if id(store) not in self._stores:
            in_draft = ForwardingBackend(store)
            in_draft.capabilities = _in_a_draft(store.capabilities)
            self._stores.setdefault(id(store), in_draft)
        return self._stores[id(store)]

    def diagnose(self, may_write: bool) -> dict[str, str]:
        return self.inner.diagnose(False) | {"draft": self.store.name}

    def replica_warning(self) -> str | None:
        if isinstance(self.store.history.database, SharedDatabase):
            return None
        return "a draft lives in one machine's state folder, so servers on other machines do not share it"

    def entry(self, path: str) -> Entry:
        return self._find(path, "", self.inner.entry)

    def folder(self, path: str) -> Entry:
        return self._find(path, "/", self.inner.folder)

    def entries(self, path: str) -> list[Entry]:
        with self.scan(deep=False) as scan:
            found = []
            for entry in scan.children(self._respelled(self.store.changes(), path)):
                with suppress(FileNotFoundError):
                    found.append(scan.describe(entry))
            return found

    def scan(self, deep: bool) -> Scan:
        return DraftScan(self, deep)

    def read(self, path: str, start: int = 0, end: int | None = None) -> tuple[bytes, Entry]:
        changes = self.store.changes()
        if self.is_untouched(changes, self._respelled(changes, path)):
            return self.inner.read(path, start, end)
        entry = self.entry(path)
        if entry.kind != "file":
            errors = {"link": OSError(errno.ELOOP, path), "directory": IsADirectoryError(path)}
            raise errors.get(entry.kind) or not_a_file(path, entry.kind)
        try:
            return self.read_entry(entry, start, end)
        except DamagedBlob:
            if self.store.changes() is changes:
                raise
        return self.read(path, start, end)  # The file was replaced meanwhile, and its old bytes removed.

    def read_entry(self, entry: Entry, start: int, end: int | None) -> tuple[bytes, Entry]:
        shown = entry.native
        if not isinstance(shown, Shown):
            return self.inner.read(entry.path, start, end)
        self._check_readable(entry)
        if shown.data is not None:
            return shown.data[start:end], entry
        assert shown.after
        if shown.lender and shown.is_borrowed:
            data, now = self.inner.read(shown.lender.path, start, end)
            if now.version == shown.lender.version:
                return data, entry
            return self.read(entry.path, start, end)  # It may have to be merged or withheld by now.
        size, sha256 = shown.after.size or 0, shown.after.sha256 or ""
        wanted = len(range(size)[start:end])
        chunks = self.store.range(sha256, start, end)
        with suppress(Damaged):
            if len(data := b"".join(verified(chunks, sha256) if wanted == size else chunks)) == wanted:
                return data, entry
        raise DamagedBlob(entry.path)

    def chunks(self, entry: Entry, end: int | None = None) -> Iterator[bytes]:
        if isinstance(entry.native, Shown) and entry.native.after is None:
            entry = self.described(entry)
        shown = entry.native
        if not isinstance(shown, Shown):
            yield from self.inner.chunks(entry, end)
            return
        self._check_readable(entry)
        assert shown.after
        if shown.lender and shown.is_borrowed:
            yield from self.inner.chunks(shown.lender, end)
        elif shown.data is not None or (end is not None and end < (entry.size or 0)):
            yield from Backend.chunks(self, entry, end)
        else:
            try:
                yield from self.store.bytes_of(shown.after.sha256 or "")
            except Damaged:
                is_current = self.store.changes().by_new.get(entry.path) is shown.row
                raise (DamagedBlob(entry.path) if is_current else changed_meanwhile(entry.path)) from None

    def attributes(self, entry: Entry) -> dict[str, Any]:
        shown = entry.native
        if not isinstance(shown, Shown):
            return self.inner.attributes(entry)
        own = shown.after.attributes if shown.after else {}
        if headers := {name: value for name, value in own.items() if name not in POSIX}:
            return headers
        if shown.lender and self.store.root.same_store(entry.path, shown.lender.path):
            return self.inner.attributes(shown.lender) | posix_attributes(entry)
        return self.inner.store_at(entry.path).new_attributes(entry.path, entry.kind) | posix_attributes(entry)

    def readlink(self, path: str) -> str:
        entry = self.entry(path)
        shown = entry.native
        if not isinstance(shown, Shown):
            return self.inner.readlink(path)
        if entry.kind != "link" or shown.after is None:
            raise OSError(errno.EINVAL, path)
        if shown.lender and shown.is_borrowed:
            return self.inner.readlink(shown.lender.path)
        return shown.after.target or ""

    def resolve(self, path: str, follow: bool) -> str:
        changes = self.store.changes()
        resolved = self._through_links(changes, path, follow)
        if not self.inner.store_at(resolved).capabilities.ignores_case:
            return resolved
        with suppress(VfsError):
            as_stored = self.inner.resolve(resolved, False)
            resolved = as_stored if paths.differ_only_in_spelling(as_stored, resolved) else resolved
        return self._respelled(changes, resolved, as_written=path)

    def download_url(self, path: str, seconds: int) -> str | None:
        return self.inner.download_url(path, seconds) if self.is_untouched(self.store.changes(), path) else None

    def clashes(self, named: Iterable[str], is_mentioned: Callable[[str], bool]) -> list[str]:
        """The clashing paths among those that a call named or changed, and those that it met and its reply mentions."""
        changes, store = self.store.changes(), self.store
        keys = {key for path in named for key in (path, path + "/")} | set(filter(is_mentioned, list(store.clashing)))
        rows = {key: changes.by_new.get(key) or changes.by_old.get(key) for key in sorted(keys)}
        return [key.removesuffix("/") for key, row in rows.items() if row and row.key == key and self._clashes(row)]

    # The rest serves the draft's own scan and changes.

    def is_untouched(self, changes: Revision, path: str) -> bool:
        if not changes.rows:
            return True
        folder = path + "/"
        if not Tree(self.store.root, changes).is_so_spelled(path):
            return False
        if path in changes.by_new or folder in changes.by_new:
            return False
        if folder in changes.by_old or folder in changes.filled_folders:
            return False
        return changes.sources(path) == [path] and changes.by_new.keys().isdisjoint(paths.ancestors(path))

    def at_key(self, changes: Revision, key: str) -> Entry | None:
        """What the draft shows under a key. Its own rows hide the root's entry, unless nothing is left of them."""
        if (row := changes.by_new.get(key)) and (entry := self.shown(key, self.store.rebased(changes, row))):
            return entry
        if not self.is_hidden(changes, key):
            tree = Tree(self.store.root, changes)
            for source in changes.sources(key):
                if (entry := tree.entry(source)) and (entry := self.carried(key, entry)):
                    return entry
        # A folder that the root has removed stays for whatever of the draft's still lies in it.
        is_filled = any(row is None or self.at_key(changes, one) for one in changes.arriving.get(key, ()))
        return Entry(path_of(key), "directory") if is_filled else None

    def is_hidden(self, changes: Revision, key: str) -> bool:
        other = other_kind(key)
        is_taken = other in changes.by_new or other in changes.filled_folders
        is_new = other in changes.by_new and other not in changes.by_old
        # In a bucket, a file and a folder can have one name.
        if is_taken and (is_new or not self.inner.store_at(key).capabilities.implicit_folders):
            return True
        return any(path_of(folder) in changes.by_new and folder not in changes.by_old for folder in folders_above(key))

    def carried(self, key: str, lender: Entry) -> Entry | None:
        """The root's entry, at the key to which its folder's move takes it. Not even its name may leave a grant."""
        if key_of(lender) == key:
            return lender
        is_folder = lender.kind == "directory"
        if self.rules.is_denied(lender.path, is_folder) and not self.rules.is_secret(path_of(key), is_folder):
            return None
        if self.rules.without_secrets.is_denied(lender.path, is_folder):
            return None
        return self._entry(key, Shown((), None, lender, State(lender.kind, pieces=SAME)))

    def shown(self, key: str, result: Rebased) -> Entry | None:
        asked, row, lender = result.asked, result.row, result.entry
        assert asked.after
        if row is None or row.after is None:  # The root has it all already, or it is gone from there.
            lender = Tree(self.store.root).entry(key) if row else lender
            if lender is None:
                return None
            row = Row(key, key, None, State(lender.kind, pieces=SAME))
        assert row.after
        is_elsewhere = lender and result.merged and lender.path != path_of(key)
        is_withheld = bool(lender and is_elsewhere and self.rules.without_secrets.is_denied(lender.path))
        after = asked.after._replace(pieces=()) if is_withheld else row.after
        hashes = asked.after.sha256, after.sha256
        return self._entry(key, Shown(hashes, asked, lender, after, result.data, is_withheld))

    def described(self, listed: Entry, lender: Entry | None = None) -> Entry:
        """The whole entry for one of a listing."""
        key, changes = key_of(listed), self.store.changes()
        found = self.shown(key, self.store.rebased(changes, listed.native.row, lender)) or self.at_key(changes, key)
        if found is None:
            raise FileNotFoundError(listed.path)
        return found

    def version_of(self, path: str, row: Row | None, lender: str | None, version: Hashable | None) -> Hashable | None:
        """From the draft's part and the root's, which together decide the bytes. `version` is that of `lender`."""
        root, own = self.store.root, row.after if row and row.has_new_content else None
        if lender is None:
            return f"draft {own and (own.sha256 or own.target)}"
        if version is None:
            return None
        if own is None and root.capabilities_at(path).content_versions and root.same_store(path, lender):
            return version
        base = row.before.sha256 if row and row.before else None
        return f"draft {own and (own.sha256 or own.target)} {base} {lender} {version}"

    def _check_readable(self, entry: Entry) -> None:
        shown = entry.native
        if shown.is_withheld:
            raise ChangedElsewhere(
                f"'{paths.show(entry.path)}' was moved here in the draft, and has since changed at a place that you "
                "have no grant for. Ask the draft's owner to apply or drop it."
            )
        if shown.lender and shown.is_borrowed and self._is_denied_lender(entry.path, shown.lender.path):
            raise Denied(
                f"'{paths.show(entry.path)}' was moved from a path that is now denied. Ask the user if you need it."
            )

    def _is_denied_lender(self, path: str, lender: str) -> bool:
        """Whether the operator's rules deny the place that a file was moved from. A secret may move with its folder."""
        rules = self.store.root.rules
        return lender != path and rules.is_denied(lender) and not all(map(rules.is_secret, (lender, path)))

    def _clashes(self, row: Row) -> bool:
        changes = self.store.changes()
        if row.on_folder and row.new is None:
            results = self.store.rebaser(changes).all()
            return any(one.clash and row.key in (one.asked.key, *folders_above(one.asked.key)) for one in results)
        return bool(self.store.rebased(changes, row).clash)

    def _entry(self, key: str, shown: Shown) -> Entry:
        path, lender, after = path_of(key), shown.lender, shown.after
        assert after
        version = self.version_of(path, shown.row, lender and lender.path, lender and lender.version)
        if lender and lender.kind == after.kind and self.store.root.same_store(path, lender.path):
            entry = lender._replace(path=path, version=version, native=shown)
        else:
            usual = self.inner.store_at(path).new_attributes(path, after.kind)
            size, mtime = (lender.size, lender.mtime) if lender else (None, after.mtime)
            entry = Entry(path, after.kind, size, version, mtime, mtime, mtime, native=shown)
            entry = entry._replace(mode=usual.get("mode"), uid=usual.get("uid"), gid=usual.get("gid"))
        if not shown.is_borrowed and after.kind != "directory":
            mtime = max(after.mtime or 0, (lender.mtime or 0) if lender and shown.data and not shown.is_withheld else 0)
            size = len(after.target.encode("utf-8", "surrogateescape")) if after.target else after.size
            entry = entry._replace(size=size, mtime=mtime, mode=entry.mode and entry.mode & 0o1777)
        if lender and shown.is_borrowed and lender.kind != after.kind:
            entry = entry._replace(kind=lender.kind)
        return entry._replace(**{name: value for name, value in after.attributes.items() if name in POSIX})

    def _through_links(self, changes: Revision, path: str, follow: bool) -> str:
        store = self.inner.store_at(path)
        if not (store.capabilities.links and (changes.has_links or not self.is_untouched(changes, path))):
            return self.inner.resolve(path, follow)
        # A link may not leave its own store, which is the whole root or one mount.
        top = "" if store is self.inner else path.partition("/")[0]
        homes = [spelling for spelling in store.spellings if "://" not in spelling]

        def target_of(name: str) -> str | None:
            full = paths.join(top, name)
            return self.readlink(full) if self.entry(full).kind == "link" else None

        resolved = links.resolve(path[len(top) :].lstrip("/"), follow, target_of, homes)
        resolved = paths.join(top, resolved) if resolved else top
        with suppress(VfsError):  # The store still refuses a name that is too long for it.
            self.inner.resolve(resolved, False)
        return resolved

    def _respelled(self, changes: Revision, path: str, as_written: str = "") -> str:
        """Where the store ignores case, the path as the draft's rows spell it.

        A name that the draft has taken away is free again, so it takes the spelling that it has in `as_written`.
        """
        if not (path and self.inner.store_at(path).capabilities.ignores_case):
            return path
        result, is_same_path = "", paths.differ_only_in_spelling(as_written, path)
        for name, written in zip(path.split("/"), (as_written if is_same_path else path).split("/"), strict=True):
            known = sorted(changes.spellings.get(paths.folded(paths.join(result, name)), ()))
            folders = changes.by_new.keys() | changes.filled_folders if known else set()
            live = [one for one in known if one in changes.by_new or one + "/" in folders]
            if live:
                result = live[0]
            elif is_same_path and known:
                result = paths.join(result, written)
            else:
                result = known[0] if known else paths.join(result, name)
        return result

    def _find(self, path: str, slash: str, ask_root: Callable[[str], Entry]) -> Entry:
        changes = self.store.changes()
        stored = self._respelled(changes, path)
        if not path or self.is_untouched(changes, stored):
            return ask_root(path)
        if entry := self.at_key(changes, stored + slash) or self.at_key(changes, other_kind(stored + slash)):
            return entry._replace(path=path)
        parent = folder_of(stored)
        if parent and self._find(path_of(parent), "/", self.inner.folder).kind != "directory":
            raise NotADirectoryError(path)
        raise FileNotFoundError(path)


def _in_a_draft(store: Capabilities) -> Capabilities:
    """Whatever the store is like, the draft has real folders, and moves one in a single step."""
    return replace(store, folder_moves=True, implicit_folders=False)
