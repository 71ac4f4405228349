"""Taking in Kafka messages. Their offsets commit with their effects, so each has exactly one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from commands.subscribers.topics import topics_of
from commands.triggers.sending import send
from commands.work import Reader, Work
from domain.kernel.errors import Conflict, Invalid, NotFound, Refusal, TooLarge
from domain.projects.project import Project, project_id
from domain.subscribers.topics import OWN_TOPICS, TRIGGERS_TOPIC
from domain.triggers.messages import Fault, Flaw, SetAside, TriggerMessage, set_aside
from domain.triggers.occurrence import SENT_AS, Place
from domain.triggers.trigger import Trigger

Partition = tuple[str, int]
Offsets = Mapping[Partition, int | None]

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


class Overtaken(Conflict):
    """The stored offsets are not where these messages follow on."""


def trigger_topics(reader: Reader) -> dict[str, str | None]:
    """Each with the one project that it speaks for, or None if it is shared."""
    return {TRIGGERS_TOPIC: None} | {own.triggers: own.project for own in reader.scan(OWN_TOPICS)}


def stored_offsets(reader: Reader, partitions: Iterable[Partition]) -> dict[Partition, int | None]:
    """Of the next message to take in."""
    stored = {partition: reader.attachment(_key(partition)) for partition in partitions}
    return {partition: int(offset) if offset else None for partition, offset in stored.items()}


def take_in(work: Work, messages: Sequence[Incoming], since: Offsets) -> dict[Partition, int]:
    """`since` is what the caller believes to be stored. Returns the new offsets."""
    topics = trigger_topics(work)
    reached = {(m.place.topic, m.place.partition): m.place.offset + 1 for m in messages}
    for partition, stored in stored_offsets(work, reached).items():
        if stored != since[partition] or partition[0] not in topics:
            raise Overtaken(f"{partition[0]} has been read by another server, or given up.")
    sound = (each.read for each in messages if isinstance(each.read, TriggerMessage))
    work.prefetch(SENT_AS, ((Trigger.id_of(m.project, m.trigger), m.id) for m in sound))
    for message in messages:
        _take(work, message, topics[message.place.topic])
    for partition, offset in reached.items():
        work.attach(_key(partition), b"%d" % offset)
    return reached


def _take(work: Work, message: Incoming, owner: str | None) -> None:
    place, read, claimed = message.place, message.read, message.read.project
    exists = bool(claimed and work.get(Project, project_id(claimed)))
    is_welcome = exists and topics_of(work, str(claimed)).triggers == place.topic
    flaw: Flaw | None
    if claimed and not is_welcome and (exists or owner):
        # In a project's own topic the words are the same whether the other exists or not.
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
            send(work, message.project, message.trigger, message, place)
            work.settle()
    except Refusal as refusal:
        return Flaw(_FAULTS.get(type(refusal), "refused"), str(refusal))
    return None


def _key(partition: Partition) -> str:
    return "kafka_offset/{}/{}".format(*partition)
