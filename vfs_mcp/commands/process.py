"""One child process, with bounded output, that can be ended at any moment."""

import errno
import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from .. import limits
from ..errors import TooLarge, Unavailable, VfsError

_READ_BYTES = 64 * limits.KIB  # a pipe's capacity
_DRAIN_SECONDS = 2.0  # an engine's helper can hold a pipe open for ever

Sink = Callable[[bytes], None]
Watch = Callable[[], object]  # It is called all the while that a process runs, and ends that by raising.


class Ended(NamedTuple):
    status: int
    stdout: str  # its beginning
    stderr: str  # its end


class Output:
    """What a program printed, of which so many bytes are kept from its start, and so many from its end."""

    def __init__(self, from_start: int, from_end: int) -> None:
        self.start, self.end, self.size = bytearray(), bytearray(), 0
        self._from_start, self._from_end, self._lock = from_start, from_end, threading.Lock()

    def add(self, chunk: bytes) -> None:
        with self._lock:
            room = self._from_start - len(self.start)
            self.start += chunk[:room]
            self.end += chunk[room:]
            del self.end[: max(len(self.end) - self._from_end, 0)]
            self.size += len(chunk)

    def text(self, most: int) -> str:
        """From at most so many bytes. The end gets more of them, since that is where programs say how it went."""
        with self._lock:
            kept, size = self.start + self.end, self.size
        if size == len(kept) <= most:
            return kept.decode(errors="replace")
        most = min(most, self._from_end)
        start, end = kept[: most // 3], kept[len(kept) - (most - most // 3) :]
        return (start + f"\n[{size - most:,} bytes left out]\n".encode() + end).decode(errors="replace")


def deadline(seconds: float, error: VfsError, check: Watch = lambda: None) -> Watch:
    """A watch that calls `check`, and raises the error once so many seconds have passed."""
    end = time.monotonic() + seconds

    def watch() -> None:
        check()
        if time.monotonic() > end:
            raise error

    return watch


def run_process(
    command: Sequence[str],
    environment: Mapping[str, str],
    watch: Watch,
    stdout: Sink | None = None,
    pass_fds: Sequence[int] = (),
) -> Ended:
    """Run a command to its end. If `watch` raises, the process group is killed.

    With `stdout`, that is given the output as it comes, and stdin is a pipe that closes only if the server dies.
    """
    out, err = Output(limits.COMMAND_STDOUT_BYTES, 0), Output(0, limits.COMMAND_STDERR_BYTES)
    try:
        child = subprocess.Popen(
            [word.encode(errors="surrogateescape") for word in command],  # UTF-8 whatever the server's locale
            env=environment,
            stdin=subprocess.PIPE if stdout else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=pass_fds,
            start_new_session=True,  # a group to kill, and no terminal to type into
        )
    except OSError as error:
        if error.errno == errno.E2BIG:
            raise TooLarge("The command line is longer than the system allows. Send less.") from None
        raise Unavailable(f"{os.path.basename(command[0])} could not be started: {error.strerror}.") from None
    with child, selectors.PollSelector() as pipes:
        assert child.stdout and child.stderr
        pipes.register(child.stdout, selectors.EVENT_READ, stdout or out.add)
        pipes.register(child.stderr, selectors.EVENT_READ, err.add)
        try:
            while child.poll() is None:
                watch()
                if not _read_for(pipes, limits.COMMAND_POLL_SECONDS):
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(limits.COMMAND_POLL_SECONDS)
        finally:
            if child.returncode is None:  # not reaped, so the id is still its own
                with suppress(ProcessLookupError, PermissionError):  # macOS says EPERM for a zombie
                    os.killpg(child.pid, signal.SIGKILL)
            _read_for(pipes, _DRAIN_SECONDS)  # the pipes close when its children are gone too
    dropped = out.size - len(out.start)
    note = f"\n[{dropped:,} more bytes of output were dropped]" if dropped else ""
    return Ended(child.returncode, out.start.decode(errors="replace") + note, err.end.decode(errors="replace"))


def _read_for(pipes: selectors.BaseSelector, seconds: float) -> bool:
    """Read until the time is up or both pipes have closed. True if one is still open."""
    end = time.monotonic() + seconds
    while pipes.get_map() and (left := end - time.monotonic()) > 0:
        for key, _ in pipes.select(left):
            if chunk := os.read(key.fd, _READ_BYTES):
                key.data(chunk)
            else:
                pipes.unregister(key.fileobj)
    return bool(pipes.get_map())
