"""Serve over stdin and stdout.

The SDK's own transport runs a call whose bytes are not UTF-8, drops bad lines and batches without a word, has no
line limit, and cancels calls in flight at the end of input.
"""

import asyncio
import json
import math
import signal
import threading
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import anyio.abc
from mcp import types
from mcp.shared.message import ServerMessageMetadata, SessionMessage
from opentelemetry import trace

from ..errors import Cancelled
from ..progress import CallProgress
from .app import FileServer
from .dispatch import Dispatcher, wire_form
from .framing import INVALID_REQUEST, PARSE_ERROR, Overlong, Pipes, error_message
from .workers import Pool

_RESERVED = "io.modelcontextprotocol/"
REVISION_KEY = _RESERVED + "protocolVersion"
_CALL_KEYS = frozenset({"name", "arguments", "_meta"})
_LISTEN = "subscriptions/listen"


class _Precedent(NamedTuple):
    """How the SDK answered the last tool call that it was given."""

    envelope: dict[str, Any]
    revision: str
    extra_fields: dict[str, Any]


class ReadFastPath:
    """Reading calls go from the thread that reads stdin straight to a worker, which writes the answer.

    The SDK's dispatch and the event loop make a small read five times as slow. This path interprets nothing of the
    protocol itself. It takes only calls whose envelope (see `envelope_of`) the SDK has already accepted, and adds to
    each result the fields that the SDK added then.
    """

    def __init__(self, dispatcher: Dispatcher, pool: Pool, pipes: Pipes) -> None:
        self._dispatcher, self._pool, self._pipes = dispatcher, pool, pipes
        self._offers = {name: offer for name, offer in dispatcher.offers.items() if offer.metadata.behavior.read_only}
        self.precedent: _Precedent | None = None
        self._running: dict[int | str, CallProgress] = {}

    def learn(self, envelope: dict[str, Any], revision: str, result: dict[str, Any]) -> None:
        """Note a tool call that the SDK answered without an error."""
        if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider):
            return  # The operator collects spans. The SDK opens those, so it must see every call.
        extra_fields = {key: result[key] for key in result.keys() - {"content", "isError"}}
        self.precedent = _Precedent(envelope, revision, extra_fields)

    def take(self, message: Any) -> bool:
        """Start the call, or leave it to the SDK."""
        match message:
            case {"jsonrpc": "2.0", "method": "tools/call", "id": int() | str() as call_id, "params": dict()}:
                return self._start(call_id, message["params"])
            case {"method": "notifications/cancelled", "params": {"requestId": int() | str() as call_id}}:
                if running := self._running.get(call_id):
                    running.cancelled = True
        return False

    def _start(self, call_id: int | str, params: dict[str, Any]) -> bool:
        name, arguments, meta = params.get("name"), params.get("arguments", {}), params.get("_meta", {})
        if not (type(name) is str and type(arguments) is dict and type(meta) is dict and params.keys() <= _CALL_KEYS):
            return False
        precedent, offer, token = self.precedent, self._offers.get(name), meta.get("progressToken")
        if not (precedent and offer and envelope_of(params) == precedent.envelope) or type(call_id) is bool:
            return False
        if type(token) not in (int, str, type(None)):
            return False

        def report(done: int) -> None:
            notice = {"progressToken": token, "progress": done}
            self._pipes.send({"jsonrpc": "2.0", "method": "notifications/progress", "params": notice})

        def run() -> None:
            with suppress(Cancelled):
                reply = self._dispatcher.call(offer, arguments, progress, precedent.revision)
                result = wire_form(reply) | precedent.extra_fields
                progress.check()
                self._pipes.send({"jsonrpc": "2.0", "id": call_id, "result": result})
            if self._running.get(call_id) is progress:
                self._running.pop(call_id, None)

        progress = self._running[call_id] = CallProgress(None if token is None else report)
        self._pool.submit(run)
        return True


def envelope_of(params: dict[str, Any] | None) -> dict[str, Any]:
    """The protocol's own part of a request's `_meta`. It is empty before revision 2026-07-28."""
    meta = (params or {}).get("_meta")
    return {key: meta[key] for key in meta if key.startswith(_RESERVED)} if type(meta) is dict else {}


class _Batch:
    """Answers that must go out as one array."""

    def __init__(self) -> None:
        self.answers: list[Any] = []
        self.open = 1  # answers still to come, plus one until the whole batch has been read


class _OpenRequest(NamedTuple):
    """A request that the SDK has yet to answer."""

    method: str
    envelope: dict[str, Any]
    batch: _Batch | None


