"""The owner's commands for the history: `vfs-mcp history`, `undo`, `forget` and `import-history`."""

import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

from .. import limits
from ..changes.describing import describe, joined, net_effect, shown_rows
from ..changes.listing import Change, Listing, is_within_any, of_session
from ..commands.running.copies import Copies
from ..errors import InvalidArgument, NotFound, VfsError
from ..fs.rooted import RootedFileSystem
from ..fs.rules import CombinedRules, PathRules, Rules
from ..history import forgetting
from ..history.records import Damaged, Record
from ..history.rows import shown_paths
from ..history.sqlite import SqliteDatabase, copy_history
from ..host_files import user_state_folder
from ..layers.mounts.rules import MountRules
from ..root import Root
from ..server.dispatch import Dispatcher
from ..settings import DatabaseUrl
from ..tools.history import UNDO, item_of, names_of, owners_tool
from .commands import ANY_REVISION, WHOLE_REPLIES
from .flags import Flags
from .setup import Setup
from .terminal import escaped, in_columns, local_time, painted, progress, say, show

log = logging.getLogger(__name__)
_DEFAULT_LIMIT = 20
_PATHS_WIDTH = 60


def history(flags: Flags) -> int:
    if flags.get("limit", 1) < 1:
        raise InvalidArgument("--limit must be 1 or more.")
    setup = Setup(flags)
    with _opened(setup, flags, shows_text=bool(flags.keys() & {"id", "since", "session"})) as root:
        fs = RootedFileSystem(root.fs.backend, _owners_rules(setup, root))
        wanted = {name for path in flags.get("path", ["."]) for name in names_of(fs, path)}
        changes, diff = _found(root, fs.rules, flags, wanted)
        data = [_listed(change) for change in changes] if "json" in flags else []
        lines = _table(changes)
    if diff is None:
        whose = " of that user" * ("user" in flags)
        nothing = f"No changes{whose} are recorded for {'this root' if '' in wanted else 'these paths'}."
        show(flags, data, lines if changes else [nothing])
    else:
        show(flags, {"changes": data, "diff": diff}, [*lines, "", *_diff_lines(diff or "No file is different.")])
    return 0


def _owners_rules(setup: Setup, root: Root) -> Rules:
    """The owner finds a change to a secret too, except where deny_secrets is set in so many words."""
    if "deny_secrets" in setup.root.model_fields_set:
        return root.fs.rules
    strict = {name: mount for name, mount in root.mounts.items() if setup.mounts[name].get("deny_secrets")}
    return CombinedRules(root.fs.rules.without_secrets, MountRules(PathRules(), strict))


def _found(root: Root, rules: Rules, flags: Flags, wanted: set[str]) -> tuple[list[Change | Damaged], str | None]:
    """The changes, newest first, and their diff if they were named."""
    assert root.changes.history
    listing = Listing(rules, root.changes.history)
    since, session, user = _once(flags, "since"), _once(flags, "session"), _once(flags, "user")
    if "id" in flags:
        changes = [one for one in listing.back_to(flags["id"])[0] if one.is_by(user)]
        return list(changes), _diff(root, changes[::-1], wanted, is_net=False)
    if since or session:
        changes = listing.since(since) if since else listing.oldest_first()
        changes = [one for one in (of_session(changes, session) if session else changes) if one.is_by(user)]
        diff = _diff(root, changes, wanted, is_net=True)
        return list(islice((one for one in reversed(changes) if one.touches(wanted)), flags.get("limit"))), diff
    pending = (Change(listing, one, set()) if isinstance(one, Record) else one for one in listing.history.pending())
    finished = (one for one in listing.newest_first() if isinstance(one, Damaged) or one.touches(wanted))
    found = (one for one in chain(pending, finished) if isinstance(one, Damaged) or one.is_by(user))
    return list(islice(found, flags.get("limit", _DEFAULT_LIMIT))), None


def _diff(root: Root, oldest_first: list[Change], wanted: set[str], is_net: bool) -> str:
    """The owner finds every change, but its text is shown under the server's rules, which may deny secrets."""
    assert root.changes.history
    listing = Listing(root.fs.rules, root.changes.history)
    changes = [Change(listing, one.record, None if one.undone else one.undone_keys) for one in oldest_first]
    notes = [f"Change {one.id} was dropped for room, and is left out.\n" for one in changes if one.is_dropped]
    notes += [
        f"Change {whole.id} touched a secret, whose bytes only --allow-secrets shows.\n"
        for whole, shown in zip(oldest_first, changes, strict=True)
        if len(shown.rows_on(wanted)) < len(whole.rows_on(wanted))
    ]
    each = (row for change in changes for row in shown_rows(change, change.rows_on(wanted)))
    rows = net_effect(changes, wanted) if is_net else list(each)
    return joined(chain(notes, describe(root.fs, root.changes.stored, rows)))


