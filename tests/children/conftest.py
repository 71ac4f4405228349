import pytest

from commands.instances import operating
from commands.runs import starting
from domain.instances.instance import Instance
from domain.runs.run import Run
from projections.queries.explaining import explain


class Family:
    """The workflow `w` in a `world`, whose instances go by their names without `w.`."""

    def __init__(self, world):
        self.world = world

    def run(self, tasks, **settings):
        self.world.apply("w", tasks, **settings)
        self.run_id = self.world.do(
            starting.run, "default", ("workflow", "w"), "manual", None, {}
        ).id

    def start(self, slots=100):
        return {a.instance.task.removeprefix("w."): a for a in self.world.start(slots)}

    def ran(self, *failing):
        ran = self.world.run_all(lambda i: "error" if i.task[2:] in failing else "succeeded")
        return [instance.task[2:] for instance in ran]

    def tend(self, to=None):
        self.world.go_to(to or self.world.clock.now)

    def states(self):
        return {view["task"][2:]: view["state"] for view in self.world.instances()}

    def run_state(self):
        return self.world.do(lambda work: work.load(Run, self.run_id).state)

    def __getitem__(self, name):
        id = self.world.instances(f"w.{name}")[-1]["id"]
        return self.world.do(lambda work: work.load(Instance, id))

    def operate(self, verb, name, **options):
        return self.world.do(getattr(operating, verb), "default", [self[name].id], **options)

    def explain(self, name):
        return self.world.do(explain, self[name])


@pytest.fixture
def family(world):
    return Family(world)
