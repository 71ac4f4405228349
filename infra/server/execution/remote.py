"""A server's side of what remote workers ask."""

from collections.abc import Callable
from functools import partial

from commands.instances.assignments import Assignment
from commands.instances.dispatch import claim_one
from commands.work import Work
from domain.access.actors import WORKER
from domain.instances.events import InstanceStarted
from domain.instances.instance import Instance
from domain.kernel.errors import Conflict, Unavailable
from domain.reader import Reader
from infra.ledger.batch import Command, Done, T
from infra.ledger.receipts import Idempotency
from infra.server.execution.jobs import job_for
from infra.server.execution.passes import Permit
from infra.server.execution.regranting import assignment_again, command_that_ended, last_start_by
from infra.server.execution.renewals import renew
from infra.server.execution.results import record, report_of, result_of_error
from infra.server.logs import store_chunk
from infra.server.services import Services
from infra.worker.remote import protocol as p

MOST_ROUNDS = 4


class RemoteWork:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._passes = services.passes
        self._reads, self._ledger = services.reads.urgent, services.reads.ledger

    async def claim(self, request: p.Claim) -> p.Granted:
        ticket, claims = self._passes.ticket(request.token), list[Assignment | None]()

        def spend(work: Work) -> bytes:
            claims.append(_claim(work, request.worker, ticket.group))
            return f"{request.nonce} {work.command_id}".encode()

        once = Idempotency(f"{WORKER.name}/{ticket.id}", fingerprint="")
        done = await self._services.bus.submit(Command(WORKER, spend, idempotency=once))
        if not done.repeated:
            return await self._grant(claims[-1], ticket.group)
        nonce, _, command_id = done.value.decode().partition(" ")
        if nonce != request.nonce:
            return p.Granted()
        return await self._grant_again(command_id, ticket.group)

    async def report(self, request: p.Ended) -> p.Granted:
        permit, worker = self._passes.permit(request.token), request.next_for
        result = report_of(permit.attempt, request.result, request.log_hash, request.log_size)

        def report_and_claim(work: Work) -> tuple[bool, Assignment | None]:
            record(work, permit.instance, result)
            is_first = bool(work.recorded)
            work.settle()
            return is_first, _claim(work, worker, permit.group) if worker and is_first else None

        is_first, claimed = (await self._submit(report_and_claim)).value
        if is_first or worker is None:
            return await self._grant(claimed, permit.group)
        first = await self._reads.run(lambda _: command_that_ended(self._ledger, permit))
        return await self._grant_again(first, permit.group) if first else p.Granted()

    async def append_log(self, chunk: p.LogChunk) -> p.Message:
        instance, attempt, _ = permit = self._passes.permit(chunk.token)
        [found] = await self._instances([permit])
        if not _is_running(found, permit):  # the hash of its log is in the ledger by now
            raise Conflict(f"Attempt {attempt} of {instance} has ended.")
        await store_chunk(self._services.reads, instance, attempt, chunk.start, chunk.content)
        return p.Message()

    async def renew(self, request: p.Renewal) -> p.Renewed:
        permits = {token: self._passes.permit(token) for token in request.tokens}
        attempts = {(permit.instance, permit.attempt) for permit in permits.values()}
        await self._reads.run(partial(renew, attempts=attempts))
        found = zip(permits.items(), await self._instances([*permits.values()]), strict=True)
        doomed = (
            t for (t, permit), each in found if each.kill_requested or not _is_running(each, permit)
        )
        return p.Renewed(kill=list(doomed))

    async def _grant_again(self, command_id: str, group: str) -> p.Granted:
        """What that command claimed, if its worker asks again because the reply was lost."""
        start = await self._reads.run(partial(last_start_by, self._ledger, command_id=command_id))
        if start is None:
            return p.Granted()
        attempt = (start.subject, start.event_as(InstanceStarted).attempt)
        await self._reads.run(partial(renew, attempts=[attempt]))  # the worker's lease starts now
        again = await self._submit(partial(assignment_again, start=start))
        return await self._grant(again.value, group)

    async def _grant(self, assignment: Assignment | None, group: str) -> p.Granted:
        if assignment is None:
            return p.Granted()
        id, attempt = assignment.instance.id, assignment.instance.attempts
        try:
            job = await job_for(self._services, assignment)
        except Unavailable:
            raise  # the worker asks again, and gets this attempt
        except Exception as error:
            failure = report_of(attempt, result_of_error(error), None, None)
            await self._submit(partial(record, instance_id=id, result=failure))
            return p.Granted()
        token, seconds = (
            self._passes.sign(Permit(id, attempt, group)),
            self._services.settings.lease_seconds,
        )
        return p.Granted(grant=p.Grant(job=job, token=token, lease_seconds=seconds))

    async def _instances(self, permits: list[Permit]) -> list[Instance]:
        def load(reader: Reader) -> list[Instance]:
            return reader.load_all(Instance, (permit.instance for permit in permits))

        return await self._reads.with_reader(WORKER, load)

    async def _submit(self, handle: Callable[[Work], T]) -> Done[T]:
        return await self._services.bus.submit(Command(WORKER, handle))


def _claim(work: Work, worker: p.Claimant, group: str) -> Assignment | None:
    """All in one command, by which a repeat finds it. What is left is offered by a new ticket."""
    for _ in range(MOST_ROUNDS):
        claimed = claim_one(work, worker.name, worker.slots, group)
        if claimed.assignments or not claimed.ask_again:
            return next(iter(claimed.assignments), None)
        work.settle()
    return None


def _is_running(instance: Instance, permit: Permit) -> bool:
    return instance.state == "running" and instance.attempts == permit.attempt
