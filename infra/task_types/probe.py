"""Answering a question about a data source. Its log is the one way back to the server."""

import json
import time
import warnings
from contextlib import closing
from typing import Any

from domain.sql.syntax import engine_of
from domain.task_types.paths import STORES
from infra.databases.catalogue.functions import functions
from infra.databases.catalogue.tables import catalogue, describe
from infra.databases.connecting import Database, cause_of, connect, parsed, warm_up
from infra.databases.drivers import file_of
from infra.task_types.storage.objects import try_out
from infra.worker.running import Failed, RunningTask

__all__ = ["run", "warm_up"]

MAX_ANSWER_BYTES = 8 * 2**20


def run(task: RunningTask) -> None:
    settings, started = task.job.settings, time.monotonic()
    warnings.simplefilter("ignore")
    if (
        engine_of(url := task.url_of(settings["source"])) in STORES
        and settings["question"] == "connection"
    ):
        try_out(url)
        print(json.dumps({"version": engine_of(url), "milliseconds": _since(started)}))
        return
    if engine_of(url) == "kafka":
        print(json.dumps(_ask_brokers(task, settings) | {"milliseconds": _since(started)}))
        return
    if (file := file_of(parsed(url))) and not file.exists():
        raise Failed(f"There is no file {file} on this worker. A task that writes would make it.")
    with connect(task, settings["source"]) as database:
        database.connection.execution_options(only_reads=True)
        try:
            answer = _answer(database, settings, started)
        except Failed:
            raise
        except Exception as error:
            raise Failed(f"{settings['source']} did not answer: {cause_of(error)}") from None
    if len(line := json.dumps(_masked(task, answer))) > MAX_ANSWER_BYTES:
        raise Failed(f"The answer is over {MAX_ANSWER_BYTES // 2**20} MiB. Narrow the question.")
    print(line)


def _ask_brokers(task: RunningTask, settings: dict[str, Any]) -> dict[str, Any]:
    from infra.databases.brokers import consumer_of

    if settings["question"] != "connection":
        raise Failed(f"{settings['source']} is Kafka, which has topics and no tables.")
    with closing(consumer_of(task, settings["source"], {})) as consumer:
        consumer.topics()
    return {"version": "kafka"}


def _answer(database: Database, settings: dict[str, Any], started: float) -> dict[str, Any]:
    match settings["question"]:
        case "catalogue":
            return catalogue(database, settings["in_schema"], settings["containing"])
        case "table":
            return describe(database, settings["in_schema"], settings["table"])
        case "functions":
            return {"functions": functions(database, settings["containing"])}
    if database.engine == "duckdb":  # its dialect poses as a PostgreSQL
        version = database.execute("SELECT version()").scalar_one()
    else:
        # Opening a SQLite file reads nothing of it.
        database.execute(
            "PRAGMA schema_version" if database.engine == "sqlite" else "SELECT 1"
        ).all()
        version = ".".join(map(str, database.connection.dialect.server_version_info or ()))
    return {"version": version, "milliseconds": _since(started)}


def _since(started: float) -> int:
    return round((time.monotonic() - started) * 1000)


def _masked(task: RunningTask, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _masked(task, value[key]) for key in value}
    if isinstance(value, list):
        return [_masked(task, item) for item in value]
    return task.masked(value) if isinstance(value, str) else value
