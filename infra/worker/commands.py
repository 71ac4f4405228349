"""The two types of task that are plain commands, which the worker spawns by itself."""

import os
import shutil
import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from infra.worker.jobs import Job
from infra.worker.scratch import Scratch


class Command(NamedTuple):
    arguments: list[str]
    env: dict[str, str]


def shell(job: Job, scratch: Scratch) -> Command:
    """Plain bash, as in a terminal or a crontab: a script that wants `set -e` says so."""
    interpreter = job.settings.get("interpreter") or _bash()
    return Command([interpreter, scratch.write_script(job.code, ".sh")], {})


def python(job: Job, scratch: Scratch) -> Command:
    import_paths = filter(None, (scratch.folder, job.env.get("PYTHONPATH")))
    return Command(
        [job.settings.get("interpreter") or sys.executable, scratch.write_script(job.code, ".py")],
        {"PYTHONUNBUFFERED": "1", "PYTHONPATH": os.pathsep.join(import_paths)},
    )


COMMANDS: dict[str, Callable[[Job, Scratch], Command]] = {"shell": shell, "python": python}


@cache
def _bash() -> str:
    return shutil.which("bash") or "bash"
