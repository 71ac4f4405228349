"""How a delegated attempt begins and ends."""

from collections.abc import Collection
from datetime import datetime

from domain.instances import events as e
from domain.instances.decisions import Ending, Report
from domain.instances.instance import Instance
from domain.kernel.errors import Conflict
from domain.kernel.events import Event
from domain.runs.run import Run
from domain.task_types.delegating import Approval
from domain.tasks.definition import TaskDefinition


def ask(instance: Instance, own: TaskDefinition, approvers: Collection[str]) -> list[Event]:
    return [
        e.ApprovalRequested(
            **instance.about,
            attempt=instance.attempts,
            deadline=_deadline(instance, own),
            approvers=tuple(approvers),
        )
    ]


def call(instance: Instance, own: TaskDefinition, run_id: str) -> list[Event]:
    return [
        e.WorkflowCalled(
            **instance.about,
            attempt=instance.attempts,
            deadline=_deadline(instance, own),
            called_run=run_id,
        )
    ]


def _deadline(instance: Instance, own: TaskDefinition) -> datetime | None:
    return instance.started_at + own.timeout if instance.started_at and own.timeout else None


def decide(instance: Instance, approves: bool, token_from_starter: bool) -> list[Event]:
    """The same decision again changes nothing."""
    last, verdict = instance.delegation, "approved" if approves else "rejected"
    if instance.waiting_for == "approval":
        kind = e.InstanceApproved if approves else e.InstanceRejected
        flag = token_from_starter or None
        return [kind(**instance.about, attempt=instance.attempts, token_from_starter=flag)]
    if instance.state in ("waiting", "frozen"):
        why = f"has not asked yet. To see why: `flowledger explain {instance.id}`."
    elif last and last.verdict and last.attempt == instance.attempts:
        if last.verdict == verdict:
            return []
        why = f"was {last.verdict} by {last.decided_by}. Rerun it to ask again."
    else:
        why = f"is {instance.state}. Rerun it to ask again."
    raise Conflict(f"{instance.task} ({instance.id}) {why}")


def end_of_approval(instance: Instance, settings: Approval) -> Report | None:
    """None while it still waits."""
    asked, attempt = instance.delegated, instance.attempts
    assert asked
    if asked.verdict == "approved":
        return Report(attempt, "succeeded", outputs={"approved_by": str(asked.decided_by)})
    if asked.verdict == "rejected":
        return Report(attempt, "error", instance.message, final=True)
    if instance.kill_requested:
        return Report(attempt, "killed")
    if not asked.timed_out:
        return None
    ending: Ending = "timed_out" if settings.on_timeout == "fail" else "not_selected"
    return Report(attempt, ending, "Nobody approved or rejected it in time.")


def end_of_call(instance: Instance, run: Run, setback: Instance | None) -> Report:
    """Once the run has ended, given the first of its instances that did not succeed."""
    called, attempt, outputs = instance.delegated, instance.attempts, {"run": run.id}
    assert called
    name = f"Its run of {run.workflow} ({run.id})"
    if instance.kill_requested:
        return Report(attempt, "killed", outputs=outputs)
    if run.state == "succeeded":
        return Report(attempt, "succeeded", outputs=outputs)
    if called.timed_out:
        return Report(
            attempt, "timed_out", f"{name} timed out, and was cancelled.", outputs=outputs
        )
    if run.state == "killed":
        return Report(attempt, "killed", outputs=outputs)
    cause = f" at {setback.task} ({setback.id}): {setback.message or ''}"[:1000] if setback else "."
    return Report(attempt, "error", f"{name} failed{cause}", outputs=outputs)
