"""list_changes and undo_changes: show the history and its diffs, and take changes back, whole or for some files."""

from contextlib import suppress
from functools import partial

from pydantic import Field

from .. import limits
from ..changes.commit import Proposal
from ..changes.describing import describe, joined, net_effect, shown_rows
from ..changes.listing import Change, Listing, of_session
from ..changes.recovery import Recovered
from ..changes.undo import Undo, UndoRequest
from ..errors import InvalidArgument, NotFound, OutsideRoot, VfsError
from ..fs.paths import show
from ..fs.rooted import RootedFileSystem
from ..fs.rules import Rules
from ..history.records import Damaged
from ..history.rows import shown_paths
from .kit.arguments import Arguments
from .kit.notes import change_note, with_note
from .kit.reply import Item, Reply, first_that_fit, fitted, no_room, with_hint
from .kit.tool import CHANGES, READS, Call, Tool, has_history, tool

_LIST = """
List the changes that this server's tools made to the root, newest first, with the ids that undo_changes takes. path
keeps those that touched that file or folder. id gives that one change with its diff; since, the net diff of that
change and all later ones.
"""
_UNDONE_IDS_LISTED = 20
_UNDO = """
Take back a write, edit, move, copy or delete: use it at once after a mistake, instead of retyping content. With no
arguments it undoes your newest change; call it again to go further back. id or ids are change_ids; since takes that
change and your later ones; paths keeps to those files. It refuses if a file has changed since, unless merge can keep
the later edits. An undo can itself be undone.
"""
_NAMED_IN_NOTES = 5


class ListChanges(Arguments):
    limit: int = Field(20, ge=1, le=limits.BATCH_ITEMS)
    path: str | None = None
    id: str | None = None
    since: str | None = None
    session: str | None = None
    user: str | None = None


def list_changes(call: Call, arguments: ListChanges) -> Reply:
    history = call.root.changes.history
    assert history
    listing, wanted = Listing(call.fs.rules, history), set(names_of(call.fs, arguments.path or "."))
    if arguments.id and (arguments.since or arguments.session or arguments.user):
        raise InvalidArgument("Give id for one change, or else since, session or user for several.")
    if arguments.id:
        return _one_change(call, listing.back_to([arguments.id])[0][0], wanted)
    if arguments.since:
        changes = listing.since(arguments.since)
        changes = of_session(changes, arguments.session) if arguments.session else changes
        return _net_effect(call, [change for change in changes if change.is_by(arguments.user)], wanted)
    return _newest_changes(call, listing, arguments, wanted)


def names_of(fs: RootedFileSystem, given: str) -> list[str]:
    """The names that a path may be recorded under. A write through a link is recorded under the link's target."""
    names = [fs.locate(given, follow=False).path]
    with suppress(OutsideRoot, NotFound):
        names.append(fs.locate(given).path)
    return names


