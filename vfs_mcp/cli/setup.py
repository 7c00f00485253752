"""From flags and the config file to settings, and from those to an open root."""

import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InvalidArgument, VfsError
from ..fs.discovery import is_url
from ..layers.mounts.opening import check_names, mount_settings, name_for
from ..root import Root, open_root
from ..settings import USER, M, RootSettings, ServerSettings, TransportSettings, validated
from .flags import Flags, MountFlag
from .parsing import PLAINLY_A_ROOT
from .terminal import escaped

if TYPE_CHECKING:
    from ..server.users.settings import UserSettings

log = logging.getLogger(__name__)
SECRET_KEY = re.compile("key|secret|token|pass|credential|connection_string|auth", re.IGNORECASE)
_FIELDS = RootSettings.model_fields | ServerSettings.model_fields | TransportSettings.model_fields
_NAME_KEY = re.compile("user|profile|name|project|bucket", re.IGNORECASE)
_GUARDS = ("deny", "protect", "deny_operation")  # flags add to these, so that one never silently lifts another
_COMMA_LISTS = ("tools", "deny_operation")
_USER_TABLES = ("auth", "access")
_HTTP_ONLY = ("host", "port", "no_auth", "stateless", "allow_host", "allow_origin")
# The first of each, as a flag, turns off the second in the config file.
_OPPOSITES = (("history", "no_history"), ("cache", "no_cache"), ("allow_secrets", "deny_secrets"))
_EMPTY_ROOT = "The root is empty, as from an unset variable. Name a folder, or '.' for this one."


class Setup:
    """The settings of one run of the command: the config file's, with the flags on top."""

    def __init__(self, flags: Flags) -> None:
        if "" in flags.get("path", ()):  # An unset shell variable must not widen a command to every file.
            raise InvalidArgument("A --path is empty. Name a file or a folder, or '.' for all.")
        for one, other in _OPPOSITES:
            if one in flags and other in flags:
                raise InvalidArgument(f"{flag_for(one)} and {flag_for(other)} contradict each other. Pass one.")
        self.config = Path(os.path.expanduser(flags["config"])).absolute() if "config" in flags else None
        from_file = {}
        if self.config:
            from .config_file import read_config

            from_file = read_config(self.config, ["root", "mounts", *_FIELDS, *_USER_TABLES])
        self._values = _merged(from_file, flags)
        self.root = self._settings(RootSettings)
        self.mounts = _mount_table(from_file, flags)  # It is empty where one plain root is served.
        self.server = self._settings(ServerSettings)
        self.transport = self._settings(TransportSettings)
        self.users = _user_settings(from_file)
        if self.transport.transport == "stdio" and (unused := [name for name in _HTTP_ONLY if name in flags]):
            log.warning("%s has no effect without --transport http.", flag_for(unused[0]))
        self.is_above = False  # The root was not named, and lies above the working directory.
        if "finds_root" in flags and "root" not in self._values and not self.mounts:
            self._look_above(flags)

    @property
    def url(self) -> str:
        if self._values.get("root") == "":
            raise InvalidArgument(_EMPTY_ROOT)
        if "root" in self._values:
            return str(self._values["root"])
        try:
            here = os.getcwd()
        except OSError:
            raise InvalidArgument("The working directory is gone. Name a root: vfs-mcp FOLDER.") from None
        if here in (os.path.dirname(here), os.path.realpath(os.path.expanduser("~"))):
            raise InvalidArgument(
                f"No root was named, and the working directory is '{here}', which is rarely meant. "
                "Name the folder to serve: vfs-mcp FOLDER."
            )
        shell = os.environ.get("PWD", "")  # the user's own spelling, which absolute paths will have too
        return shell if os.path.isabs(shell) and os.path.realpath(shell) == here else here

    @property
    def urls(self) -> list[str]:
        """The root, or that of each mount."""
        return [one.root for one in mount_settings(self.mounts, self.root).values()] if self.mounts else [self.url]

    @property
    def draft_name(self) -> str | None:
        """The draft that the owner means. A name with {user} stands for many, so it names none."""
        return None if USER in (self.root.draft or "") else self.root.draft

    def require_users_for_draft(self, can_sign_in: bool) -> None:
        if self.root.draft and not (self.draft_name or (can_sign_in and self.users)):
            raise InvalidArgument(
                f"--draft '{self.root.draft}' gives a draft to each signed-in user, so it needs --transport http and "
                "[auth] in a --config file. Otherwise give the draft a plain name."
            )

    @contextmanager
    def opened(self, **instead: Any) -> Iterator[Root]:
        with self._open(self.mounts or self.url, **instead) as root:
            if self.config:
                root.hide(self.config)
            yield root

    @contextmanager
    def opened_for_drafts(self, changes_root: bool) -> Iterator[Root]:
        """The root itself, since to open it in a draft would make that draft if it were missing."""
        with self.opened(draft=None) as root:
            if root.fs.capabilities.ephemeral:
                raise InvalidArgument("A memory root's draft lives in its server. In Python, use root.draft.")
            if changes_root:
                self.spare_history(root)
            yield root

    def spare_history(self, root: Root) -> None:
        """An owner's change must not drop others for room because the server's size is larger than the default."""
        if root.changes.history and "history_size" not in self.root.model_fields_set:
            root.changes.history.spare_what_is_kept()

    def refuse_path_as_root(self, word: str) -> None:
        """Git takes a path where we take a root, so `history src` must not answer that nothing has changed there."""
        if not (PLAINLY_A_ROOT.match(word) or self._has_work(Path(word), False)) and self._nearest_root():
            raise InvalidArgument(
                f"'{word}' is not a change's id, nor a root with a history. For the changes to a file or folder, "
                f"write --path {word}. For a root, write ./{word}."
            )

    def _open(self, root: Any, **instead: Any) -> Root:
        return open_root(root, **{name: getattr(self.root, name) for name in self.root.model_fields_set} | instead)

    def _look_above(self, flags: Flags) -> None:
        """As under git, the root is the nearest folder that has a history, and each --path starts from here."""
        if (found := self._nearest_root()) is None or found == (here := Path.cwd()):
            return
        self._values["root"], self.is_above = str(found), True
        note = " Each --path starts from the working directory." * ("path" in flags)
        log.info("The root is %s, above this folder.%s", escaped(str(found)), note)
        for at, path in enumerate(flags.get("path", ())):
            if not (is_url(path) or path.startswith("~/")):
                flags["path"][at] = os.path.normpath(here.relative_to(found) / path).replace(os.sep, "/")

    def _nearest_root(self) -> Path | None:
        try:
            here = Path.cwd()
        except OSError:
            return None
        return next((folder for folder in (here, *here.parents) if self._has_work(folder, folder == here)), None)

    def _has_work(self, folder: Path, is_first: bool) -> bool:
        """A history that cannot be read ends the search too, since to pass over it would reach another root's."""
        try:
            root = self._open(folder, draft=None)
        except VfsError:
            return is_first
        with root, suppress(VfsError):
            changes = chain(root.log.pending(), root.log.newest_first())
            return bool(next(changes, None) or root.draft_names() or root.note_on_other_history())
        return True

    def _settings(self, model: type[M]) -> M:
        return validated(model, {key: one for key, one in self._values.items() if key in model.model_fields}, "option")


