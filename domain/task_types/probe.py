from collections.abc import Iterable
from typing import Literal

from domain.task_types.base import TaskType


class Probe(TaskType):
    """One of a few fixed questions to a data source. Its log's last line is the answer."""

    name = "probe"
    runner = "infra.task_types.probe"
    internal = True

    source: str = ""
    question: Literal["connection", "catalogue", "table", "functions"] = "connection"
    in_schema: str | None = None
    table: str | None = None
    containing: str = ""

    def sources_used(self) -> Iterable[str]:
        return [self.source]
