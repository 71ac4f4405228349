"""The logs that a mirror can follow."""

from domain.sql.syntax import engine_of
from domain.task_types.replicate import KAFKA, MYSQL, POSTGRES, Followed, Mirrored, Replicate
from infra.task_types.replicate.logs.log import Log
from infra.worker.running import Halted, RunningTask


def log_of(task: RunningTask, settings: Replicate, origin: Followed, to: Mirrored) -> Log:
    """Each is imported with its driver, so only when it is used."""
    engine = engine_of(task.url_of(origin.source))
    if engine in POSTGRES and not origin.topic:
        from infra.task_types.replicate.logs.postgres import PostgresLog

        return PostgresLog(task, settings, origin, to)
    if engine in MYSQL and not origin.topic:
        from infra.task_types.replicate.logs.mysql import MySqlLog

        return MySqlLog(task, settings, origin, to)
    if engine in KAFKA and origin.topic:
        from infra.task_types.replicate.logs.kafka import KafkaLog

        return KafkaLog(task, settings, origin, to)
    raise Halted(f"{origin.source} is {engine}, where a mirror cannot follow {origin.names[0]}.")
