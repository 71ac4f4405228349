"""MariaDB as the source: its values in the binlog, its DDL, and what it must be set up with."""

import struct

import pytest

from infra.task_types.replicate.logs.binlog_json import text_of
from infra.task_types.replicate.logs.binlog_statements import bare, effect_of
from infra.worker.running import Halted
from tests.support.sources import mariadb_server
from tests.task_types.warehouse import execute

T = "CREATE TABLE t (id int PRIMARY KEY, v text)", "INSERT INTO t VALUES (1, 'a'), (2, 'b')"
VALUES = {
    "tinyint": ["-128", "127"],
    "tinyint(1)": ["1", "0"],
    "smallint unsigned": ["65535", "0"],
    "mediumint": ["-8388608", "8388607"],
    "int unsigned zerofill": ["4294967295", "1"],
    "bigint unsigned": ["18446744073709551615", "0"],
    "decimal(65,30)": ["-" + "9" * 35 + "." + "0" * 29 + "1", "0"],
    "decimal(9,0)": ["-1", "999999999"],
    "decimal(4,4)": ["-0.0100", "0.9999"],
    "float": ["0.1", "3.4e38"],
    "float(7,3)": ["1234.567", "-0.001"],
    "double": ["0.30000000000000004", "-1e-300"],
    "bit(1)": ["1", "0"],
    "bit(64)": ["18446744073709551615", "256"],
    "year": ["2155", "0"],
    "date": ["'9999-12-31'", "'0000-00-00'"],
    "time": ["'-838:59:59'", "'00:00:01'"],
    "time(1)": ["'-00:00:00.1'", "'12:00:00.5'"],
    "time(4)": ["'-01:02:03.0004'", "'838:59:59'"],
    "time(6)": ["'-00:00:01.000001'", "'00:00:00'"],
    "datetime": ["'1000-01-01 00:00:00'", "'2027-00-00 01:02:03'"],
    "datetime(3)": ["'2027-03-28 02:30:00.120'", "'0000-00-00 00:00:00'"],
    "timestamp(6) NULL": ["'2038-01-18 00:00:00.999999'", "'0000-00-00 00:00:00'"],
    "char(3)": ["'a '", "''"],
    "char(200)": ["'😀'", "REPEAT('é', 200)"],
    "varchar(300)": ["'a\\0b '", "REPEAT('é', 300)"],
    "varchar(9) CHARSET latin1": ["'€é'", "X'81'"],
    "varchar(9) CHARSET utf16": ["'😀'", "''"],
    "text CHARSET cp1251": ["'я'", "''"],
    "longtext": ["REPEAT('x', 70000)", "''"],
    "binary(4)": ["X'0100'", "X''"],
    "varbinary(9)": ["X'00ff00'", "X''"],
    "mediumblob": ["X'00'", "X''"],
    "json": ["""'{"a": [1.10]}'""", "'null'"],
    r"enum('a', 'it''s', 'x,\\y')": ["'it''s'", "3"],
    "set('a', 'b', 'c')": ["'a,c'", "''"],
    "uuid": ["'123e4567-e89b-12d3-a456-426655440000'", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"],
    "inet6": ["'2001:db8:0:1:1:1:1:0'", "'::ffff:1.2.3.4'"],
    "inet4": ["'10.0.0.0'", "'1.2.3.4'"],
    "point": ["POINT(1, 2)", "POINT(0, 0)"],
}


@pytest.fixture
def mirror(new_mirror):
    return new_mirror("mysql", "postgresql", *T).start().settle()


def in_one_session(url, *statements):
    execute(url, f"BEGIN NOT ATOMIC {'; '.join(statements)}; END")


@pytest.mark.parametrize("target", ["mysql", "sqlite"])
def test_values_come_alike_from_the_snapshot_and_the_log(new_mirror, target):
    """In SQLite they are kept as the very texts that came."""
    names = [f"c{place}" for place in range(len(VALUES))]
    columns = ", ".join(map(" ".join, zip(names, VALUES, strict=True)))
    rows = ", ".join(f"({', '.join(row)})" for row in zip(*VALUES.values(), strict=True))
    insert = f"INSERT INTO t ({', '.join(names)}) VALUES {rows}"
    odd = [
        n for n, native in zip(names, VALUES, strict=True) if native.startswith(("date", "times"))
    ]
    types = dict.fromkeys(odd, "text") if target == "sqlite" else {}
    create = f"CREATE TABLE t (first int AS (c0 + 1) VIRTUAL, {columns}, UNIQUE (c29, c0))"
    mirror = new_mirror("mysql", target, create, insert, types=types).start().settle()
    copied = mirror.rows("SELECT * FROM t")
    mirror.change("DELETE FROM t", insert)
    assert mirror.settle().rows("SELECT * FROM t") == copied
    assert mirror.is_same()["rows"] == "2"


def test_ddl_and_new_files_of_the_binlog_are_followed(mirror):
    for statements in (
        ["FLUSH LOGS", "INSERT INTO t VALUES (3, 'c')", "FLUSH LOGS"],
        ["ALTER TABLE t ADD n int DEFAULT 7 AFTER id", "INSERT INTO t VALUES (4, 4, 'd')"],
        ["CREATE TABLE u LIKE t", "INSERT INTO u VALUES (9, 9, '')", "RENAME TABLE t TO o, u TO t"],
        ["/* why */ truncate `t`", "INSERT INTO t VALUES (5, 5, 'e')"],
    ):
        mirror.after(*statements)
        query = "SELECT id, n, v" if "FLUSH LOGS" not in statements else "SELECT id, v"
        query += " FROM t ORDER BY id"
        assert mirror.rows(query) == mirror.in_source(query), statements
    assert mirror.is_same()["tables"] == "2"


def test_rows_that_a_foreign_key_changes_are_not_missed(new_mirror, capsys):
    child = "CREATE TABLE c (id int PRIMARY KEY, t int, FOREIGN KEY (t) REFERENCES t (id) "
    child += "ON DELETE CASCADE ON UPDATE CASCADE)"
    rows = "INSERT INTO c VALUES (1, 1), (2, 2)"
    mirror = new_mirror("mysql", "sqlite", *T, child, rows, origin={"table": "c"})
    mirror.start().settle().change("UPDATE t SET v = 'no key'")
    assert mirror.settle() and capsys.readouterr().out.count("Copied") == 1
    mirror.change("DELETE FROM t WHERE id = 1")
    assert mirror.settle().rows("SELECT * FROM c") == [(2, 2)]
    mirror.change("UPDATE t SET id = 5")
    assert mirror.settle().rows("SELECT * FROM c") == [(2, 5)]


def test_rows_that_were_logged_and_rolled_back_are_not_kept(mirror):
    execute(mirror.source, f"CREATE DATABASE {(other := mirror.job.task_id)}")
    mirror.change(f"CREATE TABLE {other}.m (n int) ENGINE = MyISAM")
    in_one_session(
        mirror.source,
        "START TRANSACTION; INSERT INTO t VALUES (3, 'kept'); SAVEPOINT s",
        f"INSERT INTO t VALUES (4, 'undone'); INSERT INTO {other}.m VALUES (1)",
        "ROLLBACK TO s; COMMIT",
    )
    assert mirror.is_same()["rows"] == "3"


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("binlog_format = STATEMENT", "Keep binlog_format = ROW"),
        ("binlog_row_image = MINIMAL", "Keep binlog_row_image = FULL"),
    ],
)
def test_a_session_that_logs_too_little_halts_the_mirror(mirror, setting, cause):
    mirror.change(f"SET STATEMENT {setting} FOR UPDATE t SET v = 'z'")
    assert cause in mirror.failure(Halted)
    assert mirror.resync().is_same()


