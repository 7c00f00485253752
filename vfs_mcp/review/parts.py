"""A draft as the parts that its owner chooses among, and how the choices are carried out.

The agent can go on working while the owner reads. So each part has a mark of what was shown, and a choice counts only
if that is still what the draft would do.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from ..changes.parts import Ties, dropping
from ..changes.rebase import Rebased, shown_row
from ..errors import Conflict, InvalidArgument
from ..history.rows import ChangeSet, Row, State, all_folders_above, folders_above
from ..layers.draft.control import AppliedDraft, DraftControl, Preference
from .files import Comparison, drafted_file

Action = Literal["apply", "leave", "drop"]


@dataclass(frozen=True)
class Part:
    """Rows that cannot be separated, such as a moved folder and all that it holds, as the owner sees them."""

    rows: list[Row]
    effects: list[Rebased]
    mark: str
    follows: bool = False  # It is a folder that is made with its first file or removed with its last.
    prefer: Preference = None  # The side for which its clashes are settled.

    @property
    def keys(self) -> set[str]:
        return {key for row in self.rows for key in row.keys}

    @property
    def clashes(self) -> bool:
        return any(effect.clash for effect in self.effects)

    @property
    def is_one_edit(self) -> bool:
        """Only such a part can be taken hunk by hunk."""
        if len(self.rows) != 1 or len(self.effects) != 1 or self.clashes or self.prefer:
            return False
        row, entry = shown_row(self.effects[0]), self.effects[0].entry
        if not (row.old == row.new and row.after and entry and entry.kind == row.after.kind == "file"):
            return False
        return all(getattr(entry, name, value) == value for name, value in row.after.attributes.items())


class Choice(NamedTuple):
    part: Part
    action: Action
    hunks: Mapping[int, Action] = {}  # By their numbers, the hunks for which something else was chosen.


class _Split(NamedTuple):
    choice: Choice
    row: Row
    applied: list[Row]  # The row that holds the hunks to apply, if there are any.
    left: list[Row]  # The one that holds those to leave.
    drops: bool


@dataclass
class Reviewed:
    applied: AppliedDraft = field(default_factory=lambda: AppliedDraft(None, []))
    dropped: list[Choice] = field(default_factory=list)
    stale: list[tuple[Part, str]] = field(default_factory=list)  # Each stays in the draft, for the reason given.


def parts_of(draft: DraftControl, changes: ChangeSet, keys: Collection[str] | None = None) -> list[Part]:
    """In path order, those of the whole draft or at these keys. One that the root already has, has no effects."""
    ties, rows = Ties(changes.rows, whole_folders=True), changes.rows
    if keys is not None:
        gone = tuple(key for key in keys if key.endswith("/") and key not in changes.by_new)
        beneath = (key for key in changes.by_old if key.startswith(gone))
        rows = _rows_at(changes, ties.reached_from([*keys, *beneath]))
    effects = list(filter(_is_asked_for, draft.effects(rows)))
    holders = all_folders_above(key for effect in effects for key in effect.asked.keys)
    by_row: dict[tuple[str | None, str | None], list[Rebased]] = defaultdict(list)
    for effect in effects:
        # An entry that the root has gained in a moved folder has no row of its own.
        old = effect.asked.old
        owner = (
            next(changes.by_old[key] for key in (old, *folders_above(old)) if key in changes.by_old) if old else None
        )
        by_row[(owner or effect.asked)[:2]].append(effect)
    for row in rows:
        own = by_row[row.old, row.new]
        if row.on_folder and row.old != row.new and (len(own) > 1 or any(effect.clash for effect in own)):
            # What else it would take along, or what is in its way, is a matter for the folder as a whole.
            ties.add((row.key, key) for other in rows for key in other.keys if key.startswith(row.key))
    first_keys: dict[str, str] = {}
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.path.split("/")):
        if row.key not in first_keys:
            first_keys |= dict.fromkeys(ties.reached_from(row.keys), row.key)
        groups[first_keys[row.key]].append(row)
    marks = dict(zip(map(id, effects), draft.marks(effects), strict=True))
    parts = []
    for key, group in groups.items():
        own = [effect for row in group for effect in by_row[row.old, row.new]]
        mark = _digest(draft.name, *(ascii(row[:2]) for row in group), *(marks[id(effect)] for effect in own))
        follows = len(group) == len(own) == 1 and key in holders and None in group[0][:2] and not own[0].clash
        parts.append(Part(group, own, mark, follows))
    return parts


def settled_part(draft: DraftControl, changes: ChangeSet, part: Part, prefer: Preference) -> Part:
    """What would be done if each of its clashes were settled for one side."""
    keys = part.keys
    effects = filter(_is_asked_for, draft.effects(_rows_at(changes, keys), prefer))
    own = [effect for effect in effects if effect.asked.old or effect.asked.key in keys]
    return replace(part, effects=own, mark=_digest(part.mark, str(prefer), *draft.marks(own)), prefer=prefer)


def in_hunks(draft: DraftControl, part: Part) -> Comparison | None:
    """None unless the part can be taken hunk by hunk."""
    if part.is_one_edit and (file := drafted_file(draft.store, part.effects[0])).sides:
        comparison = Comparison(file, draft.store.root.default_encoding)
        return comparison if comparison.can_split else None
    return None


def carry_out(draft: DraftControl, choices: Iterable[Choice], all_or_nothing: bool = False) -> Reviewed:
    """What is applied is one change."""
    done = Reviewed()
    with draft.held() as changes:
        parts = parts_of(draft, changes)
        chosen = [one for one in choices if {one.action, *one.hunks.values()} != {"leave"}]
        done.stale = _stale(draft, changes, parts, [one.part for one in chosen])
        if done.stale and all_or_nothing:
            return done
        stale = {part.mark for part, _ in done.stale}
        chosen = [one for one in chosen if one.part.mark not in stale]
        fresh = {part.mark: part for part in parts}  # A file may have been saved again with the same bytes.
        split = [_split(draft, fresh.get(one.part.mark, one.part), one) for one in chosen if one.hunks]
        whole = [one.part for one in chosen if one.action == "apply" and not one.hunks]
        if whole or any(one.applied for one in split):
            done.applied = _apply(draft, changes, parts, whole, [one for one in split if one.applied])
        done.dropped = [one for one in chosen if one.action == "drop" and not one.hunks]
        gone = dropping(draft.store.changes(), {key for one in done.dropped for key in one.part.keys})
        cut = [one for one in split if one.drops]
        done.dropped += [one.choice for one in cut]
        if gone := gone + [one.row for one in cut if not one.applied]:
            draft.take_out(gone, [row for one in cut if not one.applied for row in one.left])
        rows = [one.row for one in cut if one.applied]  # The apply has taken their dropped hunks out.
        draft.tell("dropped", rows, {row.key for row in rows})
    return done


def _apply(
    draft: DraftControl, changes: ChangeSet, parts: list[Part], whole: list[Part], split: list[_Split]
) -> AppliedDraft:
    """What the root already has leaves the draft too."""
    whole = whole + [part for part in parts if not part.effects and not part.follows]
    shown = whole + [one.choice.part for one in split]
    allowed = {key for part in (*whole, *(part for part in parts if part.follows)) for key in part.keys}
    batches: dict[Preference, list[Row]] = {None: []}
    for prefer in {part.prefer for part in whole}:
        keys = {key for part in whole if part.prefer == prefer for key in part.keys}
        batches[prefer] = [row for row in draft.completed(changes, keys) if row.key in allowed]
    batches[None] += [row for one in split for row in one.applied]

    def effects() -> list[Rebased]:
        """It runs under the root's lock. A new folder can be in two batches."""
        if _stale(draft, changes, parts_of(draft, changes), shown):
            raise Conflict("Nothing was applied, since the files changed at that very moment. Review them again.")
        found = (effect for prefer, rows in batches.items() for effect in draft.effects(rows, prefer))
        return list({shown_row(effect)[:2]: effect for effect in found}.values())

    rows = list({row[:2]: row for rows in batches.values() for row in rows}.values())
    left = [row for one in split for row in one.left]
    return draft.apply_effects(rows, effects, left, partly={one.row.key for one in split})


