"""Which paths are denied (never seen) and which are protected (never changed)."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from ..errors import Denied
from ..globs import literal_glob, rule_globs
from ..settings import StoreSettings
from .backend import Backend
from .paths import folded, show
from .presets import PROTECTED, linked_settings, secrets_of
from .rule_spellings import readings, with_last_slash

# HFS+ skips these in a name, so there ".g\u200cit" is ".git".
_UNSEEN = dict.fromkeys([*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF])


class Rules(ABC):
    """What one caller may see and change. Rules never change once they are made, so views can share them."""

    user: str | None = None  # Set on rules that hold for one signed-in user alone.

    @property
    @abstractmethod
    def denies_any(self) -> bool:
        """False lets a walk skip `is_denied`."""

    @abstractmethod
    def is_denied(self, path: str, folder: bool = False) -> bool:
        """Whether the path is hidden. `folder` is False both for a file and for a path whose kind is not known yet."""

    @abstractmethod
    def is_protected(self, path: str, folder: bool = False) -> bool:
        """Whether the path may be read but not changed."""

    @property
    def without_secrets(self) -> "Rules":
        """The rules that hold for secrets too, when those go along unseen with a folder that is moved or deleted."""
        return self

    def may_deny_any(self, listed: str) -> bool:
        """For paths that each stand between NULs. False lets a walk skip `is_denied` for them."""
        return self.denies_any

    def is_secret(self, path: str, folder: bool = False) -> bool:
        """Whether the path is denied only for being a secret. Such paths may be counted, but never named."""
        return self.is_denied(path, folder) and not self.without_secrets.is_denied(path, folder)

    def is_passage(self, path: str) -> bool:
        """Whether the path shows only as a folder on the way to something else. A file of that name is denied."""
        return False

    def is_above_writable(self, path: str) -> bool:
        """Whether this folder, though protected, may be made to hold something that the caller can write."""
        return False

    def check(self, path: str, folder: bool = False, *, change: bool = False, name: str | None = None) -> None:
        """Raise `Denied`, speaking of `name` if the caller knows the path by that."""
        if self.is_denied(path, folder):
            why = " as a secret, which --allow-secrets lifts" if self.is_secret(path, folder) else ""
            subject = _subject(path, name)
            raise Denied(f"{subject} denied by this server's path rules{why}. Ask the user if you need it.")
        if change and self.is_protected(path, folder):
            raise Denied(
                f"{_subject(path, name)} protected: it can be read but not changed. "
                "Ask the user to do this, or to pass --unprotect."
            )


class CombinedRules(Rules):
    """Forbids whatever any of its parts forbids. No part can lift another's rule."""

    def __init__(self, *parts: Rules) -> None:
        self._parts = parts
        self.user = next((part.user for part in parts if part.user), None)
        self.shared = [part for part in parts if not part.user]  # The parts that hold for every user.

    @property
    def denies_any(self) -> bool:
        return any(part.denies_any for part in self._parts)

    def is_denied(self, path: str, folder: bool = False) -> bool:
        return any(part.is_denied(path, folder) for part in self._parts)

    def may_deny_any(self, listed: str) -> bool:
        return any(part.may_deny_any(listed) for part in self._parts)

    def is_protected(self, path: str, folder: bool = False) -> bool:
        return any(part.is_protected(path, folder) for part in self._parts)

    @cached_property
    def without_secrets(self) -> Rules:
        return CombinedRules(*(part.without_secrets for part in self._parts))

    def is_passage(self, path: str) -> bool:
        return any(part.is_passage(path) for part in self._parts)

    def is_above_writable(self, path: str) -> bool:
        return any(part.is_above_writable(path) for part in self._parts)

    def check(self, path: str, folder: bool = False, *, change: bool = False, name: str | None = None) -> None:
        """Each part refuses in its own words. The narrowest goes first, so a refusal tells nothing of other rules."""
        for part in reversed(self._parts):
            part.check(path, folder, change=change, name=name)


