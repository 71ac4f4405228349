import gzip
import json
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.task_types.running import outputs, run
from tests.task_types.syncing import csv, file, sync, table

CLEAN = "zip,amount,note\n00501,12.50,café\n10001,-3,\n"
ROWS = '{"zip":"00501","amount":12.50,"note":"café"}\n{"zip":"10001","amount":-3,"note":null}\n'


@pytest.fixture
def converting(tmp_path):
    def task(content, type="decimal", name="in.csv", timezone=None, **options):
        origin, to = csv(tmp_path, content, name, **options), file(tmp_path / "out.jsonl")
        return sync(origin, to, types={"amount": type}, timezone=timezone)

    return task


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        ("\ufeffzip;amount;note\r\n;;\r\n00501;12,50;café\r\n\r\n \r\n10001;-3;\r\n;;", {}),
        ('\n"zip", amount ,note,\r"00501", 12.50 ,café,\r10001,-3,,', {}),
        (CLEAN.replace(",", ", "), {}),
        ("sep=|\n" + CLEAN.replace(",", "|"), {}),
        (CLEAN.replace(",", "\t").encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.replace(",", "\t").encode("utf-16"), {}),
        ("Orders, 2013\n" + CLEAN.replace("-3,", "-3,NA"), {"skip_lines": 1, "missing": "NA"}),
        (gzip.compress(CLEAN.encode(), mtime=0), {"name": "in.csv.gz"}),
        (
            "\ufeff" + ROWS.replace("\n", "\r\n\r\n").replace(',"note":null', ""),
            {"name": "a.jsonl"},
        ),
    ],
)
def test_a_file_as_people_save_it_loads_like_a_clean_one(
    here, converting, tmp_path, content, options
):
    here.outputs(converting(content, **options))
    assert (tmp_path / "out.jsonl").read_text() == ROWS


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("a,amount;b\n1,2;3\n", {}, "both ',' and ';'"),
        ("a;amount\n1;1.234\n", {}, "Row 1, column amount: the value could be a fraction"),
        ('a,amount\n1,2\n1,"1,234"\n', {}, "Row 2, column amount: the value could be"),
        ("amount\n1.005\n", {"type": "decimal(9,2)"}, "would lose digits"),
        ("amount\n1000\n", {"type": "decimal(4,2)"}, "would lose digits"),
        ("amount\n1.5\n", {"type": "integer"}, "is no integer"),
        ("amount\n0x10\n", {"type": "integer"}, "is no integer"),
        (f"amount\n{2**128 + 1}\n", {"type": "decimal(38,2)"}, "would lose digits"),
        ("amount\n1e-100\n", {"type": "decimal(38,2)"}, "would lose digits"),
        (f"amount\n{2**53 + 1}\n", {"type": "float"}, "would be rounded"),
        ("amount\n1e400\n", {"type": "float"}, "would be rounded"),
        ("amount\n10:00:00+02\n", {"type": "time"}, "without an offset"),
        ("amount\n0000-00-00\n", {"type": "date"}, "`missing"),
        ("amount\n2024-01-02 10.30\n", {"type": "timestamp"}, "is no timestamp"),
        ("amount\nNA\n", {}, "list it as `missing`"),
        ("amount\n01/02/2024\n", {"type": "date"}, "date_format"),
        ("amount\n2024-01-02 03:04\n", {"type": "timestamptz"}, "has no offset"),
        ("amount\n2024-01-02 03:04Z\n", {"type": "timestamp"}, "has an offset"),
        ("amount\n2024-10-27 02:30\n", {"type": "timestamptz", "timezone": "CET"}, "twice"),
        ("Orders\na;amount\n1;2\n", {}, "skip_lines"),
        ("Orders;;\na;amount;b\n1;2;3\n", {"type": "text"}, "skip_lines"),
        ("Orders report,January\n\nid,amount\n1,2\n", {}, "give `skip_lines: 2`"),
        ("Orders report,January\nname,amount\na,1\nb,2\n", {}, "give `skip_lines: 1`"),
        ("\nOrders,all\nAs of,2027-01-31\n,\nid,amount\n1,2\n", {}, "give `skip_lines: 4`"),
        ("Staff,all\n\nname,city\nAl,Rome\n", {}, "give `skip_lines: 2`"),
        ("Orders,all\nname,amount\na,1\nb,2\nc,3\n", {}, "give `skip_lines: 1`"),
        ("Staff list,January 2027\nname,city\nAl,Rome\n", {}, "give `skip_lines: 1`"),
        ("Made by:,Al\nname,city\nAl,Rome\n", {}, "give `skip_lines: 1`"),
        ("Report,2027-01-04\nAuthor,Al\nid,amount\n1,2\n", {}, "give `skip_lines: 2`"),
        ("Sales,EUR,all\n\nregion,2025,2026\nN,1,2\n", {}, "give `skip_lines: 2`"),
        ("Amount,net\n\nid,amount\n1,2\n", {}, "give `skip_lines: 2`"),
        ("1,amount\n2,b\n", {}, "Line 1 looks like a row"),
        ('amount\ta\n1\t"big\n2\tb\n3\t5" nail\n', {}, "on line 2 is closed in the middle"),
        ('amount\ta\n1\t"big\n2\tb\n3\t5"\n', {}, "on line 2 joins lines"),
        ('amount,a\n1,"x\ny"\n2,"Best" buy\n', {}, "on line 4 is closed in the middle"),
        ('amount,a\n1,"say \\"hi\\""\n', {}, "on line 2 is closed in the middle"),
        ('"amount" due,a\n1,b\n', {}, "header on line 1 has a stray quote"),
        ("a,amount\n1,2\n1,2,3\n", {}, "has 3 values, and the header 2"),
        ('amount,a\n1,"open\n2,b\n', {}, "quote is never closed"),
        ("amount,Amount\n1,2\n", {}, "2 columns are named"),
        ("amuont\n1\n", {}, "Did you mean 'amuont'"),
        (CLEAN.encode("cp1252"), {}, "Give its `encoding`"),
        ("", {}, "empty"),
        ('amount, a\n1, "b"\n', {}, "between a delimiter and a quote"),
        ('{"amount": 1}\n[2]\n', {"name": "in.jsonl"}, "Line 2 is not an object"),
        ('{"amount": 1, "amount": 2}\n', {"name": "in.jsonl"}, "Line 1 has a key twice"),
        ("amount\n1\n", {"name": "in.parquet"}, "cannot be read"),
    ],
)
def test_an_ambiguous_or_broken_file_is_refused_with_the_cause(
    here, converting, tmp_path, content, options, cause
):
    assert cause in here.failure(converting(content, **options))
    assert not list(tmp_path.glob("*out*"))


