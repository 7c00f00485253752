"""One SFTP connection to a server that `known_hosts` vouches for. It is opened again after it is lost."""

import base64
import logging
import os
import socket
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import paramiko  # type: ignore[import-untyped]
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from fsspec.implementations.sftp import HOST_KEY_POLICIES
from paramiko import sftp

from vfs_mcp import limits
from vfs_mcp.errors import Denied, InvalidArgument, Unavailable, Unsupported
from vfs_mcp.fs.backend import closed
from vfs_mcp.fs.paths import show

from .secrecy import unavailable

# paramiko logs a traceback for each failure that it also raises.
_LOG = logging.getLogger("vfs_mcp.ssh")
_LOG.addHandler(logging.NullHandler())
_LOG.propagate = False

_KEEPALIVE_SECONDS = 30  # routers forget a quiet connection
_WAITS = dict.fromkeys(("timeout", "banner_timeout", "auth_timeout", "channel_timeout"), limits.START_SECONDS)
_NOT_FOR_SSH = ("host", "temppath", "skip_instance_cache", "use_listings_cache", "url_query", "url_fragment")
_USUAL_FILES = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")
_CERTIFICATE = "-cert-v01@openssh.com"


class ServerFailure(Unavailable):
    """The server said no. Version 3 of the protocol has no codes for a full disk, or for a name that is taken."""


class _Client(paramiko.SFTPClient):  # type: ignore[misc]
    """paramiko's file methods lose the errors of pipelined writes and of closing, and need names to be UTF-8."""

    def exchange(self, requests: Sequence[Sequence[Any]]) -> list[tuple[int, Any]]:
        """Each request is a command and its arguments, and each answer a kind and a message."""
        self._answers: dict[int, tuple[int, Any]] = {}
        numbers = [self._async_request(self, *request) for request in requests]
        while len(self._answers) < len(numbers):
            self._read_response()
        return [self._answers[number] for number in numbers]

    def _async_response(self, kind: int, message: Any, number: int) -> None:
        self._answers[number] = kind, message


class SftpConnection:
    server = ""  # how the server's program names itself

    def __init__(self, host: str, port: int, options: Mapping[str, Any]) -> None:
        given = {key: value for key, value in options.items() if key not in _NOT_FOR_SSH}
        hosts = KnownHosts(host, port, given.pop("known_hosts", None), given.pop("host_key_policy", None))
        for key in ("username", "password", "passphrase"):
            if isinstance(given.get(key), int):  # as a command line's `-o password=1234` arrives
                given[key] = str(given[key])
        if isinstance(given.get("key_filename"), str):
            given["key_filename"] = os.path.expanduser(given["key_filename"])
        self._options = _WAITS | {"transport_factory": hosts.transport} | given | {"hostname": host, "port": port}
        self._ssh = paramiko.SSHClient()
        self._ssh.set_log_channel(_LOG.name)
        self._ssh.set_missing_host_key_policy(hosts)
        self._client: _Client | None = None
        self._lock = threading.RLock()
        self._held = self._closed = False

    def connect(self) -> None:
        self._drop()
        try:
            self._ssh.connect(**self._options)
            transport = self._ssh.get_transport()
            transport.set_keepalive(_KEEPALIVE_SECONDS)
            with suppress(OSError, AttributeError):  # else each pipelined request waits for the last one's ACK
                transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            channel = transport.open_session(timeout=limits.START_SECONDS)
            channel.settimeout(limits.STORE_SECONDS)
            channel.invoke_subsystem("sftp")
            self._client, self.server = _Client(channel), transport.remote_version
        except BaseException:
            self._drop()
            raise

    @contextmanager
    def held(self, path: str) -> Iterator[None]:
        """Keep one connection for a series of requests. On a new one, an open handle could name another file."""
        with self._lock:
            if self._held:
                yield
                return
            if self._closed:
                raise closed()
            if self._client is None or self._client.sock.closed or self._client.sock.eof_received:
                try:
                    self.connect()
                except Denied:
                    raise
                except Exception as error:
                    raise unavailable(path, error) from None
            self._held = True
            try:
                yield
            finally:
                self._held = False

    def ask(self, path: str, *request: Any) -> Any:
        return self.ask_all(path, [request])[0]

    def ask_all(self, path: str, requests: Sequence[Sequence[Any]]) -> list[Any]:
        """Send them all, then collect each answer: a message, or None for "done" and "end of file"."""
        with self.held(path):
            try:
                if self._client is None:
                    raise ConnectionError
                answers = self._client.exchange(requests)
            except BaseException as error:
                self._drop()
                if isinstance(error, Exception):
                    raise unavailable(path, error if isinstance(error, TimeoutError) else ConnectionError()) from None
                raise
        return [_unwrap(path, kind, message) for kind, message in answers]

    def close(self) -> None:
        self._closed = True
        self._ssh.close()

    def _drop(self) -> None:
        self._client = None
        self._ssh.close()


