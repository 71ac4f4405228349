"""Random graphs, finished in a random order, rerun and cancelled, against the naive interpreter."""

import os
import re
from contextlib import suppress
from datetime import timedelta
from random import Random

import pytest

from commands.instances import approving, operating
from commands.instances.dispatch import claim, report
from commands.runs import backfills, starting
from commands.triggers import defining, sending
from domain.instances.decisions import Report
from domain.instances.instance import PARENTS, Instance
from domain.instances.looks import LOOKOUTS
from domain.kernel.errors import Conflict
from domain.runs.run import Run
from domain.triggers.messages import Sending
from domain.triggers.trigger import TriggerSet
from tests.scheduling.interpreter import (
    FAILING,
    Result,
    ancestry,
    flattened,
    interpret,
    outdated,
    random_fate,
    random_tasks,
)
from tests.support.scheduling import backfill

FIRST_SEED = int(os.environ.get("GRAPH_SEED", "0"))
CASES = int(os.environ.get("GRAPH_CASES", "5"))


class Trial:
    """One graph in production, and one run of it, or on the schedule, one of each workflow."""

    def __init__(self, world, kind, seed):
        self.world, self.random, self.prefix = world, Random(f"{kind} {seed}"), f"g{seed}w"
        self.tasks = random_tasks(self.random, 9, workflows=2 if kind == "scheduled" else 1)
        self.running, self.ids, self.runs, self.history = [], {}, {}, []
        self.callers = {}  # the name of each one's instance, by the workflow that it runs
        for path, task in (each for top in self.tasks.values() for each in top.paths()):
            if task.called:
                self.callers[self.prefix + task.name] = path
                world.apply(self.prefix + task.name, self._written(task.called))
        getattr(self, f"_start_{kind}")(f"{self.prefix}0")

    def _written(self, tasks, *address):
        return {task.name: task.written(self.prefix, *address) for task in tasks}

    def _name(self, address):
        workflow, _, name = address.partition(".")
        return f"{self.callers[workflow]}>{name}" if workflow in self.callers else name

    def _top(self, instance):
        return re.split(r"[/\[>]", self._name(instance.task))[0]

    def _apply(self, **settings):
        def address(name):
            return f"{self.prefix}{self.tasks[name].workflow}.{name}"

        for number in sorted({task.workflow for task in self.tasks.values()}):
            own = (task for task in self.tasks.values() if task.workflow == number)
            self.world.apply(f"{self.prefix}{number}", self._written(own, address), **settings)

    def _start_manual(self, name):
        self._apply()
        self.world.do(starting.run, "default", ("workflow", name), "manual", None, {})

    def _start_scheduled(self, _):
        tomorrow = self.world.clock.now + timedelta(days=1)
        day = str(tomorrow.date())
        self._apply(schedule={"cycle": "day", "at": "00:00", "start": day, "end": day})
        self.world.go_to(tomorrow)

    def _start_backfill(self, name):
        self._apply(schedule={"cycle": "day", "at": "00:00"})
        backfill(self.world, "2026-01-01", "2026-01-01", workflow=name)

    def _start_triggered(self, name):
        self.world.do(defining.define, "default", TriggerSet(trigger=name, cycle="day"))
        self._apply(listens=[name])
        self.world.do(sending.send, "default", name, Sending(id="1"))

    def play(self, steps=1000):
        """Returns what started and ended, in order."""
        log = []

        def step(work):
            for instance in [each for each in self.running if not _has_a_process(each)]:
                now = work.load(Instance, instance.id)
                if (now.state, now.attempts) != ("running", instance.attempts):
                    self.running.remove(instance)  # a kill or a mark ends these at once
            if self.running:
                self.random.shuffle(self.running)
                instance = self._end_one(work)
                self.running.remove(instance)
                log.append(("end", self._top(instance)))
                work.settle()
            more = True
            while more:
                while backfills.do_next_slice(work):
                    work.settle()
                alive = {(each.id, each.attempts) for each in self.running if _has_a_process(each)}
                started, _, more = claim(work, "test", 3, alive)
                work.settle()
                new = [*self._newly_waiting(work), *(each.instance for each in started)]
                self.running += new
                log.extend(("start", self._top(each)) for each in new)
            return self.running

        def some_steps(work):
            return all(step(work) for _ in range(min(steps, 5)))

        while steps > 0 and self.world.do(some_steps):
            steps -= 5
        self.history += log
        return log

    def _newly_waiting(self, work):
        """The approvals and waits that have started. No claim hands those out."""
        known = {(each.id, each.attempts) for each in self.running}
        ids = [a.instance for a in work.scan(PARENTS) if (a.instance, a.number) not in known]
        asking = [each for each in work.load_all(Instance, ids) if each.waiting_for == "approval"]
        looks = (look[:2] for look in work.scan(LOOKOUTS, "test"))
        return asking + work.load_all(Instance, (id for id, n in looks if (id, n) not in known))

    def _end_one(self, work):
        for instance in self.running:
            with suppress(Conflict):  # an approval, whose upstream is being run again
                self._end(work, work.load(Instance, instance.id))
                return instance
        approving.decide(work, "default", instance.id, approves=False)
        return instance

    def _end(self, work, instance):
        path = re.sub(r"\[.*?\]", "", self._name(instance.task))
        task = dict(self.tasks[self._top(instance)].paths())[path]
        ending = "killed" if instance.kill_requested else task.ending
        if not task.gate or ending == "not_selected":
            outputs = {} if instance.kill_requested else {"rows": str(task.rows)}
            return report(work, instance.id, Report(instance.attempts, ending, outputs=outputs))
        return approving.decide(work, "default", instance.id, ending == "succeeded")

    def states(self):
        views = [view for view in self.world.instances() if view["task"].startswith(self.prefix)]
        made = self.world.do(
            lambda w: {v["run"]: w.load(Run, v["run"]).created_position for v in views}
        )
        views.sort(key=lambda view: made[view["run"]])  # of a called workflow, the last run counts
        self.ids = {self._name(view["task"]): view["id"] for view in views}
        self.runs = {self._name(view["task"]): view["run"] for view in views}
        return {self._name(view["task"]): view["state"] for view in views}

    def instance(self, name):
        return self.world.do(lambda work: work.load(Instance, self.ids[name]))

    def check(self, results, log):
        expected, states = dict(flattened(results)), self.states()
        assert {name: states.get(name) for name in expected} == expected
        for run in {self.runs[name] for name in self.tasks}:
            failed = any(results[n].state in FAILING for n in self.tasks if self.runs[n] == run)
            state = self.world.do(lambda work, run=run: work.load(Run, run).state)
            assert state == ("failed" if failed else "succeeded")
        self.check_order(results, log)

    def check_order(self, results, log):
        for place, (what, name) in enumerate(log):
            task = self.tasks[name]
            above = (
                task.after if task.run_if == "succeeded" else ancestry(task, self.tasks, results)
            )
            assert what == "end" or not {other for _, other in log[place:]} & {*above}, name

    def rerun_one(self, results):
        """With another fate. Returns what should come of it."""
        ended = [n for n, t in self.tasks.items() if t.is_plain and results[n].state != "blocked"]
        if not ended:
            return results
        root, downstream = self.random.choice(ended), self.random.random() < 0.3
        self.tasks[root] = self.tasks[root]._replace(**random_fate(self.random))
        self.world.clock.advance(seconds=1)
        self.world.do(operating.rerun, "default", [self.ids[root]], downstream=downstream)
        again = {root}
        for name, task in self.tasks.items():
            if downstream and again & {*task.after}:
                again.add(name)
        kept = {
            name: result
            for name, result in results.items()
            if result.worked and name not in again and self.tasks[name].run_if == "succeeded"
        }
        now, log = interpret(self.tasks, kept, results), self.play()
        self.check(now, log)
        for name, task in self.tasks.items():
            works = task.is_plain and now[name].rows is not None
            if works and task.run_if != "succeeded" and root in ancestry(task, self.tasks, now):
                assert ("start", name) in log
        asked_again = set()
        for place, (what, name) in enumerate(log, len(self.history) - len(log)):
            task, stale = self.tasks[name], outdated(self.tasks, now, self.history[:place])
            asked_again |= stale & {name}
            if what == "start" and task.run_if == "succeeded":
                assert not stale & {*task.after}, name
        assert not {name for _, name in log} & kept.keys() - asked_again
        return now


