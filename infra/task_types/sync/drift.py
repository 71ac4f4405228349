"""Columns that are new in the origin, gone from it, or narrower than they were.

A column that a sync makes has a comment, which names the task and the origin's type. It goes when
the table does, so a table that someone has made again is not taken for the task's own. Of any
other table, each attempt is told what the last success copied.
"""

import re
from collections.abc import Collection, Mapping
from math import inf

from domain.task_types.columns import column_type
from domain.task_types.sync import Sync
from infra.task_types.sync.limits import sizes_in
from infra.task_types.sync.mapping import declared_type, require_one_known
from infra.task_types.sync.rows import Rows
from infra.worker.jobs import Job
from infra.worker.running import Failed

_DIGITS = {"tinyint": 3, "smallint": 5, "int2": 5, "mediumint": 7, "bigint": 19, "int8": 19}
_SINGLE = ("real", "float", "float4")


class Drift:
    """`notes` are the comments of all the target's columns, in their order."""

    def __init__(self, sync: Sync, job: Job, table: str, notes: Mapping[str, str]) -> None:
        self._sync, self._table, self._names = sync, table, list(notes)
        self._mark = f"Copied by the Flowledger task {job.env.get('task_id', '')}."
        marked = {
            name: note.removeprefix(self._mark).removeprefix(" It was ")
            for name, note in notes.items()
            if note.startswith(self._mark)
        }
        self.is_own_table = any(name in marked for name in self._names[:1])
        earlier = job.earlier_columns.get(table, {})
        # The origin's types: of the columns that were copied before, and of those copied now.
        self._were = {n: earlier[n.casefold()] for n in notes if n.casefold() in earlier} | marked
        self._natives: dict[str, str] = {}

    @property
    def unmarked(self) -> dict[str, str]:
        """What the next attempt is to be told, since the table's comments do not say it."""
        if self.is_own_table or not self._names:
            return {}
        return {name.casefold(): native for name, native in self._were.items()} | self._natives

    def note(self, name: str) -> str:
        native = self._natives.get(name.casefold(), "")
        return self._mark + f" It was {native}" * bool(_room(native))

    def new_columns(self, found: Rows) -> dict[str, str]:
        """The origin's name for each, by the target's. Any other change fails."""
        theirs = {name.casefold(): name for name in found.names}
        wanted = self._sync.columns or dict(zip(found.names, found.names, strict=True))
        sources = {name: theirs.get(source.casefold()) for name, source in wanted.items()}
        self._natives = {n.casefold(): found.natives.get(x or "", "") for n, x in sources.items()}
        if not (self._names and all(sources.values())):  # for `mapped` to refuse
            return {}
        if not self._sync.columns:
            require_one_known(found.names, self._names)
            self._require_all(self._were if found.is_sparse else theirs)
        self._require_as_wide()
        held = {name.casefold() for name in self._names}
        new = {name: str(x) for name, x in sources.items() if name.casefold() not in held}
        return new if self._sync.new_columns == "add" or self.is_own_table else {}

    def _require_all(self, names: Collection[str]) -> None:
        for name in self._were:
            if name not in names and name.casefold() not in names:
                raise Failed(
                    f"The origin no longer has the column {name!r}, which would be left empty in "
                    f"{self._table}. Drop it there, or give `columns`, with any new name of it."
                )

    def _require_as_wide(self) -> None:
        for name, was in self._were.items():
            now = self._natives.get(name.casefold(), "")
            if _is_narrower(now, was) and not declared_type(name, self._sync):
                raise Failed(
                    f"The origin's column for {name!r} has narrowed from {was} to {now}, so its "
                    f"values may have been cut. If they are right for {self._table}, name the "
                    "column in `types`."
                )


def _is_narrower(now: str, was: str) -> bool:
    if not ((new := _room(now)) and (old := _room(was))):
        return False
    if new[0] != old[0]:
        return old[0] == "text"
    return any(ours < theirs for ours, theirs in zip(new[1], old[1], strict=True))


def _room(native: str) -> tuple[str, tuple[float, ...]] | None:
    """A type's family, and how much it holds: of a number, before and after the point."""
    if (type := column_type(native)) is None:
        return None
    name, sizes = re.split(r"[ (]", native)[0], sizes_in(native)
    match type.kind:
        case "integer":
            return "number", (_DIGITS.get(name, 10), 0)
        case "decimal" if type.precision:
            return "number", (type.precision - type.scale, type.scale)
        case "decimal":
            return "number", (inf, inf)
        case "float":
            return "number", (38, 38) if name in _SINGLE else (308, 308)
        case "date":
            return "time", (-1,)
        case "timestamp" | "timestamptz":
            return "time", (sizes[0] if sizes else 0 if name == "datetime" else 6,)
    return type.kind, (sizes[0] if sizes else inf,)
