"""A fault in one task must not hold up the others. The database's trouble is no task's fault."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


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
