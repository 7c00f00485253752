"""Files as resources: reading any file, listing the thread folder, completing a path."""

import base64
import re
import time
from collections.abc import Hashable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from .. import limits
from ..content import media
from ..content.encoding import Encoding, detect, displayed
from ..content.kinds import kind_of
from ..errors import BadEncoding, InvalidArgument, NotFound, TooLarge, Unavailable, VfsError
from ..fs import paths
from ..fs.confinement import ResolvedPath
from ..fs.entry import Entry, order
from ..fs.types import type_by_name
from ..history.records import Author
from ..progress import CallProgress
from ..search.walk import Filter, Walk
from .dispatch import Dispatcher

TEMPLATE = paths.URI_PREFIX + "{+path}"
_COMPLETIONS = 100  # the most that the protocol allows
_WATCHED_IN_THREAD = 1_000  # as many as a bucket lists in one request
_CONTROL = re.compile(r"[\0-\x08\x0e-\x19\x1c-\x1f]")


class Resources:
    """One caller's resources. Every method may wait for the store, so call them on a worker thread."""

    def __init__(self, caller: Dispatcher) -> None:
        self.thread = caller.thread
        self._caller, self._root, self._fs = caller, caller.root, caller.fs

    @property
    def has_thread_folder(self) -> bool:
        """A user who can only read is not granted one."""
        return not self._fs.rules.is_denied(self.thread, folder=True)

    def locate(self, uri: str) -> ResolvedPath:
        if not uri.startswith(paths.URI_PREFIX):
            raise NotFound(f"'{uri[:100]}' is not one of this server's resources. They look like vfs:///PATH.")
        return self._fs.locate(uri)

    def read(self, uri: str, author: Author | None = None) -> dict[str, Any]:
        began, codes = time.monotonic(), []
        self._root.changes.wait_for_recovery()
        try:
            return self._contents(uri, author)
        except VfsError as error:
            codes.append(error.code)
            raise
        finally:
            outcome = "error" if codes else "ok"
            self._caller.audit.record("resources/read", [uri], outcome, began, user=self._caller.user, codes=codes)

    def _contents(self, uri: str, author: Author | None) -> dict[str, Any]:
        place = self.locate(uri)
        data, entry = self._fs.read(place, limits.WHOLE_READ_BYTES)
        if (size := entry.size or 0) > limits.RESOURCE_BYTES:
            raise TooLarge(
                f"'{paths.show(place.spelled)}' is {limits.in_words(size)}, and a resource may be "
                f"{limits.in_words(limits.RESOURCE_BYTES)}. Read it in parts with read_content."
            )
        data = data if len(data) >= size else b"".join(self._fs.chunks(entry))
        self._caller.seen_by(author).knows_all(entry.path, data)
        contents = {"uri": displayed(uri), "mimeType": media.mime_type(data, type_by_name(place.spelled))}
        text = _as_text(data, self._fs.default_encoding)
        return contents | ({"blob": base64.b64encode(data).decode()} if text is None else {"text": text})

    def page(self, cursor: str | None) -> dict[str, Any]:
        """A page of the thread folder's files. A cursor is ">" and the position of the last file given, in base64."""
        try:
            mark = base64.b64decode(cursor, b"-_", validate=True) if cursor else b">"
        except ValueError:
            mark = b""
        if not mark.startswith(b">"):
            raise InvalidArgument("This cursor is not one of resources/list's. Start again without it.")
        files = list(islice(self._thread_files(mark[1:]), limits.RESOURCE_PAGE + 1))
        shown = files[: limits.RESOURCE_PAGE]
        result: dict[str, Any] = {"resources": [_described(name, entry) for name, entry in shown]}
        if len(shown) < len(files):
            result["nextCursor"] = base64.urlsafe_b64encode(b">" + order(shown[-1][1])).decode()
        return result

    def complete(self, typed: str) -> dict[str, Any]:
        folder, slash, start = typed.rpartition("/")
        values: list[str] = []
        with suppress(VfsError, UnicodeError):
            place = self._fs.locate(folder + slash)
            after = order(Entry(paths.join(place.path, start), "file")) if start else b""
            with self._walk(place, depth=1, after=after, again=True) as walk:
                entries = (entry for batch in walk.batches() for entry in batch)
                for entry in islice(entries, _COMPLETIONS + 1):
                    if paths.name_of(entry.path).startswith(start):
                        name = walk.name(entry.path)
                        values.append(f"{name}/" if entry.kind == "directory" else name)
        return {"values": values[:_COMPLETIONS], "hasMore": len(values) > _COMPLETIONS}

    def version(self, uri: str) -> Hashable:
        """It differs after any change to the resource, its coming and going included."""
        try:
            entry = self._fs.find_entry(self.locate(uri))
        except Unavailable:
            raise
        except VfsError:
            return None
        # The version of a folder that shows in part would tell of changes that the caller may not see.
        if entry and (self._fs.rules.is_passage(entry.path) or not (entry.path or self._caller.sees_all)):
            return entry.path
        return entry and (entry.path, entry.kind, entry.size, entry.version)

    def thread_version(self) -> Hashable:
        return hash(tuple((name, entry.size) for name, entry in islice(self._thread_files(b""), _WATCHED_IN_THREAD)))

    def _thread_files(self, after: bytes) -> Iterator[tuple[str, Entry]]:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):  # it is made when first written
            place = self._fs.locate(paths.to_uri(self.thread))
            with self._walk(place, after=after) as walk:
                for batch in walk.batches(files_only=True):
                    for entry in batch:
                        with suppress(FileNotFoundError):
                            yield paths.rebase(entry.path, place.path, place.spelled), walk.scan.describe(entry)

    def _walk(self, place: ResolvedPath, **where: Any) -> Walk:
        return Walk(
            self._fs, place, Filter(include_ignored=True), CallProgress(), self._root.cache.ignore_files, **where
        )


def _as_text(data: bytes, default: Encoding | None) -> str | None:
    """None where text would lose bytes: a client may save a resource, and nobody can get those back."""
    if kind_of(data) != "text" or media.sniff(data):
        return None
    encoding = detect(data, default)
    try:
        text = encoding.decode_exactly(data)
    except BadEncoding:
        return None
    return None if displayed(text) != text or (encoding.guessed and _CONTROL.search(text)) else text


def _described(path: str, entry: Entry) -> dict[str, Any]:
    known = {"size": entry.size, "mimeType": type_by_name(path)}
    named = {"uri": paths.to_uri(path), "name": paths.show(paths.name_of(path)), "title": paths.show(path)}
    return named | {key: value for key, value in known.items() if value is not None}
