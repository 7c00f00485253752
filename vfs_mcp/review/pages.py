"""What the review page's addresses show and do. A GET changes nothing, so it does not even recover after a kill."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain, groupby, islice
from typing import Any, Literal, NamedTuple
from urllib.parse import urlencode
from uuid import uuid4

import jinja2
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from .. import limits
from ..changes.describing import net_effect
from ..changes.listing import Change, Listing
from ..changes.parts import worth_naming
from ..changes.rebase import shown_row
from ..changes.undo import Undo, UndoRequest
from ..errors import Conflict, Denied, InvalidArgument, LostRace, NotFound, TooLarge
from ..fs import paths
from ..fs.faults import translate
from ..history import drafts, reviews
from ..history.records import Author, Damaged, new_session_label
from ..history.reviews import Message, last_runs
from ..history.rows import Row, shown_paths
from ..layers.draft.control import DraftControl
from ..layers.draft.patch import verb_of
from ..progress import CallProgress
from ..recent import Recent
from ..root import Root
from ..settings import validated
from . import lines
from .files import Comparison, File, drafted_file, recorded_files
from .parts import Action, Choice, Part, carry_out, parts_of, settled_part

_FIRST_ROWS = 10  # A draft's page comes with so many, and then fetches the rest.
# After a pipe, a semicolon or a line end, the shell gives only the last step's status: `pytest | tail` always has 0.
_HIDES_A_STATUS = re.compile(r"[|;\n]\s*\S")
_GONE = "This page is out of date. Reload it."


class Card(NamedTuple):
    """What the page shows under one id: a part of a draft, or a file of the history."""

    id: str
    files: list[File]
    part: Part | None = None


class Chosen(BaseModel):
    action: Action
    hunks: dict[int, Action] = {}


class Asked(BaseModel):
    """The arguments of every address. They are in the query of a GET, and in the JSON of a POST."""

    name: str = ""  # Of the draft.
    whole: bool = False
    card: str = ""
    file: int = Field(0, ge=0)
    side: int = Field(1, ge=0, le=1)
    prefer: Literal["draft", "root"] | None = None
    split: bool = False
    start: int = Field(0, ge=0)
    gap: str = Field("", pattern=r"^(\d{1,9},\d{1,9},\d{1,9})?$")
    line: int | None = Field(None, ge=1)
    text: str = ""
    choices: dict[str, Chosen] = {}
    ids: str = ""  # Of changes, with commas between them.
    merge: bool = False
    force: bool = False


class Pages:
    def __init__(self, root: Root, read_only: bool) -> None:
        self._root, self._read_only = root, read_only
        self._cards = Recent[Card](limits.REVIEW_KEPT_BYTES, _size_of)
        self._compared = Recent[Comparison](limits.REVIEW_KEPT_BYTES, lambda one: 1_000 + 3 * sum(map(len, one.sides)))
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
        )
        self._templates.filters |= {"visible": lines.visible, "size": limits.in_words, "verb": verb_of}
        self._templates.tests["several_commands"] = _HIDES_A_STATUS.search
        self._templates.globals |= {"title": root.fs.backend.title, "read_only": read_only, "limits": limits}
        self.routes = [Route("/", partial(self._answer, self.drafts))]
        for one in (self.draft, self.card, self.diff, self.content, self.history, self.news):
            self.routes.append(Route(f"/{one.__name__}", partial(self._answer, one)))
        for one in (self.choose, self.comment, self.undo, self.change):  # A long task's ids do not fit in an address.
            self.routes.append(Route(f"/{one.__name__}", partial(self._answer, one), methods=["POST"]))

    def drafts(self, asked: Asked) -> Response:
        names = self._root.draft_names(with_changes=True)
        if len(names) == 1:
            return RedirectResponse(f"draft?{urlencode({'name': names[0]})}", 303)
        news, found = self._news(""), []
        for draft in map(self._root.open_draft, names):
            try:
                stored = drafts.load(draft.store.history)
                totals = _totals(worth_naming(stored.changes.rows))
                found.append({"name": draft.name, "totals": totals, "time": stored.changed, **_conversation(draft)})
            except OSError as error:
                found.append({"name": draft.name, "error": translate(error, "")})
        return self._page("drafts", drafts=found, news=news)

    def draft(self, asked: Asked) -> Response:
        draft = self._draft(asked)
        with _still(draft):
            news, changes = self._news(draft.name), draft.store.changes()
            rows = sorted(changes.rows, key=lambda row: row.path.split("/"))
            is_whole = asked.whole or len(rows) <= _FIRST_ROWS
            parts = parts_of(draft, changes, None if is_whole else [row.key for row in rows[:_FIRST_ROWS]])
        cards = [self._card_of(draft, part) for part in parts if part.effects]
        cards = [card for card in cards if not _goes_without_saying(card)]
        named = worth_naming([shown_row(effect) for part in parts for effect in part.effects] if is_whole else rows)
        return self._page(
            "draft",
            name=draft.name,
            news=news,
            cards=cards,
            tree=_tree(cards),
            is_whole=is_whole,
            totals=_totals(named),
            removed=[row for row in named if row.new is None],
            authors=sorted({user for row in rows for user in row.authors}),
            revision=draft.store.stored().revision,
            runs=last_runs(draft.store.history),
            **_conversation(draft),
        )

    def card(self, asked: Asked) -> Response:
        """A part that clashes, as it would be if it were settled for one side."""
        draft, part = self._draft(asked), self._part(asked.card)
        if asked.prefer:
            with _still(draft):
                part = settled_part(draft, draft.store.changes(), part, asked.prefer)
        return self._page("card", card=self._card_of(draft, part), name=draft.name, origin=asked.card)

    def diff(self, asked: Asked) -> Response:
        """One stretch of a file's diff, or of the unchanged lines in a gap."""
        card, file, comparison = self._comparison(asked)
        items: Iterable[lines.Pair | lines.Gap] = lines.layout(comparison) if comparison.lines else ()
        if asked.gap:
            old, new, size = map(int, asked.gap.split(","))
            old_lines, new_lines = comparison.lines or ([], [])
            items = lines.unchanged(old, new, min(size, len(old_lines) - old, len(new_lines) - new))
        shown = list(islice(items, asked.start, asked.start + limits.REVIEW_LINES + 1))
        runs = groupby(shown[: limits.REVIEW_LINES], lambda item: getattr(item, "is_changed", None))
        comments = _conversation(self._draft(asked))["comments"] if card.part else []
        return self._page(
            "diff",
            asked=asked,
            file=file,
            comparison=comparison,
            runs=[(is_changed, list(run)) for is_changed, run in runs],
            has_more=len(shown) > limits.REVIEW_LINES,
            paint=lines.Painter(comparison.lines or [], paths.name_of(file.row.path)).line,
            in_draft=bool(card.part),
            by_hunk=bool(card.part and card.part.is_one_edit and comparison.can_split),
            comments=[one for one in comments if one.path == file.row.path],
        )

    def content(self, asked: Asked) -> Response:
        """One side whole. Whatever is not a plain picture is sent as text, so that it is never run."""
        _, _, comparison = self._comparison(asked)
        if kind := comparison.pictures[asked.side]:
            return Response(comparison.sides[asked.side], media_type=kind)
        return PlainTextResponse(
            "".join(comparison.lines[asked.side] if comparison.lines else ()).encode(errors="replace")
        )

    def history(self, asked: Asked) -> Response:
        news = self._news("")
        walk, end = self._listing().newest_first(), asked.start + limits.REVIEW_CHANGES
        seen = list(islice((one for one in walk if isinstance(one, Damaged) or one.is_visible), end + 1))
        found = seen[asked.start : end]
        listed = [one for one in found if isinstance(one, Change)]
        by_task: dict[str, list[Change]] = {_task_of(one): [] for one in listed}
        for one in chain(seen, walk):  # A task can go on outside this page, and is undone whole.
            if isinstance(one, Change) and _task_of(one) in by_task and one.is_visible:
                by_task[_task_of(one)].append(one)
        ids = {one.id for one in listed}
        tasks = [(task, [one for one in task if one.id in ids], _to_undo(task)) for task in by_task.values() if task]
        damaged, has_more = [one for one in found if isinstance(one, Damaged)], len(seen) > end
        return self._page("history", tasks=tasks, damaged=damaged, has_more=has_more, start=asked.start, news=news)

    def change(self, asked: Asked) -> Response:
        """The net effect of one change or of several."""
        changes = self._listing().back_to(_ids(asked))[0][::-1]
        files_of = partial(recorded_files, self._root.fs, self._root.changes.stored)
        cards = [self._kept(Card(uuid4().hex, files_of(row))) for row in worth_naming(net_effect(changes, [""]))]
        return self._page("change", cards=cards)

    def news(self, asked: Asked) -> Response:
        return PlainTextResponse(self._news(asked.name))

    def choose(self, asked: Asked) -> Response:
        self._require_writable()
        choices = [Choice(self._part(id), one.action, one.hunks) for id, one in asked.choices.items()]
        done = carry_out(self._draft(asked), choices, all_or_nothing=True)
        applied = worth_naming(map(shown_row, done.applied.effects))
        return self._page("outcome", 409 if done.stale else 200, done=done, totals=_totals(applied))

    def comment(self, asked: Asked) -> Response:
        if not asked.text.strip():
            raise InvalidArgument("The comment is empty. Write something first.")
        if len(asked.text) > limits.REVIEW_COMMENT_CHARS:
            raise TooLarge(f"A comment holds up to {limits.REVIEW_COMMENT_CHARS:,} characters. Send it as several.")
        path = self._file(asked)[1].row.path if asked.card else None
        message = Message("comment", asked.text.strip(), path, asked.line, on_old_side=not asked.side)
        reviews.add(self._draft(asked).store.history, [message])
        return self._page("comment", message=message._replace(is_waiting=True))

    def undo(self, asked: Asked) -> Response:
        self._require_writable()
        fs, changes, owner = self._root.fs, self._root.changes, Author(new_session_label())
        request = UndoRequest(caller=owner, by_owner=True, ids=_ids(asked), merge=asked.merge, force=asked.force)
        made: list[Undo] = []

        def prepared() -> Undo:
            made.append(Undo(fs, self._listing().history, changes.stored, request))
            return made[-1]

        try:
            changes.commit(fs, lambda _: prepared().proposal("undo_changes"), CallProgress(), prepared().paths)
        except Conflict as error:  # The words after these are advice for an agent.
            cause, is_later_work, advice = str(error).partition(", so nothing was undone")
            if not is_later_work:
                raise
            return self._page("outcome", 409, cause=cause, can_merge="merge: true" in advice, ids=asked.ids)
        return self._page("outcome", undone=made[-1], paths=shown_paths(made[-1].rows))

    async def _answer(self, handler: Callable[[Asked], Response], request: Request) -> Response:
        try:
            given = await request.json() if request.method == "POST" else dict(request.query_params)
            return await run_in_threadpool(handler, validated(Asked, given, "argument"))
        except (OSError, ValueError) as error:
            fault = translate(error, "") if isinstance(error, OSError) else InvalidArgument(_GONE)
            status = 404 if isinstance(fault, NotFound) else 400
            if request.method == "POST" or handler not in (self.drafts, self.draft, self.history):
                return JSONResponse({"error": str(fault).encode(errors="replace").decode()}, status)
            return self._page("error", status, error=fault)

    def _page(self, template: str, status: int = 200, **values: Any) -> Response:
        html = self._templates.get_template(f"{template}.html").render(values)
        return Response(html.encode(errors="replace"), status, media_type="text/html")

    def _news(self, name: str) -> str:
        """It changes when there is something new to show: in one draft, or else anywhere."""
        found = []
        for one in [name] if name else ["", *self._root.draft_names()]:
            history = self._root.log.of_draft(one)
            found.append(history.query("SELECT last, changes, revision FROM logs WHERE log = ?"))
            found.append([message.id for message in reviews.messages(history) if message.kind == "request"])
            found.append(last_runs(history)[-1:])
        return str(hash(str(found)))

    def _draft(self, asked: Asked) -> DraftControl:
        if asked.name not in self._root.draft_names():
            raise NotFound(f"There is no draft '{asked.name}' here. Choose one under Drafts.")
        return self._root.open_draft(asked.name)

    def _listing(self) -> Listing:
        if not (history := self._root.changes.history):
            raise NotFound("No history is kept here. Leave out --no-history to list and undo later changes.")
        return Listing(self._root.fs.rules, history)

    def _card_of(self, draft: DraftControl, part: Part) -> Card:
        return self._kept(Card(part.mark, [drafted_file(draft.store, effect) for effect in part.effects], part))

    def _kept(self, card: Card) -> Card:
        self._cards.put(card.id, card)
        return card

    def _part(self, id: str) -> Part:
        if not ((card := self._cards.get(id)) and card.part):
            raise Conflict(_GONE)
        return card.part

    def _file(self, asked: Asked) -> tuple[Card, File]:
        if not (card := self._cards.get(asked.card)) or asked.file >= len(card.files):
            raise Conflict(_GONE)
        return card, card.files[asked.file]

    def _comparison(self, asked: Asked) -> tuple[Card, File, Comparison]:
        card, file = self._file(asked)
        if not file.sides:
            raise NotFound("This change has no bytes to compare.")
        if not (comparison := self._compared.get(key := (card.id, asked.file))):
            try:
                self._compared.put(key, comparison := Comparison(file, self._root.fs.default_encoding))
            except LostRace:
                raise Conflict("This file has changed since the page was loaded. Reload the page to see it.") from None
        return card, file, comparison

    def _require_writable(self) -> None:
        if self._read_only:
            raise Denied("This review was started with --read-only. Start it without that to change anything.")


