"""Locks by path, so that changes to different paths run side by side.

A change holds its own paths alone, and shares the folders above them. Threads take their turns in the order of asking.
Processes meet at the store itself, or in a shared database, and a lock ends when its holder is killed.
"""

import hashlib
import os
import posixpath
import random
import struct
import sys
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from .. import host_files, limits
from ..errors import Unavailable
from ..fs import paths
from ..fs.backend import Backend
from ..fs.faults import reason
from ..history.database import SharedDatabase, lock_key

_POLL_SECONDS = 0.002
_TICKETS = 2**21  # They are milliseconds. When they start again from the first, only the order of turns suffers.
_Key = tuple[str, int]  # The ending of the function's name, which is "_shared" or "", and its argument.


class Busy(Unavailable):
    def __init__(self) -> None:
        super().__init__("Another change to these paths has held their lock too long, so nothing was changed. Retry.")


class Claim(NamedTuple):
    """Paths are folded, since a store may ignore case."""

    own: frozenset[str] = frozenset()
    shared: frozenset[str] = frozenset()

    @classmethod
    def of(cls, named: Iterable[str]) -> "Claim":
        own = set(map(paths.folded, named))
        if len(own) > limits.LOCKED_PATHS:
            own = {posixpath.commonpath(list(own))}
        return cls(frozenset(own), frozenset(above for path in own if path for above in (*paths.ancestors(path), "")))

    def clashes_with(self, other: "Claim") -> bool:
        return not (self.own.isdisjoint(other.own | other.shared) and self.shared.isdisjoint(other.own))

    def covers(self, path: str) -> bool:
        path = paths.folded(path)
        return "" in self.own or path in self.own or not self.own.isdisjoint(paths.ancestors(path))

    def shares(self, path: str) -> bool:
        return paths.folded(path) in self.shared

    def within(self, top: str) -> "Claim":
        """The part that concerns the store whose folder this is, by that store's own paths."""
        if not top or self.covers(top):
            return Claim.of([""]) if top else self
        top = paths.folded(top)
        return Claim.of(paths.rebase(path, top, "") for path in self.own if paths.is_within(path, top))

    def outside(self, tops: Collection[str]) -> "Claim":
        """The part that lies in none of these mounts."""
        folded = set(map(paths.folded, tops))
        return Claim.of(path for path in self.own if path.partition("/")[0] not in folded)


class Hold(Protocol):
    """One change's part in a lock that other processes know of."""

    def take(self, claim: Claim, deadline: float) -> None:
        """Add to what it has. It raises `Busy` at the deadline, and then has what it had."""

    def release(self) -> None: ...


