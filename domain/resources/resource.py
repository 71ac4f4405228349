"""A resource is a versioned file; a script is one that can run. Content is stored by its hash."""

from hashlib import sha256
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator

from domain.kernel.aggregates import InProject, unexpected
from domain.kernel.events import Event, Fact
from domain.kernel.names import checked_name
from domain.kernel.versions import MakesVersion

ScriptType = Literal["shell", "python"]
FileName = Annotated[str, AfterValidator(lambda text: checked_name(text, also="."))]


class FileSaved(MakesVersion):
    name: str
    digest: str
    size: int
    folder: str = ""


class FileDeleted(Event):
    name: str


class ResourceSaved(FileSaved, name="resource.saved"):
    pass


class ResourceDeleted(FileDeleted, name="resource.deleted"):
    pass


class ScriptSaved(FileSaved, name="script.saved"):
    type: ScriptType


class ScriptDeleted(FileDeleted, name="script.deleted"):
    pass


class VersionedFile(InProject):
    saved: ClassVar[type[FileSaved]]
    removed: ClassVar[type[FileDeleted]]

    name: str
    version: str
    digest: str
    size: int
    folder: str
    description: str | None
    deleted: bool = False

    @classmethod
    def id_of(cls, project: str, name: str) -> str:
        return f"{cls.stream_kind}:{project}:{name}"

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        return cls(id=fact.subject, project=fact.project, **vars(fact.event))

    def evolve(self, fact: Fact) -> Self:
        match fact.event:
            case FileSaved():
                return self.begin(fact)
            case FileDeleted():
                return self.replace(deleted=True)
        raise unexpected(fact)

    @property
    def label(self) -> str:
        return self.name

    def audited(self) -> dict[str, Any]:
        return self.model_dump(exclude={"id", "project", "name"})


class Resource(VersionedFile, stream="resource"):
    saved, removed = ResourceSaved, ResourceDeleted


class Script(VersionedFile, stream="script"):
    saved, removed = ScriptSaved, ScriptDeleted

    type: ScriptType


def content_digest(content: bytes) -> str:
    return sha256(content).hexdigest()


def blob_key(digest: str) -> str:
    return f"blob/{digest}"
