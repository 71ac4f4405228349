"""Which value a task sees, and that values from outside stay data."""

import pytest

from commands.instances import operating
from tests.support.client import shell
from tests.support.scheduling import backfill, daily


def test_a_date_is_the_same_when_scheduled_backfilled_and_rerun(world):
    def day():
        [assignment] = world.start()
        world.finish(assignment)
        return assignment.params["d"]

    world.clock.set("2027-08-10T00:00:00Z")
    once = daily("03:01", end="2027-08-10")
    world.apply("w", {"a": shell(params="d=${yyyyMMdd-1d}")}, schedule=once)
    world.go_to("2027-08-10T03:01:00Z")
    assert day() == "20270809"

    world.go_to("2027-08-17T03:01:00Z")
    world.do(operating.rerun, "default", [world.instances()[0]["id"]], None, False)
    assert day() == "20270809"
    backfill(world, "2027-08-10", "2027-08-10", tasks=["w.a"])
    assert day() == "20270809"


def test_each_source_of_values_wins_over_those_below_it(api):
    names = ["run", "input", "task", "workflow", "bizdate"]
    api.patch("", {"params": dict.fromkeys(names, "project")})
    tasks = {
        "a": shell('echo "n=input" >> "$FLOWLEDGER_OUTPUT"'),
        "b": shell(
            "echo $run $input $task $workflow $bizdate $attempt",
            after=["a"],
            inputs=dict.fromkeys(names[:2], "a.n"),
            params=dict.fromkeys(names[:3], "task"),
        ),
    }
    api.apply("w", tasks, params=dict.fromkeys(names[:4], "workflow"))

    api.run("w", params={"run": "run"})

    assert api.log("w.b") == "run input task workflow project 1\n"


def test_the_shells_own_syntax_reaches_it_untouched(api):
    code = "x=1; echo ${x} ${d} ${d:0:4} $[x+1] '$[abc].id'"
    api.apply("w", {"a": shell(code, params="d=20240131")})

    api.run("w")

    assert api.log("w.a") == "1 20240131 2024 2 $[abc].id\n"
    sources = {each["name"]: each["source"] for each in api.items("tasks/w.a/variables")}
    assert sources["d"] == "task"


def test_a_run_parameter_stays_data(api):
    tasks = {
        "bare": shell("echo ${p}"),
        "quoted": shell("echo '${p}'"),
        "python": {"type": "python", "code": "print('${p}')"},
    }
    api.apply("w", tasks, params={"p": ""})

    api.run("w", params={"p": "it's; echo second"})

    assert [api.log(f"w.{name}") for name in tasks] == ["it's; echo second\n"] * 3
    refusal = api.post("workflows/w/run", {"params": {"BASH_ENV": "x"}}, expect=422)
    assert "BASH_ENV" in refusal["detail"]


def test_submit_refuses_an_input_or_a_key_that_would_be_run_as_code(api):
    tasks = {
        "a": shell('eval "${own}"', params={"own": "true"}),
        "b": shell('echo "${x}" | sh', after=["a"], inputs={"x": "a.x"}),
        "c": shell('bash -c "${key}"', for_each=["true"]),
    }

    refusal = api.apply("w", tasks, expect=422)

    assert [each["task"] for each in refusal["errors"]] == ["w.b", "w.c"]


@pytest.mark.parametrize(
    ("task", "says"),
    [
        (shell("echo $[yyyyMMdd-1]"), "Write ${yyyyMMdd-1d}"),
        (shell("echo ${d}", params={"d": "{{ ds }}"}), "Write ${yyyy-MM-dd}"),
        ({"type": "python", "code": "print('${dya}')"}, "Did you mean ${day}?"),
        ({"type": "http", "url": "http://localhost/${system.biz.date}"}, "Write ${bizdate}"),
        (shell("true", interpreter="${day}"), "Nothing fills ${day} here"),
        (shell("true", interpreter="bash -x"), "no arguments"),
        (shell("#!${day}\ntrue"), "Nothing fills ${day} here"),
        ({"type": "mapreduce", "jar": "a.jar", "main_class": "${day}"}, "Nothing fills"),
        ({"type": "spark", "code": "1", "conf": {"a": "${dya}"}}, "Did you mean ${day}?"),
        (
            {
                "type": "sync",
                "from": {"file": "a.csv"},
                "to": {"file": "b.csv"},
                "timezone": "${day}",
            },
            "Nothing fills",
        ),
    ],
)
def test_submit_refuses_a_placeholder_that_nothing_fills(api, task, says):
    refusal = api.apply("w", {"a": task}, params={"day": "1"}, expect=422)
    assert says in refusal["detail"]
