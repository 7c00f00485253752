"""The owner's commands for drafts: `vfs-mcp draft list`, `diff`, `review`, `apply` and `drop`, and `vfs-mcp review`."""

import json
import os
import re
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from .. import limits
from ..changes.parts import worth_naming
from ..changes.rebase import Rebased, shown_row
from ..errors import Conflict, InvalidArgument, NotFound, VfsError
from ..fs import paths
from ..history import drafts
from ..history.database import Database
from ..history.migration import MARK
from ..history.mounted import MountedStores
from ..history.reviews import Run, last_runs
from ..history.rows import ChangeSet
from ..history.store import History
from ..host_files import user_state_folder
from ..layers.draft.control import AppliedDraft, DraftClash, DraftControl
from ..layers.draft.patch import patch_of, verb_of
from ..layers.draft.store import DAMAGED
from ..review.parts import carry_out
from ..root import Root, database_in, shared_database
from ..settings import USER, DatabaseUrl
from .draft_review import applied_summary, ask_about, diffs, listed, name_of, name_of_part, summary, totals
from .flags import Flags
from .setup import Setup
from .terminal import escaped, in_columns, local_time, paged, progress, say, show, warn

Holding = tuple[str, str | None, str]  # A root, a draft of it or else None for its history, and what that holds.


def list_drafts(flags: Flags) -> int:
    if "all" in flags:
        return _list_all(flags)
    setup = Setup(flags)
    only = setup.draft_name
    with setup.opened_for_drafts(changes_root=False) as root:
        named = (root.open_draft(name) for name in root.draft_names() if only in (None, name))
        found = list(filter(None, map(_listed, named)))
    rows = [
        [one["name"], "", "", one["error"]]
        if "error" in one
        else [one["name"], local_time(one["time"]), limits.in_words(one["size"]), one["changes"]]
        for one in found
    ]
    show(flags, found, in_columns([["NAME", "LAST CHANGE", "SIZE", "CHANGES"], *rows]) if rows else [])
    if not rows:
        warn(f"This root has no draft{f' {only!r}' if only else ''} with changes in it.")
    return 0


def _listed(draft: DraftControl) -> dict[str, Any] | None:
    """None for an empty draft. One that cannot be read is listed with the reason, and does not hide the others."""
    try:
        with draft.held() as changes:
            size = sum(draft.store.history.blobs.sizes(drafts.hashes_of(changes.rows)).values())
            changed = draft.store.stored().changed
    except VfsError as error:
        return {"name": draft.name, "error": str(error)}
    if not (changes.rows and changed):
        return None
    return {"name": draft.name, "time": changed, "size": size, "changes": totals(worth_naming(changes.rows))}


def _list_all(flags: Flags) -> int:
    """Each root's work is read without the root, which may have been renamed since."""
    place = Setup({name: value for name, value in flags.items() if name != "finds_root"}).root.history
    found: list[dict[str, Any]] = [
        {"root": root, "gone": os.path.isabs(root) and not os.path.exists(root), "draft": name, "holds": what}
        for root, name, what in (_in_database(place) if isinstance(place, DatabaseUrl) else _in_folder(place))
    ]
    rows = [[escaped(one["root"]) + " (gone)" * one["gone"], one["draft"] or "", one["holds"]] for one in found]
    show(flags, found, in_columns([["ROOT", "DRAFT", "HOLDS"], *sorted(rows)]) if rows else [])
    if not rows:
        warn("No root has a draft or a history here. Give the --history that its server has, if any.")
    if any(one["gone"] for one in found):
        warn("To use what belongs to a folder that is gone, give the folder that path again.")
    return 0


def _in_folder(folder: Path | None) -> Iterator[Holding]:
    for mark in sorted((folder or user_state_folder()).glob(f"*/{MARK}")):
        root = str(mark.parent)
        try:
            root = str(json.loads(mark.read_bytes())["root"])
            yield from _holdings(root, database_in(mark.parent))
        except (OSError, ValueError, LookupError, TypeError):
            yield root, None, f"something that cannot be read, in {mark.parent}"


def _in_database(url: DatabaseUrl) -> Iterator[Holding]:
    with closing(shared_database(url, "")) as database:
        roots = database.query("SELECT log, mounts FROM logs WHERE log NOT LIKE ?", ["%/%"])
    for root_id, stores in roots:
        yield from _holdings(json.loads(stores)[""], shared_database(url, root_id))


