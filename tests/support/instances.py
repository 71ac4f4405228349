"""Given these events, an instance or a run in that state."""

from domain.instances.events import InstanceCreated
from domain.kernel.aggregates import evolve
from domain.kernel.events import Fact
from tests.support.clock import at

NOW = at("2027-01-04T02:00:00Z")
ABOUT = {"task": "w.a", "kind": "scheduled", "run": "run_1", "scheduled_at": NOW}


def folded(state, *events, actor="ana", reason=None):
    for event in events:
        id = state.id if state else f"{event.stream_kind}_1"
        state = evolve(state, Fact("e", 1, NOW, id, 1, "default", actor, None, "c", reason, event))
    return state


def instance(*events, **details):
    created = InstanceCreated(**ABOUT | {"task_id": "task_1", "version": "v1"} | details)
    return folded(None, created, *events)


def types(events):
    return [event.event_type.rpartition(".")[2] for event in events]
