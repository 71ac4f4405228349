"""Finding a cluster's launcher, and running it to its end."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from infra.worker.running import Failed

OWN_PROGRAMS = Path(sys.executable).parent


def launcher(name: str, chosen: str | None, home: str, remedy: str) -> Path:
    folders = [f"{os.environ[home]}/bin"] if home in os.environ else []
    path = os.pathsep.join([*folders, *os.get_exec_path(), str(OWN_PROGRAMS)])
    if (found := shutil.which(chosen or name, path=path)) is None:
        raise Failed(
            f"{chosen or name} is not on this worker. {remedy}, and put it on the PATH, "
            f"or give its path as `launcher`, or its folder as the parameter {home}."
        )
    return Path(found)


def launch(
    program: Path, arguments: list[str], on_line: Callable[[bytes], None] | None = None
) -> None:
    """A kill reaches the launcher too, and it gets the grace period to withdraw its job."""
    output = subprocess.PIPE if on_line else None
    with subprocess.Popen(
        [program, *arguments], stdout=output, stderr=subprocess.STDOUT
    ) as process:
        while on_line and process.stdout and (line := process.stdout.readline(65536)):
            os.write(1, line)
            on_line(line)
    if process.returncode:
        raise Failed(f"{program.name} exited with status {process.returncode}.")