class StoreLock:
    """It lies on the root folder if that is on disk, so servers meet there whatever their state folders."""

    by_path: bool = sys.platform == "linux"  # Elsewhere a process holds the whole store.

    def __init__(self, store: Backend, state_folder: Path | None) -> None:
        self.identity = store.identity
        self._store, self._state_folder = store, state_folder

    def hold(self) -> Hold:
        try:
            if sys.platform == "win32":
                return _WindowsHold(self._windows_lock_files())
            descriptor = self._store.lock_descriptor()
            if descriptor is None and self._state_folder:
                host_files.make_private_folder(self._state_folder)
                descriptor = os.open(self._state_folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise _cannot_lock(error) from None
        return _UnixHold(descriptor)

    def _windows_lock_files(self) -> list[Path]:
        """Windows cannot lock a folder. Servers meet in their user's state folder, or in a shared history."""
        from platformdirs import user_state_path

        files = []
        if self._store.host_folder:
            name = hashlib.sha256(os.fsencode(self.identity)).hexdigest()[:16]
            files.append(user_state_path("vfs-mcp", appauthor=False) / "locks" / name)
        return files + ([self._state_folder / "lock"] if self._state_folder else [])


class AdvisoryLock:
    """That of one store or one draft among machines, as PostgreSQL's advisory locks. They end with their session.

    A process's changes share one session, which must never wait, so locks are tried again and again. To keep a wide
    lock from starving, each path also has a **gate**: one that has to wait shuts its gates, and newcomers must find
    theirs open.
    """

    by_path = True

    def __init__(self, database: SharedDatabase, name: str) -> None:
        self.identity = f"advisory:{name}"
        self._database = database

    def hold(self) -> Hold:
        return _AdvisoryHold(self._database, self.identity)


OuterLock = StoreLock | AdvisoryLock  # Where processes meet.


class Locks:
    """`stores` has the lock of each store that other processes can reach, with its folder in the root.

    A lock with no folder stands for all other paths, such as those of a memory mount. Servers that share the history
    see by it that a change there is alive.
    """

    def __init__(self, stores: Iterable[tuple[str | None, OuterLock]], by_path: bool = True) -> None:
        # They are taken in the order of the stores' identities, so two servers that share stores cannot deadlock.
        self.stores = sorted(stores, key=lambda one: one[1].identity)
        self.tops = {top for top, _ in self.stores if top is not None}
        self._by_path = by_path and all(store.by_path for _, store in self.stores)
        self._turns = threading.Condition()
        self._queue: list[Lock] = []  # Those that are held or waited for, in the order of asking.

    @contextmanager
    def held(self, named: Collection[str], seconds: float) -> Iterator["Lock"]:
        lock = Lock(self)
        try:
            lock.extend(named if self._by_path else [""], seconds)
            yield lock
        finally:
            for hold in lock.holds.values():
                hold.release()
            with self._turns:
                with suppress(ValueError):
                    self._queue.remove(lock)
                self._turns.notify_all()

    def wait(self) -> None:
        """Return once this process's changes in progress have ended."""
        with self._turns:
            self._turns.wait_for(lambda: not self._queue)

    def take_turn(self, lock: "Lock", claim: Claim, seconds: float) -> None:
        """One that holds paths already waits only for holders, since those in the queue may be waiting for it."""

        def is_free() -> bool:
            earlier = self._queue[: self._queue.index(lock)] if lock.claim == Claim() else []
            taken = [one.claim for one in self._queue if one is not lock] + [one.wanted for one in earlier]
            return not any(map(claim.clashes_with, taken))

        with self._turns:
            if lock not in self._queue:
                self._queue.append(lock)
            lock.wanted = claim
            is_granted = self._turns.wait_for(is_free, seconds)
            lock.claim = lock.wanted = claim if is_granted else lock.claim
        if not is_granted:
            raise Busy


class Lock:
    def __init__(self, locks: Locks) -> None:
        self.claim = self.wanted = Claim()
        self.holds: dict[str, Hold] = {}
        self._locks = locks

    def extend(self, named: Collection[str], seconds: float) -> None:
        deadline, had, more = time.monotonic() + seconds, self.claim, Claim.of(named)
        claim = Claim(had.own | more.own, had.shared | more.shared)
        self._locks.take_turn(self, claim, seconds)
        try:
            for top, store in self._locks.stores:
                if (part := more.outside(self._locks.tops) if top is None else more.within(top)).own:
                    if store.identity not in self.holds:
                        self.holds[store.identity] = store.hold()
                    self.holds[store.identity].take(part, deadline)
        except Unavailable:
            self.claim = self.wanted = had
            raise


class _UnixHold:
    """Linux has locks on bytes that belong to one open file. Each path stands for two ranges: shared, and held alone.

    A folder cannot be opened for writing, so it takes only read locks, which exclude nobody. They serve as marks: a
    process marks the first byte of its ranges, and goes ahead if it sees no mark that clashes. Otherwise it marks the
    byte of its ticket instead, which is the time of asking, and waits for the holders and the earlier tickets.
    The whole store is held with `flock`, which is also what releases before 0.3 take.
    """

    def __init__(self, descriptor: int | None) -> None:
        self.by_path = StoreLock.by_path
        self._descriptor = descriptor
        self._marks: set[int] = set()

    def take(self, claim: Claim, deadline: float) -> None:
        assert sys.platform != "win32"
        import fcntl

        if (descriptor := self._descriptor) is None:  # With no state folder either, preconditions guard alone.
            return
        kind = fcntl.LOCK_SH if self.by_path else fcntl.LOCK_EX
        try:
            for _ in tries(deadline):
                with suppress(BlockingIOError):
                    fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
                    break
            if sys.platform == "linux" and self.by_path:
                self._mark(descriptor, claim, deadline)
        except Busy:
            raise
        except OSError as error:
            raise _cannot_lock(error) from None

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)

    def _mark(self, descriptor: int, claim: Claim, deadline: float) -> None:
        assert sys.platform == "linux"
        import fcntl

        def ask(command: int, kind: int, start: int, length: int = 1) -> int:
            answer = fcntl.fcntl(descriptor, command, struct.pack("hhqqi4x", kind, 0, start, length, 0))
            return int(struct.unpack_from("h", answer)[0])

        own, shared = (set(map(_first_byte, part)) for part in claim)
        marks = ({start + _TICKETS for start in own} | shared) - self._marks
        clashing = own | {start + _TICKETS for start in own | shared}
        # One that holds paths already waits only for holders, since those with a ticket may be waiting for it.
        ticket = 1 if self._marks else 2 + int(time.monotonic() * 1_000) % (_TICKETS - 2)

        def set_marks(kind: int, offset: int) -> None:
            for mark in marks:
                ask(fcntl.F_OFD_SETLK, kind, mark + offset)

        def is_free() -> bool:
            return all(ask(fcntl.F_OFD_GETLK, fcntl.F_WRLCK, start, ticket) == fcntl.F_UNLCK for start in clashing)

        try:
            for _ in tries(deadline):
                if is_free():
                    set_marks(fcntl.F_RDLCK, 0)
                    if is_free():  # Nobody else came in between.
                        self._marks |= marks
                        return
                set_marks(fcntl.F_RDLCK, ticket)
                set_marks(fcntl.F_UNLCK, 0)
        except Busy:
            set_marks(fcntl.F_UNLCK, ticket)
            raise


