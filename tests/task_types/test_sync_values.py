"""Every value arrives exactly, or the sync fails and says why. It runs in this process, for speed.

SYNC_SEED chooses other random values and cases, and SYNC_CASES how many of those are tried.
"""

import json
import os
from functools import cache
from itertools import product, zip_longest
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from infra.task_types.sync.engines.postgres_copy import CopyOut, Pipe
from infra.worker.running import Failed
from tests.task_types.boundaries import (
    ENGINES,
    EXTREME,
    FORMATS,
    NARROW,
    ORDINARY,
    File,
    Table,
    meaning,
    random_value,
    shortest_single,
)
from tests.task_types.syncing import sync
from tests.task_types.warehouse import execute

SEED, CASES = os.environ.get("SYNC_SEED", "1"), int(os.environ.get("SYNC_CASES", "12"))
WRITTEN = ENGINES[:-1]


@pytest.fixture(scope="module")
def new_end(new_url, tmp_path_factory):
    url_of, folder = cache(new_url), tmp_path_factory.mktemp("ends")
    return lambda kind: File(kind, folder) if kind in FORMATS else Table(kind, url_of(kind))


@pytest.fixture
def copy(here):
    def run(origin, target, options=None, **settings):
        urls = {end.engine: end.url for end in (origin, target) if isinstance(end, Table)}
        here.run(sync(origin.end | (options or {}), target.end, **settings), urls)

    return run


def meanings(rows, types):
    return sorted(([*map(meaning, row, types.values())] for row in rows), key=lambda row: row[0])


@pytest.fixture(scope="module")
def filled(new_end):
    @cache
    def origin(kind):
        chance = Random(f"{SEED} {kind}")
        types = {"id": "integer"} | {f"c{place}": type for place, type in enumerate(ORDINARY)}
        columns = [
            [*values, None, *(random_value(type, chance) for _ in range(5))]
            for type, values in ORDINARY.items()
        ]
        rows = [(number, *row) for number, row in enumerate(zip_longest(*columns))]
        (end := new_end(kind)).fill(types, rows)
        return end, types, rows

    return origin


@pytest.mark.parametrize("to", [*WRITTEN, *FORMATS])
@pytest.mark.parametrize("kind", [*ENGINES, *FORMATS])
def test_boundary_values_of_every_type_arrive_exactly(new_end, filled, copy, kind, to):
    (origin, types, rows), target = filled(kind), new_end(to)
    copy(origin, target, types=types if kind in ("csv", "jsonl", "sqlite") else {})
    assert meanings(target.read(types), types) == meanings(rows, types)


@pytest.mark.parametrize("settings", [{}, {"key": "id"}])
@pytest.mark.parametrize("is_piped", [True, False])
def test_they_do_through_a_pipe_and_without(new_end, filled, copy, monkeypatch, is_piped, settings):
    (origin, types, rows), target = filled("postgresql"), new_end("postgresql")
    monkeypatch.setattr(*(CopyOut, "_parsed") if is_piped else (Pipe, "blocks"), None)
    copy(origin, target, {} if is_piped else {"missing": "no such value"}, **settings)
    assert meanings(target.read(types), types) == meanings(rows, types)


@pytest.mark.parametrize("to", WRITTEN)
def test_they_do_from_files_that_share_a_merge(new_end, filled, copy, tmp_path, to):
    (origin, types, rows), target = filled("parquet"), new_end(to)
    File("parquet", tmp_path).fill(types, [(row[0], *rows[0][1:]) for row in rows[::2]])
    (tmp_path / "later.parquet").write_bytes(origin.path.read_bytes())
    copy(origin, target, {"file": f"{tmp_path}/*.parquet"}, key="id")
    assert meanings(target.read(types), types) == meanings(rows, types)


def cases(to):
    """A type, a value of it, and the column that it goes to, or None for a new one."""
    for type, values in ORDINARY.items():
        yield from product([type], EXTREME.get(type, []), [None])
        if to in WRITTEN and type in NARROW:
            natives = NARROW[type][WRITTEN.index(to)].split("|")
            yield from product([type], [*values, *EXTREME.get(type, [])], natives)


