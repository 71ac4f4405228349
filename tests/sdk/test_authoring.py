import pickle
from datetime import date, timedelta

import pytest

from flowledger import Failure, step, task, workflow


@task(retries=2, timeout=timedelta(minutes=10))
def extract(day: str):
    return {"rows": len(day), "keys": ["a"]}


@task
def load(rows: int, table="orders", note=None, **rest):
    return {"loaded": f"{rows} into {table}"}


@task
def pick(since: date, ids: tuple, on=True, note=None, **rest):
    return {"ids": ids}


@workflow(schedule="0 2 * * *")
def sales(day="${yyyy-MM-dd-1d}"):
    return load(extract(day)["rows"])


def tasks_of(body, **keys):
    return workflow(body, name="w", **keys).definition()["tasks"]


def test_calls_make_the_edges():
    assert sales.definition() == {
        "workflow": "sales",
        "schedule": "0 2 * * *",
        "params": {"day": "${yyyy-MM-dd-1d}"},
        "tasks": {
            "extract": {
                "type": "python",
                "call": f"{__name__}:extract",
                "retries": 2,
                "timeout": "600s",
            },
            "load": {
                "type": "python",
                "call": f"{__name__}:load",
                "after": ["extract"],
                "inputs": {"rows": "extract.rows"},
            },
        },
    }


def test_the_functions_stay_plain():
    sales.definition()
    assert extract("abc")["rows"] == 3
    assert sales("ab") == {"loaded": "2 into orders"}
    assert load.options(name="x", after="y")(1, "t") == {"loaded": "1 into t"}
    assert pickle.loads(pickle.dumps(load)) is load
    with pytest.raises(Failure, match="only on a server"):
        step("s", type="shell")


def test_other_arguments_become_parameters():
    tasks = tasks_of(lambda: pick(date(2027, 1, 2), (1, "é"), False, note=None, more="7"))
    assert tasks["pick"]["params"] == {
        "more": "7",
        "on": "false",
        "since": "2027-01-02",
        "ids": '[1, "é"]',
    }


def test_a_workflows_arguments_are_its_parameters():
    @workflow(params={"limit": {"type": "integer"}, "other": 1})
    def w(ticket, limit=10, note=""):
        step("s", type="shell", code="true")

    assert w.definition() == w.definition()
    assert w.definition()["params"] == {
        "ticket": {"required": True},
        "limit": {"type": "integer", "default": "10"},
        "note": "",
        "other": "1",
    }


def test_steps_and_options_take_results_wherever_a_file_takes_names():
    def body():
        count = step("count", type="sql", code="select 1 as n", after="other.task")
        first = extract.options(name="first", after=count, retries=0)("x")
        edge = {"task": "count", "if_failed": "pass"}
        load.options(after=[first, edge], inputs={"k": first["keys"]})(count["n"], first.rows)

    tasks = tasks_of(body)
    assert tasks["count"] == {"type": "sql", "code": "select 1 as n", "after": ["other.task"]}
    assert (tasks["first"]["after"], tasks["first"]["retries"]) == (["count"], 0)
    assert tasks["load"]["after"] == ["first", {"task": "count", "if_failed": "pass"}]
    assert tasks["load"]["inputs"] == {"k": "first.keys", "rows": "count.n", "table": "first.rows"}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda day: load(1) if day else None, "parameter day has no value until"),
        (lambda day: load(day == "x"), "no value until"),
        (lambda day: load(f"/data/{day}"), "no value until"),
        (lambda day: load({"x": 1}.get(day)), "no value until"),
        (lambda: load(extract("x")["rows"] + 1), r"output extract\.rows has no value"),
        (lambda: load([extract("x")["rows"]]), "no value until"),
        (lambda: load(extract("x")["keys"][0]), "no value until"),
        (lambda: [load(key) for key in extract("x")["keys"]], "for_each"),
        (lambda: load(**extract("x")), "no value until"),
        (lambda: load(extract("x")), r'extract\(…\)\["rows"\]'),
        (lambda: load.options(after=extract)(1), "and not the function"),
        (lambda: [load(1), load(2)], "There is a task load already"),
        (lambda: extract(dya="x"), "unexpected keyword argument 'dya'"),
        (lambda: load(None), "No parameter is None"),
        (lambda note=None: load(1), "No parameter is None"),
        (lambda: load(1, table=2), "would get table as text"),
        (lambda: load(1, other=[2]), "as in `other: list`"),
        (lambda table=2: load(1, table), "would get table as text"),
        (lambda start: extract(start), "start cannot be the argument day"),
        (lambda day: extract("2020-01-01"), "parameter day would replace"),
        (lambda table: load(1), "parameter table would replace"),
        (lambda: task(lambda: None)(), "at the top of a module"),
        (lambda: sales(), "sales is a workflow"),
        (lambda: None, "calls no task"),
    ],
)
def test_what_would_mean_something_else_on_a_server_is_refused(body, message):
    with pytest.raises(Failure, match=message):
        tasks_of(body)
    assert load(1) == {"loaded": "1 into orders"}