def undo(flags: Flags) -> int:
    arguments = {"ids": flags.get("id"), "since": _once(flags, "since"), "session": _once(flags, "session")}
    arguments |= {"paths": flags.get("path"), "merge": flags.get("merge"), "dry_run": flags.get("dry_run")}
    setup = Setup(WHOLE_REPLIES | flags)
    with _opened(setup, flags, shows_text="dry_run" in flags) as root, progress("Undoing") as watched:
        setup.spare_history(root)
        dispatcher = Dispatcher(root, setup.server)
        if UNDO.name not in dispatcher.offers:
            raise InvalidArgument("--read-only, --tools or --deny-operation, or their keys, forbid an undo. Lift that.")
        tool = owners_tool("force" in flags, _once(flags, "user"))  # A command may have taken the name.
        offer = replace(dispatcher.offer(tool.name), tool=tool)
        reply = dispatcher.call(offer, arguments, watched, ANY_REVISION, by_owner=True)
    answer = json.loads(reply.text)
    if reply.is_error:
        can_force = answer["code"] == "CONFLICT" and "has changed since" in answer["error"] and "force" not in flags
        advice = " --force puts the old bytes back all the same, and the history keeps what that replaces." * can_force
        if answer["code"] in ("DENIED", "NOT_FOUND") and "dry_run" in flags and setup.root.deny_secrets:
            advice = " A dry run reaches a change to a secret only with --allow-secrets."
        raise VfsError(f"{answer['code']}: {answer['error']}{advice}")
    show(flags, answer | reply.notes, _undo_report(answer, reply.notes))
    return 0


def forget(flags: Flags) -> int:
    if ("path" in flags) == ("all" in flags):
        raise InvalidArgument("This cannot be undone, so name what to forget: either --path PATH or --all.")
    setup = Setup(flags)
    if setup.is_above and "all" in flags:
        raise InvalidArgument("This cannot be undone, so name that root, or run the command there.")
    with setup.opened() as root:
        wanted = {root.fs.parse(path) for path in flags.get("path", ["."])}
        for path in list(wanted):
            with suppress(OSError):  # A write through a link is recorded under the link's target.
                wanted.add(root.fs.backend.resolve(path, True))
        is_named, names = partial(is_within_any, folders=wanted), root.draft_names()
        root.changes.recover()
        with root.changes.locks.held([""], limits.LOCK_SECONDS):
            count, twins = forgetting.forget([root.log, *map(root.log.of_draft, names)], is_named)
            root.log.database.scrub()
        root.erase_cache()
        if busy := Copies(root.cache_folder).erase():
            log.warning("%d command(s) are still running. Their copies are erased when they end.", busy)
        done = f"Erased from {count:,} change(s)" if count else "Found nothing to erase in this root's history"
        say([f"{done}, and emptied the cache. The root itself is as it was."])
        if twins:
            say(["These other files had the very same bytes, which their undo needs. To erase those, forget them too:"])
            say([f"  {escaped(path)}" for path in twins])
        for name in names:
            if any(is_named(path) for row in root.open_draft(name).store.changes().rows for path in row.paths):
                log.warning("The draft '%s' still has work at these paths. `vfs-mcp draft drop` discards it.", name)
    return 0


def import_history(flags: Flags) -> int:
    setup = Setup(flags := flags | {"draft": None})
    if not isinstance(setup.root.history, DatabaseUrl) or all(url.startswith("memory://") for url in setup.urls):
        raise InvalidArgument(
            "Name a root that lasts, and the database to copy into: --history postgresql://HOST/NAME."
        )
    before = Setup(flags | {"history": flags.get("from", user_state_folder())})
    with setup.opened() as root, before.opened() as old:
        source = old.log.database
        if not (isinstance(source, SqliteDatabase) and old.log.database.query("SELECT 1 FROM logs")):
            raise NotFound(f"{before.root.history} holds no history of this root. Name its state folder with --from.")
        with old.changes.locks.held([""], limits.LOCK_SECONDS):
            count = copy_history(source, root.log.database)
        say([f"Copied {count:,} change(s) and {len(root.draft_names(with_changes=True)):,} draft(s)."])
        say([f"Start every server with this --history. Then delete {source.place}, which `forget` no longer reaches."])
    return 0