@pytest.mark.parametrize("to", [*WRITTEN, *FORMATS])
def test_a_value_that_its_target_may_not_hold_arrives_exactly_or_is_refused(new_end, copy, to):
    chance, possible, wrong = Random(f"{SEED} {to}"), list(cases(to)), []
    for type, value, native in chance.sample(possible, min(CASES, len(possible))):
        kinds = FORMATS if value == "\0" else [*FORMATS, "postgresql"]
        origin, target = new_end(chance.choice(kinds)), new_end(to)
        types = {"id": "integer", "v": type}
        origin.fill(types, [(1, value)])
        if native:
            target.create({"id": "integer", "v": native})
        try:
            copy(origin, target, types=types)
        except Failed:
            assert not native or target.read(types) == []
            continue
        if not holds(target, native, type, value):
            wrong.append((origin.engine, value, native, target.read(types)))
    assert wrong == []


def holds(target, native, type, value):
    if native in ("float4", "float"):  # drivers give it with too few digits, or too many
        double = "double" if target.engine == "mysql" else "float8"
        [(exact,)] = target.read({f"cast(v as {double})": "float"})
        return exact == value or meaning(shortest_single(exact), type) == meaning(value, type)
    [(_, found)] = target.read({"id": "integer", "v": type})
    if native == "char(4)" and len(value) == 4:  # to a char, its padding means nothing
        found = found.ljust(4)
    return found == value or meaning(found, type) == meaning(value, type)


def selected(origin, sql):
    return {"table": None, "query": sql.format(origin.name)}


def test_trino_states_the_types_and_no_time_is_rounded(new_end, copy):
    origin, target = new_end("trino"), new_end("parquet")
    sql = """select timestamp '2027-01-02 03:04:05.9999999' a, time '03:04:05.123456789012' b,
        timestamp '2027-07-02 03:04:05.1234567 Europe/Berlin' c, cast(null as decimal(9,2)) d,
        cast(null as date) e, real '0.1' f, json '{{"a":1}}' g, interval '14' month h,
        map(array[1], array[row(1.10, timestamp '2027-01-02 03:04:05.1234567')]) i"""
    copy(origin, target, selected(origin, sql))
    assert target.read({}) == [
        (
            *("2027-01-02T03:04:05.9999999", "03:04:05.123456789012"),
            *("2027-07-02T03:04:05.1234567+02:00", None, None, 0.1, '{"a":1}', "1-2"),
            '{"1":[1.10,"2027-01-02T03:04:05.1234567"]}',
        )
    ]
    assert pq.read_schema(target.path).types[3:5] == [pa.decimal128(9, 2), pa.date32()]
    with pytest.raises(Failed, match="finer than a microsecond"):
        copy(origin, target, selected(origin, sql), types={"a": "timestamp"})
    twice = "select timestamp '2024-10-27 01:30 UTC' at time zone 'Europe/Berlin' a"
    with pytest.raises(Failed, match="comes twice"):
        copy(origin, target, selected(origin, twice))


def made(end, columns, *rows):
    execute(end.url, f"create table {end.name} ({columns})")
    for row in rows:
        execute(end.url, f"insert into {end.name} values ({row})")
    return end


def rows_of(end, columns="*"):
    return execute(end.url, f"select {columns} from {end.name}")


def test_a_float_of_mysql_keeps_its_digits_and_a_query_its_order(new_end, copy):
    origin, target = made(new_end("mysql"), "f float", "0.1", "1234567", "null"), new_end("csv")
    copy(origin, target)
    assert target.path.read_text() == '"f"\n"0.1"\n"1234567"\n\n'
    for limit in ("", "limit 2"):
        sql = "with a as (select f from {}) select f `5%` from a where f > 0 order by f desc "
        copy(origin, target, selected(origin, sql + limit))
        assert target.read({}) == [("1234567",), ("0.1",)]


@pytest.mark.parametrize("to", ["mysql", "postgresql"])
@pytest.mark.parametrize("kind", ["mysql", "postgresql", "duckdb"])
def test_bits_keep_their_value(new_end, copy, kind, to):
    mark, sizes = ("", [""] * 3) if kind == "duckdb" else ("b", ["(8)", "(1)", "(64)"])
    columns = "a bit{}, b bit{}, c bit{}".format(*sizes)
    origin = made(new_end(kind), columns, f"{mark}'00000101', {mark}'1', {mark}'{'1' * 64}'")
    width = 32 if "mysql" in (kind, to) else 8
    target = made(new_end(to), f"a bit({width}), b bit(1), c bit(64)")
    copy(origin, target)
    if to == "mysql":
        assert rows_of(target, "a + 0, b + 0, c + 0") == [(5, 1, 2**64 - 1)]
    else:
        assert rows_of(target) == [("101".zfill(width), "1", "1" * 64)]
    copy(origin, numbers := made(new_end(to), "a int, b boolean, c decimal(20)"))
    assert rows_of(numbers) == [(5, True, 2**64 - 1)]


