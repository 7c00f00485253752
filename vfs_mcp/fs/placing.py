"""What a move or a copy must see to: secrets stay hidden, links stay inside, and bytes reach another store whole."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from .. import limits
from ..errors import Denied, NotFound, OutsideRoot, Unavailable
from . import links, paths
from .backend import Backend
from .confinement import Confinement
from .entry import Entry
from .paths import show
from .presets import AGENT_SETTINGS
from .rules import Rules

_LARGE_STREAMS = threading.Semaphore(limits.LARGE_STREAMS)


def check_secrets_stay_hidden(fs: Confinement, placed: list[tuple[Entry, str, Entry | None]]) -> None:
    """For a folder's move. `placed` is each entry, the folder first, with its new path and what is there now."""
    top = placed[0][0].path
    for entry, path, old in placed:
        is_folder = entry.kind == "directory"
        if not fs.rules.is_denied(entry.path, is_folder):
            fs.rules.check(path, is_folder, change=True)
            continue
        if not fs.same_store(entry.path, path):
            why = "cannot go to another mount"
        elif not fs.rules.is_denied(path, is_folder):
            why = "would no longer be hidden at the destination"
        elif old and not is_folder:
            why = "would replace another one at the destination"
        else:
            continue
        raise Denied(
            f"'{paths.show(top)}' holds a secret, which is denied, and {why}. "
            "Use copy_items, which leaves secrets out, or ask the user to move it."
        )


def check_links(fs: Confinement, arriving: Mapping[str, Entry], move: bool) -> None:
    """Refuse a link that would get round a rule, or newly point out of the root. `arriving` goes by the new paths."""

    target_now = partial(_target_now, fs)

    def target_afterwards(path: str) -> str | None:
        if path in arriving:
            return fs.link_target(arriving[path]) if arriving[path].kind == "link" else None
        return None if path in leaving else target_now(path)

    leaving = {entry.path for entry in arriving.values()} if move else set()
    for path, link in arriving.items():
        if link.kind != "link":
            continue
        rules = fs.rules.without_secrets if fs.rules.is_secret(link.path) else fs.rules
        if move:
            rules.check(link.path, folder=True, change=True)
        _check_as_folder(rules, path)
        if _leads_out(fs, path, target_afterwards) and not _leads_out(fs, link.path, target_now):
            raise OutsideRoot(
                f"The link '{paths.show(link.path)}' would point outside the root from there. "
                "Keep it at the same depth, take its target along, or delete it first."
            )


def check_new_link(fs: Confinement, path: str, targets: Mapping[str, str]) -> None:
    """The same, for one of the links that a command has made. `targets` has them all, by their paths."""
    _check_as_folder(fs.rules, path)
    if _leads_out(fs, path, lambda name: targets.get(name) or _target_now(fs, name)):
        raise links.leads_out(path)


def _target_now(fs: Confinement, path: str) -> str | None:
    """A missing name counts as a folder, since one may be made there later."""
    entry = fs.entry_or_none(path)
    return fs.link_target(entry) if entry and entry.kind == "link" else None


def _check_as_folder(rules: Rules, link: str) -> None:
    """A link may stand in for a folder, so the rules for folders, and for what they would hold, apply to it too."""
    rules.check(link, folder=True, change=True)
    for one in AGENT_SETTINGS:
        if paths.parent_of(one) == paths.folded(paths.name_of(link)):
            rules.check(paths.join(link, paths.name_of(one)), change=True, name=link)


def _leads_out(fs: Confinement, link: str, target_of: Callable[[str], str | None]) -> bool:
    """Whether it leaves its own store, which is all that a link can be followed in."""
    spellings = fs.backend.folder_spellings()
    top = "" if "" in spellings else link.partition("/")[0]
    homes = [spelling for spelling in spellings.get(top, ()) if "://" not in spelling]
    try:
        with suppress(NotFound):  # A loop leads nowhere.
            links.resolve(link, True, target_of, homes, top)
    except OutsideRoot:
        return True
    return False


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
