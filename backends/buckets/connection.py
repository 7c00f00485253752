"""Send requests with bounded retries, and say what a failed one means.

The libraries' own retries are turned off, since they would hide that an answer was lost, and so that an attempt may
have taken effect unseen. Messages never quote the store's own, which can echo a key id or a signature.
"""

import asyncio
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import aiohttp
from fsspec.asyn import get_loop

from vfs_mcp import limits
from vfs_mcp.errors import Unavailable, Unsupported, VfsError

T = TypeVar("T")
PAUSE_SECONDS = 0.1  # doubled before each retry
CONNECT_SECONDS = 4
ANSWER_SECONDS = 10
_SLOWEST_UPLOAD = 32 * limits.KIB  # bytes a second; the libraries have no time-out for a store that stops reading
R = TypeVar("R")
_WIDTH = limits.STORE_CONNECTIONS - 4  # A few connections stay free for other calls.
_FAILURES_IN_A_ROW = 3
# The messages of the batch's requests that have gone unanswered since the last one that was answered.
_failures: ContextVar[list[str]] = ContextVar("batch_failures")


class Refused(Exception):
    """The store answered, and said no. It needs an `error` only where the status alone does not explain that."""

    may_have_landed = False  # an earlier attempt, whose answer was lost, may have taken effect

    def __init__(self, status: int, code: str, error: OSError | None, is_lost_race: bool) -> None:
        self.status, self.code = status, code
        other = Unavailable(f"The store refused the request ({status} {code}). If it lasts, tell the user.")
        # This is raised if nothing can be done about the refusal.
        self.error = error or (PermissionError(code) if status == 403 else other)
        self.is_lost_race = is_lost_race  # a condition failed, or the object that it was about is gone
        self.is_temporary = (status >= 500 and status not in (501, 507)) or status in (408, 429)


class Unanswered(Unavailable):
    """The retries are spent."""

    may_have_landed = False


class GarbledAnswer(Exception):
    """A 200 that is not the service's answer to the request."""


@contextmanager
def refusals_as_errors() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise refusal.error from None


@contextmanager
def suppress_lost_race() -> Iterator[None]:
    """Any other refusal is raised as its error."""
    try:
        yield
    except Refused as refusal:
        if not refusal.is_lost_race:
            raise refusal.error from None


def untrusted_certificate(variable: str) -> Unavailable:
    """`variable` is the environment variable from which the service's library takes its certificates."""
    return Unavailable(f"The store's TLS certificate was not accepted. Check the endpoint and {variable}.")


def archived() -> Unsupported:
    return Unsupported("This object is archived. Restore it with the store's own tools first.")


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Connection:
    """Requests run on fsspec's event loop. A subclass turns its library's errors into `Refused` or an `OSError`."""

    service: str  # as messages name it
    endpoint = "the store"  # its host and port, once known
    uses_tokens = False  # the first request waits for an identity's token, such as that of `az login`

    def __init__(self, bucket: str) -> None:
        self.bucket = bucket
        self._loop: asyncio.AbstractEventLoop = get_loop()  # type: ignore[no-untyped-call]
        self._timed_out = False  # the last request used up all its time
        self.start_seconds: float | None = None  # While it is set, a request and its retries may take only so long.

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def send(self, attempt: Callable[[], Awaitable[T]], upload_bytes: int = 0) -> T:
        """The first answer that an attempt gets. It raises `Refused`, or `Unanswered` once the retries are spent."""
        failures = _failures.get([])
        recent = failures[-_FAILURES_IN_A_ROW:]
        if len(recent) == _FAILURES_IN_A_ROW:  # The request's batch has given up.
            raise Unanswered(recent[-1])
        try:
            answer = self.run(asyncio.wait_for(self._retrying(attempt, upload_bytes), self.start_seconds))
        except TimeoutError:
            raise Unavailable(f"No answer from {self.endpoint}. Check the endpoint and the credentials.") from None
        except Unanswered as outage:
            failures.append(str(outage))
            raise
        failures.clear()
        return answer

    def close(self) -> None:
        raise NotImplementedError

    def _meaning_of(self, error: Exception) -> Exception | None:
        """A `Refused`, a `GarbledAnswer`, an `OSError` that no retry would mend, or None if no answer came."""
        raise NotImplementedError

    async def _retrying(self, attempt: Callable[[], Awaitable[T]], upload_bytes: int) -> T:
        # After a time-out, a change checks what was written and rolls back. Those requests get a shorter wait.
        deadline = time.monotonic() + limits.STORE_SECONDS / (4 if self._timed_out else 1)
        upload_seconds = limits.STORE_SECONDS + upload_bytes / _SLOWEST_UPLOAD if upload_bytes else None
        may_have_landed, why = False, ""
        for number in range(limits.STORE_ATTEMPTS):
            if number > 0:
                if time.monotonic() >= deadline:
                    break
                await asyncio.sleep(random.uniform(0.5, 1) * PAUSE_SECONDS * 2**number)
            try:
                async with asyncio.timeout(upload_seconds):
                    answer = await attempt()
            except Exception as error:
                meaning = error if isinstance(error, Refused | GarbledAnswer | VfsError) else self._meaning_of(error)
                if isinstance(meaning, OSError):
                    raise meaning from None
                if isinstance(meaning, Refused) and not meaning.is_temporary:
                    self._timed_out, meaning.may_have_landed = False, may_have_landed
                    raise meaning from None
                may_have_landed = may_have_landed or _may_have_landed(meaning or error)
                why = self._describe(meaning or error)
            else:
                self._timed_out = False
                return answer
        self._timed_out = time.monotonic() >= deadline
        outage = Unanswered(f"The store at {self.endpoint} is unavailable ({why}). Check that it is up, then retry.")
        outage.may_have_landed = may_have_landed
        raise outage

    def _describe(self, error: Exception) -> str:
        if isinstance(error, Refused):
            return f"it answers {error.status} {error.code}"
        if isinstance(error, GarbledAnswer):
            return f"it does not answer as {self.service} does"
        if _failed_to_connect(error):
            return "cannot connect"
        if "Timeout" in type(error).__name__:
            return "no answer in time"
        return f"no answer: {type(error).__name__}"


def _may_have_landed(error: Exception) -> bool:
    if isinstance(error, Refused):
        return error.status >= 500 and error.code != "SlowDown"
    return not _failed_to_connect(error)


def _failed_to_connect(error: Exception) -> bool:
    return caused_by(error, aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)


def caused_by(error: BaseException | None, *kinds: type[Exception]) -> bool:
    """All three libraries send through aiohttp, and wrap its errors in their own."""
    while error:
        if isinstance(error, kinds):
            return True
        error = error.__cause__ or error.__context__
    return False


def side_by_side(pool: Executor, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """An ordered `map` that works at most `_WIDTH` items ahead, and leaves nothing running when it ends.

    The batch gives up once the store is down, or each item would wait out its retries.
    """
    rest = iter(items)
    first = list(islice(rest, 2))
    if len(first) < 2:  # so that a small call never queues behind a big one
        yield from map(function, first)
        return
    batch = copy_context()
    batch.run(_failures.set, [])
    running: deque[Future[R]] = deque()
    try:
        for item in chain(first, rest):
            running.append(pool.submit(batch.copy().run, function, item))
            if len(running) >= _WIDTH:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        wait([future for future in running if not future.cancel()])
