"""Recording alerts. They are worked out off the writer's lock, so each step here is idempotent."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from commands.access.authorization import project_of
from commands.alerts.channels import channels_of
from commands.work import Reader, Work
from domain.access.actors import Permission
from domain.access.users import User, user_id
from domain.alerts.alert import ALERTED, Alert, AlertRaised, AlertRepeated, Delivery, Notice
from domain.alerts.channels import Contact, contact_id
from domain.alerts.watches import Watch
from domain.tasks.task import Task
from domain.workflows.workflow import Workflow


class Sighting(NamedTuple):
    project: str
    notice: Notice
    positions: Sequence[int] = ()
    """Of the events that it stands for."""
    outdated: str | None = None
    """An alert of the same cause that is too old to add to."""


def can_hear(reader: Reader, project: str, name: str) -> bool:
    user = reader.get(User, user_id(name))
    if user is None or user.disabled:
        return False
    roles = project_of(reader, project).members.get(name, ())
    return Permission.READ.granted_by((*user.roles, *roles))


def audience(
    reader: Reader, tasks: Iterable[Task], watches: Iterable[Watch] = (), owners: bool = False
) -> dict[str, Any]:
    """A notice's `users` and `channels`. A watch that names nobody means the owners."""
    users: list[str] = []
    channels: list[str] = []
    for watch in watches:
        users += watch.users
        channels += watch.channels
        owners = owners or not watch.users
    for task in tasks:
        workflow = reader.get(Workflow, task.live_workflow_id or task.workflow_id or task.id)
        if owners:
            users += (task.owner, *(workflow.owners if workflow else ()))
        if workflow:
            channels += (workflow.live or workflow).settings.alert_channels
    return {"users": tuple(dict.fromkeys(users)), "channels": tuple(dict.fromkeys(channels))}


def last_alert(reader: Reader, cause: str) -> Alert | None:
    id = reader.find(ALERTED, cause)
    return reader.load(Alert, id) if id else None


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