def _holdings(root: str, database: Database) -> Iterator[Holding]:
    with closing(database):
        history = History(database, 0, MountedStores())
        for name in drafts.names(database, True):
            yield root, name, totals(worth_naming(drafts.load(history.of_draft(name)).changes.rows))
        for (count,) in history.query("SELECT changes FROM logs WHERE log = ? AND changes > 0"):
            yield root, None, f"a history of {count:,} change(s)"


def diff(flags: Flags) -> int:
    with paged() as output, _opened(flags) as draft, draft.held() as changes:
        effects = draft.effects(rows := draft.select(changes, flags.get("path")))
        fingerprint = draft.fingerprint(rows, effects)
        runs = [(run, run.revision == draft.store.stored().revision) for run in last_runs(draft.store.history)]
        if "json" in flags:
            data = {"draft": draft.name, "fingerprint": fingerprint, "changes": list(map(_change, listed(effects)))}
            data["runs"] = [
                {"command": run.command, "exit_code": run.exit_code, "current": is_current} for run, is_current in runs
            ]
            if "stat" not in flags:
                data["diff"] = b"".join(patch_of(draft.store, effects)).decode(errors="surrogateescape")
            say([json.dumps(data, indent=2)], output)
        elif "stat" in flags:
            say([*(summary(draft, effects) if effects else ()), *(_run_line(*one) for one in runs)], output)
        elif effects and sys.stdout.isatty():
            say((*summary(draft, effects), "", *diffs(draft, effects)), output)
        else:
            output.writelines(patch_of(draft.store, effects))
    clashes = [effect for effect in effects if effect.clash]
    for effect in clashes:
        warn(f"vfs-mcp: {name_of(shown_row(effect))} cannot be applied: {effect.clash}.")
    if not effects:
        where = " at these paths" if "path" in flags else ""
        warn(f"The draft '{draft.name}' makes no change to the root{where}.")
    warn(f"fingerprint: {fingerprint}")
    return int(any(effect.clash == DAMAGED for effect in clashes))  # The patch lacks those files.


def _run_line(run: Run, is_current: bool) -> str:
    when = "on the draft as it is" if is_current else "but the draft has changed since"
    return escaped(f"ran: {run.command}  (status {run.exit_code}, {when})")


def _change(effect: Rebased) -> dict[str, Any]:
    row = shown_row(effect)
    old, new = (key and paths.show(key) for key in (row.old, row.new))
    return {
        "change": verb_of(row),
        "path": new or old,
        "from": old if row.is_move else None,
        "clash": effect.clash or None,
    }


def review(flags: Flags) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InvalidArgument(
            "review needs a terminal. Without one, read `vfs-mcp draft diff`, then run `vfs-mcp draft apply`."
        )
    with _opened(flags, changing="review") as draft:
        done = carry_out(draft, list(ask_about(draft, flags.get("path"))))
        say([""])
        _say_applied(done.applied, flags)
        say(f"Dropped {'hunks of ' * bool(one.hunks)}{name_of_part(one.part)}" for one in done.dropped)
        for name in (name_of_part(part) for part, _ in done.stale):
            warn(f"vfs-mcp: {name} changed after it was shown, so it stays in the draft. Review it again.")
        _say_what_is_left(draft)
    return int(bool(done.stale))


def review_in_browser(flags: Flags) -> int:
    from ..review.serving import ReviewServer

    port = flags.pop("port", 0)  # A config file's port is the server's.
    setup = Setup(flags)
    with setup.opened_for_drafts(changes_root=not setup.server.read_only) as root:
        if not setup.server.read_only:
            root.begin_recovery()
        with closing(ReviewServer(root, port, setup.server.read_only)) as server:
            say([server.address(setup.draft_name)])
            is_open = "no_open" not in flags and server.open_browser(setup.draft_name)
            warn(f"{'The review is open in your' if is_open else 'Open that address in a'} browser. Ctrl-C stops it.")
            while True:
                time.sleep(3_600)


def apply(flags: Flags) -> int:
    with _opened(flags, changing="apply") as draft:
        with progress("Applying") as draft.progress, draft.held() as changes:
            rows = draft.select(changes, flags.get("path"))
            applied = draft.apply_rows(rows, flags.get("expect"), flags.get("prefer"))
        if clashed := [f"  {name_of(shown_row(one))}" for one in applied.settled]:
            say([f"Where these clashed, the {flags['prefer']}'s side was taken:", *clashed])
        _say_applied(applied, flags)
        _say_what_is_left(draft)
    return 0


