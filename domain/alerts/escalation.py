"""Who hears of an alert that nobody acknowledges. Channels, rules and baselines can each say."""

from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from domain.alerts.alert import Escalation
from domain.kernel.durations import Duration
from domain.kernel.erasable import Kept
from domain.kernel.model import Model, Written
from domain.kernel.names import Name, UserName
from domain.tasks.definition import OneOrMore

USUAL_WAIT = timedelta(minutes=15)


class EscalationDefinition(Written):
    escalate_to: Annotated[tuple[UserName | Name, ...], Field(max_length=32), OneOrMore] = Field(
        (), description="Users and channels that get an alert which nobody acknowledges."
    )
    escalate_after: Duration | None = Field(None, description="Default: 15m.")

    @model_validator(mode="after")
    def _goes_to_someone(self) -> Self:
        if self.escalate_after is not None and not self.escalate_to:
            raise ValueError("`escalate_after` needs `escalate_to`: the users or channels to tell.")
        return self

    @property
    def escalation_settings(self) -> dict[str, Any]:
        wait = USUAL_WAIT if self.escalate_after is None else self.escalate_after
        return {
            "escalate_to": self.escalate_to,
            "escalate_after": wait if self.escalate_to else None,
        }


class EscalationSettings(Model):
    escalate_to: Annotated[tuple[str, ...], Kept] = ()
    escalate_after: Duration | None = None

    def escalations(self, told_after: timedelta = timedelta(0)) -> list[Escalation]:
        if self.escalate_after is None:
            return []
        return [Escalation(to=self.escalate_to, after=told_after + self.escalate_after)]
