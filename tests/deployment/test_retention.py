import psycopg

from domain.audit.contents import PRUNED
from domain.installation.installation import LogsPruned
from infra.server.logs import is_pruned, logs_ended_before
from tests.support.cli import Cli, invoke
from tests.support.client import shell
from tests.support.clock import eventually


def test_a_pruned_log_says_so_and_is_told_from_one_that_was_removed(
    start_server, clock, database_url, databases, tmp_path, monkeypatch
):
    monkeypatch.setattr("infra.background.retention.INTERVAL", 0.05)
    api = start_server(clock, log_retention_days=30).admin
    cli = Cli(api)
    api.apply("old", {"loud": shell("echo old"), "quiet": shell()})
    api.apply("new", {"loud": shell("echo new")})
    api.run("old")
    clock.advance(days=20)
    api.run("new")
    before = api.send("GET", "/ledger/events").content

    clock.advance(days=11)

    eventually(lambda: "was pruned, with all that ended before 2027-01-05" in api.log("old.loud"))
    assert (api.log("old.quiet"), api.log("new.loud")) == ("", "new\n")
    assert api.send("GET", "/ledger/events").content.startswith(before)
    assert LogsPruned.event_type == PRUNED
    cli("audit", "export", tmp_path / "export")
    cli("audit", "evidence", tmp_path / "pack", "--instance", api.instance("old.loud")["id"])
    cli("audit", "verify", tmp_path / "pack")
    for what in ([], [tmp_path / "export"]):
        found = cli.json("audit", "verify", *what)
        assert (found["contents"], found["pruned_logs"]) == (1, 1)
    elsewhere = {"FLOWLEDGER_DATABASE_URL": databases(), "FLOWLEDGER_DATA_DIR": tmp_path / "new"}
    assert invoke("audit", "restore", tmp_path / "export", **elsewhere).code == 0

    with psycopg.connect(database_url) as connection:
        connection.execute("DELETE FROM flowledger.log_chunks")
    (tmp_path / "export" / "contents.jsonl").write_text("")

    assert api.log("new.loud") == ""
    for what in ([], [tmp_path / "export"]):
        complaint = cli("audit", "verify", *what, expect=1).err
        assert api.instance("new.loud")["id"] in complaint
        assert "is missing" in complaint


def test_each_attempts_log_ages_from_its_own_end(world):
    world.apply("w", {"a": shell(retries=2, retry_delay="1h")}, schedule={"cycle": "day"})
    for hour in (0, 2):
        world.go_to(f"2027-01-05T0{hour}:00:00Z")
        world.run_all(lambda instance: "error")
    world.go_to("2027-01-05T04:00:00Z")
    [running] = world.start()
    id = running.instance.id

    def at(hour):
        return world.clock.now.replace(hour=hour)

    with world.ledger.datastore.get_connection() as connection:
        chunks = "INSERT INTO log_chunks SELECT %s, n, 0, 'x' FROM generate_series(1, 3) n"
        connection.execute(chunks, [id])

        assert logs_ended_before(connection, at(0)) == []
        assert logs_ended_before(connection, at(1)) == [(id, 1)]
        assert logs_ended_before(connection, at(9)) == [(id, 1), (id, 2)]
        assert logs_ended_before(connection, at(9), after=(id, 1)) == [(id, 2)]
        connection.execute("DELETE FROM log_chunks")
        assert [is_pruned(connection, id, n, at(1)) for n in (1, 2, 3)] == [True, False, False]