def _stale(draft: DraftControl, changes: ChangeSet, now: list[Part], shown: list[Part]) -> list[tuple[Part, str]]:
    by_key = {key: part for part in now for key in part.keys}
    stale = []
    for part in shown:
        fresh = by_key.get(part.rows[0].key)
        if fresh and part.prefer:
            fresh = settled_part(draft, changes, fresh, part.prefer)
        if fresh is None or fresh.mark != part.mark:
            stale.append((part, "outside the draft" if fresh and fresh.rows == part.rows else "in the draft"))
    return stale


def _split(draft: DraftControl, part: Part, choice: Choice) -> _Split:
    if not (comparison := in_hunks(draft, part)):
        raise InvalidArgument("Nothing was done. This change cannot be taken hunk by hunk, so choose it whole.")
    actions = [choice.hunks.get(number, choice.action) for number in range(len(comparison.hunks))]
    steps = [
        comparison.with_hunks({number for number, action in enumerate(actions) if action in taken})
        for taken in ((), ("apply",), ("apply", "leave"))
    ]
    asked = part.rows[0]
    assert asked.after
    now, applied, kept = (
        State("file", len(data), sha256, attributes=asked.after.attributes, mtime=asked.after.mtime)
        for data, sha256 in zip(steps, draft.keep(steps), strict=True)
    )

    def edit(before: State, after: State) -> list[Row]:
        after = after._replace(origins=asked.after.origins if asked.after else {})
        return [Row(asked.key, asked.key, before, after, authors=asked.authors)] * (before.sha256 != after.sha256)

    return _Split(choice, choice.part.rows[0], edit(now, applied), edit(applied, kept), "drop" in actions)


def _is_asked_for(effect: Rebased) -> bool:
    """A folder that the root has lost is made again for whichever file comes first, which goes without saying."""
    row = shown_row(effect)
    return not (row.on_folder and row.old is None and row.key != effect.asked.key)


def _rows_at(changes: ChangeSet, keys: set[str]) -> list[Row]:
    """With the new folders that they need."""
    above = all_folders_above(keys)
    return [row for row in changes.rows if not keys.isdisjoint(row.keys) or (row.old is None and row.new in above)]


def _digest(*texts: str) -> str:
    return hashlib.sha256("\n".join(sorted(texts)).encode()).hexdigest()[:24]
