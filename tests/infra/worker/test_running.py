import asyncio
import os
import sys
from pathlib import Path

import pytest
import uvloop

from infra.worker.jobs import Job, Result
from infra.worker.process_backend import ProcessBackend
from tests.infra.worker.harness import Run, in_event_loop, log_of, started, until


@in_event_loop
async def test_a_result_tells_how_the_task_exited():
    async with ProcessBackend([]) as worker:
        output = 'echo "rows=42" >> "$FLOWLEDGER_OUTPUT"'
        assert await Run(worker, output) == Result("exited", 0, {"rows": "42"}, None)
        assert await Run(worker, f"{output}; exit 3") == Result(
            "exited", 3, {"rows": "42"}, "The task exited with status 3."
        )
        assert await Run(worker, "kill -KILL $$") == Result(
            "exited", 137, {}, "The task was ended by signal 9 (Killed)."
        )
        remedy = "Put a value of several lines between the lines name<<END and END."
        assert await Run(worker, 'echo 42 > "$FLOWLEDGER_OUTPUT"') == Result(
            "exited", 0, {}, f"Line 1 of $FLOWLEDGER_OUTPUT is not of the form name=value. {remedy}"
        )


@in_event_loop
async def test_shell_is_bash_and_parameters_stay_data():
    async with ProcessBackend([]) as worker:
        code = "x=1; echo ${x} ${d} ${d:0:4} $[x+1] '$[abc].id'"
        assert await log_of(worker, code, env={"d": "20240131"}) == "1 20240131 2024 2 $[abc].id\n"
        value = "it's; echo second"
        assert await log_of(worker, 'echo "${p}"', env={"p": value}) == f"{value}\n"
        assert await log_of(worker, "yes | head -1; cat") == "y\n"
        assert await log_of(worker, "#" * 256 * 1024 + "\necho long") == "long\n"


@in_event_loop
async def test_python_imports_its_resources_and_keeps_its_streams_in_order():
    code = "import sys, lib.rates; print(lib.rates.VAT); print(sys.prefix, file=sys.stderr)"
    async with ProcessBackend([]) as worker:
        log = await log_of(worker, code, type="python", files={"lib/rates.py": b"VAT = 19"})
        assert log == f"19\n{sys.prefix}\n"
        cat = {"interpreter": "cat"}
        assert await log_of(worker, "as it is", type="python", settings=cat) == "as it is"


@in_event_loop
async def test_a_task_inherits_nothing_of_the_servers(monkeypatch):
    for name in ("FLOWLEDGER_DATABASE_URL", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "confidential")
    monkeypatch.setenv("TZ", "Asia/Shanghai")
    async with ProcessBackend([]) as worker:
        environment = await log_of(worker, "env")
        assert "confidential" not in environment
        assert "TZ=Asia/Shanghai" in environment
        own_listing = "3"
        assert (await log_of(worker, "ls /dev/fd/")).split() == ["0", "1", "2", own_listing]


@pytest.mark.parametrize(
    "mess",
    [
        "true",
        "mkdir -p a/b; touch a/b/c; chmod 0 a/b a",
        "chmod 500 .",
        'rmdir "$PWD"',
        pytest.param("mkdir -p $(printf 'deep/%.0s' {1..3000})", id="3,000 deep"),
    ],
)
@in_event_loop
async def test_each_attempt_has_an_empty_folder_that_is_removed(mess):
    async with ProcessBackend([]) as worker:
        folder = Path((await log_of(worker, f"pwd; {mess}")).strip())
        assert not folder.exists()
        assert not list(folder.parent.glob("*.sh"))
        assert await log_of(worker, "ls -A; stat -c %a .") == "700\n"
    assert not folder.parent.parent.exists()


@in_event_loop
async def test_removing_a_folder_follows_no_link(tmp_path):
    (tmp_path / "kept").touch()
    async with ProcessBackend([]) as worker:
        await log_of(worker, f"mkdir a; ln -s {tmp_path} link; ln -s {tmp_path} a/link")
    assert (tmp_path / "kept").exists()


