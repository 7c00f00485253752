"""The tools that one server offers, each with its merged metadata, and how often they may run."""

import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from ..errors import InvalidArgument, RateLimited
from ..fs.paths import show
from ..metadata import RATE_EXTRA, ToolMetadata
from ..root import Root
from ..settings import ServerSettings, unknown_name
from ..tools import BUILT_IN
from ..tools.kit.tool import Tool

_MINUTE = 60.0


@dataclass(frozen=True)
class Offer:
    """A tool as this server offers it. One that is not `listed` can still be called."""

    tool: Tool
    metadata: ToolMetadata
    per_minute: dict[str, int]  # the limits that a call counts against: its own, and that of a tool it stands in for
    listed: bool

    def wire_form(self, thread: str, schema: dict[str, Any]) -> dict[str, Any]:
        behavior, unset = self.metadata.behavior, None if self.metadata.classification else {"classification"}
        return {
            "name": self.tool.name,
            "title": self.tool.title,
            "description": self.tool.description.replace("{thread}", show(thread)),
            "inputSchema": schema,
            "annotations": {
                "title": self.tool.title,
                "readOnlyHint": behavior.read_only,
                "destructiveHint": behavior.destructive,
                "idempotentHint": behavior.idempotent,
                "openWorldHint": behavior.open_world,
            },
            "_meta": {"arcade": {"metadata": self.metadata.model_dump(mode="json", exclude=unset)}},
        }


def offers(root: Root, settings: ServerSettings) -> dict[str, Offer]:
    """A tool that is not here can be neither listed nor called."""
    tools = _all_tools(root, settings)
    for name in (*(settings.tools or ()), *settings.metadata.tools):
        if name not in tools:
            raise InvalidArgument(unknown_name("tool", name, tools))
    metadata = {name: _metadata(root, settings, tool) for name, tool in tools.items()}
    rates = {name: one.extras[RATE_EXTRA] for name, one in metadata.items() if RATE_EXTRA in one.extras}
    offered = {}
    for name, tool in tools.items():
        named = settings.tools is not None and name in settings.tools
        wanted = settings.tools is None or named or tool.stands_in_for in settings.tools
        possible = tool.needs(root) and (tool.behavior.read_only or root.fs.capabilities.writable)
        operations = set(metadata[name].behavior.operations)
        is_denied = operations & set(settings.deny_operation) or (settings.read_only and operations != {"read"})
        if wanted and possible and not is_denied:
            per_minute = {one: rates[one] for one in (name, tool.stands_in_for or name) if one in rates}
            offered[name] = Offer(tool, metadata[name], per_minute, listed=named or not tool.stands_in_for)
    if not offered:
        raise InvalidArgument("These options leave no tool here. Loosen --tools, --read-only or --deny-operation.")
    return offered


def _all_tools(root: Root, settings: ServerSettings) -> dict[str, Tool]:
    """An operator's command replaces the built-in tool of its name, along with any tool that stands in for that one."""
    commands: dict[str, Tool] = {}
    if settings.run:
        from ..commands.running.tool import NAME, run_tool

        commands[NAME] = run_tool(root, settings)
    if settings.commands:
        from ..commands.tool import command_tools

        commands |= {tool.name: tool for tool in command_tools(settings.commands, root)}
    return {tool.name: tool for tool in BUILT_IN if tool.stands_in_for not in commands} | commands


def _metadata(root: Root, settings: ServerSettings, tool: Tool) -> ToolMetadata:
    names = [tool.stands_in_for or tool.name, tool.name]
    try:
        of_stores = root.metadata_for(changing=not tool.behavior.read_only)
        return ToolMetadata.merge(names, tool.behavior, of_stores, settings.metadata)
    except ValidationError as error:
        why = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InvalidArgument(f"The metadata contradicts itself: {why}.") from None


class Rates:
    """Counts one user's calls in the last minute, in this process. Refused calls do not count."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._calls: defaultdict[str, deque[float]] = defaultdict(deque)
        self._clock, self._lock = clock, threading.Lock()

    def admit(self, per_minute: Mapping[str, int]) -> None:
        """Count one call against the limit of each of these tools."""
        with self._lock:
            now = self._clock()
            for name, most in per_minute.items():
                calls = self._calls[name]
                while calls and calls[0] <= now - _MINUTE:
                    calls.popleft()
                if len(calls) >= most:
                    wait = math.ceil(calls[0] + _MINUTE - now)
                    raise RateLimited(f"{name} may run {most} times a minute. Retry in {wait} s, and batch your items.")
            for name in per_minute:
                self._calls[name].append(now)
