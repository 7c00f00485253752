"""Serve Streamable HTTP at /mcp, with health at /healthz and readiness at /readyz."""

import asyncio
import json
import logging
import math
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import anyio
import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import Message, Receive, Scope, Send

from .. import limits
from ..errors import InvalidArgument, TooLarge, Unavailable
from ..fs.backend import Backend
from ..fs.faults import reason, translate, translated
from ..history.database import SharedDatabase
from ..root import Root
from ..settings import RootSettings, TransportSettings
from .app import FileServer
from .connections import SignedIn
from .http_auth import HttpAuth, is_loopback, stored_token
from .workers import Pool

log = logging.getLogger(__name__)
if TYPE_CHECKING:
    from .users.settings import UserSettings
    from .users.sign_in import SignIn


_KEEP_ALIVE_SECONDS = 75  # longer than load balancers keep an idle connection (often 60 s), or they hit closed ones
_POLL_SECONDS = 0.05
_SHOWN_HEADERS = ("Mcp-Session-Id", "WWW-Authenticate")
_STALL_SECONDS = 5.0  # at a stop, how long a client may take to finish sending its request or to take its answer


class Readiness:
    """Whether the store and a shared database answer.

    The route needs no token, and a bucket charges for each request, so callers share probes and these are spaced.
    """

    def __init__(self, root: Root) -> None:
        self._backend, self._tops = root.fs.backend, list(root.mounts) or [""]
        self._database = root.log.database
        self._pool = Pool(1)  # of its own, so that a busy server is not taken for a dead store
        self._probe: asyncio.Task[bool] | None = None
        self._last_began = -math.inf
        self._was_ready = True

    async def is_ready(self) -> bool:
        if self._probe is None or self._probe.done():
            self._probe = asyncio.create_task(self._ask_when_due())
        done, _ = await asyncio.wait([self._probe], timeout=limits.READY_SECONDS)
        return any(probe.result() for probe in done)

    async def _ask_when_due(self) -> bool:
        loop = asyncio.get_running_loop()
        await asyncio.sleep(max(0, self._last_began + limits.READY_SPACING_SECONDS - loop.time()))
        self._last_began = loop.time()
        try:
            await self._pool.run(self._ask)
        except OSError as error:
            if self._was_ready:
                log.warning("Not ready: %s", translate(error, ""))
            self._was_ready = False
        else:
            self._was_ready = True
        return self._was_ready

    def _ask(self) -> None:
        if isinstance(self._database, SharedDatabase):
            self._database.open()
            self._database.query("SELECT 1 FROM logs LIMIT 1")
        # An open folder still lists as empty after it has been deleted.
        if not all(folder.is_dir() for folder in self._backend.host_folders().values()):
            raise Unavailable("A folder that is served is gone.")
        with self._backend.scan(deep=False) as scan:
            scan.expected = 1
            for top in self._tops:
                with translated(top):
                    next(iter(scan.children(top)), None)


class _App:
    def __init__(self, server: FileServer, auth: HttpAuth, sign_in: "SignIn | None") -> None:
        self.stopping = False
        self.posts = 0  # admitted, and not yet answered in full
        self.manager = StreamableHTTPSessionManager(
            server, stateless=not server.keeps_sessions, max_request_body_size=limits.REQUEST_BYTES
        )
        self._auth, self._sign_in, self._readiness = auth, sign_in, Readiness(server.dispatcher.root)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if response := await self._own_response(scope):
            if response.status_code in (401, 403):  # The request's path is left out, since a token may be put there.
                why, sender = json.loads(bytes(response.body))["error"], (scope.get("client") or ["a client"])[0]
                log.warning("%d for %s: %s", response.status_code, sender, why)
            await response(scope, receive, send)
            return
        posts = int(scope["method"] == "POST")
        if not posts and "user" in scope:
            receive, send = _until_expiry(scope["user"], receive, send)
        self.posts += posts
        try:
            with suppress(ClientDisconnect):  # in the middle of its request, so nothing was done
                await self.manager.handle_request(scope, receive, send)
        finally:
            self.posts -= posts

    async def _own_response(self, scope: Scope) -> JSONResponse | None:
        """None if the request is for MCP and may go on. Its user, if there are users, is then in the scope."""
        path, headers = scope["path"].rstrip("/"), Headers(scope=scope)
        if self.stopping:
            return _unavailable("The server is stopping. Retry on another.")
        # These two are open, since load balancers have no token. They tell nothing of the root.
        if path == "/readyz" and not await self._readiness.is_ready():
            return _unavailable("A store or the history's database does not answer. The server's log says why.")
        if path in ("/healthz", "/readyz"):
            return JSONResponse({"status": "ok"})
        if refusal := self._auth.refusal(headers):
            status, why = refusal
            return JSONResponse({"error": why}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)
        if self._sign_in:
            answer = self._sign_in.metadata(path, headers) or await self._sign_in.admit(headers)
            if isinstance(answer, JSONResponse):
                return answer
            scope["user"] = answer
        if path != "/mcp":
            return JSONResponse({"error": "MCP is served at /mcp."}, 404)
        if int(headers.get("content-length", 0)) > limits.REQUEST_BYTES:
            why = f"A request may be {limits.in_words(limits.REQUEST_BYTES)}. Send it in parts, with append."
            return JSONResponse({"error": why, "code": TooLarge.code}, 413)
        return None


