"""Mirroring tables: a consistent snapshot, and then each change in the source's log, once."""

from contextlib import closing

from sqlalchemy.exc import SQLAlchemyError

from domain.task_types.replicate import Replicate
from infra.databases.connecting import failure, warm_up
from infra.worker.running import Failed, Halted, RunningTask, require

__all__ = ["run", "warm_up"]

Replicate.model_rebuild()

_DRIVERS = ("psycopg", "pymysql", "sqlite3", "duckdb", "_duckdb", "kafka")


def run(task: RunningTask) -> None:
    arrow, _ = require("pyarrow", "sync"), require("numpy", "sync")
    arrow.set_memory_pool(arrow.system_memory_pool())  # its own keeps some 40 MB that it has freed
    try:
        _run(task, Replicate.model_validate(task.job.settings))
    except Exception as error:
        is_a_drivers = type(error).__module__.partition(".")[0] in _DRIVERS
        if not (is_a_drivers or isinstance(error, SQLAlchemyError | OSError)):
            raise
        found = failure("The mirror failed: ", error, str(task.job.settings))
        if any(kind.__name__ in ("IntegrityError", "DataError") for kind in type(error).__mro__):
            raise Halted(
                f"{found} The target refuses a row, or something else has written there. "
                "Mend that, and run: flowledger task resync",
                found.detail,
            ) from None
        raise found from None


def _run(task: RunningTask, settings: Replicate) -> None:
    from infra.task_types.replicate.comparing import compare
    from infra.task_types.replicate.logs import log_of
    from infra.task_types.replicate.mirror import Mirror
    from infra.task_types.replicate.target import Target

    origin, to = settings.origin, settings.to
    if origin is None or to is None:
        raise Failed("Say where it reads and writes, in `from` and `to`.")
    with closing(log_of(task, settings, origin, to)) as log, closing(Target(task, to)) as target:
        match task.job.chore:
            case "drop":
                log.drop()
            case "measure":
                task.set_outputs({"wal_bytes": str(log.held_bytes() or 0)})
            case "compare":
                compare(task, log, target)
            case _:
                Mirror(task, log, target).run()
