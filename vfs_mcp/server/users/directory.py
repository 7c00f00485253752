"""From a user's name, groups and scopes to their folders, as path rules, and to the dispatcher that serves them."""

import hashlib
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, TypeGuard

from ... import limits
from ...errors import Denied, InvalidArgument
from ...fs import paths
from ...fs.rules import Rules
from ...settings import USER
from ..catalog import Offer, Rates
from ..dispatch import Dispatcher
from .settings import EVERYONE, Access, UserSettings

_EVERYTHING = Access.model_construct(users=(EVERYONE,), write=("",))
_OVERAGE = (
    "The token lists no groups, because its user has too many (group overage). The operator can have the provider "
    "send only the groups that are assigned to this application, or grant by roles."
)
# A leading dot could spell "..", or a name with a meaning of its own, such as ".git".
_NEVER_PLAIN = rf"[%/\\\x00-\x1f\x7f-\x9f]|^\.|\.(?={re.escape(paths.TEMP_SUFFIX[1:])}\Z)"
_UNSAFE = re.compile(_NEVER_PLAIN)
# Such stores also fold accents, drop a last dot, and give files short names with a tilde.
_UNSAFE_WHERE_CASE_IS_IGNORED = re.compile(rf"{_NEVER_PLAIN}|[^a-z0-9@._+=-]|\.\Z")


class Grants(Rules):
    """Denies all but some folders. Names are literal and have exact letter case, so a near miss is denied.

    The folders above a grant are passages: they can be listed, and show only what leads to the grant.
    """

    is_admin = False

    def __init__(self, user: str, read: Iterable[str], write: Iterable[str], note: str = "") -> None:
        """`note` says why the user may have fewer folders than they expect."""
        self.user, self._note = user, f" {note}" if note else ""
        self.writable = _outermost(write)
        self.readable = _outermost([*read, *self.writable])
        self._passages = _above(self.readable)
        self._above_writable = _above(self.writable)

    @property
    def denies_any(self) -> bool:
        return "" not in self.readable

    def is_denied(self, path: str, folder: bool = False) -> bool:
        return bool(path) and not (_within(path, self.readable) or (folder and path in self._passages))

    def is_protected(self, path: str, folder: bool = False) -> bool:
        return not _within(path, self.writable)

    def is_passage(self, path: str) -> bool:
        return path in self._passages

    def is_above_writable(self, path: str) -> bool:
        return path in self._above_writable

    def summary(self) -> str:
        """For the instructions."""
        text = f"You may read: {_in_words(self.readable)}."
        if self.writable:
            text += f" You may change: {_in_words(self.writable)}. Each is made when you first write in it."
        return text + self._note

    def check(self, path: str, folder: bool = False, *, change: bool = False, name: str | None = None) -> None:
        """The words are the same whether or not the path exists."""
        if change and self.is_protected(path, folder):
            verb, granted = "change", self.writable
        elif self.is_denied(path, folder):
            verb, granted = "read", self.readable
        else:
            return
        subject = paths.show(path if name is None else name)
        fault = "is outside" if name in (None, path) else "holds or leads to a path outside"
        raise Denied(
            f"'{subject}' {fault} the folders that you may {verb}: {_in_words(granted)}. Use one of those.{self._note}"
        )


def _in_words(folders: Collection[str], most: int = 10) -> str:
    named = [f"{paths.show(folder)}/" if folder else "the whole root" for folder in sorted(folders)[:most]]
    return (", ".join(named) or "none") + (" and more" if len(folders) > most else "")


def _within(path: str, folders: Collection[str]) -> bool:
    while path not in folders:
        if not path:
            return False
        path = paths.parent_of(path)
    return True


def _outermost(folders: Iterable[str]) -> frozenset[str]:
    given = set(folders)
    return frozenset(folder for folder in given if not folder or not _within(paths.parent_of(folder), given))


def _above(folders: Iterable[str]) -> frozenset[str]:
    return frozenset(above for folder in folders for above in paths.ancestors(folder))


class Identity(NamedTuple):
    name: str
    groups: frozenset[str] = frozenset()
    scopes: frozenset[str] = frozenset()
    groups_left_out: bool = False  # The issuer found them too many for a token.


