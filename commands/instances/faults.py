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
    """A step of a background service, with all that follows from it. It fails by itself."""
    with work.budget(MOST_STEPS), work.tentatively():
        yield
        work.settle()


def reason_for(error: Exception, otherwise: str) -> str:
    """What the task's owners are told. Any other error may hold what they should not see."""
    return TOO_MUCH_WORK if isinstance(error, OverBudget) else otherwise


def raise_if_the_databases(error: Exception) -> None:
    """It concerns the whole commit, even where the connection has survived it."""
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
