"""Which parameters a version has, and which values they refuse."""

from collections.abc import Iterator, Mapping, Sequence

from domain.children.versions import parts
from domain.kernel.errors import Problem, refuse_any
from domain.parameters.declarations import UNSET, Declared, as_values, layered, rules_in
from domain.projects.project import Project
from domain.reader import Reader, suggestion
from domain.tasks.versions import Submission

_DATES = ("bizdate", "cyctime")
_ON_A_TICK = "It is required, and a scheduled run would have no value for it. Give it a default."


def declarations_of(project: Project, version: Submission) -> Declared:
    return layered(project.params, version.inherited.params, version.definition.params)


def declared_params(project: Project, version: Submission) -> dict[str, str]:
    return as_values(declarations_of(project, version))


def takes(version: Submission, declared: Mapping[str, object], name: str) -> bool:
    """A value from outside sets only what the task has declared, or the date that it stands for."""
    return name in declared or name in version.definition.inputs or name in _DATES


def declaration_problems(project: Project, task: str, version: Submission) -> Iterator[Problem]:
    """A value may be declared in one place and its rules in another."""
    only_ticks = version.inherited.schedule and not version.definition.listens
    for name, fault in _faults(project, version, {}, are_all=bool(only_ticks), unset=_ON_A_TICK):
        yield Problem(fault, ("params", name), task)


def value_problems(
    project: Project,
    versions: Sequence[Submission],
    values: Mapping[str, str],
    field: str = "params",
    are_all: bool = True,
) -> list[Problem]:
    """Unless they `are_all` that will come from outside, a required one may be left out."""
    faults = (each for v in versions for each in _faults(project, v, values, are_all, UNSET))
    return [Problem(fault, (field, name)) for name, fault in dict.fromkeys(faults)]


def _faults(
    project: Project, version: Submission, values: Mapping[str, str], are_all: bool, unset: str
) -> Iterator[tuple[str, str]]:
    coming = set[str]()
    for _, part in parts(version):
        coming.update(part.definition.from_outside)
        for name, rules in rules_in(declarations_of(project, part)):
            if name in values:
                fault = rules.fault(values[name])
            elif rules.required and not rules.default:
                fault = unset if are_all and name not in coming else None
            else:
                fault = rules.fault_of_default() if are_all or not values else None
            if fault:
                yield name, fault


def unknown_problems(
    reader: Reader,
    project: Project,
    versions: Sequence[Submission],
    values: Mapping[str, str],
    field: str = "params",
) -> Iterator[Problem]:
    known = set[str]()
    for version in versions if values else ():
        known.update(declarations_of(project, version), version.definition.inputs)
        known.update(name for each in version.definition.all_subtasks() for name in each.params)
    for name in values:
        if name not in known and name not in _DATES:
            hint = suggestion(reader, name, known)
            yield Problem(f"No task of this run has this parameter.{hint}", (field, name))


def require_acceptable(
    reader: Reader,
    project: Project,
    versions: Sequence[Submission],
    values: Mapping[str, str],
    field: str = "params",
    are_all: bool = True,
) -> None:
    """The values that a run of these is started with."""
    unknown = unknown_problems(reader, project, versions, values, field)
    refuse_any([*unknown, *value_problems(project, versions, values, field, are_all)])
