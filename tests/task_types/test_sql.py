from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from infra.databases.values import text_of
from tests.support.clock import eventually
from tests.task_types.running import failure
from tests.task_types.warehouse import Warehouse, ran

AWKWARD = "it's \\'; drop table t; -- 100% :x ${x} %s ? \"\nn=1 销售"


def test_a_script_runs_as_written_and_its_last_result_gives_the_outputs(warehouse):
    script = """
        create table t (day text, note text);  -- it's a comment; with :day and 100%
        insert into t values (:day, 'a;b :day 100% %s ?'), ('${yyyy-MM-dd}', /* ; ' */ 'other');;
        select 'not this' as note;
        select count(*) as n, max(note) as note, null as absent, 1 + 1 from t where day = :day;
        update t set note = '50%' where day <> :day
    """
    outputs = warehouse.outputs(script, params={"day": "2001-02-03"})
    assert outputs == {"n": "1", "note": "a;b :day 100% %s ?"}
    assert warehouse.rows("select note from t order by day") == [("a;b :day 100% %s ?",), ("50%",)]


def test_values_from_outside_stay_data(warehouse):
    script = """select :x as a, ${x} as b, '${x}' as c, 'it''s <${x}> 5%' as d, 5-${n} as e,
                ${zip} as f, ${part} * 2 as g limit :most"""
    outside = {"x": AWKWARD, "n": "-3", "zip": "007", "part": "1.25", "most": "1"}
    outputs = warehouse.outputs(script, outside)
    assert float(outputs.pop("g")) == 2.5
    assert outputs == dict.fromkeys("abc", AWKWARD) | {
        "d": f"it's <{AWKWARD}> 5%",
        "e": "8",
        "f": "007",
    }


def test_a_declared_negative_value_starts_no_comment(warehouse):
    script = "select 10-${n} as a, 'x-${n}' as b, '${literal:$n}' as c"
    assert warehouse.outputs(script, params={"n": "-5"}) == {"a": "15", "b": "x--5", "c": "$n"}


def test_an_error_that_mysql_reports_as_a_row_fails_the_task(warehouse_on):
    mysql = warehouse_on("mysql")
    mysql.rows("create table t (n integer)")
    assert mysql.run("optimize table t; analyze table t").state == "succeeded"
    result = mysql.run("analyze table t, absent")
    assert result.state == "failed" and "absent' doesn't exist" in result.log


def test_an_error_names_its_statement_and_undoes_the_script(warehouse):
    warehouse.rows("create table t (n integer)")
    result = warehouse.run(
        "insert into t values (1);\n\n-- next\nselect *\n  from nowhere; select 1"
    )
    assert result.state == "failed"
    first, cause = result.message.split("\n", 1)
    assert first == "Statement 2 (line 4) failed: select * from nowhere"
    assert "nowhere" in cause and "Traceback" not in result.log
    assert warehouse.rows("select * from t") == []


@pytest.mark.parametrize("results", ["select 1 as a;", "select 1 as a; select 2 as b;"])
def test_a_procedure_that_fails_after_its_results_fails_the_task(warehouse_on, results, tmp_path):
    mysql = warehouse_on("mysql")
    mysql.rows("create table t (n integer)")
    mysql.rows(f"""create procedure p(fails int) begin insert into t values (1); {results}
        if fails then signal sqlstate '45000' set message_text = 'Out of stock'; end if;
        select 3 as c; end""")
    result = mysql.run("call p(1); select 4 as d")
    assert result.message.startswith("Statement 1 (line 1) failed") and "Out of stock" in result.log
    assert mysql.rows("select * from t") == []
    sync = {
        "from": {"source": mysql.name, "query": "call p(1)"},
        "to": {"file": f"{tmp_path}/a.csv"},
    }
    assert "error 1644" in failure(mysql.api, {"type": "sync", "mode": "overwrite", **sync})
    assert mysql.outputs("call p(0)") == {"c": "3"}


