"""What a graph of tasks comes to, read naively from docs/control-flow.md. It imports no rule.

To add a rule: give `Task` a field, say in `written` how a file spells it, draw it in
`random_tasks`, and say in `_decide` or `_run` what it means.
"""

from typing import NamedTuple

KEYS = (1, 2, 3)
FAILING = ("failed", "blocked")


class Task(NamedTuple):
    name: str
    workflow: int = 0
    after: tuple[str, ...] = ()
    tolerated: tuple[str, ...] = ()  # the edges with `if_failed: pass`
    run_if: str = "succeeded"
    reads: str | None = None  # the upstream whose `rows` is an input
    default: int | None = None
    over: int | None = None  # when: rows > over
    gate: bool = False  # an approval, which its `ending` approves, rejects or lets time out
    waits: bool = False  # a `wait`, which its `ending` finds, fails or lets time out
    keys_over: int | None = None  # for_each, when: key > keys_over
    subtasks: tuple["Task", ...] = ()
    called: tuple["Task", ...] = ()  # the tasks of the workflow that it runs
    ending: str = "succeeded"  # as its worker reports it
    rows: int = 0

    def written(self, prefix, address=lambda name: name):
        """The workflow that it runs is named `prefix` and then its own name."""
        edges = [
            {"task": address(up), "if_failed": "pass" if up in self.tolerated else "block"}
            for up in self.after
        ]
        task = {"type": "approval"} if self.gate else {"type": "shell", "code": "1"}
        if self.waits:
            task = {"type": "wait", "path": "/in", "timeout": "1h", "on_timeout": "not_selected"}
        if self.called:
            task = {"type": "workflow", "run": prefix + self.name}
        if self.subtasks:
            task = {
                "type": "composite",
                "tasks": {t.name: t.written(prefix) for t in self.subtasks},
            }
        if self.reads:
            task["inputs"] = {f"rows_{self.name}": f"{address(self.reads)}.rows"}
        if self.default is not None:
            task["params"] = {f"rows_{self.name}": self.default}
        if self.over is not None:
            task["when"] = f"rows_{self.name} > {self.over}"
        if self.keys_over is not None:
            task |= {"for_each": list(KEYS), "when": f"key > {self.keys_over}"}
        return task | {"after": edges, "run_if": self.run_if}

    def paths(self, above=""):
        """It and all inside it, the innermost first, each with the name of its instance."""
        for sign, inner in (("/", self.subtasks), (">", self.called)):
            for each in inner:
                yield from each.paths(f"{above}{self.name}{sign}")
        yield above + self.name, self

    @property
    def is_plain(self):
        return not (self.subtasks or self.called) and self.keys_over is None

    @property
    def holds_a_gate(self):
        return self.gate or any(each.holds_a_gate for each in self.subtasks)


class Result(NamedTuple):
    state: str  # `blocked` is waiting behind a failure
    worked: bool = False
    bars: bool = False
    rows: int | None = None
    children: dict[str, "Result"] | None = None


def random_tasks(random, count, workflows=1, prefix="t", depth=0):
    """By name, each after all that it depends on."""
    tasks = {}
    for number in range(count):
        after = tuple(random.sample(list(tasks), min(number, random.choice([0, 1, 1, 2, 2, 3]))))
        task = Task(
            name=f"{prefix}{number}",
            workflow=number * workflows // count,
            after=after,
            tolerated=tuple(up for up in after if random.random() < 0.1),
            run_if=random.choice(["succeeded"] * 4 + ["always"] + ["failed"] * bool(after)),
            gate=random.random() < 0.15,
            **random_fate(random),
        )
        task = task._replace(waits=not task.gate and random.random() < 0.2)
        givers = [up for up in after if tasks[up].is_plain and not tasks[up].gate]
        if givers and random.random() < 0.6:
            default, over = random.choice([None, 0, 2]), random.choice([None, 0, 1])
            task = task._replace(reads=random.choice(givers), default=default, over=over)
        if (chance := random.random()) < 0.22 and depth < 2:
            inner = random_tasks(random, 3, prefix=f"{task.name}s", depth=depth + 1)
            kind = "subtasks" if chance < 0.12 else "called"
            task = task._replace(**{kind: tuple(inner.values())}, gate=False, waits=False)
        elif chance < 0.34:
            task = task._replace(keys_over=random.choice([0, 2, 3]), over=None)
        tasks[task.name] = task
    return tasks


