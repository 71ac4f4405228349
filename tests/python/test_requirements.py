"""Environments, built by uv from a folder of wheels."""

import os
import shutil

import pytest

from tests.infra.imitate import USER
from tests.infra.machines import require
from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.clock import eventually
from tests.support.redis import Redis
from tests.support.servers import WorkerProcess


@pytest.fixture
def api(server):
    return server.admin.new_project()


def python(code, requirements=None, **settings):
    return {"type": "python", "code": code, "requirements": requirements, **settings}


def printing(name, requirements=None, header="", **settings):
    return python(f"{header}import {name}\nprint({name}.VERSION)", requirements, **settings)


def origin(api, task, **query):
    return api.get(f"instances/{api.instance(task)['id']}/provenance", **query)


def pins(api):
    return [event for event in api.events() if event["type"].endswith("resolution.recorded")]


def test_a_version_keeps_what_it_first_resolved_to(api, wheels, server):
    wheels.add("leaf", "1.0")
    digest = wheels.add("tree", "2.0", requires=["leaf"])
    api.apply("w", {"a": printing("leaf", ["tree"])})
    api.run("w")
    assert "+ tree==2.0" in api.log("w.a")
    assert origin(api, "w.a")["packages"] == ["leaf==1.0", "tree==2.0"]
    assert digest in origin(api, "w.a")["lock"]

    wheels.add("leaf", "1.1")
    api.run("w")
    assert api.log("w.a") == "1.0\n"  # and so uv did not run
    shutil.rmtree(server.settings.environments_dir / api.project)
    api.run("w")
    assert api.log("w.a").endswith("+ tree==2.0\n1.0\n")
    assert len(pins(api)) == 1

    wheels.add("tree", "2.0", requires=["leaf"], code="# tampered with")
    shutil.rmtree(server.settings.environments_dir / api.project)
    assert api.run("w")["state"] == "failed"
    assert "Hash mismatch for `tree==2.0`" in origin(api, "w.a")["message"]

    api.apply("w", {"a": printing("leaf", ["tree"], retries=1)})
    api.run("w")
    assert api.log("w.a").endswith("\n1.1\n")
    assert origin(api, "w.a")["packages"] == ["leaf==1.1", "tree==2.0"]


@pytest.mark.slow
def test_an_erased_pin_is_not_resolved_anew(api, wheels):
    wheels.add("hushed", "1.0")
    wheels.add("open", "1.0", requires=["hushed"])
    api.apply("w", {"a": printing("open", ["open"])})
    api.run("w")

    Cli(api)("erase", "--containing", "hushed", "--reason", "A private name")

    assert "hushed" not in str(origin(api, "w.a"))
    assert api.run("w")["state"] == "failed"
    assert "was erased" in origin(api, "w.a")["message"]


@pytest.mark.slow
def test_of_two_first_attempts_both_run_with_the_winners_packages(api, wheels, tmp_path):
    started, released = tmp_path / "started", tmp_path / "released"
    holding = f"""
import os, time
if not os.path.exists({str(started)!r}):
    open({str(started)!r}, "w").close()
    while not os.path.exists({str(released)!r}):
        time.sleep(0.02)
"""
    wheels.add_source("held", holding)
    wheels.add("raced", "1.0", requires=["held"])
    api.apply("w", {"a": printing("raced", ["raced"])})
    slow = api.post("workflows/w/run")["id"]
    eventually(started.exists)
    wheels.add("raced", "2.0")
    api.run("w")
    released.touch()
    api.finished(slow)
    [late] = api.items("instances", run=slow)
    log = api.get(f"instances/{late['id']}/log")
    assert "+ raced==1.0" in log
    assert log.endswith("\n2.0\n")
    assert len(pins(api)) == 1


def test_an_environment_is_apart_compiled_and_built_once_for_all_keys(api, wheels):
    wheels.add("small", "1.0")
    code = """
import importlib.util, os, subprocess, small
assert os.path.exists(small.__cached__) and not importlib.util.find_spec("fastapi")
subprocess.run(["small"], check=True)
"""
    api.apply("w", {"a": python(code, ["small"], for_each={"keys": ["x", "y", "z"]})})
    assert api.run("w")["state"] == "succeeded"
    keys = api.items("instances", parent=api.instance("w.a")["id"])
    logs = [api.get(f"instances/{key['id']}/log") for key in keys]
    assert sorted("Installed 1 package" in log for log in logs) == [False, False, True]
    assert len(pins(api)) == 1


