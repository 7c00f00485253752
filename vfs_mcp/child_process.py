"""The pool of child processes, for work that could crash, stall or fill the memory. A thread can be neither killed nor
held to a memory limit. Starting a child takes longer than most jobs, so a child is used again and again.

A request is a pickle. An answer is "OUTCOME SIZE", a line end and bytes, so the server unpickles nothing from a child.
Before it answers, a job may put questions to the server in the same form, and gets a pickle for each.
"""

import atexit
import faulthandler
import os
import pickle
import pkgutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from . import limits
from .errors import TooLarge, Unavailable, VfsError

_BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_NEEDED_TO_START = ("SYSTEMROOT", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_ONE_HEAP = {"MALLOC_ARENA_MAX": "1"}  # glibc would set 64 MiB aside for each thread, which the memory limit counts.
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 5  # A child ends itself this long after the server should have ended it, or stopped using it.
_ERRORS = {error.code: error for error in VfsError.__subclasses__()}

_QUESTION = "QUESTION"
_asking = threading.Lock()

Check = Callable[[], None]
Replier = Callable[[bytes], object]


class Stalled(Exception):
    """The job ran out of time."""


class Crashed(Exception):
    """The child ended without an answer."""


class _Child:
    """It gets neither the server's secrets nor its working directory."""

    def __init__(self) -> None:
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-c", _BOOTSTRAP, *_import_path()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # Windows would flash a console.
                cwd=Path(__file__).anchor,
                env={name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ} | _ONE_HEAP,
            )
        except OSError:
            raise Unavailable("A child process could not start. Try again in a moment.") from None
        self.last_used = time.monotonic()
        self._talker = ThreadPoolExecutor(1, "child")  # On Windows, a pipe cannot be read with a timeout.

    def ask(self, request: bytes, seconds: float, check: Check, reply: Replier | None) -> tuple[str, bytes]:
        exchange = self._talker.submit(self._converse, request, reply)
        if not _wait(lambda: bool(wait([exchange], _POLL_SECONDS).done), check, seconds):
            raise Stalled
        self.last_used = time.monotonic()
        return exchange.result()

    def stop(self) -> None:
        self.process.kill()
        self._talker.shutdown()
        with suppress(OSError), self.process:  # Leaving the block closes the pipes.
            pass
        self.process.wait()

    def _converse(self, request: bytes, reply: Replier | None) -> tuple[str, bytes]:
        stdin, stdout = self.process.stdin, self.process.stdout
        assert stdin and stdout
        with suppress(OSError):  # A child that has died shows in its answer.
            stdin.write(request)
        while True:
            with suppress(OSError):
                stdin.flush()
            outcome, _, size = stdout.readline(100).rstrip().partition(b" ")
            if not size.isdigit() or len(body := stdout.read(int(size))) < int(size):
                raise Crashed
            if not reply or outcome.decode() != _QUESTION:
                return outcome.decode(), body
            try:
                result = reply(body)
            except VfsError as error:
                result = error
            with suppress(OSError):
                pickle.dump(result, stdin)  # Unlike `dumps`, this makes no copy of large bytes.


_slots = threading.BoundedSemaphore(limits.CHILD_PROCESSES)
_idle: list[_Child] = []


def run(
    job: str, *arguments: object, seconds: float, check: Check = lambda: None, reply: Replier | None = None
) -> bytes:
    """Call a function, named as "module:function", in a child. It returns bytes or raises a `VfsError`.

    `check` is called while waiting. If it raises, or the time runs out, the child is killed.
    `reply` is called for each `ask_server` of the job.
    """
    request = pickle.dumps((job, arguments, seconds, limits.CHILD_IDLE_SECONDS))
    if not _wait(lambda: _slots.acquire(timeout=_POLL_SECONDS), check, limits.CHILD_WAIT_SECONDS):
        raise Unavailable("The server is busy reading other files. Try again in a moment.")
    try:
        child = _take_child()
        try:
            outcome, body = child.ask(request, seconds, check, reply)
        except BaseException:
            child.stop()
            raise
        # After a large job a child keeps much of the memory that it took.
        if outcome in (TooLarge.code, Unavailable.code) or len(request) + len(body) > limits.CHILD_REUSE_BYTES:
            child.stop()
        else:
            _idle.append(child)
    finally:
        _slots.release()
    if outcome in _ERRORS:
        raise _ERRORS[outcome](body.decode())
    return body


@atexit.register
def stop_idle_children() -> None:
    with suppress(IndexError):
        while True:
            _idle.pop().stop()


def serve() -> None:
    """The child's side: it does one job after another."""
    _set_up_resources()
    sys.stdout = sys.stderr
    while True:
        job, arguments, seconds, idle_seconds = pickle.load(sys.stdin.buffer)
        # This watchdog is a thread in C, so it ends the process even while a parser holds the interpreter's lock.
        faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, exit=True)
        try:
            outcome, body = "OK", pkgutil.resolve_name(job)(*arguments)
        except VfsError as error:
            outcome, body = error.code, str(error).encode()
        except ImportError:
            outcome, body = Unavailable.code, b"A library that this needs is missing or broken. Reinstall vfs-mcp."
        faulthandler.dump_traceback_later(idle_seconds + _GRACE_SECONDS, exit=True)
        _send(outcome, body)


def ask_server(question: bytes) -> object:
    """For any thread of a job: what the server's `reply` returned, or the `VfsError` that it raised."""
    with _asking:
        _send(_QUESTION, question)
        return pickle.load(sys.stdin.buffer)


def _send(outcome: str, body: bytes) -> None:
    assert sys.__stdout__
    sys.__stdout__.buffer.write(f"{outcome} {len(body)}\n".encode() + body)
    sys.__stdout__.buffer.flush()


def _take_child() -> _Child:
    with suppress(IndexError):
        while child := _idle.pop():
            if child.process.poll() is None and time.monotonic() - child.last_used < limits.CHILD_IDLE_SECONDS:
                return child
            child.stop()
    return _Child()


def _wait(poll: Callable[[], bool], check: Check, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not poll():
        check()
        if time.monotonic() > deadline:
            return False
    return True


def _set_up_resources() -> None:
    if sys.platform == "linux":
        # Through a pipe of the usual 64 KiB, a large file takes hundreds of turns between the two processes.
        with suppress(ImportError, OSError):
            import fcntl

            fcntl.fcntl(sys.stdin, fcntl.F_SETPIPE_SZ, limits.MIB)
    if sys.platform != "win32":
        with suppress(ImportError, ValueError, OSError):  # A limit is already lower, or this system lacks it.
            import resource

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_AS, (limits.CHILD_MEMORY_BYTES, limits.CHILD_MEMORY_BYTES))


def _import_path() -> list[str]:
    """The server's own, which -I would cut short, less the working directory: that is the user's project."""
    try:
        here = os.path.realpath(os.curdir)
    except OSError:  # The working directory was deleted.
        here = None
    entries = [entry for entry in sys.path if os.path.isabs(entry) and os.path.realpath(entry) != here]
    return [*entries, str(Path(__file__).parents[1])]