def _unwrap(path: str, kind: int, message: Any) -> Any:
    if kind != sftp.CMD_STATUS:
        return message
    code = message.get_int()
    if code in (sftp.SFTP_OK, sftp.SFTP_EOF):
        return None
    if code == sftp.SFTP_NO_SUCH_FILE:
        raise FileNotFoundError(path)
    if code == sftp.SFTP_PERMISSION_DENIED:
        raise PermissionError(path)
    if code == sftp.SFTP_OP_UNSUPPORTED:
        raise Unsupported(f"This SFTP server cannot do that to '{show(path)}'.")
    if code == sftp.SFTP_BAD_MESSAGE:  # OpenSSH's word for ENAMETOOLONG and EINVAL
        raise InvalidArgument(f"The server cannot take the name '{show(path)[:100]}'. Use a shorter or plainer one.")
    raise ServerFailure(f"The server failed on '{show(path)}' and gave no cause; its disk may be full. Tell the user.")


class _Line(NamedTuple):
    marker: str  # "", "@cert-authority" or "@revoked"
    hosts: str
    key_type: str
    key: str


class KnownHosts:
    """The policy that paramiko asks about one server's key, before it sends any credential.

    It reads OpenSSH's `known_hosts` itself, since paramiko's reader knows neither its wildcards nor its markers.
    """

    def __init__(self, host: str, port: int, file: str | None, policy: Any) -> None:
        if isinstance(policy, str) and policy not in HOST_KEY_POLICIES:
            raise InvalidArgument(f"host_key_policy is one of: {', '.join(HOST_KEY_POLICIES)}.")
        policy = HOST_KEY_POLICIES[policy] if isinstance(policy, str) else policy
        self._policy = policy() if isinstance(policy, type) else policy
        self._host = host.lower()
        paths = [Path(name).expanduser() for name in ([file] if file else _USUAL_FILES)]
        lines = [line for path in paths if file or path.is_file() for line in _read(path)]
        self._revoked = {line.key for line in lines if line.marker == "@revoked"}
        trusted = [line for line in lines if line.marker in ("", "@cert-authority")]
        name = self._host if port == 22 else f"[{self._host}]:{port}"
        self._own = [line for line in trusted if _names(line.hosts, name)]
        # As in OpenSSH, a line with no port vouches for a port that has no line, but is not held against it.
        self._vouching = self._own or [line for line in trusted if _names(line.hosts, self._host)]

    def transport(self, *arguments: Any, **options: Any) -> Any:
        """A server has several keys, so ask first for a kind that the file can vouch for."""
        transport = paramiko.Transport(*arguments, **options)
        security = transport.get_security_options()
        listed = {line.key_type for line in self._vouching if not line.marker}
        kinds = sorted(security.key_types, key=lambda kind: ("ssh-rsa" if "rsa" in kind else kind) not in listed)
        has_authority = any(line.marker for line in self._vouching)
        security.key_types = [kind + _CERTIFICATE for kind in kinds if has_authority] + kinds
        return transport

    def missing_host_key(self, client: Any, name: str, key: Any) -> None:
        shown = [("", key.get_base64()), ("@cert-authority", self._authority_of(key))]
        if any(one in self._revoked for _, one in shown):
            raise Denied(f"The host key of {name}, or its authority, is revoked in known_hosts. Tell its owner.")
        if any((line.marker, line.key) in shown for line in self._vouching):
            return
        if self._own:
            raise Denied(
                f"The host key of {name} ({key.fingerprint}) does not match known_hosts, so this may be another "
                "machine. Ask its owner for its key, and correct that file."
            )
        if self._policy is None or isinstance(self._policy, paramiko.RejectPolicy):
            raise Denied(
                f"{name} is not in known_hosts. Check its key ({key.fingerprint}) and connect once with ssh, or pass "
                "-o host_key_policy=auto_add to trust the first key that it shows."
            )
        self._policy.missing_host_key(client, name, key)
        client.get_host_keys().clear()  # Or paramiko would judge the next connection itself.
        self._own = self._vouching = [_Line("", name, key.get_name(), key.get_base64())]  # for reconnections

    def _authority_of(self, key: Any) -> str | None:
        """The key that signed the server's certificate, if it showed one that is valid for this host today."""
        if key.public_blob is None:
            return None
        with suppress(ValueError, InvalidSignature, UnsupportedAlgorithm):
            text = key.public_blob.key_type.encode() + b" " + base64.b64encode(key.public_blob.key_blob)
            certificate: Any = serialization.load_ssh_public_identity(text)
            certificate.verify_cert_signature()
            hosts = b",".join(certificate.valid_principals).decode() or "*"
            is_for_host = certificate.type == serialization.SSHCertificateType.HOST and _names(hosts, self._host)
            is_current = certificate.valid_after <= time.time() < certificate.valid_before
            if is_for_host and is_current and not certificate.critical_options:
                form = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
                return str(certificate.signature_key().public_bytes(*form).decode().split()[1])
        return None


def _read(path: Path) -> list[_Line]:
    rows = [text.split() for text in path.read_text("utf-8-sig", "replace").splitlines()]
    marked = [row if row[0].startswith("@") else ["", *row] for row in rows if row and not row[0].startswith("#")]
    return [_Line(*row[:4]) for row in marked if len(row) >= 4]


def _names(hosts: str, name: str) -> bool:
    """`hosts` is one hashed name, or patterns with `*` and `?`, of which one that begins with `!` rules a name out."""
    if hosts.startswith("|1|"):
        with suppress(ValueError, AssertionError):  # A damaged line names no host.
            return bool(paramiko.HostKeys.hash_host(name, hosts) == hosts)
    matching = [one for one in hosts.lower().split(",") if fnmatchcase(name, one.lstrip("!").replace("[", "[[]"))]
    return bool(matching) and not any(one.startswith("!") for one in matching)
