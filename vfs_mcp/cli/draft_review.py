"""A draft for a person at a terminal: its summary, its diffs in a safe form, and the questions of `draft review`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from .. import limits
from ..changes.parts import worth_naming
from ..changes.rebase import Rebased, shown_row
from ..errors import VfsError
from ..fs.paths import show
from ..history.rows import ChangeSet, Row, all_folders_above
from ..layers.draft.control import DraftControl
from ..layers.draft.patch import remarks_on, verb_of
from ..review.files import Comparison, drafted_file
from ..review.parts import Action, Choice, Part, in_hunks, parts_of
from .terminal import BOLD, CYAN, GREEN, RED, YELLOW, escaped, paint, painted, say

_VERB_COLOURS: dict[str, str] = {"added": GREEN, "changed": YELLOW, "removed": RED, "moved": CYAN}
_HELP = """\
  a  apply this to the root
  s  skip it: it stays in the draft
  d  drop it from the draft, for good
  h  ask about each hunk of this file, if it has several
  A  apply this, show all the rest, and ask about them together
  q  skip all the rest, and carry out the answers so far
Nothing happens until the end. Ctrl-C leaves the root and the draft as they are."""
_CHOICES = {"a": "[a]pply", "s": "[s]kip", "d": "[d]rop", "h": "by [h]unk", "A": "apply [A]ll the rest", "q": "[q]uit"}
_WORDS = {"apply": "a", "y": "a", "yes": "a", "skip": "s", "n": "s", "no": "s", "drop": "d", "quit": "q"}
_ACTIONS: dict[str, Action] = {"a": "apply", "A": "apply", "s": "leave", "q": "leave", "d": "drop"}


def summary(draft: DraftControl, effects: list[Rebased]) -> Iterator[str]:
    """Each file, and then the totals. Like `diffs`, it must be read inside `DraftControl.held`."""
    for effect in (shown := listed(effects)):
        remarks, comparison = _compared(draft, effect)
        yield f"  {_title(shown_row(effect))}" + (f"  ({_extent(comparison)})" if comparison else "")
        yield from (f"{'':11}{remark}" for remark in remarks)
    yield totals(map(shown_row, shown))


def diffs(draft: DraftControl, effects: list[Rebased]) -> Iterator[str]:
    for effect in listed(effects):
        remarks, comparison = _compared(draft, effect)
        yield _title(shown_row(effect), BOLD)
        yield from (f"  {remark}" for remark in remarks)
        if comparison:
            yield from painted(chain(*comparison.hunk_lines())) if comparison.hunks else [f"  {_extent(comparison)}"]


def applied_summary(effects: list[Rebased]) -> Iterator[str]:
    """It reads no file, since the root has changed by now."""
    for effect in (shown := listed(effects)):
        row = shown_row(effect)
        remarks = "; ".join(["edited"] * bool(row.is_move and row.edits) + _remarks(effect))
        yield f"  {_title(row)}" + (f"  ({escaped(remarks)})" if remarks else "")
    yield totals(map(shown_row, shown))


def listed(effects: list[Rebased]) -> list[Rebased]:
    """All but the new folders that go without saying, because they hold something that is listed."""
    named = set(map(id, worth_naming(map(shown_row, effects))))
    return [one for one in effects if id(shown_row(one)) in named or _remarks(one)]


def totals(rows: Iterable[Row]) -> str:
    """Such as "2 added, 1 removed; folders: 1 removed"."""
    counts = Counter((row.on_folder, verb_of(row)) for row in rows)
    files, folders = (
        ", ".join(f"{counts[on_folder, verb]:,} {verb}" for verb in _VERB_COLOURS if counts[on_folder, verb])
        for on_folder in (False, True)
    )
    return "; ".join(filter(None, (files, folders and f"folders: {folders}"))) or "no changes"


def name_of(row: Row) -> str:
    return " -> ".join(escaped(show(key)).replace("\t", "\\t") for key in row.keys)


def _title(row: Row, style: str = "") -> str:
    return f"{paint(verb_of(row).ljust(8), _VERB_COLOURS[verb_of(row)])} {paint(name_of(row), style)}"


def _remarks(effect: Rebased) -> list[str]:
    """The slash after a name already says that it is a folder."""
    return [remark for remark in remarks_on(effect) if not remark.startswith("folder ")]


def _compared(draft: DraftControl, effect: Rebased) -> tuple[list[str], Comparison | None]:
    """What the review page says of a file, and what it compares."""
    file, comparison = drafted_file(draft.store, effect), None
    try:
        comparison = Comparison(file, draft.store.root.default_encoding) if file.sides else None
        remarks = file.remarks + (comparison.remarks if comparison else [])
    except VfsError as error:
        remarks = [*file.remarks, str(error)]
    clash = [paint(escaped(f"This cannot be applied: {file.clash}."), RED)] if file.clash else []
    return clash + [paint(escaped(remark), YELLOW) for remark in remarks], comparison


def _extent(comparison: Comparison) -> str:
    if comparison.lines is None:
        return "binary, " + " -> ".join(limits.in_words(len(data)) for data in comparison.sides if data)
    counts = " ".join(f"{sign}{count}" for sign, count in zip("+-", comparison.counts, strict=True) if count)
    return counts or ("the same text" if comparison.lines[0] else "no text")


def ask_about(draft: DraftControl, paths: list[str] | None) -> Iterator[Choice]:
    with draft.held() as changes:
        rows = draft.select(changes, paths)
        lines = list(summary(draft, draft.effects(rows)))
        parts = parts_of(draft, changes, [row.key for row in rows])
    say([paint(f"Draft '{draft.name}':", BOLD), *lines])
    questions = [part for part in parts if listed(part.effects) and not part.follows]
    shown = _shown(draft, questions)
    for number, part, hunks in shown:
        answer = _ask(f"({number}/{len(questions)})", "sdq" if part.clashes else "asdhAq" if hunks else "asdAq")
        actions: dict[int, Action] = {}
        for at, hunk in enumerate(hunks if answer == "h" else ()):
            say(["", *painted(hunk)])
            actions[at] = _ACTIONS[answer := _ask(f"(hunk {at + 1}/{len(hunks)})", "asdq")]
            if answer == "q":
                break
        is_whole = not actions or (len(actions) == len(hunks) and len(set(actions.values())) == 1)
        yield Choice(part, _ACTIONS[answer]) if is_whole else Choice(part, "leave", actions)
        if answer == "A" and (rest := [one for _, one, _ in shown if not one.clashes]):
            action = _ACTIONS[_ask(f"(the last {len(rest)} that can be applied)", "asq")]
            yield from (Choice(one, action) for one in rest)
        if answer == "q":
            return


def _shown(draft: DraftControl, questions: list[Part]) -> Iterator[tuple[int, Part, list[list[str]]]]:
    """Show each part as it is by then, unless the agent has taken it back. Give its hunks if it can be split."""
    for number, question in enumerate(questions, 1):
        with draft.held() as changes:
            parts, hunks = parts_of(draft, changes, question.keys), []
            if not (part := next((one for one in parts if one.effects and question.rows[0].key in one.keys), None)):
                continue
            lines = [*diffs(draft, part.effects), *_folder_notes(changes, part.keys)]
            with suppress(VfsError):  # The diff says why it shows no lines.
                hunks = comparison.hunk_lines() if (comparison := in_hunks(draft, part)) else []
        say(["", *lines])
        yield number, part, hunks


def _ask(position: str, answers: str) -> str:
    prompt = paint(f"{position} {', '.join(_CHOICES[one] for one in answers)}, [?] ", BOLD)
    while True:
        try:
            typed = input(prompt).strip()
        except EOFError:
            say([""])
            return "q"
        if (answer := _WORDS.get(typed.lower(), typed)) in list(answers):
            return answer
        is_refused = answer in ("a", "A") and "a" not in answers
        say([paint("This cannot be applied, as said above.", RED) if is_refused else _HELP])


def _folder_notes(changes: ChangeSet, keys: set[str]) -> list[str]:
    above = (changes.by_old.get(folder) for folder in sorted(all_folders_above(keys) - keys))
    return [
        f"The folder {name_of(row)} is removed too, once nothing is left in it."
        for row in above
        if row and row.new is None
    ]


def name_of_part(part: Part) -> str:
    rows = list(map(shown_row, listed(part.effects)))
    return name_of(rows[0]) if len(rows) == 1 else f"{name_of(rows[0])} ({escaped(totals(rows))})"
