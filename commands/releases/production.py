"""Changes to production other than versions. In standard mode they wait for a second person."""

from collections.abc import Callable, Iterable
from typing import Any

from commands.access.authorization import project_of
from commands.work import Work
from domain.kernel.aggregates import Aggregate
from domain.releases.release import PROPOSED, Proposal, Release, ReleaseRequested

ACTIONS: dict[str, Callable[..., object]] = {}


class ProductionChange:
    """Made by `alters_production`. Its arguments are stored in the release, so they are JSON."""

    def __init__(self, action: str) -> None:
        self.action = action

    def __call__(self, work: Work, subject: Aggregate, **arguments: Any) -> None:
        self.on_each(work, [subject], **arguments)

    def at_once(self, work: Work, subject: Aggregate, **arguments: Any) -> None:
        """For when the caller knows that production is not touched."""
        ACTIONS[self.action](work, subject, **arguments)

    def on_each(self, work: Work, subjects: Iterable[Aggregate], **arguments: Any) -> None:
        proposals, project = [], None
        for subject in subjects:
            project = project_of(work, str(subject.scope))
            proposal = Proposal(
                action=self.action, subject=subject.id, name=subject.label, arguments=arguments
            )
            if project.mode == "simple" or not subject.in_production:
                enact(work, proposal)
            elif waiting_in := work.find(PROPOSED, proposal.fingerprint):
                work.notes.append(f"{subject.label}: this already waits in {waiting_in}.")
            elif _would_change_anything(work, proposal):
                proposals.append(proposal)
        if project and proposals:
            event = ReleaseRequested(proposals=tuple(proposals), authors=(work.actor.name,))
            release = work.create(Release, work.new_id(Release), event, project.name)
            work.notes.append(
                f"This waits for a second person to run `flowledger release approve {release.id}`."
            )


def alters_production(action: str) -> Callable[[Callable[..., object]], ProductionChange]:
    """Wraps `(work, subject, **arguments)`. The name is stored, so it never changes."""

    def register(act: Callable[..., object]) -> ProductionChange:
        ACTIONS[action] = act
        return ProductionChange(action)

    return register


def enact(work: Work, proposal: Proposal) -> None:
    subject = work.load(Aggregate, proposal.subject)  # type: ignore[type-abstract]
    ACTIONS[proposal.action](work, subject, **proposal.arguments)


def _would_change_anything(work: Work, proposal: Proposal) -> bool:
    before = len(work.recorded)
    with work.tentatively(keep=False):
        enact(work, proposal)
        return len(work.recorded) > before
