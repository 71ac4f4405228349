"""Starting one container and waiting for it. It runs unconfined, and so runs nothing of the task.

The container sees one folder of the worker's, at the same path. Nothing else is mounted there, and
once the task runs, no link in it is followed.
"""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from shlex import join, quote

from infra.worker.commands import COMMANDS, Command
from infra.worker.containers.images import Runtime, require, resolve
from infra.worker.jobs import Job
from infra.worker.outputs import BadOutputs, read_outcome, read_progress
from infra.worker.running import Failed, RunningTask
from infra.worker.scratch import Folders, Scratch

_PROGRESS_SECONDS = 0.25
_RUNTIME_FAILED, _KILLED = 125, 128 + signal.SIGKILL

# Process 1 of the container, read from its standard input, so that no value is on a command line
# or in the runtime's records. That input closes with the launcher, and then the task is killed.
_INIT = """{{
exec 3<&0 </dev/null 2>&1
(cd {folder} && {exports} && {command}) 3<&- &
task=$!
(trap '' TERM; read -r _ <&3; kill -KILL $task) 2>/dev/null &
trap '[ $$ = 1 ] && kill -TERM -1 || kill -TERM $task' TERM
until wait $task 2>/dev/null; status=$?; ! kill -0 $task 2>/dev/null; do :; done
rm -rf {folder} 2>/dev/null
exit $status
}}
"""


def run(task: RunningTask) -> None:
    launch = task.job.settings
    if "outputs" in launch:  # it has run, and its quality rules are next
        task.set_outputs(launch["outputs"])
        return
    runtime = Runtime(launch["runtime"], launch["environment"])
    job = replace(Job(**launch["job"]), secrets=task.job.secrets)
    if (image := job.pins["image"]) is None:
        task.set_outputs({"image": resolve(runtime, job.settings["image"])})
        return
    require(runtime, image)
    shared = Path.cwd() / "shared"
    scratch, command, script = _prepared(job, shared)
    options = ["--name", launch["name"], *_confinement(job, shared), *launch["options"]]
    client = [*runtime.command, "run", *options, "--entrypoint", "/bin/sh", image, "-s"]
    with subprocess.Popen(client, env=runtime.environment, stdin=subprocess.PIPE) as container:
        status = _wait_for(container, script, scratch.beside(".progress"))
    _conclude(task, job, scratch, command, status if status >= 0 else 128 - status)


def _conclude(task: RunningTask, job: Job, scratch: Scratch, command: Command, status: int) -> None:
    with suppress(FileNotFoundError):
        Path(scratch.output_file).rename(os.environ["FLOWLEDGER_OUTPUT"])
    message = None
    if command.outcome_file:
        try:
            outputs, message, *_ = read_outcome(command.outcome_file, job.secrets)
        except BadOutputs as problem:
            raise Failed(str(problem)) from None
        task.set_outputs(outputs)
    if status == _RUNTIME_FAILED:
        message = "The container did not start, or the task exited with status 125."
    elif status == _KILLED and job.memory:
        message = f"The task was killed, as over its memory limit of {job.memory / 2**20:g} MiB."
    if status and command.advice and (advice := command.advice(status, b"")):
        print(f"[{advice}]")
    if status or message:
        raise Failed(message or f"The task exited with status {status}.", status=status or 1)


def _confinement(job: Job, shared: Path) -> list[str]:
    # The runtime's own log would hold what the worker masks.
    options = ["--rm", "--interactive", "--pull", "never", "--log-driver", "none"]
    options += ["--cap-drop", "ALL", "--security-opt", "no-new-privileges"]
    options += ["--volume", f"{shared}:{shared}:Z"]
    options += ["--cpus", f"{job.cpu:g}"] if job.cpu else []
    return options + (
        [f"--memory={job.memory}", f"--memory-swap={job.memory}"] if job.memory else []
    )


def _prepared(job: Job, shared: Path) -> tuple[Scratch, Command, bytes]:
    """Its files, and the script that starts it."""
    given = Path("files")
    files = {str(f.relative_to(given)): f.read_bytes() for f in given.rglob("*") if f.is_file()}
    job, folders = replace(job, files=files), Folders(str(shared))
    shared.mkdir()
    scratch = Scratch(folders)
    scratch.create(files)
    command = _command(job, scratch)
    line = f"exec {join(command.arguments)}"
    if command.arguments[0] == "bash" and not job.settings.get("interpreter"):
        under_sh = replace(job, settings={"interpreter": "/bin/sh"})
        fallback = join(COMMANDS["shell"](under_sh, Scratch(folders)).arguments)
        note = "echo '[This image has no bash, so sh runs the script.]'"
        line = f"if command -v bash >/dev/null; then {line}; else {note}; exec {fallback}; fi"
    own = {"FLOWLEDGER_OUTPUT": scratch.output_file}
    own |= {"FLOWLEDGER_PROGRESS": scratch.beside(".progress")} if job.continuous else {}
    words = {
        name: quote(text) for name, text in (job.env | job.secrets | own | command.env).items()
    }
    if "PYTHONPATH" in command.env:  # the image may find its own packages by it
        words["PYTHONPATH"] += '"${PYTHONPATH:+:$PYTHONPATH}"'
    exports = " && ".join(f"export {name}={word}" for name, word in words.items())
    for path in (shared, *shared.rglob("*")):  # for the image's user. The folder above is private
        path.chmod(0o777)
    script = _INIT.format(folder=quote(scratch.folder), exports=exports, command=line)
    return scratch, command, script.encode()


def _command(job: Job, scratch: Scratch) -> Command:
    """As on the worker, but with the image's own programs."""
    command = COMMANDS[job.type](job, scratch)
    program, *arguments = command.arguments
    if not job.settings.get("interpreter"):
        program = {sys.executable: "python3", shutil.which("bash"): "bash"}.get(program, program)
    return command._replace(arguments=[program, *arguments])


def _wait_for(container: subprocess.Popen[bytes], script: bytes, progress_file: str) -> int:
    assert container.stdin
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the client gets it too, and passes it on
    with suppress(BrokenPipeError):
        container.stdin.write(script)
        container.stdin.flush()
    if not (reported_to := os.environ.get("FLOWLEDGER_PROGRESS")):
        return container.wait()
    last = None
    while True:
        with suppress(subprocess.TimeoutExpired):
            return container.wait(_PROGRESS_SECONDS)
        if (reported := read_progress(progress_file)) and reported != last:
            Path(reported_to).write_text((last := reported).text)
