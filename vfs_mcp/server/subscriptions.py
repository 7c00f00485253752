"""Carry the watcher's news to clients of both protocol eras."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from mcp import types
from mcp.server import ServerRequestContext
from mcp.server.subscriptions import ListenHandler, ResourceUpdated, ServerEvent

from ..errors import Unavailable, Unsupported, VfsError
from ..root import Root
from .resources import Resources
from .watching import Watcher
from .workers import Pool

Context = ServerRequestContext["Subscriptions", Any]
_PEER = "vfs_mcp.peer"


class _Peer:
    """A client of the handshake era, which the SDK's bus does not reach. News that it has yet to take is merged."""

    def __init__(self, watcher: Watcher, context: Context) -> None:
        self.uris: set[str] = set()
        self.lists = False
        self._watcher, self._session = watcher, context.session
        self._news: dict[ServerEvent, None] = {}
        self._sender: asyncio.Task[None] | None = None
        self._leave_bus = watcher.bus.subscribe(self._hear)

    def close(self) -> None:
        self._leave_bus()
        if self._sender:
            self._sender.cancel()
        while self.uris:
            self._watcher.release(self.uris.pop())
        if self.lists:
            self._watcher.release_thread()

    def _hear(self, event: ServerEvent) -> None:
        if not isinstance(event, ResourceUpdated) or event.uri in self.uris:
            self._news[event] = None
            if self._sender is None or self._sender.done():
                self._sender = asyncio.create_task(self._send())

    async def _send(self) -> None:
        while self._news:
            event = next(iter(self._news))
            del self._news[event]
            if isinstance(event, ResourceUpdated):
                await self._session.send_resource_updated(event.uri)
            else:
                await self._session.send_resource_list_changed()


class Subscriptions:
    """The server's lifespan state."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._listen = ListenHandler(watcher.bus)

    @classmethod
    @asynccontextmanager
    async def running(cls, root: Root, resources: Resources, pool: Pool) -> AsyncIterator["Subscriptions"]:
        watcher = Watcher(root, resources, pool)
        task = asyncio.create_task(watcher.run())
        root.changes.listeners.append(watcher.heard)
        try:
            yield cls(watcher)
        finally:
            root.changes.listeners.remove(watcher.heard)
            task.cancel()

    def end_streams(self) -> None:
        """Tell each listener that its stream ends on purpose."""
        self._listen.close()

    def peer(self, context: Context) -> _Peer:
        connection = context.session._connection  # the SDK gives handlers no public way to a connection's end
        if _PEER not in connection.state:
            connection.state[_PEER] = _Peer(self._watcher, context)
            connection.exit_stack.callback(connection.state[_PEER].close)
        peer: _Peer = connection.state[_PEER]
        return peer

    async def listed(self, context: Context) -> None:
        """Only a client that has listed the thread folder has a list that can go stale, so only then is it polled."""
        if context.session._connection.has_standalone_channel and not (peer := self.peer(context)).lists:
            await self._watcher.hold_thread()
            if peer.lists:
                self._watcher.release_thread()
            peer.lists = True

    async def subscribe(self, context: Context, uri: str) -> None:
        if not context.session._connection.has_standalone_channel:
            raise Unsupported(
                "With no session, news has no way to you. Use subscriptions/listen (2026-07-28), or poll."
            )
        await self._watcher.hold(uri)
        if uri in (uris := self.peer(context).uris):
            self._watcher.release(uri)
        uris.add(uri)

    def unsubscribe(self, context: Context, uri: str) -> None:
        if uri in (uris := self.peer(context).uris):
            uris.remove(uri)
            self._watcher.release(uri)

    async def listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        """The acknowledgement leaves out the URIs that the path rules or the limit refuse."""
        held = []
        async with AsyncExitStack() as stack:
            for uri in dict.fromkeys(params.notifications.resource_subscriptions or ()):
                try:
                    await self._watcher.hold(uri)
                except Unavailable:
                    raise
                except VfsError:
                    continue
                stack.callback(self._watcher.release, uri)
                held.append(uri)
            if params.notifications.resources_list_changed:
                await self._watcher.hold_thread()
                stack.callback(self._watcher.release_thread)
            granted = params.notifications.model_copy(update={"resource_subscriptions": held})
            return await self._listen(context, params.model_copy(update={"notifications": granted}))