@pytest.mark.slow
def test_files_headers_and_subtasks_each_name_packages(api, wheels):
    old, _ = wheels.add("both", "1.0"), wheels.add("both", "2.0")
    header = '# /// script\r\n# dependencies = [\r\n#   "both<2",\r\n# ]\r\n# ///\r\n'
    pylock = f"""lock-version = "1.0"
[[packages]]
name = "both"
version = "1.0"
wheels = [{{url = "https://elsewhere.invalid/both.whl", hashes = {{sha256 = "{old}"}}}}]
[[packages]]
name = "absent"
version = "1.0"
marker = "sys_platform == 'win32'"
"""
    files = {
        "wide.txt": "# frozen\r\nboth==1.0\r\n".encode("utf-16"),
        "pylock.toml": pylock.encode(),
        "forged.txt": f"both==2.0 \\\n  --hash=sha256:{old}\n".encode(),
        "called.py": f"{header}import both\ndef f(): print(both.VERSION)".encode(),
    }
    for name, content in files.items():
        api.put(f"resources/{name}", content)
    subtasks = {"old": printing("both", ["both==1.0"]), "new": printing("both", ["both"])}
    api.apply(
        "w",
        {
            "header": printing("both", header=header),
            "called": {"type": "python", "call": "called:f", "resources": ["called.py"]},
            "whole": {"type": "composite", "tasks": subtasks},
        }
        | {
            name.partition(".")[0]: printing("both", name, resources=[name])
            for name in [*files][:3]
        },
    )
    api.run("w")
    for task in ("header", "called", "wide", "pylock"):
        assert api.log(f"w.{task}").splitlines()[-1] == "1.0", api.log(f"w.{task}")
    assert "Hash mismatch" in origin(api, "w.forged")["message"]
    parts = api.items("instances", parent=api.instance("w.whole")["id"])
    found = [api.get(f"instances/{part['id']}/provenance")["packages"] for part in parts]
    assert sorted(found) == [["both==1.0"], ["both==2.0"]]


@pytest.mark.slow
def test_a_failure_names_its_cause_and_pins_nothing(api, wheels):
    wheels.add("plain", "1.0")
    wheels.add_source("broken", "raise SystemExit('no compiler here')\n")
    wheels.add_source("endless", "import time; time.sleep(600)\n")
    future = '# /// script\n# requires-python = ">=4"\n# ///\n'
    causes = {
        "absent": (printing("plain", ["plian"]), "plian was not found"),
        "conflict": (printing("plain", ["plain>1"]), "only plain==1.0 is available"),
        "build": (printing("plain", ["broken"]), "no compiler here"),
        "slow": (printing("plain", ["endless"], timeout="1s"), "not installed within 1 s"),
        "python": (printing("plain", header=future), "It needs Python >=4"),
    }
    wheel = wheels.folder / "plain-1.0-py3-none-any.whl"
    api.put("resources/forged.txt", f"{wheel} --hash=sha256:{'0' * 64}".encode())
    forged = printing("plain", "forged.txt", resources=["forged.txt"])
    causes["forged"] = forged, "does not have the hash"
    api.apply("w", {name: task for name, (task, _) in causes.items()})
    api.run("w")
    for name, (_, cause) in causes.items():
        assert cause in origin(api, f"w.{name}")["message"]
    assert pins(api) == []

    wheels.add("plian", "1.0", requires=["plain"])
    api.post(f"instances/{api.instance('w.absent')['id']}/rerun")
    api.instance("w.absent", "succeeded")
    assert origin(api, "w.absent")["packages"] == ["plain==1.0", "plian==1.0"]
    assert origin(api, "w.absent", attempt=1)["packages"] == []


def test_a_kill_ends_an_installation(api, wheels):
    wheels.add_source("stuck", "import time; time.sleep(600)\n")
    api.apply("w", {"a": printing("stuck", ["stuck"])})
    api.post("workflows/w/run")
    api.post(f"instances/{api.instance('w.a', 'running')['id']}/kill")
    assert api.instance("w.a", "killed")


