from collections.abc import Collection
from datetime import datetime

from domain.erasures.erasure import Counts, Erasure, ErasureState, Found, NotErased, Selector
from projections.tables import Connection, Row
from projections.views import Listing, View


class ErasureView(View):
    id: str
    state: ErasureState
    selector: Selector
    named: tuple[str, ...]
    by: str
    reason: str
    approved_by: str | None
    requested_at: datetime
    ended_at: datetime | None
    message: str | None
    counts: Counts
    found: tuple[Found, ...]
    """The first of the events concerned, when it was requested."""
    not_erased: tuple[NotErased, ...]


ERASURES = Listing("erasures", Erasure, ErasureView, indexes=["(project, id)"])


def who_and_why(
    connection: Connection, ids: Collection[str], projects: Collection[str] | None
) -> dict[str, Row]:
    """Of those in these projects, or with None in any."""
    query = """SELECT id, project, view -> 'by' AS by, view -> 'reason' AS reason,
               view -> 'requested_at' AS at FROM erasures WHERE id = ANY(%s) ORDER BY id"""
    rows = connection.execute(query, [list(ids)])
    return {
        row["id"]: {name: row[name] for name in ("by", "reason", "at")}
        for row in rows
        if projects is None or row["project"] in projects
    }
