"""Why an instance is not running, down to the root cause and the command that would release it."""

from datetime import datetime
from shlex import quote
from typing import NamedTuple

from commands.access.authorization import may_read, project_of
from commands.instances.advice import backfill_command
from commands.instances.needs import Need, Needs
from commands.instances.versions import timetable_of, version_of
from commands.work import Reader
from domain.instances.holds import Hold
from domain.instances.instance import Instance, State
from domain.kernel.model import Model
from domain.tasks.task import Task
from domain.workflows.workflow import Workflow

MOST_LINKS_SHOWN = 12


class Link(Model):
    task: str
    instance: str
    scheduled_at: datetime
    state: State


class Explanation(Model):
    state: State
    summary: str
    chain: list[Link]
    """From the instance itself to the one at the root."""
    cause: str
    command: str | None
    """What would release it, where waiting will not."""


class Root(NamedTuple):
    cause: str
    command: str | None = None


def explain(reader: Reader, instance: Instance) -> Explanation:
    chain = [instance]
    while isinstance(found := _blocker(reader, chain[-1]), Instance):
        chain.append(found)
    names = [f"{each.task} {_local_time(reader, each)}" for each in chain]
    if len(names) > MOST_LINKS_SHOWN:
        names[5:-5] = [f"a chain of {len(names) - 10} more"]
    waits = "".join(f" waits for {name}, which" for name in names[1:])
    links = [
        Link(task=each.task, instance=each.id, scheduled_at=each.scheduled_at, state=each.state)
        for each in chain
    ]
    return Explanation(
        state=instance.state,
        summary=f"{names[0]}{waits} {found.cause}",
        chain=links,
        cause=f"{names[-1]} {found.cause}",
        command=found.command,
    )


def _blocker(reader: Reader, instance: Instance) -> Instance | Root:
    wait, where = instance.waits_for, f"--project {quote(instance.project)}"
    if instance.hold:
        return _frozen(reader, instance, instance.hold, where)
    if instance.state != "waiting":
        return _at_rest(reader, instance, where)
    if wait and wait.until:
        what = "its next attempt" if wait.cause == "retry" else "its time"
        why = f" The last attempt: {instance.message}" if wait.cause == "retry" else ""
        return Root(f"waits for {what}, at {wait.until:%Y-%m-%dT%H:%M:%SZ}.{why}")
    unmet = [need for need in Needs(reader, instance) if need.wait]
    if not unmet:
        limit = wait.on.rpartition("/")[2] if wait and wait.cause == "turn" and wait.on else None
        return Root(_TURNS[limit])
    upstreams = {n.standing.instance: n for n in unmet if n.standing}
    blockers = {each.id: each for each in reader.load_all(Instance, upstreams)}
    worst = min(
        unmet, key=lambda n: _urgency(n, blockers[n.standing.instance] if n.standing else None)
    )
    upstream = reader.get(Task, worst.upstream_id) or reader.get(Workflow, worst.upstream_id)
    if upstream and not may_read(reader, upstream.project):
        return Root("waits for a task in another project.")
    if worst.standing:
        return blockers[worst.standing.instance]
    return _absent(reader, instance, worst, unmet, where)


_TURNS = {
    None: "is queued, and waits for a free slot.",
    "concurrency": "waits for its turn: as many instances of its task run as it allows.",
    "parallelism": "waits for its turn: its backfill runs as many as its parallelism allows.",
    "slots": "waits for its turn: every slot of its resource group is taken.",
    "same_time": "waits for another instance of its task, for the same time, to end.",
}


def _urgency(need: Need, blocker: Instance | None) -> int:
    """What needs a person goes before what only needs patience."""
    assert need.wait
    if need.wait.failed:
        return 0
    if blocker:
        return {"frozen": 1, "waiting": 3}.get(blocker.state, 5)
    return 4 if need.wait.cause in ("upstream", "upstream_tick") else 2


def _frozen(reader: Reader, instance: Instance, hold: Hold, where: str) -> Root:
    holder = reader.get(Task, hold.subject) or reader.get(Workflow, hold.subject)
    if holder and holder.hold:
        command = f"{holder.stream_kind} unfreeze {quote(holder.name)} --overdue"
    elif hold.subject.startswith("project:") and project_of(reader, instance.project).hold:
        command = "project unfreeze --overdue"
    else:
        command = f"instance unfreeze {instance.id}"
    reason = f": {hold.reason!r}" if hold.reason else ""
    return Root(f"was frozen by {hold.by}{reason}.", f"flowledger {command} {where}")


def _at_rest(reader: Reader, instance: Instance, where: str) -> Root:
    task = reader.get(Task, instance.task_id)
    is_outdated = task and task.live and task.live.version != instance.version
    choice = " --version latest" if is_outdated and instance.kind != "debug" else ""
    command = f"flowledger instance rerun {instance.id}{choice} {where}"
    if instance.attempts and version_of(reader, instance).definition.rerun == "never":
        command = f"flowledger instance succeed {instance.id} --reason WHY {where}"
    match instance.state:
        case "running":
            return Root("is being killed." if instance.kill_requested else "is running.")
        case "succeeded":
            return Root("has succeeded.")
        case "killed":
            return Root("was killed.", command)
        case "skipped":
            return Root(f"was skipped. {instance.message}")
    return Root(f"failed. {instance.message}", command)


def _absent(reader: Reader, instance: Instance, need: Need, unmet: list[Need], where: str) -> Root:
    assert need.wait
    upstream, tick = reader.get(Task, need.upstream_id), need.wait.upstream_tick
    name = upstream.name if upstream else reader.load(Workflow, need.upstream_id).name
    when = f" {tick:%Y-%m-%dT%H:%M:%SZ}" if tick else ""
    edit = f"flowledger task submit {quote(instance.task)} {where}"
    match need.wait.cause:
        case "missing" if upstream:
            waits = (n.wait for n in unmet if n.wait and n.upstream_id == upstream.id)
            ticks = [w.upstream_tick for w in waits if w.cause == "missing" and w.upstream_tick]
            command = backfill_command(reader, upstream, min(ticks), max(ticks))
            return Root(f"waits for {name}{when}, a tick that has no instance.", command)
        case "expired":
            remedy = "Extend its schedule's range, or set `if_missing: pass` on the edge."
            return Root(f"waits for {name}, which is expired. {remedy}")
        case "orphaned":
            remedy = "Submit that again, or drop the edge and submit this task."
            return Root(f"is an orphan: {name} has left production. {remedy}", edit)
        case "window_too_wide":
            return Root(f"has a window with too many instances of {name}. Narrow it.", edit)
    return Root(f"waits for {name}{when}, which is yet to be made.")


def _local_time(reader: Reader, instance: Instance) -> str:
    zone = timetable_of(
        reader, instance.project, version_of(reader, instance).inherited.schedule
    ).zone
    return f"{instance.scheduled_at.astimezone(zone):%Y-%m-%d %H:%M}"
