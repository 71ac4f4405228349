"""Every row arrives once."""

from random import Random

import pyarrow.parquet as pq
import pytest
from sqlalchemy import NullPool, create_engine

from infra.databases.connecting import parsed
from tests.support.clock import eventually
from tests.task_types.running import failure, kill, log_so_far, outputs, run, start, submit
from tests.task_types.syncing import csv, file, ids, query, sync, table
from tests.task_types.warehouse import Warehouse, execute, ran

INCREMENTAL = {"mode": "incremental", "cursor": "t"}
TYPES = {"id": "integer", "t": "timestamp"}


def run_at(api, workflow, at, **params):
    return api.post(f"workflows/{workflow}/run", {"at": at, "params": params})


def rerun(api, started):
    [instance] = api.items("instances", run=started["id"])
    api.post(f"instances/{instance['id']}/rerun")
    return ran(api, started)


def test_an_append_is_not_repeated_in_its_period(project, warehouse_on, tmp_path):
    shop = warehouse_on("sqlite")
    csv(tmp_path, "id\n1\n", "eu.csv"), csv(tmp_path, "id\n2\n", "us.csv")
    task = sync(file(tmp_path / "${region}.csv"), table(shop), params={"region": "eu"})
    workflow = submit(project, task, schedule="0 2 1 1 *")
    first = run_at(project, workflow, "2020-01-01 09:00")
    assert ran(project, first).outputs == {"rows": "1"}

    for _ in range(2):  # a refusal does not make it forget
        refusal = rerun(project, first).message
        assert all(word in refusal for word in ("Attempt 1 of", "`key`", "`partition`"))
    backfill = {"workflow": workflow, "from": "2020-01-01", "to": "2020-01-01"}
    assert "twice" in ran(project, project.post("backfills", backfill)).message
    assert ran(project, run_at(project, workflow, "2020-01-01", region="us")).state == "succeeded"
    assert ran(project, run_at(project, workflow, "2020-01-02")).state == "succeeded"
    assert ids(shop) == ["1", "1", "2"]

    shop.rows("delete from t")
    assert rerun(project, first).outputs == {"rows": "1"}


def test_an_append_goes_on_after_a_rollback_but_not_after_a_commit(project, warehouse_on, tmp_path):
    shop = warehouse_on("postgresql")
    shop.rows(
        "create table t (id int unique deferrable initially deferred); insert into t select 0"
    )
    too_few = {"rule": "row_count", "table": "t", "min": 9, "blocking": True}
    started = start(project, sync(csv(tmp_path, "id\n0\n"), table(shop), quality=[too_few]))
    assert "unique" in ran(project, started).message
    csv(tmp_path, "id\n1\n")
    assert rerun(project, started).outputs == {"rows": "1"}
    assert "twice" in rerun(project, started).message


@pytest.mark.parametrize(("when", "is_refused"), [("immediate", False), ("deferred", True)])
def test_an_append_that_was_killed_in_its_commit_may_have_committed(
    project, warehouse_on, tmp_path, when, is_refused
):
    shop = warehouse_on("postgresql")
    shop.rows(f"""
        create table t as select 0 id;
        create function slow() returns trigger language plpgsql
            as 'begin perform pg_sleep(60); return new; end';
        create constraint trigger slow after insert on t initially {when}
            for each row execute function slow()""")
    started = start(project, sync(csv(tmp_path, "id\n1\n"), table(shop)))
    sleeping = "select 1 from pg_stat_activity where wait_event = 'PgSleep' "
    eventually(lambda: shop.rows(sleeping + "and datname = current_database()"))
    kill(project, started)
    shop.rows("drop trigger slow on t")
    assert ("may have" in (rerun(project, started).message or "")) == is_refused


def test_each_key_of_a_fan_out_appends_to_a_file_once(project, tmp_path):
    csv(tmp_path, "id\n1\n", "a.csv"), csv(tmp_path, "id\n2\n", "b.csv")
    task = sync(file(tmp_path / "${k}.csv"), file(tmp_path / "all.csv"), mode="append")
    workflow = submit(project, task | {"for_each": {"as": "k", "keys": ["a", "b"]}})
    runs = (run_at(project, workflow, "2020-01-01")["id"] for _ in range(2))
    assert [project.finished(id)["state"] for id in runs] == ["succeeded", "failed"]
    assert sorted((tmp_path / "all.csv").read_text().split()) == ['"1"', '"2"', '"id"']


