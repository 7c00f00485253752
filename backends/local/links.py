"""Follow links by hand, so that none leads out of the root."""

import os
from collections.abc import Sequence
from contextlib import suppress

from vfs_mcp import limits
from vfs_mcp.errors import NotFound, OutsideRoot
from vfs_mcp.fs.paths import show

from .descent import Descent, is_link

_ALWAYS_FITS = 143  # bytes in a name on eCryptfs; most filesystems take 255


def resolve(descent: Descent, path: str, follow: bool, homes: Sequence[str]) -> str:
    """The link-free path that `path` leads to. `homes` are the root's host paths, the real one first.

    Nothing outside the root is looked at: a target may leave it only along the root's own path, and back.
    """
    home = _names(homes[0])
    at = list(home)  # a host path, as names
    todo = path.split("/")[::-1] if path else []
    hops = 0
    while todo:
        name = todo.pop()
        if name == "..":
            del at[-1:]
            continue
        at.append(name)
        if len(at) <= len(home):
            if at != home[: len(at)]:
                raise _leads_out(path)
            continue
        if not todo and not follow:
            break
        try:
            folder, last = descent.at("/".join(at[len(home) :]))
            if not is_link(os.stat(last, dir_fd=folder, follow_symlinks=False)):
                continue
            target = os.readlink(last, dir_fd=folder)
        except (FileNotFoundError, NotADirectoryError):
            if ".." in todo:
                raise NotFound(f"'{show(path)}' is a link through a missing folder. Fix or delete it.") from None
            _check_lengths(descent, todo)
            at += reversed(todo)
            break
        if (hops := hops + 1) > limits.LINK_HOPS:
            raise NotFound(f"'{show(path)}' leads into a loop of links. Delete one of them.")
        at.pop()
        names = _names(target)
        if os.path.isabs(target):
            known = next((one for one in map(_names, homes) if names[: len(one)] == one), None)
            at, names = ([], names) if known is None else (list(home), names[len(known) :])
        todo += reversed(names)
    if len(at) < len(home):
        raise _leads_out(path)
    return "/".join(at[len(home) :])


def _check_lengths(descent: Descent, names: list[str]) -> None:
    """Let the filesystem refuse a name that is too long now, before the folders above it are made."""
    for name in names:
        if len(os.fsencode(name)) > _ALWAYS_FITS:
            with suppress(FileNotFoundError):
                folder, last = descent.at(name)
                os.stat(last, dir_fd=folder, follow_symlinks=False)


def _names(host_path: str) -> list[str]:
    return [name for name in host_path.replace(os.sep, "/").split("/") if name not in ("", ".")]


def _leads_out(path: str) -> OutsideRoot:
    return OutsideRoot(f"'{show(path)}' goes through a link that leads outside the root. Such links are not followed.")
