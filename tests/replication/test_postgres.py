"""PostgreSQL as the source: its DDL, its slot, and what it must be set up with."""

from urllib.parse import urlencode

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from domain.task_types.replicate import Replicate, slot_of
from infra.task_types.replicate import comparing, progress
from infra.task_types.replicate.logs import postgres
from infra.task_types.replicate.logs.pgoutput import lsn_of
from infra.worker.running import Halted
from tests.replication.mirrors import Mirror
from tests.support.clock import eventually
from tests.support.sources import postgres_server
from tests.task_types.warehouse import execute

T = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b')"


@pytest.fixture
def mirror(new_mirror):
    return new_mirror("postgresql", "postgresql", T).start().settle()


def copies(capsys):
    return [line.split()[4] for line in capsys.readouterr().out.splitlines() if "Copied" in line]


@pytest.mark.parametrize("target", ["postgresql", "sqlite", "duckdb", "mysql"])
@pytest.mark.slow
def test_values_come_alike_from_the_snapshot_and_the_log(new_mirror, target):
    values = {
        "bigint": "-9223372036854775808",
        "numeric(12,2)": "-0.50",
        "numeric": "123456789012345678901234567890.0000000001",
        "float8": "0.30000000000000004",
        "real": "0.1",
        "boolean": "true",
        "date": "'0099-02-03'",
        "time": "'23:59:59.5'",
        "timestamp": "'2027-03-28 02:30:00.000001'",
        "timestamptz": "'2027-10-31 02:30:00+02'",
        "bytea": r"'\x00ff'",
        "jsonb": """'{"b": [1.10, null], "a": "é"}'""",
        "uuid": "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'",
        "int[]": "'{1,NULL}'",
        "char(3)": "'a'",
        "inet": "'10.0.0.1'",
        "money": "1.5",
        "bit(3)": "B'010'",
        "interval": "'1 mon 2 days'",
        "text": r"E'\\N \"😀\", \n\t100%s :x '",
    }
    columns = ", ".join(f'"c {n}%" {type}' for n, type in enumerate(values))
    insert = f'INSERT INTO "Odd" VALUES ({", ".join(values.values())})'
    create = f'CREATE TABLE "Odd" ({columns}); ALTER TABLE "Odd" REPLICA IDENTITY FULL'
    mirror = new_mirror("postgresql", target, create, insert).start().settle()
    mirror.change(f'{insert}; INSERT INTO "Odd" DEFAULT VALUES')
    assert mirror.is_same()["rows"] == "3"
    mirror.change('DELETE FROM "Odd"')  # which finds each by all its values
    assert mirror.is_same()["rows"] == "0"


def test_a_column_without_a_default_is_added_with_no_copy(mirror, capsys):
    mirror.after(
        "INSERT INTO t VALUES (3, 'c'); ALTER TABLE t ADD n int; INSERT INTO t VALUES (4, 'd', 4)",
        "CREATE INDEX ON t (v)",
    )
    mirror.change("ALTER TABLE t ADD m int; UPDATE t SET m = 1 WHERE id = 3")
    found = mirror.settle().rows("SELECT id, n, m FROM t WHERE id > 2 ORDER BY id")
    assert found == [(3, None, 1), (4, 4, None)]
    assert copies(capsys) == []


@pytest.mark.slow
def test_ddl_that_changes_rows_unseen_has_the_table_copied_again(mirror):
    for ddl in (
        "ALTER TABLE t ADD n int NOT NULL DEFAULT 7",
        "ALTER TABLE t ADD r float8 DEFAULT random()",
        "ALTER TABLE t ALTER n TYPE int USING n * id",
        "ALTER TABLE t DROP r, ADD r float8",
        "ALTER TABLE t ALTER n TYPE numeric(30, 2); UPDATE t SET n = n + 0.5",
        "CREATE TYPE mood AS ENUM ('ok'); ALTER TABLE t ADD m mood DEFAULT 'ok'",
        "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'",
        "CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u (id, n) VALUES (9, 9); "
        "DROP TABLE t; ALTER TABLE u RENAME TO t",
    ):
        mirror.change(ddl)
        assert mirror.settle().rows("SELECT * FROM t ORDER BY id") == mirror.in_source(
            "SELECT * FROM t ORDER BY id"
        ), ddl


