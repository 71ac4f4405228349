"""Workflows run end to end: over HTTP, through the ledger, in real processes."""

from tests.support.client import shell


def test_outputs_become_inputs_and_dates_follow_the_chosen_time(api):
    api.apply(
        "sales",
        {
            "extract": shell('echo "rows=42" >> "$FLOWLEDGER_OUTPUT"'),
            "load": {
                "type": "python",
                "code": 'print("${rows} rows for ${day}")',
                "after": ["extract"],
                "inputs": {"rows": "extract.rows"},
            },
        },
        schedule={"cycle": "day", "at": "02:00", "timezone": "Asia/Shanghai"},
        params={"day": "${yyyy-MM-dd-1d}"},
    )

    run = api.run("sales", at="2013-01-02")

    assert (run["state"], run["counts"]) == ("succeeded", {"succeeded": 2})
    assert api.log("sales.load") == "42 rows for 2013-01-01\n"


def test_a_failure_blocks_its_downstream_and_fails_the_run(api):
    api.apply(
        "w", {"a": shell("exit 3"), "b": shell(after=["a"]), "c": shell(after=["b"]), "d": shell()}
    )

    run = api.run("w")

    assert (run["state"], run["counts"]) == ("failed", {"failed": 1, "waiting": 2, "succeeded": 1})
    assert "3" in api.instance("w.a")["message"]


def test_retries_are_attempts_with_logs_of_their_own(api):
    api.apply(
        "w", {"a": shell('echo "try $attempt"; test $attempt = 3', retries=2, retry_delay="20ms")}
    )

    assert api.run("w")["state"] == "succeeded"

    id = api.instance("w.a")["id"]
    timeline = api.get(f"instances/{id}/timeline")
    assert [each["outcome"] for each in timeline["attempts"]] == ["error", "error", "succeeded"]
    assert [step["state"] for step in timeline["items"] if step["state"]] == [
        *["waiting", "running"] * 3,
        "succeeded",
    ]
    assert [api.get(f"instances/{id}/log", attempt=n) for n in (1, 3)] == ["try 1\n", "try 3\n"]


def test_a_timeout_spends_a_retry(api):
    api.apply("w", {"a": shell("sleep 300", timeout="50ms", retries=1)})

    assert api.run("w")["state"] == "failed"

    attempts = api.get(f"instances/{api.instance('w.a')['id']}/timeline")["attempts"]
    assert [each["outcome"] for each in attempts] == ["timed_out", "timed_out"]


def test_an_input_with_no_output_fails_the_task_and_says_why(api):
    api.apply("w", {"a": shell(), "b": shell("echo $n", after=["a"], inputs={"n": "a.count"})})

    assert api.run("w")["state"] == "failed"
    assert "a gave no output 'count'" in api.instance("w.b")["message"]


def test_a_virtual_task_joins_without_a_process(api):
    join = {"type": "virtual", "after": ["a", "b"]}
    api.apply("w", {"a": shell(), "b": shell(), "join": join, "c": shell(after=["join"])})

    assert api.run("w")["counts"] == {"succeeded": 4}


def test_a_daily_schedule_runs_at_its_tick(start_server, clock):
    api = start_server(clock).admin
    tasks = {"a": shell("echo ${yyyyMMdd}"), "b": shell(after=["a"])}
    api.apply("w", tasks, schedule={"cycle": "day", "at": "02:00"})
    assert api.items("instances") == []

    clock.set("2027-01-04T02:00:00Z")

    b = api.instance("w.b", "succeeded")
    assert (b["kind"], b["scheduled_at"]) == ("scheduled", "2027-01-04T02:00:00Z")
    assert api.finished(b["run"])["counts"] == {"succeeded": 2}
    assert api.log("w.a") == "20270104\n"


def test_a_cron_schedule_runs_on_real_time(api):
    api.apply("w", {"a": shell()}, schedule={"cron": "* * * * * ?"})

    assert api.instance("w.a", "succeeded")["kind"] == "scheduled"
    api.post("workflows/w/offline")


def test_a_task_cannot_read_the_data_folder(api, shared_server):
    api.apply("w", {"a": shell(f"cat {shared_server.settings.data_dir}/admin.token")})

    assert api.run("w")["state"] == "failed"
    assert api.token not in api.log("w.a")
