"""Reading events by what the operation log knows of them."""

from collections.abc import Iterator, Sequence

from domain.kernel.events import Event, Fact
from infra.ledger import envelope
from projections.event_streams import newest_events
from projections.operations import envelopes
from projections.paging import Where
from projections.tables import Connection

EVENTS_A_READ = 1000
VERSIONS_A_READ = 32


def of_kinds(where: Where, *kinds: type[Event]) -> Where:
    return where.add("type = ANY(%s)", [kind.event_type for kind in kinds])


def facts_where(connection: Connection, where: Where) -> Iterator[Fact]:
    after = 0
    while rows := envelopes(connection, where, after, EVENTS_A_READ):
        yield from (envelope.decode(row["state"]) for row in rows)
        after = rows[-1]["position"]


def newest_first(
    connection: Connection, subject: str, kinds: Sequence[type[Event]], version: int
) -> Iterator[Fact]:
    """A stream's events of those kinds, from that stream version back."""
    types = [kind.event_type for kind in kinds]
    while found := newest_events(connection, subject, types, version, VERSIONS_A_READ):
        yield from (facts := [envelope.decode(each.state) for each in found])
        version = facts[-1].stream_version - 1
