import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from domain.lineage.datasets import dataset
from domain.lineage.sql import tables_in
from domain.projects.credentials import Source
from domain.task_types.base import Table
from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.clock import eventually


@pytest.mark.parametrize(
    ("engine", "code", "reads", "writes"),
    [
        ("postgresql", "insert into Public.T (a) select a from s join x.u using (a)", "s x.u", "t"),
        (
            "postgresql",
            "with t as (select * from t), u as (select * from t) select * from u",
            "t",
            "",
        ),
        (
            "postgresql",
            "with recursive r as (select 1 union select 1 from r) select * from r",
            "",
            "",
        ),
        (
            "postgresql",
            "with d as (delete from a returning *) insert into b select * from d",
            "",
            "a b",
        ),
        (
            "postgresql",
            "create temp table w as select * from a; insert into b select * from w",
            "a",
            "b",
        ),
        (
            "postgresql",
            "drop table if exists a; create table a (n int references p); select * from a",
            "",
            "a",
        ),
        ("postgresql", "update a set n = b.n from b where a.day = :day::date", "b", "a"),
        ("postgresql", "merge into a using b on a.k = b.k when matched then delete", "b", "a"),
        (
            "postgresql",
            "truncate a, b; begin; select * into c from generate_series(1, 2)",
            "",
            "a b c",
        ),
        ("postgresql", "copy a from '/x.csv'; copy b to '/y.csv'; create index on c (n)", "b", "a"),
        (
            "postgresql",
            "insert into s_${day} select * from ${raw}.s -- from no",
            "raw.s",
            "s_${yyyyMMdd}",
        ),
        ("postgresql", "refresh materialized view a", "", "a"),
        ("mysql", "insert into `a` select * from b on duplicate key update n = 1", "b", "a"),
        ("mysql", "replace into a select * from b", "b", "a"),
        ("mysql", "delete x from a x join b on x.k = b.k", "b", "a"),
        ("sqlite", "insert or replace into main.a select * from [b]", "b", "a"),
        ("duckdb", "create or replace view v as from a", "a", "v"),
        (
            "hive",
            "insert overwrite table d.a partition (day = '${day}') select * from b",
            "b",
            "d.a",
        ),
        ("unheard_of", "insert into a select * from b", "b", "a"),
    ],
)
def test_the_tables_of_a_script(engine, code, reads, writes):
    found = tables_in(code, "shop", engine, {"day": "${yyyyMMdd}", "raw": "raw"})
    assert [sorted(t.name for t in tables) for tables in found[:2]] == [
        reads.split(),
        writes.split(),
    ]
    assert found.unread == ()


def test_what_cannot_be_read_is_said():
    found = tables_in("select * from a;\ncall refresh();\nselect from from", "s", "postgresql", {})
    assert found.reads == {Table("s", "a")}
    assert [note[:20] for note in found.unread] == ["Statement 2 (line 2)", "Statement 3 (line 3)"]


@pytest.mark.parametrize(
    ("location", "table", "namespace", "name"),
    [
        ("postgresql+psycopg://db/shop", "t", "postgres://db:5432", "shop.public.t"),
        ("postgresql://db:1/shop", "x.t", "postgres://db:1", "shop.x.t"),
        ("mariadb://db/shop", "other.t", "mysql://db:3306", "other.t"),
        ("trino://db/hive/web", "t", "trino://db:8080", "hive.web.t"),
    ],
)
def test_datasets_have_openlineages_names(location, table, namespace, name):
    engine = location.partition(":")[0].partition("+")[0]
    source = Source.model_construct(location=location, engine=engine)
    assert dataset(Table("s", table), source) == {"namespace": namespace, "name": name}


@pytest.mark.parametrize(
    ("path", "namespace", "name"),
    [
        ("s3://lake/Sales/2027/", "s3://lake", "Sales/2027"),
        ("s3a://key:secret@lake/a?b#c", "s3://lake", "a?b#c"),
        ("gs://lake", "gs://lake", "/"),
        ("hdfs://nn:8020/data/${day}", "hdfs://nn:8020", "/data/${day}"),
        ("hdfs:///data", "hdfs", "/data"),
        ("abfss://c@a.dfs.core.windows.net/x", "abfss://c@a.dfs.core.windows.net", "/x"),
        ("file:///data/a.csv", "file", "/data/a.csv"),
        ("/data/a.csv", "file", "/data/a.csv"),
    ],
)
def test_so_have_files(path, namespace, name):
    assert dataset(Table(None, path), None) == {"namespace": namespace, "name": name}


def sql(code, source="shop", **settings):
    return {"type": "sql", "source": source, "code": code, **settings}


