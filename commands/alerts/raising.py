"""Recording alerts. They are worked out off the writer's lock, so each step here is idempotent."""

from collections.abc import Collection, Iterator, Sequence

from commands.alerts.channels import channels_of
from commands.work import Work
from domain.alerts.alert import Alert, AlertRaised, AlertRepeated, Delivery, Notice
from domain.alerts.channels import Channel, Contact, contact_id
from domain.alerts.notices import Sighting, can_hear, foreign_cause_key, last_alert
from domain.reader import Reader


def raise_once(work: Work, sighting: Sighting) -> None:
    """Later sightings of a cause only add to its alert's count, until that is resolved."""
    project, notice, positions, outdated, foreign_instance = sighting
    alert = last_alert(work, notice.cause)
    new = [position for position in positions if alert is None or position > alert.seen_to]
    is_back = alert and alert.state == "resolved" and new
    if alert is None or alert.id == outdated or is_back:
        raised = raise_alert(work, project, notice, new)
        if foreign_instance:
            work.attach(foreign_cause_key(raised.id), foreign_instance.encode())
    elif new:
        count = alert.count + len(new)
        work.record(alert, [AlertRepeated(title=alert.title, count=count, seen_to=max(new))])


def raise_alert(work: Work, project: str, notice: Notice, positions: Sequence[int] = ()) -> Alert:
    users = tuple(user for user in notice.users if can_hear(work, project, user))
    usable = {channel.name: channel for channel in channels_of(work, project)}
    chosen = [each for each in usable.values() if each.carries(notice.channels)]
    deliveries = [
        Delivery(channel=name, state="dropped", note="This project has no such channel.")
        for name in notice.channels
        if name not in usable
    ]
    deliveries += (each for channel in chosen for each in deliveries_on(work, channel, users))
    escalations = [*notice.escalations, *(e for channel in chosen for e in channel.escalations())]
    is_open = notice.kind != "succeeded"
    event = AlertRaised(
        **{name: getattr(notice, name) for name in Notice.model_fields}
        | {"users": users, "escalations": tuple(dict.fromkeys(escalations)) if is_open else ()},
        state="open" if is_open else "noted",
        deliveries=tuple(deliveries),
        count=len(positions) or 1,
        seen_to=max(positions, default=0),
    )
    return work.create(Alert, work.new_id(Alert), event, project)


def deliveries_on(reader: Reader, channel: Channel, users: Collection[str]) -> Iterator[Delivery]:
    if channel.personal is None:
        yield Delivery(channel=channel.name)
        return
    for user in users:
        contact = reader.get(Contact, contact_id(user))
        if contact and channel.personal in contact.has:
            yield Delivery(channel=channel.name, user=user)
        else:
            note = f"No {channel.personal} is set for {user}."
            yield Delivery(channel=channel.name, user=user, state="dropped", note=note)
