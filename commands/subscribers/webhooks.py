from commands.work import Work
from domain.access.actors import Permission, require_installation_role
from domain.access.authorization import authorize
from domain.kernel.errors import Conflict, Invalid, NotFound, Problem
from domain.kernel.names import normalized
from domain.reader import Reader
from domain.subscribers.selection import types_matching
from domain.subscribers.webhook import WEBHOOKS, Webhook, WebhookCreated, WebhookDeleted

MOST_WEBHOOKS = 100


def all_webhooks(reader: Reader) -> list[Webhook]:
    return reader.load_all(Webhook, reader.scan(WEBHOOKS))


def webhook_named(reader: Reader, name: str) -> Webhook:
    for webhook in all_webhooks(reader):
        if normalized(name) in (webhook.name, webhook.id):
            return webhook
    raise NotFound(f"There is no webhook {name!r}.")


def create(
    work: Work,
    name: str,
    origin: str,
    sealed: bytes,
    project: str | None,
    types: str | None,
    after: int | None,
) -> Webhook:
    require_installation_role(work.actor, "admin")
    types_matching(types)
    others = all_webhooks(work)
    if any(other.name == name for other in others):
        raise Conflict(f"There is a webhook {name!r} already. Delete it, or choose another name.")
    if len(others) >= MOST_WEBHOOKS:
        raise Conflict(f"There can be {MOST_WEBHOOKS} webhooks at most. Use Kafka for more.")
    if after is not None and after > work.position:
        raise Invalid(Problem(f"The ledger has not reached position {after}.", ("after",)))
    event = WebhookCreated(
        webhook=name,
        origin=origin,
        of_project=authorize(work, project, Permission.READ).name if project is not None else None,
        types=types,
        after=work.position + 1 if after is None else after,
    )
    webhook = work.create(Webhook, work.new_id(Webhook), event)
    work.attach(webhook.sealed, sealed)
    return webhook


def delete(work: Work, name: str) -> Webhook:
    require_installation_role(work.actor, "admin")
    webhook = webhook_named(work, name)
    work.attach(webhook.sealed, None)
    work.attach(webhook.trouble, None)
    return work.record(webhook, [WebhookDeleted(webhook=webhook.name)])


def note_trouble(work: Work, id: str, problem: str | None) -> None:
    """Kept in an attachment, because an event would itself be sent to the failing webhook."""
    webhook = work.load(Webhook, id)
    if not webhook.deleted:
        work.attach(webhook.trouble, problem.encode() if problem else None)