def random_fate(random):
    endings = ["succeeded"] * 7 + ["error", "not_selected"]
    return {"ending": random.choice(endings), "rows": random.randrange(3)}


def interpret(tasks, kept=None, before=None):
    """`before` are the results before a rerun, and `kept` those that it leaves as they are."""
    results = {}
    for name, task in tasks.items():
        results[name] = (kept or {}).get(name) or _decide(task, tasks, results)
        if before and results[name].state == "blocked":  # outputs last until the next attempt
            results[name] = results[name]._replace(rows=before[name].rows)
    return results


def ancestry(task, tasks, results):
    """Past a task that has ended, only that one's own run counts."""
    found = list(task.after)
    for name in found:
        is_open, own = results[name].state == "blocked", tasks[name].workflow
        found += [up for up in tasks[name].after if is_open or tasks[up].workflow == own]
    return set(found)


def outdated(tasks, results, log):
    """The approvals that were given, by the end of the log, before an upstream last started."""
    last = {entry: place for place, entry in enumerate(log)}
    return {
        name
        for name, task in tasks.items()
        if task.gate and results[name].state == "succeeded"
        for up in ancestry(task, tasks, results)
        if last.get(("start", up), -1) > last.get(("end", name), len(log))
    }


def _decide(task, tasks, results):
    above = {name: results[name] for name in task.after}
    unselected = Result("not_selected", bars=task.holds_a_gate)
    giver = above.get(task.reads)
    if task.run_if == "succeeded":
        if any(above[name].state in FAILING and name not in task.tolerated for name in above):
            return Result("blocked")
        if any(each.bars for each in above.values()):
            return Result("not_selected", bars=True)
        if above and all(each.state == "not_selected" for each in above.values()):
            return unselected
        if giver and giver.state != "succeeded":
            if task.default is None:
                return unselected if giver.state == "not_selected" else Result("failed", True)
            giver = None
    has_failure = any(results[name].state in FAILING for name in ancestry(task, tasks, results))
    if task.run_if == "failed" and not has_failure:
        return unselected
    if task.over is not None:
        rows = giver.rows if giver and giver.rows is not None else task.default
        if rows is None:  # the empty text is neither more nor less than a number
            return Result("failed", True)
        if not rows > task.over:
            return unselected
    return _run(task)


def _run(task):
    if task.is_plain:
        if task.ending == "not_selected":
            return Result("not_selected", True, bars=task.gate)
        return Result("failed" if task.ending == "error" else "succeeded", True, rows=task.rows)
    if task.called:  # a run in which nothing was selected has succeeded, and bars nothing
        inner = interpret({each.name: each for each in task.called})
        failed = any(each.state in FAILING for each in inner.values())
        children = {f">{name}": result for name, result in inner.items()}
        return Result("failed" if failed else "succeeded", True, children=children)
    if task.subtasks:
        inner = interpret({each.name: each for each in task.subtasks})
        children = {f"/{name}": result for name, result in inner.items()}
    else:
        chosen, other = _run(task._replace(keys_over=None)), Result("not_selected")
        children = {f"[{key}]": chosen if key > task.keys_over else other for key in KEYS}
    states = {each.state for each in children.values()}
    if states & {*FAILING}:
        return Result("failed", True, children=children)
    if states == {"not_selected"} or (task.subtasks and any(c.bars for c in children.values())):
        worked = any(each.worked for each in children.values())
        return Result("not_selected", worked, bars=task.holds_a_gate, children=children)
    return Result("succeeded", True, children=children)


def flattened(results, prefix=""):
    """Each instance's state by its name. A parent skips the children that are blocked."""
    for name, result in results.items():
        blocked = "skipped" if name.startswith("/") else "waiting"
        yield prefix + name, blocked if result.state == "blocked" else result.state
        yield from flattened(result.children or {}, prefix + name)
