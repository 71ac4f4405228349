"""Every so many events, a stream's state, so that loading it never replays a long history."""

from collections.abc import Iterator

from domain.kernel.aggregates import AGGREGATE_KINDS, Aggregate, Change
from domain.kernel.events import Event
from projections.tables import ID, Projection, Row

INTERVAL = 32

SNAPSHOTS = Projection(
    "snapshots",
    {
        "originator_id": ID,
        "originator_version": "bigint",
        "topic": "text",
        "state": "bytea",
    },
    key=["originator_id", "originator_version"],
    rows="append",
    shapes=AGGREGATE_KINDS.values,
)


@SNAPSHOTS.follows(Event)
def snapshot(change: Change[Aggregate]) -> Iterator[Row]:
    if change.fact.stream_version % INTERVAL == 0:
        yield {
            "originator_id": change.fact.subject,
            "originator_version": change.fact.stream_version,
            "topic": change.after.stream_kind,
            "state": change.after.model_dump_json().encode(),
        }
