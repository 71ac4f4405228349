"""Deploying 200 workflows of 20 tasks from a folder, as CI would: by the command line."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure
from benchmarks.installation import FLOWLEDGER, environment, installation

WORKFLOWS, TASKS = 200, 20


def write_folder(folder: Path) -> None:
    """Each is a chain, and most wait for the next one, whose file is read later."""
    (folder / "lib").mkdir()
    for number in range(20):
        (folder / "lib" / f"helper{number}.py").write_text(f"VALUE = {number}\n" * 100)
    for number in range(WORKFLOWS):
        lines = [f"workflow: w{number}", "schedule: {cycle: day, at: 02:00}", "include: [lib/]"]
        lines += ["params:", "  day: ${yyyy-MM-dd}", "tasks:"]
        outside = f"w{number + 1}.t0" if (number + 1) % 10 else ""
        for task in range(TASKS):
            lines += [f"  t{task}:", "    type: shell", f"    code: echo {number} {task} ${{day}}"]
            lines.append(f"    after: [{f't{task - 1}' if task else outside}]")
        (folder / f"w{number}.yaml").write_text("\n".join(lines))


def figures() -> Iterator[Figure]:
    with installation() as server, tempfile.TemporaryDirectory() as folder:
        write_folder(Path(folder))
        variables = environment(url=server.client.url, token=server.client.token)

        def seconds(verb: str, *options: str) -> float:
            start, command = time.perf_counter(), [FLOWLEDGER, verb, folder, *options]
            subprocess.run(command, env=variables, check=True, stdout=subprocess.DEVNULL)
            return time.perf_counter() - start

        size = f"{WORKFLOWS} workflows of {TASKS} tasks"
        yield Figure(f"A first apply of {size}", seconds("apply", "--submit"), "s", 5)
        unchanged = median(seconds("plan", "--exit-code") for _ in range(3))
        yield Figure(f"An unchanged plan of {size}", unchanged, "s", 1)
        yield Figure(f"A check of {size}", seconds("check"), "s")
