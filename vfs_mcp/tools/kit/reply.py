"""A tool's answer, and how results are cut to fit the budget while their JSON stays valid."""

import base64
import json
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from ...content.encoding import displayed
from ...errors import TooLarge, VfsError

Item = dict[str, Any]

_USEFUL_DIFF = 400  # Characters. A few diffs of this length are more use than many shorter ones.
_CUT = "…"
_NEVER_CUT = ("sha256", "before_hash", "after_hash", "uri", "url", "id")  # A shortened one would be wrong.


def compact(value: Any) -> str:
    """JSON with no spaces. pydantic writes it three times as fast as `json`, but refuses half a surrogate pair."""
    try:
        return to_json(value).decode()
    except ValueError:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


@dataclass
class Reply:
    text: str
    notes: dict[str, Any] = field(default_factory=dict)
    blocks: list[dict[str, Any]] = field(default_factory=list)  # images, audio and links, in their wire form
    is_error: bool = False
    codes: list[str] = field(default_factory=list)  # of the failures, for the audit log

    @property
    def notes_text(self) -> str:
        return compact(self.notes) if self.notes else ""


def media_block(kind: str, data: bytes) -> Item:
    return {"type": kind.partition("/")[0], "data": base64.b64encode(data).decode(), "mimeType": kind}


def failure(error: VfsError) -> Item:
    return {"error": displayed(str(error)), "code": error.code}


def failed_call(error: VfsError, budget: int) -> Reply:
    return Reply(compact(shortened(failure(error), budget)), is_error=True, codes=[error.code])


def no_room() -> TooLarge:
    return TooLarge("One result is too long for a reply. Leave that path out, or ask the user to raise --max-output.")


def with_hint(notes: dict[str, Any], hint: str) -> dict[str, Any]:
    return notes | {"hint": f"{notes['hint']} {hint}" if "hint" in notes else hint}


def fitted(
    items: list[Any],
    budget: int,
    notes: dict[str, Any],
    frame: Item | None = None,
    key: str = "results",
    limit: int | None = None,
) -> Reply:
    """The items as an array, or under `key` in `frame`. Diffs are shortened first, and warnings dropped last.

    `limit` is the caller's own bound on how many are listed.
    """
    codes = [item["code"] for item in items if isinstance(item, dict) and "code" in item]
    reply = Reply("", notes, is_error=bool(items) and len(codes) == len(items), codes=codes)
    total, warned = len(items), _count_warnings(items)

    def with_omitted(kept: list[Any], why: str) -> Item:
        lost = warned - _count_warnings(kept)
        counts = {"omitted": total - len(kept)} | ({"omitted_warnings": lost} if lost else {})
        return with_hint(notes | counts, f"Results were left out {why}, successes first.")

    if limit and total > limit:
        items = [items[at] for at in sorted(_by_importance(items)[:limit])]
        reply.notes = with_omitted(items, "past the limit")

    def text_of(kept: list[Any]) -> str:
        return compact(kept if frame is None else frame | {key: kept})

    def spare(kept: list[Any]) -> int:
        return budget - len(text_of(kept)) - len(reply.notes_text)

    if spare(items) < 0 and any(isinstance(item, dict) and "diff" in item for item in items):
        reply.notes = with_hint(reply.notes, "Diffs were cut to fit.")
        stubs = [item | {"diff": _CUT} if item.get("diff") else item for item in items]
        if (room := spare(stubs)) >= 0:
            items = _share_among_diffs(items, room)
        else:
            has_warnings = any("warning" in item for item in items)
            items = stubs if has_warnings else _share_among_diffs(items, budget // 4)
    if spare(items) < 0:
        reply.notes = with_omitted([], "to fit")
        items = _most_important_that_fit(items, spare([]))
        reply.notes = with_omitted(items, "to fit")
    reply.text = text_of(items)
    return reply


def shortened(item: Item, room: int) -> Item:
    """Cut an item's longest texts until it fits. The middle is cut, since a message ends with its advice."""
    item = dict(item)
    while (excess := len(compact(item)) - room) > 0:
        key = max(item, key=lambda key: len(item[key]) if isinstance(item[key], str) and key not in _NEVER_CUT else 0)
        text = item[key]
        if not isinstance(text, str) or key in _NEVER_CUT or len(text) < 24:
            break
        keep = max(len(text) - excess - 1, len(text) // 2)
        item[key] = text[: keep // 2] + _CUT + text[keep // 2 - keep :]
    return item


def longest_start(text: str, room: int) -> int:
    """How many of a text's characters fit in `room` once they are escaped for JSON."""
    low, high = 0, min(len(text), max(room, 0))
    if len(compact(text[:high])) - 2 <= room:
        return high
    while low < high:
        middle = (low + high + 1) // 2
        cost = len(compact(text[low:middle])) - 2
        if cost <= room:
            low, room = middle, room - cost
        else:
            high = middle - 1
    return low


def _share_among_diffs(items: list[Item], room: int) -> list[Item]:
    """Cut the diffs to fit `room` together. Short ones stay whole, and the long ones share what is left equally."""
    sizes = sorted(len(compact(item["diff"])) for item in items if item.get("diff"))
    left, share = room, room
    for done, size in enumerate(sizes):
        share = left // (len(sizes) - done)
        if size > share:
            break
        left -= size
    shared = []
    for item in items:
        if diff := item.get("diff"):
            if (end := longest_start(diff, min(max(share, _USEFUL_DIFF), room))) < len(diff):
                diff = diff[: diff.rfind("\n", 0, end) + 1] + _CUT
            room -= len(compact(diff)) - len(compact(_CUT))
            item = item | {"diff": diff}
        shared.append(item)
    return shared


def _count_warnings(items: list[Any]) -> int:
    return sum(isinstance(item, dict) and "warning" in item for item in items)


def _by_importance(items: list[Any]) -> list[int]:
    """The items' indexes: warnings first, then failures, then successes."""

    def rank(at: int) -> int:
        item = items[at] if isinstance(items[at], dict) else {}
        if "warning" in item:
            return 0
        if "code" in item:
            return 2 if item["code"] == "ABORTED" else 1
        return 3

    return sorted(range(len(items)), key=rank)


def _most_important_that_fit(items: list[Any], room: int) -> list[Any]:
    kept: dict[int, Any] = {}
    for at in _by_importance(items):
        item = items[at] if kept or not isinstance(items[at], dict) else shortened(items[at], room - 1)
        if (room := room - len(compact(item)) - 1) < 0:
            break
        kept[at] = item
    return [kept[at] for at in sorted(kept)]


def first_that_fit(names: list[str], room: int) -> list[str]:
    for count, name in enumerate(names):
        if (room := room - len(compact(name)) - 1) < 0:
            return names[:count]
    return names
