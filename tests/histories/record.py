"""A pytest plugin that keeps the ledgers which tests wrote, if they hold an unrecorded event type:

    uv run pytest -p tests.histories.record [the tests that produce it]

It only adds recordings. Those that exist stand for users' stored data, and stay for ever.
"""

import os
from contextlib import closing

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from api.composition import open_ledger
from domain.kernel.events import EVENT_TYPES
from tests.histories import library
from tests.support.ledger import lines

LONGEST = 5000
_FIRST_OF_EACH_TYPE = """SELECT topic, min(notification_id) FROM flowledger.events
                         WHERE notification_id <= %s GROUP BY topic"""


@pytest.fixture(scope="session", autouse=True)
def record_histories(databases):
    assert "PYTEST_XDIST_WORKER" not in os.environ, "Record in one process."
    yield
    empty = databases()
    names = _ask(empty, "SELECT datname FROM pg_database WHERE datname LIKE %s", "test%")
    firsts = {}
    for url in (make_conninfo(empty, dbname=name) for [name] in names):
        if _ask(url, "SELECT to_regclass(%s)", "flowledger.events") != [(None,)]:
            firsts[url] = dict(_ask(url, _FIRST_OF_EACH_TYPE, LONGEST))
    missing = set(EVENT_TYPES).difference(*map(library.types_in, library.recordings().values()))

    def gain(url):
        """The most new types, and of those the shortest ledger."""
        positions = [firsts[url][type] for type in missing.intersection(firsts[url])]
        return len(positions), -max(positions, default=0)

    with closing(open_ledger(empty)) as ledger:
        while firsts and gain(best := max(firsts, key=gain))[0]:
            new, size = missing.intersection(firsts[best]), -gain(best)[1]
            with psycopg.connect(best) as connection:
                envelopes = lines(connection, size)
            del firsts[best]
            if _is_whole(ledger, envelopes):
                library.save(min(new).removeprefix("flowledger."), envelopes)
                missing -= new


def _is_whole(ledger, envelopes):
    """Some tests damage their ledger on purpose."""
    try:
        return library.replay(ledger, envelopes) == len(envelopes)
    except Exception:
        return False


def _ask(url, query, value):
    with psycopg.connect(url) as connection:
        return connection.execute(query, [value]).fetchall()
