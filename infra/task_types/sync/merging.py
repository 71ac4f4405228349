"""Merging rows by their key. Of several files, a later one's row wins."""

from infra.task_types.sync.engines.store import Store
from infra.task_types.sync.file_sets import FileSet
from infra.task_types.sync.rows import Rows
from infra.task_types.sync.staging import Stage


def merge(store: Store, table: str, rows: Rows, key: list[str], files: FileSet | None) -> int:
    count = 0
    for part in files.one_by_one(rows) if files else [rows]:
        with Stage(store, table, part, key) as stage:
            stage.merge(key)
            count += stage.count
    return count