@pytest.mark.slow
def test_a_number_is_not_rounded_before_the_catalog_shows_its_wider_column(new_mirror, monkeypatch):
    mirror = new_mirror("postgresql", "postgresql", "CREATE TABLE t (n numeric(3, 1) PRIMARY KEY)")
    monkeypatch.setattr(progress, "PROBE_SECONDS", 3600)
    mirror.start()
    eventually(lambda: "lag_seconds" in mirror.task.progress)
    mirror.change("ALTER TABLE t ALTER n TYPE numeric(9, 3); INSERT INTO t VALUES (1.125)")
    assert eventually(lambda: mirror.rows("SELECT n::text FROM t")) == [("1.125",)]


@pytest.mark.parametrize(
    ("ddl", "cause"),
    [
        ("ALTER TABLE t RENAME v TO w", "t no longer has the column v"),
        ("ALTER TABLE t ALTER id TYPE text", "id of t was integer, and is now text"),
        ("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v)", "The key of t is now v"),
        ("DROP PUBLICATION {slot}; INSERT INTO t VALUES (3)", "publication"),
    ],
)
@pytest.mark.slow
def test_what_cannot_be_followed_halts_until_a_resync(mirror, ddl, cause):
    mirror.change(ddl.format(slot=slot_of(mirror.job.task_id)))
    message = mirror.failure(Halted)
    assert cause in message and message.endswith("flowledger task resync")
    assert mirror.resync().is_same()


@pytest.mark.slow
def test_a_later_table_is_copied_and_a_dropped_one_is_left(mirror, capsys):
    mirror.change(
        "CREATE SCHEMA s; CREATE TABLE s.later (id int PRIMARY KEY); INSERT INTO s.later VALUES (1)"
        "; DELETE FROM t WHERE id = 1"
    )
    mirror.settle().change("INSERT INTO s.later VALUES (2)")
    assert mirror.is_same() == {"tables": "2", "rows": "3"}
    assert copies(capsys) == ["s.later"]
    mirror.change("DROP TABLE t")
    assert mirror.settle().rows("SELECT id FROM t") == [(2,)]


@pytest.mark.slow
def test_a_partitioned_table_is_one_table_through_all_that_happens_to_its_parts(new_mirror, capsys):
    mirror = new_mirror(
        "postgresql",
        "postgresql",
        "CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY LIST (id); "
        "CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); INSERT INTO p VALUES (1, 'a')",
        origin={"table": "p"},
    )
    mirror.start().settle().change("CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2)")
    mirror.settle().change("UPDATE p SET id = 2; INSERT INTO p VALUES (1, 'b')")
    assert mirror.is_same()["rows"] == "2" and copies(capsys) == ["p"]
    for ddl, ids in (
        (
            "CREATE TABLE p3 (v text, id int PRIMARY KEY); INSERT INTO p3 VALUES ('c', 3); "
            "ALTER TABLE p ATTACH PARTITION p3 FOR VALUES IN (3)",
            [1, 2, 3],
        ),
        ("TRUNCATE p1", [2, 3]),
        ("ALTER TABLE p DETACH PARTITION p2", [3]),
    ):
        mirror.change(ddl)
        assert mirror.settle().rows("SELECT id FROM p ORDER BY id") == [(id,) for id in ids]


@pytest.mark.slow
def test_an_idle_mirror_lets_go_of_the_wal_of_other_tables(mirror, url_on):
    execute(url_on("postgresql"), "CREATE TABLE noise AS SELECT generate_series(1, 1000)")
    [(written,)] = mirror.in_source("SELECT pg_current_wal_lsn()::text")
    confirmed = "SELECT confirmed_flush_lsn::text FROM pg_replication_slots WHERE database = "
    eventually(
        lambda: lsn_of(mirror.in_source(f"{confirmed} current_database()")[0][0]) >= lsn_of(written)
    )
    assert int(mirror.do("measure")["wal_bytes"]) > 0


