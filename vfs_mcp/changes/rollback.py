"""Take back a plan that failed, or a change that a kill cut short."""

import logging
from contextlib import suppress
from typing import NamedTuple

from ..errors import Unavailable
from ..fs.faults import translate
from ..fs.paths import show
from ..fs.rooted import RootedFileSystem
from ..history.journal import Journal
from ..history.records import Damaged, Step
from ..history.store import History
from .apply import Applier
from .inverse import Inverse, Stored
from .plan import Plan

log = logging.getLogger(__name__)


class Left(NamedTuple):
    """What a rollback did not put back."""

    changed: list[str]  # by someone else since, or with no old bytes at hand
    failed: list[str]


def roll_back(fs: RootedFileSystem, steps: list[Step], stored: Stored, tag: str) -> Left:
    """It raises `Unavailable` if the store is down."""
    inverse, failed = Inverse(fs, stored, strict=False), []
    for planner in inverse.planners(steps):
        plan = Plan(fs, ruled=False)  # the change passed the rules of its day
        try:
            planner(plan)
        except Unavailable:
            raise
        except OSError:
            return Left([], [step.path for step in steps])
        for path, error in Applier(plan, tag, keep_going=True).run().errors:
            if isinstance(error, Unavailable) and not isinstance(error, Damaged):
                raise error
            failed.append(path)
    return Left([step.path for step in inverse.passed], failed)


def recover(fs: RootedFileSystem, history: History) -> None:
    """Run under the lock, so no pending record belongs to a live change."""
    for journal in Journal.interrupted(history):
        record = journal.record
        unfinished = not (record.done or record.permanent) and len(record.plans) > record.settled
        left: list[str] = []
        while unfinished and len(record.plans) > record.settled:
            steps = record.plans[-1]
            try:
                fs.backend.tidy([path for step in steps for path in step.paths], record.id)
            except OSError as error:
                with suppress(PermissionError):
                    raise translate(error, steps[0].path) from None
            changed, failed = roll_back(fs, steps, history.stored_bytes, record.id)
            left += changed + failed
            if failed:
                break  # the record stays, and with it the old bytes
            journal.drop_last()
        journal.close()
        if unfinished:
            but = f", except for: {some(left)}" if left else ""
            log.warning("Change %s (%s) was cut short and has been rolled back%s.", record.id, record.tool, but)


def some(paths: list[str]) -> str:
    return ", ".join(map(show, paths[:20])) + (f" and {len(paths) - 20} more" if len(paths) > 20 else "")
