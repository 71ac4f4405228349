"""The folder tree: everything in a project that has a place in it.

Tasks are too many to sort for each page, so they are read in order from their indexes, and merged
with the rest.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from domain.kernel.model import Model
from projections.paging import Keyset, Page, Paging, Where, containing
from projections.tables import ID, Connection, Row, Table


class TreeItem(Model):
    folder: str
    kind: Literal["folder", "workflow", "task", "script", "resource"]
    name: str
    id: str | None


_TREE = Table("tree", {"folder": ID, "kind": ID, "name": ID}, key=["folder", "kind", "name"])
_ORDER = Keyset(_TREE, ", ".join(_TREE.key))

_FILED = " UNION ALL ".join(
    f"SELECT project, folder, '{kind}' AS kind, name, id FROM {kind}s WHERE NOT deleted"
    for kind in ("workflow", "script", "resource")
)
_ALONE = "task_facets WHERE workflow_id IS NULL AND NOT deleted"


def tree(
    connection: Connection,
    project: str,
    made_folders: Iterable[str],
    under: str | None,
    search: str | None,
    paging: Paging,
) -> Page[Any]:
    paths = {*made_folders, *_folders_in_use(connection, project)}
    rows = _all_but_tasks(connection, project, paths, under, search, paging)
    folders = [path for path in paths if not under or f"{path}/".startswith(f"{under}/")]
    for matching, pattern in _ways_to_match(folders, (search or "").casefold()):
        if matching:
            rows += _tasks_alone(connection, project, matching, pattern, paging)
            rows += _tasks_in_workflows(connection, project, matching, pattern, paging)
    return _ORDER.page(sorted(rows, key=_TREE.key_of), paging.limit)


def _folders_in_use(connection: Connection, project: str) -> list[str]:
    query = f"""
        WITH RECURSIVE of_tasks(folder) AS (
            SELECT min(folder) FROM {_ALONE} AND project = %(project)s
            UNION ALL
            SELECT (SELECT min(folder) FROM {_ALONE} AND project = %(project)s AND folder > last)
            FROM of_tasks AS so_far(last) WHERE last IS NOT NULL
        )
        SELECT folder FROM of_tasks WHERE folder IS NOT NULL
        UNION SELECT folder FROM ({_FILED}) filed WHERE project = %(project)s
    """
    return [row["folder"] for row in connection.execute(query, {"project": project})]


def _ways_to_match(folders: list[str], text: str) -> Iterator[tuple[list[str], str | None]]:
    """Folders, with a pattern for the names in them. A task's name holds no slash."""
    whole = {folder for folder in folders if text in f"{folder}/".casefold()}
    yield list(whole), None
    head, slash, tail = text.rpartition("/")
    others = [name for name in folders if name not in whole and name.casefold().endswith(head)]
    pattern = containing(tail)
    if pattern:
        yield others, pattern.removeprefix("%") if slash else pattern


def _all_but_tasks(
    connection: Connection,
    project: str,
    paths: Iterable[str],
    under: str | None,
    search: str | None,
    paging: Paging,
) -> list[Row]:
    """A folder exists if it was made, or if anything is in it."""
    source = f"""
        SELECT folder, kind, name, id FROM ({_FILED}) filed WHERE project = %s
        UNION ALL SELECT DISTINCT array_to_string(parts[:n - 1], '/'), 'folder', parts[n], NULL
        FROM unnest(%s::text[]) path, string_to_array(path, '/') parts,
             generate_subscripts(parts, 1) n
    """
    where = Where().given("starts_with(folder || '/', %s || '/')", under or None)
    where.given("""(folder || '/' || name) COLLATE "default" ILIKE %s""", containing(search))
    return _first(connection, source, [project, list(paths)], where, _ORDER.order_by, paging)


def _tasks_alone(
    connection: Connection, project: str, folders: list[str], pattern: str | None, paging: Paging
) -> list[Row]:
    source = f"""SELECT folder, 'task' AS kind, name, id, folded_name FROM {_ALONE}
                 AND project = %s AND folder = ANY(%s)"""
    where = Where().given("folded_name LIKE %s", pattern)
    return _first(connection, source, [project, folders], where, "folder, name", paging)


def _tasks_in_workflows(
    connection: Connection, project: str, folders: list[str], pattern: str | None, paging: Paging
) -> list[Row]:
    """A task is filed with its workflow. The name of each in `w` lies between `w.` and `w/`."""
    not_passed = _ORDER.resume(Where(), paging.cursor)
    source = f"""
        SELECT w.folder, kind, t.name, t.id, folded_name, w.name AS bound FROM (
            SELECT * FROM (
                SELECT folder, 'task' AS kind, name || '/' AS name, id FROM workflows
                WHERE project = %s AND folder = ANY(%s) AND NOT deleted
            ) each WHERE {not_passed} ORDER BY folder, name
        ) w JOIN task_facets t ON t.workflow_id = w.id AND NOT t.deleted
    """
    where = Where().given("folded_name LIKE %s", pattern)
    values = [project, folders, *not_passed.values]
    return _first(connection, source, values, where, "folder, bound, name", paging)


def _first(
    connection: Connection,
    source: str,
    values: list[object],
    where: Where,
    order: str,
    paging: Paging,
) -> list[Row]:
    query = f"""SELECT folder, kind, name, id FROM ({source}) tree
                WHERE {_ORDER.resume(where, paging.cursor)}
                ORDER BY {order} LIMIT {paging.limit + 1:d}"""
    # Not prepared: the best plan depends on how common the pattern is.
    return connection.execute(query, [*values, *where.values], prepare=False).fetchall()
