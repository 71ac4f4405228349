"""Archiving as an operator meets it."""

import psycopg
import pytest

from infra.audit.contents import portions, read_portion, referred_to
from infra.server.logs import read_log
from projections.log_chunks import chunks_of
from tests.support.cli import Cli, invoke
from tests.support.client import shell
from tests.support.clock import eventually
from tests.support.ledger import archive_all, lines, tamper


@pytest.fixture
def database(database_url):
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute("SET search_path = flowledger")
        yield connection


def count(database, what):
    return database.execute(f"SELECT count(*) FROM {what}").fetchone()[0]


def test_nobody_can_tell_what_is_archived(admin, database, databases, tmp_path):
    cli = Cli(admin)
    admin.apply("w", {"a": shell("seq 100000"), "b": shell("echo b", after=["a"])})
    admin.run("w")
    id, size = admin.instance("w.b")["id"], admin.put("triggers/t", {"cycle": "day"})["position"]
    paths = [
        *(f"/ledger/{what}" for what in ("events", "values", "leaves", "contents")),
        *(f"instances/{id}/{what}" for what in ("timeline", "log", "provenance")),
        f"instances/{admin.instance('w.a')['id']}/log?offset=200000",
        *("/events", "history", "changes", f"tasks/w.a?as_of={size - 3}"),
        f"/ledger/proof/inclusion?position=7&size={size}",
    ]

    def answers():
        return [admin.send("GET", path).raise_for_status().content for path in paths]

    before = answers()
    assert cli.json("archive") == {"events": 0}

    done = cli("archive", "--older-than", "0s")

    assert (done.out, count(database, "events")) == (f"Archived {size - 1} events.\n", 1)
    assert "Archiving" in done.err
    assert count(database, "log_chunks WHERE ended_at IS NULL OR length(content) > 70000") == 0
    assert count(database, "log_chunks WHERE sizes IS NULL AND length(content) > 100") == 0
    assert answers() == before
    cli("audit", "verify")
    admin.post("/ledger/rebuild")
    assert answers() == before
    admin.post(f"instances/{id}/rerun")
    assert admin.instance("w.b", "succeeded")["attempts"] == 2


def test_a_backup_holds_what_is_archived(start_server, database_url, databases, tmp_path):
    api = start_server().admin
    api.apply("w", {"a": shell("echo kept")})
    api.run("w")
    Cli(api)("archive", "--older-than", "0s")
    own = {"FLOWLEDGER_DATABASE_URL": database_url, "FLOWLEDGER_DATA_DIR": tmp_path / "data"}
    new = {"FLOWLEDGER_DATABASE_URL": databases(), "FLOWLEDGER_DATA_DIR": tmp_path / "new"}

    assert invoke("backup", tmp_path / "backup.zip", **own).code == 0
    assert invoke("restore", tmp_path / "backup.zip", **new).code == 0

    copy = start_server(data_dir=tmp_path / "new", database_url=new["FLOWLEDGER_DATABASE_URL"])
    assert copy.admin.log("w.a") == "kept\n"
    Cli(copy.admin)("archive", "--older-than", "0s")
    assert copy.admin.log("w.a") == "kept\n"


def test_history_is_packed_in_the_background_once_it_is_a_week_old(
    start_server, clock, database, monkeypatch
):
    monkeypatch.setattr("infra.background.archiver.LONGEST_INTERVAL", 0.05)
    api = start_server(clock).admin
    old = api.put("triggers/old", {"cycle": "day"})["position"]
    clock.advance(days=2)
    api.apply("w", {"a": shell()})

    clock.advance(days=6)

    eventually(lambda: count(database, f"event_packs WHERE last = {old}"))
    assert "not a duration" in Cli(api)("archive", "--older-than", "soon", expect=1).err


def test_a_pack_that_was_changed_fails_the_audit(admin, database):
    cli = Cli(admin)
    admin.apply("w", {"a": shell(), "b": shell()})
    cli("archive", "--older-than", "0s")
    database.execute("SET session_replication_role = replica")  # switches the triggers off
    database.execute("CREATE TEMP TABLE whole AS TABLE event_packs")

    def position_of_the_fault():
        found = cli.json("audit", "verify", "--no-read-models", expect=1)
        database.execute("SET session_replication_role = replica")
        database.execute("DELETE FROM event_packs; INSERT INTO event_packs TABLE whole")
        return found["position"]

    for change in ("streams = streams[2:]", "topics = '{}'", "content = substr(content, 1, 99)"):
        database.execute(f"UPDATE event_packs SET {change}")
        assert position_of_the_fault() == 1
    database.execute("DELETE FROM event_packs")
    assert position_of_the_fault() == 1
    tamper(database, 6, lambda line: line.replace(b'"actor":"admin"', b'"actor":"nobod"'))
    assert position_of_the_fault() == 6


def test_a_log_keeps_its_pieces_and_holes_though_it_is_archived_while_it_is_read(world):
    world.apply("w", {"a": shell()}, schedule={"cycle": "day"})
    world.go_to("2027-01-05T00:00:00Z")
    [attempt] = world.start()
    world.finish(attempt, log_hash="ab" * 32, log_size=14)
    id, chunks = attempt.instance.id, {0: b"\x28\xb5\x2f\xfd", 4: b"ab", 6: b"cde", 12: b"fg"}
    with world.ledger.datastore.get_connection() as connection:
        for start, chunk in chunks.items():
            connection.execute("INSERT INTO log_chunks VALUES (%s, 1, %s, %s)", [id, start, chunk])
        contents = referred_to(lines(connection))
        [portion] = portions(connection, contents)

        archive_all(world)

        assert len(world.sql("SELECT FROM log_chunks")) == 2
        assert portions(connection, contents) == [portion]
        assert {
            r["start"]: r["content"] for r in read_portion(connection, contents, portion)
        } == chunks
        assert list(chunks_of(connection, id, 1)) == list(chunks.values())
        assert [read_log(connection, id, 1, at) for at in (5, 9, 13)] == [b"bcde", b"", b"g"]
