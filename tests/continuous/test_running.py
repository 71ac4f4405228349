"""Continuous tasks on real servers and workers."""

import re

import pytest

from infra.background import continuous_watch
from infra.server import progress
from tests.console.support import sign_in, stranger
from tests.support.alerts import alerts
from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.clock import eventually

REPORTING = """
while true; do
    echo '{"lag_seconds": 2, "rows": {"lines": 3}, "phase": "'"$KEY"'"}' > "$FLOWLEDGER_PROGRESS"
    sleep 0.1
done
"""


def shown(api, task="m.t"):
    return api.get(f"instances/{api.instance(task, kind='continuous')['id']}")


def progress_with(api, **expected):
    return eventually(lambda: expected.items() <= (p := shown(api)["progress"]).items() and p)


def test_a_mirror_from_going_live_to_going_offline(start_server, clock, tmp_path):
    clock.set("2020-01-01T00:00:30Z")
    server = start_server(clock)
    api, cli, folder = server.admin, Cli(server.admin), tmp_path / "shop"
    folder.mkdir()
    api.apply("m", {"t": {"type": "toy", "folder": str(folder)}}, type="continuous")
    api.apply("b", {"r": shell(after=["m.t"])}, schedule={"cycle": "hour"})
    progress_with(api, rows={"orders": 7}, wal_bytes=56, lag_seconds=0.25)
    metrics = api.http.get("/metrics", headers={"Authorization": f"Bearer {api.token}"}).text
    assert 'continuous_rows_total{project="default",table="orders",task="m.t"} 7.0' in metrics
    assert 'continuous_lag_seconds{project="default",task="m.t"} 0.25' in metrics

    clock.advance(hours=1)
    api.instance("b.r", "succeeded")
    assert len(api.events(type="supervisor.time_passed")) == 1

    assert "Compared orders." in cli("task", "compare", "m.t").out
    (folder / "differs").touch()
    assert "orders differs." in cli("task", "compare", "m.t", expect=1).out
    assert cli.json("instance", "show", "m.t")["kind"] == "continuous"

    with stranger(server.url) as browser:
        sign_in(browser, api)
        assert "orders = 7" in browser.get(f"/p/default/instances/{shown(api)['id']}").text

    (folder / "broken").touch()
    assert "Its slot is gone." in alerts(api, kind="failed")[0]["text"]
    assert alerts(api, kind="wal_held")[0]["title"] == "m.t holds 3.0 MiB of WAL"
    cli("task", "resync", "m.t")
    progress_with(api, rows={"orders": 8})

    api.post("tasks/m.t/offline", {"force": True})
    eventually(lambda: api.events(type="supervisor.ended"))
    assert not (folder / "slot").exists()


@pytest.mark.slow
def test_it_outlives_its_server_and_moves_to_a_new_release(start_process):
    server = start_process()
    server.admin.put("secrets/KEY", {"value": "hunter2"})
    server.admin.apply("m", {"t": shell(REPORTING, secrets=["KEY"])}, type="continuous")
    assert "hunter2" not in progress_with(server.admin, rows={"lines": 3})["phase"]
    server.kill()

    server = start_process()
    before = shown(server.admin)["progress"]["reported_at"]
    eventually(lambda: shown(server.admin)["progress"]["reported_at"] != before)
    assert shown(server.admin)["attempts"] == 1
    server.stop()

    for file in server.data_dir.glob("agents/*/*/release"):
        file.write_text("an earlier one")
    progress_with(start_process().admin, attempt=2)


def test_only_the_end_of_its_log_is_kept_and_a_bad_report_names_its_fault(api, monkeypatch):
    monkeypatch.setattr(progress, "LOG_BYTES_KEPT", 300_000)
    monkeypatch.setattr(continuous_watch, "TRIM_EVERY", 0)
    code = """seq 200000; echo '{"passed": "noon"}' > "$FLOWLEDGER_PROGRESS"; sleep 600"""
    api.apply("m", {"t": shell(code)}, type="continuous")
    log = eventually(
        lambda: (text := api.log("m.t")).endswith("200000\n") and text[0] == "[" and text
    )
    assert re.match(r"\[[\d,]+ earlier bytes are no longer kept\.]\n", log)
    assert "passed" in eventually(lambda: shown(api)["progress"]["problem"])
    api.delete("workflows/m")
    api.instance("m.t", "killed")
