"""A search line that a project keeps under a name."""

from typing import Any, Self

from domain.kernel.aggregates import InProject, unexpected
from domain.kernel.events import Event, Fact
from domain.search.terms import Subject


class ViewSaved(Event, name="view.saved"):
    name: str
    of: Subject
    q: str
    owner: str


class ViewDeleted(Event, name="view.deleted"):
    name: str


def view_id(project: str, name: str) -> str:
    return f"view:{project}:{name}"


class SavedView(InProject, stream="view"):
    name: str
    of: Subject
    q: str
    owner: str
    deleted: bool = False

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        return cls(id=fact.subject, project=fact.project, **vars(fact.event_as(ViewSaved)))

    def evolve(self, fact: Fact) -> Self:
        match fact.event:
            case ViewSaved():
                return self.begin(fact)
            case ViewDeleted():
                return self.replace(deleted=True)
        raise unexpected(fact)

    @property
    def label(self) -> str:
        return self.name

    @property
    def in_production(self) -> bool:
        return False

    def audited(self) -> dict[str, Any]:
        return {"of": self.of, "q": self.q, "owner": self.owner, "deleted": self.deleted}
