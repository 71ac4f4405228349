"""Archived short logs share rows, and are read, backed up, exported and pruned as the others."""

from datetime import timedelta

import psycopg
import pytest

from infra.server import logs
from projections import sorted_maps
from projections.log_chunks import chunks_of
from projections.packed_logs import delete_logs
from tests.support.cli import Cli, invoke
from tests.support.client import shell
from tests.support.ledger import archive_all

PACKED = [[b"a\n"], [b"one\n", "tw\u00f6\x00\n".encode()], [b'"\\'], [b"b"]]
LEFT = [[b"\xff"], [b"\xc3", b"\xb6"], [b"x" * 1001]]


@pytest.fixture
def printed(world, monkeypatch):
    """Each log's chunks, by instance. They are archived."""
    monkeypatch.setattr(sorted_maps, "SMALL_CHUNK_CHARACTERS", 120)
    mixed = [*PACKED[:2], *LEFT, *PACKED[2:]]
    world.apply("w", {f"t{n}": shell() for n in range(len(mixed))}, schedule={"cycle": "day"})
    world.go_to("2027-01-05T00:00:00Z")
    found, statement = {}, "INSERT INTO log_chunks VALUES (%s, 1, %s, %s) RETURNING 1"
    for attempt, chunks in zip(world.start(), mixed, strict=True):
        for n, chunk in enumerate(chunks):
            world.sql(statement, attempt.instance.id, sum(map(len, chunks[:n])), chunk)
        world.finish(attempt, log_hash="ab" * 32, log_size=sum(map(len, chunks)))
        found[attempt.instance.id] = chunks
    archive_all(world)
    return found


def test_a_short_log_of_text_is_packed_and_keeps_its_chunks(world, printed):
    assert len(world.sql("SELECT FROM log_chunks")) == len(LEFT)
    with world.ledger.datastore.get_connection() as connection:
        for id, chunks in printed.items():
            assert list(chunks_of(connection, id, 1)) == chunks
            assert logs.read_log(connection, id, 1, 1) == b"".join(chunks)[1:]
            assert logs.end_of_log(connection, id, 1) == b"".join(chunks).decode(errors="replace")
            assert list(chunks_of(connection, id, 2)) == []


def test_packed_logs_are_pruned_in_turn_with_the_others(world, printed, monkeypatch):
    monkeypatch.setattr(logs, "LOGS_A_DELETION", 2)
    later, left, after = world.clock() + timedelta(seconds=1), sorted(printed), ("", 0)
    with world.ledger.datastore.get_connection() as connection:
        assert logs.logs_ended_before(connection, world.clock()) == []

        while old := logs.logs_ended_before(connection, later, after):
            delete_logs(connection, old)
            assert old == [(id, 1) for id in left[:2]]
            left, after = left[2:], old[-1]
            assert [id for id in sorted(printed) if any(chunks_of(connection, id, 1))] == left

    assert left == world.sql("SELECT FROM packed_logs") == []


def test_a_packed_log_is_restored_and_audited(admin, database_url, databases, tmp_path):
    cli = Cli(admin)
    admin.apply("w", {"a": shell("echo hello")})
    admin.run("w")
    cli("archive", "--older-than", "0s")
    cli("audit", "export", tmp_path / "export")
    assert cli.json("audit", "verify", tmp_path / "export")["contents"] == 1
    here = {"FLOWLEDGER_DATABASE_URL": database_url, "FLOWLEDGER_DATA_DIR": tmp_path / "data"}
    there = {"FLOWLEDGER_DATABASE_URL": databases(), "FLOWLEDGER_DATA_DIR": tmp_path / "new"}

    assert invoke("backup", tmp_path / "backup.zip", **here).code == 0
    assert invoke("restore", tmp_path / "backup.zip", **there).code == 0

    query = "SELECT * FROM flowledger.packed_logs"
    with psycopg.connect(there["FLOWLEDGER_DATABASE_URL"]) as connection:
        [restored] = connection.execute(query)
    with psycopg.connect(database_url) as connection:
        assert connection.execute(query).fetchall() == [restored]
        connection.execute("DELETE FROM flowledger.packed_logs")
    assert "is missing" in cli("audit", "verify", expect=1).err
