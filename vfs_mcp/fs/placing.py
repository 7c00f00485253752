"""What a move or a copy must not do to the secrets and the links that it puts in new places."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from ..errors import Denied, NotFound, OutsideRoot
from . import links, paths
from .confinement import Confinement
from .entry import Entry
from .presets import AGENT_SETTINGS
from .rules import Rules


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
