"""A search line that a project keeps under a name."""

from typing import Annotated, Any, Self

from domain.kernel.aggregates import Named, unexpected
from domain.kernel.erasable import Erasable
from domain.kernel.events import Event, Fact
from domain.search.terms import Subject


class ViewSet(Event, name="view.set"):
    name: str
    list: Subject
    q: Annotated[str, Erasable("setting")]
    owner: str


class ViewDeleted(Event, name="view.deleted"):
    name: str


class SavedView(Named, stream="view"):
    list: Subject
    q: str
    owner: str

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        return cls.made_by(fact)

    def evolve(self, fact: Fact) -> Self:
        match fact.event:
            case ViewSet():
                return self.begin(fact)
            case ViewDeleted():
                return self.replace(deleted=True)
        raise unexpected(fact)

    @property
    def in_production(self) -> bool:
        return False

    def audited(self) -> dict[str, Any]:
        return {"list": self.list, "q": self.q, "owner": self.owner, "deleted": self.deleted}
