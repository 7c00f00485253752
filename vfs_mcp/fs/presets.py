"""The path rules that hold with no flag given: what counts as a secret, and what is protected."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile

from .. import limits
from ..content.encoding import detect, displayed
from ..errors import BadEncoding, Denied, TooLarge, Unavailable, Unsupported
from ..globs import globs_of_ignore_file, literal_glob, rule_globs
from .backend import Backend
from .faults import reason, translate

SECRETS = (
    ".env", ".env.*", "*.env", ".envrc", "!.env.{example,sample,template,dist}", "!{example,sample,template}.env",
    "*.{pem,key,p8,p12,pfx,ppk,jks,keystore,kdbx}", "!cacert.pem", "id_{rsa,dsa,ecdsa,ed25519}*", "!id_*.pub",
    ".ssh", ".gnupg", ".aws", ".azure", "**/.config/gcloud", "**/.config/gh/hosts.yml", "**/.kube/config",
    "**/.docker/config.json", "**/.cargo/credentials*", ".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd",
    ".git-credentials", ".s3cfg", ".boto", ".vault-token", "credentials.json", "client_secret*.json",
    "service{-,_}account*.json", "secrets.{json,toml,yaml,yml}", "*.tfstate", "*.tfstate.backup",
    "ssh_host_*_key", "deploy{-,_}key", ".dockercfg", ".my.cnf", ".terraformrc", "credentials.tfrc.json",
    "{*.env,*.pem,*.key,*.tfstate,credentials.json,secrets.json}.{gz,bz2,xz,zst}",
    "{*.env,.envrc,*.pem,*.key,credentials.json,secrets.json}{~,.bak,.backup,.old,.orig,.save,.swp}", "#*.env#",
    "**/.gem/credentials", "**/.git/config", "**/.git/modules/**/config",
)  # fmt: skip

# In these files, owners tell other agents what to leave unread.
IGNORE_FILES = (".cursorignore", ".clineignore", ".aiignore", ".aiexclude")
_NAMES_EXPECTED = 32  # how many entries to ask a store for, to find those

# These set an agent's own rules, or name commands that a client, an editor or git runs without asking.
AGENT_SETTINGS = (
    ".mcp.json", "opencode.json", "opencode.jsonc", ".cursor/mcp.json", ".cursor/hooks.json", ".cursor/cli.json",
    ".vscode/mcp.json", ".vscode/tasks.json", ".vscode/settings.json", ".claude/settings*.json", ".claude/hooks",
    ".codex", ".gemini/settings.json", ".husky", ".githooks", *IGNORE_FILES,
)  # fmt: skip
PROTECTED = (".git", ".hg", ".jj", ".svn", *(f"/{glob}" for glob in AGENT_SETTINGS))


def secrets_of(store: Backend) -> dict[str, list[str]]:
    """Lists of globs, by where each comes from. They stay apart, so that a `!` in one lifts nothing in another."""
    lists = {"preset": list(SECRETS)} | {name: _listed_in(store, name) for name in _ignore_files_in(store)}
    if store.host_folder:
        preset = rule_globs(SECRETS)
        names = (name for name in os.listdir(store.host_folder) if preset.decide(name, True))
        lists["where links to secrets lead"] = list(_link_targets(store, names))
    return {source: globs for source, globs in lists.items() if globs}


def linked_settings(store: Backend) -> list[str]:
    """Globs for where the agent's settings really are, if they are reached through a link."""
    names = (*(glob.replace("*", "") for glob in AGENT_SETTINGS), ".claude/settings.local.json")
    return list(_link_targets(store, names)) if store.host_folder else []


def _link_targets(store: Backend, paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        with suppress(OSError):  # No tool can follow such a link either.
            if (target := store.resolve(path, True)) not in (path, ""):
                yield literal_glob(target)


def _ignore_files_in(store: Backend) -> list[str]:
    """Their names sort close together, so a remote store finds all four with one short listing."""
    if store.host_folder:
        return [name for name in IGNORE_FILES if (store.host_folder / name).is_file()]
    try:
        with store.scan(deep=False) as scan:
            scan.expected = _NAMES_EXPECTED
            near = takewhile(lambda entry: entry.path <= max(IGNORE_FILES), scan.children("", b".ai"))
            return [entry.path for entry in near if entry.path in IGNORE_FILES and entry.kind != "directory"]
    except (FileNotFoundError, PermissionError, Unsupported):  # Some web servers list nothing.
        return []
    except OSError as error:
        raise translate(error, "") from None


def _listed_in(store: Backend, name: str) -> list[str]:
    try:
        data = _start_of(store, name)
    except FileNotFoundError:
        return []
    except Unavailable:
        raise
    except OSError as error:
        raise Denied(
            f"'{name}' lists what to hide, but cannot be read: {reason(error)}. Mend it, or pass --allow-secrets."
        ) from None
    if len(data) > limits.IGNORE_FILE_BYTES:
        raise TooLarge(f"'{name}' is over {limits.in_words(limits.IGNORE_FILE_BYTES)}. Shorten it.")
    encoding = detect(data)
    globs = globs_of_ignore_file(encoding.decode_file(data))
    if any(displayed(glob) != glob or (encoding.guessed and not glob.isascii()) for glob in globs):
        raise BadEncoding(
            f"'{name}' lists what to hide, but is not UTF-8, so its letters outside ASCII could only be guessed. "
            "Save it as UTF-8, or pass --allow-secrets."
        )
    return globs


def _start_of(store: Backend, name: str) -> bytes:
    if store.host_folder is None:
        return store.read(store.resolve(name, True), 0, limits.IGNORE_FILE_BYTES + 1)[0]
    with (store.host_folder / name).open("rb") as file:  # It may be a link to a list that many projects share.
        return file.read(limits.IGNORE_FILE_BYTES + 1)
