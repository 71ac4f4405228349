"""Running uv, with this worker's index and with nothing that a task could have left for it."""

import os
import re
import subprocess
import sys
from pathlib import Path

from packaging.specifiers import SpecifierSet
from uv import find_uv_bin

from infra.worker.running import Failed, RunningTask

_CAUSE = re.compile(r"^\s*(?:error:|×)(.*)", re.M | re.S)
_DECORATION = re.compile(r"[\s│├╰─▶×]+")
_HALF_A_MESSAGE = 700


class Uv:
    def __init__(self, task: RunningTask, store: Path, own: Path) -> None:
        """`own` is an empty folder. The home folder and /tmp are open to other projects."""
        self._task = task
        (config := own / "uv.toml").write_text(task.job.settings["config"])
        has_no_index = os.environ.pop("UV_NO_INDEX", "").lower() in ("1", "true", "yes", "on")
        self.index_options = ["--no-index"] if has_no_index else []
        os.environ.update(
            HOME=str(own),
            TMPDIR=str(own),
            UV_CONFIG_FILE=str(config),
            UV_CACHE_DIR=str(store / "cache"),
            UV_PYTHON_DOWNLOADS="never",
            UV_NO_PROGRESS="1",
            UV_NO_WRAP="1",
            NO_COLOR="1",
            GIT_TERMINAL_PROMPT="0",
        )

    def run(self, failure: str, *arguments: object) -> None:
        """What it says goes to the log as it comes, and its error into the attempt's message."""
        command, said = [find_uv_bin(), *map(str, arguments)], ""
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace"
        ) as process:
            for line in process.stderr or ():
                print(line, end="")
                said += line
        if process.returncode:
            raise Failed(f"{failure}: {self._cause(said) or f'uv ended with {process.returncode}'}")

    def python(self, interpreter: str | None, wanted: str) -> tuple[str, str]:
        """The path and version of the task's interpreter, or of ours, or else of any that fits."""
        fits = SpecifierSet(wanted, prereleases=True).contains
        own = ".".join(map(str, sys.version_info[:3]))
        if not interpreter and fits(own):
            return sys.executable, own
        find = [find_uv_bin(), "python", "find", "--system", "--no-project", interpreter or wanted]
        path, version = (
            subprocess.run([*find, *more], capture_output=True, text=True).stdout.strip()
            for more in ([], ["--show-version"])
        )
        if not path and interpreter:
            raise Failed(f"Its interpreter, {interpreter}, is not a Python on this worker.")
        if not path:
            raise Failed(
                f"It needs Python {wanted}, and this worker has {own}. "
                "Put one that fits on the worker's PATH, as `uv python install` does."
            )
        if not fits(version):
            raise Failed(f"It needs Python {wanted}, and {interpreter} is {version}.")
        return path, version

    def _cause(self, said: str) -> str:
        """A failed build is named at the start, and says why at the end."""
        found = _CAUSE.search(said := self._task.masked(said))
        cause = _DECORATION.sub(" ", found[1] if found else said).strip()
        if len(cause) > 2 * _HALF_A_MESSAGE:
            return f"{cause[:_HALF_A_MESSAGE]} … {cause[-_HALF_A_MESSAGE:]}"
        return cause
