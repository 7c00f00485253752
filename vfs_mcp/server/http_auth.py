"""Who may speak to the HTTP server, and which addresses are safe. The SDK's own checks hold on loopback only."""

import hmac
import ipaddress
import logging
import os
import re
import secrets
import socket
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from ..errors import InvalidArgument, Unavailable
from ..fs.faults import reason
from ..host_files import user_state_folder
from ..settings import TransportSettings

log = logging.getLogger(__name__)


class HttpAuth:
    def __init__(self, settings: TransportSettings, token: str | None, has_users: bool = False) -> None:
        """With `has_users`, the token is checked afterwards, by `SignIn`."""
        self._needs_token = has_users or bool(token)
        self._token = token.encode("utf-8", "surrogateescape") if token else None
        own = ("localhost", settings.host, *([socket.gethostname()] if self._needs_token else []))
        self._hosts = {host_of(f"//{name}") for name in (*own, *settings.allow_host)} - {""}
        self._origins = set(settings.allow_origin)

    def refusal(self, headers: Mapping[str, str]) -> tuple[int, str] | None:
        """The HTTP status and the reason, or None if the request may go on."""
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        name = host_of(f"//{host}")
        # DNS rebinding needs a name that the attacker owns, so any address is safe.
        if name not in self._hosts and not (is_address(name) and (self._needs_token or is_loopback(name))):
            return 403, "This Host is not allowed. The operator can add it with --allow-host."
        if origin is not None and not self._allows_origin(origin.lower(), host):
            return 403, "This Origin is not allowed. The operator can add it with --allow-origin."
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if not (hmac.compare_digest(given.strip().encode("latin-1"), self._token) and scheme.lower() == "bearer"):
                return 401, (
                    "Send the server's token in the header 'Authorization: Bearer TOKEN'. It is VFS_MCP_TOKEN, or else "
                    "in the file that the server named when it started."
                )
        return None

    def _allows_origin(self, origin: str, host: str) -> bool:
        if origin in self._origins or origin in (f"http://{host}", f"https://{host}"):
            return True
        return origin.startswith(("http://", "https://")) and is_loopback(host_of(origin))


def stored_token() -> str:
    """That of a server that was given none. It lies in the user's state folder, which no root serves."""
    file = user_state_folder() / "token"
    try:
        if not file.exists():
            _create(file)
        token = file.read_text("utf-8-sig", "replace").strip()
        if sys.platform != "win32" and file.stat().st_mode & 0o077:
            file.chmod(0o600)
    except OSError as error:
        raise Unavailable(f"The token file '{file}' cannot be used: {reason(error)}. Set VFS_MCP_TOKEN.") from None
    if not re.fullmatch("[!-~]+", token):
        raise InvalidArgument(f"The token file '{file}' must hold one word in ASCII. Delete it to get a new token.")
    log.info("Clients must send the header 'Authorization: Bearer TOKEN', with the token in %s", file)
    return token


def _create(file: Path) -> None:
    """The file appears whole, with mode 0600. Of servers that start together, all get the first one's token."""
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=file.parent) as new, suppress(FileExistsError):
        print(secrets.token_hex(32), file=new, flush=True)
        os.link(new.name, file)


def is_loopback(name: str) -> bool:
    return name == "localhost" or (is_address(name) and ipaddress.ip_address(name).is_loopback)


def is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def host_of(url: str) -> str:
    """It is "" for a URL that is malformed or holds a user's name."""
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        return ""
    return "" if "@" in parts.netloc else parts.hostname or ""


def is_private_channel(url: str) -> bool:
    """Whether no one on the network could change what this URL answers."""
    host = host_of(url)
    return bool(host) and (url.startswith("https://") or (url.startswith("http://") and is_loopback(host)))
