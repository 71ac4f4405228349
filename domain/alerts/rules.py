"""Rules add to the alerts that every project gets."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from domain.alerts.watches import (
    DeadlinePassed,
    References,
    TimeOfDay,
    Watch,
    WatchDefinition,
    WatchDeleted,
    WatchSet,
    WatchSetBack,
)
from domain.instances.events import Kind
from domain.kernel.durations import Duration
from domain.kernel.indexes import Index
from domain.kernel.model import Model
from domain.tasks.definition import OneOrMore
from domain.tasks.task import Task

Condition = Literal[
    "any_failure", "timed_out", "succeeded", "not_finished", "orphaned", "lagging", "running_long"
]

ALERTING_KINDS: tuple[Kind, ...] = ("scheduled", "manual", "triggered", "backfill", "continuous")

USUAL_FACTOR = 3.0
USUAL_LEAST = timedelta(minutes=1)

RULES: Index = Index("alert_rules")


class RuleDefinition(WatchDefinition):
    """With no tasks and no workflows, it covers its whole project."""

    when: Condition
    workflows: References = ()
    by: TimeOfDay | None = Field(None, description="For `not_finished`: a time of day.")
    lag: Duration | None = Field(None, description="For `lagging`: the most that is allowed.")
    factor: float | None = Field(
        None, gt=1, le=1000, description="For `running_long`: times the usual. Default: 3."
    )
    at_least: Duration | None = Field(
        None, description="For `running_long`: nothing shorter is long. Default: 1m."
    )
    kinds: Annotated[tuple[Kind, ...], Field(min_length=1, max_length=8), OneOrMore] = (
        ALERTING_KINDS
    )

    @model_validator(mode="after")
    def _has_a_time_if_it_needs_one(self) -> Self:
        if (self.when == "not_finished") != (self.by is not None):
            raise ValueError(
                '`when: not_finished` needs a time, as in `by: "08:00"`; no other does.'
            )
        if (self.when == "lagging") != bool(self.lag):
            raise ValueError("`when: lagging` needs a limit, as in `lag: 5m`; no other does.")
        if self.when != "running_long" and (self.factor or self.at_least is not None):
            raise ValueError("Only `when: running_long` takes `factor` and `at_least`.")
        if self.by and "scheduled" not in self.kinds:
            raise ValueError("`when: not_finished` is about scheduled instances only.")
        return self


class _RuleSettings(Model):
    when: Condition
    workflows: dict[str, str]
    kinds: tuple[Kind, ...]
    lag: Duration | None = None
    factor: float | None = None
    at_least: Duration | None = None


class RuleSet(_RuleSettings, WatchSet, name="alert_rule.set"):
    pass


class RuleChecked(DeadlinePassed, name="alert_rule.checked"):
    pass


class RuleSetBack(WatchSetBack, name="alert_rule.set_back"):
    pass


class RuleDeleted(WatchDeleted, name="alert_rule.deleted"):
    pass


class Rule(_RuleSettings, Watch, stream="alert_rule"):
    index = RULES
    noun = "alert rule"

    def longest(self, usual: timedelta) -> timedelta:
        """How long a task may run before it is running long."""
        least = USUAL_LEAST if self.at_least is None else self.at_least
        return max(least, usual * (self.factor or USUAL_FACTOR))

    def covers(self, task: Task) -> bool:
        if not (self.tasks or self.workflows):
            return True
        return (
            task.id in self.tasks or (task.live_workflow_id or task.workflow_id) in self.workflows
        )
