import asyncio
import shutil
import threading

import pytest

from support.web import WebServer
from vfs_mcp import limits, open_root
from vfs_mcp.server.http import Readiness

pytestmark = pytest.mark.anyio


def test_readiness_asks_the_store_and_needs_no_token(disk):
    with WebServer([disk.url], disk.env, "dummy-token") as server:

        def ready():
            return server.request(None, {"Authorization": None, "Host": "any.example"}, "GET", "/readyz")

        assert (ready().status, ready().json) == (200, {"status": "ok"})
        shutil.rmtree(disk.dir)
        assert (ready().status, ready().json["code"], server.health().status) == (503, "UNAVAILABLE", 200)
        assert disk.url.encode() not in ready().body and server.log.count("Not ready") == 1


async def test_a_bucket_that_goes_and_comes_back(bucket):
    readiness = Readiness(bucket.root)
    assert await readiness.is_ready()
    bucket.s3.delete_object(Bucket=bucket.bucket, Key="project-old/secret.txt")
    bucket.s3.delete_bucket(Bucket=bucket.bucket)
    was_ready = await readiness.is_ready()
    bucket.s3.create_bucket(Bucket=bucket.bucket)
    bucket.s3.put_object(Bucket=bucket.bucket, Key="project-old/secret.txt", Body=b"marker-from-outside")
    assert (was_ready, await readiness.is_ready()) == (False, True)


async def test_every_mount_must_answer(disk):
    with open_root({"a": disk.url, "b": "memory://"}, no_history=True) as root:
        assert await Readiness(root).is_ready()
    with open_root({"a": disk.url, "b": disk.home / "missing"}, no_history=True) as root:
        assert not await Readiness(root).is_ready()


async def test_a_store_that_hangs_is_not_ready_and_is_asked_once(memory, monkeypatch):
    backend, answer, asked = memory.root.fs.backend, threading.Event(), []
    monkeypatch.setattr(limits, "READY_SECONDS", 0.2)
    monkeypatch.setattr(
        backend, "scan", lambda deep, real=backend.scan: (asked.append(1), answer.wait(), real(deep))[2]
    )
    readiness = Readiness(memory.root)
    assert not any(await asyncio.gather(*(readiness.is_ready() for _ in range(50))))
    monkeypatch.setattr(limits, "READY_SECONDS", 30)
    answer.set()
    assert (await readiness.is_ready(), len(asked)) == (True, 1)
