"""A command entry as a tool: run the program, then write what it left in `/thread` as one change."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .. import limits
from ..changes.plan import Plan
from ..errors import InvalidArgument, TooLarge, Unavailable, Unsupported, VfsError
from ..fs import paths
from ..metadata import Behavior
from ..root import Root
from ..tools.kit.notes import change_note
from ..tools.kit.reply import Item, Reply, fitted, longest_start, with_hint
from ..tools.kit.tool import Call, Tool
from .entries import CommandEntry, load_entries
from .files import UNFIT_NAME, Files, Found, check_free_space, is_file, is_folder, size_of
from .sandboxes import BubblewrapSandbox, ContainerSandbox, Layout, Watch, deadline, hidden_folders, scratch_layout

_BEHAVIOR = Behavior(operations=("opaque",), destructive=True)
_SKIPPED_NAMED = 5


def command_tools(file: Path, root: Root) -> list[Tool]:
    return [
        Tool(
            name=entry.name,
            title=entry.name,
            description=entry.description,
            behavior=_BEHAVIOR,
            schema=entry.parameters.copy,
            run=Runner(entry, hidden_folders(root)).call,
            slow=True,
        )
        for entry in load_entries(file)
    ]


class Result(NamedTuple):
    stdout: str
    files: dict[str, bytes]  # the regular files left in /thread, by relative path
    skipped: list[str]  # links, FIFOs and the like, and files whose names no root takes


class Runner:
    """Holds no state of a run, so calls may overlap."""

    def __init__(self, entry: CommandEntry, hidden: Sequence[Path]) -> None:
        """Raises `Unsupported` unless the entry's sandbox works here. The program will see none of `hidden`."""
        self.entry = entry
        try:
            self.sandbox = (
                ContainerSandbox(entry.image, entry.timeout)  # which sees no host folder but its scratch
                if entry.image
                else BubblewrapSandbox(entry.program, hidden, "a `container` entry")
            )
        except OSError as error:
            raise Unsupported(f"Command {entry.name!r} cannot run: {error}") from None

    def call(self, call: Call, arguments: dict[str, Any]) -> Reply:
        result = self.run(self.entry.argv(arguments), call.progress.check)
        if result.files:
            call.commit(lambda plan: _plan(plan, call.thread, result), [paths.show(call.thread)])
        return _reply(call, result)

    def run(self, argv: Sequence[str], check: Watch) -> Result:
        """Run the words from `entry.argv`."""
        try:
            with scratch_layout() as layout:
                return self._run(argv, layout, check)
        except VfsError:
            raise
        except OSError as error:  # its text would name the host's paths
            raise Unavailable(f"{self.entry.name} could not be run on the server: {error.strerror}.") from error

    def _run(self, argv: Sequence[str], layout: Layout, check: Watch) -> Result:
        name, seconds, free_at_start = self.entry.name, self.entry.timeout, shutil.disk_usage(layout.tmp).free
        thread = Files(layout.binds[0].host, "/thread", limits.COMMAND_FILES)
        tmp = Files(layout.tmp, "/tmp", limits.COMMAND_SCRATCH_FILES)

        def measure(running: bool) -> Found:
            check()
            _check_sizes(found := thread.scan(running), tmp.scan(running))
            check_free_space(layout.tmp, free_at_start)
            return found

        late = f"{name} was stopped after {seconds:g} s. Ask it for less, or ask the operator for a longer `timeout`."
        check()
        ended = self.sandbox.launch(argv, layout, deadline(seconds, TooLarge(late), lambda: measure(running=True)))
        found = measure(running=False)  # This comes before the status, which may only be a reaction to a limit.
        if ended.status:
            stderr = layout.without_host_paths(ended.stderr).strip()
            raise InvalidArgument(
                f"{name} failed with exit status {ended.status}, and no files were kept. "
                + (f"Its stderr ends:\n{stderr}" if stderr else "It wrote nothing to stderr.")
            )
        result = Result(ended.stdout, {}, [])
        for path, info in sorted(found.items()):
            if is_file(info) and not UNFIT_NAME.search(path):
                result.files[path] = b"".join(thread.chunks(path))
            elif not is_folder(info):
                result.skipped.append(os.fsencode(path).decode(errors="backslashreplace"))
        result.skipped.sort()
        return result


def _check_sizes(thread: Found, tmp: Found) -> None:
    if any(path.count("/") >= limits.PATH_LEVELS for path in (*thread, *tmp)):  # A scan goes no deeper.
        raise TooLarge(f"The command nested folders over {limits.PATH_LEVELS} deep. Use shorter paths.")
    on_disk = sum(max(info.st_size, info.st_blocks * 512) for info in (*thread.values(), *tmp.values()))
    for size, most, where in (
        (size_of(thread), limits.COMMAND_FILE_BYTES, "/thread"),
        (on_disk, limits.COMMAND_SCRATCH_BYTES, "/thread and /tmp"),
    ):
        if size > most:
            raise TooLarge(f"The command wrote more than {limits.in_words(most)} to {where}. Ask it for less.")


def _plan(plan: Plan, thread: str, result: Result) -> None:
    for name, data in result.files.items():
        place = plan.fs.locate(paths.show(paths.join(thread, name)), change=True)
        found = plan.fs.read_or_none(place, limits.SNIFF_BYTES)
        plan.write(place.path, data, found[1] if found else None)


def _reply(call: Call, result: Result) -> Reply:
    notes: Item = change_note(call)
    end = longest_start(result.stdout, call.budget // 3)
    if end < len(result.stdout):
        notes = with_hint(notes, "stdout was cut to fit; have the program write to /thread instead.")
    if result.skipped:
        named = [paths.show(name)[:40] for name in result.skipped[: _SKIPPED_NAMED if call.budget > 2000 else 1]]
        notes = with_hint(notes | {"skipped": named}, "Only regular files with plain names come back.")
    files = [
        {"path": paths.show(row.path), "uri": paths.to_uri(row.path), "size": row.after.size}
        | ({"replaced": True} if row.before else {})
        for row in call.rows
        if row.after and not row.on_folder
    ]
    return fitted(files, call.budget, notes, {"success": True, "stdout": result.stdout[:end]}, key="files")
