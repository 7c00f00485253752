"""One mount, and the metadata and path rules of several."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from ... import limits
from ...errors import Denied, InvalidArgument, Unavailable, VfsError
from ...fs.backend import Backend
from ...fs.discovery import host_path, scheme_of
from ...fs.entry import Entry
from ...fs.paths import show
from ...fs.rule_spellings import readings
from ...fs.rules import PathRules, Rules
from ...globs import globs_within, may_match_within
from ...history.mounted import IN_MEMORY
from ...metadata import RATE_EXTRA, BackendMetadata
from ...settings import MountSettings, RootSettings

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


class MountRules(Rules):
    """The rules for the whole, which are anchored at the top, and each mount's own, which are anchored at it."""

    def __init__(self, whole: PathRules, mounts: Mapping[str, Mount], with_secrets: bool = True) -> None:
        self._whole, self._mounts = whole, mounts
        self._own = {name: one.rules if with_secrets else one.rules.without_secrets for name, one in mounts.items()}

    @cached_property
    def without_secrets(self) -> Rules:
        return MountRules(self._whole, self._mounts, with_secrets=False)

    @property
    def denies_any(self) -> bool:
        return self._whole.denies_any or any(own.denies_any for own in self._own.values())

    def is_denied(self, path: str, folder: bool = False) -> bool:
        name, _, inner = path.partition("/")
        return self._whole.is_denied(path, folder) or (name in self._own and self._own[name].is_denied(inner, folder))

    def may_deny_any(self, listed: str) -> bool:
        for name, own in self._own.items():
            if (start := f"\0{name}/") in listed and own.may_deny_any(listed.replace(start, "\0")):
                return True
        return self._whole.may_deny_any(listed)

    def is_protected(self, path: str, folder: bool = False) -> bool:
        name, _, inner = path.partition("/")
        mount = self._mounts.get(name)
        if not path:
            return False  # a change may range over the whole tree, and each path that it touches is checked
        if mount is None or refusal_to_change(mount, path, folder):
            return True
        both = (self._whole, path), (mount.rules, inner)
        is_lifted = any(rules.is_unprotected(one, folder) for rules, one in both)
        return not is_lifted and any(rules.is_protected(one, folder) for rules, one in both)

    def check(self, path: str, folder: bool = False, *, change: bool = False, name: str | None = None) -> None:
        refusal = change and path and refusal_to_change(self._mounts.get(path.partition("/")[0]), path, folder)
        if refusal and not self.is_denied(path, folder):
            raise Denied(refusal)
        super().check(path, folder, change=change, name=name)


def add_presets(mounts: Mapping[str, Mount], whole: PathRules) -> None:
    """Give each mount its default rules. An exception for the whole, such as `!ca.pem`, applies to them too."""
    for name, mount in mounts.items():
        spared = [one for glob in whole.deny if glob.startswith("!") for one in globs_within(glob, name)]
        if not mount.failure:
            mount.rules = mount.rules.with_presets(mount.store, mount.settings.deny_secrets, spared)


def refusal_to_change(mount: Mount | None, path: str, folder: bool) -> str | None:
    """Why the mounts allow no change at this path, if they do not.

    A mount's own folder may be named as the place in which to change something. It is refused once it is known to be
    the `folder` that would change.
    """
    if mount is None:
        return (
            f"'{show(path)}' is in no mount, and nothing can be added at the top. "
            "Begin the path with a mount's name; list_files shows them."
        )
    if not mount.writable:
        return f"'{show(path)}' cannot be changed: the mount '{mount.name}' is read-only. Work on a copy elsewhere."
    if folder and path == mount.name:
        return f"'{mount.name}' is a mount, which cannot itself be changed, moved or removed. Name what is in it."
    return None


def check_rules_can_match(settings: RootSettings, spellings: Mapping[str, tuple[str, ...]]) -> None:
    """A rule that was written for a plain root would silently guard nothing. `spellings` are each mount's, by name."""
    for kind in ("deny", "protect", "unprotect"):
        for glob in getattr(settings, kind):
            if not any(may_match_within(one, spellings) for one in readings(glob, spellings)):
                example = f"{next(iter(spellings))}/{glob.removeprefix('!').removeprefix('./').lstrip('/')}"
                raise InvalidArgument(
                    f"The {kind} rule '{glob}' can match in no mount, since a rule with a slash starts at the top. "
                    f"Begin it with a mount's name, as in '{example}', or with */ for every mount."
                )