class _Transport(anyio.abc.AsyncResource):
    """A thread reads and parses; the rest runs on the event loop. This is also the SDK's write stream."""

    def __init__(self, server: FileServer, pipes: Pipes) -> None:
        self._server, self._pipes = server, pipes
        self._loop = asyncio.get_running_loop()
        self._inbox, self.requests = anyio.create_memory_object_stream[SessionMessage | Exception](math.inf)
        self._fast_path = ReadFastPath(server.dispatcher, server.workers.readers, pipes)
        self._unanswered: dict[object, _OpenRequest] = {}
        self._handshake_revision: str | None = None
        self._revision: str | None = None  # of the last request that was answered
        self._ending: asyncio.Task[None] | None = None

    def read(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            for line in self._pipes.lines():
                if isinstance(line, Overlong):
                    self._pipes.send(line.answer(self._revision))
                elif not line.isspace():
                    self._parse(line)
                del line  # or a large one would stay in memory until the next
            self._loop.call_soon_threadsafe(self.end)

    def end(self) -> None:
        """Take no more, answer what was asked, then stop."""

        async def drain() -> None:
            while self._unanswered or self._server.workers.busy:
                if all(request.method == _LISTEN for request in self._unanswered.values()):
                    self._server.end_streams()  # each stream then answers its request
                await asyncio.sleep(0.005)
            self._inbox.close()

        self._ending = self._ending or asyncio.create_task(drain())

    def _parse(self, line: bytes) -> None:
        try:
            value = json.loads(line.decode().removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            why = "Parse error: send one JSON value a line, in UTF-8."
            self._pipes.send(error_message(None, PARSE_ERROR, why, self._revision))
        else:
            if self._ending or not self._fast_path.take(value):
                self._loop.call_soon_threadsafe(self._receive, value)

    def _receive(self, value: Any) -> None:
        if self._ending:
            return
        if isinstance(value, list) and value:
            batch = _Batch()
            for one in value:
                self._forward(one, batch)
            self._answer(None, batch)
        else:
            self._forward(value, None)

    def _forward(self, value: Any, batch: _Batch | None) -> None:
        request_id = value.get("id") if isinstance(value, dict) else None
        try:
            message = types.jsonrpc_message_adapter.validate_python(value, by_name=False)
            if isinstance(message, types.JSONRPCNotification) and "id" in value:
                raise ValueError
        except (ValueError, RecursionError):
            known = request_id if type(request_id) in (int, str) else None
            why = "Invalid request: this is not a JSON-RPC 2.0 message."
            refusal = error_message(known, INVALID_REQUEST, why, self._revision)
            return batch.answers.append(refusal) if batch else self._pipes.send(refusal)
        metadata = None
        if isinstance(message, types.JSONRPCRequest):
            if message.method == _LISTEN:  # it is answered only when it ends, which a batch cannot wait for
                batch = None
            if batch and message.id not in self._unanswered:
                batch.open += 1
            self._unanswered.setdefault(message.id, _OpenRequest(message.method, envelope_of(message.params), batch))
            metadata = ServerMessageMetadata(on_request_unanswered=partial(self._withdrawn, message.id))
        return self._inbox.send_nowait(SessionMessage(message, metadata))

    async def _withdrawn(self, request_id: object) -> None:
        if asked := self._unanswered.pop(request_id, None):
            self._answer(None, asked.batch)

    def _answer(self, message: dict[str, Any] | None, batch: _Batch | None) -> None:
        if batch is None:
            if message:
                self._pipes.send(message)
            return
        if message:
            batch.answers.append(message)
        batch.open -= 1
        if batch.answers and not batch.open:
            self._pipes.send(batch.answers)

    async def send(self, item: SessionMessage, /) -> None:
        message = item.message.model_dump(by_alias=True, exclude_unset=True)
        asked = None if "method" in message else self._unanswered.pop(message.get("id"), None)
        if asked and "result" in message:
            self._learn(asked, message["result"])
        self._answer(message, asked.batch if asked else None)

    def _learn(self, request: _OpenRequest, result: dict[str, Any]) -> None:
        """A request that the SDK has accepted shows which revision the client speaks."""
        if request.method == "initialize":
            self._handshake_revision = result["protocolVersion"]
            self._fast_path.precedent = None  # The SDK must answer a call before that path takes another.
        named = request.envelope.get(REVISION_KEY)
        self._revision = named if isinstance(named, str) else self._handshake_revision
        if request.method == "tools/call" and self._revision:
            self._fast_path.learn(request.envelope, self._revision, result)

    async def aclose(self) -> None:
        """The pipes stay open, since a read that took the fast path may have yet to answer."""


async def serve_stdio(server: FileServer, pipes: Pipes) -> None:
    server.on_own_transport = True
    transport = _Transport(server, pipes)
    loop = asyncio.get_running_loop()
    watchdog = threading.Thread(target=pipes.drop_output_once_unread, name="vfs-mcp stdout", daemon=True)

    def stop(*_: object) -> None:
        with suppress(RuntimeError):  # The watchdog runs already, or the loop has closed.
            loop.call_soon_threadsafe(transport.end)
            watchdog.start()

    # The loop's own signal handlers would never run while it is stuck in a write.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    threading.Thread(target=transport.read, name="vfs-mcp stdin", daemon=True).start()
    await server.run(transport.requests, transport, server.create_initialization_options())