def test_keys_that_differ_at_all_are_two_in_a_new_table_of_mysql(new_end, copy):
    origin, target, keys = new_end("csv"), new_end("mysql"), ["001aB", "001Ab", "001aB ", "001áB"]
    for key in keys * 2:
        origin.fill({"id": "text"}, [[key]])
        copy(origin, target, key="id")
    assert rows_of(target) == [(key,) for key in keys]


def test_a_flag_of_mysql_takes_any_small_number_and_the_words_for_true(new_end, copy):
    origin, target = new_end("csv"), made(new_end("mysql"), "a tinyint(1)")
    origin.fill({"a": "text"}, [["3"], ["yes"], ["false"]])
    copy(origin, target)
    copy(target, again := made(new_end("mysql"), "a tinyint(1)"))
    assert rows_of(again) == [(3,), (1,), (0,)]


@pytest.mark.parametrize("sql", [None, "select * from {}"])
def test_zero_dates_stay_between_mysqls_and_elsewhere_need_missing(new_end, copy, sql):
    zeros = ("0000-00-00", "0000-00-00 00:00:00.000000", "0000-00-00 00:00:00.000000")
    columns = "a date, b datetime(6), c timestamp(6) null"
    origin = made(new_end("mysql"), columns, str(zeros)[1:-1])
    options = selected(origin, sql) if sql else {}
    copy(origin, target := new_end("mysql"), options)
    assert rows_of(target) == [zeros]
    with pytest.raises(Failed, match="`missing"):
        copy(origin, target := new_end("postgresql"), options)
    copy(origin, target, options | {"missing": "0000-00-00"})
    assert rows_of(target) == [(None, None, None)]


def test_what_only_postgres_has_stays_between_two(new_end, copy):
    row = "'infinity', '0044-03-15 BC', 'NaN', 12300"
    columns = "a timestamptz, b date, c numeric(9,2), d numeric(5,-2)"
    origin, target = made(new_end("postgresql"), columns, row), new_end("postgresql")
    copy(origin, target)
    assert rows_of(target, f"{target.name}::text") == [('(infinity,"0044-03-15 BC",NaN,12300)',)]


def test_what_arrow_lacks_stays_between_duckdbs(new_end, copy):
    columns = "a interval, b timetz, c uhugeint, d varchar[], e json, f bit"
    row = f"'1 month', '10:00:00+02', {2**128 - 1}, ['a' || chr(10)], '[1.10]', '001'"
    origin, target = made(new_end("duckdb"), columns, row), made(new_end("duckdb"), columns)
    copy(origin, target)
    assert rows_of(target, "columns(*)::text") == rows_of(origin, "columns(*)::text")


def test_text_is_not_taken_for_hexadecimal_unless_it_is_said_to_be(new_end, copy):
    origin = made(new_end("sqlite"), "a blob, b text", "'cafe', 'cafe'")
    copy(origin, target := new_end("postgresql"), types={"b": "binary"})
    assert rows_of(target) == [("cafe", b"\xca\xfe")]


@pytest.mark.parametrize("rows", [[], [(None,), ("",), (None,)], [(None, None), ("", " ")]])
def test_a_row_with_no_values_comes_back_from_our_own_csv(new_end, copy, rows):
    origin, between, target = map(new_end, ("parquet", "csv", "parquet"))
    columns = [pa.array(each, pa.string()) for each in [*zip(*rows, strict=True)] or [[]]]
    pq.write_table(pa.table(columns, ["a", "b"][: len(columns)]), origin.path)
    copy(origin, between)
    copy(between, target)
    assert target.read({}) == rows


@pytest.mark.parametrize(
    ("text", "unit"),
    [("9999-12-31 23:59:59.999999", "us"), ("2027-01-02 03:04:05.123456789", "ns")],
)
def test_the_old_times_of_parquet_neither_overflow_nor_lose_digits(new_end, copy, text, unit):
    origin, target = new_end("parquet"), new_end("csv")
    times = pa.table(
        {"at": pa.array([text, None] * 3000).cast(pa.timestamp(unit)), "n": [1] * 6000}
    )
    pq.write_table(times, origin.path, use_deprecated_int96_timestamps=True, row_group_size=2500)
    copy(origin, target, types={"at": "text"})
    assert target.read({}) == [(text, "1"), (None, "1")] * 3000


