"""Fill one page from a walk's results."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from ...search.walk import Walk
from .arguments import Arguments
from .cursor import Cursor
from .reply import Reply, compact, no_room, with_hint
from .tool import Call

P = TypeVar("P")
_UNREADABLE_NAMED = 5


def page(
    call: Call,
    arguments: Arguments,
    results: Iterable[tuple[str | None, P]],
    cursor_at: Callable[[P], Cursor],
    notes_at: Callable[[bytes | None], dict[str, Any]],
    narrow: str,
    plain: bool = False,
) -> Reply:
    """Each result is its text and the place just after it. One with no text is only a place where the page may end."""
    texts: list[str] = []
    places: list[P] = []
    size, end = 2, None
    for text, place in results:
        if text is not None:
            texts.append(text)
            places.append(place)
            size += len(text) + 1
        if size > call.budget or (text is None and call.pulse.overdue):
            end = cursor_at(place)
            break
    while True:
        notes = notes_at(end and end.position)
        if end:
            notes = with_hint({"next_cursor": end.encode(arguments)} | notes, f"For more, pass cursor; or {narrow}.")
        excess = size + (len(compact(notes)) if notes else 0) - call.budget
        if excess <= 0:
            break
        if len(texts) <= 1:
            notes = notes | {"hint": "For more, pass cursor." if end else "Entries were skipped."} if notes else notes
            if size + len(compact(notes)) > call.budget and "unreadable" in notes:
                notes["unreadable"] = notes["unreadable"][:1]
            if size + len(compact(notes)) > call.budget:
                raise no_room()
            break
        size -= len(texts.pop()) + 1
        places.pop()
        end = cursor_at(places[-1])
    return Reply(("\n".join(texts) or "No matches.") if plain else f"[{','.join(texts)}]", notes)


def walk_notes(
    walks: Sequence[tuple[Walk, bytes | None]], lift: str = "include_ignored: true includes them"
) -> dict[str, Any]:
    """What each walk skipped up to a position, or in all."""
    ignored = sum(end is None or position <= end for walk, end in walks for position in walk.ignored)
    unreadable = [
        name for walk, end in walks for position, name in sorted(walk.unreadable) if end is None or position <= end
    ]
    notes: dict[str, Any] = {}
    if ignored:
        notes = with_hint({"ignored": ignored}, f"Ignore rules skipped entries; {lift}.")
    if unreadable:
        named = {"unreadable": [name[:200] for name in unreadable[:_UNREADABLE_NAMED]]}
        notes = with_hint(notes | named, f"{len(unreadable)} could not be read; read_content says why.")
    return notes
