"""Delete keys, and hear of every one that stays."""

from collections.abc import Sequence

from vfs_mcp import limits
from vfs_mcp.errors import Denied, Unavailable
from vfs_mcp.fs.paths import show

from .faults import Refused, is_passing
from .objects import Objects

_KEYS_AT_ONCE = 1_000


def remove_keys(objects: Objects, keys: Sequence[str]) -> None:
    """In order. One key that XML cannot carry would fail a whole request, so such keys go alone."""
    batch: list[str] = []
    with objects.faults():
        for key in keys:
            if key.isprintable():
                batch.append(key)
            if len(batch) == _KEYS_AT_ONCE or not key.isprintable():
                _remove_batch(objects, batch)
                batch = []
            if not key.isprintable():
                objects.client.call("delete_object", Key=key)
        _remove_batch(objects, batch)


def _remove_batch(objects: Objects, keys: list[str]) -> None:
    for _ in range(limits.STORE_ATTEMPTS if len(keys) > 1 else 0):
        try:
            delete = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
            errors = objects.client.call("delete_objects", Delete=delete).get("Errors", [])
        except Refused as refusal:
            if refusal.status not in (400, 501):
                raise
            break  # this store has no bulk delete
        errors = [error for error in errors if error.get("Code") != "NoSuchKey"]
        if not errors:
            return
        if lasting := [error for error in errors if not is_passing(0, error.get("Code", ""))]:
            path, code = show(lasting[0]["Key"][len(objects.prefix) :]), lasting[0].get("Code")
            kind = Denied if code == "AccessDenied" else Unavailable
            raise kind(f"The store refused to delete {len(errors)} key(s), such as '{path}' ({code}). Ask the user.")
        keys = [error["Key"] for error in errors]
    for key in keys:
        objects.client.call("delete_object", Key=key)
