"""Plan the copy or move of a file, a link or a whole folder."""

from collections.abc import Iterator
from contextlib import suppress

from ..errors import AlreadyExists, Denied, InvalidArgument, NotADirectory, NotAFile, NotFound, OutsideRoot, Unsupported
from ..fs import paths
from ..fs.confinement import ResolvedPath
from ..fs.entry import Entry
from ..fs.faults import not_a_file
from ..fs.placing import check_links, check_secrets_stay_hidden
from ..fs.streaming import carried_mode
from .plan import Plan


def plan_transfer(plan: Plan, source: ResolvedPath, destination: ResolvedPath, *, move: bool, overwrite: bool) -> int:
    """Give the number of secrets that a copy leaves out. A move takes them along."""
    fs = plan.fs
    if move and not source.path:
        raise Denied("The root itself cannot be moved. Move what it holds.")
    top = fs.info(source).entry
    if move and destination.path == top.path:
        destination = destination.as_written()
    if destination.path == top.path:
        raise InvalidArgument("The source and the destination are the same. Give another destination.")
    if top.kind == "directory" and paths.is_within(destination.path, top.path):
        raise InvalidArgument(f"'{paths.show(source.spelled)}' cannot go inside itself. Give another destination.")
    there = fs.find_entry(destination)
    if there and move and _is_respelling(plan, top, there):
        there = None
    _check_destination(plan, source, top, destination, there, overwrite)
    if not there:
        plan.prepare(destination.path)
    entries, secrets = _entries_to_take(plan, top, move)
    placed = list(_with_destinations(plan, entries, destination.path, there))
    if move and secrets:
        check_secrets_stay_hidden(fs, placed)
        plan.rules = fs.rules.without_secrets
    check_links(fs, {path: entry for entry, path, _ in placed}, move)
    for entry, path, old in placed:
        _plan_one(plan, entry, path, old, move)
    return 0 if move else len(secrets)


def _check_destination(
    plan: Plan, source: ResolvedPath, top: Entry, destination: ResolvedPath, there: Entry | None, overwrite: bool
) -> None:
    if there and not overwrite:
        raise AlreadyExists(
            f"'{paths.show(destination.spelled)}' already exists. The destination is the final name, not a folder to "
            "put it in: give a new name, or pass overwrite: true."
        )
    if destination.slash and top.kind == "file":
        full = paths.show(paths.join(destination.spelled, paths.name_of(source.spelled)))
        raise NotAFile(f"The destination ends in a slash, but must be the file's full new name, such as '{full}'.")
    if there and top.kind == "link" and there.kind != "link" and _leads_to(plan, top, there):
        raise InvalidArgument("The source is a link to the destination, which would be lost. Give another destination.")


def _entries_to_take(plan: Plan, top: Entry, move: bool) -> tuple[list[Entry], list[Entry]]:
    """The source and all beneath it, parents first; and the secrets that were met."""
    secrets = []

    def take_secret(entry: Entry) -> bool:
        secrets.append(entry)
        return move

    if move:  # This is checked before the walk, which may be long.
        plan.fs.rules.check(top.path, top.kind == "directory", change=True)
    entries = plan.fs.subtree(top, take_secret)
    if not move:
        plan.fs.backend.check_copy(entries)
    return entries, secrets


def _with_destinations(
    plan: Plan, entries: list[Entry], destination: str, there: Entry | None
) -> Iterator[tuple[Entry, str, Entry | None]]:
    """Each entry, with its new path and what is at that path now."""
    top = entries[0]
    merging: set[str] = set()  # Destinations that exist, and so may hold something already.
    new_paths: dict[str, str] = {}  # Of the folders so far.
    for entry in entries:
        if entry is top:
            path, old = destination, there
        else:
            folder = new_paths[paths.parent_of(entry.path)]
            path, old = _child_destination(plan, entry, folder, merges=folder in merging)
            if paths.is_within(path, top.path):
                raise InvalidArgument("The destination overlaps the source. Move it under another name first.")
        if entry.kind == "directory":
            new_paths[entry.path] = path
        if old:
            _check_kinds(entry, old)
            merging.add(path)
        else:
            paths.check_length(path)
        yield entry, path, old


def _child_destination(plan: Plan, entry: Entry, folder: str, merges: bool) -> tuple[str, Entry | None]:
    """Where an entry goes in a folder, and what is there. That may be stored under another spelling of the name."""
    fs, path = plan.fs, paths.join(folder, paths.name_of(entry.path))
    if not fs.same_store(entry.path, path):
        fs.check_store_can_hold(path)
    if merges and (old := fs.entry_or_none(path, entry.kind == "directory")):
        path = fs.as_stored(path)
        return path, old._replace(path=path)
    return path, None


def _plan_one(plan: Plan, entry: Entry, path: str, old: Entry | None, move: bool) -> None:
    if entry.kind == "other" and not (move and plan.fs.same_store(entry.path, path)):
        raise not_a_file(entry.path, entry.kind)
    if entry.kind == "link" and not (plan.fs.same_store(entry.path, path) or plan.fs.capabilities_at(path).links):
        raise Unsupported(
            f"'{paths.show(entry.path)}' is a link, and the destination's store cannot hold links. Leave it out."
        )
    if entry.kind == "directory" and old:
        plan.remove([entry] if move else [])
    elif move:
        plan.remove([old] if old else [])
        plan.move(entry, path, _folder_attributes(plan, entry, path) if entry.kind == "directory" else None)
    elif entry.kind == "directory":
        plan.make_folder(path, _folder_attributes(plan, entry, path))
    elif entry.kind == "file":
        plan.copy(entry, path, old)
    else:
        plan.link(path, plan.fs.link_target(entry), old)


def _folder_attributes(plan: Plan, folder: Entry, path: str) -> dict[str, int]:
    """A new folder has its source's mode. Another store gets only the permissions, if it has modes."""
    attributes = carried_mode(plan.fs.backend, folder, path)
    return {"mode": folder.mode or 0} if attributes and plan.fs.same_store(folder.path, path) else attributes


def _check_kinds(entry: Entry, old: Entry) -> None:
    name = paths.show(old.path)
    if entry.kind == "directory" and old.kind != "directory":
        raise NotADirectory(f"'{name}' is not a folder, so a folder cannot replace it. Delete it first.")
    if entry.kind != "directory" and old.kind == "directory":
        raise NotAFile(f"'{name}' is a folder, so a file cannot replace it. Give the file's full new name.")
    if old.kind == "other":
        raise not_a_file(old.path, old.kind)


def _leads_to(plan: Plan, link: Entry, there: Entry) -> bool:
    with suppress(OutsideRoot, NotFound):
        return plan.fs.locate(paths.show(link.path)).path == there.path
    return False


def _is_respelling(plan: Plan, source: Entry, there: Entry) -> bool:
    """Where the store ignores case, a change of case finds the source itself at the destination."""
    if not plan.fs.same_store(source.path, there.path):
        return False
    same_name = paths.differ_only_in_spelling(source.path, there.path) and source.version == there.version
    return same_name and there.path not in plan.fs.child_paths(paths.parent_of(there.path))
