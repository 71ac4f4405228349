"""The tutorial's blocks go to bash as they stand, and must print the block that follows them."""

import os
import re
import subprocess
from pathlib import Path

from tests.support.servers import FLOWLEDGER, clean_environment

TUTORIAL = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text()
STEPS = re.findall(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", TUTORIAL, re.S)


def pattern_of(shown):
    """Alone on a line, `…` stands for any lines. Columns may be of any width."""
    lines = (
        r"(.*\n)*" if line == "…" else " +".join(map(re.escape, line.split())) + r"\n"
        for line in shown.splitlines()
    )
    return "".join(lines).replace("…", ".*")


def test_it_works_word_for_word(tmp_path, cleanup):
    (folder := tmp_path / "an empty folder").mkdir()
    path = f"{Path(FLOWLEDGER).parent}{os.pathsep}{os.environ['PATH']}"
    terminal = {
        "cwd": folder,
        "env": clean_environment(tmp_path, PATH=path, FLOWLEDGER_PORT=0),
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
    }
    (serve, _), *steps = STEPS
    server = cleanup.enter_context(subprocess.Popen(["bash", "-c", f"exec {serve}"], **terminal))
    cleanup.callback(server.terminate)
    assert any("is serving" in line for line in server.stdout)

    for script, shown in steps:
        done = subprocess.run(["bash", "-ec", script], check=False, **terminal)

        assert done.returncode == bool(re.search("^Error: ", shown, re.M)), done.stdout
        assert re.fullmatch(pattern_of(shown or "…"), done.stdout), done.stdout