def test_a_partition_replaces_its_slice_alone(project, warehouse, tmp_path):
    def task(rows):
        origin, part = csv(tmp_path, f"id,day,shop\n{rows}"), {"day": "${day}", "shop": "${shop}"}
        return sync(origin, table(warehouse), partition=part, types={"id": "int", "day": "date"})

    odd = {"day": "20130102", "shop": "o'k\\ :day %s"}
    outputs(project, task("1,2013-01-02,O'K\\ :day %s\n"), odd | {"shop": "O'K\\ :day %s"})
    for id in (2, 3):
        assert outputs(project, task(f"{id},2013-01-02,{odd['shop']}\n"), odd) == {"rows": "1"}
    stray = task(f"4,2013-01-02,{odd['shop']}\n5,,{odd['shop']}\n")
    assert "Row 2 lies outside the partition, by its day" in failure(project, stray, odd)
    assert ids(warehouse) == [1, 3]


def test_a_partition_is_found_however_its_values_are_spelled(here, warehouse, tmp_path):
    types = {"id": "int", "paid": "boolean", "t": "timestamptz", "fee": "decimal(9,2)"}
    for id, paid, t in [(1, True, "2013-01-01 05:00Z"), (2, "1", "2013-01-01T06:00+01:00")]:
        origin = csv(tmp_path, f"id,paid,t,fee\n{id},yes,2013-01-01T10:00+05:00,1.50\n")
        part = {"paid": paid, "t": t, "fee": "1.5"}
        here.outputs(sync(origin, table(warehouse), types=types, partition=part))
    assert ids(warehouse) == [2]


def test_files_of_any_day_are_loaded_once_with_no_key(here, warehouse, tmp_path):
    def load(*rows):
        origin = csv(tmp_path, "\n".join(["id,t,note", *rows]))
        return here.outputs(sync(origin, table(warehouse), types=TYPES, **INCREMENTAL))["rows"]

    long = "x" * 2000
    assert load(f"1,2013-01-05 10:00,{long}a") == "1"
    assert load(f"1,2013-01-05 10:00,{long}A", "2,2013-01-01 10:00,") == "2"
    twins = ["2,2013-01-01T10:00:00,"] * 2
    assert load(*twins, '2,2013-01-01 10:00,""') == "2"
    assert ids(warehouse) == [1, 1, 2, 2, 2]


def test_an_earlier_file_adds_its_keys_and_undoes_no_later_change(here, warehouse, tmp_path):
    def load(*rows):
        origin, types = csv(tmp_path, "\n".join(["id,t,v", *rows])), TYPES | {"t": "timestamptz"}
        task = sync(origin, table(warehouse), types=types, key="id", **INCREMENTAL)
        return here.outputs(task)["rows"]

    assert load("1,2013-01-05 08:00Z,new", "1,2013-01-05 09:00+05:00,old") == "1"
    assert load("1,2013-01-01 08:00Z,older", "2,2013-01-01 08:00Z,b") == "1"
    assert warehouse.rows("select id, v from t order by id") == [(1, "new"), (2, "b")]


@pytest.mark.parametrize("key", [[], ["id"]])
def test_ties_late_rows_and_rows_behind_a_wrong_date_arrive_once(
    here, warehouse, warehouse_on, key
):
    crm = warehouse_on("mysql" if warehouse.engine == "mysql" else "sqlite")
    crm.rows("create table t (id integer, t datetime(6))")
    crm.rows("insert into t values (1, '2013-01-05 10:00:00.6'), (2, '2999-01-01 00:00:00')")
    task = sync(table(crm), table(warehouse), types=TYPES, key=key, **INCREMENTAL)
    here.outputs(task)
    crm.rows("insert into t values (3, '2013-01-05 10:00:00.6'), (4, '2013-01-05 09:01:00')")
    crm.rows("insert into t values (5, '2013-01-04 12:00:00')")
    assert here.outputs(task) == {"rows": "2"}
    assert here.outputs(task | {"lookback": "1d"}) == {"rows": "1"}
    assert ids(warehouse) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("key", [[], ["id"]])
