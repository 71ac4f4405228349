import psycopg

from domain.audit.contents import PRUNED
from domain.installation.installation import LogsPruned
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
