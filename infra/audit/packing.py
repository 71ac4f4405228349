"""Choosing the events of an evidence pack, and proving each."""

from collections.abc import AsyncIterator
from functools import partial

from domain.audit.contents import PRUNED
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
from projections.events import last_of_type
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


async def packed_lines(reads: Share, packer: Packer, where: Where) -> AsyncIterator[bytes]:
    after, proven = 0, partial(_proven, where=where, size=packer.checkpoint.size)
    while rows := await reads.run(partial(proven, after=after)):
        for row in rows:
            yield packer.event(row["position"], row["state"], row["proof"])
            async for piece in records(reads, packed_with(row["state"])):
                yield piece
        after = rows[-1]["position"]
    for row in await reads.run(partial(_last_pruning, size=packer.checkpoint.size)):
        yield packer.event(row["position"], row["state"], row["proof"])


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
