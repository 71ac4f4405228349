"""Events in their exact bytes, a page at a time, for those who pass them on."""

from domain.subscribers.selection import Published, Selection
from projections.events import with_envelopes
from projections.selections import first_matching
from projections.tables import Connection

PAGE_EVENTS = 1000
PAGE_BYTES = 256 * 1024


def published(
    connection: Connection,
    selection: Selection,
    after: int,
    until: int,
    most_bytes: int = PAGE_BYTES,
) -> list[Published]:
    """The first of them, up to `most_bytes`; but one at least, if there is any."""
    where = first_matching(selection, PAGE_EVENTS, after, until)
    query = f"""SELECT position, subject, type, project, actor FROM operations
                WHERE {where} ORDER BY position LIMIT {PAGE_EVENTS}"""
    rows = connection.execute(query, where.values, binary=True).fetchall()
    page = with_envelopes(connection, rows, most_bytes + 1)
    if len(page) > 1 and sum(len(row["state"]) for row in page) > most_bytes:
        page.pop()
    return [Published(*row.values()) for row in page]
