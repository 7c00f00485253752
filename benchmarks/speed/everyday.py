"""Reads, listings, edits and start-up."""

import itertools
import json
import shutil
import sys

from support.wire import server_env

from ..rig import UNBOUNDED, Server, django
from .table import interleaved, timed

REFERENCE = "reference server"
EMPTY_SERVER = """
import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server

async def main():
    server = Server("empty")
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

anyio.run(main)
"""


def reads(table, home):
    tree = django()
    small = [path for path in sorted(tree.glob("django/**/*.py")) if 1000 < path.stat().st_size < 4000][:100]
    names, hosts = [str(path.relative_to(tree)) for path in small], list(map(str, small))
    with Server.ours(tree, *UNBOUNDED, home=home) as ours, Server.reference(tree, home) as peer:
        texts = [item["content"] for item in ours.call("read_content", paths=names).data]
        assert texts == [peer.call("read_text_file", path=host).text for host in hosts]
        together = peer.call("read_multiple_files", paths=hosts).text
        assert all(text in together for text in texts)
        one = timed(ours, "read_content", paths=names[:1]), timed(peer, "read_text_file", path=hosts[0])
        mine, theirs = interleaved(2000, *one)
        table.row("Read one small file", mine, REFERENCE, theirs, 1.0)
        many = timed(ours, "read_content", paths=names), timed(peer, "read_multiple_files", paths=hosts)
        mine, theirs = interleaved(100, *many)
        table.row("Read 100 files in one call", mine, REFERENCE, theirs, 1.0)


def listing(table, home):
    tree = django()

    def flat(nodes, prefix=""):
        for node in nodes:
            name = prefix + node["name"] + "/" * (node["type"] == "directory")
            yield from [name, *flat(node.get("children", []), name)]

    def our_first():
        with Server.ours(tree, *UNBOUNDED, home=home) as fresh:
            return timed(fresh, "list_files", recursive=True)()

    def their_first():
        with Server.reference(tree, home) as fresh:
            return timed(fresh, "directory_tree", path=str(tree))()

    with Server.ours(tree, *UNBOUNDED, home=home) as ours, Server.reference(tree, home) as peer:
        expected = sorted(flat(json.loads(peer.call("directory_tree", path=str(tree)).text)))
        assert ours.call("list_files", recursive=True).data == expected
        again, theirs = timed(ours, "list_files", recursive=True), timed(peer, "directory_tree", path=str(tree))
        first, theirs_first, again, theirs = interleaved(9, our_first, their_first, again, theirs)
        table.row("List the whole tree, first time", first, REFERENCE, theirs_first, 0.25)
        table.row("List the whole tree, again", again, REFERENCE, theirs, 0.25)


def start(table, home):
    def ours():
        with Server.ours(django(), home=home) as server:
            return server.start_seconds

    def empty():
        with Server([sys.executable, "-I", "-c", EMPTY_SERVER], home, server_env(home)) as server:
            return server.start_seconds

    mine, theirs = interleaved(15, ours, empty)
    table.row("Start to `initialize`", mine, "empty server, same SDK", theirs, 1.15)


def edits(table, home):
    source = django() / "django/utils/crypto.py"
    folders = [home / name for name in ("history", "no-history", "reference", "filesystem-mcp")]
    for folder in folders:
        folder.mkdir()
        shutil.copy(source, folder / "f.py")

    def toggling(server, request):
        pairs = itertools.cycle([("import hmac", "import hmac  # x"), ("import hmac  # x", "import hmac")])
        return lambda: timed(server, "edit_file", **request(*next(pairs)))()

    def as_ours(old, new):
        return {"changes": [{"path": "f.py", "start_line": 1, "search_pattern": old, "replace_content": new}]}

    def as_reference(old, new):
        return {"path": str(folders[2] / "f.py"), "edits": [{"oldText": old, "newText": new}]}

    with (
        Server.ours(folders[0], home=home) as kept,
        Server.ours(folders[1], "--no-history", home=home) as bare,
        Server.reference(folders[2], home) as reference,
        Server.filesystem_mcp(folders[3], home) as other,
    ):
        measures = [toggling(server, as_ours) for server in (kept, bare, other)]
        with_history, without, theirs, references = interleaved(201, *measures, toggling(reference, as_reference))
    assert {(folder / "f.py").read_text() for folder in folders} == {
        source.read_text().replace("import hmac", "import hmac  # x")
    }
    table.row("One small edit, with history", with_history, REFERENCE, references)
    table.row("One small edit, `--no-history`", without, REFERENCE, references)
    table.row("One small edit, `--no-history`", without, "filesystem-mcp", theirs)
