"""Run a program under bubblewrap or in a container, with bounded output, so that it can be ended at any moment."""

import errno
import functools
import json
import logging
import math
import os
import secrets
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from .. import limits
from ..errors import TooLarge, Unavailable, Unsupported, VfsError
from ..root import Root
from .files import remove_folder

logger = logging.getLogger(__name__)

_READ_BYTES = 64 * limits.KIB  # a pipe's capacity
_DRAIN_SECONDS = 2.0  # an engine's helper can hold a pipe open for ever

Sink = Callable[[bytes], None]
Watch = Callable[[], object]  # It is called all the while that a process runs, and ends that by raising.

# What installed programs need in order to start and to draw text. The rest of /etc is where a host keeps secrets.
SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/fonts", "/var/cache/fontconfig"),
    *("/etc/ImageMagick-6", "/etc/ImageMagick-7"),  # its security policy, without which it allows everything
)
_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")
_ENVIRONMENT = {"PATH": ":".join(_PATH), "HOME": "/tmp", "LANG": "C.UTF-8"}
_ABSENT = 66
_FIND_PROGRAM = f'for file; do [ -f "$file" ] && [ -x "$file" ] && exit 0; done; exit {_ABSENT}'
# The kernel caps a file's size, since one fallocate could fill the disk between two scans. The cap is a block of 512
# bytes over the limit, so that the next scan sees that the limit was passed. A limit that is lower already stays.
_WITH_LIMITS = 'ulimit -c 0; ulimit -f "$1" 2>/dev/null; shift; unset PWD OLDPWD; exec "$@"'
_PODMAN_ULIMIT = 16_384  # open files, and processes; podman lowers its own bound on those to pid_max, often 32,768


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


class Bind(NamedTuple):
    host: Path
    inside: Path
    writable: bool = False


class Layout(NamedTuple):
    """What a sandbox shows of the machine, in words that both kinds take."""

    tmp: Path  # The host's folder behind /tmp.
    binds: Sequence[Bind]  # A later one covers an earlier one.
    working_folder: Path
    largest_file: int
    network: bool = False
    # It runs a shell, and not an operator's program. The shell is the first process, as the server's own user, and the
    # sandbox may hold at most so many processes.
    shell_processes: int | None = None

    def without_host_paths(self, text: str) -> str:
        return text.replace(f"{self.tmp.parent}/", "/").replace(str(self.tmp.parent), "/")


@contextmanager
def scratch_layout() -> Iterator[Layout]:
    """An empty /thread and /tmp, which last as long as the block."""
    top = Path(tempfile.mkdtemp(prefix="vfs-mcp-")).resolve()
    thread = Bind(top / "thread", Path("/thread"), writable=True)
    try:
        for folder in (thread.host, top / "tmp"):
            folder.mkdir()
            folder.chmod(0o777)  # for an image's own user; the parent keeps the host's other users out
        yield Layout(top / "tmp", [thread], thread.inside, limits.COMMAND_SCRATCH_BYTES)
    finally:
        try:
            remove_folder(top)
        except OSError as error:
            logger.warning("Could not remove the scratch folder %s: %s", top, error)


def hidden_folders(root: Root) -> list[Path]:
    """Those that no sandbox shows, even if they lie among the system's programs."""
    hidden = [one for one in (*root.fs.backend.host_folders().values(), root.state_folder, root.cache_folder) if one]
    with suppress(RuntimeError):  # a user with no home
        home = Path.home()
        if home != home.parent:  # some service accounts have / as their home
            hidden.append(home)
    return hidden


