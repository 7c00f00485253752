"""Run one call: policy, tool, budget, audit. It knows no transport and no SDK."""

import copy
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from ..content.encoding import displayed
from ..errors import Cancelled, InvalidArgument, Unavailable, VfsError
from ..fs.faults import translate
from ..fs.paths import name_of, show
from ..fs.rooted import RootedFileSystem
from ..history.records import Author, new_session_label
from ..progress import CallProgress
from ..root import Root
from ..settings import ServerSettings
from ..tools.kit.reply import Reply, compact, failed_call, first_that_fit, no_room, with_hint
from ..tools.kit.seen import SeenFiles, new_memory
from ..tools.kit.tool import Call
from ..tools.request_review import with_owners_words
from .audit import AuditLog, paths_in
from .catalog import Offer, Rates, offers
from .thread_folder import handover_blocks, thread_folder

if TYPE_CHECKING:
    from .users.directory import Grants

log = logging.getLogger(__name__)

_CLASH_NOTE_CHARS = 600
_CLASH_HINT = (
    "The owner has changed these in the root too. Replace each <<<<<<< draft ... >>>>>>> root block with what both "
    "sides need. If there is none, write or delete the path again."
)
# Revisions are dates, so they compare as text. An older client rejects a whole result that has a newer block.
_AUDIO_SINCE, _LINKS_SINCE = "2025-03-26", "2025-06-18"


class Dispatcher:
    """Serves the root's owner. `for_user` gives one that serves a signed-in user."""

    user: str | None = None
    grants: "Grants | None" = None
    open_review: Callable[[str], bool] | None = None  # It is set where the client runs on the owner's own machine.

    def __init__(self, root: Root, settings: ServerSettings) -> None:
        self.root, self.settings = root, settings
        self.thread = thread_folder(root, settings)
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
                reply.blocks += handover_blocks(call, revision >= _LINKS_SINCE and not self.settings.no_links)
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
