"""Choosing the events of an evidence pack, and proving each."""

from collections.abc import AsyncIterator
from functools import partial

from domain.audit.absences import Absences
from domain.audit.contents import ORDERED, PRUNED
from domain.audit.evidence import Packer, packed_with
from domain.audit.proofs import inclusion_spans
from domain.installation.installation import INSTALLATION
from domain.instances.instance import Instance
from domain.reader import Reader
from domain.resources.resource import Resource, Script
from domain.scheduling.versions import version_of
from domain.tasks.definition import split_pin
from infra.audit.contents import records
from infra.audit.provenance import provenance
from infra.ledger.reading import Share
from infra.ledger.tree import span_roots
from projections.event_streams import last_of_type
from projections.operations import envelopes
from projections.paging import Where
from projections.tables import Connection, Row

EVENTS_A_READ = 500


def subjects_behind(reader: Reader, connection: Connection, instance: Instance) -> list[str]:
    subjects: list[str | None] = [instance.id, instance.run, instance.task_id]
    for attempt in range(1, instance.attempts + 1) or [0]:
        found = provenance(reader, connection, instance, attempt)
        version = version_of(reader, instance.replace(version=found.version))
        subjects += [found.release, *(each.instance for each in found.upstream)]
        subjects += [each.occurrence for each in found.triggers]
        subjects += [Resource.id_of(instance.project, name) for name in version.resources]
        if pin := version.definition.script:
            subjects.append(Script.id_of(instance.project, split_pin(pin)[0]))
    return list(set(filter(None, subjects)))


async def packed_lines(
    reads: Share, packer: Packer, project: str, where: Where
) -> AsyncIterator[bytes]:
    """The chosen events, then those that account for what they lack."""
    size, absences = packer.checkpoint.size, Absences()
    async for row in _proven_rows(reads, where, size):
        yield packer.event(row["position"], row["state"], row["proof"])
        absences.see(row["position"], row["state"])
        for content in packed_with(row["state"]):
            is_there = content.is_empty_log
            async for piece in records(reads, [content]):
                is_there = True
                yield piece
            if not is_there:
                absences.lack(content)
    for row in await reads.run(partial(_last_pruning, size=size)):
        absences.see(row["position"], row["state"])
        yield packer.event(row["position"], row["state"], row["proof"])
    if absences.unexcused():
        orders = Where(project=project, type=ORDERED).add("position <= %s", size)
        async for row in _proven_rows(reads, orders, size):
            if absences.see(row["position"], row["state"]):
                yield packer.event(row["position"], row["state"], row["proof"])


async def _proven_rows(reads: Share, where: Where, size: int) -> AsyncIterator[Row]:
    after = 0
    while rows := await reads.run(partial(_proven, where=where, size=size, after=after)):
        for row in rows:
            yield row
        after = rows[-1]["position"]


def _last_pruning(connection: Connection, size: int) -> list[Row]:
    """It accounts for the logs that a pack lacks, and says nothing of any project."""
    position = last_of_type(connection, INSTALLATION, PRUNED, size)
    return _proven(connection, Where(position=position), size, 0) if position else []


def _proven(connection: Connection, where: Where, size: int, after: int) -> list[Row]:
    """Neighbours share most of their proofs, so each hash is fetched once."""
    rows = envelopes(connection, where, after, EVENTS_A_READ)
    paths = [inclusion_spans(row["position"], size) for row in rows]
    spans = list({span for path in paths for span in path})
    roots = dict(zip(spans, span_roots(connection, spans), strict=True))
    return [
        row | {"proof": [roots[s] for s in path]} for row, path in zip(rows, paths, strict=True)
    ]