@contextmanager
def _opened(setup: Setup, flags: Flags, shows_text: bool) -> Iterator[Root]:
    """The root, for a command that needs its history. It says which other histories the owner may have meant."""
    if "id" in flags and flags.keys() & {"since", "session"}:
        raise InvalidArgument("Name the changes in one way: by --id, or else by --since or --session.")
    setup.refuse_path_as_root(flags.get("root", "."))
    if setup.root.no_history:
        raise InvalidArgument("History is off (no_history), so there is nothing to list or undo.")
    if all(url.startswith("memory://") for url in setup.urls):
        raise InvalidArgument("A memory root's history lives in its server. Ask the agent to list or undo its changes.")
    reaches_secrets = not shows_text and "deny_secrets" not in setup.root.model_fields_set
    with setup.opened(deny_secrets=False) if reaches_secrets else setup.opened() as root:
        with suppress(VfsError):  # The command itself says what is wrong with the history.
            if not root.settings.draft and (names := root.draft_names(with_changes=True)):
                log.warning(
                    "The root's history leaves out the changes in drafts. To reach those, add --draft with one of: %s.",
                    ", ".join(names),
                )
        if note := root.note_on_other_history():
            log.warning("%s", note)
        yield root


def _once(flags: Flags, name: str) -> str | None:
    """An unset shell variable must not widen an undo to every change."""
    values: list[str] = flags.get(name, [])
    if len(values) > 1 or "" in values:
        raise InvalidArgument(f"Give --{name} once, with a value. `vfs-mcp history` shows them.")
    return values[0] if values else None


def _listed(change: Change | Damaged) -> dict[str, Any]:
    """For --json: what list_changes gives, with all the paths and the table's state."""
    if isinstance(change, Damaged):
        return {"id": str(change.number), "state": "damaged"}
    return item_of(change, shown_paths(change.rows_on([""])), limits.REQUEST_BYTES) | {"state": _state(change)}


def _undo_report(answer: dict[str, Any], notes: dict[str, Any]) -> list[str]:
    """What undo_changes answered."""
    ids = answer.get("ids") or [answer["id"]]
    named = f"change {ids[0]}" if len(ids) == 1 else f"changes {', '.join(ids)}"
    if answer.get("dry_run"):
        lines = [f"Undoing {named} would do this. Nothing was changed.", "", *_diff_lines(answer["diff"])]
    else:
        lines = [answer.get("message") or f"Undid {named}:", *_indented(answer["paths"], notes.get("omitted", 0))]
    for key, title in (
        ("merged", "Later changes are kept in:"),
        ("kept_folders", "These folders hold newer entries, and are kept:"),
        ("not_restored", "No copy was kept of these, or they are devices, sockets or FIFOs:"),
        ("left", "These were left as they are:"),
    ):
        if key in notes:
            lines += [title, *_indented(notes[key])]
    if "change_id" in notes:
        lines.append(f"To redo it, undo change {notes['change_id']}.")
    return lines


def _indented(paths: list[str], omitted: int = 0) -> list[str]:
    return [f"  {escaped(path)}" for path in paths] + [f"  and {omitted} more"] * bool(omitted)


def _diff_lines(diff: str) -> Iterable[str]:
    return painted(diff.replace("\r\n", "\n").removesuffix("\n").split("\n"))


def _table(changes: Iterable[Change | Damaged]) -> list[str]:
    rows = [["ID", "TIME", "SESSION", "USER", "TOOL", "STATE", "PATHS"], *map(_row, changes)]
    return in_columns(rows if any(row[3] for row in rows[1:]) else [row[:3] + row[4:] for row in rows])


def _row(change: Change | Damaged) -> list[str]:
    if isinstance(change, Damaged):
        return [str(change.number), "", "", "", "", "damaged", "its record cannot be read"]
    header, undone_ids = change.header, list(change.header.undoes)
    what_it_undoes = undone_ids[0] if len(undone_ids) == 1 else f"{len(undone_ids)} changes"
    user = escaped(header.author.user or ", ".join(header.authors))
    tool = f"undo of {what_it_undoes}" if undone_ids else header.tool
    paths = _paths_cell(change.summary.first_paths, change.summary.path_count)
    return [change.id, local_time(change.record.time), header.author.session or "", user, tool, _state(change), paths]


def _state(change: Change) -> str:
    if change.record.status == "pending":
        return "running, or awaits recovery"
    if change.undone:
        return "undone"
    if change.undone_keys:
        return "partly undone"
    return "permanent" if change.header.permanent else ""


def _paths_cell(paths: list[str], total: int) -> str:
    """As many paths as fit the column, but at least one."""
    count = 1
    while count < len(paths) and len(", ".join(paths[: count + 1])) <= _PATHS_WIDTH:
        count += 1
    text = escaped(", ".join(paths[:count]))
    return f"{text} and {total - count} more" if count < total else text