def test_a_table_of_trino_is_read_again_by_its_full_name(new_end, copy):
    origin, target = made(new_end("trino"), "id bigint", "1"), new_end("sqlite")
    name = ".".join([*origin.url.split("/")[-2:], origin.name])
    for _ in range(2):
        copy(origin, target, {"table": name}, mode="incremental", cursor="id")
    assert rows_of(target) == [(1,)]


def test_the_ends_of_a_range_arrive_or_are_named(new_end, copy):
    origin, target = new_end("csv"), made(new_end("sqlite"), "a numeric")
    origin.fill({"a": "text"}, [[-(2**63)]])
    copy(origin, target)
    assert rows_of(target) == [(-(2**63),)]
    origin.fill({"a": "text"}, [[1.5], ["inf"]])
    with pytest.raises(Failed, match="Row 2, column a: the value is NaN or infinite"):
        copy(origin, new_end("mysql"), types={"a": "float"})


@pytest.mark.parametrize(
    ("engine", "native", "exact", "altered"),
    [
        ("postgresql", "numeric(5,2)[]", "{{1.01},{NULL}}", "{{1},{1.005}}"),
        ("postgresql", "real[]", "{0.1,NaN}", "{16777217}"),
        ("postgresql", "varchar(2)[]", '{"a ",b}', '{"ab "}'),
        ("postgresql", "timestamp(0)[]", '{"2027-01-02 10:00:00"}', '{"2027-01-02 10:00:00.6"}'),
        ("postgresql", "date[]", "{2027-01-02,infinity}", "{01/02/2027}"),
        ("postgresql", "price[]", "{1.01}", "{1.005}"),
        ("postgresql", "item", '("a,1.005",1.01)', "(a,1.005)"),
        ("postgresql", "item[]", '{"(a,1.01)"}', '{"(a,1.005)"}'),
        ("postgresql", "interval(0)", "00:00:02", "1.6 seconds"),
        ("duckdb", "int[]", "[1, 2]", "[1.5]"),
        ("duckdb", "decimal(5,2)[2]", "[1.01, 2.00]", "[1, 1.005]"),
        ("duckdb", "int[][]", "[[1], []]", "[[1], [1.5]]"),
        ("duckdb", "struct(a double, B int)", '{"a": 1.5, "B": 1}', '{"a": 1, "B": 1.5}'),
        ("duckdb", "map(text, int)", '{"a": 1}', '{"a": 1.5}'),
    ],
)
def test_the_parts_of_a_value_arrive_exactly_unless_it_is_handed_over(
    new_end, copy, engine, native, exact, altered
):
    origin, target = new_end("csv"), new_end(engine)
    if engine == "postgresql":
        price, item = f"price_{target.name}", f"item_{target.name}"
        execute(target.url, f"create domain {price} as numeric(5,2)")
        execute(target.url, f"create type {item} as (name text, price {price})")
        native = native.replace("price", price).replace("item", item)
    made(target, f"v {native}")
    origin.fill({"v": "text"}, [[exact], [altered]])
    with pytest.raises(Failed, match="Row 2, column v"):
        copy(origin, target)
    origin.fill({"v": "text"}, [[exact]])
    copy(origin, target)
    [(found,)] = rows_of(target, "v::text" if engine == "postgresql" else "v::json")
    assert found == (exact if engine == "postgresql" else json.loads(exact))
    if engine == "postgresql":
        origin.fill({"v": "text"}, [[altered]])
        copy(origin, target, types={"v": "text"})
        assert rows_of(target, "count(*)") == [(2,)]


@pytest.mark.parametrize(
    ("engine", "native", "value"),
    [
        ("mysql", "int auto_increment primary key", None),
        ("mysql", "timestamp not null", None),
        ("mysql", "tinytext", "é" * 127 + "  "),
        ("sqlite", "integer primary key", None),
        ("postgresql", "name", "x" * 64),
    ],
)
def test_a_target_neither_makes_a_value_up_nor_cuts_it(new_end, copy, engine, native, value):
    origin, target = new_end("jsonl"), made(new_end(engine), f"n int, v {native}")
    origin.fill({"n": "integer", "v": "text"}, [(1, value)])
    with pytest.raises(Failed, match="Row 1, column v"):
        copy(origin, target)


@pytest.mark.parametrize("settings", [{}, {"key": "id"}])
def test_mysql_does_not_renumber_an_id_of_zero(new_end, copy, settings):
    origin, target = new_end("csv"), made(new_end("mysql"), "id int auto_increment primary key")
    origin.fill({"id": "integer"}, [[0], [5]])
    copy(origin, target, **settings)
    assert rows_of(target) == [(0,), (5,)]