def test_rows_in_any_order_within_the_lookback_arrive_once(here, warehouse_on, key):
    random, crm, shop = Random(17), warehouse_on("sqlite"), warehouse_on("postgresql")
    crm.rows("create table t (id integer, t integer)")
    task = sync(table(crm), table(shop), key=key, lookback=2, **INCREMENTAL)
    for step in range(5):
        for n in range(4):
            id = 4 * step + n if key else random.randrange(2)  # with no key, rows repeat
            crm.rows(f"insert into t values ({id}, {step + random.randrange(3)})")
        assert here.outputs(task) == {"rows": "4"}
    assert sorted(shop.rows("select * from t")) == sorted(crm.rows("select * from t"))


def test_increments_come_from_another_catalogue_of_trino(project, warehouse_on):
    trino, shop = warehouse_on("trino"), warehouse_on("sqlite")
    name = f"memory.{trino.url.rpartition('/')[2]}.t"
    trino.rows("create table t as select 5000 id, 5000 t")
    elsewhere = Warehouse(project, "trino", trino.url.rsplit("/", 2)[0] + "/hive")
    task = sync(table(elsewhere, name), table(shop), **INCREMENTAL)
    outputs(project, task)
    trino.rows("insert into t values (5001, 5000), (5002, 5002)")
    assert outputs(project, task) == {"rows": "2"}
    assert ids(shop) == [5000, 5001, 5002]


def test_a_query_for_an_earlier_day_is_loaded(project, warehouse_on):
    crm = warehouse_on("postgresql")
    crm.rows("create table a as select n id, date '2013-01-01' + n t from generate_series(0, 9) n")
    task = sync(query(crm, "select * from a where t = :day"), table(crm), **INCREMENTAL)
    for day, rows in [("2013-01-09", "1"), ("2013-01-02", "1"), ("2013-01-02", "0")]:
        assert outputs(project, task, {"day": day}) == {"rows": rows}


def test_an_earlier_snapshot_is_loaded_though_it_has_the_latest_key(here, warehouse):
    warehouse.rows("create table a (day int, id int, t int)")
    warehouse.rows("insert into a values (2, 1, 5001), (1, 1, 5000), (1, 7, 0)")
    for day in (2, 1):
        origin = query(warehouse, f"select id, t from a where day = {day}")
        here.outputs(sync(origin, table(warehouse), key="id", **INCREMENTAL))
    assert warehouse.rows("select * from t order by id") == [(1, 5001), (7, 0)]


def test_a_row_that_was_edited_in_place_is_not_added_again(here, warehouse_on):
    crm = warehouse_on("postgresql")
    crm.rows("create table a as select 1 id, date '2013-01-01' t, 'open' state")
    by_day = sync(table(crm, "a"), table(crm), **INCREMENTAL)
    by_id = sync(table(crm, "a"), table(crm, "u"), mode="incremental", cursor="id")
    here.outputs(by_day), here.outputs(by_id)
    crm.rows("update a set state = 'paid'; insert into a select 2, t, 'open' from a")
    assert here.outputs(by_id) == {"rows": "1"}
    assert "Give `key`" in here.failure(by_day)
    crm.rows("alter table a add primary key (id)")
    assert here.outputs(by_day) == {"rows": "1"}
    assert ids(crm) == ids(crm, "u") == [1, 2]


def test_an_open_transaction_of_postgres_is_waited_for(project, warehouse_on):
    crm = warehouse_on("postgresql")
    crm.rows("create table a (id int, t date); create view v as table a")
    task = sync(table(crm, "v"), table(crm), key="id", **INCREMENTAL)
    engine = create_engine(parsed(crm.url), poolclass=NullPool)
    with engine.connect() as early, engine.connect() as later:
        early.exec_driver_sql("insert into a values (1, '2013-01-01')")
        crm.rows("insert into a values (2, '2013-02-01')")
        started = start(project, task)
        eventually(lambda: "Waiting for open transactions" in log_so_far(project, started))
        later.exec_driver_sql("insert into a values (3, '2013-03-01')")
        crm.rows("insert into a values (4, '2013-04-01')")
        early.commit()
        assert ran(project, started).outputs == {"rows": "2"}
        later.commit()
    outputs(project, task)
    assert ids(crm) == [1, 2, 3, 4]