@pytest.mark.parametrize(
    ("text", "options", "value"),
    [
        ("1.234,5", {"decimal": ","}, 1234.5),
        ("1.234", {"decimal": ".", "type": "float"}, 1.234),
        ("01/02/2024", {"type": "date", "date_format": "%d/%m/%Y"}, "2024-02-01"),
        (
            "2024-07-01 12:00",
            {"type": "timestamptz", "timezone": "CET"},
            "2024-07-01 10:00:00+00:00",
        ),
        ("2024-07-01T12:00:00+05:30", {"type": "timestamptz"}, "2024-07-01T12:00:00+05:30"),
        ("2026/03/04", {"type": "date"}, "2026-03-04"),
        ("2026.3.4", {"type": "date", "date_format": "%d/%m/%Y"}, "2026-03-04"),
        ("20260304", {"type": "date"}, "2026-03-04"),
        ("2026年3月4日", {"type": "date"}, "2026-03-04"),
        ("04-MAR-2026", {"type": "date"}, "2026-03-04"),
        ("March 4, 2026 12:05 AM", {"type": "timestamp"}, "2026-03-04 00:05:00"),
        ("2026/3/4 9:05:01,5 UTC", {"type": "timestamptz"}, "2026-03-04 09:05:01.500000+00:00"),
        ("3:04 pm", {"type": "time"}, "15:04:00"),
        ("0000-00-00 00:00:00", {"type": "timestamp", "missing": "0000-00-00"}, None),
        ("0.10000000000000001", {"type": "float"}, 0.1),
        ("1." + "0" * 60, {"type": "decimal(38,2)"}, 1),
        ("Yes", {"type": "boolean"}, True),
    ],
)
def test_a_value_is_read_as_it_is_spelled_or_as_an_option_says(
    here, converting, tmp_path, text, options, value
):
    here.outputs(converting(f"a;amount\nx;{text}\n", **options))
    assert json.loads((tmp_path / "out.jsonl").read_text())["amount"] == value


