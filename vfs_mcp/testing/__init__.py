"""For tests: the `vfs` fixture for people who test an agent, and `BackendConformance` for those who write a backend.

pytest loads this module as a plugin in every run, so it imports the rest only when asked.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from importlib import import_module
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .conformance import BackendConformance
    from .workspace import Workspace

__all__ = ["BackendConformance", "Workspace", "vfs"]

pytest.register_assert_rewrite(f"{__name__}.conformance")


@pytest.fixture
def vfs() -> Iterator[Callable[..., "Workspace"]]:
    """`vfs({"path": "text"}, **options)` gives a `Workspace`. It takes `open_root`'s and `create_server`'s options."""
    from .workspace import open_workspace

    with ExitStack() as stack:

        def make(files: Mapping[str, str | bytes] | None = None, **options: Any) -> "Workspace":
            return stack.enter_context(open_workspace(files or {}, options))

        yield make


if not TYPE_CHECKING:

    def __getattr__(name):
        home = {"BackendConformance": "conformance", "Workspace": "workspace"}.get(name)
        if home is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{home}"), name)