def _has_a_process(instance):
    return not (instance.delegated or instance.looking)


def _result_of(instance):
    rows = int(instance.outputs["rows"]) if "rows" in instance.outputs else None
    states = {"waiting": "blocked", "killed": "failed"}
    bars = bool(instance.unselected and instance.unselected.bars)
    return Result(states.get(instance.state, instance.state), not instance.did_nothing, bars, rows)


@pytest.mark.parametrize("kind", ["manual", "scheduled", "backfill", "triggered"])
def test_a_graph_and_its_reruns_come_to_what_the_interpreter_says(world, kind):
    for seed in range(FIRST_SEED, FIRST_SEED + CASES):
        print("GRAPH_SEED", seed)
        trial = Trial(world, kind, seed)
        results = interpret(trial.tasks)
        trial.check(results, trial.play())
        for _ in range(3):
            results = trial.rerun_one(results)


@pytest.mark.parametrize("kind", ["manual", "backfill"])
def test_after_a_cancel_only_clean_ups_start_and_none_is_left_out(world, kind):
    for seed in range(FIRST_SEED, FIRST_SEED + CASES):
        print("GRAPH_SEED", seed)
        trial = Trial(world, kind, seed)
        log = trial.play(steps=trial.random.randrange(5))
        before = trial.states()
        world.do(backfills.cancel, "default", trial.runs["t0"])
        later = trial.play()
        trial.check_order(interpret(trial.tasks), log + later)
        states = trial.states()
        assert "running" not in states.values()
        waiting = [name for name in states if states[name] == "waiting"]
        assert all(">" in n and trial.instance(n).outcome == "failed" for n in waiting)
        for name, task in trial.tasks.items():
            if task.run_if == "always":
                assert states[name] != "killed"
                if task.is_plain and task.over is None:
                    assert (log + later).count(("start", name)) == 1
            elif before[name] == "waiting":
                assert states[name] == "killed"
                assert ("start", name) not in later


