"""What submit finds wrong with a task's subtasks and keys."""

from collections.abc import Iterator

from commands.resources.files import blob
from commands.work import Reader
from domain.children.checking import for_each_problems, subtask_problems
from domain.children.keys import keys_in_file
from domain.children.versions import Place, parts
from domain.kernel.errors import Invalid, Problem
from domain.kernel.model import did_you_mean
from domain.kernel.names import normalized
from domain.projects.project import Project
from domain.tasks.versions import Submission


def family_problems(
    reader: Reader, project: Project, task: str, version: Submission
) -> Iterator[Problem]:
    for place, part in parts(version):
        own = part.definition
        problems = list(subtask_problems(own, place[::2].count("tasks")))
        if own.for_each:
            declared = {*project.params, *part.inherited.params, *own.params}
            problems += for_each_problems(own.for_each, own, declared)
        if own.for_each and own.for_each.resource is not None:
            try:
                keys_in_resource(reader, part, own.for_each.resource)
            except Invalid as refusal:
                problems += refusal.problems
        yield from (placed(problem, task, place) for problem in problems)


def placed(problem: Problem, task: str, place: Place) -> Problem:
    return Problem(problem.message, (*place, *problem.field), task)


def keys_in_resource(reader: Reader, version: Submission, name: str) -> list[str]:
    try:
        if (pin := version.resources.get(normalized(name))) is None:
            hint = did_you_mean(name, version.resources) or " List it in `resources`."
            raise ValueError(f"It is not one of this task's resources.{hint}")
        return keys_in_file(name, blob(reader, pin.digest))
    except ValueError as error:
        raise Invalid(Problem(f"{name}: {error}", ("for_each", "resource"))) from None
