"""SQL tasks on a real Trino, and on Spark's Thrift server."""

from decimal import Decimal

import pytest

from tests.support.clock import eventually
from tests.task_types.running import kill, log_so_far
from tests.task_types.syncing import csv, sync, table
from tests.task_types.test_sql import AWKWARD
from tests.task_types.warehouse import Warehouse, execute


@pytest.fixture(scope="module")
def on_trino(warehouse_on):
    return warehouse_on("trino")


@pytest.fixture(scope="module")
def on_spark(warehouse_on):
    return warehouse_on("spark")


@pytest.fixture(params=["trino", "spark"])
def engine(request):
    return request.getfixturevalue(f"on_{request.param}")


def test_values_stay_data_and_numbers_keep_their_signs_and_digits(engine):
    script = """select :x as a, '<${x}>' as b, 10-${n} as c, ${d} + 0 as d, ${tiny} as e,
                5 % 2 as f, ${long} + 1 as g,
                date '${day}' + interval '${n}' day as h limit :most"""
    text = AWKWARD + "\r\t\\_ \\u0041 ${env:HOME} $${x} 😀"
    outside = {"x": text, "n": "-5", "d": "12345678901234567.89", "tiny": "0.00000001"}
    outside |= {"long": "1234567890123456789012", "day": "2027-01-06", "most": "1"}
    assert engine.outputs(script, outside) == {
        "a": text,
        "b": f"<{text}>",
        "c": "15",
        "d": "12345678901234567.89",
        "e": "0.00000001",
        "f": "1",
        "g": "1234567890123456789013",
        "h": "2027-01-01",
    }


def test_a_view_keeps_its_value_and_later_statements_keep_the_outputs(engine):
    own = {
        "trino": "set session query_max_run_time = '1h'",
        "spark": "set a.b = 1; from (select 7 as n) insert into sales select null, n",
    }[engine.engine]
    script = f"""create table sales as select date '2027-01-02' as day, 5 as n;
                 create view today as select n from sales where day = :day;
                 select count(*) as result from today;
                 insert into sales values (date '2027-01-03', 6); create table other (n int);
                 drop table other; {own}"""
    assert engine.outputs(script, {"day": "2027-01-02"}) == {"result": "1"}
    assert engine.rows("select n from today") == [(5,)]


def test_an_error_keeps_the_rows_values_in_the_log(engine):
    result = engine.run("select cast(concat('ann', '@example.org') || chr(120) as integer) as n")
    assert result.state == "failed" and "cast" in result.message.split("\n")[1].lower()
    assert "ann@example.orgx" in result.log and "ann@" not in result.message


def test_on_trino_text_takes_the_type_of_its_place(on_trino):
    script = """
        create table typed (day date, dt varchar, n smallint, price decimal(9, 2), at timestamp(6),
                            paid boolean);
        insert into typed values (:day, :day, :n, :price, :at, :paid);
        insert into typed select :compact, :compact, :n, :price, :at, :paid;
        select count(*) as n, :price as text, max(at) as at,
               date_trunc('month', :day) as month, date_diff('day', :day, :compact) as apart,
               :day - interval :n day as later, count_if(price = :near) as near
        from typed
        where day between :day and :compact and dt in (:day, 'x') and n = :n and price = :price
          and at = :at and at = timestamp '${at}' and at < :utc and paid = :paid"""
    outside = {"day": "2027-01-02", "compact": "20270105", "n": "-3", "price": "1.50"}
    outside |= {"at": "2027-01-02T03:04:05.123456", "utc": "2027-02-01T00:00:00Z"}
    assert on_trino.outputs(script, outside | {"paid": "true", "near": "1.501"}) == {
        "n": "1",
        "text": "1.50",
        "at": "2027-01-02T03:04:05.123456",
        "month": "2027-01-01",
        "apart": "3",
        "later": "2027-01-05",
        "near": "0",
    }
    script = """create table made as select :day as a, year(:day) as b, :n as c, :n + :n as d;
                select a || c as text, b + d as number from made"""
    assert on_trino.outputs(script, outside) == {"text": "2027-01-02-3", "number": "2021"}
    failed = on_trino.run("select * from typed where day = :day", {"day": "2027-02-30"})
    assert failed.state == "failed"


def test_outputs_keep_every_digit_of_a_time(on_trino):
    script = """select timestamp '2027-01-01 23:59:59.9999999' as a, interval '14' month as b,
                       timestamp '2027-01-01 01:02:03.123456789 Asia/Tokyo' as c,
                       array[time '01:02:03.0000001', null] as d"""
    assert on_trino.outputs(script) == {
        "a": "2027-01-01T23:59:59.9999999",
        "b": "1-2",
        "c": "2027-01-01T01:02:03.123456789+09:00",
        "d": '["01:02:03.0000001", null]',
    }