@pytest.mark.parametrize("key", [[], ["id"]])
def test_a_cursor_that_its_column_would_cut_is_not_added_again(
    project, warehouse_on, tmp_path, key
):
    shop = warehouse_on("mysql")
    shop.rows("create table t (id int, t datetime)")
    task = sync(
        csv(tmp_path, "id,t\n1,2013-01-01 10:00:00.6\n"), table(shop), key=key, **INCREMENTAL
    )
    states = {run(project, task).state for _ in range(2)}
    assert (states, ids(shop)) in [({"succeeded"}, [1]), ({"failed"}, [])]


def test_mysql_keeps_its_own_time_zone_and_instants_stay_exact(project, new_url, tmp_path):
    zone = "Test/Falling"  # at +08:00, and at +07:00 from 2013-01-01 18:00 in UTC
    url = new_url("mysql")
    for row in (
        "time_zone values (9, 'N')",
        f"time_zone_name values ('{zone}', 9)",
        "time_zone_transition_type values (9, 0, 28800, 1, 'A'), (9, 1, 25200, 0, 'B')",
        "time_zone_transition values (9, 0, 0), (9, 1357063200, 1)",
    ):
        execute(url, f"insert into mysql.{row}")
    shop = Warehouse(project, "mysql", f"{url}&init_command=SET+time_zone='{zone}'")
    shop.rows("create table t (id int, t timestamp(1) null, loaded datetime default now())")
    twice = ["2013-01-01T17:30:00.500000+00:00", "2013-01-01T18:30:00.500000+00:00"]
    origin = csv(tmp_path, "id,t\n1,{}\n2,{}\n3,2013-01-02 20:00Z\n4,\n".format(*twice))
    for settings in ({"mode": "overwrite"}, {"key": "id"}):
        outputs(project, sync(origin, table(shop), **settings))
    assert shop.rows("select count(*) from t where loaded > now() - interval 1 hour") == [(4,)]

    sql = "select t from t where date(t) = '2013-01-02' or t is null order by id desc"
    outputs(project, sync(query(shop, sql), file(tmp_path / "out.parquet")))
    none, *found = pq.read_table(tmp_path / "out.parquet")["t"].to_pylist()
    assert (none, [each.isoformat() for each in found]) == (None, twice[::-1])


def test_an_identity_column_is_copied_with_a_key(here, warehouse_on, tmp_path):
    shop = warehouse_on("postgresql")
    shop.rows("create table t (id int generated always as identity, code text, v text)")

    def task(rows, key):
        return sync(csv(tmp_path, f"id,code,v\n{rows}"), table(shop), key=key)

    here.outputs(task("7,a,old\n", "id"))
    here.outputs(task("7,a,new\n9,b,new\n", "code"))
    assert "generates it always" in here.failure(task("8,a,newer\n", "code"))
    assert shop.rows("select * from t order by id") == [(7, "a", "new"), (9, "b", "new")]


def test_a_target_may_not_drop_a_row_as_the_same_as_another(here, warehouse_on, tmp_path):
    lite, origin = warehouse_on("sqlite"), csv(tmp_path, "id,v\nAB,1\n")
    lite.rows("create table t (id text collate nocase unique on conflict replace, v)")
    lite.rows("insert into t values ('ab', 0)")
    assert "constraint failed" in here.failure(sync(origin, table(lite)))
    assert "differs in case" in here.failure(sync(origin, table(lite), key="id"))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"partition": {"day": "1"}}, "part of a table"),
        ({"partition": {"day": "${dya}"}}, "no parameter"),
        ({"lookback": "1h"}, "Only a cursor"),
        ({"lookback": "soon"}, "not a duration"),
    ],
)
def test_submit_refuses_what_cannot_work(project, settings, cause):
    assert cause in submit(project, sync(file("a.csv"), file("/b.csv"), **settings), expect=422)
