from commands.work import Work
from domain.access.actors import Permission, require_installation_role
from domain.access.authorization import authorize
from domain.kernel.errors import Conflict, Invalid, Problem
from domain.reader import Reader
from domain.subscribers.topics import OWN_TOPICS, Topics, TopicsReset, TopicsSet, topics_id


def topics_of(reader: Reader, project: str) -> Topics:
    return reader.get(Topics, topics_id(project)) or Topics.shared(project)


def set_topics(work: Work, project: str, triggers: str, events: str) -> Topics:
    topics = _open(work, project)
    if triggers == events:
        raise Invalid(Problem("Events and triggers need a topic each.", ("events",)))
    for other in work.scan(OWN_TOPICS):
        taken = {triggers, events} & {other.triggers, other.events}
        if taken and other.project != topics.project:
            raise Conflict(f"The topic {min(taken)} belongs to {other.project}. Choose another.")
    if (topics.triggers, topics.events) == (triggers, events):
        return topics
    event = TopicsSet(triggers=triggers, events=events)
    return work.create_or_record(Topics, topics.id, event, topics.project)


def reset_topics(work: Work, project: str) -> Topics:
    topics = _open(work, project)
    return work.record(topics, [TopicsReset()]) if topics.own else topics


def _open(reader: Reader, project: str) -> Topics:
    """The server's Kafka account reaches topics that a project's own admin may not."""
    name = authorize(reader, project, Permission.READ).name
    require_installation_role(reader.actor, "admin")
    return topics_of(reader, name)
