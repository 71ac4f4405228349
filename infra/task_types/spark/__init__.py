"""`spark-submit`, in client mode, so that the driver has the task's environment and log."""

import json
import os
import shutil
import sys
from decimal import Decimal
from pathlib import Path
from typing import Any

from domain.kernel.errors import Invalid
from domain.kernel.redaction import redacted
from domain.sql.binding import bind
from domain.sql.statements import statements
from domain.sql.syntax import syntax_of
from infra.databases.values import give_outputs
from infra.task_types.launching import OWN_PROGRAMS, launch, launcher
from infra.task_types.spark import site
from infra.worker.running import Failed, RunningTask

# A Spark on one machine has nobody to talk to, so it listens to nobody.
_ALONE = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}
_SHIPPED_AS = dict.fromkeys([".py", ".zip", ".egg"], "spark.submit.pyFiles") | {
    ".jar": "spark.jars"
}


def run(task: RunningTask) -> None:
    settings = task.job.settings
    submit = launcher("spark-submit", settings["launcher"], "SPARK_HOME", "Install pyspark")
    if submit.parent == OWN_PROGRAMS:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    own = _conf(task)
    conf = site.defaults(submit) | own
    if settings["language"] == "sql" and site.CATALOGUE not in conf:
        own[site.CATALOGUE] = conf[site.CATALOGUE] = "hive"  # as in spark-sql
    options = _options(task, own | _shipped(settings["jar"], conf))
    outcome = Path(".flowledger/outcome.json").absolute()
    outcome.parent.mkdir()
    if settings["jar"]:
        application = [settings["jar"], *settings["args"]]
    elif settings["language"] == "sql":
        driver = shutil.copy(Path(__file__).with_name("sql_driver.py"), outcome.parent)
        application = [driver, _written("script.json", _script(task)), str(outcome)]
    else:
        application = [_written("task.py", task.job.code), *settings["args"]]
    hive = conf.get(site.CATALOGUE) == "hive" or "enableHiveSupport" in task.job.code
    with site.lasting_tables(task.job.project, submit, conf, hive):
        try:
            launch(submit, options + application)
        finally:
            if outcome.exists():
                _conclude(task, json.loads(outcome.read_bytes()))


def _conclude(task: RunningTask, outcome: dict[str, Any]) -> None:
    if "cause" in outcome:
        said = redacted(cause := outcome["cause"], [task.job.code])
        raise Failed(f"{outcome['opening']}\n{said}", None if said == cause else cause)
    give_outputs(task, outcome["columns"], outcome["rows"])


def _conf(task: RunningTask) -> dict[str, str]:
    settings = task.job.settings
    conf = {"spark.app.name": task.job.env.get("task_name", "flowledger")}
    if (settings["master"] or "").startswith("local"):
        conf |= _ALONE
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    for key, value in settings["conf"].items():
        # spark-submit would drop Hive's and Hadoop's own settings.
        conf[key if key.startswith("spark.") else f"spark.hadoop.{key}"] = value
    return conf


def _options(task: RunningTask, conf: dict[str, str]) -> list[str]:
    settings, options = task.job.settings, ["--deploy-mode", "client"]
    for option, value in (("--master", settings["master"]), ("--class", settings["main_class"])):
        options += [option, value] if value else []
    return options + [word for key in conf for word in ("--conf", f"{key}={conf[key]}")]


def _shipped(jar: str | None, conf: dict[str, str]) -> dict[str, str]:
    """The task's resources, for the executors, after those that its settings name already."""
    lists: dict[str, list[str]] = {}
    for path in sorted(Path.cwd().iterdir()):
        if path.is_file() and path.name != jar:
            key = _SHIPPED_AS.get(path.suffix, "spark.files")
            listed = lists.setdefault(
                key, [*filter(None, map(str.strip, conf.get(key, "").split(",")))]
            )
            if path.name not in listed:
                listed.append(path.as_uri())
    return {key: ",".join(files) for key, files in lists.items()}


def _script(task: RunningTask) -> str:
    syntax, script = syntax_of("spark"), []
    for statement in statements(task.job.code, syntax):
        try:
            sql, arguments = bind(statement.text, syntax, task.values, "named")
        except Invalid as refusal:
            raise Failed(refusal.problems[0].message) from None
        opening = statement._replace(text=task.masked(statement.text)).opening
        script.append([statement.place, opening, sql, arguments or {}, statement.is_a_command])
    return json.dumps(script, default=lambda number: [f"{Decimal(number):f}"])


def _written(name: str, text: str) -> str:
    path = Path(".flowledger", name)
    path.write_text(text)
    return str(path)
