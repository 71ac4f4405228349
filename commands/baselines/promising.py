from commands.access.authorization import authorize
from commands.alerts.watches import checked_settings, open_watch, store
from commands.work import Work
from domain.access.actors import Permission
from domain.baselines.baseline import Baseline, BaselineDefinition, BaselineDeleted, BaselineSet
from domain.kernel.errors import Problem, refuse_any
from domain.tasks.task import Task


def set_baseline(work: Work, project_name: str, name: str, given: BaselineDefinition) -> Baseline:
    project = authorize(work, project_name, Permission.RUN)
    settings = checked_settings(work, project, given)
    refuse_any(
        Problem("Only a task with a schedule in production can be promised.", task=task.name)
        for task in work.load_all(Task, settings["tasks"])
        if not task.eras
    )
    event = BaselineSet(name=name, by=given.by, margin=given.margin, **settings)
    return store(work, Baseline, project, event)


def delete_baseline(work: Work, project: str, name: str) -> Baseline:
    baseline = open_watch(work, Baseline, project, name, Permission.RUN)
    return work.record(baseline, [BaselineDeleted(name=baseline.name)])
