"""Several people do anything in any order, and the invariants hold."""

from contextlib import suppress
from graphlib import TopologicalSorter
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from commands.projects import settings as projects
from commands.releases import approving
from commands.tasks import copying, editing, moving, submitting, withdrawing
from commands.workflows import editing as workflows
from commands.workflows import submitting as workflow_submitting
from domain.access.actors import Actor
from domain.kernel.errors import Refusal
from domain.tasks.task import TASKS_IN, Task
from domain.workflows.definition import TaskEntry
from domain.workflows.workflow import WORKFLOWS_IN, Workflow
from infra.ledger.rebuild import rebuild
from tests.support.client import shell
from tests.support.projections import projected_rows

users = st.sampled_from([Actor(name, ("admin",)) for name in ("ana", "ben", "cy")])
picks = st.integers(0, 11)
addresses = st.sampled_from([flow + name for flow in ("", "w.", "x.") for name in "ab数"])
numbers = count()


class LifeCycle(RuleBasedStateMachine):
    def __init__(self, world, mode):
        super().__init__()
        self.world, self.mode, self.project = world, mode, f"p{next(numbers)}"
        self.code_of_version = {}
        world.do(projects.create, self.project)
        for code in ("true", "echo again"):  # so that there is a version to roll back to
            world.apply("w", {"a": shell(code), "b": shell(code, after=["a"])}, self.project)
        world.apply("x", {"a": shell(after=["w.b"])}, self.project)
        world.do(projects.configure, self.project, {"mode": mode})
        self.read()

    def read(self):
        def load(work):
            kinds = ((Task, TASKS_IN), (Workflow, WORKFLOWS_IN))
            return [work.load_all(kind, work.scan(index, self.project)) for kind, index in kinds]

        self.tasks, self.workflows = self.world.do(load)
        for task in self.tasks:
            for version in filter(None, (task.draft, task.submitted)):
                self.code_of_version.setdefault((task.id, version.version), version.definition.code)

    def do(self, user, handler, *arguments):
        locked = {t.id: t for t in self.tasks if t.locked_by not in (None, user.name)}
        production = {task.id: task.live.version for task in self.tasks if task.live}

        with suppress(Refusal):
            result = self.world.do(handler, self.project, *arguments, actor=user)
            self.read()
            if handler is not approving.approve:
                after = {task.id: versions_of(task) for task in self.tasks}
                assert all(after[id] == versions_of(task) for id, task in locked.items())
                if self.mode == "standard":
                    assert production == {t.id: t.live.version for t in self.tasks if t.live}
            return result
        return None

    def task(self, pick):
        return self.tasks[pick % len(self.tasks)].name if self.tasks else "none"

    def workflow(self, pick):
        return self.workflows[pick % len(self.workflows)].name if self.workflows else "none"

    @rule(
        user=users, name=addresses | picks, after=st.lists(picks, max_size=2), submit=st.booleans()
    )
    def save(self, user, name, after, submit):
        name = self.task(name) if isinstance(name, int) else name
        entry = TaskEntry(**shell(f"echo {next(numbers)}", after=[*map(self.task, after)]))
        self.do(user, editing.put, name, entry, "*")
        if submit:
            self.do(user, submitting.submit, name, None)

    @rule(user=users, pick=picks)
    def submit_workflow(self, user, pick):
        self.do(user, workflow_submitting.submit, self.workflow(pick))

    @rule(
        user=users,
        pick=picks,
        act=st.sampled_from([editing.lock, editing.unlock]),
        take=st.booleans(),
    )
    def lock_or_unlock(self, user, pick, act, take):
        self.do(user, act, self.task(pick), take)

    @rule(user=users, pick=picks, version=st.sampled_from(["s1", "s2", "v1", "v2"]))
    def roll_back(self, user, pick, version):
        self.do(user, editing.roll_back, self.task(pick), version)

    @rule(user=users, pick=picks, to=addresses)
    def move(self, user, pick, to):
        self.do(user, moving.move, self.task(pick), to, None)

    @rule(user=users, pick=picks, name=st.sampled_from("wxy"), copy=st.booleans())
    def copy_or_rename_workflow(self, user, pick, name, copy):
        act, *params = (workflows.copy, {}) if copy else (workflows.rename,)
        self.do(user, act, self.workflow(pick), name, *params)

    @rule(user=users, pick=picks)
    def copy_chain(self, user, pick):
        self.do(user, copying.copy_chain, self.task(pick), "2", {})

    @rule(user=users, pick=picks, delete=st.booleans(), force=st.booleans())
    def withdraw(self, user, pick, delete, force):
        self.do(user, withdrawing.withdraw, self.task(pick), delete, force)

    @rule(user=users, approver=users, pick=picks)
    def release(self, user, approver, pick):
        self.do(user, approving.request, self.workflow(pick), None, None)
        query = "SELECT id FROM releases WHERE project = %s AND state = 'pending' ORDER BY id"
        for row in self.world.sql(query, self.project):
            approved = self.do(approver, approving.approve, row["id"])
            assert approved is None or approver.name not in approved.authors

    @invariant()
    def names_are_unique_and_membership_agrees(self):
        for things in (self.tasks, self.workflows):
            assert len({thing.name for thing in things}) == len(things)
        listed = [(id, flow.id, flow.name) for flow in self.workflows for id in flow.task_ids]
        own = [(t.id, t.workflow_id, t.address.workflow) for t in self.tasks if t.workflow_id]
        assert sorted(listed) == sorted(own)

    @invariant()
    def production_has_no_loop_and_no_unnoticed_orphan(self):
        live = {task.id: task for task in self.tasks if task.live}
        graph = {id: {up for _, up in task.live.upstreams()} for id, task in live.items()}
        TopologicalSorter(graph).prepare()
        for id, upstreams in graph.items():
            assert upstreams - live.keys() == set(live[id].lost_upstreams)

    def teardown(self):
        """No version is lost, even of a task that was deleted."""

        def stored(work):
            for id, name in self.code_of_version:
                then = work.at_version(work.load(Task, id), name)
                yield (id, name), (then.draft if name[0] == "s" else then.submitted).definition.code

        self.world.restart()
        assert self.world.do(lambda work: dict(stored(work))) == self.code_of_version


def versions_of(task):
    return task.draft.version, task.submitted and task.submitted.version


def test_random_life_cycles_keep_the_invariants_and_equal_their_replay(world, database_url):
    for mode in ("simple", "standard"):
        run_state_machine_as_test(
            lambda mode=mode: LifeCycle(world, mode),
            settings=settings(max_examples=8, stateful_step_count=30),
        )
    live = projected_rows(database_url)

    rebuild(world.ledger)

    assert projected_rows(database_url) == live
    done = {row["type"].rpartition(".")[2] for row in world.sql("SELECT type FROM operations")}
    assert done >= {"locked", "rolled_back", "moved", "relinked", "deleted", "approved"}
