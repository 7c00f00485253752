"""`Backend.each` for remote stores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def side_by_side(pool: Executor, width: int, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """An ordered `map` that works at most `width` items ahead, and leaves nothing running when it ends."""
    rest = iter(items)
    first = list(islice(rest, 2))
    if len(first) < 2:  # so that a small call never queues behind a big one
        yield from map(function, first)
        return
    running: deque[Future[R]] = deque()
    try:
        for item in chain(first, rest):
            running.append(pool.submit(function, item))
            if len(running) >= width:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        wait([future for future in running if not future.cancel()])