def test_rows_pass_through_every_format_and_are_appended_to_each(project, tmp_path):
    rows = '{"n":1,"exact":0.10,"nested":{"a":[1.10]}}\n{"n":2,"late":"=1+1"}\n'
    origin = csv(tmp_path, rows, "in.jsonl")
    for name in ("a.parquet", "b.jsonl.gz", "c.csv"):
        for _ in range(1 + (name == "a.parquet")):
            outputs(project, sync(origin, file(tmp_path / name), mode="append"))
        origin = file(tmp_path / name)
    lines = '"1","0.10","{""a"":[1.10]}",\n"2",,,"=1+1"\n'
    assert (tmp_path / "c.csv").read_text() == '"n","exact","nested","late"\n' + lines * 2
    outputs(project, sync(origin, file(tmp_path / "d.csv", for_spreadsheet=True)))
    assert '"\'=1+1"' in (tmp_path / "d.csv").read_text()


def test_the_options_for_text_leave_numbers_alone(here, tmp_path):
    rows = f'{{"n":1.234,"deep":[{2**64},null]}}\n'
    task = sync(csv(tmp_path, rows, "in.jsonl", decimal=","), file(tmp_path / "out.jsonl"))
    here.outputs(task)
    assert (tmp_path / "out.jsonl").read_text() == rows


def test_parquet_keeps_what_arrow_would_misspell(here, tmp_path):
    old = pa.array([datetime(1970, 1, 1, tzinfo=UTC)], pa.timestamp("ms", "Africa/Monrovia"))
    columns = {"at": old, "took": [timedelta(seconds=90)], "deep": [[1.5, float("nan")]]}
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    here.outputs(sync(file(tmp_path / "in.parquet"), file(tmp_path / "out.jsonl")))
    values = json.loads((tmp_path / "out.jsonl").read_text()).values()
    assert [*values] == ["1970-01-01 00:00:00.000Z", "00:01:30", [1.5, "nan"]]


def test_sqlite_is_not_left_to_round_a_decimal(here, warehouse_on, tmp_path):
    shop = warehouse_on("sqlite")
    shop.rows("create table t (amount decimal(30, 2))")
    task = sync(csv(tmp_path, "amount\n12345678901234567.89\n"), table(shop))
    assert "SQLite would round" in here.failure(task)


def test_sqlite_is_not_left_to_make_a_null_of_nan(here, warehouse_on, tmp_path):
    task = sync(csv(tmp_path, "x\nNaN\n"), table(warehouse_on("sqlite")), types={"x": "float"})
    assert "SQLite has no NaN" in here.failure(task)


