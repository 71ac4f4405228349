"""A database superuser at work, on the test's own copy of a ledger."""

import shutil

import psycopg
import pytest

from domain.audit.commitments import erase, proved
from domain.audit.merkle import Frontier
from infra.ledger.marks import Mark
from tests.support.cli import Cli
from tests.support.ledger import lines, tamper
from tests.support.servers import ServerThread


def edit(database):
    tamper(database, 9, lambda line: line.replace(b'"actor":"admin"', b'"actor":"nobod"'))


@pytest.fixture(scope="module")
def installation(recorded, databases, tmp_path_factory):
    url, folder = databases(recorded.database), tmp_path_factory.mktemp("tampered") / "data"
    shutil.copytree(recorded.folder / "data", folder)
    with (
        ServerThread(data_dir=folder, database_url=url) as server,
        psycopg.connect(url, autocommit=True) as database,
    ):
        database.execute("SET session_replication_role = replica")  # switches the triggers off
        database.execute("SET search_path = flowledger, flowledger_views")
        yield server, database


@pytest.fixture
def database(installation):
    """All is put back afterwards."""
    server, database = installation
    tables = [
        "events",
        "checkpoints",
        "log_chunks",
        "attachments",
        "operations",
        "tasks",
        "members",
    ]
    [kept] = server.settings.data_dir.glob("checkpoint-*")
    note = kept.read_bytes()
    database.execute(";".join(f"CREATE TEMP TABLE old_{t} AS TABLE {t}" for t in tables))
    yield database
    undo = "DELETE FROM {0}; INSERT INTO {0} TABLE old_{0}; DROP TABLE old_{0}"
    database.execute(";".join(map(undo.format, tables)))
    kept.write_bytes(note)


@pytest.fixture
def cli(installation):
    return Cli(installation[0].admin)


def rehash(database):
    tree = Frontier()
    for position, state in enumerate(lines(database), 1):
        statement = "UPDATE events SET hashes = %s WHERE notification_id = %s"
        database.execute(statement, [tree.append(state), position])
    return tree


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda line: line.replace(b"cat rates", b"rm  rates"), "was changed"),
        (lambda line: line.replace(b"cat rates", b"rm rates"), "was changed"),
        (lambda line: erase(line, [0], "erasure_1"), "no erasure covers"),
        (proved, "values are missing"),
    ],
)
def test_a_value_that_was_changed_or_taken_away_is_found(installation, database, change, cause):
    position = next(n for n, line in enumerate(lines(database), 1) if b"cat rates" in line)
    tamper(database, position, change)

    verdict = installation[0].admin.send("GET", "/ledger/verification").text.splitlines()[-1]

    assert cause in verdict
    assert f'"position":{position}}}' in verdict


def test_an_untouched_installation_verifies(cli, recorded):
    kept = recorded.folder
    found = cli.json("audit", "verify", "--key", kept / "export/key", "--against", kept / "early")

    assert (found["events"], found["contents"]) == (recorded.size, 2)
    assert found["read_models"] > 10


@pytest.mark.parametrize(
    ("statement", "position"),
    [
        (edit, 9),
        ("UPDATE events SET state = substr(state, 1, 40) WHERE notification_id = 9", 9),
        ("UPDATE events SET topic = 'x' WHERE notification_id = 9", 9),
        ("UPDATE events SET originator_id = 'x' WHERE notification_id = 9", 9),
        ("UPDATE events SET originator_version = 999 WHERE notification_id = 9", 9),
        ("UPDATE events SET hashes = substr(hashes, 1, 32) WHERE notification_id = 8", 8),
        ("DELETE FROM events WHERE notification_id = 9", 9),
        ("DELETE FROM events WHERE notification_id > 30", 31),
        ("DELETE FROM events WHERE notification_id > 30; DELETE FROM checkpoints", 31),
        (
            """UPDATE events SET notification_id = notification_id + 1000
               WHERE notification_id IN (9, 10);
               UPDATE events SET notification_id = 1019 - notification_id
               WHERE notification_id > 1000""",
            9,
        ),
        (
            """UPDATE events SET notification_id = notification_id + 1000 WHERE notification_id > 8;
               UPDATE events SET notification_id = notification_id - 999 WHERE notification_id > 8;
               INSERT INTO events SELECT 'x', 1, topic, state, 9, hashes FROM events LIMIT 1""",
            9,
        ),
    ],
    ids=[
        "byte",
        "frame",
        "type",
        "subject",
        "version",
        "hashes",
        "removed",
        "cut",
        "cut-unsigned",
        "swapped",
        "inserted",
    ],
)
def test_the_first_bad_position_is_named(cli, database, statement, position):
    statement(database) if callable(statement) else database.execute(statement)

    found = cli.json("audit", "verify", expect=1)

    assert (found["verified"], found["position"]) == (False, position)
    assert f"osition {position}" in found["problem"]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("UPDATE operations SET actor = 'x' WHERE position = 9", "position = 9 disagrees"),
        ("DELETE FROM operations WHERE position = 9", "position = 9 is missing"),
        ("UPDATE tasks SET owner = 'x'", "read model tasks"),
        ("INSERT INTO members VALUES ('eve', 'default', '[]')", "name = eve"),
        ("UPDATE attachments SET content = 'x' WHERE key LIKE 'blob/%'", "rates.csv"),
        ("DELETE FROM attachments", "is missing"),
        ("UPDATE log_chunks SET content = 'x'", "log of attempt 1"),
        ("UPDATE log_chunks SET start = 5", "log of attempt 1"),
        ("DELETE FROM log_chunks", "is missing"),
        ("INSERT INTO log_chunks SELECT id, 1, 0, 'x' FROM instances WHERE name = 'w.b'", "log of"),
        ("UPDATE checkpoints SET note = 'x' || note", "stored checkpoint"),
    ],
)
def test_what_lies_beside_the_events_is_checked_too(cli, database, statement, cause):
    database.execute(statement)

    assert cause in cli("audit", "verify", expect=1).err


def test_a_rewrite_with_new_hashes_is_neither_verified_nor_signed(cli, database, installation):
    edit(database)
    database.execute("DELETE FROM checkpoints")
    rehash(database)

    assert "rewritten" in cli("audit", "verify", expect=1).err
    assert "rewritten" in installation[0].admin.get("/ledger/checkpoint", expect=409)["detail"]
    refusal = installation[0].admin.get("/outage")["message"]
    assert "Put back a copy" in refusal


def test_a_rewrite_by_the_keys_holder_fails_against_what_was_kept(
    cli, database, installation, recorded, tmp_path
):
    edit(database)
    database.execute("DELETE FROM checkpoints")
    folder, forged = installation[0].settings.data_dir, Mark.of(rehash(database))
    next(folder.glob("checkpoint-*")).unlink()
    next(folder.glob("trusted-*")).write_text(forged.model_dump_json())
    cli("audit", "export", tmp_path / "forged")
    kept = recorded.folder / "export"

    for what in (["--no-read-models"], [tmp_path / "forged"]):
        assert cli.json("audit", "verify", *what)["verified"]
        against = ("audit", "verify", *what, "--against")
        assert "rewritten" in cli(*against, kept / "checkpoint", expect=1).err
        assert cli.json(*against, kept, expect=1)["position"] == 9
