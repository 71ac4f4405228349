"""Looking from a parent to its children, and back."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice

from domain.children.family import Children, sibling_key, subtask_in, subtask_step
from domain.instances.instance import SETBACKS, STATUSES, UNFINISHED, Instance
from domain.kernel.errors import Conflict
from domain.reader import Reader
from domain.resources.lookup import blob
from domain.tasks.versions import Submission

SLICE = 200


def steps_of(reader: Reader, children: Children) -> list[str]:
    return list(json.loads(blob(reader, children.steps_digest)))


def children_at(reader: Reader, parent: str, steps: Iterable[str]) -> dict[str, Instance]:
    """Those that exist, by step."""
    keys = {step: sibling_key(parent, step) for step in steps}
    reader.prefetch(STATUSES, keys.values())
    ids = {step: at.instance for step in keys if (at := reader.find(STATUSES, keys[step]))}
    return dict(zip(ids, reader.load_all(Instance, ids.values()), strict=True))


def loaded(reader: Reader, ids: Iterator[str]) -> Iterator[Instance]:
    """A slice at a time, for those who may need only the first few."""
    while some := list(islice(ids, SLICE)):
        yield from reader.load_all(Instance, some)


def holding_up(reader: Reader, parent_or_run: str) -> Instance | None:
    """Among its first unfinished instances, one that needs a person, or else one that runs."""
    first = reader.load_all(Instance, islice(reader.scan(UNFINISHED, parent_or_run), SLICE))
    pending = [child for child in first if child.outcome == "pending"]
    return min(pending, key=_patience, default=None)


def _patience(each: Instance) -> tuple[bool, ...]:
    return each.state != "frozen", each.waiting_for != "approval", each.state != "running"


def has_a_final_failure(reader: Reader, parent_or_run: str) -> bool:
    setbacks = loaded(reader, reader.scan(SETBACKS, parent_or_run))
    return any(each.state == "failed" and each.final for each in setbacks)


def stopping_above(reader: Reader, child: Instance) -> Instance | None:
    ancestors = reader.load_all(Instance, child.descent.ancestors if child.descent else ())
    return next((each for each in ancestors if each.is_stopping), None)


def require_a_place(reader: Reader, child: Instance, version: Submission) -> None:
    """For a child that is rerun by itself, perhaps in a newer version than its parent."""
    if ancestor := stopping_above(reader, child):
        raise Conflict(
            f"{ancestor.task} ({ancestor.id}) is being stopped. Rerun once it has ended."
        )
    for name in version.links:
        if not children_at(reader, str(child.parent), [subtask_step(name)]):
            raise Conflict(f"{child.task} needs the new subtask {name}. Rerun the whole task.")


def handed_down(
    reader: Reader, child: Instance, version: Submission, above: Submission
) -> dict[str, str]:
    """Its key, and its parent's values from outside, but for names that it declares anew."""
    children, own = reader.load(Instance, str(child.parent)).children, version.definition
    assert children
    shadowed = {*own.params, *own.taken}
    values = {name: value for name, value in children.values.items() if name not in shadowed}
    if (for_each := above.definition.for_each) and (key := child.key):
        values[for_each.name] = key
    return values


def siblings_after(reader: Reader, child: Instance, whole: Submission) -> Iterable[Instance]:
    name, subtasks = subtask_in(child.step), whole.definition.tasks
    steps = (subtask_step(other) for other in subtasks if name in subtasks[other].targets())
    return children_at(reader, str(child.parent), steps).values()
