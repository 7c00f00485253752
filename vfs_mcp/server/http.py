"""Serve Streamable HTTP at /mcp, with health at /healthz."""

import asyncio
import logging
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from .. import limits
from ..errors import InvalidArgument, TooLarge, Unavailable
from ..fs.faults import reason
from ..settings import TransportSettings
from .app import FileServer
from .gate import Gate, is_loopback

log = logging.getLogger(__name__)
_FLUSH_SECONDS = 0.25  # for the last answers to leave before their streams are closed


class _App:
    def __init__(self, manager: StreamableHTTPSessionManager, gate: Gate) -> None:
        self.stopping = False
        self._manager, self._gate = manager, gate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = self._own_response(scope["path"].rstrip("/"), Headers(scope=scope))
        await (response or self._manager.handle_request)(scope, receive, send)

    def _own_response(self, path: str, headers: Headers) -> JSONResponse | None:
        if self.stopping:
            return JSONResponse({"error": "The server is stopping. Retry on another.", "code": Unavailable.code}, 503)
        if path == "/healthz":  # open, since load balancers have no token; it tells nothing of the root
            return JSONResponse({"status": "ok"})
        if refusal := self._gate.refusal(headers):
            status, why = refusal
            return JSONResponse({"error": why}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)
        if path != "/mcp":
            return JSONResponse({"error": "MCP is served at /mcp."}, 404)
        if int(headers.get("content-length", 0)) > limits.REQUEST_BYTES:
            why = f"A request may be {limits.in_words(limits.REQUEST_BYTES)}. Send it in parts, with append."
            return JSONResponse({"error": why, "code": TooLarge.code}, 413)
        return None


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Its own handler would close the streams on which calls in flight are to be answered."""
        yield


def listen(settings: TransportSettings, token: str | None) -> socket.socket:
    host = settings.host
    if not token and not is_loopback(host):
        raise InvalidArgument(
            f"To listen on {host}, set a token in VFS_MCP_TOKEN. Without one, only loopback is served."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise Unavailable(
            f"Cannot listen on {host}:{settings.port}: {reason(error)}. Change --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def serve_http(server: FileServer, settings: TransportSettings, token: str | None) -> None:
    manager = StreamableHTTPSessionManager(
        server, stateless=settings.stateless, max_request_body_size=limits.REQUEST_BYTES
    )
    app, stop, loop = _App(manager, Gate(settings, token)), asyncio.Event(), asyncio.get_running_loop()
    config = uvicorn.Config(
        app, lifespan="off", ws="none", log_config=None, access_log=False, timeout_graceful_shutdown=2
    )
    web = _Uvicorn(config)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))

    async def stop_when_told() -> None:
        await stop.wait()
        app.stopping = True
        await asyncio.sleep(_FLUSH_SECONDS)
        while server.workers.busy:
            await asyncio.sleep(_FLUSH_SECONDS)
        await asyncio.sleep(_FLUSH_SECONDS)
        web.handle_exit(signal.SIGTERM, None)

    with listen(settings, token) as listener:
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        async with manager.run():
            log.info(
                "Serving %s at http://%s:%d/mcp",
                server.dispatcher.root.fs.backend.title,
                host,
                listener.getsockname()[1],
            )
            stopper = asyncio.create_task(stop_when_told())
            await web.serve([listener])
            stopper.cancel()
