"""`open_root`, and the `Root` that holds a filesystem with its lock, history and cache."""

import copy
import hashlib
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakValueDictionary

from fsspec import AbstractFileSystem

from .changes.commit import Changes
from .changes.filesystem import WritableFileSystem
from .changes.locks import AdvisoryLock, Locks, OuterLock, StoreLock, older_releases_shut_out
from .content.encoding import default_encoding
from .errors import InvalidArgument, Unsupported, VfsError
from .fs.backend import Backend
from .fs.discovery import open_backend
from .fs.loading import load_folder
from .fs.rooted import RootedFileSystem
from .fs.rules import PathRules, Rules
from .history import drafts
from .history.database import Database, SharedDatabase
from .history.mounted import MountedStores
from .history.sqlite import SqliteDatabase, holds_changes
from .history.store import History
from .host_files import user_cache_folder, user_state_folder
from .layers.archives.layer import Archives
from .layers.mounts.mount import Mount, merged_metadata
from .layers.mounts.opening import IDENTITY_PREFIX, in_mount, mount_settings, open_mounts
from .layers.mounts.rules import MountRules, add_presets, check_rules_can_match
from .metadata import RATE_EXTRA, BackendMetadata
from .search.cache import ContentCache
from .search.cache_file import CacheFile
from .settings import USER, DatabaseUrl, RootSettings, ServerSettings, StoreSettings, validated

if TYPE_CHECKING:
    from .layers.draft.control import DraftControl
    from .layers.draft.view import DraftView