class _WindowsHold:
    def __init__(self, files: list[Path]) -> None:
        self._files, self._releases = files, ExitStack()

    def take(self, claim: Claim, deadline: float) -> None:
        import filelock

        try:
            while self._files:
                host_files.make_private_folder(self._files[0].parent)
                lock = filelock.FileLock(self._files.pop(0), thread_local=False)
                lock.acquire(timeout=max(deadline - time.monotonic(), 0), poll_interval=_POLL_SECONDS)
                self._releases.callback(lock.release)
        except filelock.Timeout:
            raise Busy from None
        except OSError as error:
            raise _cannot_lock(error) from None

    def release(self) -> None:
        self._releases.close()


@contextmanager
def older_releases_shut_out(stores: Iterable[StoreLock]) -> Iterator[None]:
    """Wait for the change in progress of any other server, of whichever release, and let none begin."""
    deadline = time.monotonic() + limits.LOCK_SECONDS
    with ExitStack() as releases:
        for store in stores:
            hold = store.hold()
            releases.callback(hold.release)
            if isinstance(hold, _UnixHold):
                hold.by_path = False
            hold.take(Claim.of([""]), deadline)
        yield


def _first_byte(path: str) -> int:
    return int.from_bytes(hashlib.blake2b(os.fsencode(path), digest_size=5).digest()) * 2 * _TICKETS


def tries(deadline: float, longest_pause: float = 2 * _POLL_SECONDS) -> Iterator[None]:
    """One turn of a loop for each try, with random pauses that grow. At the deadline it raises `Busy`."""
    pause = 2 * _POLL_SECONDS
    while True:
        yield
        if time.monotonic() > deadline:
            raise Busy
        time.sleep(random.uniform(0, pause))
        pause = min(2 * pause, longest_pause)


def _cannot_lock(error: OSError) -> Unavailable:
    return Unavailable(
        f"The lock on the root, or in its state folder, cannot be taken ({reason(error)}), so nothing was changed. "
        "Tell the user to repair that folder, or to start the server with --history DIR."
    )


class _AdvisoryHold:
    def __init__(self, database: SharedDatabase, name: str) -> None:
        self._database, self._name = database, name
        self._held: list[_Key] = []

    def take(self, claim: Claim, deadline: float) -> None:
        if len(claim.own) > limits.ADVISORY_PATHS:
            claim = Claim.of([posixpath.commonpath(list(claim.own))])
        locks = self._keys("lock", claim)
        gates = [] if self._held else self._keys("gate", claim)  # Those at the gate may be waiting for this one.
        if self._try(locks, passing=gates):
            return
        self._wait_for(gates, deadline)
        try:
            self._wait_for(locks, deadline)
        finally:
            self._free(gates)

    def release(self) -> None:
        try:
            with suppress(Unavailable):  # They have ended with the session.
                self._free(self._held)
        finally:
            self._database.forget_holder(self)

    def _keys(self, kind: str, claim: Claim) -> list[_Key]:
        modes = dict.fromkeys(claim.shared, "_shared") | dict.fromkeys(claim.own, "")
        return [(mode, lock_key(kind, self._name, path)) for path, mode in modes.items()]

    def _wait_for(self, keys: list[_Key], deadline: float) -> None:
        for _ in tries(deadline, longest_pause=0.1):
            if not keys or self._try(keys, passing=[]):
                return

    def _try(self, keys: list[_Key], passing: list[_Key]) -> bool:
        """Take all or none. The gates that it is `passing` are held only for the statement."""
        answers = self._call(_calls("try_advisory_lock", keys) + _calls("try_advisory_xact_lock", passing))
        taken = [key for key, answer in zip(keys, answers, strict=False) if answer]
        self._held += taken
        if not all(answers):
            self._free(taken)
        return all(answers)

    def _free(self, keys: list[_Key]) -> None:
        if keys:
            self._call(_calls("advisory_unlock", keys))
            for key in list(keys):
                self._held.remove(key)

    def _call(self, calls: list[str]) -> list[bool]:
        return list(self._database.run_locking(self, f"SELECT ARRAY[{', '.join(calls)}]")[0][0])


def _calls(function: str, keys: list[_Key]) -> list[str]:
    return [f"pg_{function}{mode}({number})" for mode, number in keys]
