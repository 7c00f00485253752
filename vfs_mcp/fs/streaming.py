"""Copy a file from one store of a tree to another."""

import hashlib
import threading
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import Any

from .. import limits
from ..errors import Unavailable
from .backend import Backend
from .entry import Entry
from .paths import show

_LARGE_STREAMS = threading.Semaphore(limits.LARGE_STREAMS)


def carried_mode(tree: Backend, source: Entry, path: str) -> dict[str, Any]:
    """The permissions of a copy at this path, if its store has any. It never inherits setuid."""
    if source.mode is None or not tree.store_at(path).capabilities.modes:
        return {}
    if tree.store_at(source.path).capabilities.modes:
        return {"mode": source.mode & 0o777}
    # Whatever mode an archive names, the owner of a copy can use it, and no one else can change it.
    return {"mode": source.mode & 0o755 | (0o700 if source.kind == "directory" else 0o600)}


def stream_copy(
    tree: Backend,
    source: Entry,
    path: str,
    replaces: Entry | None,
    tag: str,
    attributes: Mapping[str, Any] | None = None,
    reads_back: bool = False,
) -> str | None:
    """Like `copy_file`. It returns only once the copy has as many bytes as the source gave, to its very end.

    Before a move removes the source, it `reads_back` the copy too.

    Owners and headers mean nothing in another store, so unless `attributes` are given, only the permissions go along.
    """
    capabilities = tree.store_at(path).capabilities
    if attributes is None:
        attributes = carried_mode(tree, source, path)
    sent, size = hashlib.sha256(), 0

    def counted() -> Iterator[bytes]:
        nonlocal size
        for chunk in tree.chunks(source):
            sent.update(chunk)
            size += len(chunk)
            yield chunk

    with _LARGE_STREAMS if (source.size or 0) > limits.CHUNK_BYTES else nullcontext():
        tree.write(path, counted(), replaces=replaces, attributes=attributes, tag=tag)
        copy, arrived = tree.entry(path), hashlib.sha256()
        for chunk in tree.chunks(copy) if reads_back else ():
            arrived.update(chunk)
    if arrived.digest() != sent.digest() if reads_back else copy.size not in (None, size):
        raise Unavailable(f"The copy of '{show(source.path)}' is not whole, so the original was kept. Retry.")
    return str(copy.version) if capabilities.content_versions else None
