"""Run one call: policy, tool, budget, hand-over of files, audit. It knows no transport and no SDK."""

import copy
import json
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import limits
from ..content import media
from ..content.encoding import displayed
from ..errors import Cancelled, InvalidArgument, Unavailable, VfsError
from ..fs import paths
from ..fs.entry import Entry
from ..fs.faults import reason, translate
from ..fs.paths import name_of, show
from ..fs.rooted import RootedFileSystem
from ..fs.types import type_by_name
from ..history.records import Author, new_session_label
from ..host_files import open_private
from ..progress import CallProgress
from ..root import Root
from ..settings import ServerSettings
from ..timestamps import timestamp
from ..tools.kit.reply import Item, Reply, compact, failed_call, first_that_fit, media_block, no_room, with_hint
from ..tools.kit.seen import SeenFiles, new_memory
from ..tools.kit.tool import Call
from ..tools.request_review import with_owners_words
from .catalog import Offer, Rates, offers

log = logging.getLogger(__name__)
_ITEM_KEYS = ("items", "changes", "operations", "edits")
_MOST_PATHS = 2_000
if TYPE_CHECKING:
    from .users.directory import Grants


_CLASH_NOTE_CHARS = 600
_CLASH_HINT = (
    "The owner has changed these in the root too. Replace each <<<<<<< draft ... >>>>>>> root block with what both "
    "sides need. If there is none, write or delete the path again."
)
# Revisions are dates, so they compare as text. An older client rejects a whole result that has a newer block.
_AUDIO_SINCE, _LINKS_SINCE = "2025-03-26", "2025-06-18"


class AuditLog:
    """One JSON line for each call: who did what to which paths, and never any content. With no file there is none."""

    def __init__(self, file: Path | None) -> None:
        self.file = file
        try:
            if file:
                open(file, "ab", opener=open_private).close()
        except OSError as error:
            raise InvalidArgument(f"The audit log '{file}' cannot be written: {reason(error)}. Fix the path.") from None

    def record(self, tool: str, paths: list[str], outcome: str, began: float, **more: Any) -> None:
        """`began` is on the monotonic clock."""
        if self.file is None:
            return
        named = list(dict.fromkeys(path[: limits.PATH_BYTES] for path in paths))
        more["omitted"] = len(named[_MOST_PATHS:])
        entry = {
            "time": timestamp(),
            "tool": tool[:200],
            "paths": named[:_MOST_PATHS],
            "outcome": outcome,
            "duration_ms": round((time.monotonic() - began) * 1000, 3),
        } | {key: value for key, value in more.items() if value}
        try:
            # Opened each time, so that rotation works. One append is whole among others, and ASCII has no line breaks.
            with open(self.file, "ab", buffering=0, opener=open_private) as file:
                file.write(json.dumps(entry, separators=(",", ":")).encode() + b"\n")
        except OSError as error:
            log.error("A call to %s is missing from the audit log: %s.", entry["tool"], reason(error))


def paths_in(arguments: dict[str, Any], nested: bool = False) -> Iterator[str]:
    """The paths that a call names, whether or not its arguments are valid."""
    keys = [key for key in ("path", "file_path", "paths", *(() if nested else _ITEM_KEYS)) if key in arguments]
    # Beside a path, these are a model's guess at the arguments of an edit, and hold content.
    for key in keys or ("source", "destination", *(() if nested else ("old", "new"))):
        value = arguments.get(key)
        for one in _listed(value) if key in ("paths", *_ITEM_KEYS) else [value]:
            if key in _ITEM_KEYS:
                yield from (path for item in _listed(one) if isinstance(item, dict) for path in paths_in(item, True))
            elif isinstance(one, str):
                yield one


def _listed(value: Any) -> list[Any]:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return value if isinstance(value, list) else [value]