def test_a_drop_leaves_nothing_and_the_lost_slot_halts_the_mirror(mirror):
    mirror.stop()
    for _ in range(2):
        mirror.do("drop")
    slots = "SELECT 1 FROM pg_replication_slots WHERE database = current_database()"
    assert mirror.in_source(f"{slots} UNION ALL SELECT 1 FROM pg_publication") == []
    assert mirror.do("measure") == {"wal_bytes": "0"}
    mirror.change("DELETE FROM t WHERE id = 1")
    assert "is gone, so changes would be missed" in mirror.start().failure(Halted)
    assert mirror.resync().is_same()["rows"] == "1"
    mirror.stop()
    eventually(lambda: not mirror.in_source(f"{slots} AND active"))
    settings = Replicate.model_validate(mirror.settings)
    by_hand = settings.leftovers(mirror.job.task_id, {"shop": "postgresql"}).sql
    mirror.rows(by_hand)  # in another database of the server
    assert mirror.in_source(slots)
    mirror.change(by_hand, by_hand)
    assert mirror.in_source(slots) == []


@pytest.mark.slow
def test_a_target_that_was_restored_halts_the_mirror(mirror):
    mirror.stop()
    mirror.rows("UPDATE flowledger_mirrors SET log_position = '0/1'")
    assert "The target is behind its slot" in mirror.start().failure(Halted)


def test_a_second_runner_fences_the_first(mirror, cleanup):
    second = Mirror(mirror.source, mirror.target)
    second.job = mirror.job
    cleanup.callback(second.stop)
    mirror.rows("UPDATE flowledger_mirrors SET runner = 'another'")
    mirror.change("INSERT INTO t VALUES (3, 'c')")
    assert "Another runner has taken this mirror over" in mirror.failure()
    assert mirror.rows("SELECT count(*) FROM t") == [(2,)]
    mirror.start().settle()
    assert second.start().is_same()["rows"] == "3"
    assert eventually(lambda: mirror.error)


@pytest.mark.slow
def test_compare_names_the_rows_that_differ(mirror, capsys, monkeypatch):
    mirror.rows("UPDATE t SET v = 'tampered' WHERE id = 2")
    assert "t differs from the source. To copy" in mirror.refusal("compare")
    assert "Only in the target: id = '2', v = 'tampered'" in capsys.readouterr().out
    mirror.stop()
    monkeypatch.setattr(comparing, "ANSWER_SECONDS", 0)
    assert "may only be behind" in mirror.refusal("compare")


def test_a_table_with_no_key_is_given_an_identity_and_may_gain_a_key(new_mirror):
    mirror = new_mirror("postgresql", "sqlite", "CREATE TABLE t AS SELECT 1 AS n")
    mirror.start().settle().change("UPDATE t SET n = 2")
    assert mirror.settle().rows("SELECT n FROM t") == [(2,)]
    mirror.change("ALTER TABLE t ADD PRIMARY KEY (n)", "UPDATE t SET n = 3")
    assert mirror.settle().rows("SELECT n FROM t") == [(3,)]


@pytest.mark.slow
def test_a_new_partition_of_a_table_with_no_key_is_given_an_identity(new_mirror):
    mirror = new_mirror("postgresql", "sqlite", "CREATE TABLE p (n int) PARTITION BY RANGE (n)")
    mirror.start().settle().change("CREATE TABLE p1 PARTITION OF p DEFAULT")
    mirror.settle().change("INSERT INTO p VALUES (1), (1), (5)", "UPDATE p SET n = 2 WHERE n = 1")
    assert mirror.settle().rows("SELECT n FROM p ORDER BY n") == [(2,), (2,), (5,)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "tables",
    [
        "CREATE TABLE t (n int); ALTER TABLE t REPLICA IDENTITY NOTHING",
        "CREATE TABLE p (n int) PARTITION BY RANGE (n); "
        "CREATE TABLE t PARTITION OF p (PRIMARY KEY (n)) DEFAULT",
    ],
)
def test_an_identity_that_others_may_rely_on_is_left_to_its_owner(new_mirror, tables):
    mirror = new_mirror("postgresql", "sqlite", tables, "INSERT INTO t VALUES (1)")
    remedy = mirror.start().failure().rpartition(": ")[2]
    assert remedy == "ALTER TABLE t REPLICA IDENTITY FULL;"
    mirror.change("UPDATE t SET n = 2", remedy)
    assert mirror.start().is_same()["rows"] == "1"


