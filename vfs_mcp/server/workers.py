"""The threads that run handlers, so that a slow call never blocks another."""

import queue
import threading
from collections.abc import Callable

from .. import limits
from .catalog import Offer

Job = Callable[[], None]  # it must not raise
_IDLE_SECONDS = 10.0


class Pool:
    """Threads are made on demand and end when idle. A job costs one hand-over, half of `ThreadPoolExecutor`'s."""

    def __init__(self, most: int) -> None:
        self._most, self._threads = most, 0
        self.unfinished = 0
        self._jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._lock = threading.Lock()

    def submit(self, job: Job) -> None:
        with self._lock:
            self.unfinished += 1
            if self._threads < min(self.unfinished, self._most):
                self._threads += 1
                threading.Thread(target=self._work, name="vfs-mcp", daemon=True).start()
        self._jobs.put(job)

    def _work(self) -> None:
        while True:
            try:
                job = self._jobs.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                with self._lock:
                    if self._threads > self.unfinished:
                        self._threads -= 1
                        return
                continue
            try:
                job()
            finally:
                del job  # an idle thread must not keep the last request alive
                with self._lock:
                    self.unfinished -= 1


class Workers:
    """Changes queue for one thread: they run in the order sent, and waiting for the lock starves no read."""

    def __init__(self) -> None:
        self.readers, self.changer = Pool(limits.CALL_THREADS), Pool(1)

    def pool_for(self, offer: Offer) -> Pool:
        return self.readers if offer.metadata.behavior.read_only or offer.tool.slow else self.changer

    @property
    def busy(self) -> bool:
        return bool(self.readers.unfinished or self.changer.unfinished)
