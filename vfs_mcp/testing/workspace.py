"""A memory root with a server and a connected client, for tests that are not async."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, types
from mcp.server import Server

from ..errors import InvalidArgument
from ..root import Root, open_root
from ..server.app import create_server
from ..settings import RootSettings, ServerSettings, unknown_name


class BlockingClient:
    """A connected `mcp.Client`, without `await`."""

    def __init__(self, portal: BlockingPortal, client: Client) -> None:
        self._portal, self._client = portal, client

    def list_tools(self) -> types.ListToolsResult:
        return self._portal.call(self._client.list_tools)

    def call_tool(self, name: str, arguments: dict[str, Any] | None = None) -> types.CallToolResult:
        return self._portal.call(lambda: self._client.call_tool(name, arguments))

    def list_resources(self) -> types.ListResourcesResult:
        return self._portal.call(self._client.list_resources)

    def read_resource(self, uri: str) -> types.ReadResourceResult:
        return self._portal.call(self._client.read_resource, uri)


@dataclass(frozen=True)
class Workspace:
    """An async test opens its own client, on its own loop: `async with mcp.Client(workspace.server) as client`."""

    root: Root
    server: Server[Any]
    client: BlockingClient


@contextmanager
def connected(server: Server[Any]) -> Iterator[BlockingClient]:
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:
        yield BlockingClient(portal, client)


@contextmanager
def open_workspace(files: Mapping[str, str | bytes], options: Mapping[str, Any]) -> Iterator[Workspace]:
    known = RootSettings.model_fields | ServerSettings.model_fields
    if unknown := [name for name in options if name not in known]:
        raise InvalidArgument(unknown_name("option", unknown[0], known))
    for_root = {name: value for name, value in options.items() if name in RootSettings.model_fields}
    with open_root("memory://", files=files, **for_root) as root:
        server = create_server(root, **{name: value for name, value in options.items() if name not in for_root})
        with connected(server) as client:
            yield Workspace(root, server, client)
