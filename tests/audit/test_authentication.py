"""Someone who can write to the database, and has no key, appends to the ledger."""

import json
import shutil

import psycopg
import pytest

from infra.audit.restoring import Loader
from infra.ledger.tree import tree_at
from tests.support.cli import Cli, invoke
from tests.support.ledger import lines
from tests.support.outages import failed_checks


@pytest.fixture
def database(database_url):
    options = {"autocommit": True, "row_factory": psycopg.rows.dict_row}
    with psycopg.connect(database_url, **options) as connection:
        connection.execute("SET session_replication_role = replica; SET search_path = flowledger")
        yield connection


def forge(database):
    """Append a well-formed event, with the right hashes and the MAC of the commit before."""
    [last] = database.execute("SELECT * FROM events ORDER BY notification_id DESC LIMIT 1")
    position, loader = last["notification_id"] + 1, Loader(database)
    loader.tree = tree_at(database, position - 1)
    event = json.loads(lines(database)[-1]) | {"subject": "project_forged", "position": position}
    loader.event(json.dumps(event).encode())
    loader.flush()
    statement = "UPDATE events SET mac = %s WHERE notification_id = %s"
    database.execute(statement, [last["mac"], position])
    return position


def create(api, name, **options):
    return api.post("/projects", {"name": name}, **options)


def assert_refused(api, position):
    assert f"position {position} to {position}" in create(api, "next", expect=503)["detail"]
    assert "No server" in api.get("/ledger/checkpoint", expect=409)["detail"]
    assert all(each["size"] < position for each in api.items("/ledger/checkpoints"))


def test_a_forged_event_is_never_signed_and_an_admin_has_it_removed(
    start_server, database, database_url, tmp_path
):
    api = start_server().admin
    create(api, "one")
    position = forge(database)

    assert_refused(api, position)
    assert failed_checks(api) == {"ledger"}
    assert not Cli(api).json("audit", "verify", expect=1)["verified"]
    folder = {
        "FLOWLEDGER_DATA_DIR": str(tmp_path / "data"),
        "FLOWLEDGER_DATABASE_URL": database_url,
    }
    assert "none was taken" in invoke("backup", tmp_path / "b.zip", **folder).err
    Cli(api)("outage", "accept-loss", position, "--dry-run")
    assert_refused(api, position)

    Cli(api)("outage", "accept-loss", position)

    skipped, accepted = api.items("/events", after=position - 1)
    assert skipped["type"] == "flowledger.installation.position_skipped"
    assert accepted["data"]["foreign"] == position
    assert "project_forged" in (tmp_path / "data/foreign-events-1.jsonl").read_text()
    assert create(api, "two") and Cli(api).json("audit", "verify")["verified"]


def test_a_forged_event_stays_removable_when_all_is_archived(start_server, database):
    api = start_server().admin
    create(api, "one")
    position = forge(database)

    api.send("POST", "/ledger/archive", {"older_than": "0s"})  # refused, if it has been noticed

    assert_refused(api, position)
    Cli(api)("outage", "accept-loss", position)
    assert create(api, "two") and Cli(api).json("audit", "verify")["verified"]


@pytest.mark.parametrize("lost", ["nothing", "secrets.key", "checkpoints.key", "the marks"])
@pytest.mark.slow
def test_a_restart_does_not_make_it_good_while_one_key_is_left(
    start_server, database, tmp_path, lost
):
    server = start_server()
    create(server.admin, "one")
    server.stop()
    position = forge(database)
    for file in (tmp_path / "data").glob("*-*" if lost == "the marks" else lost):
        shutil.rmtree(file) if file.is_dir() else file.unlink()

    assert_refused(start_server(accept_new_keys=True).admin, position)


def test_a_ledger_without_macs_is_trusted_once(start_server, database, tmp_path):
    start_server().stop()
    database.execute("UPDATE events SET mac = NULL")
    [trusted] = (tmp_path / "data").glob("trusted-*")
    trusted.unlink()

    server = start_server()
    assert server.admin.get("/ledger/checkpoint")
    server.stop()
    position = forge(database)

    assert_refused(start_server().admin, position)


def test_the_commits_of_a_server_with_new_keys_are_not_removed(start_server, tmp_path):
    old = start_server().admin
    new = start_server(data_dir=tmp_path / "new", accept_new_keys=True).admin
    position = create(new, "one")["position"]

    refusal = old.post("/outage/accept-loss", {"reached": position}, expect=503)

    assert "does not hold this database's" in refusal["detail"]
    assert create(new, "two")["position"] == position + 1
