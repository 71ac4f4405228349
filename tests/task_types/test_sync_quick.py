"""Each quick way gives what the plain way does: the same rows, or the same failure."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from random import Random

import pyarrow.parquet as pq
import pytest

from infra.task_types.sync import merging, rows
from infra.task_types.sync.engines import postgres_copy
from infra.task_types.sync.engines.postgres_copy import CopyOut, Pipe
from infra.task_types.sync.staging import Stage
from infra.worker.running import Failed
from tests.task_types.boundaries import EXTREME, ORDINARY, File, Table
from tests.task_types.syncing import csv, file, sync
from tests.task_types.warehouse import execute

VALUES = {
    "int2": ["-32768"],
    "int4": ["2147483647"],
    "float4": ["0.1", "NaN", "-0", "1e-45"],
    "float8": ["-Infinity", "5e-324", "0.30000000000000004"],
    "numeric": ["NaN", "Infinity", "1.100", "1e-30"],
    "numeric(9,2)": ["NaN", "1.10"],
    "numeric(5,-2)": ["12300"],
    "bool": ["t", "f"],
    "text": ["\ufeff", "", "\\.", '"\r\n', "abc  "],
    "varchar(5)": ["abc  "],
    "char(4)": ["a"],
    "date": ["infinity", "0044-03-15 BC", "0001-01-01", "10000-01-01"],
    "time": ["24:00", "10:00:00.6"],
    "timestamp(3)": ["-infinity", "2027-01-02 03:04:05.678"],
    "timestamptz": ["1850-01-01 00:00Z", "0001-01-01 00:00Z", "infinity"],
    "interval": ["1 month -1 day 0.6 s"],
    "json": ['{"a": 1.10,  "a": 2}'],
    "jsonb": ['[1.10, "é"]', "null"],
    "bytea": ["", "\\x00ff"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "inet": ["10.0.0.1"],
    "bit(3)": ["101"],
    "money": ["1.50"],
    "regclass": ["pg_class"],
    "numeric(5,2)[]": ["[0:1]={1.10,NULL}", "{}"],
}
NARROWER = ["int2", "float4", "numeric(3,0)", "varchar(3)", "time(0)", "timestamp(0)", "date"]


@pytest.fixture(scope="module")
def url(new_url):
    return new_url("postgresql")


@pytest.fixture
def outcome(here, url):
    def run(origin, target, **settings):
        try:
            here.run(sync(origin, target.end, **settings), {"postgresql": url})
        except Failed as error:
            return str(error).replace(getattr(target, "name", "\0"), "")
        if isinstance(target, File):
            return target.read({})
        return execute(url, f"select t::text from {target.name} t")

    return run


def query(sql):
    return {"source": "postgresql", "query": sql}


def table(url, native=None):
    made = Table("postgresql", url)
    if native:
        made.create({'"5% :v"': native})
    return made


@pytest.mark.parametrize("native", VALUES)
def test_a_pipe_between_postgresqls_changes_no_outcome(outcome, url, monkeypatch, native):
    listed = ", ".join(f"'{value}'" for value in VALUES[native])
    origin = query(f'select unnest(array[{listed}, null])::{native} "5% :v"')
    targets = [None, native, "text", Random(native).choice(NARROWER)]
    piped = [outcome(origin, table(url, each)) for each in targets]
    assert len(piped[1]) == len(VALUES[native]) + 1
    monkeypatch.setattr(Pipe, "blocks", lambda *_: None)
    assert piped == [outcome(origin, table(url, each)) for each in targets]


@pytest.mark.parametrize("settings", [{}, {"key": "n"}])
def test_rows_that_need_no_check_are_not_parsed(outcome, url, monkeypatch, settings):
    monkeypatch.setattr(CopyOut, "_parsed", None)
    origin = query("select n, n::text::varchar(9) a from generate_series(1, 9000) n")
    found = outcome(origin, table(url), **settings)
    assert sorted(found) == sorted((f"({n},{n})",) for n in range(1, 9001))


def test_no_pipe_goes_round_a_setting(outcome, url):
    origin = query("select 'NA' a, 1.5 b")
    assert outcome(origin | {"missing": "NA"}, table(url)) == [("(,1.5)",)]
    assert "Row 1, column b" in outcome(origin, table(url), types={"b": "integer"})
    assert "outside the partition" in outcome(origin, table(url), partition={"a": "x"})
    assert outcome(origin, table(url), columns={"x": "B", "y": "a"}) == [("(1.5,NA)",)]


@pytest.mark.parametrize("to", ["postgresql", "parquet"])
def test_a_query_that_fails_late_leaves_nothing(outcome, url, tmp_path, to):
    target = table(url, "int") if to == "postgresql" else File(to, tmp_path)
    origin = query('select 1 / (30000 - n) "5% :v" from generate_series(1, 30000) n')
    assert "division by zero" in outcome(origin, target)
    assert not (target.read({"*": ""}) if to == "postgresql" else list(tmp_path.iterdir()))


def test_any_text_survives_the_edge_of_a_block(outcome, tmp_path, monkeypatch):
    monkeypatch.setattr(postgres_copy, "BATCH_ROWS", 1)
    values = [None, "\ufeffa", "", "\\.", None, "\n", "\r", '"', "\ufeff" * 3000, None] * 20
    listed = ", ".join("null" if value is None else f"'{value}'" for value in values)
    target = File("parquet", tmp_path)
    assert outcome(query(f"select unnest(array[{listed}]) a"), target) == [(x,) for x in values]
    assert outcome(query("select 1 a where false"), target) == []
    assert pq.read_schema(target.path).names == ["a"]


@pytest.mark.parametrize(
    ("odd", "native"),
    [("NaN", "numeric(9,2)"), ("infinity", "date"), ("0044-03-15 10:00 BC", "timestamp")],
)
def test_what_only_postgres_has_is_refused_by_its_row(outcome, tmp_path, odd, native):
    value = f"(case when n > 25000 then '{odd}' end)::{native}"
    origin = query(f"select {value} v from generate_series(1, 25009) n")
    assert outcome(origin, File("parquet", tmp_path)).startswith("Row 25,001, column v: ")


def test_a_column_is_spelled_and_typed_as_its_values_are_one_by_one():
    odd = [[1, 2**63], [-(2**63) - 1], [Decimal("1E+3"), Decimal("NaN")], [{"a": [1]}, [], (1,)]]
    odd += [[datetime.now(UTC), datetime.min], [date.min, time.min], [True, 1, 1.0, "1"], [None]]  # noqa: DTZ901
    for values in [*ORDINARY.values(), *EXTREME.values(), *odd]:
        whole = rows.spooled(["v"], ([value] for value in [*values, None]))
        [[texts]] = whole.batches
        assert texts.to_pylist() == [*map(rows._text, values), None]
        each = {rows.spooled(["v"], [[value]]).types[0] for value in values}
        assert whole.types == [rows.common_type(each)]


def keyed(folder, warehouse, *files):
    for number, lines in enumerate(files):
        csv(folder, "id,v\n" + "".join(f"{id},{v}\n" for id, v in lines), f"{number:02}.csv")
    to = {"source": warehouse.name, "table": "t"}
    return sync(file(folder / "*.csv"), to, key="id", types={"id": "integer"})


@pytest.mark.parametrize("most_rows", [12, 1000])
def test_small_files_share_merges_and_the_last_row_wins(
    here, warehouse, tmp_path, monkeypatch, most_rows
):
    chance, merges, merge = Random(1), [], Stage.merge
    files = [[(id, f"f{n}") for id in chance.sample(range(30), n % 5)] for n in range(20)]
    monkeypatch.setattr(merging, "_MOST_ROWS", most_rows)
    monkeypatch.setattr(Stage, "merge", lambda *given: merges.append(merge(*given)))
    assert here.outputs(keyed(tmp_path, warehouse, *files)) == {"rows": "40"}
    latest = dict(row for lines in files for row in lines)
    assert warehouse.rows("select * from t order by id") == sorted(latest.items())
    assert len(merges) < (5 if most_rows > 40 else 16)


@pytest.mark.parametrize("bad", [[(2, "a"), (2, "b")], [(2, "a"), ("02", "b")], [("", "a")]])
def test_a_shared_merge_still_names_the_file_with_a_bad_key(here, warehouse, tmp_path, bad):
    task = keyed(tmp_path, warehouse, [(1, "a")], bad, [(3, "a")])
    assert here.failure(task).startswith(f"{tmp_path}/01.csv: Each row needs a key of its own")


def test_files_that_succeed_only_in_their_order_are_merged_in_it(here, warehouse, tmp_path):
    warehouse.rows("create table t (id integer, v varchar(9) unique)")
    task = keyed(tmp_path, warehouse, [(1, "a")], [(1, "b")], [(2, "a")])
    assert here.outputs(task) == {"rows": "3"}
    assert warehouse.rows("select * from t order by id") == [(1, "b"), (2, "a")]


@pytest.mark.parametrize("mode", ["", "NO_BACKSLASH_ESCAPES"])
def test_text_stays_text_in_mysql_however_it_reads_backslashes(here, new_url, tmp_path, mode):
    origin, target = File("parquet", tmp_path), Table("mysql", new_url("mysql"))
    values = [*ORDINARY["text"], "\\", "\\'", "'),('", "\0\x1a", "%(x)s", *["é" * 200_000] * 4]
    origin.fill({"v": "text"}, [[value] for value in values])
    here.run(sync(origin.end, target.end), {"mysql": f"{target.url}&sql_mode={mode or 'ANSI'}"})
    assert target.read({"v": "text"}) == [(value,) for value in values]
