import sys

import pytest

from tests.support.cli import invoke

PIPELINE = """\
from datetime import date

from flowledger import step, task, workflow


@task(retries=2)
def extract(day: date):
    return {"rows": day.day}


@task
def load(rows: int, factor: int):
    return {"total": rows * factor}


@workflow(folder="finance")
def sales(day="${yyyy-MM-dd-1d}"):
    loaded = load(extract(day)["rows"], factor=10)
    step("report", type="shell", code="echo $total", inputs={"total": loaded["total"]})


if __name__ == "__main__":
    raise SystemExit("Not as a program.")
"""
AS_YAML = """\
workflow: sales
folder: finance
include: [pipeline.py]
params: {day: "${yyyy-MM-dd-1d}"}
tasks:
  extract: {type: python, call: "pipeline:extract", retries: 2}
  load:
    type: python
    call: pipeline:load
    after: [extract]
    inputs: {rows: extract.rows}
    params: {factor: 10}
  report: {type: shell, code: echo $total, after: [load], inputs: {total: load.total}}
"""
STEP = """\
from flowledger import step, workflow
{top}
@workflow(name={name})
def w():
    step("t", type="shell", code={code})
"""


def one_step(name="'w'", code="'true'", top=""):
    return STEP.format(name=name, code=code, top=top)


def test_it_is_the_same_workflow_as_in_yaml_and_runs(cli, api, write, tmp_path):
    cli("apply", write("pipeline.py", "\ufeff" + PIPELINE.replace("\n", "\r\n")), "--submit")
    assert not cli.json("apply", write("sales.yaml", AS_YAML), "--submit")["changed"]
    assert not (tmp_path / "__pycache__").exists()

    assert api.run("sales", at="2024-03-01")["state"] == "succeeded"
    assert api.log("sales.report") == "290\n"


def test_its_export_holds_the_workflow_once(cli, write):
    cli("apply", write("pipeline.py", PIPELINE), "--submit")
    write("play[1].yml", "tasks: [{name: of another tool}]")
    plays = "workflow: plays\ninclude: play[1].yml\ntasks: {a: {type: shell, code: ls}}"
    cli("apply", write("plays.yaml", plays), "--submit")

    cli("project", "export", "out")

    cli("plan", "out", "--exit-code")


def test_a_file_that_leaves_its_workflow_to_a_helper_is_not_pruned(cli, write):
    write("flowledger.yaml", "")
    write("flow.py", one_step())
    cli("apply", ".", "--submit")
    body = "workflow(lambda: step('t', type='shell', code='true'), name=name)"
    write("lib/factory.py", f"from flowledger import step, workflow\ndef make(name): {body}")
    write("test_it.py", "from lib.factory import make\ndef test(): make('x')")
    write("flow.py", "from lib import factory\nfor name in 'w': factory.make(name)")

    answer = cli.json("apply", ".", "--submit", "--prune")

    assert not answer["changed"]
    assert [note.split()[0] for note in answer["notes"]] == ["flow.py"]


def test_each_file_gets_its_own_modules_and_ships_them(cli, api, write):
    write("flowledger.yaml", "")
    write("lib/words.py", "ECHO = 'echo'")
    for name in "ab":
        write(f"{name}/api.py", f"NAME = '{name}'")
        top = "import api; from lib.words import ECHO; print('Chatter.')"
        write(f"{name}/flow.py", one_step("api.NAME", "ECHO + ' *.py lib/*'", top))
    ours = sys.modules["api"]
    assert len(cli.json("apply", ".", "--submit")["workflows"]) == 2
    assert sys.modules["api"] is ours and "lib" not in sys.modules
    api.run("b")
    assert api.log("b.t") == "api.py flow.py lib/words.py\n"


def test_a_folders_other_scripts_are_not_run_and_a_loop_loses_no_workflow(cli, api, write):
    write("start.py", "import flowledger\nraise SystemExit(flowledger.Client, 'workflow')")
    write("old.py", "print 'Python 2'")
    loop = "for n in 'ab':\n    fl.workflow(lambda: fl.step(n, type='shell', code='true'), name=n)"
    write("many.py", f"import flowledger as fl\n{loop}")
    cli("apply", ".")
    assert [each["name"] for each in api.items("workflows")] == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "content", "error"),
    [
        ("w.py", PIPELINE.replace("retries", "retrys"), "w.py:6: tasks.extract.retrys: Unknown"),
        ("w.py", PIPELINE.replace("code=", "cod="), "w.py:19: tasks.report.cod: Unknown"),
        ("w.py", PIPELINE.replace("folder", "foldr"), "w.py:16: foldr: Unknown"),
        ("w.py", one_step(code="1 / 0"), "w.py:5: ZeroDivisionError: division by zero"),
        ("w.py", one_step(top="def"), "w.py:2: This is not valid Python"),
        ("w.py", one_step(top="import pandsa"), "w.py:2: There is no module pandsa here"),
        ("w.py", one_step(top="import helper"), "helper.py:2: SystemExit: 0"),
        ("my-flow.py", one_step(), "my-flow.py:1: Rename this file"),
        ("calendar.py", one_step(), "Python has a module of that name"),
    ],
    ids=range(9),
)
def test_a_mistake_is_told_with_its_line(write, name, content, error):
    write("helper.py", "import sys\nsys.exit(0)")
    write(name, content)
    result = invoke("check", ".")
    assert result.code == 1 and error in result.err
