"""A fault in one task must not hold up the others. A lost database is no task's fault."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from commands.work import Reader

log = logging.getLogger(__name__)


def raise_if_the_ledger_is_lost(reader: Reader, error: Exception) -> None:
    """The writer then tries the whole commit again."""
    try:
        reader.attachment("")  # these are never cached, so it asks the database
    except Exception:
        raise error from None


def log_as_one_tasks_fault(reader: Reader, error: Exception, message: str) -> None:
    raise_if_the_ledger_is_lost(reader, error)
    log.error("%s", message, exc_info=error)


@contextmanager
def if_possible(reader: Reader) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise_if_the_ledger_is_lost(reader, error)
