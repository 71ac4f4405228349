"""An attempt that a template forks is held to all that a spawned one is."""

import asyncio
import time

import pytest

from infra.worker.jobs import Result
from infra.worker.process_backend import ProcessBackend
from tests.infra.worker.harness import Run, descendants, in_event_loop, log_of, sleepers, until

FORKED = {"type": "greeting", "runner": "tests.task_types.greeting"}


@pytest.fixture
def templates():
    """Without those of servers that other tests share."""
    others = descendants("infra.worker.template")
    return lambda: [each for each in descendants("infra.worker.template") if each not in others]


@in_event_loop
async def test_it_has_a_tasks_surroundings_and_results(tmp_path, templates):
    (tmp_path / "key").write_text("")
    async with ProcessBackend([tmp_path]) as worker:
        await log_of(worker, "true")
        assert templates() == []
        code = f"""print(os.environ['a'], os.listdir(), os.listdir('{tmp_path}'), task.values['S'],
                         len(os.sched_getaffinity(0)), os.read(0, 1))
task.set_outputs({{'o': 'x\\n' + os.environ['S']}})"""
        options = {"env": {"a": "1"}, "secrets": {"S": "hunter2"}, "files": {"f": b""}, "cpu": 1}
        run = Run(worker, code, **options, **FORKED)
        assert await run == Result("exited", 0, {"o": "x\nhunter2"}, None)
        assert run.log.endswith("\n1 ['f'] [] *** 1 b''\n")
        assert (await log_of(worker, "print('S' in os.environ)", **FORKED)).endswith("False\n")

        for code, status, message in [
            ("raise Failed('No hunter2.')", 1, "No ***."),
            ("1 / 0", 1, "ZeroDivisionError: division by zero"),
            ("require('absent', 'more')", 1, "uv tool install '.[more]'"),
            ("task.set_outputs({'a b': ''})", 1, "The output 'a b' needs a name"),
            ("task.set_outputs({'a': os.environ['L']})", 1, "'a' holds the secret L,"),
            ("task.set_outputs({os.environ['L']: ''})", 1, "name holds the secret L,"),
            ("os.kill(os.getpid(), 9)", 137, "ended by signal 9"),
        ]:
            result = await Run(worker, code, secrets={"S": "hunter2", "L": "long_one"}, **FORKED)
            assert result.exit_code == status and message in result.message
        hog = Run(worker, "x = b'x' * 2**27; time.sleep(60)", memory=2**26, **FORKED)
        assert "memory limit" in (await hog).message
        assert all(
            r.succeeded
            for r in await asyncio.gather(*(Run(worker, "", **FORKED).task for _ in range(30)))
        )
        assert len(templates()) == 1
        assert "No module named" in (await Run(worker, "", type="x", runner="absent")).message
    assert templates() == []


@in_event_loop
async def test_it_can_be_killed_while_its_template_is_importing(templates):
    async with ProcessBackend([], grace=2) as worker:
        early = Run(worker, "", type="slow", runner="tests.task_types.slow_to_import")
        await until(templates)
        worker.kill(early.job.id)
        assert (await early).ending == "killed" and early.log == ""


@in_event_loop
async def test_it_ends_with_its_whole_tree_however_it_is_ended(templates):
    daemon = "subprocess.Popen(['sleep', '300'], start_new_session=True)\n"
    async with ProcessBackend([], grace=2) as worker:
        code = daemon + "try: time.sleep(60)\nfinally: print('tidied')"
        run = Run(worker, code, **FORKED)
        await sleepers(1)
        await run.printed("Hello")
        worker.kill(run.job.id)
        assert (await run).ending == "killed" and "tidied" in run.log
        assert (await Run(worker, code, timeout=0.1, **FORKED)).ending == "timed_out"
        leased = Run(worker, code, lease_until=time.monotonic() + 0.1, **FORKED)
        assert (await leased).ending == "lost"
        await log_of(worker, daemon, **FORKED)
        assert descendants("sleep") == []

        run = Run(worker, code, **FORKED)
        await sleepers(1)
        templates()[0].kill()
        assert (await run).exit_code == 137 and descendants("sleep") == []
        await log_of(worker, "", **FORKED)
