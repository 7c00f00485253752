"""Name a store, and say why it failed, without its credentials."""

import errno
import hashlib
import json
import os
import re
import socket
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

from vfs_mcp.errors import Unavailable, Unsupported, VfsError
from vfs_mcp.fs.faults import reason
from vfs_mcp.fs.paths import show

_USER = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^?\s]*)\?\S*")
_SECRET = re.compile(r"pass|pwd|secret|token|key|cred|auth|sig|sas|cookie|header|connection_string|query", re.I)
_TUNING = re.compile(r"timeout|cache|size|retr|concurren|compress|agent|known_hosts|anon|asynchronous|temp", re.I)
_NEVER_SECRET = {
    "host",
    "port",
    "username",
    "key_filename",
    "known_hosts",
    "host_key_policy",
    "account_name",
    "endpoint_url",
}
_PLACE_ATTRIBUTES = ("host", "port", "account_name", "endpoint_url")
_NAMED_BY_TOKEN = {"box", "dropbox", "gdrive"}  # For these, only the token tells one account from another.
_ANSWERS = (FileNotFoundError, NotADirectoryError, IsADirectoryError, FileExistsError, PermissionError)
_ANSWER_CODES = (errno.ELOOP, errno.ENOTEMPTY, errno.EROFS, errno.ENAMETOOLONG, errno.ENOSPC, errno.EDQUOT)


def public(text: str) -> str:
    """The text without its URLs' queries and user parts. Even a user name with no password may be a token."""
    return _QUERY.sub(r"\1", _USER.sub("", text))


def address_and_identity(fs: Any, root: str, protocol: str) -> tuple[str, str]:
    """The root's URL, and its `Backend.identity`. Histories are stored under the identity, so it must never change."""
    # Drivers also learn where the store is from the environment.
    learnt = {name: value for name in _PLACE_ATTRIBUTES if (value := getattr(fs, name, None))}
    if "://" in root:
        address = public(root)
    elif isinstance(learnt.get("host"), str):
        address = public(f"{protocol}://{learnt['host']}/{root.strip('/')}")
    else:
        address = public(f"{protocol}://{root.strip('/')}")
    options = _identifying_options({"arguments": fs.storage_args, **fs.storage_options, **learnt}, protocol)
    fingerprint = hashlib.sha256(json.dumps(options, sort_keys=True).encode()).hexdigest()[:16]
    return address, f"{address.rstrip('/')}#{fingerprint}"


def _identifying_options(value: Any, protocol: str) -> Any:
    """Only the options that say which store it is, so that a new password or timeout keeps the history."""
    if isinstance(value, Mapping):
        kept = {}
        for key, item in value.items():
            is_secret = _SECRET.search(str(key)) and protocol not in _NAMED_BY_TOKEN
            if not is_secret and not _TUNING.search(str(key)) and (identifying := _identifying_options(item, protocol)):
                kept[str(key)] = identifying
        return kept
    if isinstance(value, list | tuple):
        return [_identifying_options(item, protocol) for item in value]
    return public(str(value)) if isinstance(value, str | int | float | os.PathLike) else None


def explain(error: BaseException, url: str, options: Mapping[str, Any]) -> str:
    """A driver's own words, without the secrets that it was given and may be quoting."""
    while error.__cause__ and isinstance(error, FileNotFoundError):
        error = error.__cause__
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    secrets = {*re.findall(r"://[^/:]*:([^/]+)@", url), *re.findall(r"[?&][^=&]*=([^&]{6,})", url), *_secrets(options)}
    forms = {form for one in secrets for form in (one, quote(one, safe=""), unquote(one), repr(one)[1:-1]) if form}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, "***")
    return " ".join(public(text).split())[:300].rstrip(".") or type(error).__name__


def _secrets(value: Any, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            if key not in _NEVER_SECRET:
                yield from _secrets(item, is_secret or bool(_SECRET.search(str(key))))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets(item, is_secret)
    elif isinstance(value, str | bytes | int) and not isinstance(value, bool):
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        if is_secret or len(text) >= 6:  # an option that we do not know may be a secret too
            yield text
            yield from re.findall(r"=([^;&]{6,})", text)  # the parts of a connection string


def kind_of_failure(path: str, error: Exception) -> OSError:
    """An error that is safe to show, for whatever a driver raised."""
    if isinstance(error, VfsError):
        return error
    if cause := outage(error):
        return unavailable(path, cause)
    for kind in _ANSWERS:
        if isinstance(error, kind):
            return kind(path)
    if isinstance(error, OSError) and error.errno in _ANSWER_CODES:
        return OSError(error.errno, path)
    if isinstance(error, NotImplementedError):
        return Unsupported(f"This store's driver cannot do that to '{show(path)}'.")
    return unavailable(path, error)


def unavailable(path: str, error: BaseException) -> Unavailable:
    why = reason(error) if isinstance(error, OSError) else type(error).__name__
    return Unavailable(f"The store failed on '{show(path)}' ({why}). Retry; if it lasts, tell the user.")


def outage(error: BaseException | None) -> BaseException | None:
    """The lost connection behind an error. Several drivers report one as a missing file."""
    while error:
        status = getattr(error, "status", None)
        if (
            isinstance(error, ConnectionError | TimeoutError | EOFError | socket.gaierror)
            or "Connect" in type(error).__name__
            or "Disconnected" in type(error).__name__
            or (isinstance(status, int) and (status >= 500 or status == 429))
        ):
            return error
        error = error.__cause__
    return None
