from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

from domain.kernel.durations import Duration
from domain.triggers.messages import Fault, SetAside
from domain.triggers.occurrence import Occurrence, Place, StartedRun
from domain.triggers.trigger import Consumption, Cycle, Trigger, Watch
from projections.merging import ROWS_A_READ, merged
from projections.packed import PackedListing, key_of, prefix_of
from projections.paging import Page, Paging, Where, fitting
from projections.selections import LAST_POSITION, position_key
from projections.sorted_maps import Span
from projections.tables import ID, Connection, Row
from projections.views import Listing, Replaceable, View, at

LARGEST_PACKED_VIEW = 8000  # bytes; beside more, the cost of a row hardly counts


class TriggerView(Replaceable):
    id: str
    name: str
    cycle: Cycle
    ttl: Duration | None
    consumption: Consumption
    description: str | None
    watch: Watch | None
    worker: str | None
    """The one that looks for its watch."""
    deleted: bool


class OccurrenceView(View):
    id: str = at("sent_as", description="The id that its sender gave it.")
    source: str | None
    """That of the CloudEvent whose id it has."""
    occurrence: str = at("id", description="The subject of its events.")
    trigger: str
    period: str
    payload: dict[str, Any]
    sent_by: str
    sent_at: datetime
    expires_at: datetime | None
    kafka: Place | None
    emitted_by: str | None
    consumer: str | None
    """The one task or workflow that has taken it, if the trigger is `single`."""
    runs: tuple[StartedRun, ...]


class SetAsideView(View):
    id: str
    project: str | None
    time: datetime
    topic: str = at("kafka", "topic")
    partition: int = at("kafka", "partition")
    offset: int = at("kafka", "offset")
    fault: Fault
    reason: str = at("problem")
    excerpt: str
    size: int


TRIGGERS = Listing("triggers", Trigger, TriggerView)
OCCURRENCES = Listing(
    "occurrences",
    Occurrence,
    OccurrenceView,
    {"period": ID, "position": "bigint"},
    lambda occurrence: {"period": occurrence.period, "position": occurrence.sent_position},
    indexes=["(project, name, position)", "(project, name, period, position)"],
)
SET_ASIDE = Listing("set_aside", SetAside, SetAsideView, indexes=["(project, id)"])


def _orders(row: Row) -> Iterator[tuple[str, str, str]]:
    trigger, at = key_of(row["project"], row["name"]), position_key(row["position"])
    yield "trigger", key_of(trigger, at), row["id"]
    yield "period", key_of(trigger, row["period"], at), ""


PACKED_OCCURRENCES = PackedListing(
    OCCURRENCES, f"octet_length(view::text) <= {LARGEST_PACKED_VIEW}", _orders, end="sent_at"
)


def occurrences(
    connection: Connection, trigger: Trigger, period: str | None, paging: Paging
) -> Page[Any]:
    """The newest first. It needs one snapshot, since a row may move meanwhile."""
    before, wanted = LAST_POSITION if paging.number is None else paging.number, paging.limit + 1
    where = Where(project=trigger.project, name=trigger.name, period=period)
    query = f"""SELECT position, id FROM occurrences WHERE {where} AND position < %s
                ORDER BY position DESC LIMIT {wanted:d}"""
    ids = {row["position"]: row["id"] for row in connection.execute(query, [*where.values, before])}
    ids |= _packed_ids(connection, trigger, period, before, wanted)
    found = sorted(ids, reverse=True)
    views = fitting(_views(connection, [ids[at] for at in found[: paging.limit]]))
    cursor = str(found[len(views) - 1]) if len(views) < len(found) else None
    return Page.model_construct(items=views, next=cursor)


def _packed_ids(
    connection: Connection, trigger: Trigger, period: str | None, before: int, limit: int
) -> dict[int, str]:
    """By position."""
    ids, ours = PACKED_OCCURRENCES.map("trigger"), prefix_of(trigger.project, trigger.name)
    span = Span(high=position_key(before))
    if period is None:
        entries = merged(connection, ids, [ours], span, True)
        return {int(at): id for at, id in islice(entries, limit)}
    order = PACKED_OCCURRENCES.map("period")
    entries = merged(connection, order, [ours + prefix_of(period)], span, True)
    found = ids.get(connection, [ours + at for at, _ in islice(entries, limit)])
    return {int(key.removeprefix(ours)): id for key, id in found.items()}


def _views(connection: Connection, ids: Sequence[str]) -> Iterator[Row]:
    query = "SELECT id, view FROM occurrences WHERE id = ANY(%s::text[])"
    for start in range(0, len(ids), ROWS_A_READ):
        some = ids[start : start + ROWS_A_READ]
        rows = {row["id"]: row for row in connection.execute(query, [some])}
        rows |= OCCURRENCES.packed_rows(connection, [id for id in some if id not in rows])
        yield from (rows[id]["view"] for id in some)


def projects_with_triggers(connection: Connection) -> list[str]:
    rows = connection.execute("SELECT DISTINCT project FROM triggers WHERE NOT deleted")
    return [row["project"] for row in rows]
