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
from typing import Any, NamedTuple, Self

import anyio
from mcp import types
from mcp.shared.message import ServerMessageMetadata, SessionMessage

from .app import FileServer
from .framing import INVALID_REQUEST, PARSE_ERROR, Overlong, Pipes, error_message
from .lane import Lane, envelope_of


class _Batch:
    """Answers that must go out as one array."""

    def __init__(self) -> None:
        self.answers: list[Any] = []
        self.open = 1  # until all of it has been read


class _Asked(NamedTuple):
    """A request that the SDK has yet to answer."""

    method: str
    envelope: dict[str, Any]
    batch: _Batch | None


class _Transport:
    """A thread reads and parses; the rest runs on the event loop. This is also the SDK's write stream."""

    def __init__(self, server: FileServer, pipes: Pipes) -> None:
        self._server, self._pipes = server, pipes
        self._loop = asyncio.get_running_loop()
        self._inbox, self.requests = anyio.create_memory_object_stream[SessionMessage | Exception](math.inf)
        self._lane = Lane(server.dispatcher, server.workers.readers, pipes)
        self._unanswered: dict[object, _Asked] = {}
        self._ending: asyncio.Task[None] | None = None

    def read(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            for line in self._pipes.lines():
                if isinstance(line, Overlong):
                    self._pipes.send(line.answer())
                elif line and not line.isspace():
                    self._parse(line)
                del line
            self._loop.call_soon_threadsafe(self.end)

    def end(self) -> None:
        """Take no more, answer what was asked, then stop."""

        async def drain() -> None:
            while self._unanswered or self._server.workers.busy:
                await asyncio.sleep(0.005)
            self._inbox.close()

        self._ending = self._ending or asyncio.create_task(drain())

    def _parse(self, line: bytes) -> None:
        try:
            value = json.loads(line.decode().removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            self._pipes.send(error_message(None, PARSE_ERROR, "Parse error: send one JSON value a line, in UTF-8."))
        else:
            if self._ending or not self._lane.take(value):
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
            refusal = error_message(known, INVALID_REQUEST, "Invalid request: this is not a JSON-RPC 2.0 message.")
            return batch.answers.append(refusal) if batch else self._pipes.send(refusal)
        metadata = None
        if isinstance(message, types.JSONRPCRequest) and message.method != "subscriptions/listen":
            if batch and message.id not in self._unanswered:
                batch.open += 1
            self._unanswered.setdefault(message.id, _Asked(message.method, envelope_of(message.params), batch))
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
        batch.answers += [message] if message else []
        batch.open -= 1
        if batch.answers and not batch.open:
            self._pipes.send(batch.answers)

    async def send(self, item: SessionMessage, /) -> None:
        message = item.message.model_dump(by_alias=True, exclude_unset=True)
        asked = None if "method" in message else self._unanswered.pop(message.get("id"), None)
        if asked and "result" in message:
            self._lane.learn(asked.method, asked.envelope, message["result"])
        self._answer(message, asked.batch if asked else None)

    async def aclose(self) -> None:
        pass

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        pass


async def serve_stdio(server: FileServer, pipes: Pipes) -> None:
    transport = _Transport(server, pipes)
    for number in (signal.SIGTERM, signal.SIGINT):
        with suppress(NotImplementedError):  # Windows
            asyncio.get_running_loop().add_signal_handler(number, transport.end)
    threading.Thread(target=transport.read, name="vfs-mcp stdin", daemon=True).start()
    await server.run(transport.requests, transport, server.create_initialization_options())
