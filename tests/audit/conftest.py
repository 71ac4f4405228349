from types import SimpleNamespace

import pytest
from psycopg.conninfo import conninfo_to_dict

from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.servers import ServerThread


@pytest.fixture(scope="session")
def recorded(databases, tmp_path_factory):
    """A stopped installation that has done a little of everything, with what an auditor kept."""
    folder, url = tmp_path_factory.mktemp("recorded"), databases()
    with ServerThread(data_dir=folder / "data", database_url=url) as server:
        api, cli = server.admin, Cli(server.admin)
        api.put("secrets/key", {"value": "hunter2-hunter2"})
        api.put("resources/rates.csv", b"eur,1.1\n")
        (folder / "early").write_text(cli("audit", "checkpoint").out)
        tasks = {"a": shell("cat rates.csv", resources=["rates.csv"]), "b": shell(after=["a"])}
        api.apply("w", tasks)
        assert api.run("w")["state"] == "succeeded"
        api.new_project().apply("hidden", {"x": shell()})
        for number in range(40):  # enough for a snapshot
            api.save("w.b", shell(f"echo {number}", after=["a"]))
        instance = api.instance("w.b")["id"]
        cli(
            "audit",
            "evidence",
            folder / "pack",
            "--instance",
            instance,
            "--against",
            folder / "early",
        )
        cli("audit", "evidence", folder / "project-pack")
        size = cli.json("audit", "export", folder / "export")["events"]
    name = conninfo_to_dict(url)["dbname"]
    return SimpleNamespace(folder=folder, database=name, size=size, instance=instance)