class BubblewrapSandbox:
    def __init__(self, program: str, hidden: Sequence[Path], other_way: str) -> None:
        """Raises `Unsupported` unless a sandbox can be made here, with `program` in it."""
        self._other_way = other_way
        bwrap = shutil.which("bwrap")
        if bwrap is None:
            raise Unsupported(f"bubblewrap is not installed. Install it (Linux or WSL), or use {other_way}.")
        self._bwrap = os.path.abspath(bwrap)
        self._hidden = [Path(path).absolute() for path in hidden]
        self._check_program(program)

    def launch(self, argv: Sequence[str], layout: Layout, watch: Watch, stdout: Sink | None = None) -> Ended:
        folder = layout.tmp.parent
        with tempfile.TemporaryFile(dir=folder) as options, tempfile.TemporaryFile(dir=folder) as info:
            # They name the host's paths, and the sandbox can read bwrap's command line.
            options.writelines(os.fsencode(option) + b"\0" for option in self._options(layout))
            options.seek(0)

            def watch_all() -> None:
                watch()
                if layout.shell_processes and _count_processes(info.fileno()) > layout.shell_processes:
                    raise TooLarge(
                        f"The command was stopped at over {layout.shell_processes:,} processes. Run fewer at once."
                    )

            # The environment is bwrap's own too: --clearenv would leave the server's in /proc/1/environ.
            command = ["/bin/sh", "-c", _WITH_LIMITS, "bwrap", str(layout.largest_file // 512 + 1), self._bwrap]
            command += ["--info-fd", str(info.fileno()), "--args", str(options.fileno()), "--", *argv]
            return run_process(command, _ENVIRONMENT, watch_all, stdout, [options.fileno(), info.fileno()])

    def _options(self, layout: Layout) -> list[str]:
        # --new-session is left out. The process has no terminal anyway, and the flag would move the sandbox's init
        # out of the process group that we kill. Killing that init is what ends every process in the sandbox.
        options = [
            *("--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--hostname", "sandbox"),
            *(["--share-net"] if layout.network else []),
            *(["--as-pid-1"] if layout.shell_processes else []),  # Then bwrap ends only once every process has.
            *self._system_mounts(),
            *("--proc", "/proc", "--dev", "/dev"),
            *("--bind", str(layout.tmp), "/tmp", "--bind", str(layout.tmp), "/dev/shm"),
        ]
        for bind in layout.binds:
            options += ["--bind" if bind.writable else "--ro-bind", str(bind.host), str(bind.inside)]
        # Both /dev and / are memory, which nothing would count.
        return [*options, "--chdir", str(layout.working_folder), "--remount-ro", "/dev", "--remount-ro", "/"]

    def _system_mounts(self) -> list[str]:
        """Worked out for each run, since a hidden folder may not have existed at start."""
        hidden = {Path(os.path.realpath(path)) for path in (*self._hidden, Path(tempfile.gettempdir()))}
        outermost = sorted(path for path in hidden if hidden.isdisjoint(path.parents))
        options: list[str] = []
        for place in map(Path, SYSTEM):
            source = Path(os.path.realpath(place))
            if cover := next((path for path in outermost if source.is_relative_to(path)), None):
                if place == Path("/usr"):
                    raise Unsupported(
                        f"the sandbox needs /usr, but must not show {cover} (the root, home or state folder). "
                        f"Choose a narrower folder, or use {self._other_way}."
                    )
            elif place.is_symlink() and source.is_relative_to("/usr"):
                options += ["--symlink", str(source), str(place)]
            elif os.path.exists(source):
                options += ["--ro-bind", str(source), str(place)]
                for path in outermost:
                    if path.is_relative_to(source) and os.path.exists(path):
                        options += _mask(path, str(place / path.relative_to(source)))
        return options

    def _check_program(self, program: str) -> None:
        candidates = [program] if "/" in program else [f"{folder}/{program}" for folder in _PATH]
        silent = Unsupported("bubblewrap did not answer. Check that `bwrap --ro-bind / / true` works.")
        with scratch_layout() as layout:
            command = ["/bin/sh", "-c", _FIND_PROGRAM, "sh", *candidates]
            ended = self.launch(command, layout, deadline(limits.COMMAND_PROBE_SECONDS, silent))
        if ended.status == _ABSENT:
            raise Unsupported(
                f"the sandbox has no program `{program}`. Install it under /usr or /usr/local, outside the root "
                f"and the home folder, or use {self._other_way}."
            )
        if ended.status:
            raise Unsupported(
                f"bubblewrap cannot make a sandbox here ({ended.stderr.strip()}). "
                f"Allow it unprivileged user namespaces, or use {self._other_way}."
            )


def _mask(path: Path, inside: str) -> list[str]:
    return ["--tmpfs", inside, "--remount-ro", inside] if path.is_dir() else ["--ro-bind", "/dev/null", inside]


def _count_processes(info: int) -> int:
    """Those in the sandbox's own /proc. A limit of the kernel's would not hold for root, nor say what had happened."""
    with suppress(OSError, ValueError):  # The sandbox is still being made, or has ended.
        inner = f"/proc/{json.loads(os.pread(info, limits.SNIFF_BYTES, 0))['child-pid']}/root/proc"
        if not os.path.samefile(inner, "/proc"):
            return sum(map(str.isdigit, os.listdir(inner)))
    return 0


class _Engine(NamedTuple):
    path: str
    is_podman: bool  # This comes from `info`, since a program named `docker` is often podman.
    rootless: bool
    remote: bool = False


class ContainerSandbox:
    def __init__(self, image: str, timeout: float) -> None:
        """Raises `Unsupported` unless an engine answers."""
        if sys.platform == "win32":
            raise Unsupported("a sandbox needs Linux or macOS. Run the server under WSL.")
        self._image, self._timeout, self._environment = image, timeout, dict(os.environ)
        self._engine = _find_engine(frozenset(self._environment.items()))

    def launch(self, argv: Sequence[str], layout: Layout, watch: Watch, stdout: Sink | None = None) -> Ended:
        name = f"vfs-mcp-{secrets.token_hex(8)}"
        # `run` is not used: if it is cut short, it can still start the container after we have tried to remove it.
        try:
            created = self._call(["create", "--name", name, *self._options(layout), "--", self._image, *argv], watch)
            if created.status:
                raise Unavailable(
                    f"No container could be made from {self._image}. Ask the operator to check the image.\n"
                    + layout.without_host_paths(created.stderr).strip()
                )
            return self._call(["start", "--attach", *(["--interactive"] if stdout else []), name], watch, stdout)
        finally:
            self._remove(name)  # killing the engine's client does not end the container

    def _options(self, layout: Layout) -> list[str]:
        largest_file = layout.largest_file + 1
        options = [
            *("--rm", "--stop-timeout=0", "--log-driver=none", "--read-only"),
            *([] if layout.network else ["--network=none"]),
            *("--cap-drop=ALL", "--security-opt=no-new-privileges", "--env=HOME=/tmp"),
            f"--ulimit=fsize={largest_file}:{largest_file}",
            *(f"--volume={bind.host}:{bind.inside}:{'Z' if bind.writable else 'ro'}" for bind in layout.binds),
            f"--volume={layout.tmp}:/tmp:Z",  # Z labels a folder for SELinux.
            *self._user(may_be_the_images=not layout.shell_processes),
        ]
        if layout.shell_processes:
            options += ["--interactive", "--entrypoint=", f"--workdir={layout.working_folder}"]
            options.append(f"--pids-limit={layout.shell_processes}")
        if self._engine.is_podman:
            # By default podman passes on proxy variables, which can hold passwords, and adds writable mounts.
            options += ["--http-proxy=false", "--read-only-tmpfs=false", "--image-volume=ignore"]
            options += _own_ulimits()
            # Ends the container even if the server is killed.
            options.append(f"--timeout={math.ceil(self._timeout + limits.COMMAND_STOP_SECONDS)}")
            if not self._engine.remote:
                options.append("--env-host=false")
        return options

    def _user(self, may_be_the_images: bool) -> list[str]:
        """The server must be able to read and remove whatever the program writes, so it has to own that."""
        if self._engine.rootless:
            return ["--userns=host", "--user=0:0"]  # In a rootless engine, user 0 is the engine's own user.
        if os.geteuid() == 0 and may_be_the_images:
            return []
        return ["--userns=host", f"--user={os.geteuid()}:{os.getegid()}"]

    def _remove(self, name: str) -> None:
        try:
            self._call(["rm", "--force", "--volumes", name], deadline(limits.COMMAND_STOP_SECONDS, Unavailable()))
        except Unavailable:
            logger.warning("Could not remove the container %s", name)

    def _call(self, words: Sequence[str], watch: Watch, stdout: Sink | None = None) -> Ended:
        return run_process([self._engine.path, *words], self._environment, watch, stdout)


def _own_ulimits() -> list[str]:
    """Any --ulimit makes podman forget its configured ones and ask for more than a confined host may grant."""
    import resource  # absent on Windows

    options = []
    for name, kind in (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC)):
        hard = resource.getrlimit(kind)[1]
        most = _PODMAN_ULIMIT if hard == resource.RLIM_INFINITY else min(hard, _PODMAN_ULIMIT)
        options.append(f"--ulimit={name}={most}:{most}")
    return options


@functools.lru_cache(maxsize=1)  # so that the engine is asked once for all the entries of a file
def _find_engine(variables: frozenset[tuple[str, str]]) -> _Engine:
    environment = dict(variables)
    reasons = []
    for name in ("docker", "podman"):
        path = shutil.which(name, path=environment.get("PATH"))
        if path is None:
            reasons.append(f"{name}: not installed")
            continue
        try:
            return _describe_engine(os.path.abspath(path), environment)
        except Unavailable as error:
            reasons.append(f"{name}: {error}")
    raise Unsupported(f"no container engine answers ({'; '.join(reasons)}). Install docker or podman, and start it.")


def _describe_engine(path: str, environment: dict[str, str]) -> _Engine:
    watch = deadline(limits.COMMAND_PROBE_SECONDS, Unavailable(f"no answer in {limits.COMMAND_PROBE_SECONDS:g} s"))
    ended, info = run_process([path, "info", "--format", "{{json .}}"], environment, watch), {}
    with suppress(ValueError, TypeError):
        info = dict(json.loads(ended.stdout))
    if ended.status == 0 and isinstance(host := info.get("host"), dict):
        return _Engine(path, True, bool(host.get("security", {}).get("rootless")), bool(host.get("serviceIsRemote")))
    if ended.status == 0 and info.get("ServerVersion"):  # docker's client can exit with 0 when it has no daemon
        return _Engine(path, False, "name=rootless" in (info.get("SecurityOptions") or ()))
    complaints = info.get("ServerErrors") or ended.stderr.strip().splitlines() or ["no usable answer"]
    raise Unavailable(complaints[-1])
