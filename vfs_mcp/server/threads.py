"""Await blocking work."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from .workers import Pool

T = TypeVar("T")


async def run_in(pool: Pool, work: Callable[[], T]) -> T:
    """If this is cancelled, work that has begun runs on; work that has not is dropped."""
    future: Future[T] = Future()

    def job() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

    pool.submit(job)
    return await asyncio.wrap_future(future)
