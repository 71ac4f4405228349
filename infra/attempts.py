"""One attempt on the local worker: from an assignment to a job, and from its result to a report."""

import logging
from urllib.parse import unquote, urlsplit

from commands.instances.assignments import Assignment
from commands.instances.dispatch import AttemptId
from commands.resources.files import blob
from commands.tasks.candidates import code_of
from commands.work import Reader
from domain.access.actors import WORKER
from domain.instances.decisions import Ending, Report
from domain.kernel.errors import Forbidden, Refusal
from domain.parameters.code import render
from infra.ledger.reading import Reads
from infra.logs import LogWriter
from infra.vault import Vault
from infra.worker.jobs import Job, Result
from infra.worker.local import LocalWorker
from projections.access import count_users

log = logging.getLogger(__name__)


class Attempts:
    def __init__(self, worker: LocalWorker, reads: Reads, vault: Vault) -> None:
        self._worker = worker
        self._reads = reads
        self._vault = vault

    async def run(self, assignment: Assignment) -> Report:
        instance = assignment.instance
        written = LogWriter(self._reads, instance.id, instance.attempts)
        try:
            result = await self._worker.run(await self._job(assignment), written.append)
        except Refusal as refusal:
            result = Result.without_exit("not_started", str(refusal))
        except Exception as error:
            log.exception("The attempt of %s broke down.", instance.id)
            result = Result.without_exit("lost", f"The server could not run it: {error}")
        ending: Ending = "error" if result.ending == "exited" else result.ending
        return Report(
            attempt=instance.attempts,
            ending="succeeded" if result.succeeded else ending,
            message=result.message,
            exit_code=result.exit_code,
            outputs=result.outputs,
            log_hash=written.digest,
            log_size=written.size,
        )

    def kill(self, attempt: AttemptId) -> None:
        self._worker.kill(_job_id(*attempt))

    async def _job(self, assignment: Assignment) -> Job:
        instance, version = assignment.instance, assignment.version
        definition, type = version.definition, str(version.definition.type)
        if not self._worker.sandboxed and await self._reads.run(count_users) > 1:
            raise Forbidden(
                "This machine cannot keep tasks away from the data folder, so they run only while "
                "the installation has one user. Use Linux with user namespaces."
            )

        def pinned(reader: Reader) -> tuple[str, dict[str, bytes]]:
            files = {name: blob(reader, pin.digest) for name, pin in version.resources.items()}
            return code_of(reader, version), files

        code, files = definition.code or "", dict[str, bytes]()
        if version.script or version.resources:
            code, files = await self._reads.with_reader(WORKER, pinned)
        return Job(
            id=_job_id(instance.id, instance.attempts),
            project=instance.project,
            type=type,
            code=render(code, type, assignment.params, assignment.outside, assignment.moment),
            env=assignment.params,
            secrets=self._secrets(assignment),
            files=files,
            interpreter=definition.interpreter,
            timeout=definition.timeout.total_seconds() if definition.timeout else None,
            cpu=definition.cpu,
            memory=definition.memory and int(definition.memory),
        )

    def _secrets(self, assignment: Assignment) -> dict[str, str]:
        project = assignment.instance.project
        values = {
            n: self._vault.open(project, n, sealed) for n, sealed in assignment.sealed.items()
        }
        for name in assignment.version.definition.sources:
            # Drivers print a password by itself too, and only what is listed here is masked.
            if password := urlsplit(values[name]).password:
                values.setdefault(f"{name}_password", unquote(password))
        return values


def _job_id(instance_id: str, attempt: int) -> str:
    return f"{instance_id}-{attempt}"
