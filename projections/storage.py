"""What takes the room in the database, whose it is, and how fast it grows.

Each part's size is PostgreSQL's own figure. Projects share tables and packs, so their shares are
estimated from samples of a fixed size, and the question costs the same in a large installation.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from random import Random
from typing import Literal, NamedTuple, get_args

import orjson
from pydantic import Field

from domain.kernel.model import Model
from domain.resources.includes import ContentStored
from domain.resources.resource import ResourceSaved, ScriptSaved
from domain.subscribers.selection import Selection
from projections.events import last_position, lines_at
from projections.instances import INSTANCES
from projections.operations import position_at
from projections.packs import last_packed
from projections.selections import counts, positions
from projections.tables import PROJECTIONS, Connection

PartName = Literal["recent_events", "archived_events", "read_models", "logs", "files", "other"]

SAMPLE = 1000
PERIOD = timedelta(days=7)
DAY = timedelta(days=1)

_PART_OF: dict[str, PartName] = {
    "events": "recent_events",
    "event_packs": "archived_events",
    "log_chunks": "logs",
    "packed_logs": "logs",
    "attachments": "files",
}


class Part(Model):
    name: PartName
    bytes: int


class ProjectStorage(Model):
    project: str | None = Field(description="None for what belongs to the installation.")
    events: int
    bytes: int = Field(description="Estimated, as are the parts.")
    parts: dict[PartName, int]
    events_a_day: int
    bytes_a_day: int


class Storage(Model):
    bytes: int = Field(description="Of all tables and indexes, with the free room in them.")
    parts: list[Part]
    events: int
    archived_events: int
    events_a_day: int = Field(description="Over the last week, or since the first event.")
    bytes_a_day: int = Field(description="What those days added, at the size that it has now.")
    projects: list[ProjectStorage] = Field(description="The largest first.")


class _Weight(NamedTuple):
    """Of something in a sample of a part."""

    project: str
    amount: float
    is_new: bool


def storage(connection: Connection, now: datetime) -> Storage:
    """It takes several statements, which must share a snapshot."""
    head, archived = last_position(connection), last_packed(connection)
    old = position_at(connection, now - PERIOD)
    [first] = lines_at(connection, [1])
    age = now - datetime.fromisoformat(orjson.loads(first.envelope)["time"])
    days = max(DAY, min(PERIOD, age)) / DAY
    events, new = _events(connection, 0, head), _events(connection, old, head)
    sizes = _sizes(connection)
    weights: dict[PartName, Iterable[_Weight]] = {
        "recent_events": _of_events(connection, range(archived + 1, head + 1), old),
        "archived_events": _of_events(connection, range(1, archived + 1), old),
        "read_models": [
            *(_Weight(project, count, False) for project, count in (events - new).items()),
            *(_Weight(project, count, True) for project, count in new.items()),
        ],
        "logs": _of_logs(connection, now - PERIOD),
        "files": _of_files(connection, old),
    }
    parts = {project: Counter[PartName]() for project in ("", *events)}
    added = Counter[str]()
    for part, size in sizes.items():
        sample = [each for each in weights.get(part, ()) if each.amount] or [_Weight("", 1, False)]
        total = sum(each.amount for each in sample)
        for project, amount, is_new in sample:
            parts[project][part] += (share := round(size * amount / total))
            added[project] += share * is_new
    projects = (
        ProjectStorage(
            project=project or None,
            events=events[project],
            bytes=own.total(),
            parts={part: own[part] for part in sizes},
            events_a_day=round(new[project] / days),
            bytes_a_day=round(added[project] / days),
        )
        for project, own in parts.items()
    )
    return Storage(
        bytes=sum(sizes.values()),
        parts=[Part(name=part, bytes=size) for part, size in sizes.items()],
        events=head,
        archived_events=archived,
        events_a_day=round(new.total() / days),
        bytes_a_day=round(added.total() / days),
        projects=sorted(projects, key=lambda each: -each.bytes),
    )


def _sizes(connection: Connection) -> dict[PartName, int]:
    """A rebuild's copy of the read models counts too."""
    query = """
        SELECT relname, coalesce(pg_total_relation_size(oid), 0) AS size FROM pg_class
        WHERE relkind = 'r' AND starts_with(relnamespace::regnamespace::text, 'flowledger')
    """
    read_models = {name for each in PROJECTIONS for name in each.tables}
    sizes: dict[PartName, int] = dict.fromkeys(get_args(PartName), 0)
    for row in connection.execute(query):
        name = row["relname"]
        sizes["read_models" if name in read_models else _PART_OF.get(name, "other")] += row["size"]
    return sizes


def _events(connection: Connection, after: int, last: int) -> Counter[str]:
    found = Counter[str]()
    for (project, _), count in counts(connection, after, last).items():
        found[project] += count
    return found


def _of_events(connection: Connection, among: range, old: int) -> Iterator[_Weight]:
    """The week is sampled apart, since it may be a sliver of ten years."""
    edge = min(max(old + 1, among.start), among.stop)
    for some in (range(among.start, edge), range(edge, among.stop)):
        chosen = Random(0).sample(some, min(SAMPLE, len(some)))
        for position, line in lines_at(connection, sorted(chosen)):
            project = orjson.loads(line).get("project", "")
            yield _Weight(project, len(line) * len(some) / len(chosen), position > old)


def _of_logs(connection: Connection, since: datetime) -> Iterator[_Weight]:
    """A chunk of packed logs counts for the first of them."""
    percent = f"""least(100, 100.0 * {SAMPLE} * current_setting('block_size')::integer
                       / (1 + pg_relation_size('log_chunks') + pg_relation_size('packed_logs')))"""
    sample = f"TABLESAMPLE SYSTEM ({percent}) REPEATABLE (0)"
    query = f"""
        SELECT logs.*, project, view ->> 'started_at' AS started_at FROM (
            SELECT instance AS id, sum(pg_column_size(content) + 150) AS size
            FROM (
                SELECT instance, content FROM log_chunks {sample} UNION ALL
                SELECT split_part(first, chr(1), 1), content FROM packed_logs {sample}
            ) sampled GROUP BY 1 ORDER BY hashtext(instance) LIMIT {10 * SAMPLE}
        ) logs LEFT JOIN instances USING (id)
    """  # 150 bytes for a row's other columns and its place in the index
    rows = connection.execute(query).fetchall()
    for start in range(0, len(rows), SAMPLE):
        some = rows[start : start + SAMPLE]
        packed = INSTANCES.packed_rows(connection, [row["id"] for row in some])
        for row in some:
            if found := packed.get(row["id"]):
                row |= {"project": found["project"], "started_at": found["view"]["started_at"]}
            is_new = row["started_at"] and datetime.fromisoformat(row["started_at"]) > since
            yield _Weight(row["project"] or "", row["size"], bool(is_new))


def _of_files(connection: Connection, old: int) -> Iterator[_Weight]:
    """Content is stored once, and counts for the project that saved it first."""
    kinds = (ResourceSaved, ScriptSaved, ContentStored)
    saves = Selection(types=frozenset(kind.event_type for kind in kinds))
    seen = set()
    for position, line in lines_at(connection, positions(connection, saves, limit=50 * SAMPLE)):
        event = orjson.loads(line)
        if (digest := event["data"].get("digest") or event["data"]["content_digest"]) not in seen:
            seen.add(digest)
            yield _Weight(event["project"], event["data"]["size"], position > old)
