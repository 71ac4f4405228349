import shutil

from tests.erasures.test_erasing import ANN, erase, greeted
from tests.support.cli import Cli, invoke
from tests.support.clock import eventually
from tests.support.traces import files_holding, tables_holding


def test_a_restore_erases_what_was_erased_since_its_backup(
    start_server, database_url, databases, tmp_path
):
    folder, early, later = tmp_path / "backups", tmp_path / "early.zip", tmp_path / "later.zip"
    old = start_server(backup_to=folder)
    here = {"FLOWLEDGER_DATABASE_URL": database_url, "FLOWLEDGER_DATA_DIR": tmp_path / "data"}
    run = greeted(old.admin)
    invoke("backup", early, **here)
    greeted(old.admin)
    id = erase(old.admin, containing=ANN)["id"]
    [journal] = eventually(lambda: list(folder.glob("*-erasures/*.jsonl")))
    assert not files_holding(journal.parent, ANN)
    invoke("backup", later, **here)
    old.stop()
    feed = tmp_path / "feed"
    feed.write_bytes(b"\xef\xbb\xbf" + journal.read_bytes().replace(b"\n", b"\r\n\r\n"))

    def restore(copy, name, *arguments):
        there = {"FLOWLEDGER_DATABASE_URL": copy, "FLOWLEDGER_DATA_DIR": tmp_path / f"new {name}"}
        return invoke("restore", *arguments, **there)

    copy, wrong = databases(), tmp_path / "wrong"
    for content, cause in [
        ("a,b", "JSON Lines of events"),
        ('{"source": "/flowledger/other", "position": "99"}', "another installation"),
    ]:
        wrong.write_text(content)
        assert cause in restore(copy, "unaware", early, "--erasures", wrong).err
    assert "Name one backup" in restore(copy, "unaware", early, "--erasures", folder).err
    assert "--erasures" in restore(copy, "unaware", early).out  # so none of those had begun

    for name, arguments in {
        "later": [early, "--erasures", later],
        "feed": [early, "--erasures", feed],
        "beside": [shutil.copy(early, folder)],
    }.items():
        copy = databases()
        assert "1 erasure" in restore(copy, name, *arguments).out
        assert not tables_holding(copy, ANN)

    new = start_server(data_dir=tmp_path / "new beside", database_url=copy).admin
    assert new.get(f"runs/{run['id']}")["params"] == {"who": f"[erased by {id}]"}
    eventually(lambda: new.get(f"erasures/{id}")["state"] == "completed")
    assert Cli(new).json("audit", "verify")["verified"]
