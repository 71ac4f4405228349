"""`spark-submit`, in client mode, so that the driver has the task's environment and log."""

import json
import os
import shutil
import sys
from decimal import Decimal
from pathlib import Path

from domain.kernel.errors import Invalid
from domain.sql.binding import bind
from domain.sql.statements import statements
from domain.sql.syntax import syntax_of
from infra.task_types.launching import OWN_PROGRAMS, launch, launcher
from infra.worker.running import Failed, RunningTask

# A Spark on one machine has nobody to talk to, so it listens to nobody.
_ALONE = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}
_SHIPPED_AS = {".py": "--py-files", ".zip": "--py-files", ".egg": "--py-files", ".jar": "--jars"}


def run(task: RunningTask) -> None:
    settings = task.job.settings
    submit = launcher("spark-submit", settings["launcher"], "SPARK_HOME", "Install pyspark")
    if submit.parent == OWN_PROGRAMS:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    options = [*_options(task), *_shipped(settings["jar"])]
    failure = Path(".flowledger/failure").absolute()
    failure.parent.mkdir()
    if settings["jar"]:
        application = [settings["jar"], *settings["args"]]
    elif settings["language"] == "sql":
        driver = shutil.copy(Path(__file__).with_name("sql_driver.py"), failure.parent)
        application = [driver, _written("script.json", _script(task)), str(failure)]
    else:
        application = [_written("task.py", task.job.code), *settings["args"]]
    try:
        launch(submit, options + application)
    except Failed:
        if failure.exists():
            raise Failed(failure.read_text()) from None
        raise


def _options(task: RunningTask) -> list[str]:
    settings = task.job.settings
    conf = {"spark.app.name": task.job.env.get("task_name", "flowledger")}
    if settings["language"] == "sql":
        conf["spark.sql.catalogImplementation"] = "hive"  # as in spark-sql
    if (settings["master"] or "").startswith("local"):
        conf |= _ALONE
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    for key, value in settings["conf"].items():
        # spark-submit would drop Hive's and Hadoop's own settings.
        conf[key if key.startswith("spark.") else f"spark.hadoop.{key}"] = value
    options = ["--deploy-mode", "client"]
    for option, value in (("--master", settings["master"]), ("--class", settings["main_class"])):
        options += [option, value] if value else []
    return options + [word for key in conf for word in ("--conf", f"{key}={conf[key]}")]


def _shipped(jar: str | None) -> list[str]:
    """The task's resources, for the executors."""
    lists: dict[str, list[str]] = {}
    for path in sorted(Path.cwd().iterdir()):
        if path.is_file() and path.name != jar:
            lists.setdefault(_SHIPPED_AS.get(path.suffix, "--files"), []).append(path.as_uri())
    return [word for option, files in lists.items() for word in (option, ",".join(files))]


def _script(task: RunningTask) -> str:
    syntax, script = syntax_of("spark"), []
    for statement in statements(task.job.code, syntax):
        try:
            sql, arguments = bind(statement.text, syntax, task.values, "named")
        except Invalid as refusal:
            raise Failed(refusal.problems[0].message) from None
        opening = statement._replace(text=task.masked(statement.text)).opening
        script.append([statement.place, opening, sql, arguments or {}])
    return json.dumps(script, default=lambda number: [f"{Decimal(number):f}"])


def _written(name: str, text: str) -> str:
    path = Path(".flowledger", name)
    path.write_text(text)
    return str(path)
