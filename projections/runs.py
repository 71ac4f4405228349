from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import product
from typing import Any, get_args

from domain.instances.events import Kind
from domain.instances.instance import State
from domain.runs.run import Backfill, Run, RunState
from projections.instances import counts_by_state
from projections.merging import merged, merged_page
from projections.packed import PackedListing, key_of, prefix_of
from projections.paging import Page, Paging, Where
from projections.sorted_maps import Span
from projections.tables import ID, Connection, Row
from projections.views import Listing, View


class RunView(View):
    id: str
    kind: Kind
    workflow: str | None
    state: RunState
    scheduled_at: datetime | None
    params: dict[str, str]
    backfill: Backfill | None
    unmade: int
    """Instances that a backfill has yet to make."""
    cancelled: bool
    called_by: str | None
    """The instance of a `workflow` task that started it."""
    created_by: str
    created_at: datetime
    ended_at: datetime | None


class RunProgress(RunView):
    counts: dict[State, int]


_SCOPES = ("project", "workflow_id")

RUNS = Listing(
    "runs",
    Run,
    RunView,
    {"workflow_id": ID, "kind": ID, "state": ID},
    lambda run: {"workflow_id": run.workflow_id, "kind": run.kind, "state": run.state},
    indexes=[f"({scope}, state, kind, id)" for scope in _SCOPES],
)


def _orders(row: Row) -> Iterator[tuple[str, str, str]]:
    for scope in row.keys() & _SCOPES:
        yield scope, key_of(row[scope], row["state"], row["kind"], row["id"]), ""


PACKED_RUNS = PackedListing(RUNS, "true", _orders)


def runs(
    connection: Connection,
    scope: tuple[str, str],
    states: Sequence[RunState],
    kinds: Sequence[Kind],
    paging: Paging,
) -> Page[Any]:
    """The newest first, of a project or of a workflow."""
    among = {"state": set(states or get_args(RunState)), "kind": set(kinds or get_args(Kind))}
    column, value = scope
    prefixes = [prefix_of(value, *stripe) for stripe in product(among["state"], among["kind"])]

    def packed(span: Span) -> Iterator[str]:
        return (id for id, _ in merged(connection, PACKED_RUNS.map(column), prefixes, span, True))

    return merged_page(connection, RUNS, among, Where(**{column: value}), "id DESC", paging, packed)


def progress(connection: Connection, view: Row) -> Row:
    counts = counts_by_state(connection, view["id"])
    if view["unmade"] and not view["cancelled"]:
        counts["waiting"] = counts.get("waiting", 0) + view["unmade"]
    return {**view, "counts": counts}
