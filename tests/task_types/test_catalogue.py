import pytest

from tests.support.cli import Cli
from tests.task_types.warehouse import Warehouse


def test_the_catalogue_writes_a_select_and_ddl_that_run(warehouse):
    quote = "`" if warehouse.engine == "mysql" else '"'
    odd = """create table `Sales 100%` (
        id integer primary key, `order` varchar(9) not null default 'a:b', 销售 decimal(9, 2))"""
    warehouse.rows(odd.replace("`", quote))
    warehouse.rows("create view recent as select 1 as one")
    assert warehouse.ask("test")["ok"]

    found = warehouse.ask("catalogue")
    assert found["schema"] in found["schemas"]
    assert [(t["name"], t["kind"]) for t in found["tables"]] == [
        ("Sales 100%", "table"),
        ("recent", "view"),
    ]
    table, view = (warehouse.ask("describe", table=name) for name in ("Sales 100%", "recent"))
    id, order, amount = table["columns"]
    assert (id["name"], order["name"], amount["name"]) == ("id", "order", "销售")
    assert (order["nullable"], amount["nullable"]) == (False, True)
    assert id["primary_key"] and not order["primary_key"]
    assert "(9,2)" in amount["type"].replace(" ", "") and "a:b" in order["default"]

    name = table["select"].rpartition("FROM ")[2]
    script = f"""drop table {name}; drop view recent; {table["ddl"]} {view["ddl"]}
                 insert into {name} (id) values (7); {view["select"]}; {table["select"]}"""
    assert warehouse.outputs(script) == {"id": "7", "order": "a:b"}

    functions = warehouse.ask("functions", containing="LOWE")["functions"]
    assert "lower" in [function["name"] for function in functions]


def test_other_schemas_and_uncommon_types(warehouse_on):
    warehouse = warehouse_on("postgresql")
    warehouse.rows(
        "create schema geo; create table geo.places (at point);"
        "create index on geo.places using gist (at)"
    )
    described = warehouse.ask("describe", schema="geo", table="places")
    assert described["ddl"] == (
        "CREATE TABLE geo.places (\n  at point\n);\n"
        "CREATE INDEX places_at_idx ON geo.places USING gist (at);"
    )
    refusal = warehouse.ask("describe", expect=409, schema="geo", table="place")
    assert refusal["detail"] == "There is no table 'place' in geo. Did you mean 'places'?"
    assert "no schema" in warehouse.ask("catalogue", expect=409, schema="geo; --")["detail"]


def test_a_failed_test_says_why_keeps_the_password_and_alerts_nobody(postgres, tmp_path):
    api, login = postgres.api, postgres.url.partition("@")[0]
    alerts = api.items("alerts")
    wrong = Warehouse(api, "", postgres.url.replace(login, login + "-wrong"))
    answer = wrong.ask("test")
    assert not answer["ok"] and "password authentication failed" in answer["message"]
    assert "-wrong" not in str(answer)

    absent = Warehouse(api, "", f"sqlite:///{tmp_path}/typo.db")
    assert "There is no file" in Cli(api)("source", "test", absent.name, expect=1).err
    assert not (tmp_path / "typo.db").exists()
    (tmp_path / "typo.db").write_text("name,amount\n" * 100)
    assert "not a database" in absent.ask("test")["message"]
    assert api.items("alerts") == alerts


def test_in_standard_mode_production_sources_are_for_operators(api):
    for name in ("live", "trial"):
        api.put(f"sources/{name}", {"url": "sqlite://", "development": name == "trial"})
    developer, operator, auditor = map(api.new_user, ("developer", "operator", "auditor"))
    developer.post("sources/live/test", dry_run=True)
    auditor.post("sources/trial/test", expect=403)
    api.patch("", {"mode": "standard"})

    developer.post("sources/live/catalogue", expect=403)
    developer.post("sources/trial/catalogue", dry_run=True)
    assert operator.post("sources/live/test")["ok"]
    assert [event["actor"] for event in api.events(type="run.created")] == [operator.name]
    developer.save("t", {"type": "probe", "source": "live"}, expect=422)
    developer.save("t", {"type": "sql", "source": "live", "code": "select 1"})
    developer.post("tasks/t/debug", expect=403)


def test_a_server_that_runs_no_tasks_leaves_the_question_to_a_worker(start_server):
    api = start_server(slots=0).admin
    api.put("sources/shop", {"url": "sqlite://"})
    assert "No worker has answered" in api.post("sources/shop/test", wait=0, expect=503)["detail"]
    assert api.items("instances")[0]["state"] == "waiting"


def test_the_verbs(warehouse_on):
    warehouse = warehouse_on("sqlite")
    warehouse.rows("create table sales (day text)")
    cli, name = Cli(warehouse.api), warehouse.name
    assert cli("source", "test", name).out.startswith("Connected to version 3.")
    assert "sales" in cli("source", "tables", name).out
    assert "TEXT" in cli("source", "describe", name, "sales").out
    assert (
        cli("source", "describe", name, "sales", "--as", "select").out
        == "SELECT\n  day\nFROM main.sales\n"
    )
    assert "lower" in cli("source", "functions", name, "--containing", "low").out


SHOUT = b"\xef\xbb\xbfdef loud(text: str) -> str:\r\n    return text and text.upper() + '!'\r\n"


@pytest.mark.parametrize(
    ("engine", "resource", "content"),
    [
        ("sqlite", "text.py", SHOUT),
        ("duckdb", "text.py", SHOUT),
        (
            "postgresql",
            "text.sql",
            b"\xef\xbb\xbfcreate or replace function shout(t text) returns text language sql\r\n"
            b"as $$ select upper(t) || '!'; $$;",
        ),
    ],
    ids=["sqlite", "duckdb", "postgresql"],
)
def test_a_function_made_from_a_resource_can_be_called(warehouse_on, engine, resource, content):
    warehouse = warehouse_on(engine)
    warehouse.api.put(f"resources/{resource}", content)
    warehouse.api.put("functions/shout", {"resource": resource, "symbol": "loud"})
    script = "select shout('hey') as a, shout(null) as b"
    assert warehouse.outputs(script, functions="shout") == {"a": "HEY!"}


def test_production_keeps_its_version_of_a_function_until_the_next_submit(warehouse_on):
    warehouse = warehouse_on("sqlite")
    api, cli = warehouse.api, Cli(warehouse.api)

    def answer():
        api.run("priced")
        return api.instance("priced.t")["outputs"]["n"]

    api.put("resources/rates.py", b"def rate(): return 1")
    cli("function", "save", "rate", "rates.py")
    api.apply("priced", {"t": warehouse.task("select rate() as n", functions=["rate"])})
    api.put("resources/rates.py", b"def rate(): return 2")
    assert answer() == "1"
    api.post("tasks/priced.t/submit")
    assert "rates.py" in cli("function", "list").out
    cli("function", "delete", "rate")
    assert answer() == "2"


def test_a_function_that_cannot_work_is_refused(postgres):
    api = postgres.api
    api.put("resources/f.py", b"")
    for body in ({"resource": "gone.py"}, {"resource": "f.txt"}, {"resource": "f.jar"}):
        api.put("functions/f", body, expect=422)
    api.put("functions/f", {"resource": "f.py"})
    refusal = api.apply("w", {"t": postgres.task("select 1", functions=["f", "g"])}, expect=422)
    assert "needs sqlite or duckdb" in refusal["detail"] and "no function 'g'" in refusal["detail"]
