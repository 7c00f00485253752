"""Which paths are denied (never seen) and which are protected (never changed)."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from ..errors import Denied
from ..globs import GlobSet, literal_glob
from ..settings import RootSettings
from .paths import show

SECRETS = (
    ".env", ".env.*", "*.env", ".envrc", "!.env.{example,sample,template,dist}", "!{example,sample,template}.env",
    "*.{pem,key,p8,p12,pfx,ppk,jks,keystore,kdbx}", "id_{rsa,dsa,ecdsa,ed25519}*", "!id_*.pub",
    ".ssh", ".gnupg", ".aws", ".azure", "**/.config/gcloud", "**/.config/gh/hosts.yml", "**/.kube/config",
    "**/.docker/config.json", "**/.cargo/credentials*", ".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd",
    ".git-credentials", ".s3cfg", ".boto", ".vault-token", "credentials.json", "client_secret*.json",
    "service{-,_}account*.json", "secrets.{json,toml,yaml,yml}", "*.tfstate", "*.tfstate.backup",
    "ssh_host_*_key", ".dockercfg", ".my.cnf", ".terraformrc", "credentials.tfrc.json", "**/.gem/credentials",
)  # fmt: skip

# HFS+ skips these in a name, so there ".g\u200cit" is ".git".
_UNSEEN = dict.fromkeys([*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF])


class PathRules:
    """Rules ignore case and the composition of accents, because some filesystems do."""

    def __init__(self, settings: RootSettings) -> None:
        self._deny_globs = [*(SECRETS if settings.deny_secrets else ()), *settings.deny]
        self._protect_globs = [".git", *settings.protect]
        self._unprotect_globs = list(settings.unprotect)
        self._compile()

    @property
    def denies_any(self) -> bool:
        return bool(self._denied)

    def anchor(self, spellings: Sequence[str]) -> None:
        """Let a rule begin with the root's own path or URL. Read as a glob alone, it would silently match nothing."""
        lists = self._deny_globs, self._protect_globs, self._unprotect_globs
        anchored = [[one for glob in globs for one in _readings(glob, spellings)] for globs in lists]
        if anchored != list(lists):
            self._deny_globs, self._protect_globs, self._unprotect_globs = anchored
            self._compile()

    def deny(self, path: str) -> None:
        self._deny_globs.append(literal_glob(path))
        self._denied = _compile(self._deny_globs)

    def protect(self, path: str) -> None:
        self._protect_globs.append(literal_glob(path))
        self._protected = _compile(self._protect_globs)

    def is_denied(self, path: str, folder: bool = False) -> bool:
        return _covers(self._denied, path, folder)

    def is_protected(self, path: str, folder: bool = False) -> bool:
        return _covers(self._protected, path, folder) and not _covers(self._unprotected, path, folder)

    def check(self, path: str, folder: bool = False, *, change: bool = False, name: str | None = None) -> None:
        """Raise `Denied`, speaking of `name` if the caller knows the path by that."""
        if self.is_denied(path, folder):
            raise Denied(f"{_subject(path, name)} denied by this server's path rules. Ask the user if you need it.")
        if change and self.is_protected(path, folder):
            raise Denied(f"{_subject(path, name)} protected: it can be read but not changed. Ask the user to do this.")

    def _compile(self) -> None:
        self._denied = _compile(self._deny_globs)
        self._protected = _compile(self._protect_globs)
        self._unprotected = _compile(self._unprotect_globs)


def _readings(glob: str, spellings: Sequence[str]) -> Iterator[str]:
    yield glob
    sign = "!" if glob.startswith("!") else ""
    whole = glob.removeprefix("!")
    if whole.startswith("~/"):
        whole = os.path.expanduser("~/") + whole[2:]
    for prefix in (spelling.removesuffix("/") + "/" for spelling in spellings):
        rest = whole[len(prefix) :] or "*"
        # Under a root as short as /src, "/src" and "/src/*" mean what gitignore means by them, not the whole root.
        is_plain_glob = glob.startswith(("/", "!/")) and prefix.count("/") < 3 and rest.startswith("*")
        if (whole + "/").startswith(prefix) and not is_plain_glob:
            yield f"{sign}/{rest}"


def _subject(path: str, name: str | None) -> str:
    if name is None or name == path:
        return f"'{show(path)}' is"
    return f"'{show(name)}' holds or leads to a path that is"


def _compile(globs: Iterable[str]) -> GlobSet:
    return GlobSet.parse(map(_plain, globs), as_rules=True)


def _covers(globs: GlobSet, path: str, folder: bool) -> bool:
    return bool(path and globs and globs.decide(_plain(path), folder))


def _plain(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text.translate(_UNSEEN) or text)