class Root:
    """An open root. `fs`, `draft` and `close` are public; it is also a context manager."""

    fs: WritableFileSystem
    drafted: "DraftView"  # The backend beneath `fs`, if this root works in a draft.
    _draft: "DraftControl | None" = None

    def __init__(
        self, backend: Backend, rules: PathRules, settings: RootSettings, mounts: Mapping[str, Mount] | None = None
    ) -> None:
        self.settings = settings
        self.mounts = mounts or {}
        self._default_encoding = default_encoding(settings.encoding)
        # It is resolved now, so that no tool can redirect it by replacing a link on the way.
        self.cache_folder = Path(os.path.realpath(settings.cache or user_cache_folder()))
        # `no_history` is taken to mean "leave nothing on disk", so it turns the cache off unless a folder is named.
        keeps_cache = not settings.no_cache and (not settings.no_history or settings.cache is not None)
        self.cache = ContentCache(CacheFile(self.cache_folder, settings.cache_size) if keeps_cache else None)
        self.at_close = ExitStack()  # It ends the work that is still going on in this root.
        self._store, self._backend = backend, Archives(backend)
        ephemeral = backend.capabilities.ephemeral
        self.state_folder = settings.history_folder or (None if ephemeral else user_state_folder())
        rules = self._hiding_own_folders(rules)
        self._database: Database
        if isinstance(settings.history, DatabaseUrl) and not ephemeral:  # No other machine could reach a memory root.
            self.own_folder = None
            self._database = shared_database(settings.history, _shared_id(backend), backend.identity)
        else:
            self.own_folder = self._state_folder_of(backend)
            self._database = database_in(self.own_folder, backend) if self.own_folder else SqliteDatabase(None)
        ids = {name: None if mount.failure else mount.store_id for name, mount in self.mounts.items()}
        self.log = History(self._database, settings.history_size, MountedStores(ids))
        stores = {name: one.store for name, one in self.mounts.items() if one.writable and not one.failure}
        lasting = {
            top: one
            for top, one in (stores if self.mounts else {"": backend}).items()
            if not one.capabilities.ephemeral
        }
        locked: list[tuple[str | None, Backend]] = [*lasting.items()]
        # Where every change holds every store whole, one lasting store's lock already shows that it is alive.
        if self.mounts and not (ephemeral or settings.no_history) and (StoreLock.by_path or not lasting):
            locked.append((None, backend))
        locks = Locks((top, lock) for top, store in locked for lock in self._locks_of(store))
        if isinstance(self._database, SharedDatabase):
            for one in (self._backend, backend, *lasting.values()):
                one.require_locks = self._database.require_locks
        own = RootedFileSystem(self._backend, self._with_mounts(rules), self._default_encoding)
        self.changes = self._own_changes = Changes(own, None if settings.no_history else self.log, locks)
        self._set_rules(rules)
        self._drafts: WeakValueDictionary[str, DraftControl] = WeakValueDictionary()
        if settings.draft:
            self._work_in_draft(settings.draft)
            if USER not in settings.draft:
                try:
                    self.draft.store.create()
                    self.draft.store.require_same_mounts()
                except BaseException:
                    self._database.close()
                    raise

    @property
    def draft(self) -> "DraftControl":
        """The owner's side of the draft that this root was opened with: `diff`, `apply` and `drop`."""
        if self._draft is None:
            raise InvalidArgument("This root has no draft. Open it with open_root(root, draft=NAME).")
        return self._draft

    def begin_recovery(self) -> None:
        """For a server that may change the root. A draft's server also watches for an apply that was cut short."""
        self.changes.recover_at_start()
        self._own_changes.watch_other_servers()

    def draft_names(self, with_changes: bool = False) -> list[str]:
        return drafts.names(self._database, with_changes)

    def open_draft(self, name: str) -> "DraftControl":
        """Look at a draft from a root that is not working in it. A draft that does not exist is not created."""
        from .layers.draft.control import DraftControl
        from .layers.draft.store import DraftStore

        if draft := self._drafts.get(name):
            return draft
        # A draft lies beneath the archives, so that an archive that it holds can be opened too.
        plain = RootedFileSystem(self._store, self._shared_rules, self._default_encoding)
        folder = self.own_folder and self.own_folder / "drafts" / name
        store = DraftStore(name, plain, self.log.of_draft(name), folder, self.settings.draft_size)
        return self._drafts.setdefault(name, DraftControl(store, self._own_changes))

    def without_draft(self) -> "Root":
        """This root as its owner has it, where a change is made to the store itself."""
        plain = copy.copy(self)
        plain._draft, plain._backend, plain.changes = None, Archives(self._store), self._own_changes
        plain._set_rules(self.path_rules)
        return plain

    def for_user(self, grants: Rules, name: str) -> "Root":
        """This root as a signed-in user has it, in a draft of their own if the draft's name says so."""
        theirs = copy.copy(self)
        theirs.fs = self.fs.restricted(grants)
        if self.settings.draft:
            theirs._work_in_draft(self.settings.draft.replace(USER, name))
        return theirs

    def protect(self, host_file: Path) -> None:
        """Keep tools from changing one of the server's own files, if it lies in the root.

        This replaces `fs`. Views that were made from it earlier keep the rules that they had.
        """
        self._set_rules(self.path_rules.protecting(self.fs.inside(host_file)))

    def hide(self, host_file: Path) -> None:
        """Like `protect`, for a file that tools must not read either."""
        self._set_rules(self.path_rules.denying(self.fs.inside(host_file)))

    def metadata_for(self, changing: bool) -> BackendMetadata:
        """The stores' part of a tool's metadata. A tool that changes files can touch only the writable mounts."""
        whole = self._backend.metadata
        if not (changing and self.mounts):
            return whole
        part = merged_metadata([mount for mount in self.mounts.values() if mount.writable])
        of_layers = {key: value for key, value in whole.extras.items() if key != RATE_EXTRA}
        return part.model_copy(update={"extras": of_layers | part.extras})

    def note_on_other_history(self) -> str | None:
        """A store has one history as a plain root and another as the first mount. Say so if the other holds changes."""
        identity = self._backend.identity
        other = identity.removeprefix(IDENTITY_PREFIX) if self.mounts else IDENTITY_PREFIX + identity
        folder = self.own_folder and self.state_folder and _folder_of(self.state_folder, os.fsencode(other))
        if not (folder and holds_changes(folder)):
            return None
        if not self.mounts:
            return "This root also has a history as the first of several mounts. To see it, give the same mounts."
        names = (f"'{name}'" for name, mount in self.mounts.items() if mount.store.identity == other)
        return f"{next(names, 'The first mount')} also has a history as a plain root. To see it, give that root alone."

    def erase_cache(self) -> None:
        """Its entries go by hashes of their paths, so a folder's cannot be picked out. It fills again as it is used."""
        CacheFile(self.cache_folder, self.settings.cache_size).erase()

    def close(self) -> None:
        """Let a change in progress end, then release the store."""
        self.at_close.close()
        self.changes.wait_until_idle()
        self._own_changes.close()
        self._database.close()
        self.fs.backend.close()
        if self.cache.file:
            self.cache.file.close()
        if self.own_folder and self._store.capabilities.ephemeral:
            shutil.rmtree(self.own_folder, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _with_mounts(self, rules: PathRules) -> Rules:
        return MountRules(rules, self.mounts) if self.mounts else rules

    def _set_rules(self, rules: PathRules) -> None:
        self.path_rules = rules
        self._shared_rules = self._with_mounts(rules)
        self.fs = WritableFileSystem(self._backend, self._shared_rules, self._default_encoding, self.changes)
        if self._draft:
            self._draft.use_rules(self.fs.rules)
            self._work_in_draft(self._draft.name)

    def _work_in_draft(self, name: str) -> None:
        """From here on, `fs` and `changes` are the draft's. Only the draft's control still has the root's own."""
        self._draft = draft = self.open_draft(name)
        draft.is_served, draft.changes.listeners = True, self._own_changes.listeners
        self.changes, self.drafted = draft.changes, draft.view(self.fs.rules)
        self._backend = Archives(self.drafted)
        self.fs = WritableFileSystem(self._backend, self.fs.rules, self._default_encoding, self.changes)

    def _hiding_own_folders(self, rules: PathRules) -> PathRules:
        """Deny the state and cache folders. The default ones hold other roots' text, so they are denied even unused."""
        if not self._backend.host_folders():
            return rules
        view = RootedFileSystem(self._backend, rules)
        own = (
            ("state", "--history", (self.state_folder, user_state_folder())),
            ("cache", "--cache", (self.settings.cache, user_cache_folder())),
        )
        for name, flag, folders in own:
            inside = {path for folder in folders if folder for path in view.inside(folder)}
            if any((top or ".") in inside for top in self._backend.host_folders()):
                raise InvalidArgument(f"The root cannot be the {name} folder. Give {flag} another folder.")
            rules = rules.denying(inside)
        return rules

    def _locks_of(self, store: Backend) -> list[OuterLock]:
        """A folder keeps its own lock beside the database's, for the servers on its machine that use no database."""
        if not isinstance(self._database, SharedDatabase):
            return [StoreLock(store, self._state_folder_of(store))]
        shared = AdvisoryLock(self._database, _shared_id(store))
        return [shared, StoreLock(store, None)] if store.host_folder else [shared]

    def _state_folder_of(self, store: Backend) -> Path | None:
        """The part of the state folder that belongs to one store."""
        if self.state_folder is None:
            return None
        identity = os.urandom(16) if store.capabilities.ephemeral else os.fsencode(store.identity)
        return _folder_of(self.state_folder, identity)


def open_root(
    root: str | os.PathLike[str] | AbstractFileSystem | Backend | Mapping[str, Any],
    *,
    files: Mapping[str, str | bytes] | None = None,
    **options: Any,
) -> Root:
    """Open a folder, a URL or an fsspec filesystem; or several, as mounts.

    Mounts are a mapping from each name to a root, or to what a `[mounts.NAME]` table of the config file holds.

    `files` fills a memory root; a key that ends in "/" is an empty folder. The options are `storage_options`, `load`,
    `deny`, `deny_secrets`, `protect`, `unprotect`, `encoding`, `history`, `no_history`, `history_size`, `cache`,
    `no_cache`, `cache_size`, `draft` and `draft_size`, as in the config file.
    """
    if misplaced := options.keys() & ServerSettings.model_fields.keys():
        raise InvalidArgument(f"Pass {', '.join(sorted(misplaced))} to create_server, not to open_root.")
    settings = validated(RootSettings, options, "option")
    rules = PathRules.from_settings(settings)
    backend, mounts = _open_store(root, settings)
    try:
        if mounts:
            check_rules_can_match(settings, backend.folder_spellings())
        rules = rules.anchored(backend.folder_spellings())
        if not mounts:
            _load(backend, settings, rules)
        for name, mount in mounts.items():
            try:
                _load(mount.store, mount.settings, MountRules(rules, mounts), name)
            except VfsError as error:
                raise in_mount(name, error) from None
        if files is not None:
            _fill(backend, files, mounts)
        add_presets(mounts, rules)
        return Root(backend, rules if mounts else rules.with_presets(backend, settings.deny_secrets), settings, mounts)
    except BaseException:
        backend.close()
        raise


def database_in(folder: Path, store: Backend | None = None) -> SqliteDatabase:
    """That of one root's part of the state folder. Without the root's `store`, the folder's mark says whose it is."""

    def shut_out(draft: Path | None) -> AbstractContextManager[None]:
        if draft:
            return older_releases_shut_out(StoreLock(Backend(), one) for one in (draft / "history", draft))
        return older_releases_shut_out([StoreLock(store or Backend(), folder)])

    def opening(database: SqliteDatabase) -> None:
        from .history.migration import open_state_folder

        open_state_folder(database, store.identity if store else None, shut_out)

    return SqliteDatabase(folder, opening)


def shared_database(url: DatabaseUrl, root_id: str, identity: str = "") -> SharedDatabase:
    try:
        from .history.postgres import PostgresDatabase
    except ImportError:
        raise Unsupported(
            "A history in PostgreSQL needs the extra `postgres`: pip install 'vfs-mcp[postgres]'."
        ) from None
    return PostgresDatabase(url, root_id, identity, user_state_folder() / "staged" / root_id)


def _shared_id(store: Backend) -> str:
    """Machines may spell the address of one bucket's service in different ways."""
    identity, at, endpoint = store.identity.rpartition(" at ")
    if at and not store.host_folders():
        endpoint = re.sub(r"^localhost(?=:|$)", "127.0.0.1", re.sub(r":(80|443)$", "", endpoint.lower()))
    return hashlib.sha256(os.fsencode(identity + at + endpoint)).hexdigest()[:16]


def _open_store(root: Any, settings: RootSettings) -> tuple[Backend, Mapping[str, Mount]]:
    if not isinstance(root, Mapping):
        return open_backend(root, settings.storage_options), {}
    state_folder = None if settings.no_history else settings.history_folder or user_state_folder()
    backend = open_mounts(mount_settings(root, settings), state_folder)
    return backend, backend.by_name


def _require_memory(store: Backend) -> None:
    if not store.capabilities.ephemeral:
        raise InvalidArgument("--load and files fill a memory root only. Use memory:// as the root, or leave them out.")


def _load(store: Backend, settings: StoreSettings, rules: Rules, top: str = "") -> None:
    if settings.load:
        _require_memory(store)
        load_folder(settings.load, store, rules, settings.deny_secrets, top)


def _fill(backend: Backend, files: Mapping[str, str | bytes], mounts: Mapping[str, Mount]) -> None:
    if not mounts:
        _require_memory(backend)
    views = cache(unrecorded_view)
    for path, content in files.items():
        if not isinstance(path, str):
            raise InvalidArgument(f"The keys of files must be str, not {path!r}. Spell paths so: 'a/b.txt'.")
        if not isinstance(content, str | bytes):
            raise InvalidArgument(f"The content of '{path}' must be str or bytes. Spell folders in the key: 'a/b.txt'.")
        store, inner = backend, path
        if mounts:
            name, _, inner = path.partition("/")
            if name not in mounts or mounts[name].lasts:
                raise InvalidArgument(f"files fill memory:// mounts only, and '{path}' is in none. Begin it with one.")
            store = mounts[name].store
        fs = views(store)
        if path.endswith("/"):
            fs.makedirs(inner, exist_ok=True)
        else:
            fs.pipe_file(inner, content.encode() if isinstance(content, str) else content)


def unrecorded_view(store: Backend) -> WritableFileSystem:
    """It writes with no rules, lock or history, for a store that nothing else uses yet."""
    changes = Changes(RootedFileSystem(store, PathRules()), None, Locks([]))
    return WritableFileSystem(store, PathRules(), None, changes)


def _folder_of(state_folder: Path, identity: bytes) -> Path:
    """It is resolved now, so that no tool can redirect it by replacing a link on the way."""
    return Path(os.path.realpath(state_folder)) / hashlib.sha256(identity).hexdigest()[:16]
