"""A tool, and what its handler is given."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ... import limits
from ...changes.commit import Outcome, Proposal
from ...changes.plan import Plan
from ...changes.recovery import Recovered
from ...fs import paths
from ...fs.confinement import ResolvedPath
from ...fs.rooted import RootedFileSystem
from ...history.records import Author, Header
from ...history.rows import Row
from ...metadata import Behavior
from ...progress import CallProgress
from ...root import Root
from ...search.walk import Filter, Walk
from ...settings import validated
from .arguments import Arguments, flat_schema, meant_name, standard_form
from .reply import Reply
from .seen import SeenFiles

T = TypeVar("T")
A = TypeVar("A", bound=Arguments)

# `model_construct` keeps a validator out of start-up. ToolMetadata checks these all the same.
READS = Behavior.model_construct(operations=("read",), read_only=True, idempotent=True)
EDITS = Behavior.model_construct(operations=("update",), destructive=True)
CHANGES = Behavior.model_construct(operations=("create", "update", "delete"), destructive=True)
SETS = Behavior.model_construct(operations=("update",), idempotent=True)

SHORT_THREAD_NOTE = "A file that lands in the thread folder, {thread}/, is sent to the user."
THREAD_NOTE = (
    "To hand the user a report, picture or other file, put it in {thread}/: "
    "whatever lands in this thread folder is sent to them as a resource."
)


@dataclass
class Call:
    """One call of a tool. A handler reaches files only through `fs` and `commit`, which apply the caller's rules."""

    root: Root  # what all callers share: the history and the cache
    fs: RootedFileSystem  # the caller's view of the root
    tool: str
    budget: int  # characters of text in the reply
    progress: CallProgress
    thread: str  # the thread folder
    author: Author  # the session and the user, which each change records
    seen: SeenFiles  # what the caller has read or changed
    named: Iterable[str] = ()  # the paths in its arguments, which a change locks
    by_owner: bool = False  # one of the owner's commands makes the call, so an undo reaches every change
    by_admin: bool = False  # the user may undo anyone's changes
    audio: bool = True  # the client's protocol revision has audio blocks
    recovered: list[Recovered] = field(default_factory=list)  # the interrupted changes that this call waited for
    download_seconds: int | None = None  # how long a signed address works; None if the operator wants none
    open_review: Callable[[str], bool] | None = None  # It shows a draft in the owner's browser, if there is one.
    audit: Callable[["Call", Reply | None], None] = lambda call, reply: None  # It logs how a call ended.
    change_id: str | None = None
    dropped_changes: int = 0  # older changes that the history dropped to make room for this one
    rows: list[Row] = field(default_factory=list)
    _download_urls: dict[str, str | None] = field(default_factory=dict)

    def walk(self, top: ResolvedPath, chosen: Filter, **options: Any) -> Walk:
        return Walk(self.fs, top, chosen, self.progress, self.root.cache.ignore_files, **options)

    def filter_for(self, top: ResolvedPath, pattern: str | None, exclude: list[str], include_ignored: bool) -> Filter:
        """Replies give paths from the root, so a glob may begin with the folder's own, unless that lies in it again."""

        def from_top(glob: str) -> str:
            own = rf"(!?)(?:\.?/)?{re.escape(paths.show(top.spelled))}(/.+)"
            found = re.fullmatch(own, glob) if top.spelled else None
            if not found or self.fs.isdir(paths.show(paths.join(top.spelled, top.spelled))):
                return glob
            return found[1] + found[2]

        return Filter(pattern and from_top(pattern), list(map(from_top, exclude)), include_ignored)

    def commit(self, planner: Callable[[Plan], T], named: Iterable[str] | None = None) -> Outcome[T]:
        """Make a change of one plan. Its failure is raised."""
        return self.commit_proposed(
            Proposal(Header(self.tool, self.author), [planner], together=True), self._to_lock(named)
        )

    def commit_proposed(
        self, propose: Proposal[T] | Callable[[list[Recovered]], Proposal[T] | None], locked: set[str] | None = None
    ) -> Outcome[T]:
        outcome = self.root.changes.commit(
            self.fs, propose, self.progress, self._to_lock() if locked is None else locked
        )
        self.change_id, self.dropped_changes = outcome.change_id, outcome.dropped
        self.rows = [row for rows in outcome.rows for row in rows]
        self.recovered += outcome.recovered
        for rows in outcome.rows:
            self.seen.follow(rows)
        return outcome

    def _to_lock(self, named: Iterable[str] | None = None) -> set[str]:
        """The paths as they are spelled, and where they lead. A plan that reaches further is made again."""
        found = set()
        for given in self.named if named is None else named:
            with suppress(OSError):  # The planner meets the same error.
                found.add(path := self.fs.parse(given))
                if self.fs.capabilities_at(path).links:
                    found.add(self.fs.backend.resolve(path, True))
        return found

    def handed_over(self, rows: list[Row]) -> list[Row]:
        """The rows that left a file in the thread folder, the last one for each path."""
        last: dict[str | None, Row] = {}
        for row in (row for row in rows if row.is_move or row.edits or (row.after and not row.after.pieces)):
            last.pop(row.old, None)
            last[row.new] = row
        files = (row for row in last.values() if row.after and row.after.kind == "file")
        in_thread = (row for row in files if paths.is_within(paths.parent_of(row.path), self.thread))
        return [row for row in in_thread if not self.fs.rules.is_denied(row.path)]

    def uri_of(self, rows: list[Row]) -> dict[str, str]:
        """For an item's JSON, if its rows left one file in the thread folder."""
        files = self.handed_over(rows)
        return {"uri": paths.to_uri(files[0].path)} | self.download_note(files[0]) if len(files) == 1 else {}

    def download_note(self, row: Row) -> dict[str, str]:
        """A handed-over file's signed `url`, or else a `warning` if it is too large to read as a resource."""
        if self.download_seconds and row.path not in self._download_urls:
            try:
                self._download_urls[row.path] = self.fs.backend.download_url(row.path, self.download_seconds)
            except OSError:  # the change stands without it
                self._download_urls[row.path] = None
        if url := self._download_urls.get(row.path):
            return {"url": url}
        if row.after and (row.after.size or 0) > limits.RESOURCE_BYTES:
            return {
                "warning": f"This file is over {limits.in_words(limits.RESOURCE_BYTES)}, so the user's client cannot "
                "read it as a resource. Tell the user where it is, or split or compress it."
            }
        return {}


@dataclass(frozen=True)
class Tool:
    name: str
    title: str
    description: str
    behavior: Behavior
    schema: Callable[[], dict[str, Any]]
    run: Callable[[Call, dict[str, Any]], Reply]
    needs: Callable[[Root], bool] = lambda root: True
    stands_in_for: str | None = None  # it shares that tool's policy, and is listed only when asked for by name
    slow: bool = False  # it changes the root only after long work, so it must not hold up the queue of changes


def tool(
    name: str,
    title: str,
    description: str,
    behavior: Behavior,
    arguments: type[A],
    handler: Callable[[Call, A], Reply],
    **more: Any,
) -> Tool:
    def run(call: Call, given: dict[str, Any]) -> Reply:
        return handler(call, validated(arguments, standard_form(name, arguments, given), "argument", meant_name))

    return Tool(name, title, " ".join(description.split()), behavior, lambda: flat_schema(arguments), run, **more)


def has_history(root: Root) -> bool:
    return root.changes.history is not None and root.fs.capabilities.writable
