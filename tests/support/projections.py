import psycopg
from psycopg.rows import dict_row

from infra.ledger.schema import VIEWS_SCHEMA
from projections.paging import Where
from projections.tables import PROJECTIONS


def projected_rows(database_url):
    """Every row of every projection, for comparing the live ones with a rebuild.

    How many rows are packed depends on timing, so it sees all that can be as packed.
    """
    found, query = {}, "SELECT to_jsonb(t) FROM {} t ORDER BY {}"
    with psycopg.connect(database_url, row_factory=dict_row) as connection:
        connection.execute(f"SET search_path = {VIEWS_SCHEMA}; SET TimeZone = UTC")
        for table in PROJECTIONS:
            if packed := table.packed:
                packed.lock(connection)
                packed.pack(connection, Where(), limit=10**9)
                maps = connection.execute(f"SELECT DISTINCT map FROM {packed.name} ORDER BY 1")
                found[packed.name] = [
                    entry for row in maps for entry in packed.map(row["map"]).scan(connection)
                ]
            rows = connection.execute(query.format(table.name, ", ".join(table.key)))
            found[table.name] = [tuple(row.values()) for row in rows]
        connection.rollback()
    return found
