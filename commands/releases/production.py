"""Changes to production other than versions. In standard mode they wait for a second person."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from commands.access.authorization import project_of
from commands.tasks.lookup import listed
from commands.work import Reader, Work
from domain.kernel.aggregates import Aggregate
from domain.kernel.errors import Conflict
from domain.kernel.events import Event
from domain.releases import release as releases
from domain.releases.release import PROPOSED, Proposal, Release

Action = Callable[..., object]
Affected = Callable[[Reader, Any, dict[str, Any]], Sequence[Aggregate]]
"""Given a subject and the arguments, what in production a change would alter."""

ACTIONS: dict[str, Action] = {}


class ProductionChange:
    """Made by `alters_production`. Its arguments are stored in the release, so they are JSON."""

    def __init__(self, action: str, affected: Affected) -> None:
        self.action = action
        self._affected = affected

    def __call__(self, work: Work, subject: Aggregate, **arguments: Any) -> None:
        self.on_each(work, [subject], **arguments)

    def at_once(self, work: Work, subject: Aggregate, **arguments: Any) -> None:
        """For when the caller knows that production is not touched."""
        ACTIONS[self.action](work, work.load(type(subject), subject.id), **arguments)

    def on_each(self, work: Work, subjects: Iterable[Aggregate], **arguments: Any) -> None:
        proposals, project = [], None
        for subject in subjects:
            project = project_of(work, str(subject.scope))
            affected = project.mode == "standard" and self._affected(work, subject, arguments)
            if not affected:
                self.at_once(work, subject, **arguments)
                continue
            name = listed(each.label for each in affected)
            proposal = Proposal(
                action=self.action, subject=subject.id, name=name, arguments=arguments
            )
            if waiting_in := work.find(PROPOSED, proposal.fingerprint):
                work.notes.append(f"{name}: this already waits in {waiting_in}.")
            elif _would_change_anything(work, proposal):
                proposals.append(proposal)
        if project and proposals:
            events = releases.request(proposals, authors=[work.actor.name])
            release = open_release(work, project.name, events)
            work.notes.append(
                f"This waits for a second person to run `flowledger release approve {release.id}`."
            )


def _itself(reader: Reader, subject: Aggregate, arguments: dict[str, Any]) -> list[Aggregate]:
    return [subject] if subject.in_production else []


def alters_production(
    action: str, affected: Affected = _itself
) -> Callable[[Action], ProductionChange]:
    """Wraps `(work, subject, **arguments)`. The name is stored, so it never changes."""

    def register(act: Action) -> ProductionChange:
        ACTIONS[action] = act
        return ProductionChange(action, affected)

    return register


def open_release(work: Work, project: str, events: Sequence[Event]) -> Release:
    return work.record(work.create(Release, work.new_id(Release), events[0], project), events[1:])


def enact(work: Work, proposal: Proposal) -> None:
    subject = work.load(Aggregate, proposal.subject)  # type: ignore[type-abstract]
    if getattr(subject, "deleted", False):
        raise Conflict(f"{subject.label} was deleted since this release was requested. Reject it.")
    ACTIONS[proposal.action](work, subject, **proposal.arguments)


def _would_change_anything(work: Work, proposal: Proposal) -> bool:
    before = len(work.recorded)
    with work.tentatively(keep=False):
        enact(work, proposal)
        return len(work.recorded) > before
