"""A version's first attempt resolves its requirements or its image's tag, and that is pinned."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Annotated, Any, Self

from domain.children.family import subtask_in
from domain.instances.instance import Instance
from domain.kernel.aggregates import InProject, unexpected
from domain.kernel.erasable import Erasable, Kept
from domain.kernel.events import Event, Fact
from domain.kernel.remembering import MOST_REMEMBERED, forgettable
from domain.reader import Reader
from domain.resources.lookup import blob

_PINS: dict[str, str] = forgettable({})  # by digest, so that a warm attempt reads nothing


class ResolutionRecorded(Event, name="resolution.recorded"):
    """Every attempt of this version runs with this pin, beginning with the one that found it."""

    task: Annotated[str, Erasable("key")]
    task_id: str
    version: str
    of: Annotated[str, Kept]
    """`packages` or `image`."""
    pin_digest: Annotated[str, Erasable("hash")]
    """A blob: the locked list of packages, or the image's digest."""
    instance: str
    attempt: int


class Resolution(InProject, stream="resolution"):
    task: str
    version: str
    of: str
    pin_digest: str
    position: int

    @classmethod
    def id_of(cls, instance: Instance, of: str) -> str:
        """Each subtask has its own, and keys share one. A draft's lasts for its debug run."""
        version = instance.run if instance.draft_digest else instance.version
        subtasks = filter(None, map(subtask_in, instance.descent.steps if instance.descent else ()))
        place = "\0".join([instance.task_id, version, of, *subtasks])
        return f"{cls.stream_kind}:{sha256(place.encode()).hexdigest()[:32]}"

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        return cls.made_by(fact, position=fact.position)

    def evolve(self, fact: Fact) -> Self:
        raise unexpected(fact)

    @property
    def label(self) -> str:
        return self.task

    @property
    def in_production(self) -> bool:
        return False

    def audited(self) -> dict[str, Any]:
        return {"version": self.version, "pinned": self.of}

    def pin(self, reader: Reader) -> str:
        if (pin := _PINS.get(self.pin_digest)) is None:
            if len(_PINS) >= MOST_REMEMBERED:
                _PINS.clear()
            pin = _PINS[self.pin_digest] = blob(reader, self.pin_digest).decode()
        return pin


def resolutions_of(reader: Reader, instance: Instance, kinds: Iterable[str]) -> list[Resolution]:
    found = (reader.get(Resolution, Resolution.id_of(instance, of)) for of in kinds)
    return [*filter(None, found)]


def pins_of(reader: Reader, instance: Instance, kinds: Iterable[str]) -> dict[str, str]:
    return {each.of: each.pin(reader) for each in resolutions_of(reader, instance, kinds)}
