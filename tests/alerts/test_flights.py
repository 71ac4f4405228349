"""A bad night with the flights example, through the command line alone."""

from pathlib import Path

import pytest

from tests.support.cli import Cli

WORKFLOW = Path(__file__).parents[2] / "examples" / "flights" / "workflow.yaml"


@pytest.mark.slow
def test_january_with_one_bad_day_is_alerted_explained_fixed_and_finished(api, mail, tmp_path):
    cli, bad = Cli(api), tmp_path / "late" / "2013-01-17.csv"
    bad.parent.mkdir()
    bad.write_text("carrier,origin,dest,distance,dep_delay\nUA,LAX,IAH,1400,2\n")
    cli("alert", "channel", "set", "mail", "--for", api.project, stdin=mail.url)
    cli("alert", "contact", "set", "admin", "--email", "oncall@example.com")
    cli("apply", WORKFLOW, "--submit")

    january = ("--from", "2013-01-01", "--to", "2013-01-31", "--param", f"folder={tmp_path}")
    cli("backfill", "flights", *january, expect=1)

    [message] = mail.wait()
    [alert] = cli.json("alert", "list")["items"]
    assert message["Subject"] == f"[{api.project}] flights.check failed"
    assert "2013-01-17" in message.get_content() and alert["instance"] in message.get_content()
    assert "flights.check failed" in cli("alert", "list").out
    explanation = cli("explain", "flights.report", "--at", "2013-01-31").out
    assert "flights.check" in explanation and alert["instance"] in explanation
    assert "origin cannot be 'LAX'" in cli("logs", alert["instance"]).out

    bad.unlink()
    cli("instance", "rerun", alert["instance"], "--downstream", "--wait")

    month = "31 of the month's days so far: 27,004 flights (EWR 9,893, JFK 9,161, LGA 7,950)"
    assert month in cli("logs", "flights.report", "--at", "2013-01-31").out
    assert ["Resolved: " in each["subject"] for each in mail.wait(2)] == [False, True]
