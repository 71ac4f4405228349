import pytest

from tests.support.alerts import alerts
from tests.support.client import shell
from tests.support.clock import eventually
from tests.task_types.running import failure, kill, run, start, submit

FILL = """
    create table t (id integer, amount integer, day date);
    insert into t values (1, 5, '2013-01-01'), (1, null, '2013-01-02'), (2, 100, '2013-01-02');
    select 3 as expected
"""
HOLDING = [
    {"rule": "row_count", "table": "t", "where": "day = :day", "min": 2, "max": 2},
    {"rule": "nulls", "table": "t", "columns": ["id", "amount"], "max": "34%"},
    {"rule": "unique", "table": "t", "columns": ["id", "day"]},
    {"rule": "range", "table": "t", "columns": "amount", "min": 5, "max": 100},
    {"rule": "range", "table": "t", "columns": "day", "max": "${day}"},
    {"rule": "sql", "query": "select count(*) - cast(:expected as integer) from t", "max": 0},
    {"rule": "sql", "query": "select * from t where amount < 0;"},
]
BROKEN = {
    "it has 0 rows, and the least is 1": {"rule": "row_count", "table": "t", "where": "id = 9"},
    "amount is null in 1 of 3 rows": {"rule": "nulls", "table": "t", "columns": "amount"},
    "1 of its values are in more": {"rule": "unique", "table": "t", "columns": "id"},
    "amount is > 20 in 1 rows": {"rule": "range", "table": "t", "columns": "amount", "max": 20},
    "gives 100, and the most is 0": {"rule": "sql", "query": "select max(amount) from t", "max": 0},
    "its query finds 3 rows": {"rule": "sql", "query": "select * from t"},
    "could not be checked": {"rule": "nulls", "table": "t", "columns": "misspelt"},
}


def test_each_rule_on_each_engine(project, warehouse):
    rules = [rule | {"blocking": True} for rule in (*HOLDING, *BROKEN.values())]
    result = run(project, warehouse.task(FILL, quality=rules), {"day": "2013-01-02"})
    assert (result.state, result.outputs) == ("failed", {"expected": "3"})
    assert result.log.count(", holds.") == len(HOLDING), result.log
    for number, cause in enumerate(BROKEN):
        assert cause in result.message.splitlines()[number]


def test_a_blocking_rule_holds_up_the_downstream_and_another_only_alerts(project, postgres):
    rule = {"rule": "sql", "name": "no strays", "query": "select 1", "source": postgres.name}
    tasks = {
        "lenient": shell('echo n=1 >> "$FLOWLEDGER_OUTPUT"', quality=rule),
        "strict": shell(after="lenient", quality=rule | {"blocking": True}),
        "last": shell(after="strict"),
    }
    project.apply("checked", tasks)
    assert project.run("checked")["state"] == "failed"

    lenient, strict, last = (project.instance(f"checked.{name}") for name in tasks)
    assert (lenient["state"], lenient["outputs"]) == ("succeeded", {"n": "1"})
    assert (strict["state"], last["attempts"]) == ("failed", 0)
    [alert] = alerts(project, kind="quality")
    assert (alert["task"], alert["users"]) == ("checked.lenient", ["admin"])
    assert "no strays, is broken: its query finds 1 rows" in alert["text"]

    project.apply("checked", {"lenient": shell(quality=rule | {"query": "select 1 where false"})})
    assert project.get(f"alerts/{alert['id']}")["state"] == "open"
    project.run("checked")
    eventually(lambda: project.get(f"alerts/{alert['id']}")["state"] == "resolved")


def test_rules_do_not_run_after_a_failure(project, postgres):
    task = shell("exit 3", sources=postgres.name, quality={"rule": "sql", "query": "select 1"})
    result = run(project, task)
    assert (result.message, result.log) == ("The task exited with status 3.", "")


def test_a_kill_and_a_timeout_reach_the_rules(project, warehouse_on):
    shop = warehouse_on("postgresql")
    task = shell(sources=shop.name, quality={"rule": "sql", "query": "select pg_sleep(60)"})
    sleeping = "select 1 from pg_stat_activity where wait_event = 'PgSleep' "
    sleeping += "and datname = current_database()"
    started = start(project, task)
    eventually(lambda: shop.rows(sleeping))
    kill(project, started)
    eventually(lambda: not shop.rows(sleeping))
    assert "longer than its timeout" in failure(project, task | {"timeout": "300ms"})


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        (shell(quality={"rule": "row_count", "table": "t"}), "Say which data source"),
        (shell(quality={"rule": "row_count", "table": "t", "source": "no"}), "no source 'no'"),
        (shell(quality={"rule": "nulls", "table": "t"}), "needs columns"),
        (shell(quality={"rule": "unique", "table": "t", "columns": "a", "min": 1}), "takes no min"),
        ({"type": "virtual", "quality": {"rule": "sql", "query": "q"}}, "runs nothing of its own"),
    ],
)
def test_submit_refuses_a_rule_that_cannot_be_checked(project, task, cause):
    assert cause in submit(project, task, expect=422)
