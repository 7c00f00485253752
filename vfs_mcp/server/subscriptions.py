"""Notice changes to subscribed files, and tell clients: at once for our own, and by a bounded poll for other programs'.

From revision 2026-07-28 a client opens a `subscriptions/listen` stream, which the SDK feeds. An older client calls
`resources/subscribe`, and is sent notifications on its session.
"""

import asyncio
import logging
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import anyio
from mcp import types
from mcp.server import ServerRequestContext
from mcp.server.subscriptions import (
    SUBSCRIPTION_ID_META_KEY,
    InMemorySubscriptionBus,
    ListenHandler,
    ResourcesListChanged,
    ResourceUpdated,
    ServerEvent,
)

from .. import limits
from ..errors import TooLarge, Unavailable, VfsError
from ..fs.paths import ancestors, is_within
from ..history.rows import Row
from .connections import connection_of, user_of
from .dispatch import Dispatcher
from .resources import Resources
from .workers import Pool

log = logging.getLogger(__name__)
THREAD_FOLDER = ResourcesListChanged()  # What is watched goes by the event that tells of its change.
Context = ServerRequestContext["Watcher", Any]
_STATE_KEY = "vfs_mcp.subscriber"


class Channel:
    """The news for one caller. Files are looked at through that caller's view, and no one else hears of them."""

    def __init__(self, caller: Dispatcher) -> None:
        self.resources = Resources(caller)
        self.bus = InMemorySubscriptionBus()
        self.listen = ListenHandler(self.bus)
        self.watches: dict[ServerEvent, _Watch] = {}


@dataclass(eq=False)
class _Watch:
    channel: Channel
    event: ServerEvent
    paths: tuple[str, ...] = ()  # where a file's URI leads, and how it is spelled
    version: Hashable = None
    holders: set[object] = field(default_factory=set)
    looked: float = 0  # The one that has waited longest is polled next.

    def begin(self) -> None:
        if isinstance(self.event, ResourceUpdated):
            place = self.channel.resources.locate(self.event.uri)
            self.paths, self.version = (place.path, place.spelled), self.channel.resources.version(self.event.uri)
        else:
            self.version = self.version_now()

    def version_now(self) -> Hashable:
        """A store that is down changes nothing."""
        with suppress(OSError):
            if isinstance(self.event, ResourceUpdated):
                return self.channel.resources.version(self.event.uri)
            return self.channel.resources.thread_version()
        return self.version


class Watcher:
    """All but `on_commit` runs on the event loop. With no subscriber, it never touches the store.

    One watcher serves all callers, so that more users take turns and do not make more requests to the store.
    """

    def __init__(self, owner: Dispatcher, pool: Pool) -> None:
        self.channels: WeakValueDictionary[Dispatcher, Channel] = WeakValueDictionary()
        self._owner, self._pool = owner, pool
        self._loop = asyncio.get_running_loop()
        self._watches: set[_Watch] = set()
        self._touched: set[str] = set()
        self._wake = asyncio.Event()

    def channel(self, caller: Dispatcher) -> Channel:
        """It lasts for as long as a session or a stream holds it."""
        return self.channels.get(caller) or self.channels.setdefault(caller, Channel(caller))

    async def hold(self, holder: object, channel: Channel, event: ServerEvent) -> None:
        """To hold it twice counts once."""
        if event not in channel.watches:
            watch = _Watch(channel, event, looked=self._loop.time())
            _check_room(channel, event)
            await self._pool.run(watch.begin)
            _check_room(channel, event)  # others may have come meanwhile
            self._watches.add(channel.watches.setdefault(event, watch))
        channel.watches[event].holders.add(holder)

    def release(self, holder: object, channel: Channel, event: ServerEvent | None = None) -> None:
        """With no event, it releases all that the holder has."""
        for watch in filter(None, [channel.watches.get(event)] if event else list(channel.watches.values())):
            watch.holders.discard(holder)
            if not watch.holders:
                self._watches.remove(channel.watches.pop(watch.event))

    def on_commit(self, rows: list[Row]) -> None:
        """The listener for `commit`."""
        thread = self._owner.thread  # Each user's lies in it.
        if touched := {path for row in rows for path in row.paths if self._watches or is_within(path, thread)}:
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._note, touched)

    async def run(self) -> None:
        due = self._loop.time() + limits.WATCH_SECONDS
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(due):
                    await self._wake.wait()
            self._wake.clear()
            touched, self._touched = self._touched, set()
            poll_is_due = self._loop.time() >= due
            try:
                if touched:
                    await self._announce_own_changes(touched)
                if poll_is_due:
                    await self._poll()
            except Exception:  # one failed check must not silence every subscription for good
                log.exception("A look at the subscribed files failed")
            if poll_is_due:
                due = self._loop.time() + limits.WATCH_SECONDS

    def _note(self, touched: set[str]) -> None:
        self._touched |= touched
        self._wake.set()

    async def _announce_own_changes(self, touched: set[str]) -> None:
        news = [(watch.channel, watch.event) for watch in self._watches if touched.intersection(watch.paths)]
        folders = {folder for path in touched for folder in (path, *ancestors(path), "")}
        for channel in self.channels.values():
            if channel.resources.thread in folders and channel.resources.has_thread_folder:
                news.append((channel, THREAD_FOLDER))
        # Otherwise the poll would report them again.
        await self._refresh([channel.watches[event] for channel, event in news if event in channel.watches])
        for channel, event in news:
            await channel.bus.publish(event)

    async def _poll(self) -> None:
        most = limits.WATCH_REMOTE_FILES if self._owner.fs.backend.metadata.open_world else limits.SUBSCRIPTIONS
        waiting = sorted(self._watches, key=lambda watch: watch.looked)
        files = [watch for watch in waiting if watch.paths][:most]
        folders = [watch for watch in waiting if not watch.paths][: min(most, limits.WATCH_THREAD_FOLDERS)]
        for watch in await self._refresh(files + folders):
            await watch.channel.bus.publish(watch.event)

    async def _refresh(self, watches: list[_Watch]) -> list[_Watch]:
        """Look again, and give those that changed."""
        if not watches:
            return []
        files, folders = [one for one in watches if one.paths], [one for one in watches if not one.paths]
        look, watches = _Watch.version_now, files + folders
        # A walk may use the store's threads itself, so it must not run on one.
        versions = await self._pool.run(lambda: [*self._owner.fs.each(look, files), *map(look, folders)])
        changed = [watch for watch, version in zip(watches, versions, strict=True) if version != watch.version]
        for watch, version in zip(watches, versions, strict=True):
            watch.version, watch.looked = version, self._loop.time()
        return changed


