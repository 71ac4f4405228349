"""A project's things, as its files would have them."""

from collections.abc import Iterable
from typing import Any

from domain.alerts.notices import watches
from domain.alerts.rules import Rule, RuleDefinition
from domain.alerts.watches import Watch
from domain.baselines.baseline import Baseline, BaselineDefinition
from domain.kernel.aggregates import Named
from domain.kernel.errors import Conflict
from domain.kernel.model import Written
from domain.projects.calendars import NamedCalendar
from domain.projects.project import Project
from domain.reader import Reader
from domain.tasks.task import Task
from domain.triggers.trigger import Trigger, TriggerDefinition
from domain.workflows.workflow import Workflow

KINDS: dict[str, type[Named]] = {
    "calendars": NamedCalendar,
    "triggers": Trigger,
    "alert_rules": Rule,
    "baselines": Baseline,
}
"""The sections whose things have streams of their own."""

SETTINGS = ("timezone", "description", "generation")
SECTIONS = ("params", "resource_groups", *KINDS)


def exported(reader: Reader, project: Project, others: Iterable[Named]) -> dict[str, Any]:
    """No index lists calendars and triggers, so the caller brings them as `others`."""
    things = [
        *others,
        *(w for kind in (Rule, Baseline) for w in watches(reader, kind, project.name)),
    ]
    file = project.model_dump(mode="json", include={*SETTINGS, *SECTIONS}, exclude_defaults=True)
    for section, kind in KINDS.items():
        file[section] = {thing.name: written(thing) for thing in things if isinstance(thing, kind)}
    return {key: file[key] for key in (*SETTINGS, *SECTIONS) if file.get(key)}


def written(thing: Named) -> dict[str, Any]:
    if isinstance(thing, NamedCalendar):
        return thing.dates.as_written()
    forms: dict[type[Named], type[Written]] = {
        Trigger: TriggerDefinition,
        Rule: RuleDefinition,
        Baseline: BaselineDefinition,
    }
    form = forms[type(thing)]
    values = {key: value for key, value in vars(thing).items() if key in form.model_fields}
    if isinstance(thing, Watch):
        names = (key for key in ("tasks", "workflows") if key in values)
        values |= {key: tuple(values[key].values()) for key in names}
    return form.unchecked(values).model_dump(mode="json", exclude_defaults=True)


def live_file(reader: Reader, workflow: Workflow) -> dict[str, Any]:
    """A workflow's file, as it is in production."""
    if workflow.live is None:
        raise Conflict(f"{workflow.name} is not in production. Export its draft.")
    own = workflow.replace(settings=workflow.live.settings).definition.as_written()
    tasks = {
        task.address.name: task.live.written.as_written() | {"owner": task.owner}
        for task in reader.load_all(Task, workflow.task_ids)
        if task.live
    }
    return {"workflow": workflow.name, **own, "tasks": tasks}
