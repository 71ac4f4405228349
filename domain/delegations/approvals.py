"""Who may approve, and in standard mode, the ways round an approval that are closed."""

from collections.abc import Iterator, Sequence

from domain.access.actors import Permission
from domain.access.authorization import authorize, project_of, user_may
from domain.instances.instance import Instance
from domain.kernel.errors import Conflict, Forbidden
from domain.projects.project import Project
from domain.reader import Reader
from domain.runs.run import Run
from domain.scheduling.needs import Need, Needs, upstream_tasks
from domain.scheduling.versions import version_of
from domain.task_types.delegating import Approval
from domain.tasks.lookup import find_workflow, listed, production_tasks
from domain.tasks.task import Task
from domain.tasks.versions import Submission
from domain.triggers.occurrence import Occurrence


def starters_of(reader: Reader, instance: Instance) -> set[str]:
    """Who may not approve it: in standard mode, whoever started or last reran it, or what led to
    it. That is its parent, the task that called its workflow, or the one that triggered it.
    """
    if instance.kind == "debug" or project_of(reader, instance.project).mode == "simple":
        return set()
    found: set[str | None] = set()
    seen, id = set[str](), instance.id
    while id and id not in seen:
        seen.add(id)
        each = reader.load(Instance, id)
        run = reader.load(Run, each.run)
        found |= {each.rerun_by, None if run.kind == "scheduled" else run.created_by}
        emitter = reader.load(Occurrence, run.occurrence).emitted_by if run.occurrence else None
        id = each.parent or run.called_by or emitter or ""
    return {name for name in found if name}


def approvers_of(reader: Reader, instance: Instance, settings: Approval) -> list[str]:
    """Those to ask. The installation's admins may decide as operators, but are not asked."""
    project, barred = project_of(reader, instance.project), starters_of(reader, instance)
    permission = Permission.READ if settings.approvers else Permission.OPERATE
    names = (name for name in settings.approvers or project.members if name not in barred)
    return [name for name in names if user_may(reader, name, project, permission)]


def require_decider(reader: Reader, instance: Instance) -> None:
    own, name = version_of(reader, instance).definition, f"{instance.task} ({instance.id})"
    settings = own.settings
    if not (isinstance(settings, Approval) and settings.approvers):
        permission = Permission.RUN if instance.kind == "debug" else Permission.OPERATE
        authorize(reader, instance.project, permission)
    elif instance.kind == "debug" and reader.actor.name not in settings.approvers:
        authorize(reader, instance.project, Permission.RUN)
    elif reader.actor.name not in settings.approvers:
        raise Forbidden(f"{name} is decided by one of: {listed(settings.approvers)}.")
    if own.has_children and own.is_a_gate:
        raise Conflict(
            f"The approvals of {name} are its keys or subtasks. "
            f"List them with `flowledger instance list --parent {instance.id}`."
        )
    if not isinstance(settings, Approval):
        raise Conflict(f"{name} is a {own.type} task, and no approval.")


def require_approvable(reader: Reader, instance: Instance, starters: set[str]) -> None:
    if reader.actor.name in starters:
        raise Forbidden(
            f"{reader.actor.name} started or reran this work, and {instance.project} is in "
            "standard mode. A second person must approve it."
        )
    ancestors = reader.load_all(Instance, instance.descent.ancestors if instance.descent else ())
    if any(need.wait for each in (instance, *ancestors) for need in _edges(reader, each)):
        raise Conflict(
            f"An upstream of {instance.task} has been rerun since it asked. "
            "Approve once that has succeeded."
        )


def _edges(reader: Reader, instance: Instance) -> Iterator[Need]:
    return (need for need in Needs(reader, instance) if need.status)


class Gates:
    """Finds the approvals that a command would pass by. It looks at each instance once."""

    def __init__(self, reader: Reader, project: Project) -> None:
        self._reader, self._project = reader, project
        self._clear: set[str] = set()  # instances that no approval holds up
        self._asking: dict[str, bool] = {}  # by a workflow's name

    def require_markable(self, instance: Instance) -> None:
        is_guarded = self._project.mode == "standard" and instance.kind != "debug"
        if not is_guarded or instance.state == "succeeded":
            return
        rule = "in standard mode it cannot be marked succeeded"
        name = f"{instance.task} ({instance.id})"
        if self._asks(version_of(self._reader, instance)):
            raise Conflict(
                f"{name} is or holds an approval, so {rule}. "
                "Have that approved, rerun it, or mark only the part that failed."
            )
        if (instance.unselected and instance.unselected.bars) or self._is_held_up(instance):
            raise Conflict(f"{name} is behind an approval that was not given, so {rule}.")

    def require_included(self, tasks: Sequence[Task], across_workflows: bool = False) -> None:
        """For a run that does not wait for the upstreams outside it."""
        if self._project.mode == "simple":
            return
        found, seen = [(task, task) for task in tasks], {task.id for task in tasks}
        for task, below in found:
            for edge, id in task.live.upstreams() if task.live else ():
                for above in upstream_tasks(self._reader, edge, id):
                    is_near = across_workflows or above.live_workflow_id == task.live_workflow_id
                    if above.id in seen or above.project != task.project or not is_near:
                        continue
                    if above.live and self._asks(above.live):
                        raise Conflict(
                            f"{below.name} is behind the approval in {above.name}, so in "
                            "standard mode it cannot run without that. Run them together."
                        )
                    seen.add(above.id)
                    found.append((above, below))

    def _asks(self, version: Submission) -> bool:
        definition = version.definition
        return definition.is_a_gate or any(map(self._workflow_asks, definition.workflows_called))

    def _workflow_asks(self, name: str) -> bool:
        if name not in self._asking:
            self._asking[name] = False  # should it come to call itself
            workflow = find_workflow(self._reader, self._project.name, name)
            tasks = production_tasks(self._reader, workflow.id) if workflow else []
            self._asking[name] = any(self._asks(task.live) for task in tasks if task.live)
        return self._asking[name]

    def _is_held_up(self, instance: Instance) -> bool:
        """By an approval of this project, through any number of instances that wait for it."""
        reader, found, seen = self._reader, [instance], {instance.id}
        for each in found:
            is_handler = version_of(reader, each).definition.is_handler
            for need in Needs(reader, each):
                if need.foreign_edge_to or not (need.wait or need.is_unselected):
                    continue
                if need.status is None:  # its tick has no instance yet
                    task = reader.get(Task, need.upstream_id)
                    if task and task.live and self._asks(task.live):
                        return True
                elif (id := need.status.instance) not in seen and id not in self._clear:
                    above = reader.load(Instance, id)
                    if above.unselected:
                        if above.unselected.bars and not is_handler:
                            return True
                    elif self._asks(version_of(reader, above)):
                        return True
                    else:
                        seen.add(id)
                        found.append(above)
        self._clear |= seen
        return False
