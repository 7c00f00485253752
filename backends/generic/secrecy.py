"""Name a store, and say why it failed, without its credentials."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

_USER = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^?\s]*)\?\S*")
_SECRET = re.compile(r"pass|pwd|secret|token|key|cred|auth|sig|sas|cookie|header|connection_string|query", re.I)
_TUNING = re.compile(r"timeout|cache|size|retr|concurren|compress|agent|known_hosts|anon|asynchronous|temp", re.I)
_PLAIN = {"host", "port", "username", "key_filename", "known_hosts", "host_key_policy", "account_name", "endpoint_url"}
_NAMED_BY_TOKEN = {"box", "dropbox", "gdrive"}  # nothing else tells one account from another


def public(text: str) -> str:
    """Its URLs lose their queries and their user parts, where even a lone name may be a token."""
    return _QUERY.sub(r"\1", _USER.sub("", text))


def fingerprint(protocol: str, options: Mapping[str, Any]) -> str:
    """A digest of the options that choose a store, so that a new password or timeout keeps the history."""

    def choosing(value: Any) -> Any:
        if isinstance(value, Mapping):
            kept = {
                str(key): choosing(item)
                for key, item in value.items()
                if not _TUNING.search(str(key)) and (protocol in _NAMED_BY_TOKEN or not _SECRET.search(str(key)))
            }
            return {key: item for key, item in kept.items() if item}
        if isinstance(value, list | tuple):
            return [choosing(item) for item in value]
        return public(str(value)) if isinstance(value, str | int | float | os.PathLike) else None

    return hashlib.sha256(json.dumps(choosing(options), sort_keys=True).encode()).hexdigest()[:16]


def explain(error: BaseException, url: str, options: Mapping[str, Any]) -> str:
    """A driver's own words, which may quote anything that it was given."""
    while error.__cause__ and isinstance(error, FileNotFoundError):
        error = error.__cause__
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    secrets = {*re.findall(r"://[^/:]*:([^/]+)@", url), *re.findall(r"[?&][^=&]*=([^&]{6,})", url), *_secrets(options)}
    forms = {form for one in secrets for form in (one, quote(one, safe=""), unquote(one), repr(one)[1:-1]) if form}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, "***")
    return " ".join(public(text).split())[:300].rstrip(".") or type(error).__name__


def _secrets(value: Any, marked: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            if key not in _PLAIN:
                yield from _secrets(item, marked or bool(_SECRET.search(str(key))))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets(item, marked)
    elif isinstance(value, str | bytes | int) and not isinstance(value, bool):
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        if marked or len(text) >= 6:  # an option that we do not know may be a secret too
            yield text
            yield from re.findall(r"=([^;&]{6,})", text)  # the parts of a connection string
