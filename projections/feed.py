"""Events in their exact bytes, a page at a time, for those who pass them on."""

from psycopg.rows import args_row

from domain.subscribers.selection import Published, Selection
from projections.events import envelope_at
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
    query = f"""
        SELECT position, subject, type, project, actor, state FROM (
            SELECT found.*, state, row_number() OVER so_far AS n,
                sum(octet_length(state)) OVER so_far AS bytes
            FROM (
                SELECT position, subject, type, project, actor FROM operations
                WHERE {where} ORDER BY position LIMIT {PAGE_EVENTS}
            ) found, LATERAL (SELECT {envelope_at("position")} AS state OFFSET 0) once
            WINDOW so_far AS (ORDER BY position ROWS UNBOUNDED PRECEDING)
        ) page WHERE n = 1 OR bytes <= %s ORDER BY position
    """
    with connection.cursor(binary=True, row_factory=args_row(Published)) as cursor:
        return cursor.execute(query, [*where.values, most_bytes]).fetchall()
