import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from tests.support.clock import eventually
from tests.task_types.running import failure, kill, outputs, start, submit
from tests.task_types.syncing import csv, file, query, sync, table

TYPES = {
    "id": "integer",
    "amount": "decimal(24,2)",
    "day": "date",
    "at": "timestamptz",
    "paid": "boolean",
    "ratio": "float",
    "raw": "binary",
}
ORDERS = (
    'id,zip,amount,day,at,paid,ratio,raw,"note: 5% `a"" :b"\n'
    '1,00501,12345678901234567890.10,2013-01-31,2013-01-31T23:30:00.5-05:00,true,0.1,\\x00ff,"a,\n""销"\n'
    '2,,,,,,,,""\n'
)


def test_values_survive_a_round_trip_through_each_engine(project, warehouse, tmp_path):
    load = sync(csv(tmp_path, ORDERS), table(warehouse), types=TYPES)
    assert outputs(project, load) == {"rows": "2"}
    outputs(project, sync(table(warehouse), table(warehouse, "Copy")))
    out = tmp_path / "new/out.parquet"
    # SQLite alone forgets types.
    types = TYPES if warehouse.engine == "sqlite" else {"paid": "boolean"}
    outputs(project, sync(table(warehouse, "Copy"), file(out), types=types))

    first, second = pq.read_table(out).to_pylist()
    assert list(first.values()) == [
        *(1, "00501", Decimal("12345678901234567890.10"), date(2013, 1, 31)),
        *(datetime(2013, 2, 1, 4, 30, 0, 500_000, UTC), True, 0.1, b"\0\xff", 'a,\n"销'),
    ]
    assert list(second.values()) == [2, *[None] * 7, ""]


def test_append_overwrite_and_incremental(here, warehouse, tmp_path):
    def load(rows, **settings):
        origin = csv(tmp_path, f"n,Label\n{rows}")
        mapping = {"id": "n", "name": "label"}
        task = sync(origin, table(warehouse), columns=mapping, types={"id": "int"}, **settings)
        return here.outputs(task)["rows"], warehouse.rows("select * from t order by id")

    load("1,a\n")
    assert load("2,b\n") == ("1", [(1, "a"), (2, "b")])
    assert load("9,c\n", mode="overwrite") == ("1", [(9, "c")])
    newer = {"mode": "incremental", "cursor": "id"}
    assert load("8,b\n9,c\n10,d\n", **newer) == ("2", [(8, "b"), (9, "c"), (10, "d")])
    changed = load("9,c\n10,e\n11,f\n", key="id", **newer)
    assert changed == ("2", [(8, "b"), (9, "c"), (10, "e"), (11, "f")])


def test_several_tables_are_loaded_by_a_time_cursor_all_or_none(here, warehouse, warehouse_on):
    crm = warehouse_on("postgresql")
    for name in "ab":
        crm.rows(f"create table {name} as select 1 id, timestamptz '2013-01-01 12:00+05' at")
    origin = {"source": crm.name, "tables": ["a", "public.b"]}
    task = sync(origin, {"source": warehouse.name}, mode="incremental", cursor="at")
    crm.rows("insert into b values (2, null)")
    assert "A row has no at" in here.failure(task)
    with pytest.raises(Exception, match=r"exist|no such table"):
        warehouse.rows("select * from a")

    crm.rows("update b set at = '2013-01-01 08:00Z' where id = 2")
    assert here.outputs(task) == {"rows": "3"}
    crm.rows("insert into a values (3, '2013-01-01 03:00-05'), (4, '2013-01-01 05:59Z')")
    assert here.outputs(task) == {"rows": "1"}
    assert warehouse.rows("select id from a order by id") == [(1,), (3,)]
    back = sync(table(warehouse, "a"), table(crm, "b"), mode="incremental", cursor="at")
    assert here.outputs(back) == {"rows": "1"}


def test_a_failure_late_in_the_rows_leaves_the_table_as_it_was(here, warehouse, tmp_path):
    warehouse.rows("create table t (id integer primary key, pad text)")
    warehouse.rows("insert into t values (-1, 'old')")
    rows = "id,pad\n" + "".join(f"{n},{'x' * 3000}\n" for n in range(500))
    bad_value = sync(csv(tmp_path, rows + "many,x\n"), table(warehouse), mode="overwrite")
    assert "Row 501, column id: the value is no integer" in here.failure(bad_value)
    repeated = sync(csv(tmp_path, rows + "7,x\n"), table(warehouse), mode="overwrite")
    assert "The sync to t failed" in here.failure(repeated)
    assert "empty or repeated" in here.failure(repeated | {"mode": "append", "key": "id"})
    assert warehouse.rows("select * from t") == [(-1, "old")]


