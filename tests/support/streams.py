from domain.kernel.aggregates import evolve
from domain.kernel.events import Fact
from tests.support.clock import at


def folded(state, *events, by="ana"):
    """The state after these events. With None, the first of them begins a stream."""
    for event in events:
        fact = Fact(
            id="event",
            position=1,
            time=at("2027-01-04T00:00:00Z"),
            subject=state.id if state else event.stream_kind,
            stream_version=1,
            project="default",
            actor=by,
            token_id=None,
            correlation_id="command",
            reason=None,
            event=event,
        )
        state = evolve(state, fact)
    return state
