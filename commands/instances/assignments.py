"""Starting an attempt: fixing its parameters, and gathering what its worker needs."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from commands.resources.files import store_blob
from commands.work import Work
from domain.access.authorization import project_of
from domain.children.lookup import handed_down
from domain.instances.events import InstanceStarted
from domain.instances.instance import ON_TICKS, Instance
from domain.kernel.errors import Invalid, Refusal
from domain.parameters.values import Moment, built_ins, resolve
from domain.projects.credentials import Secret, Source
from domain.reader import Reader
from domain.resources.resource import content_digest
from domain.runs.run import Run
from domain.scheduling.needs import Need, Needs
from domain.scheduling.triggers import awaited
from domain.scheduling.versions import timetable_of, version_above
from domain.submission.candidates import declared_params, takes
from domain.tasks.edges import split_input
from domain.tasks.versions import Submission
from domain.triggers.occurrence import Occurrence, consume

MOST_UPSTREAMS_IN_AN_EVENT = 250
STEPS_A_PLACEHOLDER = 20


class Assignment(NamedTuple):
    instance: Instance
    version: Submission
    params: dict[str, str]
    outside: frozenset[str]
    """The parameters whose values came from outside the definition, and must stay data."""
    moment: Moment
    sealed: dict[str, bytes]
    declared: dict[str, str]


def start(
    work: Work, instance: Instance, version: Submission, needs: Sequence[Need], worker: str
) -> Assignment | Refusal:
    """The attempt is recorded either way. A refusal says why it cannot run."""
    project, attempt = project_of(work, instance.project), instance.attempts + 1
    ticks = timetable_of(work, project.name, version.inherited.schedule)
    moment = Moment(ticks, instance.scheduled_at)
    code = (version.definition.code or "").encode()
    occurrences, payload = take_occurrences(work, instance, version)
    event = InstanceStarted(
        **instance.about,
        attempt=attempt,
        version=instance.version,
        code_hash=version.script.digest if version.script else content_digest(code),
        params={},
        worker=worker,
        occurrences=occurrences or None,
        **_upstream_attempts(work, needs),
    )
    try:
        declared = declared_params(project, version)
        outside = _outside_values(work, instance, version, declared, payload)
        _require_whole_payloads(work, occurrences, declared.keys() - outside.keys())
        given = built_ins(
            moment,
            task_name=instance.task,
            task_id=instance.task_id,
            instance_id=instance.id,
            attempt=attempt,
        )
        work.spend(STEPS_A_PLACEHOLDER * sum(value.count("${") for value in declared.values()))
        params = resolve(declared, outside, given, moment)
        sealed = _sealed_values(work, instance, version)
        started = work.record(instance, [event.replace(params=params)])
    except Refusal as refusal:
        work.record(instance, [event])
        return refusal
    return Assignment(started, version, params, frozenset(outside), moment, sealed, declared)


def _upstream_attempts(work: Work, needs: Sequence[Need]) -> dict[str, Any]:
    attempts = {need.status.instance: need.status.attempt for need in needs if need.status}
    # Every member of this project reads the event, and may not know another's instances.
    is_foreign = any(need.foreign_edge_to for need in needs)
    if len(attempts) <= MOST_UPSTREAMS_IN_AN_EVENT and not is_foreign:
        return {"upstream": attempts}
    return {"upstream_digest": store_blob(work, json.dumps(attempts).encode())}


def _outside_values(
    reader: Reader,
    instance: Instance,
    version: Submission,
    declared: dict[str, str],
    payload: dict[str, str],
) -> dict[str, str]:
    inputs, for_run = version.definition.inputs, reader.load(Run, instance.run).params
    values = {name: value for name, value in payload.items() if name in declared or name in inputs}
    values |= {name: value for name, value in for_run.items() if takes(version, declared, name)}
    for name in inputs.keys() - values.keys():
        target, output = split_input(inputs[name])
        if giver := _giver(reader, instance, version, version.links.get(target)):
            giver.require_not_withheld(output)
        if giver and output in giver.outputs:
            values[name] = giver.outputs[output]
        elif name not in declared:
            raise Invalid(
                f"The input {name} has no value: {target} gave no output {output!r} here. Have it "
                f"write {output}=… to $FLOWLEDGER_OUTPUT, or give {name} a default in params."
            )
    if instance.parent:
        values |= handed_down(reader, instance, version, version_above(reader, instance))
    return values


def _require_whole_payloads(reader: Reader, occurrences: Sequence[str], unset: set[str]) -> None:
    """Refuse to let a default stand in for an output that the emitting task withheld."""
    for occurrence in reader.load_all(Occurrence, occurrences if unset else ()):
        if occurrence.emitted_by:
            emitter = reader.load(Instance, occurrence.emitted_by)
            for name in sorted(unset):
                emitter.require_not_withheld(name)


def _giver(
    reader: Reader, instance: Instance, version: Submission, id: str | None
) -> Instance | None:
    """That task's latest instance in the windows of the edges that name it, if it succeeded."""
    needs = Needs(reader, instance)
    edges = [(edge, upstream) for edge, upstream in version.upstreams() if upstream == id]
    found = [need for edge in edges for need in needs.of_edge(*edge)]
    if not found and instance.kind not in ON_TICKS:
        found = [need for edge in edges for need in needs.outside_run(*edge)]
    latest = max(found, key=lambda need: need.tick or instance.scheduled_at, default=None)
    status = latest.status if latest else None
    succeeded = status and status.outcome == "succeeded"
    return reader.load(Instance, status.instance) if status and succeeded else None


def _sealed_values(reader: Reader, instance: Instance, version: Submission) -> dict[str, bytes]:
    sealed, definition = {}, version.definition
    for kind, names in ((Secret, definition.secrets), (Source, definition.all_sources)):
        for name in names:
            found = reader.named(kind, instance.project, name)
            if not (found and (value := reader.attachment(found.sealed))):
                raise Invalid(f"The {kind.stream_kind} {name} has no value. Set it, and rerun.")
            if instance.kind == "debug" and not (found.development or definition.settings.internal):
                raise Invalid(f"The {kind.stream_kind} {name} is not marked for development.")
            sealed[name] = value
    return sealed


class Behind(NamedTuple):
    occurrences: tuple[str, ...]
    values: dict[str, str]


def take_occurrences(work: Work, instance: Instance, version: Submission) -> Behind:
    """For an attempt that starts. Each trigger's latest period gives the values."""
    if instance.kind == "triggered":
        cause = work.load(Occurrence, str(work.load(Run, instance.run).occurrence))
        return Behind((cause.id,), cause.values)
    if not version.definition.listens:
        return Behind((), {})
    offers = [(each.trigger.id, each.offer) for each in awaited(work, instance, version)]
    latest: dict[str, str] = {}
    for trigger, offer in offers:
        if offer:
            latest.setdefault(trigger, offer.occurrence)
    found = list(dict.fromkeys(offer for _, offer in offers if offer))
    for occurrence in work.load_all(Occurrence, (o.occurrence for o in found if o.is_for_one)):
        work.record(occurrence, consume(occurrence, instance.task, instance.task_id))
    values: dict[str, str] = {}
    for occurrence in work.load_all(Occurrence, latest.values()):
        values |= occurrence.values
    return Behind(tuple(offer.occurrence for offer in found), values)