def drop(flags: Flags) -> int:
    names_one_draft = "draft" in flags and USER not in flags["draft"]
    if not names_one_draft and "path" not in flags:
        raise InvalidArgument("A drop cannot be undone, so name what to drop: --draft NAME for all of it, or --path.")
    with _opened(flags) as draft:
        if "path" in flags:
            with draft.held() as changes:
                rows, still_moved = draft.dropping(changes, flags["path"])
                draft.take_out(rows, still_moved)
            # A file in a moved folder can lose its edit and stay moved.
            rows = [row._replace(old=row.new) if row.new in ChangeSet(still_moved).by_new else row for row in rows]
        else:
            rows = draft.drop_all()
        named = sorted(worth_naming(rows), key=lambda row: row.path.split("/"))
        say([f"Dropped from the draft '{draft.name}':", *(f"  {verb_of(row):<8} {name_of(row)}" for row in named)])
        _say_what_is_left(draft)
    return 0


@contextmanager
def _opened(flags: Flags, changing: str | None = None) -> Iterator[DraftControl]:
    """`changing` names a command that changes the root. Limits on the agent's tools do not bind it."""
    setup = Setup(flags)
    if changing and setup.server.read_only:
        raise InvalidArgument(f"{changing} changes the root, which is read-only here. `vfs-mcp draft diff` only looks.")
    for name, flag in (("deny_operation", "--deny-operation"), ("tools", "--tools")):
        if changing and name in flags:
            warn(f"vfs-mcp: {flag} limits only the agent's tools, so {changing} ignores it. Use --path or --protect.")
    try:
        with setup.opened_for_drafts(bool(changing)) as root:
            yield _chosen(root, setup.root.draft or USER)
    except DraftClash as clash:
        raise Conflict(
            f"{clash}\nTo go on, do one of these:\n"
            "  ask the agent to settle them: it sees both sides of each clash\n"
            "  take one side wherever they clash: `vfs-mcp draft apply --prefer draft`, or `--prefer root`\n"
            "  apply the rest: `vfs-mcp draft review`, or `vfs-mcp draft apply --path PATH`"
        ) from None


def _chosen(root: Root, name: str) -> DraftControl:
    """The only draft that fits the name, in which {user} stands for any text. An empty one counts if all are empty."""
    names, pattern = root.draft_names(), re.escape(name).replace(re.escape(USER), ".+")
    if not names:
        raise NotFound(
            "This root has no draft. Give the ROOT, and the --history if any, that the server was started with. "
            "`vfs-mcp draft list --all` shows the drafts of every root."
        )
    if not (fitting := [one for one in names if re.fullmatch(pattern, one)]):
        raise NotFound(f"This root has no draft '{name}'. It has: {', '.join(names)}.")
    with_changes = [one for one in root.draft_names(with_changes=True) if one in fitting] if fitting[1:] else []
    if len(with_changes) > 1:
        raise InvalidArgument(f"This root has several drafts: {', '.join(with_changes)}. Name one with --draft.")
    return root.open_draft((with_changes or fitting)[0])


def _say_applied(applied: AppliedDraft, flags: Flags) -> None:
    if not applied.effects:
        say(["Nothing was applied to the root."])
        return
    say(["Applied to the root:", *applied_summary(applied.effects)])
    if applied.change_id:
        say([f"To take it back: vfs-mcp undo {_root_words(flags)}--id {applied.change_id}"])
    if applied.dropped_changes:
        say([f"To make room, the history dropped {applied.dropped_changes:,} old or large change(s)."])


def _root_words(flags: Flags) -> str:
    """The words that named the root, for a command to copy. Options and URLs may hold secrets, so they give none."""
    words = [flags["root"]] if "root" in flags else []
    words += [word for mount in flags.get("mounts", ()) for word in mount if word]
    for name in ("config", "history"):
        if name in flags:
            words += [f"--{name}", flags[name]]
    is_plain = not any("@" in word or "?" in word for word in words)
    if not is_plain or "storage_options" in flags:
        return "ROOT "
    return "".join(f"{shlex.quote(word)} " for word in words)


def _say_what_is_left(draft: DraftControl) -> None:
    left = worth_naming(draft.store.changes().rows)
    say([f"Still in the draft: {totals(left)}." if left else "The draft is now empty."])
