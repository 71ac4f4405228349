"""Given these events, a `Reader` with no database behind it. Times are written like `04 02:00`."""

from domain.access.actors import SYSTEM
from domain.instances import events as e
from domain.instances.cursors import CursorMove, NextTick
from domain.kernel.aggregates import evolve
from domain.kernel.events import Fact
from domain.kernel.indexes import key_text
from domain.projects.project import ProjectCreated, project_id
from domain.runs.run import RunCreated
from domain.submission.candidates import candidate
from domain.tasks import decisions
from domain.tasks.definition import TaskDefinition
from domain.tasks.events import TaskCreated, TaskReleased
from tests.support.clock import at

DAILY = {"cycle": "day", "at": "02:00"}


def january(when):
    return at(f"2027-01-{when.replace(' ', 'T')}:00Z")


class Given:
    now, actor = january("04 12:00"), SYSTEM

    def __init__(self):
        self.states, self.event_entries, self.past = {}, {}, []
        created = ProjectCreated(project="default", mode="simple", timezone="UTC")
        self.project = self.happened(project_id("default"), created)

    def happened(self, id, *events):
        for event in events:
            position = len(self.past) + 1
            fact = Fact("e", position, self.now, id, 1, "default", "ana", None, "c", None, event)
            self.states[id] = evolve(self.states.get(id), fact)
            self.event_entries |= {entry[:3]: entry for entry in event.entries(fact)}
            self.past.append(self.states[id])
        return self.states[id]

    def task(self, name, next_tick=None, **settings):
        """In production since the year began. Given again, it is a new version."""
        task = self.states.get(name) or self.happened(name, TaskCreated(task=name, owner="ana"))
        definition = TaskDefinition.model_validate({"type": "shell", "code": "true", **settings})
        links = {target: target for target in definition.targets()}
        task = self.happened(name, *decisions.save(task, "ana", definition, links))
        version = candidate(self, self.project, task, relink=False)
        cursor = next_tick and CursorMove(now=NextTick.of(january(next_tick), self.project))
        released = TaskReleased(
            task=name,
            version=version.version,
            authors=(),
            ticks_after=january("01 00:00"),
            cursor=cursor,
        )
        return self.happened(name, *decisions.submit(task, "ana", version, None), released)

    def run(self, kind, *tasks, **details):
        return self.happened(
            f"run_{len(self.past)}", RunCreated(kind=kind, task_ids=tasks, **details)
        )

    def instance(self, task, when, state="waiting", run=None):
        run, live = run or self.run("scheduled"), self.states[task].live
        about = {"task": task, "kind": run.kind, "run": run.id, "scheduled_at": january(when)}
        started = e.InstanceStarted(
            **about, attempt=1, version=live.version, code_hash="", params={}, worker="w"
        )
        failed = e.InstanceFailed(**about, failure="error", message="No.", will_retry=False)
        since = {
            "waiting": [],
            "running": [started],
            "succeeded": [started, e.InstanceSucceeded(**about)],
            "failed": [started, failed],
            "skipped": [e.InstanceSkipped(**about, message="Gone.")],
        }
        created = e.InstanceCreated(**about, task_id=task, **live.queueing)
        return self.happened(f"instance_{len(self.past)}", created, *since[state])

    def get(self, kind, id):
        return self.states.get(id)

    def load(self, kind, id):
        return self.states[id]

    def load_all(self, kind, ids):
        return [self.states[id] for id in ids]

    def at_version(self, task, version):
        then = (each for each in self.past if each.id == task.id and each.submitted)
        return next(each for each in then if each.submitted.version == version)

    def scan(self, index, key=""):
        of_states = (entry for state in self.states.values() for entry in state.entries())
        entries = (*of_states, *self.event_entries.values())
        bucket = [each for each in entries if each[:2] == (index.name, key_text(key))]
        return (each.value for each in sorted(bucket, key=lambda each: each.order) if each.value)

    def find(self, index, key=""):
        return next(self.scan(index, key), None)

    def prefetch(self, index, keys):
        pass

    def spend(self, steps):
        pass
