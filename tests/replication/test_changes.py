"""What each kind of change does to each kind of target."""

import random

import pytest

from infra.task_types.replicate.logs import binlog, pgoutput

TARGETS = ["postgresql", "sqlite", "duckdb", "mysql"]
PAIRS = [
    ("postgresql", "postgresql"),
    *(pytest.param("postgresql", target, marks=pytest.mark.slow) for target in TARGETS[1:]),
    ("mysql", "mysql"),
    ("mysql", "sqlite"),
]
LONG = "x" * 3000


def tables(source):
    yield "CREATE TABLE keyed (a int, b varchar(9), n int, doc text, more text, PRIMARY KEY (a, b))"
    yield "CREATE TABLE bag (n int, doc text)"
    if source == "postgresql":
        yield "ALTER TABLE keyed ALTER doc SET STORAGE EXTERNAL, ALTER more SET STORAGE EXTERNAL"
        yield "ALTER TABLE bag REPLICA IDENTITY FULL, ALTER doc SET STORAGE EXTERNAL"


def random_changes(seed, count, taken):
    """On so few keys that one chunk has several changes of each. `taken` has those in use."""
    pick = random.Random(seed)
    for step in range(count):
        a, other, n = pick.randrange(8), pick.randrange(8), pick.randrange(3)
        doc = pick.choice([f"'{step}{LONG}'", f"'{step}{LONG}'", "NULL", "''"])
        if a not in taken:
            taken.add(a)
            yield f"INSERT INTO keyed VALUES ({a}, 'k', {step}, {doc}, '{LONG}{step}')"
        elif other not in taken:
            taken ^= {a, other}
            yield f"UPDATE keyed SET a = {other} WHERE a = {a}"
        elif pick.random() < 0.25:
            taken.remove(a)
            yield f"DELETE FROM keyed WHERE a = {a}"
        else:
            yield f"UPDATE keyed SET {pick.choice([f'n = {step}', f'doc = {doc}'])} WHERE a = {a}"
        yield pick.choice(
            [
                f"INSERT INTO bag VALUES ({n}, '{LONG}'), ({n}, '{LONG}'), (NULL, NULL)",
                f"UPDATE bag SET n = {a % 3} WHERE n = {n}",
                f"DELETE FROM bag WHERE n = {n} OR (n IS NULL AND {a} = 0)",
            ]
        )


@pytest.mark.parametrize("deletes", ["remove", "mark"])
@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_any_changes_leave_the_rows_of_the_source(new_mirror, source, target, deletes):
    mirror, taken = new_mirror(source, target, *tables(source), deletes=deletes), set()
    live = "WHERE _deleted_at IS NULL" * (deletes == "mark")

    def change(seed, count):
        script = "; ".join(random_changes(f"{source}{target}{deletes}{seed}", count, taken))
        return script if source == "postgresql" else f"BEGIN NOT ATOMIC {script}; END"

    mirror.change(change(0, 10))
    mirror.start().settle()
    for seed, count in ((1, 40), (2, 6)):
        mirror.after(change(seed, count))
        for columns in ("a, b, n, doc, more FROM keyed", "n, doc FROM bag"):
            expected = sorted(mirror.in_source(f"SELECT {columns}"), key=repr)
            assert sorted(mirror.rows(f"SELECT {columns} {live}"), key=repr) == expected
    assert mirror.is_same()["tables"] == "2"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.slow
def test_one_of_several_equal_rows_is_removed_alone(new_mirror, target):
    mirror = new_mirror("postgresql", target, *tables("postgresql"))
    mirror.change("INSERT INTO bag SELECT 1, NULL FROM generate_series(1, 3)")
    mirror.start().settle().change("DELETE FROM bag WHERE ctid = '(0,1)'")
    assert mirror.settle().rows("SELECT * FROM bag") == [(1, None)] * 2


@pytest.mark.parametrize("source", ["postgresql", "mysql"])
@pytest.mark.slow
def test_marked_rows_outlast_a_truncate_and_a_resync(new_mirror, source):
    def seen():
        return mirror.rows("SELECT id, v, _deleted_at IS NOT NULL FROM t ORDER BY id")

    create = "CREATE TABLE t (id int PRIMARY KEY, v text)"
    mirror = new_mirror(source, "postgresql", create, deletes="mark")
    mirror.change("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    mirror.start().settle().after(
        "INSERT INTO t VALUES (4, 'brief')",
        "UPDATE t SET v = 'last' WHERE id = 1",
        "DELETE FROM t WHERE id IN (1, 2, 4)",
        "INSERT INTO t VALUES (2, 'back')",
    )
    assert seen() == [(1, "last", True), (2, "back", False), (3, "c", False), (4, "brief", True)]
    mirror.after("TRUNCATE t", "INSERT INTO t VALUES (3, 'new'), (5, 'e')").stop()
    mirror.change("DELETE FROM t WHERE id = 5")
    mirror.resync().settle()
    assert [id for id, _, is_deleted in seen() if is_deleted] == [1, 2, 4, 5]
    assert (3, "new", False) in seen()


