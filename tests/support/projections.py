import psycopg

from infra.ledger.schema import VIEWS_SCHEMA
from projections.tables import PROJECTIONS


def projected_rows(database_url):
    """Every row of every projection, for comparing the live ones with a rebuild."""
    query = "SELECT to_jsonb(t) FROM {}.{} t ORDER BY {}"
    with psycopg.connect(database_url) as connection:
        return {
            table.name: connection.execute(
                query.format(VIEWS_SCHEMA, table.name, ", ".join(table.key))
            ).fetchall()
            for table in PROJECTIONS
        }
