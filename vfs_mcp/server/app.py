"""`create_server`: the SDK's low-level server, wired to a root."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from mcp import MCPError, types
from mcp.server import NotificationOptions, Server
from mcp.server.context import CallNext, HandlerResult
from mcp.server.models import InitializationOptions
from mcp.server.subscriptions import ResourceUpdated
from opentelemetry import trace

from ..content.encoding import displayed
from ..errors import InvalidArgument, NotFound, Unavailable, Unsupported
from ..fs.faults import translate
from ..progress import CallProgress
from ..root import Root
from ..settings import RootSettings, ServerSettings, validated
from ..tools.kit.reply import Reply
from ..version import VERSION
from . import subscriptions
from .connections import author_of, user_of
from .dispatch import Dispatcher, outcome_of, wire_form
from .instructions import instructions
from .resources import TEMPLATE, Resources
from .subscriptions import THREAD_FOLDER, Context, Watcher, subscriber
from .workers import Workers

STATELESS_SINCE = "2026-07-28"
_RESOURCE_NOT_FOUND = -32002  # before STATELESS_SINCE; later revisions use INVALID_PARAMS


def create_server(root: Root, **options: Any) -> Server[Any]:
    """An MCP server on an open root, for asyncio. Closing the root is the caller's job.

    The options are `read_only`, `deny_operation`, `tools`, `max_output`, `no_links`, `download_links`,
    `audit_log`, `thread_dir`, `commands` and `metadata`, as in the config file.
    """
    if not isinstance(root, Root):
        raise InvalidArgument("create_server takes an open root. Pass it open_root(...).")
    if misplaced := options.keys() & RootSettings.model_fields.keys():
        raise InvalidArgument(f"Pass {', '.join(sorted(misplaced))} to open_root, not to create_server.")
    return FileServer(Dispatcher(root, validated(ServerSettings, options, "option")))


class FileServer(Server[Watcher]):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher, self.workers = dispatcher, Workers()
        self.has_users = False  # Then each request must carry one, and none is served with the owner's rights.
        self.keeps_sessions = True
        self.on_own_transport = False  # True under serve_stdio and serve_http
        self.calls = 0  # tool calls in flight
        self._live: set[Watcher] = set()
        super().__init__(
            "vfs-mcp",
            version=VERSION,
            instructions=instructions(dispatcher),
            lifespan=lambda _: self._running(),
            get_tool_input_schema=lambda name: dispatcher.schema(name) if name in dispatcher.offers else None,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_templates,
            on_read_resource=self._read_resource,
            on_subscribe_resource=self._subscribe,
            on_unsubscribe_resource=self._unsubscribe,
            on_subscriptions_listen=lambda context, params: subscriptions.listen(
                context, self._caller(context), params
            ),
            on_completion=self._complete,
        )
        self.add_notification_handler("notifications/initialized", types.NotificationParams, self._initialized)
        self.middleware.append(self._around)

    def create_initialization_options(
        self, notification_options: NotificationOptions | None = None, *args: Any, **kwargs: Any
    ) -> InitializationOptions:
        options = notification_options or NotificationOptions(resources_changed=True)
        result = super().create_initialization_options(options, *args, **kwargs)
        if not self.keeps_sessions:  # with no session, only subscriptions/listen can carry notifications
            result.capabilities.resources = types.ResourcesCapability(subscribe=False, list_changed=False)
        return result

    def end_streams(self) -> None:
        """Tell each listener that its stream ends on purpose."""
        for channel in [channel for watcher in self._live for channel in watcher.channels.values()]:
            channel.listen.close()

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[Watcher]:
        watcher, listeners = Watcher(self.dispatcher, self.workers.readers), self.dispatcher.root.changes.listeners
        task = asyncio.create_task(watcher.run())
        listeners.append(watcher.on_commit)
        self._live.add(watcher)
        try:
            yield watcher
        finally:
            self._live.remove(watcher)
            listeners.remove(watcher.on_commit)
            task.cancel()

    def _caller(self, context: Context) -> Dispatcher:
        if user := user_of(context):
            return user.dispatcher
        if self.has_users:
            raise MCPError(types.INTERNAL_ERROR, "This request has no signed-in user.")
        return self.dispatcher

    async def _around(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """Every request passes here. Our errors become the protocol's."""
        caller = self._caller(ctx)
        if caller.user:
            trace.get_current_span().set_attribute("enduser.id", caller.user)
            await subscriptions.follow_grants(ctx, caller)
        try:
            result = await call_next(ctx)
        except OSError as raised:
            error = translate(raised, "")
            code = types.INTERNAL_ERROR if isinstance(error, Unavailable) else types.INVALID_PARAMS
            if isinstance(error, NotFound) and ctx.protocol_version < STATELESS_SINCE:
                code = _RESOURCE_NOT_FOUND
            raise MCPError(code, displayed(str(error)), {"code": error.code}) from None
        # The SDK answers the handshake and discovery itself, so a user's instructions are put in afterwards.
        if caller.user and ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
            return result | {"instructions": instructions(caller)}
        return result

    async def _initialized(self, context: Context, params: object) -> None:
        subscriber(context, self._caller(context))

    async def _list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate({"tools": self._caller(context).listing})

    async def _call_tool(self, context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        caller = self._caller(context)
        offer, loop = caller.offer(params.name), asyncio.get_running_loop()

        def report(done: int) -> None:
            # Waiting keeps reports in order and ahead of the result.
            with suppress(Exception):
                asyncio.run_coroutine_threadsafe(context.session.report_progress(done), loop).result(1)

        # The SDK's in-process client keeps its token out of `_meta`. The SDK drops reports that nobody asked for.
        may_want_progress = "progress_token" in (context.meta or {}) or not self.on_own_transport
        progress = CallProgress(report if may_want_progress else None)
        arguments, author = params.arguments or {}, author_of(context)
        work = partial(caller.call, offer, arguments, progress, context.protocol_version, author)
        self.calls += 1
        reply = None
        try:
            reply = await self.workers.run(offer, (author, caller.user), work)
        finally:
            self.calls -= 1
            progress.cancelled = True
            _note_in_span(reply)
        return types.CallToolResult.model_validate(wire_form(reply))

    async def _list_resources(
        self, context: Context, params: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        caller, cursor = self._caller(context), params.cursor if params else None
        if context.protocol_version < STATELESS_SINCE and (client := subscriber(context, caller)):
            await client.hold(THREAD_FOLDER)  # Only now has it a list that can go stale, so only now is that polled.
        page = await self.workers.readers.run(partial(Resources(caller).page, cursor))
        return types.ListResourcesResult.model_validate(page)

    async def _list_templates(self, context: Context, params: object) -> types.ListResourceTemplatesResult:
        template = types.ResourceTemplate(uri_template=TEMPLATE, name="file", description="Any file in the root")
        return types.ListResourceTemplatesResult(resource_templates=[template])

    async def _read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        read = partial(Resources(self._caller(context)).read, params.uri, author_of(context))
        return types.ReadResourceResult.model_validate({"contents": [await self.workers.readers.run(read)]})

    async def _subscribe(self, context: Context, params: types.SubscribeRequestParams) -> types.EmptyResult:
        if not (client := subscriber(context, self._caller(context))):
            raise Unsupported(
                "With no session, news has no way to you. Use subscriptions/listen (2026-07-28), or poll."
            )
        await client.hold(ResourceUpdated(params.uri))
        return types.EmptyResult()

    async def _unsubscribe(self, context: Context, params: types.UnsubscribeRequestParams) -> types.EmptyResult:
        if client := subscriber(context, self._caller(context)):
            client.release(ResourceUpdated(params.uri))
        return types.EmptyResult()

    async def _complete(self, context: Context, params: types.CompleteRequestParams) -> types.CompleteResult:
        completion: dict[str, Any] = {"values": []}
        if isinstance(params.ref, types.ResourceTemplateReference) and params.argument.name == "path":
            resources = Resources(self._caller(context))
            completion = await self.workers.readers.run(partial(resources.complete, params.argument.value))
        return types.CompleteResult.model_validate({"completion": completion})


def _note_in_span(reply: Reply | None) -> None:
    """The SDK opens a span for each request. It gets no path or content. A call that was cancelled has no reply."""
    span = trace.get_current_span()
    span.set_attribute("vfs_mcp.outcome", outcome_of(reply))
    if reply and reply.codes:
        span.set_attribute("vfs_mcp.codes", sorted(set(reply.codes)))
    if reply and "change_id" in reply.notes:
        span.set_attribute("vfs_mcp.change_id", reply.notes["change_id"])