@dataclass(eq=False)
class PathRules(Rules):
    """Rules written as globs. They ignore case and the composition of accents, because some filesystems do.

    `secrets` holds lists of globs by where each comes from. The exceptions in `deny` apply to each list, as do those in
    `spared`, which a mount takes from the rules for the whole.
    """

    deny: Sequence[str] = ()
    protect: Sequence[str] = ()
    unprotect: Sequence[str] = ()
    secrets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    spared: Sequence[str] = ()

    def __post_init__(self) -> None:
        # One match for each path is the usual case, and the speed of a walk depends on it.
        lists = [(*globs, *self.spared, *self.deny) for globs in self.secrets.values()] or [tuple(self.deny)]
        self._denied = [_CaselessGlobs(globs) for globs in lists if globs]
        self._protected = _CaselessGlobs(self.protect)
        self._unprotected = _CaselessGlobs(self.unprotect)

    @classmethod
    def from_settings(cls, settings: StoreSettings) -> "PathRules":
        """What the operator wrote, and what is protected by default. The secrets depend on the store."""
        written = settings.deny, (*PROTECTED, *settings.protect), settings.unprotect
        deny, protect, unprotect = (tuple(map(with_last_slash, globs)) for globs in written)
        return cls(deny, protect, unprotect)

    def anchored(self, spellings: Mapping[str, Sequence[str]]) -> "PathRules":
        """These rules as they were meant: one may begin with a store's own path or URL, or have backslashes.

        `spellings` are by the folder that they name, which is "" for the root.
        """
        written = [self.deny, self.protect, self.unprotect]
        meant = [
            tuple(one for glob in globs for one in ([glob] if glob in PROTECTED else readings(glob, spellings)))
            for globs in written
        ]
        return self if meant == written else replace(self, deny=meant[0], protect=meant[1], unprotect=meant[2])

    def denying(self, paths: Collection[str]) -> "PathRules":
        """These rules, with some literal paths denied as well."""
        return replace(self, deny=(*self.deny, *map(literal_glob, paths))) if paths else self

    def protecting(self, paths: Collection[str]) -> "PathRules":
        """These rules, with some literal paths protected as well."""
        return replace(self, protect=(*self.protect, *map(literal_glob, paths))) if paths else self

    def with_presets(self, store: Backend, deny_secrets: bool, spared: Sequence[str] = ()) -> "PathRules":
        """These rules, with the defaults that depend on what the store holds now."""
        secrets = secrets_of(store) if deny_secrets else {}
        return replace(self, protect=(*linked_settings(store), *self.protect), secrets=secrets, spared=spared)

    @cached_property
    def without_secrets(self) -> "PathRules":
        return replace(self, secrets={}) if self.secrets else self

    @property
    def denies_any(self) -> bool:
        return bool(self._denied)

    def is_denied(self, path: str, folder: bool = False) -> bool:
        for globs in self._denied:  # noqa: SIM110 (every read asks this, and a generator is slower)
            if globs.covers(path, folder):
                return True
        return False

    def may_deny_any(self, listed: str) -> bool:
        for globs in self._denied:  # noqa: SIM110 (a walk asks this of every folder, and a generator is slower)
            if globs.may_cover_any(listed):
                return True
        return False

    def is_protected(self, path: str, folder: bool = False) -> bool:
        return self._protected.covers(path, folder) and not self.is_unprotected(path, folder)

    def is_unprotected(self, path: str, folder: bool = False) -> bool:
        return self._unprotected.covers(path, folder)


def _subject(path: str, name: str | None) -> str:
    if name is None or name == path:
        return f"'{show(path)}' is"
    return f"'{show(name)}' holds or leads to a path that is"


class _CaselessGlobs:
    """Full case folding can change a name's length, which `?` and `[...]` would notice. So both forms are tried."""

    def __init__(self, globs: Sequence[str]) -> None:
        self._is_ascii = all(map(str.isascii, globs))
        self._as_written = rule_globs(tuple(map(_normalised, globs)))
        self._folded = self._as_written
        if not self._is_ascii:
            self._folded = rule_globs(tuple(folded(_normalised(glob)) for glob in globs))

    def may_cover_any(self, listed: str) -> bool:
        return not (self._is_ascii and listed.isascii()) or self._as_written.may_match_any(listed)

    # An agent comes back to the same files, and RE2 would add a twenty-fifth to each small read.
    @lru_cache(1_024)  # noqa: B019 (it keeps at most so many rules alive)
    def covers(self, path: str, folder: bool) -> bool:
        if not path:
            return False
        if self._is_ascii and path.isascii():
            return bool(self._as_written.decide(path, folder))
        path = _normalised(path)
        return bool(self._as_written.decide(path, folder) or self._folded.decide(folded(path), folder))


def _normalised(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text.translate(_UNSEEN) or text)
