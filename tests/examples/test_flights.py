import shlex
from collections import Counter
from pathlib import Path

import pytest

from tests.support.cli import Cli

WORKFLOW = Path(__file__).parents[2] / "examples/flights/workflow.yaml"


@pytest.fixture
def cli(api):
    cli = Cli(api)
    cli("apply", WORKFLOW, "--submit")
    return cli


def test_the_first_week_run_day_by_day(cli, tmp_path):
    for day in range(1, 8):
        cli("run", "flights", "--at", f"2013-01-0{day}", "--wait", "-p", f"folder={tmp_path}")
    assert "2013-01-01: 842 flights" in cli("logs", "flights.report", "--at", "2013-01-01").out
    assert "7 of the month's days so far: 6,099 flights" in cli("logs", "flights.report").out


@pytest.mark.slow
def test_january_is_backfilled_past_a_day_of_bad_data(cli, tmp_path):
    (late := tmp_path / "late/2013-01-15.csv").parent.mkdir()
    late.write_text("carrier,origin,dest,distance,dep_delay\nUA,XXX,ORD,719,4\n")
    january = ("--from", "2013-01-01", "--to", "2013-01-31", "-p", f"folder={tmp_path}")
    assert "1 failed" in cli("backfill", "flights", *january, expect=1).out
    explained = cli.json("explain", "flights.report")
    assert explained["cause"].startswith("flights.check 2013-01-15 23:59 failed")
    assert ":2: origin cannot be 'XXX'" in cli("logs", "flights.check", "--at", "2013-01-15").out

    late.unlink()
    rerun = shlex.split(explained["command"])[1:]
    assert "(124 succeeded)" in cli(*rerun, "--downstream", "--wait").out
    report = cli("logs", "flights.report", "--at", "2013-01-31").out
    assert "27,004 flights (EWR 9,893, JFK 9,161, LGA 7,950)" in report
    days = cli.json("instance", "list", "--task", "flights.aggregate")["items"]
    month = sum(
        (Counter({k: int(n) for k, n in day["outputs"].items()}) for day in days), Counter()
    )
    assert [month[name] for name in ("flights", "EWR", "JFK", "LGA")] == [27004, 9893, 9161, 7950]


def test_only_a_disrupted_day_is_signed_off_and_published(api, tmp_path):
    cli, folder = Cli(api), ("-p", f"folder={tmp_path}")
    for name in ("notice.yaml", "disruption.yaml"):
        cli("apply", WORKFLOW.with_name(name), "--submit")
    (closed := tmp_path / "closed").mkdir()
    (closed / "2013-02-07").touch()
    cli("run", "disruption", "--at", "2013-02-07", "--wait", *folder)
    assert "cancelled = '4'" in cli("explain", "disruption.publish").out

    blizzard = cli.json("run", "disruption", "--at", "2013-02-08", *folder)["id"]
    api.instance("disruption.closed", "running", run=blizzard)
    (closed / "2013-02-08").touch()
    api.instance("disruption.sign_off", "running", run=blizzard)
    cli("instance", "approve", "disruption.sign_off", "--reason", "The blizzard")
    assert api.finished(blizzard)["state"] == "succeeded"
    assert "472 flights from New York were cancelled on 2013-02-08" in api.log("notice.post")
    assert not [*(tmp_path / "checked").iterdir()]

    (late := tmp_path / "late/2013-02-07.csv").parent.mkdir()
    late.write_text("carrier,origin,dest,distance,dep_delay\nUA,XXX,ORD,719,4\n")
    cli("instance", "rerun", "disruption.check", "--at", "2013-02-07")
    api.instance("disruption.page", "succeeded")
    assert "disruption.check failed" in cli("logs", "disruption.page", "--at", "2013-02-07").out
