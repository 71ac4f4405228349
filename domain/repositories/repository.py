"""What a repository has applied to a project. Only that is its to prune."""

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, Self

from domain.kernel.aggregates import Named
from domain.kernel.erasable import Kept
from domain.kernel.events import Event, Fact
from domain.kernel.indexes import Entry, Index
from domain.kernel.versions import Origin
from domain.reader import Reader

REPOSITORIES: Index = Index("repositories", streams=("repository",))  # project → ids

KEYS_IN_AN_EVENT = 300  # so that the longest paths fit

WITH_ITS_WORKFLOW = ""
"""The path of a task."""


class RepositoryApplied(Event, name="repository.applied"):
    """It changed something. A long list goes on in further events of the same commit."""

    name: str
    origin: Origin | None = None
    """Absent if another repository took these over."""
    taken: Annotated[dict[str, str], Kept] = {}
    dropped: Annotated[tuple[str, ...], Kept] = ()
    release: str | None = None


class Repository(Named, stream="repository"):
    holds: dict[str, str] = {}
    """The file of each thing, by its id, or for a setting by its section and name."""
    applied_at: int = 0
    commit: str | None = None
    release: str | None = None

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        name = fact.event_as(RepositoryApplied).name
        return cls(id=fact.subject, project=fact.project, name=name).evolve(fact)

    def evolve(self, fact: Fact) -> Self:
        event = fact.event_as(RepositoryApplied)
        holds = self.holds | event.taken
        for key in event.dropped:
            holds.pop(key, None)
        if event.origin is None:
            return self.replace(holds=holds)
        commit, release = event.origin.commit, event.release
        return self.replace(holds=holds, applied_at=fact.position, commit=commit, release=release)

    @property
    def weight(self) -> int:
        return 1 + len(self.holds) // 20

    def entries(self) -> list[Entry]:
        return [REPOSITORIES.entry(self.project, self.id, order=self.id)] if self.holds else []

    def audited(self) -> dict[str, Any]:
        return {"commit": self.commit, "things": len(self.holds)}


def repositories_of(reader: Reader, project: str) -> list[Repository]:
    return reader.load_all(Repository, reader.scan(REPOSITORIES, project))


def applied(
    name: str, taken: Mapping[str, str], dropped: Collection[str], **about: Any
) -> Iterator[RepositoryApplied]:
    pairs, gone, start = list(taken.items()), tuple(dropped), 0
    while start == 0 or start < max(len(pairs), len(gone)):
        part = slice(start, start := start + KEYS_IN_AN_EVENT)
        yield RepositoryApplied(name=name, taken=dict(pairs[part]), dropped=gone[part], **about)
