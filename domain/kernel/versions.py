"""Finding a named version (`s3`, `v2`) in its stream, so that no state has to hold them all."""

from typing import Annotated

from domain.kernel.erasable import Erasable
from domain.kernel.events import Event, Fact
from domain.kernel.indexes import Entry, Index

VERSIONS: Index = Index("versions")  # (aggregate, version) → the stream version that made it
DESCRIPTIONS: Index = Index("descriptions")  # (aggregate, version) → its description now


class DescribesVersion(Event):
    version: str
    description: Annotated[str, Erasable("description")] | None = None

    def entries(self, fact: Fact) -> list[Entry]:
        key = (fact.subject, self.version)
        return [] if self.description is None else [DESCRIPTIONS.entry(key, self.description)]


class MakesVersion(DescribesVersion):
    def entries(self, fact: Fact) -> list[Entry]:
        made_at = VERSIONS.entry((fact.subject, self.version), str(fact.stream_version))
        return [made_at, *super().entries(fact)]


def number_of(version: str) -> int:
    return int(version[1:])


def version_after(version: str | None, prefix: str) -> str:
    return f"{prefix}{number_of(version) + 1 if version else 1}"
