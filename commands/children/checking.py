"""What submit finds wrong with a task's subtasks and keys."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from commands.resources.files import blob
from commands.work import Check, Reader
from domain.children.checking import for_each_problems, subtask_problems
from domain.children.keys import keys_in_file
from domain.children.versions import Place, parts
from domain.kernel.errors import Invalid, Problem
from domain.kernel.model import did_you_mean
from domain.kernel.names import normalized
from domain.projects.project import Project
from domain.tasks.versions import PinnedFile, Submission

BYTES_A_STEP = 8


@dataclass(frozen=True)
class _KeysCheck:
    task: str
    place: Place
    name: str
    resources: Mapping[str, PinnedFile] = field(hash=False)

    def problems(self, reader: Reader) -> Iterator[Problem]:
        try:
            keys_in_resource(reader, self.resources, self.name)
        except Invalid as refusal:
            yield from (placed(problem, self.task, self.place) for problem in refusal.problems)


def family_problems(project: Project, task: str, version: Submission) -> Iterator[Problem | Check]:
    for place, part in parts(version):
        own = part.definition
        problems = list(subtask_problems(own, place[::2].count("tasks")))
        if own.for_each:
            declared = {*project.params, *part.inherited.params, *own.params}
            problems += for_each_problems(own.for_each, own, declared)
        yield from (placed(problem, task, place) for problem in problems)
        if own.for_each and own.for_each.resource is not None:
            yield _KeysCheck(task, place, own.for_each.resource, part.resources)


def placed(problem: Problem, task: str, place: Place) -> Problem:
    return Problem(problem.message, (*place, *problem.field), task)


def keys_in_resource(reader: Reader, resources: Mapping[str, PinnedFile], name: str) -> list[str]:
    try:
        if (pin := resources.get(normalized(name))) is None:
            hint = did_you_mean(name, resources) or " List it in `resources`."
            raise ValueError(f"It is not one of this task's resources.{hint}")
        content = blob(reader, pin.digest)
        reader.spend(len(content) // BYTES_A_STEP)
        return keys_in_file(name, content)
    except ValueError as error:
        raise Invalid(Problem(f"{name}: {error}", ("for_each", "resource"))) from None
