"""run_command: the steps of one job, the jobs of one server, and the reply."""

import secrets
import shutil
import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, NamedTuple

from pydantic import Field

from ... import limits
from ...changes.commit import Proposal
from ...changes.plan import Plan
from ...errors import Cancelled, InvalidArgument, NotFound, TooLarge, Unavailable, VfsError
from ...fs.faults import reason
from ...fs.paths import show
from ...history.records import Header
from ...history.reviews import record_run
from ...history.rows import shown_paths
from ...metadata import Behavior
from ...progress import CallProgress
from ...root import Root
from ...settings import ServerSettings
from ...tools.kit.arguments import Arguments
from ...tools.kit.notes import change_note, with_secrets
from ...tools.kit.reply import Item, Reply, compact, failure, first_that_fit, shortened, with_hint
from ...tools.kit.tool import Call, Tool, tool
from ..files import Found, check_free_space, size_of
from ..sandboxes import Output, deadline
from .copies import THIS_PROCESS, Copies, Copy
from .refresh import Refresh, Source
from .sandbox import Sandbox
from .work import Work

NAME = "run_command"
DESCRIPTION = """
Run a shell command, such as tests, a build or a formatter, in a sandbox{network}. It starts at the top of a copy of the
files that you see, without .git. What it changes there becomes one change that can be undone; changes to ignored files
stay in the copy for your next run. If the reply says running, call again with only its job to wait on.
"""
_ROOM_FOR_HINTS = 2_000  # In a shorter reply they would crowd out the output.


class RunCommand(Arguments):
    command: Annotated[str | None, Field(description="For sh -c")] = None
    timeout: Annotated[int, Field(ge=1, le=int(limits.COMMAND_MAX_SECONDS), description="Seconds")] = limits.RUN_SECONDS
    only: Annotated[list[str] | None, Field(description="Copy only these folders of a large store")] = None
    job: str | None = None


class Outcome(NamedTuple):
    """What a reply must say beside the rows of the change."""

    exit_code: int
    ignored: int
    refused: list[str]
    secrets: int
    noted: dict[str, list[str]]  # Other paths, by the note that lists them.
    had_spare_copy: bool


class Job(threading.Thread):
    """One command from start to end, on a thread of its own, so that it can outlast the call that began it."""

    def __init__(
        self, call: Call, sandbox: Sandbox, copies: Copies, command: str, timeout: int, only: list[str]
    ) -> None:
        super().__init__(name="vfs-mcp run", daemon=True)
        self.call = replace(call, progress=CallProgress(), recovered=[])
        self.output, self.result = Output(limits.RUN_OUTPUT_BYTES, limits.RUN_OUTPUT_BYTES), Future[Outcome]()
        self._sandbox, self._copies, self._echo = sandbox, copies, call.progress.echo
        self.command, self._timeout, self._only = command, timeout, only

    def cancel(self) -> None:
        self.call.progress.cancelled = True
        self.join()

    def run(self) -> None:
        root, fs = self.call.root, self.call.fs
        store = THIS_PROCESS if fs.capabilities.ephemeral else fs.backend.identity
        owner = store, root.draft.name if root.settings.draft else None, self.call.author.user
        try:
            with self._copies.take(owner, self.call.progress.check) as copy:
                outcome = self._run_in(copy)
            self.result.set_result(outcome)
        except OSError as error:  # Its text would name the host's paths.
            fault = f"The command's copy cannot be kept: {reason(error)}. Ask the user to check the --cache folder."
            self.result.set_exception(error if isinstance(error, VfsError) else Unavailable(fault))
        except Exception as error:
            self.result.set_exception(error)

    def _run_in(self, copy: Copy) -> Outcome:
        call, most, revision = self.call, self._sandbox.settings.run_size, self._revision()
        source = Source(call.fs, self._only, self._sandbox.covered, most, call.progress, copy.entries)
        copy.entries = source.entries
        self._copies.clear_old(limits.RUN_OLD_COPIES * most)
        size = Refresh(copy, source).run()
        meter = _Meter(copy, most, size, call.progress)
        late = TooLarge(
            f"The command was stopped after {self._timeout} s, and changed nothing. Give it a longer 'timeout', "
            "or less to do."
        )
        call.progress.check()
        exit_code = self._sandbox.run(self.command, copy, deadline(self._timeout, late, meter.check), self._print)
        work = Work(copy, source, meter.measure(running=False))
        is_undisturbed = revision == self._revision()

        def planner(plan: Plan) -> None:
            nonlocal is_undisturbed
            is_undisturbed = revision == self._revision()
            work.plan(plan)

        call.progress.check()
        if work.rows:
            proposal = Proposal(Header(call.tool, call.author), [planner], together=True)
            call.commit_proposed(proposal, {path for row in work.rows for path in row.paths})
        with suppress(OSError):  # The change stands. Without its index, the copy only loses its ignored files.
            if work.index:
                copy.index |= work.index
                copy.save()
        if call.root.settings.draft:
            draft, after = call.root.draft.store, self._revision() if is_undisturbed else None
            with suppress(VfsError):
                record_run(draft.history, self.command, exit_code, call.author.user, after)
        noted = {"kept_folders": work.kept_folders, "merged": work.merged, "unreadable": source.unreadable}
        return Outcome(exit_code, work.ignored, sorted(work.refused), source.secrets, noted, copy.is_spare)

    def _revision(self) -> str | None:
        if not self.call.root.settings.draft:
            return None
        self.call.root.draft.store.create()
        return self.call.root.draft.store.stored().revision

    def _print(self, chunk: bytes) -> None:
        self.output.add(chunk)
        if self._echo:
            self._echo(chunk)


