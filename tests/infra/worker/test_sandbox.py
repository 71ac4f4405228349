import json
import os
import socket
import sys

import pytest

from infra.system.processes import PROGRAM_ROOT
from infra.worker.process_backend import ProcessBackend
from tests.infra.imitate import ROOT_WITHOUT_NAMESPACES, USER, USER_WITHOUT_NAMESPACES
from tests.infra.machines import program, require
from tests.infra.worker.harness import Run, in_event_loop, log_of


@pytest.fixture
def data(tmp_path):
    require(USER)  # which shows that user namespaces work here
    folder = tmp_path / "installation" / "data"
    folder.mkdir(mode=0o700, parents=True)
    (folder / "key").write_text("confidential")
    return folder


@in_event_loop
async def test_hidden_paths_stay_covered(data, tmp_path, monkeypatch):
    monkeypatch.chdir(data)
    token = tmp_path / "token"
    token.write_text("confidential")
    async with ProcessBackend([data, data / "key", token]) as worker:
        assert worker.sandboxed
        assert await log_of(worker, f"ls -A {data}; cat {token}") == ""
        for code in (
            f"cat {data}/key",
            f"touch {data}/new",
            f"umount {data}",
            f"unshare --map-root-user --mount umount {data}",
            f"mv {data.parent} {tmp_path}/moved",
            f"cat /proc/*/root{data}/key /proc/*/cwd/key 2>&1 | grep confidential",
        ):
            run = Run(worker, code)
            assert (await run).exit_code not in (0, 127, None), code
    assert [path.name for path in data.iterdir()] == ["key"]


@in_event_loop
async def test_the_program_is_read_only(data):
    packages = ("api", "commands", "domain", "flowledger", "infra", "projections")
    async with ProcessBackend([data]) as worker:
        for path in (sys.prefix, sys.base_prefix, *(PROGRAM_ROOT / name for name in packages)):
            await log_of(worker, f"test -r '{path}' && test ! -w '{path}'")


@in_event_loop
async def test_the_server_the_worker_and_other_projects_are_out_of_reach(data):
    async with ProcessBackend([data]) as worker:
        other = Run(worker, "pwd; sleep 300", project="payroll", env={"SALARY": "confidential"})
        await other.printed("\n")
        await log_of(worker, f"test ! -e {other.log}")
        await log_of(worker, f"! kill -0 {os.getpid()}")
        await log_of(worker, "! readlink /proc/1/fd/3")
        seen = await log_of(worker, "cat /proc/[0-9]*/{environ,cmdline} || true")
        assert "confidential" not in seen
        assert "sleep" not in seen
        assert await log_of(worker, "kill -INT $PPID; kill -KILL $PPID; echo alive") == "alive\n"


@in_event_loop
async def test_a_debug_run_does_not_see_its_projects_production_tasks(data):
    async with ProcessBackend([data]) as worker:
        live = Run(worker, "pwd; sleep 300", secrets={"KEY": "confidential"})
        await live.printed("\n")
        look = "cat /proc/[0-9]*/environ || true"
        assert "confidential" in await log_of(worker, look)
        assert "confidential" not in await log_of(worker, look, debug=True)
        await log_of(worker, f"test ! -e {live.log}", debug=True)


@in_event_loop
async def test_other_files_and_the_network_work_as_usual(data, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        async with ProcessBackend([data]) as worker:
            await log_of(worker, f"echo hello | tee {tmp_path}/report > /dev/tcp/127.0.0.1/{port}")
        with listener.accept()[0] as connection:
            assert connection.recv(10) == (tmp_path / "report").read_bytes() == b"hello\n"


SERVER = """
import asyncio, json, pathlib, sys
from infra.worker.jobs import Job
from infra.worker.process_backend import ProcessBackend

async def ignore(chunk):
    pass

async def serve():
    async with ProcessBackend([pathlib.Path(sys.argv[1])]) as worker:
        jobs = [Job(project, project, "shell", sys.argv[2], {}) for project in ("a", "b")]
        list(map(worker.start, jobs))
        outputs = [(await worker.attach(job.id, ignore)).outputs for job in jobs]
        print(json.dumps([worker.isolation, worker.sandboxed, outputs]))

asyncio.run(serve())
"""


def look_around(machine, data):
    code = f'printf "uid=%s\\nkey=%s" "$(id -u)" "$(cat {data}/key)" > "$FLOWLEDGER_OUTPUT"'
    with program(machine, SERVER, data, code) as server:
        return json.loads(server.communicate()[0])


def test_an_ordinary_user_gets_namespaces(data):
    isolation, sandboxed, (seen, _) = look_around(USER, data)
    assert (isolation, sandboxed, seen["key"]) == ("namespaces", True, "")


def test_root_without_namespaces_gives_each_project_a_user(data):
    isolation, sandboxed, (first, second) = look_around(ROOT_WITHOUT_NAMESPACES, data)
    assert (isolation, sandboxed, first["key"]) == ("unprivileged", True, "")
    root, postgres = "0", "65534"
    assert len({root, postgres, first["uid"], second["uid"]}) == 4


def test_a_hidden_path_that_any_user_can_read_is_no_sandbox():
    isolation, sandboxed, _ = look_around(ROOT_WITHOUT_NAMESPACES, "/usr/share")
    assert (isolation, sandboxed) == ("unprivileged", False)


def test_with_neither_tasks_run_plainly(data):
    isolation, sandboxed, (seen, _) = look_around(USER_WITHOUT_NAMESPACES, data)
    assert (isolation, sandboxed, seen["key"]) == ("none", False, "confidential")
