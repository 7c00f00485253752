"""Tools that change one item after another, as one change."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from ...changes.commit import Proposal
from ...changes.plan import Plan
from ...errors import VfsError
from ...fs import paths
from ...fs.rooted import RootedFileSystem
from ...history.records import Goal, Header
from .notes import change_note
from .reply import Item, Reply, failure, fitted
from .tool import Call

T = TypeVar("T")
_QUOTED = re.compile(r"(?<!\w)'(.+?)'(?!\w)")


def change_each(
    call: Call,
    items: Sequence[T],
    names: Callable[[T], Item],
    planner: Callable[[T, Plan], Item],
    goals: Callable[[T], list[Goal] | None],
    permanent: bool = False,
    notes: Callable[[], Item] = dict,
) -> Reply:
    """`names` gives the keys that identify an item's result, and `planner` those of its success.

    `goals` says what an item leads to, so that recovery can see that a person has finished the batch after a kill.
    """
    results = [names(item) for item in items]  # before the change, while a name with a backslash can still be found
    proposal = Proposal(Header(call.tool, call.author, permanent), [partial(planner, item) for item in items])
    with suppress(VfsError):  # A path that cannot be parsed fails as an item.
        proposal.goals = [goals(item) for item in items[1:]]
    outcome = call.commit_proposed(proposal)
    for named, result, rows in zip(results, outcome.results, outcome.rows, strict=True):
        if isinstance(result, VfsError):
            named |= {"success": False} | failure(_without_secret_names(call.fs, result, named.values()))
        else:
            named |= {"success": True} | result | call.uri_of(rows)
    return fitted(results, call.budget, change_note(call, notes()))


def change_paths(call: Call, given: list[str], planner: Callable[[str, Plan], Item], **options: Any) -> Reply:
    return change_each(call, given, lambda path: {"path": call.fs.label(path)}, planner, **options)


def _without_secret_names(fs: RootedFileSystem, error: VfsError, given: Iterable[str]) -> VfsError:
    """A change to a folder can fail at a secret beneath it. Only the paths that the caller has `given` may be named."""
    known = {paths.name_of(path.rstrip("/")) for path in given}

    def unnamed(quoted: re.Match[str]) -> str:
        path = quoted[1]
        if paths.name_of(path) in known or not fs.rules.is_secret(path):
            return quoted[0]
        folder = next((one for one in paths.ancestors(path) if not fs.rules.is_denied(one, folder=True)), "")
        return f"a secret in '{paths.show(folder)}'"

    message = _QUOTED.sub(unnamed, str(error))
    return error if message == str(error) else type(error)(message)
