"""A call that takes the short way over stdio is answered as the SDK would answer it."""

import queue
import sys

import pytest

from vfs_mcp.server.stdio import ReadFastPath

MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "0"},
}
SOUND = b"RIFF\x24\0\0\0WAVEfmt \x10\0\0\0" + bytes(24)


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-06-18", None])
def test_the_first_answer_and_later_ones_are_equal(disk, revision):
    disk.fill({"a.txt": "é\n", "b.wav": SOUND})
    client = disk.serve(revision=revision)
    call = {"name": "read_content", "arguments": {"paths": ["a.txt", "b.wav", "no"]}}
    first, *later = (client.request("tools/call", call | ({} if revision else {"_meta": MODERN})) for _ in range(3))
    assert [answer["result"] for answer in later] == [first["result"]] * 2
    assert (len(first["result"]["content"]) == 1) == (revision == "2024-11-05")


COUNTING = """
import sys
from vfs_mcp.cli import main
from vfs_mcp.server.app import FileServer

async def counted(self, context, params, real=FileServer._call_tool):
    print("sdk:" + params.name, flush=True)
    return await real(self, context, params)

FileServer._call_tool = counted
sys.exit(main())
"""


@pytest.mark.parametrize("revision", ["2025-06-18", None])
def test_it_engages_for_every_read_after_the_first_and_for_no_change(memory, revision):
    client = memory.serve(revision=revision, command=[sys.executable, "-c", COUNTING])
    read, change = {"name": "list_files"}, {"name": "create_directories", "arguments": {"paths": ["d"]}}
    for call in (read, read, change, read):
        assert not client.request("tools/call", call | ({} if revision else {"_meta": MODERN}))["result"]["isError"]
    assert client.stderr.split() == ["sdk:list_files", "sdk:create_directories"]


def test_a_call_in_another_envelope_is_still_judged_by_the_sdk(disk):
    client = disk.serve(revision=None)
    assert "result" in client.request("tools/call", {"name": "list_files", "_meta": MODERN})
    for meta in ({}, MODERN | {"io.modelcontextprotocol/protocolVersion": "1999-01-01"}):
        assert "error" in client.request("tools/call", {"name": "list_files", "_meta": meta})


class Held:
    """Stands in for the pool and the pipes, so that the test decides when a call runs."""

    def __init__(self):
        self.jobs, self.sent = queue.SimpleQueue(), []
        self.submit, self.send = self.jobs.put, self.sent.append


def test_progress_cancellation_and_what_it_leaves_alone(memory):
    memory.fill({f"f{n}": "" for n in range(300)})
    held = Held()
    fast_path = ReadFastPath(memory.dispatcher, held, held)

    def request(name, **params):
        return {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": name, **params}}

    assert not fast_path.take(request("list_files"))
    fast_path.learn({}, "2025-06-18", {"content": [], "isError": False})
    for other in (request("delete_items"), request("unknown"), request("list_files", arguments=[]), request([]), [], 1):
        assert not fast_path.take(other)

    assert fast_path.take(request("list_files"))
    fast_path.take({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}})
    held.jobs.get()()
    assert held.sent == []

    assert fast_path.take(request("list_files", _meta={"progressToken": "p"}))
    held.jobs.get()()
    assert [message.get("params") or message["id"] for message in held.sent] == [
        {"progressToken": "p", "progress": 64},
        7,
    ]
