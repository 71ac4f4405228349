"""A resource is a versioned file; a script is one that can run. Content is stored by its hash."""

from hashlib import sha256
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator

from domain.kernel.aggregates import Named, unexpected
from domain.kernel.erasable import Erasable
from domain.kernel.events import Event, Fact
from domain.kernel.indexes import Entry, Index
from domain.kernel.names import checked_name
from domain.kernel.versions import MakesVersion, number_of

FILES_IN: Index = Index("files_in")  # project → the ids of its resources and scripts

ScriptType = Literal["shell", "python", "sql"]
FileName = Annotated[str, AfterValidator(lambda text: checked_name(text, also="."))]


class FileSaved(MakesVersion):
    name: str
    digest: Annotated[str, Erasable("file")]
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
    source: str | None = None
    """The data source on which SQL runs alone."""


class ScriptDeleted(FileDeleted, name="script.deleted"):
    pass


class VersionedFile(Named):
    saved: ClassVar[type[FileSaved]]
    removed: ClassVar[type[FileDeleted]]

    version: str
    digest: str
    size: int
    folder: str
    description: str | None
    last_saves: dict[str, str]
    """Each author's latest version."""

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        event = fact.event_as(FileSaved)
        saves = {fact.actor: event.version}
        return cls.made_by(fact, last_saves=saves)

    def evolve(self, fact: Fact) -> Self:
        match fact.event:
            case FileSaved(version=version):
                return self.begin(fact).replace(last_saves=self.last_saves | {fact.actor: version})
            case FileDeleted():
                return self.replace(deleted=True)
        raise unexpected(fact)

    def authors_since(self, version: str | None) -> list[str]:
        since = number_of(version) if version else 0
        return [author for author, last in self.last_saves.items() if number_of(last) > since]

    def entries(self) -> list[Entry]:
        return [] if self.deleted else [FILES_IN.entry(self.project, self.id, order=self.id)]

    def audited(self) -> dict[str, Any]:
        return self.model_dump(exclude={"id", "project", "name", "last_saves"})


class Resource(VersionedFile, stream="resource"):
    saved, removed = ResourceSaved, ResourceDeleted


class Script(VersionedFile, stream="script"):
    saved, removed = ScriptSaved, ScriptDeleted

    type: ScriptType
    source: str | None = None


def content_digest(content: bytes) -> str:
    return sha256(content).hexdigest()


def blob_key(digest: str) -> str:
    return f"blob/{digest}"
