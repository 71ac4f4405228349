import asyncio
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from infra.worker.jobs import Job, Result
from infra.worker.process_backend import ProcessBackend
from tests.infra.imitate import ROOT_WITHOUT_NAMESPACES, THIS_MACHINE, USER_WITHOUT_NAMESPACES
from tests.infra.machines import living, program, wait_until
from tests.infra.worker.harness import (
    Run,
    descendants,
    in_event_loop,
    log_of,
    sleepers,
    started,
    until,
)

# The second sleeper leaves its parent, its session and its environment behind.
TWO_SLEEPERS = "sleep 300 & (env -i setsid sleep 300 &); wait"

with_and_without_sandbox = pytest.mark.parametrize("isolation", [None, "none"])


@with_and_without_sandbox
@pytest.mark.parametrize("prelude", ["", "trap '' TERM;"])
@in_event_loop
async def test_a_kill_ends_the_whole_tree_and_no_other(isolation, prelude):
    async with ProcessBackend([], isolation=isolation, grace=0.1) as worker:
        Run(worker, TWO_SLEEPERS)
        bystanders = await sleepers(2)
        run = Run(worker, prelude + TWO_SLEEPERS)
        everyone = await sleepers(4)
        worker.kill(run.job.id)
        assert await run == Result("killed", None, {}, "The task was killed.")
        assert set(living(everyone)) == set(bystanders)


@in_event_loop
async def test_a_killed_task_may_clean_up_first():
    async with ProcessBackend([], grace=300) as worker:
        run = Run(worker, "trap 'echo tidied; exit' TERM; sleep 300 & wait")
        await sleepers(1)
        worker.kill(run.job.id)
        assert ((await run).ending, run.log) == ("killed", "tidied\n")


@in_event_loop
async def test_a_kill_works_before_the_job_has_started():
    async with ProcessBackend([]) as worker:
        scheduled, sent = Run(worker, "sleep 300"), Run(worker, "sleep 300")
        worker.kill(scheduled.job.id)
        await asyncio.sleep(0)
        worker.kill(sent.job.id)
        assert (await scheduled).ending == (await sent).ending == "killed"


@in_event_loop
async def test_a_timeout_ends_the_whole_tree():
    async with ProcessBackend([], grace=0.1) as worker:
        result = await Run(worker, f"trap '' TERM; {TWO_SLEEPERS}", timeout=0.1)
        assert result.ending == "timed_out"
        assert result.message == "The task ran longer than its timeout of 0.1 s."
        assert not descendants("sleep")


@with_and_without_sandbox
@in_event_loop
async def test_leftovers_are_ended_without_a_grace_period(isolation):
    async with ProcessBackend([], isolation=isolation, grace=300) as worker:
        code = "trap '' TERM; sleep 300 & setsid sleep 300 & echo done"
        assert await log_of(worker, code) == "done\n"
        assert not descendants("sleep")


@in_event_loop
async def test_a_job_does_not_outlive_a_call_that_is_cancelled_or_fails():
    async def full_disk(chunk):
        raise OSError("full")

    async with ProcessBackend([]) as worker:
        run = Run(worker, TWO_SLEEPERS)
        processes = await sleepers(2)
        run.task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run
        assert not living(processes)
        with pytest.raises(OSError, match="full"):
            await started(
                worker, Job("1", "sales", "shell", "echo hello; sleep 300", {}), full_disk
            )
        assert not descendants("sleep")


@in_event_loop
async def test_leaving_kills_what_runs():
    async with ProcessBackend([]) as worker:
        run = Run(worker, TWO_SLEEPERS)
        processes = await sleepers(2) + descendants("keeper")
    assert not living(processes)
    assert (await run).ending == (await Run(worker, "true")).ending == "killed"


@with_and_without_sandbox
@pytest.mark.parametrize("victim", ["keeper", "worker"])
@in_event_loop
async def test_the_jobs_of_a_dead_worker_are_lost_and_the_next_gets_a_new_one(isolation, victim):
    async with ProcessBackend([], isolation=isolation) as worker:
        run = Run(worker, TWO_SLEEPERS)
        processes = await sleepers(2)
        worker_proper = next(p for p in processes[0].parents() if p in descendants("keeper"))
        (worker_proper if victim == "worker" else worker_proper.parent()).kill()
        assert (await run).ending == "lost"
        assert not living(processes)
        assert await log_of(worker, "echo again") == "again\n"


@in_event_loop
async def test_an_idle_worker_ends_and_a_busy_one_does_not():
    async with ProcessBackend([], idle_seconds=0.2) as worker:
        busy = Run(worker, "sleep 300", project="busy")
        (sleeper,) = await sleepers(1)
        await worker.warm("idle")
        await until(lambda: set(descendants("keeper")) <= set(sleeper.parents()))
        assert not busy.task.done()
        assert await log_of(worker, "echo again", project="idle") == "again\n"


@in_event_loop
async def test_work_goes_on_after_the_temporary_folder_was_swept():
    async with ProcessBackend([]) as worker:
        scratch_root = Path((await log_of(worker, "pwd")).strip()).parents[1]
        assert scratch_root.name.startswith("flowledger-tasks-")
        shutil.rmtree(scratch_root)
        assert await log_of(worker, "echo again") == "again\n"


SERVER = """
import asyncio, sys
from infra.worker.jobs import Job
from infra.worker.process_backend import ProcessBackend

async def show(chunk):
    print(chunk.decode())

async def serve():
    async with ProcessBackend([], grace=300) as worker:
        worker.start(Job("1", "sales", "shell", sys.stdin.readline(), {}))
        await worker.attach("1", show)

asyncio.run(serve())
"""


@pytest.mark.parametrize(
    "machine", [THIS_MACHINE, ROOT_WITHOUT_NAMESPACES, USER_WITHOUT_NAMESPACES]
)
def test_everything_ends_with_a_killed_server(machine):
    with program(machine, SERVER) as server:
        print(f"trap '' TERM; pwd; {TWO_SLEEPERS}", file=server.stdin, flush=True)
        folder = Path(server.stdout.readline().strip())
        wait_until(lambda: len(descendants("sleep", of=server.pid)) == 2)
        processes = descendants("", of=server.pid)
        assert folder.is_dir()
        server.kill()
        wait_until(lambda: not living(processes))
        assert not folder.parent.exists()
    with suppress(FileNotFoundError):
        folder.parents[1].rmdir()  # an unprivileged worker may not remove root's folder
