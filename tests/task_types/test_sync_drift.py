"""Columns that come, go or narrow, and targets in dialects that have no store of their own."""

from datetime import datetime
from decimal import Decimal

import pytest

from infra.task_types.sync import copying
from infra.task_types.sync.engines import generic
from tests.task_types.syncing import csv, ids, query, sync, table
from tests.task_types.warehouse import ran


def test_the_task_s_own_table_follows_new_columns_but_no_lost_one(here, warehouse, tmp_path):
    def task(content, **settings):
        return sync(csv(tmp_path, content), table(warehouse), **settings)

    here.outputs(task("id,name\n1,a\n"))
    warehouse.rows("alter table t add column remark text")
    assert "is no integer" in here.failure(task("id,name,n%\n2,b,x\n", types={"n%": "integer"}))
    here.outputs(task("id,name,n%\n2,b,y\n"))
    assert "no longer has the column 'n%'" in here.failure(task("id,name,other\n3,c,z\n"))
    here.outputs(task("id,name,other\n3,c,z\n", columns={"id": "id"}))

    assert warehouse.rows("select * from t order by id") == [
        ("1", "a", None, None),
        ("2", "b", None, "y"),
        ("3", None, None, None),
    ]

    warehouse.rows("drop table t")
    warehouse.rows("create table t (id integer)")
    assert "`new_columns: add`" in here.failure(task("id,name\n1,a\n"))
    here.outputs(task("id,name\n1,a\n", new_columns="add"))
    assert "`new_columns: add`" in here.failure(task("id,name,more\n2,b,c\n"))
    assert warehouse.rows("select * from t") == [(1, "a")]


@pytest.mark.parametrize("key", [[], ["id"]])
def test_a_cursor_s_old_rows_get_their_values_for_a_new_column(here, postgres, warehouse, key):
    rows = "from (values (1, 'a', 'x'), (5000, 'b', 'y'), (5001, 'c', 'z')) as v (id, name, more)"

    def load(sql):
        origin = query(postgres, sql)
        return here.outputs(
            sync(origin, table(warehouse), mode="incremental", cursor="id", key=key)
        )

    load(f"select id, name {rows} where id < 5001")
    load(f"select * {rows}")

    assert load(f"select * {rows}") == {"rows": "0"}
    assert warehouse.rows("select more from t order by id") == [("x",), ("y",), ("z",)]


@pytest.mark.parametrize(
    ("wide", "narrow", "value"),
    [
        ("bigint", "integer", "1"),
        ("numeric(12,4)", "numeric(10,2)", "1"),
        ("float8", "integer", "1"),
        ("text", "varchar(5)", "1"),
        ("text", "integer", "1"),
        ("timestamp", "date", "2027-01-04"),
    ],
)
def test_a_column_may_widen_but_not_narrow(here, postgres, warehouse_on, wide, narrow, value):
    shop = warehouse_on("sqlite")

    def task(type, name, **settings):
        return sync(
            query(postgres, f"select '{value}'::{type} as x"), table(shop, name), **settings
        )

    here.outputs(task(wide, "t"))
    assert "has narrowed from" in here.failure(task(narrow, "t"))
    assert here.outputs(task(narrow, "t", types={"x": "text"})) == {"rows": "1"}
    here.outputs(task(narrow, "u"))
    assert here.outputs(task(wide, "u")) == {"rows": "1"}


def test_a_table_of_another_s_making_loses_no_column_either(project, warehouse_on):
    shop, mart = warehouse_on("sqlite"), warehouse_on("sqlite")
    shop.rows("create table t (id bigint, name text)")
    mart.rows("create table t (id bigint, name text, never_copied text)")
    project.apply("drifting", {"t": sync(table(shop), table(mart), mode="overwrite")})

    def after(*changes):
        for change in changes:
            shop.rows(change)
        return ran(project, project.post("workflows/drifting/run", {})).message

    assert after("insert into t values (1, 'a')") is None
    assert "no longer has the column 'name'" in after("alter table t drop column name")
    assert "from text to varchar(1)" in after("alter table t add column name varchar(1)")
    assert mart.rows("select * from t") == [(1, "a", None)]
    mart.rows("alter table t drop column name")
    assert after("alter table t drop column name") is None


@pytest.fixture
def unknown(monkeypatch, warehouse_on):
    """A PostgreSQL of which the sync knows only what SQLAlchemy does."""
    monkeypatch.setattr(copying, "store_of", lambda database, writes: generic.Generic(database))
    return warehouse_on("postgresql")


def test_any_dialect_is_appended_to_and_overwritten(here, unknown, tmp_path):
    def task(rows, **settings):
        types = {"id": "integer", "5%": "decimal(20,2)", "at": "timestamp"}
        origin = csv(tmp_path, f"id,5%,at,Note\n{rows}")
        return sync(origin, table(unknown), types=types, **settings)

    here.outputs(task("1,,,\n"))
    here.outputs(task("2,,,\n"))
    assert "is no integer" in here.failure(task("x,,,\n", mode="overwrite"))
    assert "only appends and overwrites" in here.failure(task("3,,,\n", key=["id"]))
    assert ids(unknown) == [1, 2]

    here.outputs(
        task("3,123456789012345678.91,2027-01-04 10:00:00.000001,it's :x\n", mode="overwrite")
    )
    moment = datetime.fromisoformat("2027-01-04 10:00:00.000001")
    assert unknown.rows("select * from t") == [
        (3, Decimal("123456789012345678.91"), moment, "it's :x")
    ]

    unknown.rows(
        "alter table t add unique (id);"
        "create table u (id bigint references t (id) on delete cascade)"
    )
    assert "would change u" in here.failure(task("4,,,\n", mode="overwrite"))


def test_it_says_where_it_is_not_atomic(here, unknown, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(generic, "_ROLL_BACK", ())
    unknown.rows("create table t (id integer primary key)")

    assert "may have left a part" in here.failure(sync(csv(tmp_path, "id\n1\n1\n"), table(unknown)))
    assert "is not atomic" in capsys.readouterr().out
