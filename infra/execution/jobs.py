"""From an assignment to the job that a worker runs: its code rendered, its secrets opened."""

from urllib.parse import unquote, urlsplit

from commands.instances.assignments import Assignment
from commands.instances.dispatch import AttemptId
from commands.resources.files import blob
from commands.tasks.candidates import code_of
from commands.work import Reader
from domain.access.actors import WORKER
from domain.parameters.code import render
from infra.services import Services
from infra.vault import Vault
from infra.worker.jobs import Job


def job_id(attempt: AttemptId) -> str:
    return "{}-{}".format(*attempt)


async def job_for(services: Services, assignment: Assignment) -> Job:
    """It runs after the claim has committed, so none of this holds the writer's lock."""
    instance, version = assignment.instance, assignment.version
    definition, type = version.definition, str(version.definition.type)

    def pinned(reader: Reader) -> tuple[str, dict[str, bytes]]:
        files = {name: blob(reader, pin.digest) for name, pin in version.resources.items()}
        return code_of(reader, version), files

    code, files = definition.code or "", dict[str, bytes]()
    if version.script or version.resources:
        code, files = await services.reads.with_reader(WORKER, pinned)
    return Job(
        id=job_id((instance.id, instance.attempts)),
        project=instance.project,
        type=type,
        code=render(code, type, assignment.params, assignment.outside, assignment.moment),
        env=assignment.params,
        secrets=_secrets(services.vault, assignment),
        files=files,
        interpreter=definition.interpreter,
        timeout=definition.timeout.total_seconds() if definition.timeout else None,
        cpu=definition.cpu,
        memory=definition.memory and int(definition.memory),
    )


def _secrets(vault: Vault, assignment: Assignment) -> dict[str, str]:
    project = assignment.instance.project
    values = {name: vault.open(project, name, sealed) for name, sealed in assignment.sealed.items()}
    for name in assignment.version.definition.sources:
        # Drivers print a password by itself too, and only what is listed here is masked.
        if password := urlsplit(values[name]).password:
            values.setdefault(f"{name}_password", unquote(password))
    return values