def test_tables_suggest_dependencies(api):
    for name in ("shop", "other"):
        api.put(f"sources/{name}", {"url": "sqlite://"})
    api.apply("feeds", {"rates": sql("delete from rates"), "no": sql("delete from raw", "other")})
    tasks = {
        "load": sql("insert into raw select max(n) from raw"),
        "clean": sql("insert into clean select * from raw join rates", after="load"),
        "report": sql("select * from clean, raw", after="clean"),
        "tidy": sql("delete from raw", after="report"),
        "mail": shell(),
    }
    api.apply("sales", tasks, submit=False)

    found = api.items("workflows/sales/suggestions")
    assert [(s["task"], s["upstream"], s["status"], s["tables"][0]["name"]) for s in found] == [
        ("sales.clean", "feeds.rates", "missing", "rates"),
        ("sales.clean", "sales.load", "declared", "raw"),
        ("sales.report", "sales.clean", "declared", "clean"),
        ("sales.report", "sales.load", "indirect", "raw"),
    ]
    assert api.items("sources/shop/lineage", table="raw") == []
    api.post("workflows/sales/submit")
    assert api.items("tasks/sales.clean/suggestions", view="production") == found[:2]
    users = api.items("sources/shop/lineage", table="Main.Clean")
    assert [user["task"] for user in users] == ["sales.clean", "sales.report"]

    cli = Cli(api)
    assert "shop:rates, shop:raw" in cli("lineage", "task", "sales.clean").out
    assert len(cli.json("lineage", "workflow", "sales")["items"]) == 5
    assert "feeds.rates" in cli("lineage", "table", "shop", "rates").out
    assert "missing" in cli("lineage", "suggest", "sales").out


def test_attempts_reach_an_openlineage_server_that_was_away(
    start_server, monkeypatch, cleanup, tmp_path
):
    received, statuses = [], iter([503])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if (status := next(statuses, 201)) == 201:
                received.append((self.path, self.headers["Authorization"], event))
            self.send_response_only(status)
            self.end_headers()

    collector = cleanup.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=collector.serve_forever, args=[0.02], daemon=True).start()
    cleanup.callback(collector.shutdown)
    monkeypatch.setenv("FLOWLEDGER_OPENLINEAGE_URL", f"http://127.0.0.1:{collector.server_port}")
    monkeypatch.setenv("FLOWLEDGER_OPENLINEAGE_API_KEY", "key")
    api = start_server().admin
    api.put("sources/shop", {"url": f"sqlite:///{tmp_path}/shop.db"})
    tasks = {
        "first": shell(),
        "make": sql("create table a (n)", after="first"),
        "copy": sql("insert into b select * from a", after="make"),
    }
    api.apply("w", tasks)
    api.run("w")

    eventually(lambda: len(received) == 4)
    assert {sent[:2] for sent in received} == {("/api/v1/lineage", "Bearer key")}
    events = [sent[2] for sent in received]
    assert [(e["job"]["name"], e["eventType"]) for e in events] == [
        ("w.make", "START"),
        ("w.make", "COMPLETE"),
        ("w.copy", "START"),
        ("w.copy", "FAIL"),
    ]
    runs = [event["run"]["runId"] for event in events]
    assert runs[0] == runs[1] != runs[2] == runs[3]
    table = {"namespace": f"sqlite:{tmp_path}/shop.db", "name": "a"}
    assert events[1]["outputs"] == events[3]["inputs"] == [table]
    assert "no such table: b" in events[3]["run"]["facets"]["errorMessage"]["message"]


def test_a_composite_has_the_tables_of_its_subtasks(api, tmp_path):
    api.put("sources/db", {"url": f"sqlite:///{tmp_path}/db"})
    subtask = {"type": "sql", "source": "db", "code": "insert into b select * from a"}
    api.apply("w", {"whole": {"type": "composite", "tasks": {"part": subtask}}})

    lineage = api.get("tasks/w.whole/lineage")

    assert [[table["name"] for table in lineage[side]] for side in ("reads", "writes")] == [
        ["a"],
        ["b"],
    ]


def test_a_composite_is_suggested_what_its_subtasks_read(api):
    api.put("sources/shop", {"url": "sqlite://"})
    write, read = (
        {"type": "sql", "source": "shop", "code": code}
        for code in ("INSERT INTO orders VALUES (1)", "SELECT * FROM orders")
    )
    api.apply("w", {"a": write, "b": {"type": "composite", "tasks": {"read": read}}})
    for view in ("draft", "production"):
        [found] = api.items("workflows/w/suggestions", view=view)
        assert (found["task"], found["upstream"], found["status"]) == ("w.b", "w.a", "missing")
