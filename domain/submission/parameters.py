"""Which parameters a version has, and which values they refuse."""

from collections.abc import Iterator, Mapping, Sequence

from domain.children.versions import parts
from domain.kernel.errors import Problem, refuse_any
from domain.parameters.declarations import Declared, as_values, layered, rules_in
from domain.projects.project import Project
from domain.reader import Reader, suggestion
from domain.tasks.versions import Submission


def declarations_of(project: Project, version: Submission) -> Declared:
    return layered(project.params, version.inherited.params, version.definition.params)


def declared_params(project: Project, version: Submission) -> dict[str, str]:
    return as_values(declarations_of(project, version))


def takes(version: Submission, declared: Mapping[str, object], name: str) -> bool:
    """A value from outside sets only what the task has declared, or the date that it stands for."""
    return name in declared or name in version.definition.inputs or name in ("bizdate", "cyctime")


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
    faults = (each for v in versions for each in _faults(project, v, values, are_all, _UNSET))
    return [Problem(fault, (field, name)) for name, fault in dict.fromkeys(faults)]


_UNSET = "It is required, and has no value."
_ON_A_TICK = "It is required, and a scheduled run would have no value for it. Give it a default."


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
    declared = [(v, declarations_of(project, v)) for v in versions] if values else []
    known = {name for version, own in declared for name in (*own, *version.definition.inputs)}
    for name in values:
        if not any(takes(version, own, name) for version, own in declared):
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