def _user_settings(from_file: dict[str, Any]) -> "UserSettings | None":
    """They apply only over HTTP, but every command checks them."""
    tables = {name: from_file[name] for name in _USER_TABLES if name in from_file}
    if not tables:
        return None
    from ..server.users.settings import user_settings

    return user_settings(tables)


def _merged(from_file: dict[str, Any], flags: Flags) -> dict[str, Any]:
    values = from_file | flags
    for name in _GUARDS:
        if name in flags and isinstance(from_file.get(name), list):
            values[name] = from_file[name] + flags[name]
    for name in _COMMA_LISTS:
        if isinstance(values.get(name), list):
            values[name] = [part.strip() for one in values[name] for part in str(one).split(",") if part.strip()]
    values |= {other: False for one, other in _OPPOSITES if one in flags}
    if "storage_options" in flags:
        known = from_file.get("storage_options")
        values["storage_options"] = _with_pairs(known if isinstance(known, dict) else {}, flags["storage_options"])
    return values


def _mount_table(from_file: dict[str, Any], flags: Flags) -> dict[str, Any]:
    """What `open_root` takes for these mounts, the file's first."""
    if "mounts" not in from_file and "mounts" not in flags:
        return {}

    def named(mount: MountFlag) -> tuple[str, dict[str, Any]]:
        name, root = name_and_root(mount)
        return name, {"root": root, "read_only": mount.flag == "--read-only-mount"}

    given: list[MountFlag] = flags.get("mounts", [MountFlag(None, flags["root"])] if "root" in flags else [])
    has_own_root = "root" in from_file and all(one.flag for one in given)  # A ROOT on the command line takes its place.
    mounts = [named(MountFlag(None, from_file["root"]))] if has_own_root else []
    mounts += [*from_file.get("mounts", {}).items(), *map(named, given)]
    check_names(name for name, _ in mounts)
    return dict(mounts)


def name_and_root(mount: MountFlag) -> tuple[str, str]:
    """`NAME=` may be left out. An equals sign in a URL, or in the path of a folder that exists, belongs to that."""
    name, equals, root = mount.text.partition("=")
    is_named = mount.flag and equals and not is_url(name) and not os.path.isdir(os.path.expanduser(mount.text))
    if not is_named:
        root = mount.text
    if not root:
        raise InvalidArgument(f"In the mount '{name}': {_EMPTY_ROOT}" if is_named else _EMPTY_ROOT)
    return name if is_named else name_for(root), root


def flag_for(name: str) -> str:
    return "-o" if name == "storage_options" else "--" + name.replace("_", "-")


def _with_pairs(options: dict[str, Any], pairs: list[str]) -> dict[str, Any]:
    """Add the `-o KEY=VALUE` flags. A key with dots names a nested option.

    A value is read as JSON, but a name or a secret stays text even if it is all digits.
    """
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals or not key:
            raise InvalidArgument("-o takes KEY=VALUE, such as -o anon=true.")
        *outer, last = key.split(".")
        value: Any = os.path.expanduser(text) if text.startswith("~/") else text
        with suppress(ValueError):
            parsed = json.loads(text.lower() if text in ("True", "False") else text)
            if isinstance(parsed, dict | list | bool) or not (SECRET_KEY.search(last) or _NAME_KEY.search(last)):
                value = parsed
        table = options
        for name in outer:
            table = table.setdefault(name, {})
            if not isinstance(table, dict):
                raise InvalidArgument(f"-o {key}: '{name}' already has a plain value. Pass one or the other.")
        table[last] = value
    return options
