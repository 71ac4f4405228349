from datetime import datetime

from domain.children.family import Repeats
from domain.instances.events import InstanceEvent


class ChildrenPlanned(InstanceEvent, name="instance.children_planned"):
    """The attempt that has just started runs as children."""

    attempt: int
    steps_digest: str
    """Their steps, such as `/load` or `[eu]`, as a blob."""
    total: int
    repeats: Repeats
    basis: str
    """A hash of the upstream attempts that their work rests on."""
    values: dict[str, str] = {}
    """Those from outside the definition, which it hands down."""
    concurrency: int | None = None
    deadline: datetime | None = None


class ChildrenMade(InstanceEvent, name="instance.children_made"):
    """So many of them have been made, rerun, or left as they are."""

    made: int


class DeadlinePassed(InstanceEvent, name="instance.deadline_passed"):
    """It fails as timed out, once its children have stopped."""


class ChildrenStopped(InstanceEvent, name="instance.children_stopped"):
    """Each of its unfinished children has been killed, or is being."""