def _unavailable(why: str) -> JSONResponse:
    return JSONResponse({"error": why, "code": Unavailable.code}, 503)


def _until_expiry(user: SignedIn, receive: Receive, send: Send) -> tuple[Receive, Send]:
    """End a session's stream of news when its token expires. The client then opens another, with its next token."""
    streaming = False

    async def noting_send(message: Message) -> None:
        nonlocal streaming
        streaming = message["type"] == "http.response.start" or message.get("more_body", False)
        await send(message)

    async def expiring_receive() -> Message:
        with anyio.move_on_after(user.seconds_left):
            return await receive()
        if streaming:
            await noting_send({"type": "http.response.body"})
        return {"type": "http.disconnect"}

    return expiring_receive, noting_send


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Its own handler would close the streams on which calls in flight are to be answered."""
        yield


def listen(settings: TransportSettings) -> socket.socket:
    host = settings.host.strip("[]")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, settings.port), family=family, backlog=2048)
    except OSError as error:
        why = "no such address" if isinstance(error, socket.gaierror) else reason(error)
        raise Unavailable(f"Cannot listen on {host}, port {settings.port}: {why}. Change --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _check(settings: TransportSettings, root: RootSettings, has_token: bool, has_users: bool) -> None:
    if has_token and has_users:
        raise InvalidArgument(
            "VFS_MCP_TOKEN cannot be used beside [auth]. Unset it, and name that token in auth.tokens."
        )
    if settings.no_auth and (has_token or has_users):
        raise InvalidArgument(f"--no-auth contradicts {'[auth]' if has_users else 'VFS_MCP_TOKEN'}. Remove one.")
    if settings.no_auth and not is_loopback(settings.host.strip("[]")):
        raise InvalidArgument(f"--no-auth serves loopback only. Leave it out to listen on {settings.host}.")
    if settings.stateless and not (root.history or root.no_history):
        raise InvalidArgument(
            "--stateless needs --history or --no-history, or each replica would keep a history that the others cannot "
            "see. Give --history a place that they share, or pass --no-history."
        )


def _warn_if_unsafe_for_replicas(backend: Backend) -> None:
    try:
        warning = backend.replica_warning()
    except OSError as error:
        warning = f"its conditional writes could not be tried ({type(error).__name__}); run `vfs-mcp check`"
    if warning:
        log.warning("Replicas may not be safe on this store: %s.", warning)


async def serve_http(
    server: FileServer, settings: TransportSettings, token: str | None, users: "UserSettings | None" = None
) -> None:
    _check(settings, server.dispatcher.root.settings, bool(token), bool(users))
    if not (token or users or settings.no_auth):
        token = stored_token()
    sign_in = None
    if users:
        from .users.sign_in import SignIn

        sign_in, server.has_users, server.instructions = SignIn(server.dispatcher, users), True, None
        settings = settings.model_copy(update={"allow_host": (*settings.allow_host, sign_in.public_host)})
    if settings.stateless and server.dispatcher.may_change:
        _warn_if_unsafe_for_replicas(server.dispatcher.fs.backend)
    server.on_own_transport = True
    server.keeps_sessions = not settings.stateless
    app = _App(server, HttpAuth(settings, token, bool(users)), sign_in)
    for_browsers = CORSMiddleware(  # It answers preflight requests, which a browser sends without the token.
        app, settings.allow_origin, ("GET", "POST", "DELETE"), ("*",), expose_headers=_SHOWN_HEADERS
    )
    loop = asyncio.get_running_loop()
    config = uvicorn.Config(
        for_browsers if settings.allow_origin else app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=2,
    )
    web, signals = _Uvicorn(config), asyncio.Queue[None]()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(signals.put_nowait, None))

    async def stop_when_told() -> None:
        """A second signal gives up on the answers."""
        await signals.get()
        app.stopping = True
        deadline = loop.time() + _STALL_SECONDS
        while signals.empty() and (server.workers.is_changing or (app.posts and loop.time() < deadline)):
            server.end_streams()
            if server.calls:
                deadline = loop.time() + _STALL_SECONDS
            await asyncio.sleep(_POLL_SECONDS)
        web.handle_exit(signal.SIGTERM, None)

    with listen(settings) as listener:
        host, port = listener.getsockname()[:2]
        async with app.manager.run():
            title = server.dispatcher.root.fs.backend.title
            log.info("Serving %s at http://%s:%d/mcp", title, f"[{host}]" if ":" in host else host, port)
            if sign_in:
                sign_in.start()
            stopper = asyncio.create_task(stop_when_told())
            await web.serve([listener])
            stopper.cancel()
    while server.workers.busy:  # cancelled calls still have to finish a change or remove a container
        await asyncio.sleep(_POLL_SECONDS)
