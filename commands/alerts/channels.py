"""Only installation admins say where alerts go. URLs and contacts arrive here already encrypted."""

from commands.access.users import user_named
from commands.work import Work, policy
from domain.access.actors import Permission, require_installation_role
from domain.access.authorization import authorize
from domain.access.users import User, user_id
from domain.alerts.channels import (
    CHANNELS,
    EVERY_PROJECT,
    Channel,
    ChannelDeleted,
    ChannelSet,
    ChannelSettings,
    Contact,
    ContactSet,
    Medium,
    channel_id,
    contact_id,
)
from domain.kernel.aggregates import A, Change
from domain.kernel.errors import NotFound, Problem, refuse_any
from domain.kernel.names import normalized
from domain.reader import Reader


def channels_of(reader: Reader, project: str) -> list[Channel]:
    return [
        each for each in reader.load_all(Channel, reader.scan(CHANNELS)) if each.serves(project)
    ]


def channel_named(reader: Reader, name: str) -> Channel:
    require_installation_role(reader.actor, "admin")
    channel = reader.get(Channel, channel_id(normalized(name)))
    if channel is None or channel.deleted:
        raise NotFound(f"There is no alert channel {name!r}.")
    return channel


def set_channel(work: Work, settings: ChannelSettings, sealed: bytes) -> Channel:
    require_installation_role(work.actor, "admin")
    for project in set(settings.projects) - {EVERY_PROJECT}:
        authorize(work, project, Permission.ADMINISTER)
    known = {settings.name, *(each.name for each in work.load_all(Channel, work.scan(CHANNELS)))}
    refuse_any(
        Problem(f"There is no channel or user {name!r}. Set it up first.", ("escalate_to",))
        for name in settings.escalate_to
        if name not in known and work.get(User, user_id(name)) is None
    )
    event = ChannelSet(**vars(settings), sealed=f"sealed/{work.command_id}")
    return _store(work, Channel, channel_id(settings.name), event, sealed)


def delete_channel(work: Work, name: str) -> Channel:
    channel = channel_named(work, name)
    return work.record(channel, [ChannelDeleted(name=channel.name)])


def set_contact(work: Work, name: str, has: tuple[Medium, ...], sealed: bytes) -> Contact:
    require_installation_role(work.actor, "admin")
    user = user_named(work, name).name
    event = ContactSet(user=user, has=has, sealed=f"sealed/{work.command_id}")
    return _store(work, Contact, contact_id(user), event, sealed)


@policy(Channel, Contact)
def destroy_the_old_address(work: Work, change: Change[Channel | Contact]) -> None:
    if change.before:
        work.attach(change.before.sealed, None)


def _store(work: Work, kind: type[A], id: str, event: ChannelSet | ContactSet, sealed: bytes) -> A:
    if old := work.get(kind, id):
        key = vars(old)["sealed"]
        if vars(event.replace(sealed=key)).items() <= vars(old).items() and (
            work.attachment(key) == sealed
        ):
            return old
    work.attach(event.sealed, sealed)
    return work.record(old, [event]) if old else work.create(kind, id, event)
