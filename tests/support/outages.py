"""Faults of one database on the tests' PostgreSQL, which leave the others on it alone."""

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

_FAKE_CLOCK = """
    CREATE TABLE public.leap AS SELECT interval '0' AS length;
    ALTER FUNCTION pg_catalog.clock_timestamp RENAME TO true_clock;
    CREATE FUNCTION pg_catalog.clock_timestamp() RETURNS timestamptz LANGUAGE sql
        AS 'SELECT true_clock() + length FROM public.leap'
"""


class DatabaseClock:
    """Make it before a server connects."""

    def __init__(self, url):
        self._url = url
        _execute(url, _FAKE_CLOCK)

    def set_off_by(self, length):
        _execute(self._url, "UPDATE public.leap SET length = %s::interval", [length])


class Replica:
    """A copy of the database as it is now, which gets none of its later commits."""

    def __init__(self, url):
        self._name = conninfo_to_dict(url)["dbname"]
        self._admin = make_conninfo(url, dbname="postgres")
        self._while_shut(f"CREATE DATABASE spare_{self._name} TEMPLATE {self._name}")

    def swap(self):
        """It takes the primary's address, and becomes the primary. A second call undoes that."""
        name = self._name
        self._while_shut(
            f"""ALTER DATABASE {name} RENAME TO old_{name};
                ALTER DATABASE spare_{name} RENAME TO {name};
                ALTER DATABASE old_{name} RENAME TO spare_{name}"""
        )

    def _while_shut(self, statement):
        _execute(self._admin, f"ALTER DATABASE {self._name} ALLOW_CONNECTIONS false")
        ending = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"
        _execute(self._admin, ending, [self._name])
        _execute(self._admin, statement)
        _execute(self._admin, f"ALTER DATABASE {self._name} ALLOW_CONNECTIONS true")


def failed_checks(api):
    answer = api.http.get("/readyz")
    failed = {name for name, passed in answer.json()["checks"].items() if not passed}
    assert answer.status_code == (503 if failed else 200)
    return failed


def _execute(url, statement, values=None):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement, values)