@pytest.mark.parametrize("into", ["table", "file"])
def test_a_killed_sync_leaves_its_target_as_it_was(project, warehouse_on, tmp_path, into):
    crm, target = warehouse_on("postgresql"), tmp_path / "out.csv"
    crm.rows("create table t as select 'old' as pad")
    target.write_text("old")
    endless = "select repeat('x', 100000) || pg_sleep((n / 100) * 60)::text as pad "
    endless += "from generate_series(1, 100) n"
    to = table(crm) if into == "table" else file(target)
    started = start(project, sync(query(crm, endless), to, mode="overwrite"))
    sleeping = "select 1 from pg_stat_activity where wait_event = 'PgSleep' "
    sleeping += "and datname = current_database()"
    eventually(lambda: crm.rows(sleeping))

    kill(project, started)

    eventually(lambda: not crm.rows(sleeping))
    assert crm.rows("select * from t") == [("old",)]
    assert ([*tmp_path.iterdir()], target.read_text()) == ([target], "old")


def test_a_query_takes_outside_values_as_data(project, warehouse, tmp_path):
    sql = "select :who as who, '5%; :x' as note, ${n} + 1 as n; -- done"
    out = tmp_path / "out.jsonl"
    outputs(project, sync(query(warehouse, sql), file(out)), {"who": "'; drop --", "n": "2"})
    assert json.loads(out.read_text()) == {"who": "'; drop --", "note": "5%; :x", "n": 3}


def test_any_type_of_postgres_reaches_a_table_that_has_it(project, warehouse_on):
    crm = warehouse_on("postgresql")
    values = "array[1,2] a, '{\"k\": 1.10}'::jsonb j, interval '1 mon' i, gen_random_uuid() u"
    crm.rows(f"create table a as select {values}, 'NaN'::numeric n, 1e-30 tiny, e'\\\\.' dot")
    crm.rows("create table b (like a)")
    outputs(project, sync(table(crm, "a"), table(crm, "b")))
    assert crm.rows("select t::text from a t") == crm.rows("select t::text from b t")


def test_a_plain_file_is_copied_and_an_outside_value_stays_in_its_folder(project, tmp_path):
    (tmp_path / "a.bin").write_bytes(b"\0\xff\r\n")
    task = sync(file(tmp_path / "a.bin", format="plain"), file(tmp_path / "in/${name}"))
    assert outputs(project, task, {"name": "b.bin"}) == {"bytes": "4"}
    assert (tmp_path / "in/b.bin").read_bytes() == b"\0\xff\r\n"
    assert "another folder" in failure(project, task, {"name": "../c.bin"})
    assert "absolute path" in failure(project, task | {"to": file("here.bin")})
    assert "No such file" in failure(project, sync(file("/none.csv"), file(tmp_path / "x.csv")))


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        (sync({"file": "a.txt"}, {"file": "/b.csv"}), "Give `format`"),
        (sync({"file": "a.csv"}, {"source": "nowhere", "table": "t"}), "no source 'nowhere'"),
        (sync({"file": "${dya}.csv"}, {"file": "/b.csv"}, params={"day": "1"}), "mean 'day'"),
        (sync({"file": "a.csv"}, {"file": "/b.csv"}, mode="incremental"), "needs a cursor"),
        (sync({"file": "a.csv"}, {"file": "/b.csv"}, types={"a": "money"}), "The types are"),
        (sync({"source": "s", "table": "t", "query": "q"}, {"file": "/b.csv"}), "Give one of"),
        (sync({"file": "s3://in/*.csv"}, {"file": "/b.csv"}), "needs `source`"),
        (sync({"file": "a.csv", "sheet": "x"}, {"file": "/b.csv"}), "Only a workbook"),
        (sync({"file": "a.csv"}, {"file": "/b.xlsx"}, mode="append"), "written whole"),
    ],
)
def test_submit_refuses_what_cannot_work(project, task, cause):
    assert cause in submit(project, task, expect=422)