@pytest.mark.slow
def test_a_table_in_use_is_not_published_without_its_identity(new_mirror, logical, monkeypatch):
    monkeypatch.setattr(postgres, "_LOCK_TRIES", 1)
    mirror = new_mirror("postgresql", "sqlite", "CREATE TABLE t AS SELECT 1 AS n")
    with psycopg.connect(logical.conninfo(mirror.source)) as reader:
        reader.execute("TABLE t")
        assert "a long transaction keeps the mirror" in mirror.start().failure()
        mirror.change("UPDATE t SET n = 2")
    assert mirror.start().settle().rows("SELECT n FROM t") == [(2,)]


@pytest.mark.slow
def test_a_source_that_is_not_set_up_is_told_what_to_run(new_mirror, databases, logical):
    plain = new_mirror(f"postgresql:///?{urlencode(conninfo_to_dict(databases()))}", "sqlite")
    assert "ALTER SYSTEM SET wal_level = logical;" in plain.start().failure()
    url = logical.create()
    execute(url, f"{T}; CREATE ROLE reader LOGIN PASSWORD 'secret'")
    mirror = new_mirror(f"postgresql://reader:secret@{url.partition('@')[2]}", "sqlite")
    for expected in ("ALTER ROLE reader REPLICATION", "GRANT CREATE", "ALTER TABLE t OWNER TO"):
        remedy = mirror.start().failure().rpartition(": ")[2]
        assert remedy.startswith(expected)
        execute(url, remedy)
    assert mirror.start().is_same()


@pytest.mark.slow
def test_tables_of_the_target_are_taken_only_if_empty(new_mirror):
    mirror = new_mirror("postgresql", "postgresql", T)
    mirror.rows("CREATE TABLE t (id smallint PRIMARY KEY); INSERT INTO t VALUES (7)")
    assert "has rows that this mirror did not write" in mirror.start().failure()
    mirror.rows("DELETE FROM t")
    assert "t has no column v. Add it, or give `new_columns: add`." in mirror.start().failure()
    mirror.settings["new_columns"] = "add"
    assert mirror.start().is_same()
    assert "is written by the mirror" in new_mirror(mirror.source, mirror.target).start().failure()


@pytest.mark.slow
def test_a_value_that_the_target_would_alter_halts_the_mirror(new_mirror):
    mirror = new_mirror("postgresql", "sqlite", "CREATE TABLE t (id int PRIMARY KEY, x float8)")
    mirror.start().settle().change("INSERT INTO t VALUES (1, 'NaN')")
    assert "t cannot take a row. In column x: the value is not a number" in mirror.failure(Halted)
    mirror.settings["types"] = {"t.x": "text"}
    assert mirror.resync().settle().rows("SELECT x FROM t") == [("NaN",)]


@pytest.mark.slow
def test_a_schema_of_the_same_database_is_not_mirrored_into_itself(new_mirror, logical):
    url = logical.create()
    same = f"{url}&application_name=other"
    itself = new_mirror(url, same, T, origin={"table": "t"})
    assert "t would be mirrored into itself" in itself.start().failure(Halted)
    mirror = new_mirror(url, same, to={"schema": "raw"}).start().settle()
    with psycopg.connect(logical.conninfo(url)) as open:
        open.execute("INSERT INTO t VALUES (3, 'uncommitted')")
        mirror.change("INSERT INTO t VALUES (4, 'committed')")
        assert mirror.settle().rows("SELECT count(*) FROM raw.t") == [(3,)]
    assert mirror.is_same() == {"tables": "1", "rows": "4"}


@pytest.mark.slow
def test_a_truncate_is_followed_in_its_place_and_with_no_new_stream(mirror, capsys):
    mirror.change("INSERT INTO t VALUES (3, 'gone'); TRUNCATE t; INSERT INTO t VALUES (1, 'new')")
    assert mirror.settle().rows("SELECT * FROM t") == [(1, "new")]
    mirror.change("ALTER TABLE t ALTER v SET NOT NULL")
    assert mirror.settle() and capsys.readouterr().out == ""


