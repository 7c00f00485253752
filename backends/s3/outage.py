"""A batch gives up once the store is down, or each of its thousand items would wait out its own retries."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from .faults import Unanswered

T = TypeVar("T")
R = TypeVar("R")

_IN_A_ROW = 3
_failures: ContextVar[list[str] | None] = ContextVar("failures", default=None)


def as_one_batch(function: Callable[[T], R]) -> Callable[[T], R]:
    failures: list[str] = []

    def run(item: T) -> R:
        token = _failures.set(failures)
        try:
            return function(item)
        finally:
            _failures.reset(token)

    return run


@contextmanager
def unless_given_up() -> Iterator[None]:
    """Goes round one request."""
    failures = _failures.get()
    if failures is None:
        failures = []
    if len(recent := failures[-_IN_A_ROW:]) == _IN_A_ROW:
        raise Unanswered(recent[-1])
    try:
        yield
    except Unanswered as outage:
        failures.append(str(outage))
        raise
    failures.clear()
