"""The workloads as Airflow DAGs."""

from datetime import UTC, datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, chain, get_parsing_context


def task(name, code="true"):
    return BashOperator(task_id=name, bash_command=code, do_xcom_push=False)


def tasks(count):
    return [task(f"t{n}") for n in range(count)]


# The end date is past, so only backfills make runs.
DAILY = {
    "schedule": "@daily",
    "start_date": datetime(2024, 1, 1, tzinfo=UTC),
    "end_date": datetime(2024, 12, 31, tzinfo=UTC),
}

for name, settings, build in [
    ("chain", {}, lambda: chain(*tasks(40))),
    ("fan", {}, lambda: chain(task("first"), tasks(200), task("last"))),
    ("daily", DAILY, lambda: chain(*tasks(10))),
    ("event", {}, lambda: task("t", "{{ dag_run.conf.code }}")),
]:
    # Every task parses this file again, and should pay for its own DAG only.
    if get_parsing_context().dag_id in (None, name):
        with DAG(name, **settings):
            build()
