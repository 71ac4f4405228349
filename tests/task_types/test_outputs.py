"""What of a database's rows may reach the ledger."""

import json

import pytest

from domain.kernel.redaction import redacted
from tests.task_types.warehouse import Warehouse, ran

TWO = "select 'ann@example.org' as mail union all select 'bob@example.org'"


def test_only_a_result_of_exactly_one_row_gives_outputs(postgres):
    several = postgres.run(f"select 1 as earlier; {TWO}")
    assert (several.state, several.outputs) == ("succeeded", {})
    assert "several rows" in several.log and "LIMIT 1" in several.log
    none = postgres.run(f"select 1 as earlier; select * from ({TWO}) t where mail = ''")
    assert none.outputs == {} and "no rows" in none.log
    assert postgres.outputs(f"{TWO} order by 1 limit 1") == {"mail": "ann@example.org"}


@pytest.fixture
def shop(api):
    return Warehouse(api, "sqlite", "sqlite://")


def ends(api, tasks):
    api.apply("w", tasks)
    run = api.post("workflows/w/run")
    api.finished(run["id"])
    found = (api.get(f"instances/{each['id']}") for each in api.items("instances", run=run["id"]))
    return {each["task"].removeprefix("w."): each["message"] or each["state"] for each in found}


def taking(output):
    given = {"inputs": {"x": output}, "params": {"x": "default"}, "after": [output.split(".")[0]]}
    return {"type": "shell", "code": 'test "${x}" = default', **given}


def test_no_default_stands_in_for_a_column_of_several_rows(api, shop):
    found = ends(
        api,
        {
            "many": shop.task(TWO),
            "none": shop.task("select 1 as mail where false"),
            "column": taking("many.mail"),
            "other": taking("many.name"),
            "empty": taking("none.mail"),
            "whole": {
                "type": "composite",
                "tasks": {"part": shop.task(TWO)},
                "outputs": {"mail": "part.mail"},
            },
            "each": shop.task(TWO, for_each={"keys": ["a"], "collect": ["mail"]}),
        },
    )
    assert [found[task] for task in ("many", "other", "empty")] == ["succeeded"] * 3
    assert all("Add LIMIT 1" in found[task] for task in ("column", "whole", "each")), found
    assert "bob@" not in json.dumps(api.events(type="instance.succeeded"))


def test_nor_for_a_name_that_two_columns_share(api, shop):
    both = shop.task("select 1 as n, 2 as n, 'default' as id, 'default' as id")
    found = ends(api, {"both": both, "differ": taking("both.n"), "agree": taking("both.id")})
    assert "name the columns apart" in found["differ"] and found["agree"] == "succeeded"


def test_nor_for_one_in_the_payload_of_a_trigger(api, shop):
    api.put("triggers/mailed", {"cycle": "day"})
    listener = {"type": "shell", "code": "true", "params": {"mail": "default"}}
    api.apply("later", {"t": listener}, listens=["mailed"])
    ends(api, {"many": shop.task(TWO, emits=["mailed"])})
    [run] = api.items("runs", workflow="later")
    assert "Add LIMIT 1" in ran(api, run).message


@pytest.mark.parametrize(
    "statement",
    ["insert into people select * from people", "insert into ages select {} from people"],
)
def test_the_values_that_an_error_quotes_are_in_the_log_alone(warehouse, statement):
    warehouse.rows("create table people (m varchar(40) primary key)")
    warehouse.rows(f"create table ages (n integer){' strict' * (warehouse.engine == 'sqlite')}")
    warehouse.rows("insert into people values ('ann@example.org')")
    statement = statement.format("m::integer" if warehouse.engine == "postgresql" else "m")
    result = warehouse.run(statement)
    assert result.message.startswith(f"Statement 1 (line 1) failed: {statement}\n")
    assert "ann@" not in result.message and "example" not in result.message
    assert "ann@example.org" in result.log or warehouse.engine == "sqlite"  # it quotes none


@pytest.mark.parametrize(
    ("error", "kept"),
    [
        ('relation "daily" does not exist', 'relation "daily" does not exist'),
        ("Duplicate entry '4111 1111' for key 'PRIMARY'", "Duplicate entry '…' for key 'PRIMARY'"),
        ("invalid value: Ann Lee, 王芳\nDETAIL: Key (m)=(a)", "invalid value: …"),
        ("value 7 is out of range", "value … is out of range"),
    ],
)
def test_a_message_keeps_only_common_words_and_the_authors_own(error, kept):
    assert redacted(error, ["select 7 from daily"]) == kept
