"""One JSON line for each call: who did what to which paths, and never any content."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import limits
from ..errors import InvalidArgument
from ..fs.faults import reason
from ..host_files import open_private
from ..timestamps import timestamp

log = logging.getLogger(__name__)
_ITEM_KEYS = ("items", "changes", "operations", "edits")
_MOST_PATHS = 2_000


class AuditLog:
    """With no file it records nothing."""

    def __init__(self, file: Path | None) -> None:
        self.file = file
        try:
            if file:
                open(file, "ab", opener=open_private).close()
        except OSError as error:
            raise InvalidArgument(f"The audit log '{file}' cannot be written: {reason(error)}. Fix the path.") from None

    def record(self, tool: str, paths: list[str], outcome: str, began: float, **more: Any) -> None:
        """`began` is on the monotonic clock."""
        if self.file is None:
            return
        named = list(dict.fromkeys(path[: limits.PATH_BYTES] for path in paths))
        more["omitted"] = len(named[_MOST_PATHS:])
        entry = {
            "time": timestamp(),
            "tool": tool[:200],
            "paths": named[:_MOST_PATHS],
            "outcome": outcome,
            "duration_ms": round((time.monotonic() - began) * 1000, 3),
        } | {key: value for key, value in more.items() if value}
        try:
            # Opened each time, so that rotation works. One append is whole among others, and ASCII has no line breaks.
            with open(self.file, "ab", buffering=0, opener=open_private) as file:
                file.write(json.dumps(entry, separators=(",", ":")).encode() + b"\n")
        except OSError as error:
            log.error("A call to %s is missing from the audit log: %s.", entry["tool"], reason(error))


def paths_in(arguments: dict[str, Any], nested: bool = False) -> Iterator[str]:
    """The paths that a call names, whether or not its arguments are valid."""
    keys = [key for key in ("path", "file_path", "paths", *(() if nested else _ITEM_KEYS)) if key in arguments]
    # Beside a path, these are a model's guess at the arguments of an edit, and hold content.
    for key in keys or ("source", "destination", *(() if nested else ("old", "new"))):
        value = arguments.get(key)
        for one in _listed(value) if key in ("paths", *_ITEM_KEYS) else [value]:
            if key in _ITEM_KEYS:
                yield from (path for item in _listed(one) if isinstance(item, dict) for path in paths_in(item, True))
            elif isinstance(one, str):
                yield one


def _listed(value: Any) -> list[Any]:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return value if isinstance(value, list) else [value]