def _newest_changes(call: Call, listing: Listing, arguments: ListChanges, wanted: set[str]) -> Reply:
    items: list[Item] = []
    damaged: list[Damaged] = []
    for found in call.progress.watching(listing.newest_first()):
        if isinstance(found, Damaged):
            damaged.append(found)
        elif (
            arguments.session in (None, found.header.author.session)
            and found.is_by(arguments.user)
            and found.touches(wanted)
        ):
            items.append(item_of(found, found.summary.first_paths, call.budget // 3, call.fs.rules))
            if len(items) == arguments.limit:
                break
    notes = with_hint({"damaged": len(damaged)}, str(damaged[0])) if damaged else {}
    return fitted(items, call.budget, notes)


def _one_change(call: Call, change: Change, wanted: set[str]) -> Reply:
    diff = joined(describe(call.fs, call.root.changes.stored, shown_rows(change, change.rows_on(wanted))), call.budget)
    paths = shown_paths(change.rows_on([""]))[: limits.BATCH_ITEMS]
    return fitted([item_of(change, paths, call.budget // 3, call.fs.rules) | {"diff": diff}], call.budget, {})


def _net_effect(call: Call, changes: list[Change], wanted: set[str]) -> Reply:
    rows = net_effect(changes, wanted)
    answer = {
        "ids": [change.id for change in changes if change.touches(wanted)],
        "paths": shown_paths(rows),
        "diff": joined(describe(call.fs, call.root.changes.stored, rows), call.budget),
    }
    dropped = sum(change.is_dropped and call.author.user in (None, change.header.author.user) for change in changes)
    hint = "Some of these changes were dropped for room, and the diff leaves them out."
    return _fitted_object(answer, call.budget, with_note({}, "dropped_changes", dropped, hint))


def item_of(change: Change, paths: list[str], room: int, rules: Rules | None = None) -> Item:
    header, named, path_count = change.header, first_that_fit(paths, room), change.summary.path_count
    undone, partly_undone = _undone_within(change, rules)
    item = {"id": change.id, "time": change.record.time, "tool": header.tool, "paths": named, "undone": undone}
    undone_ids = list(header.undoes)
    more = {
        "session": header.author.session,
        "user": header.author.user,
        "authors": list(header.authors),
        "total_paths": path_count if len(named) < path_count else None,
        "undoes": undone_ids[0] if undone_ids else None,
        "undoes_all": first_that_fit(undone_ids[:_UNDONE_IDS_LISTED], room // 2) if len(undone_ids) > 1 else None,
        "total_undoes": len(undone_ids) if len(undone_ids) > 1 else None,
        "permanent": header.permanent,
        "partly_undone": partly_undone,
    }
    return item | {key: value for key, value in more.items() if value}


def _undone_within(change: Change, rules: Rules | None) -> tuple[bool, bool]:
    """Whether it is undone wholly, and whether partly. What lies outside a user's grants must not show in either."""
    if change.undone or not (change.undone_keys and rules and rules.user):
        return change.undone, bool(change.undone_keys) and not change.undone
    granted = [row for row in change.record.rows if not all(map(rules.without_secrets.is_denied, row.paths))]
    undone = {change.undone_keys.issuperset(row.keys) for row in granted}
    return undone == {True}, len(undone) > 1


LIST = tool("list_changes", "List changes", _LIST, READS, ListChanges, list_changes, needs=has_history)


class UndoChanges(Arguments):
    id: str | None = None
    paths: list[str] = []  # noqa: RUF012
    ids: list[str] = []  # noqa: RUF012
    since: str | None = None
    session: str | None = None
    merge: bool = False
    dry_run: bool = False


def undo_changes(call: Call, arguments: UndoChanges, force: bool = False, user: str | None = None) -> Reply:
    """Only the owner's command can `force` the old bytes back over later edits, or keep to one `user`."""
    changes, request = call.root.changes, _request(call, arguments, force, user)
    assert changes.history
    prepare = partial(Undo, call.fs, changes.history, changes.stored, request)
    if request.is_bare and call.recovered:
        return _only_recovered(call)
    if arguments.dry_run:
        undo = prepare()
        return _reply(call, arguments, undo, {"dry_run": True, "diff": joined(undo.diff(), call.budget)})
    made: list[Undo] = []

    def propose(recovered: list[Recovered]) -> Proposal[None] | None:
        made[:] = [] if request.is_bare and recovered else [prepare()]
        return made[0].proposal(call.tool) if made else None

    locked: set[str] = set()
    with suppress(VfsError):  # It is raised under the lock, unless a recovery has done away with its cause.
        locked = prepare().paths
    call.commit_proposed(propose, locked)
    return _reply(call, arguments, made[0], {}) if made else _only_recovered(call)


def _request(call: Call, arguments: UndoChanges, force: bool, user: str | None) -> UndoRequest:
    ids = [arguments.id, *arguments.ids] if arguments.id else arguments.ids
    if ids and (arguments.since or arguments.session):
        raise InvalidArgument("Name the changes in one way: by id or ids, or else by since or session.")
    request = UndoRequest(
        caller=call.author,
        by_owner=call.by_owner,
        by_admin=call.by_admin,
        user=user,
        ids=ids,
        since=arguments.since,
        session=arguments.session,
        only=[_changeable_names(call, given) for given in arguments.paths],
        merge=arguments.merge,
        force=force,
    )
    _refuse_empty_lists(arguments, request)
    return request


def _changeable_names(call: Call, given: str) -> list[str]:
    """A folder that cannot be changed itself, such as a mount, may still hold files that can."""
    names = names_of(call.fs, given)
    if (entry := call.fs.entry_or_none(names[0])) is None or entry.kind != "directory":
        call.fs.locate(given, follow=False, change=True)
    return names


def _refuse_empty_lists(arguments: UndoChanges, request: UndoRequest) -> None:
    """A list that came out empty by mistake must not widen an undo. A strict client blanks the other arguments too."""
    sent = arguments.model_fields_set
    is_alone = request.is_bare and not arguments.paths and sent.isdisjoint(("id", "since", "session"))
    if "paths" in sent and not arguments.paths and (is_alone or not request.is_bare):
        raise InvalidArgument('paths is empty, so nothing was undone. Name some files, or pass ["."] for all.')
    if "ids" in sent and is_alone:
        raise InvalidArgument("ids is empty, so nothing was undone. Name some changes, or leave it out for the newest.")


def _reply(call: Call, arguments: UndoChanges, undo: Undo, more: Item) -> Reply:
    is_one = not (arguments.ids or arguments.since or arguments.session)
    named = {"id": undo.ids[0]} if is_one else {"ids": undo.ids}
    notes = change_note(call)
    for key, paths, hint in (
        ("merged", undo.merged, "Later changes to the merged paths were kept."),
        ("kept_folders", undo.kept_folders, "Folders that hold newer entries were kept."),
        ("not_restored", undo.not_restored, "No copy was kept of these, or they are devices, sockets or FIFOs."),
    ):
        notes = with_note(notes, key, _first_few(call, paths), hint)
    hint = "Later changes that others made were left alone. To undo those too, name them by id."
    notes = with_note(notes, "left_alone", undo.left_alone, hint)
    if not (paths := shown_paths(undo.rows)):
        notes = with_hint(notes, "No file had to change.")
    return _fitted_object(named | {"success": True, "paths": paths} | more, call.budget, notes)


def _first_few(call: Call, paths: list[str]) -> list[str]:
    named = [show(path) for path in paths[:_NAMED_IN_NOTES] if not call.fs.rules.is_denied(path, folder=True)]
    while named and sum(map(len, named)) > call.budget // 12:
        named.pop()
    return [*named, f"and {len(paths) - len(named)} more"] if len(named) < len(paths) else named


def _fitted_object(answer: Item, budget: int, notes: Item) -> Reply:
    """One object with `paths`, and perhaps `ids` and a `diff`. What is cut to fit is counted."""
    answer = dict(answer)
    ids = answer.get("ids", [])
    if len(kept := first_that_fit(ids, budget // 6)) < len(ids):
        answer |= {"ids": kept, "total_ids": len(ids)}
    paths = answer["paths"]
    if "diff" not in answer:
        del answer["paths"]
        return fitted(paths, budget, notes, answer, key="paths")
    if len(kept := first_that_fit(paths, budget // 5)) < len(paths):
        answer |= {"paths": kept, "total_paths": len(paths)}
    reply = fitted([answer], budget, notes)
    if reply.text == "[]":
        raise no_room()
    reply.text = reply.text[1:-1]
    return reply


def _only_recovered(call: Call) -> Reply:
    """A bare undo after a kill is meant for the change that was cut short, and must not take the one before as well."""
    last, rules = call.recovered[0], call.fs.rules
    rows = [row for row in last.rows if not any(rules.is_denied(path, row.on_folder) for path in row.paths)]
    if last.stands:
        message = f"Change {last.id} was cut short, but all its results are in place, so it stands. Nothing was undone."
    else:
        message = f"Change {last.id} was cut short, and has now been rolled back. Nothing else was undone."
    notes: Item = {"change_id": last.recovery_id} if last.recovery_id else {}
    if left := [row.path for row in last.left if not (row.on_folder or rules.is_denied(row.path))]:
        notes = with_hint(notes | {"left": _first_few(call, left)}, "These were left as they are.")
    answer = {"id": last.id, "success": True, "recovered": True, "message": f"{message} Undo again to go further back."}
    return _fitted_object(answer | {"paths": shown_paths(rows)}, call.budget, notes)


UNDO = tool("undo_changes", "Undo a change", _UNDO, CHANGES, UndoChanges, undo_changes, needs=has_history)


def owners_tool(force: bool, user: str | None = None) -> Tool:
    return tool(UNDO.name, UNDO.title, _UNDO, CHANGES, UndoChanges, partial(undo_changes, force=force, user=user))
