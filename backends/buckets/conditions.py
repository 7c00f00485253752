"""Send writes with their conditions, and find out what the store makes of those.

A store may honour a condition, ignore it, answer 501 to it, or refuse a true one unless the ETag has no quotes.
"""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, TypeVar

from vfs_mcp.errors import Unsupported
from vfs_mcp.fs.backend import changed_meanwhile
from vfs_mcp.fs.entry import Entry
from vfs_mcp.fs.paths import show, temp_name

from .bucket import ABSENT, Bucket, Condition, Publish
from .connection import Refused, refusals_as_errors, suppress_lost_race

log = logging.getLogger(__name__)
T = TypeVar("T")
Operation = Literal["put", "upload", "copy", "delete"]
# Two of the verdicts of `probe`. With either, servers on several machines cannot share the store.
IGNORED = (
    "IGNORED by this store, so not trusted: versions are checked just before each write, "
    "and servers on two machines may lose each other's updates"
)
BROKEN = "BROKEN: this store refuses even a true condition, so no file can be overwritten"


class NeverMatches(Unsupported):
    """The store refuses a condition that is true."""


class Conditions:
    def __init__(self, bucket: Bucket, require_locks: Callable[[], None]) -> None:
        self._bucket, self._require_locks = bucket, require_locks
        self._are_honoured: bool | None = None  # None until an overwrite shows it
        self._without_quotes = False
        self._has_matched: set[Operation] = set()
        # Each is an operation, and whether it replaces a version. A store may have If-Match and lack If-None-Match.
        self._not_implemented: set[tuple[Operation, bool]] = set()

    def expect(self, path: str, entry: Entry | None) -> None:
        """Check that the path holds this version, or nothing, just now."""
        if self._bucket.version(path) != (entry.version if entry else None):
            raise changed_meanwhile(path)

    def on(self, replaces: Entry | None) -> Condition:
        return self._spelled(str(replaces.version)) if replaces else ABSENT

    def put(self, path: str, replaces: Entry | None, publish: Publish) -> None:
        is_checked = self._are_honoured is False or (replaces is not None and self._are_honoured is None)
        if is_checked:
            self.expect(path, replaces)
        if replaces and self._are_honoured is None:
            # The first overwrite is also the test: it goes once with a false condition, which must be refused.
            outcome = _outcome_of(publish, self._spelled(self._bucket.impossible_version))
            self._are_honoured = outcome == "refused"
            if not self._are_honoured:
                log.warning("This store ignores conditional writes, so two machines may lose each other's updates.")
            if outcome == "written":
                return

        def guarded(condition: Condition) -> str:
            if condition is None and not is_checked:  # The store has answered 501 to the condition.
                self.expect(path, replaces)
            return publish(condition)

        self.send("put", guarded, replaces)

    def send(
        self,
        operation: Operation,
        request: Callable[[Condition], T],
        replaces: Entry | None,
        source: Entry | None = None,
    ) -> T:
        """Unless the store is known to honour conditions on this operation, the caller has just called `expect`."""
        if operation != "put" or self._are_honoured is False:
            self._require_locks()
        kind = operation, replaces is not None
        if kind in self._not_implemented:
            return request(None)
        condition = self.on(replaces)
        try:
            answer = request(condition)
        except Refused as refusal:
            if refusal.status == 501:
                answer = request(None)
                self._not_implemented.add(kind)  # Only now is it known that the 501 was for the condition.
                return answer
            if not (replaces and self._was_wrongly_refused(operation, refusal, replaces, source)):
                raise
            answer = self._send_without_quotes(operation, request, replaces, source)
        if replaces:
            self._has_matched.add(operation)
        return answer

    def create_empty(self, key: str, attributes: Mapping[str, Any]) -> None:
        """Make an empty object, unless the key exists. Some buckets' policies refuse a write that has no condition."""
        with suppress_lost_race():
            self.send("put", partial(self._bucket.put, key, b"", attributes), None)

    def probe(self) -> str:
        """Try false and true conditions on a key of our own, and remove it. Give the verdict in words."""
        path = temp_name("check")
        key = self._bucket.key(path)
        with refusals_as_errors():
            self.create_empty(key, {})
            try:
                return self._judge(path, partial(self._bucket.put, key, b"", {}))
            finally:
                self._remove_probe(path)

    def _judge(self, path: str, publish: Publish) -> str:
        try:
            with refusals_as_errors():
                self.send("put", publish, self._bucket.head(path))
                false_conditions = (ABSENT, self._spelled(self._bucket.impossible_version))
                self._are_honoured = all(_outcome_of(publish, one) == "refused" for one in false_conditions)
        except NeverMatches:
            return BROKEN
        except PermissionError:
            return "allowed for new files only: this bucket's policy denies overwriting a file"
        if not self._are_honoured:
            return IGNORED
        return "honoured, once the ETag is sent without its quotes" if self._without_quotes else "honoured"

    def _remove_probe(self, path: str) -> None:
        key = self._bucket.key(path)
        try:
            self._bucket.delete(key, None)
        except Refused as refusal:
            if refusal.status == 403:  # a policy can demand a condition on a delete too
                self._bucket.delete(key, self.on(self._bucket.head(path)))
            elif not refusal.is_lost_race:
                raise

    def _spelled(self, version: str) -> str:
        return version.strip('"') if self._without_quotes else version

    def _was_wrongly_refused(
        self, operation: Operation, refusal: Refused, replaces: Entry, source: Entry | None
    ) -> bool:
        if refusal.status != 412 or not refusal.is_lost_race or operation in self._has_matched:
            return False
        return all(self._bucket.version(entry.path) == entry.version for entry in (replaces, source) if entry)

    def _send_without_quotes(
        self, operation: Operation, request: Callable[[Condition], T], replaces: Entry, source: Entry | None
    ) -> T:
        """Some versions of Ceph, and DigitalOcean Spaces, compare the header with an ETag that has no quotes."""
        try:
            answer = request(str(replaces.version).strip('"'))
        except Refused as refusal:
            if not self._was_wrongly_refused(operation, refusal, replaces, source):
                raise
            raise NeverMatches(
                f"The store refuses to change '{show(replaces.path)}' on the condition that it is unchanged, although "
                "it is. Nothing was written. Tell the user that the store's conditional writes are broken."
            ) from None
        if not self._without_quotes:
            self._without_quotes, self._are_honoured = True, None  # the next overwrite tests this spelling
        return answer


def _outcome_of(publish: Publish, condition: Condition) -> Literal["written", "refused", "not implemented"]:
    try:
        publish(condition)
    except Refused as refusal:
        if refusal.is_lost_race:
            return "refused"
        if refusal.status == 501:
            return "not implemented"
        raise
    return "written"
