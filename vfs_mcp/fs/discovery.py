"""Find the backend for a root by its URL's scheme. The built-in ones plug in exactly as a stranger's does."""

import os
import re
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem

from ..errors import InvalidArgument, Unavailable, Unsupported, VfsError
from .backend import Backend
from .faults import reason

_GROUP = "vfs_mcp.backends"
_ANY_OTHER = "fsspec"
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+._-]+)(?:://|::)")


def open_backend(root: str | os.PathLike[str] | AbstractFileSystem, options: Mapping[str, Any]) -> Backend:
    if isinstance(root, Backend):
        return root
    if isinstance(root, DirFileSystem) and isinstance(root.fs, LocalFileSystem):
        return _build("file", root.path, options)
    if isinstance(root, LocalFileSystem):
        raise InvalidArgument("A LocalFileSystem has no root folder. Pass the folder's path instead.")
    if isinstance(root, AbstractFileSystem):
        return _build(_ANY_OTHER, "", {**options, "filesystem": root})
    url = os.fspath(root)
    if not url:
        raise InvalidArgument("The root is an empty string. Name a folder or a URL.")
    scheme = _SCHEME.match(url) if isinstance(root, str) else None
    if scheme and scheme[0].endswith("::"):  # a chain; one that begins "zip://" gets there by its scheme
        return _build(_ANY_OTHER, url, options)
    return _build(scheme[1].lower() if scheme else "file", url, options)


def is_url(root: str) -> bool:
    return _SCHEME.match(root) is not None


def _build(scheme: str, url: str, options: Mapping[str, Any]) -> Backend:
    known = entry_points(group=_GROUP)
    name = scheme if scheme in known.names else _ANY_OTHER
    if name not in known.names:
        raise Unsupported("No backends are registered. Install vfs-mcp with pip; a bare source tree has none.")
    try:
        kind = known[name].load()
    except (ImportError, AttributeError) as error:
        raise Unsupported(f"The backend for {scheme}:// cannot be loaded ({error}). Reinstall its package.") from None
    try:
        backend: Backend = kind(url, **options)
    except VfsError:
        raise
    except OSError as error:
        raise Unavailable(f"The {scheme}:// root cannot be opened ({reason(error)}). Check its URL.") from None
    return backend
