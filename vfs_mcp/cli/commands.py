"""The commands that serve a client or stand in for one: serve, `call` and `run`."""

import gc
import json
import logging
import os
import select
import shlex
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module

from pydantic import BaseModel

from .. import limits
from ..content.encoding import decoded
from ..errors import InvalidArgument, VfsError
from ..progress import CallProgress
from ..server.dispatch import Dispatcher
from .flags import FINDS_ROOT, Flags
from .setup import Setup
from .terminal import escaped, in_owners_words, progress, say

log = logging.getLogger(__name__)
ANY_REVISION = "9999"  # later than every protocol revision, so that no kind of block is withheld
_NOTES = {"kept_folders": "kept the folder", "merged": "merged with a later edit", "unreadable": "could not copy"}
WHOLE_REPLIES = {"max_output": limits.REQUEST_BYTES}  # These are flags for a command whose reply no model reads.


def serve(flags: Flags) -> int:
    setup = Setup(flags)
    setup.require_users_for_draft(setup.transport.transport == "http")
    pipes = None
    if setup.transport.transport == "stdio":
        from ..server.framing import Pipes

        by_hand = os.isatty(0)
        pipes = Pipes()  # take stdout before a store's driver can print to it
    with setup.opened() as root:
        dispatcher = Dispatcher(root, setup.server)

        if pipes:
            page = cache(lambda: import_module("vfs_mcp.review.serving").ReviewServer(root))  # Start-up is spared it.
            dispatcher.open_review = lambda name: page().open_browser(name)
            _import_protocol_types()
        import asyncio

        from ..server.app import FileServer
        from ..server.stdio import serve_stdio

        server = FileServer(dispatcher)
        gc.freeze()
        gc.set_threshold(50_000)  # a walk makes many objects and no cycles
        gc.enable()
        if pipes is None:
            from ..server.http import serve_http

            token = os.environ.get("VFS_MCP_TOKEN", "").strip()
            asyncio.run(serve_http(server, setup.transport, token, setup.users))
            return 0
        if setup.users:
            log.warning("[auth] and [[access]] apply only with --transport http. This client has the owner's rights.")
        if by_hand:
            log.info(
                "Serving %s, and waiting for an MCP client's messages on stdin. A client starts this command itself: "
                "`vfs-mcp config CLIENT` prints its entry. To try a tool here: vfs-mcp call list_files. Ctrl-C stops.",
                root.fs.backend.title,
            )
        asyncio.run(serve_stdio(server, pipes))
    return 0


def _import_protocol_types() -> None:
    """Import the SDK's hundreds of models so that each is built at its first use, which saves a tenth of start-up.

    A conversation uses few of them. They inherit the setting as they are defined, so no other model is affected.
    """
    BaseModel.model_config["defer_build"] = True
    try:
        import_module("mcp.types")
    finally:
        del BaseModel.model_config["defer_build"]


def call(flags: Flags) -> int:
    text = flags.get("arguments", "{}")
    if text == "-":
        text = decoded(sys.stdin.buffer.read())
    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"The arguments are not valid JSON: {error}. Put them in single quotes.") from None
    if not isinstance(arguments, dict):
        raise InvalidArgument("""The arguments must be a JSON object, such as '{"paths": ["a.txt"]}'.""")
    setup = Setup(flags)
    with setup.opened() as root:
        dispatcher = Dispatcher(root, setup.server)
        waiting = CallProgress(echo=lambda output: None)  # A job would end with this process.
        reply = dispatcher.call(dispatcher.offer(flags["tool"]), arguments, waiting, ANY_REVISION)
    say([reply.text.removesuffix("\n")])
    if reply.notes:
        print(reply.notes_text, file=sys.stderr)
    return int(reply.is_error)


def run(flags: Flags) -> int:
    if not (words := flags["words"]):
        raise InvalidArgument("Name the command after --, as in: vfs-mcp run . -- make test")
    if _has_input():
        raise InvalidArgument("A command cannot read what is piped to vfs-mcp. Put it in a file, or add </dev/null.")
    setup = Setup(flags | WHOLE_REPLIES | {"run": True} | (FINDS_ROOT if "draft" in flags else {}))
    if setup.is_above:  # Run here, the command would begin a draft of its own, and see none of the agent's work.
        raise InvalidArgument("A command runs at the top of its root. Name that root, or '.' for this folder alone.")
    command = words[0] if len(words) == 1 else shlex.join(words)
    arguments = {"command": command, "timeout": flags.get("timeout", int(limits.COMMAND_MAX_SECONDS))}
    with setup.opened() as root, progress("Running", _echo) as watched:
        dispatcher = Dispatcher(root, setup.server)
        reply = dispatcher.call(dispatcher.offer("run_command"), arguments | {"only": flags.get("only")}, watched, "")
    answer, notes = json.loads(reply.text), reply.notes
    if reply.is_error:
        error = answer["error"].replace("'only'", "--only").replace("'timeout'", "--timeout")
        raise VfsError(f"{answer['code']}: {error}")
    left_out = notes.get("left_out", {})
    lists = {"changed": answer.get("changed", []), "refused": left_out.get("refused", [])}
    for label, paths in (lists | {label: notes.get(name, []) for name, label in _NOTES.items()}).items():
        for path in paths:
            log.info("%s: %s", label, escaped(path))
    change = f", as change {notes['change_id']}" if "change_id" in notes else ""
    aside = f"; {left_out['ignored']:,} ignored stayed in the copy" if "ignored" in left_out else ""
    secrets = f"; {notes['skipped']['secrets']:,} secret(s) left out" if "skipped" in notes else ""
    hint = in_owners_words(notes.get("hint", ""))
    log.info(escaped(f"{answer['total_changed']:,} path(s) changed{change}{aside}{secrets}. {hint}".rstrip()))
    return int(answer["exit_code"])


def _has_input() -> bool:
    """The sandbox's stdin is empty, so a command such as `cat >file` would succeed and lose the input."""
    if sys.platform == "win32" or sys.stdin is None or sys.stdin.isatty():
        return False
    return bool(select.select([sys.stdin], [], [], 0)[0] and sys.stdin.buffer.read(1))


def _echo(chunk: bytes) -> None:
    with suppress(BrokenPipeError):  # The command goes on if its reader, such as `head`, has had enough.
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