@pytest.mark.parametrize("kind", ["manual", "scheduled"])
@pytest.mark.slow
def test_whatever_operators_do_meanwhile_it_comes_to_rest_cleaned_up(world, kind):
    verbs = [operating.rerun] * 4 + [operating.kill, operating.mark_succeeded]
    for seed in range(FIRST_SEED, FIRST_SEED + CASES):
        print("GRAPH_SEED", seed)
        trial, log, touched = Trial(world, kind, seed), [], set()
        random, tasks = trial.random, trial.tasks
        for _ in range(8):
            log += trial.play(steps=random.randrange(1, 5))
            own = sorted(name for name in trial.states() if ">" not in name)
            name, verb = random.choice(own), random.choice(verbs)
            if name in tasks:
                tasks[name] = tasks[name]._replace(**random_fate(random))
            with suppress(Conflict):
                world.do(verb, "default", [trial.ids[name]])
                touched |= set() if verb is operating.rerun else {name}
        log += trial.play()

        assert "running" not in trial.states().values()
        found = {name: trial.instance(name) for name in tasks}
        results = {name: _result_of(instance) for name, instance in found.items()}
        last = {entry: place for place, entry in enumerate(log)}
        for name, task in tasks.items():
            assert found[name].outcome != "pending", name
            if found[name].did_nothing and task.is_plain:  # its answer still stands
                others = {other: results[other] for other in tasks if other != name}
                assert interpret(tasks, others)[name].state == "not_selected", name
            if task.run_if == "always" and task.is_plain and task.over is None:
                ends = [last.get(("end", up), -1) for up in ancestry(task, tasks, results)]
                assert name in touched or last["start", name] > max(ends, default=-1), name