def test_a_sync_that_is_undone_has_written_no_rows(project, warehouse_on, tmp_path):
    result = run(project, sync(csv(tmp_path, "x\n1\n1\n"), table(warehouse_on("sqlite")), key="x"))
    assert (result.state, result.outputs) == ("failed", {})


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("a.csv", "a;b\n1,5;x\n", '"a";"b"\n"1,5";"x"\n"2";"y"\n'),
        (
            "a.jsonl",
            '{"a": 1}\n{"a": "z", "b": ""}',
            '{"a": 1}\n{"a": "z", "b": ""}\n{"a":"2","b":"y"}\n',
        ),
    ],
)
def test_appending_leaves_what_a_file_held_as_it_was(here, tmp_path, name, before, after):
    task = sync(csv(tmp_path, "a,b\n2,y\n"), csv(tmp_path, before, name), mode="append")
    here.outputs(task)
    assert (tmp_path / name).read_text() == after


def test_an_empty_text_is_a_row_of_a_single_column(here, tmp_path):
    task = sync(csv(tmp_path, 'a\n""\n\n \nx\n'), file(tmp_path / "out.jsonl"))
    here.outputs(task)
    assert (tmp_path / "out.jsonl").read_text() == '{"a":""}\n{"a":"x"}\n'


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ('n\ta\n1\t"big\n2\tb\n3\t5" nail\n', {"quoted": False}, ['"big', "b", '5" nail']),
        ('n\ta\n1\t"big\n2\t5"\n', {"quoted": True}, ["big\n2\t5"]),
        ('n\ta\n1\t"two\nlines"\n2\t5" nail\n', {}, ["two\nlines", '5" nail']),
        ("name,a\n\nAl,Rome\nBo,Oslo\n", {"skip_lines": 0}, ["Rome", "Oslo"]),
        ("name,a\n\nAl,Rome\n\nBo,Oslo\n", {}, ["Rome", "Oslo"]),
        ("first name,a\nAl,NA\nBo,1\nCy,2\n", {}, ["NA", "1", "2"]),
        ("n,a\nx,A1\ny,2\nz,3\nw,4\n", {}, ["A1", "2", "3", "4"]),
        ("March,a\nyes,Al\nyes,Bo\n", {}, ["Al", "Bo"]),
        ('a\n" "\n', {}, [" "]),
        ("n,a", {}, []),
    ],
)
def test_quotes_and_headers_are_read_as_meant(here, tmp_path, content, options, values):
    here.outputs(sync(csv(tmp_path, content, **options), file(out := tmp_path / "out.jsonl")))
    assert [json.loads(line)["a"] for line in out.read_text().splitlines()] == values


def test_a_header_that_the_task_or_the_target_names_is_no_title(here, warehouse_on, tmp_path):
    origin = csv(tmp_path, "Product name,size\nShirt,XL\nShoe,42\nBoot,43\n")
    task = sync(origin, table(warehouse_on("sqlite")), mode="overwrite")
    assert "skip_lines: 0" in here.failure(task)
    for settings in ({"types": {"size": "text"}}, {}):
        assert here.outputs(task | settings) == {"rows": "3"}


def test_quotes_are_followed_through_a_long_file(here, tmp_path):
    rows = "n,a\n" + ('1,"' + "a line\n" * 999 + '"\n') * 100
    out = file(tmp_path / "out.jsonl")
    assert here.outputs(sync(csv(tmp_path, rows), out)) == {"rows": "100"}
    assert "line 100,002 " in here.failure(sync(csv(tmp_path, rows + '2,"a"b\n'), out))


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("id,mail\nal@example.org,x\n", {}),
        ("id,mail\n1,x,al@example.org\n", {}),
        ("id,mail\n1,al@example.org\n2,al@example.org\n", {}),
        ("id,mail\n1,al@example.org\n2,al@example.org\n", {"key": "mail"}),
        ("al@example.org,x\nbo@example.org,y\n", {}),
    ],
)
def test_an_offending_value_is_in_the_log_alone(project, warehouse_on, tmp_path, content, settings):
    shop = warehouse_on("duckdb")
    shop.rows("create table t (id integer, mail text unique)")
    result = run(project, sync(csv(tmp_path, content), table(shop), **settings))
    assert result.state == "failed"
    assert "al@example.org" in result.log
    assert "example" not in result.message
