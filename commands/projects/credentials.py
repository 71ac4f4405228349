"""Values arrive here already encrypted, and never enter an event."""

from typing import Any, TypeVar

from commands.production import alters_production
from commands.work import Work, policy
from domain.access.actors import Permission
from domain.access.authorization import authorize
from domain.kernel.aggregates import Change
from domain.kernel.errors import NotFound
from domain.projects.credentials import (
    Credential,
    Secret,
    SecretDeleted,
    SecretSet,
    Source,
    SourceDeleted,
    SourceSet,
)
from domain.projects.project import Project
from domain.reader import Reader
from domain.releases.release import Release, ReleaseRejected
from domain.tasks.lookup import require_unused
from domain.tasks.task import USES, Task

C = TypeVar("C", bound=Credential)


def set_secret(
    work: Work, project_name: str, name: str, sealed: bytes, development: bool
) -> Secret | None:
    project = authorize(work, project_name, Permission.ADMINISTER)
    if _unchanged(work, Secret, project, name, sealed, development):
        _set_secret.supersede(work, [project], name=name)
    else:
        _set_secret(work, project, name=name, development=development, sealed=_keep(work, sealed))
    return work.named(Secret, project.name, name)


def _its_users(reader: Reader, project: Project, secret: dict[str, Any]) -> list[Task]:
    return reader.load_all(Task, reader.scan(USES, (project.name, "secret", secret["name"])))


@alters_production("secret.set", affected=_its_users)
def _set_secret(work: Work, project: Project, **secret: Any) -> None:
    id = Secret.id_of(project.name, secret["name"])
    work.create_or_record(Secret, id, SecretSet(**secret), project.name)


def delete_secret(work: Work, project_name: str, name: str) -> Secret:
    project = authorize(work, project_name, Permission.ADMINISTER)
    _set_secret.supersede(work, [project], name=name)
    return work.record(_unused(work, Secret, project, name), [SecretDeleted(name=name)])


def set_source(work: Work, project_name: str, sealed: bytes, **source: Any) -> Source | None:
    project = authorize(work, project_name, Permission.ADMINISTER)
    if _unchanged(work, Source, project, source["name"], sealed, source["development"]):
        _set_source.supersede(work, [project], name=source["name"])
    else:
        _set_source(work, project, sealed=_keep(work, sealed), **source)
    return work.named(Source, project.name, source["name"])


@alters_production("source.set")
def _set_source(work: Work, project: Project, **source: Any) -> None:
    id = Source.id_of(project.name, source["name"])
    work.create_or_record(Source, id, SourceSet(**source), project.name)


def delete_source(work: Work, project_name: str, name: str) -> Source:
    project = authorize(work, project_name, Permission.ADMINISTER)
    _set_source.supersede(work, [project], name=name)
    return work.record(_unused(work, Source, project, name), [SourceDeleted(name=name)])


@policy(Secret, Source)
def destroy_the_old_value(work: Work, change: Change[Credential]) -> None:
    if change.before:
        work.attach(change.before.sealed, None)


@policy(ReleaseRejected)
def destroy_the_proposed_value(work: Work, change: Change[Release]) -> None:
    for proposal in change.after.proposals:
        if key := proposal.arguments.get("sealed"):
            work.attach(key, None)


def _unchanged(
    reader: Reader, kind: type[C], project: Project, name: str, sealed: bytes, development: bool
) -> C | None:
    old = reader.named(kind, project.name, name)
    same = old and old.development == development and reader.attachment(old.sealed) == sealed
    return old if same else None


def _keep(work: Work, sealed: bytes) -> str:
    key = f"sealed/{work.command_id}"
    work.attach(key, sealed)
    return key


def _unused(reader: Reader, kind: type[C], project: Project, name: str) -> C:
    if (found := reader.named(kind, project.name, name)) is None:
        raise NotFound(f"There is no {kind.stream_kind} {name!r} in {project.name}.")
    require_unused(reader, project, kind.stream_kind, name)
    return found
