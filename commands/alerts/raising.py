"""Recording alerts. They are worked out off the writer's lock, so each step here is idempotent."""

from collections.abc import Iterator, Sequence

from commands.alerts.channels import channels_of
from commands.work import Work
from domain.alerts.alert import Alert, AlertRaised, AlertRepeated, Delivery, Notice
from domain.alerts.channels import Contact, contact_id
from domain.alerts.notices import Sighting, can_hear, last_alert
from domain.reader import Reader


def raise_once(work: Work, sighting: Sighting) -> None:
    """Later sightings of a cause only add to its alert's count."""
    project, notice, positions, outdated = sighting
    if (alert := last_alert(work, notice.cause)) is None or alert.id == outdated:
        raise_alert(work, project, notice, positions)
    elif new := [position for position in positions if position > alert.seen_to]:
        count = alert.count + len(new)
        work.record(alert, [AlertRepeated(title=alert.title, count=count, seen_to=max(new))])


def raise_alert(work: Work, project: str, notice: Notice, positions: Sequence[int] = ()) -> None:
    users = tuple(user for user in notice.users if can_hear(work, project, user))
    notice = notice.replace(users=users)
    event = AlertRaised(
        **vars(notice),
        deliveries=tuple(_deliveries(work, project, notice)),
        count=len(positions) or 1,
        seen_to=max(positions, default=0),
    )
    work.create(Alert, work.new_id(Alert), event, project)


def _deliveries(reader: Reader, project: str, notice: Notice) -> Iterator[Delivery]:
    usable = {channel.name: channel for channel in channels_of(reader, project)}
    for name in notice.channels:
        if name not in usable:
            yield Delivery(channel=name, state="dropped", note="This project has no such channel.")
    for name, channel in usable.items():
        if channel.only_when_named and name not in notice.channels:
            continue
        if channel.personal is None:
            yield Delivery(channel=name)
            continue
        for user in notice.users:
            contact = reader.get(Contact, contact_id(user))
            if contact and channel.personal in contact.has:
                yield Delivery(channel=name, user=user)
            else:
                note = f"No {channel.personal} is set for {user}."
                yield Delivery(channel=name, user=user, state="dropped", note=note)
