"""A fault in one task must not hold up the others. The database's trouble is no task's fault."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from commands.work import MOST_STEPS, Work
from domain.reader import OverBudget

log = logging.getLogger(__name__)

STEPS_A_TURN = 200_000  # after these, the clock or a claim lets other commands in
TOO_MUCH_WORK = (
    "It takes more work than one command may do. Narrow its windows, or have it start fewer tasks."
)


@contextmanager
def as_one(work: Work) -> Iterator[None]:
    """One step of a background service, with its policies. A failure undoes only this step."""
    with work.budget(MOST_STEPS), work.tentatively():
        yield
        work.settle()


def reason_for(error: Exception, otherwise: str) -> str:
    """The message for the task's owners. An error's own text may hold what they should not see."""
    return TOO_MUCH_WORK if isinstance(error, OverBudget) else otherwise


def raise_if_the_databases(error: Exception) -> None:
    """A database error is no one task's fault, so it fails the whole commit."""
    if hasattr(error, "sqlstate"):  # this layer does not import the driver
        raise error


def log_as_one_tasks_fault(error: Exception, message: str) -> None:
    raise_if_the_databases(error)
    log.error("%s", message, exc_info=error)


@contextmanager
def if_possible() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise_if_the_databases(error)
