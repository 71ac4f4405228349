"""A mirror in a thread of this process, with no server or worker."""

import threading
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from uuid import uuid4

import pytest

from infra.task_types import replicate
from infra.worker.jobs import Job
from infra.worker.running import Failed, Killed, RunningTask
from tests.support.clock import eventually
from tests.task_types.warehouse import execute

_file_lock = threading.Lock()


def turn_at(url):
    """DuckDB makes processes take turns at its file, but not threads."""
    return _file_lock if url.startswith("duckdb") else nullcontext()


class Task(RunningTask):
    def __init__(self, job):
        super().__init__(job)
        self.progress, self.is_killed = {}, False

    def report(self, **progress):
        if self.is_killed:
            raise Killed
        self.progress |= {name: value for name, value in progress.items() if value is not None}


class Mirror:
    def __init__(self, source, target, origin=None, to=None, **settings):
        self.source, self.target, self._thread = source, target, None
        self.settings = {
            "from": {"source": "shop", **(origin or {"tables": "*"})},
            "to": {"source": "warehouse", **(to or {})},
            **settings,
        }
        env, urls = {"task_id": f"task_{uuid4().hex[:20]}"}, {"shop": source, "warehouse": target}
        self.job = Job("1", "p", "replicate", "", env, urls, settings=self.settings)

    def change(self, *statements):
        """Each is a transaction of the source."""
        for each in statements:
            execute(self.source, each)

    def in_source(self, sql):
        return execute(self.source, sql)

    def rows(self, sql):
        with turn_at(self.target):
            return execute(self.target, sql)

    def start(self):
        def run(task):
            try:
                replicate.run(task)
            except BaseException as error:
                self.error = error

        self.task, self.error = Task(self.job), None
        self._thread = threading.Thread(target=run, args=[self.task], daemon=True)
        self._thread.start()
        return self

    def stop(self):
        if self._thread:
            self.task.is_killed = True
            self._thread.join(60)
            assert not self._thread.is_alive()

    def resync(self):
        self.stop()
        self.job = replace(self.job, resyncs=self.job.resyncs + 1)
        return self.start()

    def settle(self):
        """Wait until it has passed this moment."""
        now, progress = datetime.now(UTC), self.task.progress
        eventually(lambda: self.error or progress.get("passed", now) > now)
        if self.error:
            raise self.error
        return self

    def after(self, *statements):
        """They are all in the log before it reads any, so that they come in one chunk."""
        self.stop()
        self.change(*statements)
        return self.start().settle()

    def failure(self, kind=Failed):
        with pytest.raises(Failed) as raised:
            self.settle()
        assert type(raised.value) is kind, raised.value
        return str(raised.value)

    def do(self, chore):
        replicate.run(task := Task(replace(self.job, chore=chore)))
        return task.outputs

    def is_same(self):
        return self.settle().do("compare")

    def refusal(self, chore):
        with pytest.raises(Failed) as raised:
            self.do(chore)
        return str(raised.value)
