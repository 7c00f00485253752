"""An entry's stats, as replies give them."""

from contextlib import suppress
from datetime import UTC, datetime

from ...fs.entry import Entry
from .reply import Item


def stats_of(name: str, entry: Entry, through_link: bool = False) -> Item:
    return {
        "path": name,
        "isFile": entry.kind == "file",
        "isDirectory": entry.kind == "directory",
        "isSymbolicLink": through_link or entry.kind == "link",
        "size": entry.size,
        "atime": _moment(entry.atime),
        "mtime": _moment(entry.mtime),
        "ctime": _moment(entry.ctime),
        "birthtime": _moment(entry.birthtime),
        "mode": None if entry.mode is None else f"{entry.mode & 0o777:03o}",
        "uid": entry.uid,
        "gid": entry.gid,
    }


def _moment(seconds: float | None) -> str | None:
    if seconds is not None:
        with suppress(ValueError, OverflowError, OSError):  # a store may hold any number
            return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return None
