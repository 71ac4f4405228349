"""`hadoop jar`."""

import re
import subprocess

from infra.task_types.launching import launch, launcher
from infra.worker.running import Killed, RunningTask

_SUBMITTED = re.compile(rb"(?:Running job|Submitting tokens for job): (job_\d+_\d+)")


def run(task: RunningTask) -> None:
    settings, jobs = task.job.settings, set[bytes]()
    hadoop = launcher("hadoop", settings["launcher"], "HADOOP_HOME", "Install Hadoop's client")
    arguments = ["jar", settings["jar"], *filter(None, [settings["main_class"]])]
    arguments += [f"-D{key}={value}" for key, value in settings["conf"].items()]
    try:
        launch(hadoop, arguments + settings["args"], lambda it: jobs.update(_SUBMITTED.findall(it)))
    except Killed:
        # The cluster would go on without its client.
        for killer in [subprocess.Popen([hadoop, "job", "-kill", job]) for job in jobs]:
            killer.wait()
        raise
