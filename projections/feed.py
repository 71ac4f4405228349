"""Events in their exact bytes, a page at a time, for those who pass them on."""

from psycopg.rows import args_row

from domain.subscribers.selection import Published, Selection
from projections.paging import Where
from projections.tables import Connection

PAGE_EVENTS = 1000
PAGE_BYTES = 256 * 1024


def matching(selection: Selection) -> Where:
    where = Where(actor=selection.actor)
    for column, values in (("project", selection.projects), ("type", selection.types)):
        if values is not None and len(values) == 1:  # only so does the index give the order too
            where.add(f"{column} = %s", *values)
        elif values is not None:
            where.add(f"{column} = ANY(%s)", list(values))
    return where


def published(
    connection: Connection,
    selection: Selection,
    after: int,
    until: int,
    most_bytes: int = PAGE_BYTES,
) -> list[Published]:
    """The first of them, up to `most_bytes`; but one at least, if there is any."""
    where = matching(selection).add("position > %s AND position <= %s", after, until)
    query = f"""
        SELECT position, subject, type, project, actor, state FROM (
            SELECT found.*, state, row_number() OVER so_far AS n,
                sum(octet_length(state)) OVER so_far AS bytes
            FROM (
                SELECT position, subject, type, project, actor FROM operations
                WHERE {where} ORDER BY position LIMIT {PAGE_EVENTS}
            ) found, LATERAL (SELECT state FROM events WHERE notification_id = position LIMIT 1) e
            WINDOW so_far AS (ORDER BY position ROWS UNBOUNDED PRECEDING)
        ) page WHERE n = 1 OR bytes <= %s ORDER BY position
    """
    with connection.cursor(binary=True, row_factory=args_row(Published)) as cursor:
        return cursor.execute(query, [*where.values, most_bytes]).fetchall()