class Dispatcher:
    """Serves the root's owner. `for_user` gives one that serves a signed-in user."""

    user: str | None = None
    grants: "Grants | None" = None
    open_review: Callable[[str], bool] | None = None  # It is set where the client runs on the owner's own machine.

    def __init__(self, root: Root, settings: ServerSettings) -> None:
        self.root, self.settings = root, settings
        self.thread = _thread_folder(root, settings)
        self.offers, self.rates = offers(root, settings), Rates()
        self.schema = cache(lambda name: self.offers[name].tool.schema())  # They are large, so all users share them.
        self.audit = AuditLog(settings.audit_log)
        self._author = Author(new_session_label())
        self._memory = new_memory()
        if settings.audit_log:  # It names paths that its reader may have no right to know.
            root.hide(settings.audit_log)
        if settings.commands:
            root.protect(settings.commands)
        if self.may_change:
            root.begin_recovery()

    def for_user(self, grants: "Grants", thread: str, offers: dict[str, Offer], rates: Rates) -> "Dispatcher":
        """It shares the store, the settings and the audit log with this one. `thread` ends in the user's name."""
        theirs = copy.copy(self)
        theirs.user, theirs.grants, theirs.thread, theirs.offers = grants.user, grants, thread, offers
        theirs.root, theirs.rates = self.root.for_user(grants, name_of(thread)), rates
        theirs._author = Author(user=grants.user)
        return theirs

    @property
    def sees_all(self) -> bool:
        """It is false if the caller's grants hide some folders."""
        return self.grants is None or not self.grants.denies_any

    @property
    def fs(self) -> RootedFileSystem:
        """The caller's view of the root."""
        return self.root.fs

    @property
    def may_change(self) -> bool:
        return not all(offer.metadata.behavior.read_only for offer in self.offers.values())

    @property
    def listing(self) -> list[dict[str, Any]]:
        offered = (offer for offer in self.offers.values() if offer.listed)
        return [offer.wire_form(self.thread, self.schema(offer.tool.name)) for offer in offered]

    def offer(self, name: str) -> Offer:
        if name not in self.offers:
            self.audit.record(name, [], "error", time.monotonic(), user=self.user, codes=["UNKNOWN_TOOL"])
            listed = [known for known, offer in self.offers.items() if offer.listed]
            raise InvalidArgument(f"This server has no tool '{displayed(name[:100])}'. It has: {', '.join(listed)}.")
        return self.offers[name]

    def call(
        self,
        offer: Offer,
        arguments: dict[str, Any],
        progress: CallProgress,
        revision: str,
        author: Author | None = None,
        by_owner: bool = False,
    ) -> Reply:
        """Run a tool. Every failure becomes a reply, except `Cancelled`.

        `author` is given over HTTP. Otherwise the server has one client, and all its calls are one session.
        """
        root, caller = self.root, self._caller(author)
        is_command, in_draft = "opaque" in offer.tool.behavior.operations, root.settings.draft
        needs_paths = not is_command and (in_draft or not offer.metadata.behavior.read_only)
        call = Call(
            root=root,
            fs=root.fs,
            tool=offer.tool.name,
            budget=self.settings.max_output,
            progress=progress,
            thread=self.thread,
            author=caller,
            # The caller has not seen what a command writes, so that counts as someone else's change.
            seen=SeenFiles(self._memory, Author() if is_command else caller, root.fs),
            named=list(paths_in(arguments)) if needs_paths else [],
            by_owner=by_owner,
            by_admin=bool(self.grants and self.grants.is_admin),
            audio=revision >= _AUDIO_SINCE,
            download_seconds=self.settings.download_links,
            open_review=self.open_review,
            audit=partial(self._record, arguments, time.monotonic()),
            recovered=root.changes.wait_for_recovery(),
        )
        reply = None
        try:
            run = partial(self._run, offer, call, arguments)
            reply = with_owners_words(call, run) if in_draft else run()
            if call.rows:
                reply.blocks += _handover_blocks(call, revision >= _LINKS_SINCE and not self.settings.no_links)
            return reply
        finally:
            call.audit(call, reply)

    def seen_by(self, author: Author | None) -> SeenFiles:
        return SeenFiles(self._memory, self._caller(author), self.fs)

    def _caller(self, author: Author | None) -> Author:
        return self._author if author is None else Author(author.session, self.user)

    def _record(self, arguments: dict[str, Any], began: float, call: Call, reply: Reply | None) -> None:
        if self.audit.file is None:
            return
        # A command's arguments are the operator's own, so one that is called `path` may hold anything.
        named = [] if "opaque" in self.offers[call.tool].metadata.behavior.operations else list(paths_in(arguments))
        changed = [show(path) for row in call.rows if not row.on_folder for path in row.paths]
        codes = sorted(set(reply.codes)) if reply else []
        self.audit.record(
            call.tool, named + changed, outcome_of(reply), began, user=self.user, codes=codes, change_id=call.change_id
        )

    def _run(self, offer: Offer, call: Call, arguments: dict[str, Any]) -> Reply:
        try:
            call.progress.check()
            if offer.per_minute:
                self.rates.admit(offer.per_minute)
            reply = _in_draft(offer, call, arguments) if call.root.settings.draft else offer.tool.run(call, arguments)
            if len(reply.text) + len(reply.notes_text) > call.budget:
                if not call.rows:
                    raise no_room()
                reply = Reply(compact({"success": True}), {"hint": str(no_room()), "change_id": call.change_id})
        except OSError as error:
            return failed_call(translate(error, next(paths_in(arguments), "")), call.budget)
        except Cancelled:
            raise
        except Exception as error:
            log.exception("%s failed", call.tool)
            fault = f"The server failed ({type(error).__name__}); its log has the details. Check the files, then retry."
            return failed_call(Unavailable(fault), call.budget)
        return reply