def test_quality_rules_check_it(engine):
    script = "create table checked as select date '2027-01-02' as day, -1 as n"
    rule = {"rule": "range", "table": "checked", "where": "day = :day", "blocking": True}
    rules = [rule | {"columns": ["day"], "min": "2027-01-01"}, rule | {"columns": ["n"], "min": 0}]
    result = engine.run(script, {"day": "2027-01-02"}, quality=rules)
    assert "n is < 0 in 1 rows" in result.message and "could not" not in result.log


def test_on_trino_a_scripts_own_transactions_hold(project, trino, on_trino):
    schema = on_trino.url.rpartition("/")[2]
    execute(f"trino://app@{trino}/hive", f"create schema {schema}")
    hive = Warehouse(project, "trino", f"trino://app@{trino}/hive/{schema}")
    script = """create table t (n integer);
                start transaction; insert into t values (1); rollback;
                start transaction; insert into t values (:n); commit;
                start transaction; insert into t values (3); select oops; commit"""
    assert hive.run(script, {"n": "2"}).message.startswith("Statement 10 ")
    assert hive.rows("select n from t") == [(2,)]
    assert hive.rows("select count(*) from system.runtime.transactions") == [(1,)]


def test_each_engines_own_syntax(engine):
    script = {
        "trino": """with function f(a integer) returns integer begin
                      declare b integer default 1; if a > 0 then set b = a + b; end if; return b;
                    end select f(:x) as n; create table after_it (n integer)""",
        "spark": r"""select r'a\' as a; begin declare b int default 2;
                     select length(r'\') + b + 39 as n; end; create table after_it (n integer)""",
    }[engine.engine]
    assert engine.outputs(script, {"x": "41"}) == {"n": "42"}
    assert engine.rows("select * from after_it") == []


def test_on_spark_a_kill_cancels_the_query(on_spark):
    started = on_spark.start("select max(hash(id)) from range(1000000000000)", timeout="2m")
    eventually(lambda: "Statement 1" in log_so_far(on_spark.api, started), 60)
    kill(on_spark.api, started)
    # The server has one core, so this would wait for it.
    assert on_spark.outputs("select count(*) as n from range(3)", timeout="1m") == {"n": "3"}


def test_on_trino_a_kill_cancels_the_query(on_trino):
    slow = "select max(a * b * c) from " + ", ".join(
        f"unnest(sequence(1, 9000)) {name}({name})" for name in "abc"
    )
    running = f"select 1 from system.runtime.queries where query = '{slow}' and state = 'RUNNING'"
    started = on_trino.start(slow, timeout="2m")
    eventually(lambda: on_trino.rows(running), 60)
    kill(on_trino.api, started)
    eventually(lambda: not on_trino.rows(running), 60)


def test_the_catalogue_lists_and_describes(engine, warehouse_on):
    fresh = warehouse_on(engine.engine)
    table = {
        "trino": "create table sales (price decimal(9, 2) comment 'Net', \"order\" date)",
        "spark": """create table sales (price decimal(9, 2) comment 'Net', `order` date)
                    using parquet partitioned by (`order`)""",
    }
    fresh.rows(table[fresh.engine])
    fresh.rows("create view recent as select 1 as one")
    assert fresh.ask("test")["ok"]
    found = fresh.ask("catalogue")
    assert found["schema"] in found["schemas"]
    kinds = [(each["name"], each["kind"]) for each in found["tables"]]
    assert kinds == [("recent", "view"), ("sales", "table")]

    sales, recent = (fresh.ask("describe", table=name) for name in ("sales", "recent"))
    columns = [(c["name"], c["type"].lower().replace(" ", "")) for c in sales["columns"]]
    assert columns == [("price", "decimal(9,2)"), ("order", "date")]
    script = f"""drop table sales; drop view recent; {sales["ddl"]} {recent["ddl"]}
                 {sales["select"]}; {recent["select"]}"""
    assert fresh.outputs(script) == {"one": "1"}
    functions = fresh.ask("functions", containing="LOWE")["functions"]
    assert "lower" in [function["name"] for function in functions]


def test_a_sync_appends_to_trino_and_says_that_it_is_not_atomic(here, on_trino, tmp_path, capsys):
    def task(row):
        types = {"amount": "decimal(20,2)", "at": "timestamp"}
        return sync(csv(tmp_path, f"amount,at,Note\n{row}\n"), table(on_trino, "fed"), types=types)

    for _ in range(2):
        here.outputs(task("123456789012345678.91,,it's 5% ?"))
    assert "not atomic" in capsys.readouterr().out
    assert "digits of a second" in here.failure(task("1,2027-01-04 10:00:00.0001,"))

    row = (Decimal("123456789012345678.91"), None, "it's 5% ?")
    assert on_trino.rows("select * from fed") == [row, row]
