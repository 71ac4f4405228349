from collections.abc import Iterator
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Annotated, Any, Literal, Self

from domain.instances.instance import Instance
from domain.kernel.aggregates import InProject, unexpected
from domain.kernel.erasable import Erasable
from domain.kernel.events import Event, Fact
from domain.kernel.indexes import Entry, Index
from domain.kernel.model import Model

AlertKind = Literal[
    "failed",
    "retrying",
    "timed_out",
    "upstream_failed",
    "blocked",
    "succeeded",
    "late",
    "orphaned",
    "quality",
    "baseline_at_risk",
    "baseline_missed",
    "triggers_missed",
    "backup_stale",
    "failing",
    "lagging",
    "wal_held",
    "not_dropped",
]

ALERTED: Index = Index("alerted")  # cause → its alerts, the newest first

REPEAT_UNANSWERED_AFTER = timedelta(minutes=10)

# Waits that no running or coming instance will end.
STUCK = ("missing", "expired", "orphaned", "window_too_wide", "mirror", "trigger")
_MAYBE_STUCK = (*STUCK, "other_project")


def cause_of(*parts: object) -> str:
    """What makes two alerts the same. It is a digest, since a part may be another project's."""
    return sha256("\n".join(map(str, parts)).encode()).hexdigest()[:32]


def blocking_cause(instance: Instance) -> str | None:
    """The same for all scheduled instances of a task that lack the same thing."""
    wait = instance.waits_for
    if (
        wait
        and wait.cause in _MAYBE_STUCK
        and (instance.kind, instance.state) == ("scheduled", "waiting")
    ):
        return cause_of(instance.task_id, wait.cause, wait.upstream_id, wait.on)
    return None


class Notice(Model):
    """What an alert says, and to whom. Any member of its project may read all of it."""

    kind: AlertKind
    cause: Annotated[str, Erasable("alert")]
    title: Annotated[str, Erasable("alert")]
    text: Annotated[str, Erasable("alert")]
    task: Annotated[str, Erasable("key")] | None = None
    task_id: str | None = None
    instance: str | None = None
    run: str | None = None
    rules: tuple[str, ...] = ()
    users: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    """Those that a workflow, rule or baseline names."""


class Delivery(Model):
    channel: str
    user: str | None = None
    """Absent on a shared channel."""
    state: Literal["pending", "sent", "dropped"] = "pending"
    at: datetime | None = None
    note: Annotated[str, Erasable("alert")] | None = None
    """Why it was dropped, or why it is still pending."""
    repeat_at: datetime | None = None
    """Its receiver took it and did not answer. It goes once more at this time."""


class AlertRaised(Notice, Event, name="alert.raised"):
    deliveries: tuple[Delivery, ...] = ()
    count: int = 1
    seen_to: int = 0
    """The position of the last event that it counts."""


class AlertRepeated(Event, name="alert.repeated"):
    """Its cause recurred. That is counted, and not sent."""

    title: Annotated[str, Erasable("alert")]
    count: int
    instance: str | None = None
    seen_to: int = 0


class DeliveryEnded(Event):
    title: Annotated[str, Erasable("alert")]
    channel: str
    user: str | None = None
    note: Annotated[str, Erasable("alert")] | None = None


class AlertSent(DeliveryEnded, name="alert.sent"):
    pass


class AlertDropped(DeliveryEnded, name="alert.dropped"):
    """The channel or the contact is gone, may no longer hear of the project, or never answers."""


class AlertDelayed(Event, name="alert.delayed"):
    """Sending it failed, and will be tried again."""

    title: Annotated[str, Erasable("alert")]
    channel: str
    user: str | None = None
    note: Annotated[str, Erasable("alert")]
    repeat_at: datetime | None = None


class Alert(Notice, InProject, stream="alert"):
    deliveries: tuple[Delivery, ...]
    count: int
    seen_to: int
    raised_at: datetime
    position: int

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        return cls.made_by(fact, raised_at=fact.time, position=fact.position)

    def evolve(self, fact: Fact) -> Self:
        match event := fact.event:
            case AlertRepeated():
                return self.replace(count=event.count, seen_to=event.seen_to)
            case DeliveryEnded() | AlertDelayed():
                ended = "sent" if isinstance(event, AlertSent) else "dropped"
                state = "pending" if isinstance(event, AlertDelayed) else ended
                now = Delivery(state=state, at=fact.time, **vars(event))
                was = self.pending(event.channel, event.user)
                return self.replace(
                    deliveries=tuple(now if each is was else each for each in self.deliveries)
                )
        raise unexpected(fact)

    def pending(self, channel: str, user: str | None) -> Delivery | None:
        wanted = (channel, user, "pending")
        return next((d for d in self.deliveries if (d.channel, d.user, d.state) == wanted), None)

    @property
    def label(self) -> str:
        return self.title

    def entries(self) -> Iterator[Entry]:
        yield ALERTED.entry(self.cause, self.id, order=f"{10**15 - self.position:015}")

    def audited(self) -> dict[str, Any]:
        return {"count": self.count, "sent": sum(d.state == "sent" for d in self.deliveries)}


def end_delivery(alert: Alert, channel: str, user: str | None, dropped: str | None) -> list[Event]:
    if alert.pending(channel, user) is None:
        return []
    kind = AlertDropped if dropped else AlertSent
    return [kind(title=alert.title, channel=channel, user=user, note=dropped)]


def fail_delivery(
    alert: Alert, channel: str, user: str | None, why: str, *, unanswered: bool, now: datetime
) -> list[Event]:
    """Only the first refusal is recorded. What may have arrived is sent twice at most."""
    delivery = alert.pending(channel, user)
    if delivery is None or (delivery.note and not unanswered):
        return []
    if unanswered and delivery.repeat_at:
        if now < delivery.repeat_at:  # this very failure, recorded already
            return []
        return end_delivery(alert, channel, user, f"{why} It went twice, and is not sent again.")
    repeat_at = now + REPEAT_UNANSWERED_AFTER if unanswered else None
    return [
        AlertDelayed(title=alert.title, channel=channel, user=user, note=why, repeat_at=repeat_at)
    ]
