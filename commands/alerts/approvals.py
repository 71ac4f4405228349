"""Telling approvers that they are asked."""

from commands.alerts.raising import raise_once
from commands.work import Work, policy
from domain.alerts.alert import Notice, cause_of
from domain.alerts.notices import Sighting, about, audience, how_to_see, local_tick
from domain.instances.events import ApprovalRequested
from domain.instances.instance import Instance
from domain.kernel.aggregates import Change
from domain.scheduling.versions import version_of
from domain.tasks.task import Task


@policy(ApprovalRequested)
def alert_the_approvers(work: Work, change: Change[Instance]) -> None:
    """Each request has its own alert: every one needs an answer, and none is ever repeated."""
    instance, asked = change.after, change.fact.event_as(ApprovalRequested)
    if instance.kind == "debug":
        return
    task = work.load(Task, instance.task_id)
    lines = [
        version_of(work, instance).definition.description,
        f"Its {instance.kind} instance for {local_tick(work, task, instance.scheduled_at)} waits"
        + (f" until {local_tick(work, task, asked.deadline)}." if asked.deadline else "."),
        None
        if asked.approvers
        else "No member of the project may approve it, so its owners are told.",
        f"To approve: {how_to_see('instance approve', instance)} --reason WHY",
        f"To reject: {how_to_see('instance reject', instance)} --reason WHY",
    ]
    hearers = audience(work, [task], owners=True)
    notice = Notice(
        kind="approval",
        cause=cause_of("approval", instance.id, asked.attempt),
        title=f"{instance.task} waits for approval",
        text="\n".join(filter(None, lines)),
        **about(instance),
        **hearers | {"users": asked.approvers or hearers["users"]},
    )
    raise_once(work, Sighting(instance.project, notice))
