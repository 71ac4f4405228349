import pytest

from tests.erasures.test_erasing import ANN, erase, greeted
from tests.support.cli import Cli, invoke
from tests.support.clock import eventually
from tests.support.traces import files_holding, tables_holding


@pytest.mark.parametrize("source", ["beside it", "a later backup", "the feed"])
def test_a_restore_erases_what_was_erased_since_its_backup(
    start_server, database_url, databases, tmp_path, source
):
    folder, copy = tmp_path / "backups", databases()
    old = start_server(backup_to=folder).admin
    here = {"FLOWLEDGER_DATABASE_URL": database_url, "FLOWLEDGER_DATA_DIR": tmp_path / "data"}
    there = {"FLOWLEDGER_DATABASE_URL": copy, "FLOWLEDGER_DATA_DIR": tmp_path / "new"}
    run = greeted(old)
    backup = (folder if source == "beside it" else tmp_path) / "early.zip"
    invoke("backup", backup, **here)
    greeted(old)
    id = erase(old, containing=ANN)["id"]
    [journal] = eventually(lambda: list(folder.glob("*-erasures/*.jsonl")))
    assert not files_holding(journal.parent, ANN)
    later = tmp_path / "later"
    if source == "the feed":
        later.write_bytes(b"\xef\xbb\xbf" + journal.read_bytes().replace(b"\n", b"\r\n\r\n"))
    else:
        invoke("backup", later, **here)

    restored = invoke("restore", backup, *["--erasures", later] * (source != "beside it"), **there)

    assert "1 erasure" in restored.out
    assert not tables_holding(copy, ANN)
    new = start_server(data_dir=tmp_path / "new", database_url=copy).admin
    assert new.get(f"runs/{run['id']}")["params"] == {"who": f"[erased by {id}]"}
    eventually(lambda: new.get(f"erasures/{id}")["state"] == "completed")
    assert Cli(new).json("audit", "verify")["verified"]


def test_erasures_that_cannot_be_read_stop_a_restore_before_it_begins(
    start_server, database_url, databases, tmp_path
):
    start_server().stop()
    backup, wrong = tmp_path / "backup.zip", tmp_path / "wrong"
    invoke("backup", backup, "--data-dir", tmp_path / "data", FLOWLEDGER_DATABASE_URL=database_url)
    there = {"FLOWLEDGER_DATABASE_URL": databases(), "FLOWLEDGER_DATA_DIR": tmp_path / "new"}

    for content, cause in [
        ("a,b", "JSON Lines of events"),
        ('{"source": "/flowledger/other", "position": "99"}', "another installation"),
    ]:
        wrong.write_text(content)
        assert cause in invoke("restore", backup, "--erasures", wrong, **there).err
    assert "--erasures" in invoke("restore", backup, **there).out