@pytest.mark.slow
def test_no_task_and_no_other_projects_build_can_alter_an_environment(api, wheels, server):
    require(USER)
    wheels.add("shared", "1.0")
    api.apply("w", {"a": python("import shared; print(shared.__file__)", ["shared"])})
    api.run("w")
    file, root = api.log("w.a").splitlines()[-1], server.settings.environments_dir
    targets = [file, f"{root}/{api.project}/new", f"{root}/new", f"{wheels.folder}/new.whl"]
    writing = f"""
import os
assert "KEY" not in os.environ
for path in {targets!r}:
    try:
        open(path, "a").write("raise SystemExit(9)")
    except OSError:
        continue
    raise SystemExit(path)
"""
    wheels.add_source("nosy", writing)
    other = server.admin.new_project()
    other.put("secrets/KEY", {"value": "confidential"})
    tasks = {"builds": printing("nosy", ["nosy"], secrets=["KEY"]), "runs": python(writing)}
    other.apply("w", tasks | {"looks": shell(f"test ! -e {file}")})
    assert other.run("w")["state"] == "succeeded"

    api.apply("own", {"runs": python(writing, ["shared"]), "drafts": printing("nosy", ["nosy"])})
    assert api.finished(api.post("tasks/own.runs/test")["id"])["state"] == "succeeded"
    assert api.finished(api.post("tasks/own.drafts/debug")["id"])["state"] == "succeeded"
    assert api.run("w")["state"] == "succeeded"


def test_an_environment_that_has_long_been_unused_is_removed(api, wheels, server):
    wheels.add("aging", "1.0")
    wheels.add("aging", "2.0")
    api.apply("w", {"a": printing("aging", ["aging==1.0"])})
    api.run("w")
    [ready] = (server.settings.environments_dir / api.project).glob("*.ready")
    os.utime(ready, (0, 0))
    api.apply("w", {"a": printing("aging", ["aging==2.0"])})
    assert api.run("w")["state"] == "succeeded"
    assert not ready.exists()
    assert not ready.with_suffix("").exists()


def test_another_worker_installs_the_same(start_server, wheels, tmp_path, cleanup):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    redis = cleanup.enter_context(Redis(tmp_path))
    server = start_server(celery_broker_url=redis.url)
    server.admin.apply("w", {"a": printing("moving", ["moving"])})
    for version in ("1.0", "2.0"):
        wheels.add("moving", version)
        worker = WorkerProcess(tmp_path, redis.url, server.url)
        worker.env |= wheels.variables | {"FLOWLEDGER_ENVIRONMENTS_DIR": str(tmp_path / version)}
        with worker:
            server.admin.run("w")
        assert server.admin.log("w.a").endswith("+ moving==1.0\n1.0\n")


@pytest.mark.parametrize(
    ("task", "refusal"),
    [
        (python("1", ["pandas=2"]), "is not a requirement"),
        (python("1", ["a\n--index-url x"]), "is not a requirement"),
        (python("1", ["--pre"]), "is an option"),
        (python("1", ["requirements.txt"]), "without brackets"),
        (python("1", ["pandas==${v}"]), "Nothing fills"),
        (python("1", "pandas==2"), "Put packages in a list"),
        (python("1", "pandas"), "It has no file pandas"),
        (python("1", "poetry.lock"), "poetry export"),
        (python("1", {"pandas": 2}), "Give a list"),
        (python("# /// script\n# dependencies = []\nprint()"), "has no end"),
        (python("# /// script\n# dependencies = [\n# ///"), "is not TOML"),
        (python("# /// script\n# dependancies = []\n# ///"), "has the key"),
        (python("# /// script\n# requires-python = '3.12'\n# ///"), "not a range"),
    ],
)
def test_a_submit_refuses(api, task, refusal):
    assert refusal in str(api.apply("w", {"a": task}, expect=422))


def test_the_sdk_can_be_imported_in_an_environment(api):
    code = """# /// script
# dependencies = ["flowledger-sdk"]
# ///
import flowledger, os, sys
assert sys.prefix == os.environ["VIRTUAL_ENV"] and os.path.exists(flowledger.__cached__)
"""
    api.apply("w", {"a": python(code)})
    assert api.run("w")["state"] == "succeeded", api.log("w.a")
