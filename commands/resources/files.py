from typing import Any, TypeVar

from commands.access.authorization import authorize
from commands.work import Reader, Work
from domain.access.actors import Permission
from domain.kernel.errors import NotFound
from domain.kernel.names import normalized
from domain.kernel.versions import version_after
from domain.resources.resource import Script, VersionedFile, blob_key, content_digest
from domain.tasks.definition import split_pin

F = TypeVar("F", bound=VersionedFile)


def find_file(reader: Reader, kind: type[F], project: str, pin: str) -> F | None:
    """`pin` is `name` for the latest version, or `name@v2`, which outlives deletion."""
    name, version = split_pin(normalized(pin))
    file = reader.get(kind, kind.id_of(project, name))
    if file and version:
        return reader.at_version(file, version)
    return file if file and not file.deleted else None


def file_named(reader: Reader, kind: type[F], project: str, pin: str) -> F:
    if file := find_file(reader, kind, project, pin):
        return file
    raise NotFound(f"There is no {kind.stream_kind} {pin!r} in {project}.")


def store_blob(work: Work, content: bytes, digest: str | None = None) -> str:
    digest = digest or content_digest(content)
    work.attach(blob_key(digest), content)
    return digest


def blob(reader: Reader, digest: str) -> bytes:
    if (content := reader.attachment(blob_key(digest))) is None:
        raise LookupError(f"The blob {digest} is missing from the database.")
    return content


def save(
    work: Work, kind: type[F], project_name: str, name: str, content: bytes, **fields: Any
) -> F:
    """`fields` hold its digest, and any of its folder, description, type and source."""
    project = authorize(work, project_name, Permission.EDIT)
    id = kind.id_of(project.name, name)
    old = work.get(kind, id)
    given = {key: value for key, value in fields.items() if value is not None}
    if old and not old.deleted and all(getattr(old, key) == given[key] for key in given):
        return old
    store_blob(work, content, given["digest"])
    given.setdefault("folder", old.folder if old else "")
    if isinstance(old, Script) and not old.deleted and given["type"] == "sql":
        given.setdefault("source", old.source)
    version = version_after(old.version if old else None, "v")
    event = kind.saved(name=name, version=version, size=len(content), **given)
    return work.create_or_record(kind, id, event, project.name)


def delete(work: Work, kind: type[F], project_name: str, name: str) -> F:
    """Tasks in production are unharmed: they pin content, and that is kept."""
    project = authorize(work, project_name, Permission.EDIT)
    file = file_named(work, kind, project.name, name)
    return work.record(file, [kind.removed(name=file.name)])
