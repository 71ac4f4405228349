"""A project's own Kafka topics. With them, no other topic speaks for it or carries its events."""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, StringConstraints

from domain.kernel.aggregates import InProject, unexpected
from domain.kernel.events import Event, Fact
from domain.kernel.indexes import Entry, Index
from domain.kernel.model import on_mismatch

TRIGGERS_TOPIC = "flowledger.triggers"
EVENTS_TOPIC = "flowledger.events"
CHECKPOINTS_TOPIC = "flowledger.checkpoints"


def _not_shared(topic: str) -> str:
    if topic in (TRIGGERS_TOPIC, EVENTS_TOPIC, CHECKPOINTS_TOPIC):
        raise ValueError(f"{topic} is shared by all projects. Choose another topic.")
    return topic


OwnTopic = Annotated[
    str,
    StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,248}$"),
    on_mismatch("A topic is an ASCII letter or digit, then up to 248 of those, '.', '_' and '-'."),
    AfterValidator(_not_shared),
]


class Own(NamedTuple):
    project: str
    triggers: str
    events: str


OWN_TOPICS = Index("own_topics", Own)


class TopicsSet(Event, name="topics.set"):
    """A project was given Kafka topics of its own."""

    triggers: str
    events: str


class TopicsReset(Event, name="topics.reset"):
    """A project went back to the shared Kafka topics."""


def topics_id(project: str) -> str:
    return f"topics:{project}"


class Topics(InProject, stream="topics"):
    triggers: str = TRIGGERS_TOPIC
    events: str = EVENTS_TOPIC

    @classmethod
    def shared(cls, project: str) -> Self:
        return cls(id=topics_id(project), project=project)

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        return cls.shared(str(fact.project)).evolve(fact)

    def evolve(self, fact: Fact) -> Self:
        match event := fact.event:
            case TopicsSet():
                return self.replace(triggers=event.triggers, events=event.events)
            case TopicsReset():
                return self.shared(self.project)
        raise unexpected(fact)

    @property
    def label(self) -> str:
        return self.project

    @property
    def own(self) -> bool:
        return self.triggers != TRIGGERS_TOPIC

    def entries(self) -> Iterator[Entry]:
        if self.own:
            own = Own(self.project, self.triggers, self.events)
            yield OWN_TOPICS.entry("", own, order=self.project)

    def audited(self) -> dict[str, Any]:
        return {"triggers": self.triggers, "events": self.events}
