import os

import anyio
import pytest

from support.sessions import ERAS, LIST_CHANGED, connect, refusal, subscribe, subscribed, unsubscribe
from vfs_mcp import Unavailable, create_server, limits
from vfs_mcp.root import unrecorded_view
from vfs_mcp.server.resources import Resources
from vfs_mcp.server.subscriptions import Watcher

pytestmark = pytest.mark.anyio

A, B = "vfs:///d/a%20b", "vfs:///b"


@pytest.fixture
def polls(monkeypatch):
    """Polls come quickly, and `await polls(n)` lets that many whole ones pass."""
    monkeypatch.setattr(limits, "WATCH_SECONDS", 0.02)
    done, real = [], Watcher._poll

    async def counted(watcher):
        try:
            await real(watcher)
        finally:
            done.append(None)

    async def wait(count):
        goal = len(done) + count + 1
        with anyio.fail_after(30):
            while len(done) < goal:
                await anyio.sleep(0.005)

    monkeypatch.setattr(Watcher, "_poll", counted)
    wait.done = done
    return wait


@pytest.fixture
def looks(monkeypatch):
    """Each URI that the store was asked about."""
    asked, real = [], Resources.version
    monkeypatch.setattr(Resources, "version", lambda self, uri: asked.append(uri) or real(self, uri))
    return asked


def write(client, path, content="new"):
    return client.call_tool("write_content", {"items": [{"path": path, "content": content, "overwrite": True}]})


@pytest.mark.parametrize("mode", ERAS)
async def test_our_own_changes_need_no_poll(box, mode, monkeypatch):
    monkeypatch.setattr(limits, "WATCH_SECONDS", 3600)
    async with subscribed(create_server(box.root), mode, [A, B], thread=True) as (client, news):
        await write(client, "unwatched")
        await write(client, "d/a b")
        assert await news.until(A) == [A]
        for tool, arguments in [
            ("move_items", {"operations": [{"source": "d", "destination": "e"}]}),
            ("undo_changes", {}),
            ("delete_items", {"paths": ["d"]}),
        ]:
            await client.call_tool(tool, arguments)
            assert await news.until(A) == [A], tool
        await write(client, "thread/a")
        assert await news.until(LIST_CHANGED) == [LIST_CHANGED]
        await client.call_tool("delete_items", {"paths": ["thread"]})
        assert await news.until(LIST_CHANGED) == [LIST_CHANGED]


@pytest.mark.parametrize("mode", ERAS)
async def test_another_programs_changes_are_noticed_once(box, mode, polls):
    box.fill({"d/a b": "old"})
    async with subscribed(create_server(box.root), mode, [A, B], thread=True) as (_, news):
        await polls(2)
        assert news.heard == []
        box.fill({"d/a b": "new"})  # the same size
        await polls(2)
        assert await news.until(A) == [A]
        box.fill({"b": "made"})
        await news.until(B)
        unrecorded_view(box.root.fs.backend).rm("d/a b")
        await news.until(A)
        box.fill({"thread/deep/a": ""})
        await news.until(LIST_CHANGED)


async def test_a_change_that_keeps_size_and_time_is_noticed_through_a_link(disk, polls):
    disk.fill({"target": "old"})
    (disk.dir / "b").symlink_to("target")
    before = (disk.dir / "target").stat()
    async with subscribed(create_server(disk.root), "auto", [B]) as (_, news):
        await polls(1)
        disk.fill({"target": "new"})
        os.utime(disk.dir / "target", ns=(before.st_atime_ns, before.st_mtime_ns))
        await news.until(B)


async def test_each_client_hears_only_what_it_asked_for(memory, polls):
    server = create_server(memory.root)
    async with subscribed(server, "legacy", [A, A, B]) as (client, old), subscribed(server, "auto", [A]) as (_, new):
        await unsubscribe(client, A)
        await write(client, "b")
        await write(client, "d/a b")
        assert set(await new.until(A)) == {A}
        await polls(2)
        assert set(old.heard) == {B}


async def test_the_path_rules_and_the_limit_hold(memory, monkeypatch):
    monkeypatch.setattr(limits, "SUBSCRIPTIONS", 2)
    memory.options["deny"] = [".env"]
    refused = ["vfs:///.env", "vfs:///../a", "vfs:///" + "a" * 5000, "other:a"]
    async with connect(memory) as client, client.listen(resource_subscriptions=[*refused, A, B, "vfs:///c"]) as stream:
        assert stream.honored.resource_subscriptions == [A, B]
    async with subscribed(create_server(memory.root), "legacy", []) as (client, _):
        codes = [(await refusal(subscribe(client, uri))).data["code"] for uri in refused]
        assert codes == ["DENIED", "OUTSIDE_ROOT", "TOO_LARGE", "NOT_FOUND"]
        for uri in (A, B, A):
            await subscribe(client, uri)
        assert "Unsubscribe" in (await refusal(subscribe(client, "vfs:///c"))).message
        await unsubscribe(client, A)
        await subscribe(client, "vfs:///c")


async def test_a_bucket_is_asked_about_a_few_files_each_turn_and_all_in_time(bucket, polls, looks, monkeypatch):
    monkeypatch.setattr(limits, "WATCH_REMOTE_FILES", 2)
    bucket.fill(dict.fromkeys("abcdefg", ""))
    uris = [f"vfs:///{name}" for name in "abcdefg"]
    async with subscribed(create_server(bucket.root), "auto", uris):
        await polls(0)
        looks.clear()
        polls.done.clear()
        await polls(4)
        assert set(looks) == set(uris) and len(looks) <= 2 * (len(polls.done) + 1)


async def test_with_no_subscriber_left_the_store_is_left_alone(memory, polls, looks, monkeypatch):
    monkeypatch.setattr(Resources, "thread_version", lambda self: looks.append("thread"))
    async with connect(memory) as client:
        async with client.listen(resource_subscriptions=[A], resources_list_changed=True):
            await polls(1)
        assert set(looks) == {A, "thread"}
        await polls(2)
        looks.clear()
        await polls(2)
        assert looks == []


@pytest.mark.parametrize("fault", [Unavailable("down"), RuntimeError("a backend's bug")])
async def test_a_failing_store_is_no_news_and_ends_no_subscription(memory, polls, monkeypatch, fault):
    def fail(path):
        raise fault

    memory.fill({"b": "old"})
    async with subscribed(create_server(memory.root), "auto", [B]) as (_, news):
        with monkeypatch.context() as patch:
            patch.setattr(memory.root.fs.backend, "entry", fail)
            await polls(2)
        await polls(2)
        assert news.heard == []
        memory.fill({"b": "new"})
        await news.until(B)