def test_a_binlog_that_is_gone_halts_the_mirror(mirror):
    mirror.stop()
    mirror.change("DELETE FROM t WHERE id = 1", "FLUSH LOGS", "RESET MASTER TO 900")
    assert "Changes would be missed, since the binlog" in mirror.start().failure(Halted)
    assert mirror.resync().is_same()["rows"] == "1"


def test_a_source_that_is_not_set_up_is_told_what_to_run(new_mirror, binlogged):
    with mariadb_server() as plain:
        assert "log_bin = binlog" in new_mirror(plain.create(), "sqlite").start().failure()
    url = binlogged.create()
    for each in (*T, "CREATE USER reader@localhost", "GRANT SELECT ON t TO reader@localhost"):
        execute(url, each)
    execute(url, "SET GLOBAL binlog_format = MIXED")
    mirror = new_mirror(f"mysql://reader@{url.partition('@')[2]}", "sqlite")
    for expected in ("SET GLOBAL binlog_format = 'ROW'", "GRANT REPLICATION SLAVE"):
        remedy = mirror.start().failure().rpartition(": ")[2]
        execute(url, remedy)
        assert remedy.startswith(expected)
    assert mirror.start().is_same()


@pytest.mark.parametrize(
    ("sql", "effect"),
    [
        ("TRUNCATE TABLE `shop` . `orders`", "truncates"),
        ("TRUNCATE other.orders", None),
        ("TRUNCATE Orders", "redefines"),
        ("ALTER TABLE orders ADD INDEX i (a(10), b), ALGORITHM=INPLACE", None),
        ("ALTER TABLE orders ADD INDEX (a), DROP b", "redefines"),
        ("ALTER TABLE orders DROP PARTITION p1", "redefines"),
        ("ALTER TABLE x EXCHANGE PARTITION p WITH TABLE orders", "redefines"),
        ("CREATE TABLE x (a int REFERENCES orders (id))", None),
        ("/*!40000 ALTER TABLE `orders` DISABLE KEYS */", None),
        ("DROP TABLE `x`,`orders` /* generated by server */", "redefines"),
        ("DROP DATABASE shop", "redefines"),
        ("ANALYZE TABLE orders", None),
        ("-- note\nUPDATE a_view SET n = 1", "writes"),
    ],
)
def test_what_a_statement_means_for_a_table(sql, effect):
    found = effect_of(bare(sql), "shop", {("shop", "orders"): "raw.orders"})
    assert (found.kind if found and found.tables else None) == effect


def test_mysqls_binary_json_is_spelled_as_its_server_does():
    array = struct.pack("<HHBHBHBHd", 3, 21, 5, 2**16 - 1, 4, 0, 11, 13, 1e-7)
    entries = struct.pack("<HHHHHHBHBH", 2, 44, 18, 1, 19, 1, 12, 20, 2, 23)
    content = b"\0" + entries + b"ab" + b"\2" + "é".encode() + array
    assert text_of(content) == '{"a": "é", "b": [-1, null, 1e-7]}'