SLOW = {
    "postgresql": "select pg_sleep(60)",
    "mysql": "select sleep(60)",
    "sqlite": "with recursive r(n) as (select 1 union all select n+1 from r) select max(n) from r",
    "duckdb": "select max(hash(range)) from range(100000000000)",
}
SESSIONS = {
    "postgresql": "select 1 from pg_stat_activity where query = '{}'",
    "mysql": "select 1 from information_schema.processlist where info = '{}'",
}


def test_a_kill_cancels_the_query_on_the_database(warehouse):
    api, slow = warehouse.api, SLOW[warehouse.engine]
    sessions = SESSIONS.get(warehouse.engine, "").format(slow)
    warehouse.rows("create table t (n integer)")
    run = warehouse.start(f"insert into t values (1); {slow}")
    [instance] = api.items("instances", run=run["id"])
    eventually(lambda: "Statement 2" in api.get(f"instances/{instance['id']}/log"))
    eventually(lambda: not sessions or warehouse.rows(sessions))
    api.post(f"instances/{instance['id']}/kill")
    result = ran(api, run)
    assert result.state == "killed" and "Cancelled" in result.log
    eventually(lambda: not sessions or not warehouse.rows(sessions))
    assert warehouse.rows("select * from t") == []


@pytest.mark.parametrize(
    ("engine", "script"),
    [
        (
            "postgresql",
            """create function f(a int) returns int language plpgsql as
                 $f$ declare b int; begin b := a; raise notice '%;', $$:x$$; return b; end $f$;
               create function g() returns int begin atomic select case when true then 1 end; end;
               create view v as select :x::int as x where :x is not null; vacuum;
               select (array[1, 2])[1:x] as slice, E'\\';' as e,
                 f(x) + g() as n from v where date '${day}' < now()""",
        ),
        (
            "sqlite",
            """create table t (n int); create table [a;b] (n int);
               create trigger copy after insert on t begin
                 insert into [a;b] values (case when new.n then new.n + 1 end); select 1;
               end; insert into t values (:x); select n from [a;b]""",
        ),
        (
            "mysql",
            """/*!40101 set @one = 1 */; # it's ;
               create procedure p(out r int) begin if @one then set r = 40; end if; end;
               delimiter //
               create function f() returns int deterministic begin return length('\\';'); end //
               delimiter ;
               call p(@r); select @r + f() as n""",
        ),
        (
            "duckdb",
            "create table t as select {'x':x} s from (select :x::int x); select s.x + 1 n from t",
        ),
    ],
    ids=lambda value: value if value.isalpha() else "",
)
def test_each_engines_own_syntax(warehouse_on, engine, script):
    assert warehouse_on(engine).outputs(script, {"x": "41", "day": "2001-02-03"})["n"] == "42"


def test_a_scripts_own_transactions_hold(warehouse):
    script = """create table t (n integer); begin; insert into t values (1); rollback;
                begin; insert into t values (2); commit; insert into t values (3); select oops"""
    assert warehouse.run(script).message.startswith("Statement 9 ")
    assert warehouse.rows("select n from t order by n") == [(2,), (3,)]


def test_what_a_lone_rollback_is_to_undo_is_never_committed(postgres):
    postgres.rows("create table t as select 1 as n")
    for script in ["delete from t; rollback", "begin; commit; delete from t; rollback work"]:
        assert "Put BEGIN before" in postgres.run(script).message
    assert postgres.run("delete from t; rollback", autocommit=False).state == "succeeded"
    assert postgres.outputs("rollback; select n from t") == {"n": "1"}


def test_outputs_keep_their_digits_and_zones(postgres):
    script = """set timezone = 'Asia/Shanghai';
        select 0.00000010::numeric as d, timestamptz '2027-01-02 03:04:05Z' as t, true as b,
               array[1, 2] as a, '{"k": "é"}'::jsonb as j, '\\x00ff'::bytea as h"""
    assert postgres.outputs(script) == {
        "d": "0.00000010",
        "t": "2027-01-02T11:04:05+08:00",
        "b": "true",
        "a": "[1, 2]",
        "j": '{"k": "é"}',
        "h": "00ff",
    }


