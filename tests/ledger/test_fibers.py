"""The writer and brief queries share the event loop's thread, and must never keep it."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg
import pytest

from commands.workflows.applying import apply
from domain.kernel.errors import Invalid
from domain.submission import candidates
from domain.workflows.definition import WorkflowFile
from domain.workflows.workflow import Workflow
from infra.ledger import fibers, unit_of_work, writer
from infra.ledger.batch import Command
from infra.ledger.bus import Bus
from infra.ledger.reading import Reads
from infra.ledger.schema import WRITER_LOCK
from infra.ledger.signals import Signals
from tests.support.client import shell
from tests.support.world import ADMIN


def applying(tasks):
    file = WorkflowFile(workflow="w", tasks={f"t{n}": {"type": "virtual"} for n in range(tasks)})
    return Command(ADMIN, lambda work: apply(work, "default", file))


def ask(query):
    return lambda connection: connection.execute(query).fetchall()


def test_a_writer_that_waits_for_the_lock_leaves_the_loop_free(world, database_url):
    async def scenario():
        bus, reads = Bus(world.writer, Signals()), Reads(world.ledger)
        with psycopg.connect(database_url) as neighbour:
            neighbour.execute("SELECT pg_advisory_xact_lock(%s)", [WRITER_LOCK])
            done = bus.submit(applying(1))
            pid = world.writer._connection.info.backend_pid
            while not await reads.briefly(
                ask(f"SELECT FROM pg_locks WHERE NOT granted AND pid = {pid}")
            ):
                assert not done.done()
        reads.close()
        return (await done).value.name

    assert asyncio.run(scenario()) == "w"


def test_a_long_command_gives_way_while_it_is_decided_and_stored(world, monkeypatch):
    monkeypatch.setattr(fibers, "YIELD_AFTER_SECONDS", 0)
    monkeypatch.setattr("infra.ledger.unit_of_work.YIELD_CHECK_SECONDS", 0)
    monkeypatch.setattr(writer, "MOST_EVENTS_ON_THE_LOOP", 10)
    threads, rows_of = [], writer.rows_of
    monkeypatch.setattr(
        writer, "rows_of", lambda *given: threads.append(threading.get_ident()) or rows_of(*given)
    )

    async def turns_of_the_loop():
        done, turns = Bus(world.writer, Signals()).submit(applying(50)), 0
        while not (threads or done.done()):
            turns += 1
            await asyncio.sleep(0)
        await done
        return turns

    assert asyncio.run(turns_of_the_loop()) > 100
    assert threads != [threading.get_ident()]
    assert len(world.sql("SELECT id FROM tasks")) == 50


def test_the_server_answers_while_it_checks_submitted_code(admin, monkeypatch):
    admin.put("tasks/t", shell())
    checking, answered = threading.Event(), threading.Event()

    def check_until_answered(*_):
        checking.set()
        assert answered.wait(10)
        return []

    monkeypatch.setattr(candidates, "type_problems", check_until_answered)
    with ThreadPoolExecutor(1) as thread:
        submitted = thread.submit(admin.post, "tasks/t/submit")
        assert checking.wait(10)
        assert admin.items("instances") == []
        answered.set()
        submitted.result()
    assert admin.get("tasks/t", view="production")["name"] == "t"


def test_a_long_decision_is_not_taken_for_a_paused_server(world, monkeypatch):
    monkeypatch.setattr(unit_of_work, "KEEPALIVE_SECONDS", 0)
    workflow = world.apply("w", {})
    pid = world.writer._connection.info.backend_pid
    last_heard = partial(world.sql, "SELECT query_start FROM pg_stat_activity WHERE pid = %s", pid)

    def load_what_is_in_memory(work):
        work.load(Workflow, workflow.id)
        with ThreadPoolExecutor(1) as thread:  # the writer's own connection must not be the asker
            before = thread.submit(last_heard).result()
            work.load(Workflow, workflow.id)
            return before, thread.submit(last_heard).result()

    [before], [after] = world.do(load_what_is_in_memory)
    assert after["query_start"] > before["query_start"]


@pytest.fixture
def reads(world):
    reads = Reads(world.ledger)
    yield reads
    reads.close()


def test_a_brief_query_does_not_wait_behind_another(reads, database_url):
    async def scenario():
        with psycopg.connect(database_url) as other:
            other.execute("SELECT pg_advisory_xact_lock(7)")
            slow = asyncio.create_task(reads.briefly(ask("SELECT pg_advisory_xact_lock(7)")))
            await asyncio.sleep(0)
            assert await reads.briefly(ask("SELECT 1 AS n")) == [{"n": 1}]
            assert not slow.done()
        assert len(await slow) == 1

    asyncio.run(scenario())


def test_a_brief_query_is_not_given_the_rows_of_a_cancelled_one(reads):
    async def scenario():
        await reads.briefly(ask("SELECT"))
        first = asyncio.create_task(reads.briefly(ask("SELECT 1 AS n, pg_sleep(0.05)")))
        await asyncio.sleep(0)
        first.cancel()
        await asyncio.wait([first])
        return first.cancelled(), await reads.briefly(ask("SELECT 2 AS n"))

    assert asyncio.run(scenario()) == (True, [{"n": 2}])


def test_a_brief_query_outlives_its_connection_and_names_a_bad_value(reads, world):
    async def scenario():
        [own] = await reads.briefly(ask("SELECT pg_backend_pid() AS pid"))
        world.sql("SELECT pg_terminate_backend(%s, 5000)", own["pid"])
        for _ in range(2):
            assert await reads.briefly(ask("SELECT 1 AS n")) == [{"n": 1}]
        with pytest.raises(Invalid, match="cannot be right"):
            await reads.briefly(ask("SELECT 'never'::date"))

    asyncio.run(scenario())