@pytest.mark.parametrize("source", ["postgresql", "mysql"])
@pytest.mark.slow
def test_a_transaction_of_many_chunks_is_seen_whole_or_not_at_all(new_mirror, source, monkeypatch):
    for log in (pgoutput, binlog):
        monkeypatch.setattr(log, "CHUNK_BYTES", 10_000)
    mirror = new_mirror(source, "postgresql", "CREATE TABLE t (id int PRIMARY KEY)")
    mirror.start().settle()
    seen, report = set(), mirror.task.report

    def look_in(**progress):
        seen.update(mirror.rows("SELECT count(*) FROM t")[0])
        report(**progress)

    mirror.task.report = look_in
    numbers = "generate_series(1, 3000)" if source == "postgresql" else "seq_1_to_3000"
    mirror.change(f"INSERT INTO t SELECT * FROM {numbers}")
    assert mirror.is_same()["rows"] == "3000"
    assert seen - {0} == {3000}
    assert mirror.task.progress["rows"] == {"t": 3000}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.slow
def test_keys_of_any_type_find_their_rows(new_mirror, target):
    keys = {
        "int": ("1", "2", "3"),
        "text": ("'a'", "'A'", "'a '"),
        "numeric(20,2)": ("123456789012345678.01", "123456789012345678.02", "0"),
        "timestamptz": ("'2027-01-01 00:00+00'", "'2027-01-01 00:00:00.000001+00'", "now()"),
        "bytea": (r"'\x00'", r"'\x0000'", "''"),
    }
    mirror = new_mirror("postgresql", target)
    steps = [[], []]
    for n, (type, (first, second, third)) in enumerate(keys.items()):
        steps[0] += [f"CREATE TABLE t{n} (id {type} PRIMARY KEY, v int NOT NULL)"]
        steps[0] += [f"INSERT INTO t{n} VALUES ({first}, 1), ({second}, 2)"]
        steps[1] += [f"UPDATE t{n} SET v = 9 WHERE v = 1; UPDATE t{n} SET id = {third} WHERE v = 2"]
    steps[0] += ["CREATE TABLE pairs (a int, b int, PRIMARY KEY (b, a))"]
    steps[1] += ["INSERT INTO pairs VALUES (1, 2), (2, 1); UPDATE pairs SET a = 3 WHERE b = 1"]
    mirror.change("; ".join(steps[0]))
    mirror.start().settle().change("; ".join(steps[1]))
    assert mirror.is_same() == {"tables": "6", "rows": "12"}


@pytest.mark.slow
@pytest.mark.parametrize("target", ["postgresql", "sqlite", "duckdb", "mysql"])
def test_a_number_widens_in_place_so_that_marked_rows_stay(new_mirror, target):
    table = "CREATE TABLE t (id int PRIMARY KEY, n numeric(3, 1))"
    rows = "INSERT INTO t VALUES (1, 1.5), (2, 2.5)"
    mirror = new_mirror("postgresql", target, table, rows, deletes="mark").start().settle()
    mirror.change("DELETE FROM t WHERE id = 1")
    mirror.settle().change("ALTER TABLE t ALTER n TYPE numeric(9, 3); UPDATE t SET n = 1000.125")
    found = mirror.settle().rows("SELECT n, _deleted_at IS NULL FROM t ORDER BY id")
    assert [(float(n), bool(is_live)) for n, is_live in found] == [(1.5, False), (1000.125, True)]


@pytest.mark.slow
def test_a_view_in_the_way_of_a_wider_column_is_named_and_an_index_stays(new_mirror):
    table = "CREATE TABLE t (id int PRIMARY KEY, n numeric(3, 1))"
    mirror = new_mirror("postgresql", "postgresql", table).start().settle()
    mirror.rows("CREATE INDEX mine ON t (n); CREATE VIEW v AS TABLE t")
    mirror.change("ALTER TABLE t ALTER n TYPE numeric(9, 3)")
    assert "something depends on it. Drop that" in mirror.failure()
    assert "view v depends" in mirror.error.detail
    mirror.rows("DROP VIEW v")
    assert mirror.start().settle().rows("SELECT 1 FROM pg_indexes WHERE indexname = 'mine'")