@pytest.mark.slow
@pytest.mark.parametrize("identity", ["DEFAULT", "FULL", "USING INDEX other"])
def test_each_identity_finds_a_row_whose_key_is_toasted_too(new_mirror, identity):
    mirror = new_mirror(
        "postgresql",
        "postgresql",
        "CREATE TABLE t (id text, u int NOT NULL, n int, doc text, twice int GENERATED ALWAYS AS "
        "(n * 2) STORED, PRIMARY KEY (id) INCLUDE (n)); CREATE UNIQUE INDEX other ON t (u); "
        "ALTER TABLE t ALTER id SET STORAGE EXTERNAL, ALTER doc SET STORAGE EXTERNAL, "
        f"REPLICA IDENTITY {identity}; "
        "INSERT INTO t VALUES (repeat('k', 2100), 1, 0, repeat('d', 9000))",
    )
    mirror.start().settle()
    for change in ("n = 1", "u = 2", "id = id || 'x'"):
        mirror.change(f"UPDATE t SET {change}")
        assert mirror.settle().rows("TABLE t") == mirror.in_source("TABLE t")


@pytest.mark.slow
def test_a_virtual_column_is_left_out_unless_the_source_would_then_refuse_updates(mirror):
    mirror.change("ALTER TABLE t ADD w int GENERATED ALWAYS AS (id) VIRTUAL; UPDATE t SET v = 'z'")
    assert mirror.settle().rows("TABLE t ORDER BY id") == [(1, "z"), (2, "z")]
    mirror.change("CREATE TABLE u (LIKE t INCLUDING ALL); ALTER TABLE u REPLICA IDENTITY FULL")
    assert "u has a virtual column" in mirror.failure()
    mirror.change("UPDATE u SET v = ''")


@pytest.mark.slow
def test_odd_names_and_another_encoding_are_taken_as_they_are(new_mirror, logical):
    url = logical.create("TEMPLATE template0 ENCODING LATIN1 LOCALE_PROVIDER libc")
    name, column = '"é.${x} 1% {0} :a"', '"é ""%s"" ${y} :b"'
    create = f"CREATE TABLE {name} ({column} text PRIMARY KEY, n int)"
    mirror = new_mirror(url, "postgresql", create, f"INSERT INTO {name} VALUES ('ä', 1)")
    mirror.start().settle().change(f"UPDATE {name} SET {column} = 'ö'")
    assert mirror.is_same() and mirror.rows(f"TABLE {name.replace('.', '_')}") == [("ö", 1)]


@pytest.mark.slow
def test_a_slot_that_the_source_has_given_up_halts_the_mirror(new_mirror):
    with postgres_server(fsync="off", max_slot_wal_keep_size="1MB") as server:
        mirror = new_mirror(server.create(), "sqlite", T).start().settle()
        mirror.stop()
        mirror.change(*["UPDATE t SET v = v || 'x'; SELECT pg_switch_wal()"] * 3, "CHECKPOINT")
        assert "past max_slot_wal_keep_size" in mirror.start().failure(Halted)
        assert mirror.resync().is_same()
        mirror.stop()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "names", "cause"),
    [
        ("", ["p", "p1"], "p1 is a partition of p"),
        ("UNLOGGED", ["p"], "ALTER TABLE p1 SET LOGGED;"),
    ],
)
def test_a_partition_whose_changes_would_not_come_is_refused(new_mirror, kind, names, cause):
    tables = (
        "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id); "
        f"CREATE {kind} TABLE p1 PARTITION OF p DEFAULT"
    )
    mirror = new_mirror("postgresql", "sqlite", tables, origin={"tables": names})
    assert cause in mirror.start().failure()


@pytest.mark.slow
def test_names_that_differ_only_in_case_do_not_share_a_table(new_mirror):
    tables = f'{T}; CREATE TABLE "T" (LIKE t INCLUDING ALL)'
    assert "would both go to" in new_mirror("postgresql", "sqlite", tables).start().failure(Halted)
    assert new_mirror("postgresql", "postgresql", tables).start().is_same()["tables"] == "2"


@pytest.mark.slow
def test_a_table_is_followed_once_it_has_a_column(mirror):
    mirror.change("CREATE TABLE u ()")
    mirror.settle().change("ALTER TABLE u ADD n int; INSERT INTO u VALUES (1)")
    assert mirror.settle().rows("TABLE u") == [(1,)]


@pytest.mark.slow
def test_an_exclusion_that_leaves_nothing_out_is_noted(new_mirror, capsys):
    new_mirror("postgresql", "sqlite", T, origin={"tables": "*", "exclude": "T"}).start().settle()
    assert "`exclude` names T, which is no table" in capsys.readouterr().out
