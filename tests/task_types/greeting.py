"""A type as another package would add it: both halves."""

import os
import subprocess
import time

from flowledger.plugin import Failed, Problem, TaskType, require


class Greeting(TaskType):
    name = "greeting"
    runner = "tests.task_types.greeting"

    whom: str | None = None

    def problems(self, context):
        if self.whom is None:
            yield Problem("Say whom to greet.", ("whom",))

    def for_worker(self, context, filling):
        return {"whom": filling.text(self.whom, str.upper)}


def run(task):
    print(f"Hello, {task.job.settings.get('whom')}.")
    names = {"os": os, "subprocess": subprocess, "time": time, "Failed": Failed, "require": require}
    exec(task.job.code, names | {"task": task})
