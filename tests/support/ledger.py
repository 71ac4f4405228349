"""The ledger's bytes, which SQL cannot read."""

from contextlib import contextmanager
from datetime import timedelta

from psycopg.rows import dict_row

from infra.ledger.archiving import archive
from projections.compression import compress, compress_each
from projections.event_streams import LATEST
from projections.events import lines_between, unpacked


def lines(connection, last=LATEST):
    with _as_the_server(connection):
        return [line.envelope for line in lines_between(connection, 0, last)]


def lines_of(world):
    with world.ledger.datastore.get_connection() as connection:
        return lines(connection)


def archive_all(world):
    """All but the newest event."""
    return list(archive(world.ledger, world.ledger.head(), world.clock(), timedelta(0)))[-1]


def tamper(connection, position, change):
    """As a superuser would, whether the event is recent or packed."""
    with _as_the_server(connection):
        connection.execute("SET LOCAL session_replication_role = replica")  # no trigger fires
        query = "SELECT * FROM event_frames WHERE %s BETWEEN first AND last"
        [frame] = connection.execute(query, [position])
        [(first, found)] = unpacked([frame])
        found[position - first] = change(found[position - first])
        statement = "UPDATE events SET state = %s WHERE notification_id = %s"
        connection.execute(statement, [compress_each(found)[0], position])
        statement = "UPDATE event_packs SET content = %s WHERE last = %s"
        connection.execute(statement, [compress(b"\n".join(found)), frame["last"]])
        connection.execute("SET LOCAL session_replication_role = DEFAULT")


@contextmanager
def _as_the_server(connection):
    own, connection.row_factory = connection.row_factory, dict_row
    try:
        with connection.transaction():
            connection.execute("SET LOCAL search_path = flowledger_views, flowledger")
            yield
    finally:
        connection.row_factory = own