class _Meter:
    """Holds a command to its size. A walk is costly, so it is made only now and then, or when the disk fills."""

    def __init__(self, copy: Copy, most: int, size: int, progress: CallProgress) -> None:
        self._copy, self._most, self._progress = copy, most, progress
        self._free_at_start = shutil.disk_usage(copy.folder).free
        self._floor, self._next = self._free_at_start - (most - size), time.monotonic() + 1

    def check(self) -> None:
        self._progress.check()
        free = check_free_space(self._copy.folder, self._free_at_start)
        if free < self._floor or time.monotonic() > self._next:
            self.measure(running=True)

    def measure(self, running: bool) -> Found:
        began, copy = time.monotonic(), self._copy
        # A running command keeps the permissions that it has set, since its tests may depend on them.
        found, temporary = (files.scan(running, unlock=not running) for files in (copy.files, copy.tmp))
        copy.note_size(size := size_of(found), len(found))
        if (room := self._most - size - size_of(temporary)) < 0:
            raise TooLarge(
                f"The command's copy and /tmp grew past {limits.in_words(self._most)}, so none of its work was kept. "
                "Have it write less, bring in less with 'only', or ask the user to raise --run-size."
            )
        self._floor = shutil.disk_usage(copy.folder).free - room
        self._next = began + max(1, 20 * (time.monotonic() - began))
        return found


def run_tool(root: Root, settings: ServerSettings) -> Tool:
    description = DESCRIPTION.format(network="" if settings.run_network else " with no network")
    behavior = Behavior(operations=("opaque",), destructive=True, open_world=settings.run_network)
    return tool(NAME, "Run a command", description, behavior, RunCommand, _Jobs(root, settings).call, slow=True)


