"""What a worker's Spark has been set up with, and a lasting catalogue for one that has none."""

import fcntl
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from infra.worker.running import Failed

CATALOGUE = "spark.sql.catalogImplementation"

_PROPERTY = re.compile(r"^[ \t]*([\w.-]+)[ \t]*[=: \t][ \t]*(.*?)[ \t]*$", re.M)
_A_METASTORE = re.compile(r"hive\.metastore\.(uris|client\.factory)|javax\.jdo\.option\.Conn\w+URL")
_HADOOP_FOLDERS = ("HADOOP_CONF_DIR", "YARN_CONF_DIR")
_WAREHOUSE = Path("spark-warehouse")  # Spark's default


def defaults(submit: Path) -> dict[str, str]:
    """Those of spark-defaults.conf."""
    text = _read(_conf_folder(submit) / "spark-defaults.conf")
    return dict(_PROPERTY.findall(re.sub(r"\\\n[ \t]*", "", text)))


@contextmanager
def lasting_tables(
    project: str, submit: Path, conf: Mapping[str, str], hive: bool
) -> Iterator[None]:
    """Left to itself, Spark keeps tables in the working folder, which ends with the task."""
    folder = Path.home() / ".local/share/flowledger-spark" / project
    home_lasts = Path.home() != Path.cwd().parent  # an unprivileged worker's is its scratch folder
    if hive and home_lasts and not _has_a_metastore(submit, conf):
        with _catalogue_in(folder):
            yield
        return
    yield
    if conf.get(CATALOGUE) != "in-memory" and any(_WAREHOUSE.glob("*")):
        raise Failed(
            "It saved tables in its working folder, which is removed with the task. "
            + (
                "Give Spark a metastore and a spark.sql.warehouse.dir that last."
                if hive
                else f"To keep them, set {CATALOGUE} to hive in `conf`; if not, to in-memory."
            )
        )


@contextmanager
def _catalogue_in(folder: Path) -> Iterator[None]:
    """It moves only what Spark's defaults lead to, so any setting of the user's still counts."""
    (folder / "warehouse").mkdir(parents=True, exist_ok=True)
    _WAREHOUSE.symlink_to(folder / "warehouse")  # Spark records where a link leads
    options = os.environ.get("SPARK_SUBMIT_OPTS", "")
    os.environ["SPARK_SUBMIT_OPTS"] = f'"-Dderby.system.home={folder}" {options}'
    print(f"Spark has no metastore of its own, so tasks take turns with the one in {folder}.")
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Derby serves one process at a time
        yield


def _has_a_metastore(submit: Path, conf: Mapping[str, str]) -> bool:
    hadoops = [Path(os.environ[name]) for name in _HADOOP_FOLDERS if name in os.environ]
    sites = (_read(folder / "hive-site.xml") for folder in (_conf_folder(submit), *hadoops))
    return any(map(_A_METASTORE.search, (*conf, *sites)))


def _conf_folder(submit: Path) -> Path:
    if chosen := os.environ.get("SPARK_CONF_DIR"):
        return Path(chosen)
    home = Path(os.environ.get("SPARK_HOME") or submit.resolve().parent.parent)
    # A distribution's launcher is a wrapper in /usr/bin.
    return Path("/etc/spark/conf") if home == Path("/usr") else home / "conf"


def _read(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
