"""From what became of a job to the report that the ledger records."""

import logging

from commands.instances.dispatch import report
from commands.instances.faults import as_one, reason_for
from commands.work import Work
from domain.instances.decisions import Ending, Report
from domain.kernel.errors import Refusal
from domain.reader import OverBudget
from infra.worker.jobs import Result

log = logging.getLogger(__name__)


def result_of_error(error: Exception) -> Result:
    if isinstance(error, Refusal):
        return Result.without_exit("not_started", str(error))
    log.error("An attempt broke down.", exc_info=error)
    return Result.without_exit("lost", f"The server could not run it: {error}")


def report_of(attempt: int, result: Result, log_hash: str | None, log_size: int | None) -> Report:
    ending: Ending = "error" if result.ending == "exited" else result.ending
    return Report(
        attempt=attempt,
        ending="succeeded" if result.succeeded else ending,
        message=result.message,
        exit_code=result.exit_code,
        outputs=result.outputs,
        log_hash=log_hash,
        log_size=log_size,
        breaches=tuple(result.breaches),
        withheld=tuple(result.withheld),
    )


def record(work: Work, instance_id: str, result: Report) -> None:
    """A result that cannot be stored fails its attempt, rather than being sent for ever."""
    try:
        with as_one(work):
            report(work, instance_id, result)
    except (Refusal, OverBudget) as error:
        message = f"Its result could not be recorded: {reason_for(error, str(error))}"[:2000]
        report(work, instance_id, Report(result.attempt, "error", message))