def _still(draft: DraftControl) -> AbstractContextManager[object]:
    return draft.changes.locks.held([""], limits.LOCK_SECONDS)


def _conversation(draft: DraftControl) -> dict[str, Any]:
    found = reviews.messages(draft.store.history)
    request = next((one for one in reversed(found) if one.kind == "request"), None)
    return {"request": request, "comments": [one for one in found if one.kind == "comment"]}


def _goes_without_saying(card: Card) -> bool:
    """A new folder does, if it holds something that is shown."""
    return bool(card.part and card.part.follows and card.part.rows[0].old is None and not card.files[0].remarks)


def _totals(rows: list[Row]) -> Counter[tuple[str, bool]]:
    return Counter((verb_of(row), row.on_folder) for row in rows)


def _tree(cards: list[Card]) -> dict[str, Any]:
    """By name, each folder's own tree, and each card. A folder's name ends in a slash."""
    top: dict[str, Any] = {}
    for card in cards:
        if card.part and not card.part.follows:
            *folders, name = card.part.rows[0].path.split("/")
            level = top
            for folder in folders:
                level = level.setdefault(folder + "/", {})
            level[name] = card
    return top


def _task_of(change: Change) -> str:
    """A task is the changes of one session. A change that has no session is a task of its own."""
    return change.header.author.session or change.id


def _to_undo(task: list[Change]) -> list[str]:
    """A change and the task's own undo of it cancel."""
    ids = {one.id for one in task}
    standing = (one for one in task if not (one.undone or one.header.recovers))
    return [one.id for one in standing if not (one.header.undoes and ids.issuperset(one.header.undoes))]


def _ids(asked: Asked) -> list[str]:
    if not asked.ids:
        raise InvalidArgument("No change was named.")
    return asked.ids.split(",")


def _size_of(card: Card) -> int:
    return 2_000 * len(card.files) + sum(len(one.data or b"") for one in (card.part.effects if card.part else ()))
