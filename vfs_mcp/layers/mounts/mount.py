"""One mount, and the metadata of several."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ... import limits
from ...errors import InvalidArgument, Unavailable, VfsError
from ...fs.backend import Backend
from ...fs.discovery import host_path, scheme_of
from ...fs.entry import Entry
from ...fs.paths import show
from ...fs.rules import PathRules
from ...history.mounted import IN_MEMORY
from ...metadata import RATE_EXTRA, BackendMetadata
from ...settings import MountSettings

# Building an entry as a tuple takes a third of the time of `_replace`, which counts in a large walk.
_make = tuple.__new__


class Mount:
    """It translates between the paths of the tree ("outer") and those of its store ("inner").

    An outer entry keeps the inner one in `native`, so that a search need not build each entry a third time.
    """

    def __init__(self, name: str, store: Backend, settings: MountSettings) -> None:
        self.name, self.prefix, self.store, self.settings = name, name + "/", store, settings
        self.writable = store.capabilities.writable and not settings.read_only
        self.lasts = not store.capabilities.ephemeral
        self.failure = store.failure if isinstance(store, Unreachable) else None
        self.rules = PathRules.from_settings(settings).anchored(store.folder_spellings())
        self.metadata = self._own_metadata()
        # History tells by this whether the name still stands for the store that a change was made in.
        digest = hashlib.sha256(os.fsencode(store.identity)).hexdigest()[:16]
        self.store_id = digest if self.lasts else IN_MEMORY + os.urandom(8).hex()
        self._listings: dict[str, tuple[list[Entry], list[Entry]]] = {}
        self._listed = 0  # threads may miscount by a little, which only moves the bound

    def inner_path(self, path: str) -> str:
        return path[len(self.prefix) :]

    def outer_path(self, path: str) -> str:
        return self.prefix + path if path else self.name

    def inner_entry(self, entry: Entry) -> Entry:
        native = entry.native.native if isinstance(entry.native, Entry) else None
        return entry._replace(path=self.inner_path(entry.path), native=native)

    def outer_entry(self, entry: Entry) -> Entry:
        return entry._replace(path=self.outer_path(entry.path), native=entry)

    def outer_listing(self, folder: str, entries: list[Entry]) -> list[Entry]:
        """A store that caches its listings gives the very same list again, and then it is not translated again."""
        held = self._listings.get(folder)
        if held and held[0] is entries:
            return held[1]
        prefix = self.prefix
        outer = []
        for entry in entries:  # the inner loop of a large walk, so `outer_entry` is spelled out
            path, kind, size, version, mtime, atime, ctime, born, mode, uid, gid, _ = entry
            outer.append(
                _make(Entry, (prefix + path, kind, size, version, mtime, atime, ctime, born, mode, uid, gid, entry))
            )
        if replaced := self._listings.pop(folder, None):
            self._listed -= len(replaced[0]) + 1
        if self._listed + len(entries) < limits.CACHED_ENTRIES:
            self._listings[folder] = entries, outer
            self._listed += len(entries) + 1
        return outer

    @contextmanager
    def naming(self, *paths: str) -> Iterator[None]:
        """The store's errors speak of inner paths. Make them speak of these outer ones."""
        try:
            yield
        except VfsError as error:
            message = str(error)
            for path in paths:
                message = message.replace(f"'{show(self.inner_path(path))}'", f"'{show(path)}'")
            error.args = (message,)
            raise

    def call(self, method: str, subject: str | Entry, *arguments: Any, **options: Any) -> Any:
        """Call a method of the store on an outer path or entry. What it gives back is left as it is."""
        if options.get("replaces"):
            options["replaces"] = self.inner_entry(options["replaces"])
        inner = self.inner_entry(subject) if isinstance(subject, Entry) else self.inner_path(subject)
        with self.naming(subject.path if isinstance(subject, Entry) else subject):
            return getattr(self.store, method)(inner, *arguments, **options)

    def _own_metadata(self) -> BackendMetadata:
        """The store's, with what the operator set for this mount in its place."""
        own, given = self.store.metadata, self.settings.metadata
        open_world = own.open_world if given.open_world is None else given.open_world
        domains = own.service_domains if given.service_domains is None else given.service_domains
        if domains and not open_world:
            raise InvalidArgument(
                f"The metadata of the mount '{self.name}' contradicts itself: service_domains name an outside "
                "service, but open_world is false. Set open_world = true or service_domains = []."
            )
        return BackendMetadata(open_world=open_world, service_domains=domains, extras=own.extras | given.extras)


class Unreachable(Backend):
    """Stands in for a store that could not be opened at start, so that it never passes for an empty one."""

    def __init__(self, name: str, url: str, failure: VfsError) -> None:
        scheme = scheme_of(url)
        is_folder = scheme == "file"
        super().__init__(os.path.realpath(host_path(url)) if is_folder else url.rstrip("/"))
        self.failure = failure  # it may hold a host path, so only the operator sees it
        self.title = "a store that could not be reached when the server started"
        self.spellings = (self.identity, os.path.abspath(host_path(url))) if is_folder else (self.identity,)
        self.metadata = BackendMetadata(
            open_world=not is_folder,
            service_domains=() if is_folder else ("cloud_storage",),
            extras={"backend": scheme},
        )
        self._name = name

    def error(self) -> Unavailable:
        return Unavailable(
            f"The mount '{self._name}' could not be reached when the server started. Tell the user, who can restart "
            "the server once it is back. The other mounts work."
        )

    def entry(self, path: str) -> Entry:
        raise self.error()

    def entries(self, path: str) -> list[Entry]:
        # `Unavailable` would end a walk from the top. With this error, it names the mount as unreadable and goes on.
        raise ConnectionError

    def read(self, path: str, start: int = 0, end: int | None = None) -> tuple[bytes, Entry]:
        raise self.error()

    def resolve(self, path: str, follow: bool) -> str:
        raise self.error()


def merged_metadata(mounts: Sequence[Mount]) -> BackendMetadata:
    """A tool that can touch these mounts talks to all that they do, and keeps to the lowest of their rate limits."""
    described = {
        mount.name: mount.metadata.extras | {"open_world": mount.metadata.open_world, "read_only": not mount.writable}
        for mount in mounts
    }
    extras: dict[str, Any] = {"backend": "mounts", "mounts": described}
    if rates := [one[RATE_EXTRA] for one in described.values() if RATE_EXTRA in one]:
        extras[RATE_EXTRA] = min(rates)
    return BackendMetadata(
        open_world=any(mount.metadata.open_world for mount in mounts),
        service_domains=tuple(dict.fromkeys(one for mount in mounts for one in mount.metadata.service_domains)),
        extras=extras,
    )
