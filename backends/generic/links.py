"""Follow a store's links by hand, so that none leads out of the root."""

from vfs_mcp import limits
from vfs_mcp.errors import NotFound, OutsideRoot
from vfs_mcp.fs.paths import show

from .store import Store


def resolve(store: Store, path: str, follow: bool) -> str:
    """The link-free path that `path` leads to. A target may leave the root only along the root's own path, and back."""
    home = _names(store.homes[0]) if store.homes else ["\0"]  # no name leads back into a root that has no path
    at, todo, hops = list(home), _names(path)[::-1], 0
    while todo:
        name = todo.pop()
        if name == "..":
            del at[-1:]
            continue
        at.append(name)
        if len(at) <= len(home):
            if at != home[: len(at)] or not store.homes:
                raise _leads_out(path)
            continue
        if not todo and not follow:
            break
        here = "/".join(at[len(home) :])
        try:
            if store.info(here).kind != "link":
                continue
            target = store.readlink(here)
        except (FileNotFoundError, NotADirectoryError):
            if ".." in todo:
                raise NotFound(f"'{show(path)}' is a link through a missing folder. Fix or delete it.") from None
            at += reversed(todo)
            break
        if (hops := hops + 1) > limits.LINK_HOPS:
            raise NotFound(f"'{show(path)}' leads into a loop of links. Delete one of them.")
        at.pop()
        names = _names(target)
        if target.startswith("/"):
            known = next((one for one in map(_names, store.homes) if names[: len(one)] == one), None)
            at, names = ([], names) if known is None else (list(home), names[len(known) :])
        todo += reversed(names)
    if len(at) < len(home):
        raise _leads_out(path)
    return "/".join(at[len(home) :])


def _names(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def _leads_out(path: str) -> OutsideRoot:
    return OutsideRoot(f"'{show(path)}' goes through a link that leads outside the root. Such links are not followed.")
