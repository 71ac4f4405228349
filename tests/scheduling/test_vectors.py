"""The vectors that the rules are tested with, through the routes that users call."""

import json
from pathlib import Path

from tests.support.client import shell


def vectors(name):
    [path] = (Path(__file__).parents[1] / "domain").rglob(f"{name}.jsonl")
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_cron_expressions_preview_as_quartz_fires_them(api):
    for line in vectors("quartz"):
        schedule = {"cron": line["expr"], "timezone": line["tz"]}
        request = {"schedule": schedule, "after": line["after"], "count": max(5, len(line["next"]))}
        assert api.post("preview/schedule", request)["times"] == line["next"], line


def test_wrong_cron_expressions_are_refused_by_field(api):
    for line in vectors("quartz-refused"):
        problem = api.post("preview/schedule", {"schedule": {"cron": line["expr"]}}, expect=422)
        assert "cron" in problem["detail"], line


def test_date_expressions_preview_with_their_values(api):
    for line in vectors("dates"):
        request = {"params": {"d": line["expr"]}, "schedule": line["schedule"], "at": line["at"]}
        assert api.post("preview/params", request)["params"] == {"d": line["expect"]}, line


def test_windows_hold_these_upstream_ticks(start_server, clock):
    api, lines, tasks = start_server(clock).admin, vectors("windows"), {}
    for n, line in enumerate(lines):
        edge = {"task": f"up{n}", "window": line["window"]}
        tasks[f"up{n}"] = shell(schedule=line["upstream"])
        tasks[f"down{n}"] = shell(schedule=line["downstream"], after=[edge])
    api.apply("w", tasks, type="periodic")

    for n, line in enumerate(lines):
        expected = [{"task": f"w.up{n}", "scheduled_at": at} for at in line["expect"]]
        for view in ("production", "draft"):
            found = api.items(f"tasks/w.down{n}/upstream", at=line["at"], view=view)
            assert found == expected, line["note"]