def _check_room(channel: Channel, event: ServerEvent) -> None:
    files = len(channel.watches) - (THREAD_FOLDER in channel.watches)
    if event != THREAD_FOLDER and event not in channel.watches and files >= limits.SUBSCRIPTIONS:
        raise TooLarge(f"This server watches {limits.SUBSCRIPTIONS:,} files at the most. Unsubscribe from some.")


class Subscriber:
    """An older client, which the SDK's bus does not reach. An event that is waiting already is sent only once."""

    def __init__(self, context: Context, caller: Dispatcher) -> None:
        self._watcher, self._session = context.lifespan_context, context.session
        self._join(caller)

    async def hold(self, event: ServerEvent) -> None:
        await self._watcher.hold(self, self._channel, event)

    def release(self, event: ServerEvent) -> None:
        self._watcher.release(self, self._channel, event)

    async def follow_grants(self, caller: Dispatcher) -> None:
        """A session's new token may grant other folders. Its subscriptions are then made again under those."""
        if self._channel is not self._watcher.channel(caller):
            events = list(filter(self._holds, self._channel.watches))
            self.close()
            self._join(caller)
            for event in events:
                with suppress(VfsError):
                    await self.hold(event)

    def close(self) -> None:
        self._leave_bus()
        self._watcher.release(self, self._channel)
        if self._sender:
            self._sender.cancel()

    def _join(self, caller: Dispatcher) -> None:
        self._waiting: dict[ServerEvent, None] = {}
        self._sender: asyncio.Task[None] | None = None
        self._channel = self._watcher.channel(caller)
        self._leave_bus = self._channel.bus.subscribe(self._on_event)

    def _holds(self, event: ServerEvent) -> bool:
        return event in self._channel.watches and self in self._channel.watches[event].holders

    def _on_event(self, event: ServerEvent) -> None:
        if event == THREAD_FOLDER or self._holds(event):
            self._waiting[event] = None
            if self._sender is None or self._sender.done():
                self._sender = asyncio.create_task(self._send())

    async def _send(self) -> None:
        while self._waiting:
            event = next(iter(self._waiting))
            del self._waiting[event]
            if isinstance(event, ResourceUpdated):
                await self._session.send_resource_updated(event.uri)
            else:
                await self._session.send_resource_list_changed()


def subscriber(context: Context, caller: Dispatcher) -> Subscriber | None:
    """None if the client has no session on which notifications could reach it.

    From the first call on, the client hears when our own changes alter the list of resources.
    """
    connection = connection_of(context)
    if connection is None or not connection.has_standalone_channel:
        return None
    if _STATE_KEY not in connection.state:
        connection.state[_STATE_KEY] = Subscriber(context, caller)
        connection.exit_stack.callback(connection.state[_STATE_KEY].close)
    found: Subscriber = connection.state[_STATE_KEY]
    return found


async def follow_grants(context: Context, caller: Dispatcher) -> None:
    if (connection := connection_of(context)) and _STATE_KEY in connection.state:
        await connection.state[_STATE_KEY].follow_grants(caller)


async def listen(
    context: Context, caller: Dispatcher, params: types.SubscriptionsListenRequestParams
) -> types.SubscriptionsListenResult:
    """The acknowledgement leaves out the URIs that the rules or the limit refuse. It ends with the user's token."""
    watcher, user, stream, held = context.lifespan_context, user_of(context), object(), []
    channel = watcher.channel(caller)
    try:
        for uri in dict.fromkeys(params.notifications.resource_subscriptions or ()):
            try:
                await watcher.hold(stream, channel, ResourceUpdated(uri))
                held.append(uri)
            except VfsError as error:
                if isinstance(error, Unavailable):
                    raise
        if params.notifications.resources_list_changed:
            await watcher.hold(stream, channel, THREAD_FOLDER)
        granted = params.notifications.model_copy(update={"resource_subscriptions": held})
        with anyio.move_on_after(user.seconds_left if user else None):
            return await channel.listen(context, params.model_copy(update={"notifications": granted}))
    finally:
        watcher.release(stream, channel)
    return types.SubscriptionsListenResult(_meta={SUBSCRIPTION_ID_META_KEY: context.request_id})
