"""`open_root`, and the `Root` that holds a filesystem with its lock, history and cache."""

import hashlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from fsspec import AbstractFileSystem

from .changes.commit import Changes
from .changes.lock import ChangeLock
from .errors import InvalidArgument
from .fs.backend import Backend
from .fs.discovery import open_backend
from .fs.loading import load_folder
from .fs.rooted import RootedFileSystem
from .fs.rules import PathRules
from .history.shelves import DiskShelf, MemoryShelf
from .history.store import History
from .search.cache import ContentCache
from .settings import RootSettings, ServerSettings, validated


class Root:
    """An open root. `fs` and `close` are public; it is also a context manager."""

    fs: RootedFileSystem

    def __init__(self, backend: Backend, rules: PathRules, settings: RootSettings) -> None:
        self.fs = RootedFileSystem(backend, rules)
        self.settings = settings
        self.cache = ContentCache()
        ephemeral = backend.capabilities.ephemeral
        self.state_folder = None if ephemeral and not settings.history else settings.history or _user_state_folder()
        own_folder = self._own_folder()
        self._scratch = own_folder if ephemeral else None
        history = None
        if not settings.no_history:
            shelf = DiskShelf(own_folder) if own_folder else MemoryShelf()
            history = History(shelf, settings.history_size, backend.identity)
        self.changes = Changes(self.fs, history, ChangeLock(backend, None if ephemeral else own_folder))

    def protect(self, host_file: Path) -> None:
        """Keep tools from changing one of the server's own files, if it lies in the root."""
        for path in self.fs.inside(host_file):
            self.fs.rules.protect(path)

    def close(self) -> None:
        """Let a change in progress end, then release the store."""
        self.changes.wait_until_idle()
        self.fs.backend.close()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _own_folder(self) -> Path | None:
        """This root's part of the state folder. The state folder is denied to every tool if it lies in the root."""
        if self.state_folder is None:
            return None
        backend = self.fs.backend
        if backend.host_folder:
            # The usual folder holds other roots' old files, whichever one this root uses.
            for path in {*self.fs.inside(self.state_folder), *self.fs.inside(_user_state_folder())}:
                if path == ".":
                    raise InvalidArgument("The root cannot be the state folder. Give --history another folder.")
                self.fs.rules.deny(path)
        identity = os.urandom(16) if backend.capabilities.ephemeral else os.fsencode(backend.identity)
        # Resolved now, so that no tool can redirect it by replacing a link on the way.
        return Path(os.path.realpath(self.state_folder)) / hashlib.sha256(identity).hexdigest()[:16]


def open_root(
    root: str | os.PathLike[str] | AbstractFileSystem,
    *,
    files: Mapping[str, str | bytes] | None = None,
    **options: Any,
) -> Root:
    """Open a folder, a URL or an fsspec filesystem.

    `files` fills a memory root; a key that ends in "/" is an empty folder. The options are `storage_options`, `load`,
    `deny`, `deny_secrets`, `protect`, `unprotect`, `history`, `no_history` and `history_size`, as in the config file.
    """
    if misplaced := options.keys() & ServerSettings.model_fields.keys():
        raise InvalidArgument(f"Pass {', '.join(sorted(misplaced))} to create_server, not to open_root.")
    settings = validated(RootSettings, options, "option")
    rules = PathRules(settings)
    backend = open_backend(root, settings.storage_options)
    try:
        if files is not None or settings.load:
            _fill(backend, files or {}, settings.load, rules)
        return Root(backend, rules, settings)
    except BaseException:
        backend.close()
        raise


def _fill(backend: Backend, files: Mapping[str, str | bytes], folder: Path | None, rules: PathRules) -> None:
    if not backend.capabilities.ephemeral:
        raise InvalidArgument("--load and files fill a memory root only. Use memory:// as the root, or leave them out.")
    if folder:
        load_folder(folder, backend, rules)
    fs = RootedFileSystem(backend, PathRules(RootSettings(unprotect=(".git",))))
    for path, content in files.items():
        if not isinstance(path, str):
            raise InvalidArgument(f"The keys of files must be str, not {path!r}. Spell paths so: 'a/b.txt'.")
        if not isinstance(content, str | bytes):
            raise InvalidArgument(f"The content of '{path}' must be str or bytes. Spell folders in the key: 'a/b.txt'.")
        if path.endswith("/"):
            fs.makedirs(path, exist_ok=True)
        else:
            fs.pipe_file(path, content.encode() if isinstance(content, str) else content)


def _user_state_folder() -> Path:
    from platformdirs import user_state_path

    return user_state_path("vfs-mcp", appauthor=False)
