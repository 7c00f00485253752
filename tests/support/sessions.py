"""The SDK's own client on a box's root, in either protocol era."""

import contextlib

import anyio
import mcp
from mcp import types
from mcp.client.subscriptions import ResourceUpdated

from vfs_mcp import create_server

ERAS = ["legacy", "auto"]
LIST_CHANGED = "list changed"
PATIENCE = 30  # seconds; only lost news should ever reach it


def connect(box, mode="auto", **options):
    return mcp.Client(create_server(box.root, **options), mode=mode)


async def refusal(request):
    """The JSON-RPC error that a request ends in."""
    try:
        result = await request
    except mcp.MCPError as error:
        return error.error
    raise AssertionError(f"not refused: {result}")


class News:
    """Each notification so far: a resource's URI, or LIST_CHANGED."""

    def __init__(self):
        self.heard = []

    async def until(self, item):
        """Wait for this item, and give all that came up to it."""
        with anyio.fail_after(PATIENCE):
            while item not in self.heard:
                await anyio.sleep(0.01)
        heard, self.heard = self.heard, []
        return heard

    async def take_notification(self, message):
        if isinstance(message, types.ResourceUpdatedNotification):
            self.heard.append(message.params.uri)
        elif isinstance(message, types.ResourceListChangedNotification):
            self.heard.append(LIST_CHANGED)

    async def take_stream(self, stream):
        async for event in stream:
            self.heard.append(event.uri if isinstance(event, ResourceUpdated) else LIST_CHANGED)


@contextlib.asynccontextmanager
async def subscribed(server, mode, uris, thread=False):
    """A client that subscribes in its era's way, and its `News`."""
    news = News()
    handler = news.take_notification if mode == "legacy" else None
    async with mcp.Client(server, mode=mode, message_handler=handler) as client:
        if mode == "legacy":
            for uri in uris:
                await subscribe(client, uri)
            if thread:
                await client.list_resources()
            yield client, news
        else:
            listening = client.listen(resource_subscriptions=uris, resources_list_changed=thread)
            async with listening as stream, anyio.create_task_group() as tasks:
                tasks.start_soon(news.take_stream, stream)
                yield client, news
                tasks.cancel_scope.cancel()


async def subscribe(client, uri):
    """`Client.subscribe_resource` warns that its era is over."""
    request = types.SubscribeRequest(params=types.SubscribeRequestParams(uri=uri))
    return await client.session.send_request(request, types.EmptyResult)


async def unsubscribe(client, uri):
    request = types.UnsubscribeRequest(params=types.UnsubscribeRequestParams(uri=uri))
    return await client.session.send_request(request, types.EmptyResult)