def _in_draft(offer: Offer, call: Call, arguments: dict[str, Any]) -> Reply:
    """The reply names the clashing files that it reads, finds or changes. Room for that is set aside beforehand."""
    draft, budget = call.root.drafted, call.budget
    call.budget -= min(budget // 5, _CLASH_NOTE_CHARS) if draft.store.changes().rows else 0
    try:
        reply = offer.tool.run(call, arguments)
    finally:
        room, call.budget = budget - call.budget, budget
    named = {row.path for row in call.rows}
    for given in call.named:
        with suppress(VfsError):
            named |= {call.fs.parse(one) for one in (given, given.partition(":")[0])}

    def is_mentioned(key: str) -> bool:
        return compact(show(key)) in reply.text or f"==> {show(key)}" in reply.text

    with suppress(OSError):
        if clashes := [show(path) for path in draft.clashes(named, is_mentioned) if not call.fs.rules.is_denied(path)]:
            listed = first_that_fit(clashes, room // 2)
            notes = reply.notes | {"clashes": listed} | ({"total_clashes": len(clashes)} if listed != clashes else {})
            reply.notes = with_hint(notes, _CLASH_HINT) if room >= _CLASH_NOTE_CHARS else notes
    return reply


def outcome_of(reply: Reply | None) -> str:
    if reply is None:
        return "cancelled"
    if reply.is_error:
        return "error"
    return "partial" if reply.codes else "ok"


def wire_form(reply: Reply) -> dict[str, Any]:
    content = [{"type": "text", "text": displayed(reply.text)}, *reply.blocks]
    if reply.notes:
        content.append({"type": "text", "text": displayed(reply.notes_text)})
    return {"content": content, "isError": reply.is_error}


def _thread_folder(root: Root, settings: ServerSettings) -> str:
    """Among mounts it lies in the first writable one, unless the operator began it with a mount's name."""
    try:
        path = root.fs.parse(settings.thread_dir)
    except VfsError as error:
        raise InvalidArgument(f"--thread-dir must be a folder inside the root. {error}") from None
    writable = [name for name, mount in root.mounts.items() if mount.writable and not mount.failure]
    named = root.mounts.get(path.partition("/")[0]) if "thread_dir" in settings.model_fields_set else None
    if named and not named.writable:
        raise InvalidArgument(f"--thread-dir lies in the read-only mount '{named.name}'. Name a folder in another.")
    if path and writable and not named:
        path = paths.join(writable[0], path)
    with suppress(OSError):  # changes are known by the paths that links lead to
        path = root.fs.backend.resolve(path, True)
    return path


def _handover_blocks(call: Call, links: bool) -> list[Item]:
    """They hand the user the new files of the thread folder."""
    blocks, room = [], limits.MEDIA_BYTES
    for row in call.handed_over(call.rows)[: limits.LINKS_PER_REPLY]:
        size = (row.after and row.after.size) or 0
        file, kind = Entry(row.path, "file"), None
        with suppress(VfsError):  # the change stands, whatever becomes of its preview
            head = call.fs.cat_file(file, 0, limits.SNIFF_BYTES)
            kind = media.mime_type(head, type_by_name(row.path))
            if size <= room and (media.sniff(head) or "").startswith("image/"):
                from ..content import images  # Importing Pillow would slow every start.

                data = head if len(head) >= size else call.fs.cat_file(file, 0, size)
                if images.can_send_unchanged(data):  # A hand-over is the file's exact bytes, so it is never scaled.
                    blocks.append(media_block(kind, data))
                    room -= size
        if links:
            link = {"type": "resource_link", "uri": paths.to_uri(row.path), "name": show(name_of(row.path))}
            # A folder's files, and a command's, have no item of their own in the JSON to carry this.
            if note := call.download_note(row):
                link["description"] = note.get("warning") or f"Download: {note['url']}"
            blocks.append(link | {"size": size} | ({"mimeType": kind} if kind else {}))
    return blocks