class _Jobs:
    def __init__(self, root: Root, settings: ServerSettings) -> None:
        self._sandbox, self._copies = Sandbox(root, settings), Copies(root.cache_folder)
        self._jobs: dict[str, Job] = {}
        self._lock = threading.Lock()
        if root.cache.file is None or root.fs.capabilities.ephemeral:
            root.at_close.callback(self._copies.erase, only_used=True)
        root.at_close.callback(self._cancel_all)

    def call(self, call: Call, arguments: RunCommand) -> Reply:
        name = arguments.job or self._start(call, arguments)
        job = self._jobs.get(name)
        if job is None or job.call.author.user != call.author.user:
            raise NotFound(
                "There is no such job. It may have ended long ago, or with its server. Run the command anew."
            )
        if arguments.job and arguments.command not in (None, job.command):
            raise InvalidArgument("Give 'command' to start one, or 'job' to wait for one, but not both.")
        give_up = time.monotonic() + limits.RUN_WAIT_SECONDS
        try:
            while not wait([job.result], limits.COMMAND_POLL_SECONDS).done:
                call.progress.check()
                if time.monotonic() > give_up and not call.progress.echo:
                    if not arguments.job:
                        job.result.add_done_callback(lambda _: _audit(job))
                    return _with_output({"running": True, "job": name, "output": ""}, {}, job, call.budget)
        except BaseException:
            job.cancel()
            raise
        finally:
            call.rows, call.change_id = (job.call.rows, job.call.change_id) if job.result.done() else ([], None)
        try:
            return self._reply(job, job.result.result(), call.budget)
        except VfsError as error:
            reply = _with_output(shortened(failure(error), call.budget - 100) | {"output": ""}, {}, job, call.budget)
            reply.is_error, reply.codes = True, [error.code]
            return reply
        except Cancelled:
            raise NotFound("That job was cancelled.") from None

    def _start(self, call: Call, arguments: RunCommand) -> str:
        command = arguments.command or ""
        if not command.strip() or "\0" in command:
            raise InvalidArgument("Give a 'command' with no NUL character in it, or the 'job' to wait for.")
        if len(command.encode()) > limits.COMMAND_ARGUMENT_BYTES:
            raise TooLarge("The command is too long. Write it to a file, and run that.")
        places = map(call.fs.locate, arguments.only or ())  # A link comes in along with what it leads to.
        only = [path for place in places for path in (place.spelled, call.fs.info(place).entry.path)]
        job = Job(call, self._sandbox, self._copies, command, arguments.timeout, only)
        with self._lock:
            ended = [name for name, one in self._jobs.items() if one.result.done()]
            users = [one.call.author.user for name, one in self._jobs.items() if name not in ended]
            if len(users) >= limits.RUN_JOBS or users.count(call.author.user) >= limits.RUN_JOBS_OF_A_USER:
                raise TooLarge(
                    f"Too many commands are running: a user may have {limits.RUN_JOBS_OF_A_USER}, and the server "
                    f"{limits.RUN_JOBS}. Wait for one to end."
                )
            for name in ended[: -limits.RUN_RESULTS]:
                del self._jobs[name]
            self._jobs[name := secrets.token_hex(16)] = job
            job.start()
        return name

    def _cancel_all(self) -> None:
        for job in list(self._jobs.values()):
            job.cancel()

    def _reply(self, job: Job, outcome: Outcome, budget: int) -> Reply:
        def listed(paths: list[str]) -> list[str]:
            kept = first_that_fit(list(map(show, paths)), budget // 16)
            return kept + [f"… and {len(paths) - len(kept):,} more"] * (len(kept) < len(paths))

        notes = change_note(job.call, with_secrets({}, outcome.secrets))
        left_out = {"ignored": outcome.ignored, "refused": listed(outcome.refused)}
        if left_out := {name: value for name, value in left_out.items() if value}:
            notes["left_out"] = left_out
        notes |= {name: listed(paths) for name, paths in outcome.noted.items() if paths}
        for hint in self._sandbox.hints(job.output.text(limits.DEFAULT_OUTPUT)):
            notes = with_hint(notes, hint)
        if outcome.refused:
            notes = with_hint(
                notes, "Changes that the rules or the store do not allow were dropped, and the rest kept."
            )
        if outcome.had_spare_copy:
            notes = with_hint(notes, "Another command had your copy, so this one lacked the ignored files made there.")
        if budget < _ROOM_FOR_HINTS:
            notes.pop("hint", None)
        changed = shown_paths(job.call.rows)
        answer = {"exit_code": outcome.exit_code, "output": "", "changed": first_that_fit(changed, budget // 8)}
        return _with_output(answer | {"total_changed": len(changed)}, notes, job, budget)


def _audit(job: Job) -> None:
    """A job that has outlasted its call gets a line of its own, since nobody may ever ask how it ended."""
    error = job.result.exception()
    codes = [error.code if isinstance(error, VfsError) else Unavailable.code] if error else []
    job.call.audit(job.call, None if isinstance(error, Cancelled) else Reply("", is_error=bool(error), codes=codes))


def _with_output(answer: Item, notes: Item, job: Job, budget: int) -> Reply:
    """The output gets all the room that is left. Escapes make it longer, so it may take a few tries."""
    reply = Reply(compact(answer), notes)
    most = room = max(budget - len(reply.text) - len(reply.notes_text), 0)
    while (size := len(compact(output := job.output.text(most))) - 2) > room and most:
        most = most * room // size
    reply.text = compact(answer | {"output": output})
    return reply