class Directory:
    """Users share the store, the lock, the history and the caches. Each has a view, tools and rate limits."""

    def __init__(self, owner: Dispatcher, settings: UserSettings) -> None:
        self._owner = owner
        self._entries = settings.access or (_EVERYTHING,)
        folders = {folder for entry in self._entries for folder in entry.read + entry.write}
        self._personal = {folder for folder in folders if USER in folder}
        self._personal_parents = {owner.thread, *(_split_at_user(folder)[0] for folder in self._personal)}
        if not owner.thread and settings.access:
            raise InvalidArgument(
                "With [[access]], thread_dir cannot be the root: each user is granted a folder in it."
            )
        self._check_personal_folders()
        _check_in_mounts(folders, owner.root.mounts)
        self._dispatcher = lru_cache(limits.USERS_KEPT)(self._new_dispatcher)
        # These are kept by name alone, so that a token with other groups or scopes does not reset the rate limits.
        self._rates = lru_cache(limits.USERS_KEPT)(lambda user: Rates())

    def dispatcher_for(self, identity: Identity) -> Dispatcher | None:
        """None if no entry grants this user anything. Grants follow each request's token, not the session's first."""
        matched = tuple(number for number, entry in enumerate(self._entries) if _matches(entry, identity))
        if not any(self._entries[number].read or self._entries[number].write for number in matched):
            return None
        return self._dispatcher(identity.name, matched, self._note_on_groups(identity))

    def refusal(self, identity: Identity) -> str:
        """Why a user has no dispatcher."""
        advice = "Ask the operator."
        if any(entry.scopes for entry in self._entries):
            advice = (
                "An entry with scopes beside users or groups needs both, and clients ask only for the scopes in [auth] "
                "request_scopes. Ask the operator."
            )
        return f"No [[access]] entry grants {identity.name!r} anything. {self._note_on_groups(identity) or advice}"

    def _note_on_groups(self, identity: Identity) -> str:
        return _OVERAGE if identity.groups_left_out and any(entry.groups for entry in self._entries) else ""

    def _new_dispatcher(self, user: str, matched: tuple[int, ...], note: str) -> Dispatcher:
        entries = [self._entries[number] for number in matched]
        read = [self._own(folder, user) for entry in entries for folder in entry.read]
        write = [self._own(folder, user) for entry in entries for folder in entry.write]
        thread = paths.join(self._owner.thread, self._name_in(self._owner.thread, user))
        writable = [folder for folder in write if self._can_be_written(folder)]
        grants = Grants(user, [*read, *write], [*writable, thread] if writable else [], note)
        grants.is_admin = any(entry.admin for entry in entries)
        offers = {
            tool: _without_hidden_mounts(offer, grants) if self._owner.root.mounts else offer
            for tool, offer in self._owner.offers.items()
            if writable or offer.metadata.behavior.read_only
        }
        return self._owner.for_user(grants, thread, offers, self._rates(user))

    def _can_be_written(self, folder: str) -> bool:
        mount = self._owner.root.mounts.get(folder.partition("/")[0])
        return self._owner.may_change and (mount is None or mount.writable)

    def _own(self, folder: str, user: str) -> str:
        """A granted folder, with the user's name in place of the placeholder."""
        if USER not in folder:
            return folder
        top = paths.join(*_split_at_user(folder)).replace(USER, self._name_in(folder, user))
        # Under a grant of "{user}", a user called "thread" must not get everyone's thread folders.
        holds_others = any(paths.is_within(parent, top) for parent in self._personal_parents)
        return folder.replace(USER, self._name_in(folder, user, escape_first=holds_others))

    def _name_in(self, folder: str, user: str, escape_first: bool = False) -> str:
        store = self._owner.fs.capabilities_at(folder)
        return folder_name(user, store.ignores_case or store.windows_names, escape_first)

    def _check_personal_folders(self) -> None:
        spellings = {self._owner.thread: USER}
        for folder in sorted(self._personal):
            parent, spelling = _split_at_user(folder)
            if spellings.setdefault(parent, spelling) != spelling:
                raise InvalidArgument(
                    f"In [[access]], '{folder}' and '{paths.join(parent, spellings[parent])}' could be one folder for "
                    "two users. Put them in different folders."
                )


def _split_at_user(folder: str) -> tuple[str, str]:
    """The first name that holds the placeholder, after its parent: "a/u-{user}/b" gives "a" and "u-{user}"."""
    before, _, after = folder.partition(USER)
    parent, _, start = before.rpartition("/")
    return parent, start + USER + after.partition("/")[0]


def _check_in_mounts(folders: set[str], mounts: Collection[str]) -> None:
    """A grant that was written for a plain root would silently give nothing."""
    for folder in sorted(folders):
        top = folder.partition("/")[0]
        if mounts and top and top not in mounts and USER not in top:
            raise InvalidArgument(
                f"In [[access]], '{folder}' is in no mount. Begin it with one of: {', '.join(mounts)}."
            )


def _without_hidden_mounts(offer: Offer, grants: Grants) -> Offer:
    """A tool's metadata names each mount, and a mount is a folder like any other."""
    extras = offer.metadata.extras
    if not isinstance(mounts := extras.get("mounts"), dict):
        return offer
    shown = {name: facts for name, facts in mounts.items() if not grants.is_denied(name, folder=True)}
    return replace(offer, metadata=offer.metadata.model_copy(update={"extras": extras | {"mounts": shown}}))


def _matches(entry: Access, identity: Identity) -> bool:
    """Many providers give a scope to anyone who asks, so a scope never stands in for a name or a group."""
    is_named = EVERYONE in entry.users or identity.name in entry.users or not identity.groups.isdisjoint(entry.groups)
    has_scope = not identity.scopes.isdisjoint(entry.scopes)
    return (is_named or not (entry.users or entry.groups)) and (has_scope or not entry.scopes)


def is_user_name(name: object) -> TypeGuard[str]:
    """JSON can spell half of a surrogate pair, which no file name or log line can hold."""
    return isinstance(name, str) and 0 < len(name) <= limits.USER_NAME_CHARS and not re.search("[\ud800-\udfff]", name)


def folder_name(user: str, ignores_case: bool, escape_first: bool = False) -> str:
    """The user's own name, with each character that could do harm escaped as in a URL. No two are alike."""
    unsafe = _UNSAFE_WHERE_CASE_IS_IGNORED if ignores_case else _UNSAFE
    name = unsafe.sub(lambda match: _escaped(match[0]), user)
    if escape_first and not name.startswith("%"):
        name = _escaped(name[0]) + name[1:]
    if len(name.encode()) > limits.USER_FOLDER_BYTES:  # No shorter name holds "%%".
        name = f"{name.encode()[:32].decode(errors='ignore')}%%{hashlib.sha256(user.encode()).hexdigest()}"
    return name


def _escaped(char: str) -> str:
    return "".join(f"%{byte:02X}" for byte in char.encode())
