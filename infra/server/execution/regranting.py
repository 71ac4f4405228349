"""Giving a worker again the attempt whose grant never reached it, so that it spends no retry."""

from commands.instances import assignments
from commands.instances.assignments import Assignment
from commands.work import Work
from domain.instances.events import AttemptEnded, InstanceStarted
from domain.instances.instance import Instance
from domain.kernel.errors import Refusal
from domain.kernel.events import Fact
from domain.scheduling.versions import version_of
from infra.ledger.application import Ledger
from infra.server.execution.passes import Permit
from projections.tables import Connection


def command_that_ended(ledger: Ledger, permit: Permit) -> str | None:
    facts: list[Fact] = list(ledger.events.get(permit.instance))  # type: ignore[arg-type]
    endings = (fact for fact in facts if isinstance(fact.event, AttemptEnded))
    found = (each for each in endings if each.event_as(AttemptEnded).attempt == permit.attempt)
    return next((fact.correlation_id for fact in found), None)


def last_start_by(ledger: Ledger, connection: Connection, command_id: str) -> Fact | None:
    """A claim goes on until it has started a process, so any such start is its last."""
    query = "SELECT max(position) AS last FROM operations WHERE batch = %s AND type = %s"
    [row] = connection.execute(query, [command_id, InstanceStarted.event_type])
    return ledger.facts(after=row["last"] - 1, limit=1)[0] if row["last"] else None


def assignment_again(work: Work, start: Fact) -> Assignment | None:
    """With the parameters that were recorded. None if it is no longer that worker's to run."""
    instance, event = work.load(Instance, start.subject), start.event_as(InstanceStarted)
    is_running = instance.state == "running" and instance.attempts == event.attempt
    if not is_running or instance.running_children:
        return None
    before = instance.replace(attempts=event.attempt - 1)
    with work.tentatively(keep=False):
        again = assignments.start(work, before, version_of(work, instance), [], event.worker)
    if isinstance(again, Refusal):
        return None
    # One that would now have another value may have come from outside, so it stays data.
    moved = {name for name, value in event.params.items() if again.params.get(name) != value}
    return again._replace(instance=instance, params=event.params, outside=again.outside | moved)