@in_event_loop
async def test_a_job_that_cannot_start_says_why():
    async with ProcessBackend([]) as worker:
        for options, cause in [
            ({"type": "cobol"}, "does not know the task type 'cobol'"),
            (
                {"settings": {"interpreter": "/no/hunter2"}, "secrets": {"S": "hunter2"}},
                "/no/***: No such file",
            ),
            ({"files": {"../up": b""}}, "'../up' would lie outside the working folder"),
            ({"env": {"p": "a\0b"}}, "null byte"),
            ({"env": {"p": "x" * 4_000_000}}, "parameters are too large"),
        ]:
            result = await Run(worker, "true", **options)
            assert result.ending == "not_started"
            assert cause in result.message
        assert await log_of(worker, "echo still working") == "still working\n"


@in_event_loop
async def test_the_log_is_live_and_masked_across_writes(tmp_path):
    code = f"""
        printf 'key: hun'
        until [ -e {tmp_path}/go ]; do sleep 0.01; done
        echo ter2 >&2
        echo "key=$KEY" > "$FLOWLEDGER_OUTPUT"
    """
    async with ProcessBackend([]) as worker:
        run = await Run(worker, code, secrets={"KEY": "hunter2"}).printed("key: ")
        (tmp_path / "go").touch()
        assert (await run).outputs == {"key": "hunter2"}  # too short to tell from chance
        assert run.log == "key: ***\n"


@in_event_loop
async def test_the_log_comes_in_few_chunks_up_to_its_limit():
    async with ProcessBackend([], log_limit=1_000_000) as worker:
        silent, chatty = Run(worker, "true"), Run(worker, "seq 1000")
        await asyncio.gather(silent, chatty)
        assert (silent.chunks, len(chatty.chunks)) == ([], 1)
        note = "\n[The log was cut at its limit of 1,000,000 bytes.]\n"
        assert await log_of(worker, "yes | head -c 3000000") == "y\n" * 500_000 + note


@in_event_loop
async def test_a_slow_log_reader_holds_up_its_own_task_only():
    release, sizes = asyncio.Event(), []

    async def on_log(chunk):
        sizes.append(len(chunk))
        await release.wait()

    async with ProcessBackend([]) as worker:
        job = Job("flood", "sales", "shell", "head -c 8000000 /dev/zero", {})
        flood = asyncio.create_task(started(worker, job, on_log))
        await until(lambda: sizes)
        assert await log_of(worker, "echo unhindered") == "unhindered\n"
        assert len(sizes) == 1
        release.set()
        assert (await flood).succeeded
    assert sum(sizes) == 8_000_000
    assert max(sizes) < 2_000_000


def test_many_jobs_at_once_on_uvloop():
    async def run_all():
        async with ProcessBackend([]) as worker:
            files = {"big": bytes(100_000)}
            return await asyncio.gather(
                *(log_of(worker, f"echo {n}", project=f"p{n % 2}", files=files) for n in range(100))
            )

    assert uvloop.run(run_all()) == [f"{n}\n" for n in range(100)]


@pytest.mark.skipif(sys.platform != "linux", reason="Limits are enforced on Linux only.")
@in_event_loop
async def test_limits_hold_for_their_own_job():
    cores = "import os; print(len(os.sched_getaffinity(0)))"
    hog = "import time; data = b'x' * 100 * 2**20; time.sleep(300)"
    async with ProcessBackend([]) as worker:
        assert await log_of(worker, cores, type="python", cpu=0.5, memory=50 * 2**20) == "1\n"
        assert await log_of(worker, cores, type="python") == f"{len(os.sched_getaffinity(0))}\n"
        assert await Run(
            worker, f'{sys.executable} -c "{hog}" & wait', memory=50 * 2**20
        ) == Result("exited", 137, {}, "The task went over its memory limit of 50 MiB.")
