"""Notice changes to subscribed files: at once for our own, and by a bounded poll for other programs'."""

import asyncio
import logging
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from itertools import islice

from mcp.server.subscriptions import InMemorySubscriptionBus, ResourcesListChanged, ResourceUpdated

from .. import limits
from ..errors import TooLarge
from ..fs.paths import is_within
from ..history.records import Step
from ..root import Root
from .resources import Resources
from .threads import run_in
from .workers import Pool

log = logging.getLogger(__name__)


class Watcher:
    """All but `heard` runs on the event loop. With no subscriber, it never touches the store."""

    def __init__(self, root: Root, resources: Resources, pool: Pool) -> None:
        self.bus = InMemorySubscriptionBus()
        self._root, self._resources, self._pool = root, resources, pool
        self._loop = asyncio.get_running_loop()
        self._holders: Counter[str] = Counter()
        self._seen: dict[str, tuple[tuple[str, str], Hashable]] = {}  # paths and version by URI; next to poll first
        self._thread_holders = 0
        self._thread_seen: Hashable = None
        self._touched: set[str] = set()
        self._wake = asyncio.Event()
        self._each_turn = limits.WATCH_REMOTE_FILES if root.fs.backend.metadata.open_world else limits.SUBSCRIPTIONS

    async def hold(self, uri: str) -> None:
        if uri not in self._seen:
            self._check_room(uri)
            first = await run_in(self._pool, lambda: (self._resources.locate(uri)[:2], self._resources.version(uri)))
            self._check_room(uri)  # others may have come meanwhile
            self._seen.setdefault(uri, first)
        self._holders[uri] += 1

    def release(self, uri: str) -> None:
        self._holders[uri] -= 1
        if self._holders[uri] <= 0:
            del self._holders[uri]
            self._seen.pop(uri, None)

    async def hold_thread(self) -> None:
        if not self._thread_holders:
            with suppress(OSError):
                self._thread_seen = await run_in(self._pool, self._resources.thread_version)
        self._thread_holders += 1

    def release_thread(self) -> None:
        self._thread_holders -= 1

    def heard(self, steps: list[Step]) -> None:
        """The listener for `commit`."""
        thread = self._resources.thread
        touched = {path for step in steps for path in step.paths if self._seen or is_within(path, thread)}
        if touched:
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
            polls = self._loop.time() >= due
            try:
                await self._tell(touched)
                if polls:
                    await self._poll()
            except Exception:  # one bad look must not silence every subscription for good
                log.exception("A look at the subscribed files failed")
            if polls:
                due = self._loop.time() + limits.WATCH_SECONDS

    def _check_room(self, uri: str) -> None:
        if uri not in self._seen and len(self._seen) >= limits.SUBSCRIPTIONS:
            raise TooLarge(f"This server watches {limits.SUBSCRIPTIONS:,} files at the most. Unsubscribe from some.")

    def _note(self, touched: set[str]) -> None:
        self._touched |= touched
        self._wake.set()

    async def _tell(self, touched: set[str]) -> None:
        uris = [uri for uri, (names, _) in self._seen.items() if touched.intersection(names)] if touched else []
        await self._refresh(uris)  # so that the poll does not report it again
        for uri in uris:
            await self.bus.publish(ResourceUpdated(uri))
        if any(is_within(path, self._resources.thread) for path in touched):
            await self._refresh_thread()
            await self.bus.publish(ResourcesListChanged())

    async def _poll(self) -> None:
        for uri in await self._refresh(list(islice(self._seen, self._each_turn))):
            await self.bus.publish(ResourceUpdated(uri))
        if await self._refresh_thread():
            await self.bus.publish(ResourcesListChanged())

    async def _refresh(self, uris: list[str]) -> list[str]:
        """Look again, and give those that changed. A store that is down changes nothing."""

        def look(uri: str) -> dict[str, Hashable]:
            try:
                return {uri: self._resources.version(uri)}
            except OSError:
                return {}

        found = await run_in(self._pool, lambda: list(self._root.fs.each(look, uris))) if uris else []
        changed = []
        for uri, now in zip(uris, found, strict=True):
            if uri in self._seen:
                names, before = self._seen.pop(uri)
                self._seen[uri] = names, now.get(uri, before)
                changed += [uri] * (now.get(uri, before) != before)
        return changed

    async def _refresh_thread(self) -> bool:
        before = self._thread_seen
        if self._thread_holders:
            with suppress(OSError):
                self._thread_seen = await run_in(self._pool, self._resources.thread_version)
        return self._thread_seen != before
