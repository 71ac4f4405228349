"""Taking in Kafka messages. Their offsets commit with their effects, so each has exactly one."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from commands.alerts.raising import raise_once
from commands.subscribers.topics import topics_of
from commands.triggers.sending import send
from commands.work import Work
from domain.access.actors import Permission
from domain.alerts.alert import Notice, cause_of
from domain.alerts.notices import Sighting
from domain.kernel.errors import Conflict, Invalid, NotFound, Refusal, TooLarge
from domain.projects.project import Project, project_id
from domain.reader import Reader
from domain.subscribers.topics import OWN_TOPICS, TRIGGERS_TOPIC
from domain.triggers.bookmarks import Bookmark, Gap
from domain.triggers.messages import Fault, Flaw, SetAside, TriggerMessage, set_aside
from domain.triggers.occurrence import SENT_AS, Place
from domain.triggers.trigger import Trigger

Partition = tuple[str, int]
Bookmarks = Mapping[Partition, Bookmark | None]

_FAULTS: dict[type[Refusal], Fault] = {
    NotFound: "unknown",
    Conflict: "conflict",
    Invalid: "malformed",
    TooLarge: "oversized",
}


class Incoming(NamedTuple):
    place: Place
    value: bytes
    read: TriggerMessage | Flaw
    fingerprint: str

    @property
    def partition(self) -> Partition:
        return self.place.topic, self.place.partition


class Overtaken(Conflict):
    """The stored offsets are not where these messages follow on."""


def trigger_topics(reader: Reader) -> dict[str, str | None]:
    """Each with the one project that it speaks for, or None if it is shared."""
    return {TRIGGERS_TOPIC: None} | {own.triggers: own.project for own in reader.scan(OWN_TOPICS)}


def stored_bookmarks(
    reader: Reader, partitions: Iterable[Partition]
) -> dict[Partition, Bookmark | None]:
    stored = {partition: reader.attachment(_key(partition)) for partition in partitions}
    return {partition: Bookmark.parse(text) if text else None for partition, text in stored.items()}


def take_in(
    work: Work, messages: Sequence[Incoming], since: Bookmarks, topic_ids: Mapping[str, str]
) -> dict[Partition, Bookmark]:
    """`since` is what the caller believes to be stored. Returns the new bookmarks."""
    reached = {
        m.partition: Bookmark(m.place.offset + 1, topic_ids[m.place.topic], m.fingerprint)
        for m in messages
    }
    topics = _move(work, since, reached)
    sound = (each.read for each in messages if isinstance(each.read, TriggerMessage))
    work.prefetch(SENT_AS, ((Trigger.id_of(m.project, m.trigger), m.id) for m in sound))
    for message in messages:
        _take(work, message, topics[message.place.topic])
    return reached


def skip_gap(
    work: Work, partition: Partition, gap: Gap, since: Bookmarks, projects: Iterable[str]
) -> None:
    """Record what was missed, and tell those of the projects that the topic speaks for."""
    topic, number = partition
    owner = _move(work, since, {partition: gap.resume})[topic]
    place = Place(topic=topic, partition=number, offset=gap.offset)
    event = set_aside(place, b"", Flaw("missed", gap.problem))
    work.create(SetAside, work.new_id(SetAside), event, owner)
    for project in work.load_all(Project, map(project_id, projects)):
        if topics_of(work, project.name).triggers == topic:
            raise_once(work, Sighting(project.name, _missed(project, place, gap, work.now)))


def _missed(project: Project, place: Place, gap: Gap, now: datetime) -> Notice:
    operators = (u for u, roles in project.members.items() if Permission.OPERATE.granted_by(roles))
    return Notice(
        kind="triggers_missed",
        cause=cause_of("triggers_missed", project.name, place.topic, f"{now:%F %H}"),
        title=f"Triggers on {place.topic} may be lost",
        text=f"Partition {place.partition}: {gap.problem}",
        users=tuple(operators),
    )


def _move(work: Work, since: Bookmarks, to: Mapping[Partition, Bookmark]) -> dict[str, str | None]:
    """Returns the trigger topics."""
    topics = trigger_topics(work)
    for partition, stored in stored_bookmarks(work, to).items():
        if stored != since[partition] or partition[0] not in topics:
            raise Overtaken(f"{partition[0]} has been read by another server, or given up.")
        work.attach(_key(partition), bytes(to[partition]))
    return topics


def _take(work: Work, message: Incoming, owner: str | None) -> None:
    place, read, claimed = message.place, message.read, message.read.project
    exists = bool(claimed and work.get(Project, project_id(claimed)))
    is_welcome = exists and topics_of(work, str(claimed)).triggers == place.topic
    flaw: Flaw | None
    if claimed and not is_welcome and (exists or owner):
        # The message must not reveal to this topic's readers whether the other project exists.
        flaw = Flaw("foreign", f"The topic {place.topic} does not speak for {claimed!r}.")
    elif isinstance(read, Flaw):
        flaw = read
    elif not exists:
        flaw = Flaw("unknown", f"There is no project {claimed!r}.")
    else:
        flaw = _try_to_send(work, read, place)
    if flaw:
        event = set_aside(place, message.value, flaw)
        work.create(SetAside, work.new_id(SetAside), event, claimed if is_welcome else owner)


def _try_to_send(work: Work, message: TriggerMessage, place: Place) -> Flaw | None:
    try:
        with work.tentatively():
            send(work, message.project, message.trigger, message, place, message.sender)
            work.settle()
    except Refusal as refusal:
        return Flaw(_FAULTS.get(type(refusal), "refused"), str(refusal))
    return None


def _key(partition: Partition) -> str:
    return "kafka_offset/{}/{}".format(*partition)