def test_duckdbs_times_come_out_as_it_has_them(warehouse_on):
    script = """with t as (select interval 1 month as i, 'infinity'::date as d)
                select *, date '9999-12-31' as last, timestamp '2027-01-02 03:04:05' as t, :x as x,
                       '2027-01-02 03:04:05.123456789'::timestamp_ns as n from t -- the end"""
    assert warehouse_on("duckdb").outputs(script, {"x": "a"}) == {
        "i": "1 month",
        "d": "infinity",
        "last": "9999-12-31",
        "t": "2027-01-02T03:04:05",
        "x": "a",
        "n": "2027-01-02 03:04:05.123456789",
    }


def test_values_that_python_lacks_come_out_as_the_database_has_them(postgres):
    script = """select interval '1 mon 2 days' as i, 'infinity'::date as d, array[1.5] as a,
                       '{"n": 12345678901234567.89}'::jsonb as j"""
    assert postgres.outputs(script) == {
        "i": "1 mon 2 days",
        "d": "infinity",
        "a": "[1.5]",
        "j": '{"n": 12345678901234567.89}',
    }
    assert "Use a sync task" in postgres.run("copy (select 1) to stdout").message


def test_a_span_of_time_reads_as_on_a_clock():
    spans = [timedelta(hours=9), timedelta(hours=-1), timedelta(hours=26, microseconds=5)]
    assert [*map(text_of, spans)] == ["09:00:00", "-01:00:00", "26:00:00.000005"]


def test_only_a_debug_run_shows_rows_and_no_secret_is_in_them(warehouse_on):
    warehouse, secret = warehouse_on("sqlite"), "hunter2-" * 20
    warehouse.api.put("secrets/token", {"value": secret, "development": True})
    script = """with recursive r(n) as (select 1 union all select n + 1 from r where n < 250)
                select n, 'row ' || n || char(10) as label, :token as t, null as z from r;
                select 1 as done"""
    debugged = warehouse.run(script, verb="debug", secrets=["token"])
    assert (
        "n    label      t    z\n---  ---------  ---  ----\n1    row 1\\n    ***  NULL"
        in debugged.log
    )
    assert "The first 100 of 250 rows" in debugged.log and "hunter2" not in debugged.log
    assert (
        "holds the secret token" in warehouse.run("select :token as t", secrets=["token"]).message
    )
    assert "row 1" not in warehouse.run(script, secrets=["token"]).log


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("select * from sales_${x}", "is joined to a name"),
        ('select "${x}"', "stands in a quoted name"),
        ("do $$ begin perform '${x}'; end $$", "stands in dollar quotes"),
        ("select E'${x}'", "with a prefix"),
        ("begin; select :x", "Statement 1 (line 1) begins a transaction that nothing ends"),
        ("select repeat(:x, 70000) as a", "over the limit of 64 KiB"),
        ("set standard_conforming_strings = off; select :x, '\\\\'", "reads backslashes"),
    ],
)
def test_what_cannot_run_safely_says_why(postgres, script, cause):
    result = postgres.run(script, {"x": "1"})
    assert result.state == "failed" and cause in result.message


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("impala://me@127.0.0.1:1/db", "uv tool install '.[impala]'"),
        ("postgresql+pg8000://me@127.0.0.1:1/db", "pip install pg8000"),
        ("nosuch://127.0.0.1:1/db", "No driver for nosuch"),
        ("sqlite:///shop.db", "absolute path"),
    ],
)
def test_a_source_that_cannot_be_used_says_what_to_do(project, url, cause):
    assert cause in Warehouse(project, "", url).run("select 1").message


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_tasks_that_share_a_file_take_turns(warehouse_on, engine):
    warehouse = warehouse_on(engine)
    warehouse.rows("create table t (n integer)")
    script = "select count(*) from t; insert into t select count(*) from t"
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(warehouse.outputs, [script] * 4))
    assert warehouse.rows("select n from t order by n") == [(0,), (1,), (2,), (3,)]
