"""What submit refuses, and which tables a task selects."""

import pytest

from domain.task_types.base import Context
from domain.task_types.replicate import Followed, Replicate

ENGINES = {"pg": "postgresql", "file": "sqlite", "events": "kafka", "lake": "trino"}
CONTEXT = Context("", ENGINES, {}, ())


def task(origin, to, **settings):
    return Replicate.model_validate({"from": origin, "to": to, **settings})


@pytest.mark.parametrize(
    ("origin", "to", "settings", "message"),
    [
        ({"source": "file", "table": "t"}, {"source": "pg"}, {}, "sqlite has no log"),
        ({"source": "pg", "topic": "t"}, {"source": "file"}, {}, "A Kafka source has a `topic`"),
        ({"source": "pg", "table": "t"}, {"source": "lake"}, {}, "cannot in trino"),
        ({"source": "pg", "table": "t"}, {"source": "file", "schema": "raw"}, {}, "no schemas"),
        ({"source": "pg", "tables": "*"}, {"source": "file", "table": "t"}, {}, "their own name"),
        ({"source": "pg", "tables": ["a.t", "b.t"]}, {"source": "file"}, {}, "their own name"),
        ({"source": "pg", "table": "t"}, {"source": "pg"}, {}, "the tables that it reads"),
        ({"source": "pg", "table": "t"}, {"source": "file"}, {"key": "id"}, "own primary key"),
        ({"source": "pg", "table": "t_${bizdate}"}, {"source": "file"}, {}, "Nothing fills"),
        ({"source": "events", "topic": "t"}, {"source": "pg"}, {"deletes": "mark"}, "a `key`"),
    ],
)
def test_what_cannot_work_is_refused(origin, to, settings, message):
    [problem] = task(origin, to, **settings).problems(CONTEXT)
    assert message in problem.message


def test_a_bare_name_is_in_the_default_schema_and_a_bare_pattern_in_any():
    origin = Followed(source="pg", tables=["users", "order*", "audit.*"], exclude="*_old")
    assert origin.entry_for("public", "users", True) == "users"
    assert origin.entry_for("other", "users", False) is None
    assert origin.entry_for("other", "orders", False) == "order*"
    assert origin.entry_for("audit", "log", False) == "audit.*"
    assert origin.entry_for("audit", "log_old", False) is None


def test_lineage_has_the_named_tables_and_says_what_it_cannot_know():
    origin = {"source": "pg", "tables": ["sales.orders", "x*"]}
    found = task(origin, {"source": "pg", "schema": "raw"}).tables(CONTEXT)
    assert (found.reads, found.writes) == ({("pg", "sales.orders")}, {("pg", "raw.orders")})
    assert found.unread == ("Only the source knows which tables match x*.",)
