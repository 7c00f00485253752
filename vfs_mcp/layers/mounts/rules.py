"""The path rules of a tree of mounts."""

from collections.abc import Mapping
from functools import cached_property

from ...errors import Denied, InvalidArgument
from ...fs.paths import show
from ...fs.rule_spellings import readings
from ...fs.rules import PathRules, Rules
from ...globs import globs_within, may_match_within
from ...settings import RootSettings
from .mount import Mount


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
