"""The folder tree: everything in a project that has a place in it."""

from collections.abc import Iterable
from typing import Any, Literal

from domain.kernel.model import Model
from projections.paging import Page, Paging, Where, containing, select_page
from projections.tables import ID, Connection, Table


class TreeItem(Model):
    folder: str
    kind: Literal["folder", "workflow", "task", "script", "resource"]
    name: str
    id: str | None


# A task in a workflow is filed with it. A folder exists if it was made, or if anything is in it.
_TREE = Table(
    """(
    WITH item AS (
        SELECT project, folder, 'workflow' AS kind, name, id FROM workflows WHERE NOT deleted
        UNION ALL SELECT project, folder, 'script', name, id FROM scripts WHERE NOT deleted
        UNION ALL SELECT project, folder, 'resource', name, id FROM resources WHERE NOT deleted
        UNION ALL SELECT t.project, coalesce(w.folder, t.folder), 'task', t.name, t.id
                  FROM tasks t LEFT JOIN workflows w ON w.id = t.workflow_id WHERE NOT t.deleted
    ), own AS (
        SELECT folder, kind, name, id FROM item WHERE project = %s
    ), path AS (
        SELECT string_to_array(folder, '/') AS parts
        FROM (SELECT folder FROM own UNION SELECT unnest(%s::text[])) used
    )
    SELECT * FROM own
    UNION ALL SELECT DISTINCT array_to_string(parts[:depth - 1], '/'), 'folder', parts[depth], NULL
              FROM path, generate_subscripts(parts, 1) depth
    ) tree""",
    {"folder": ID, "kind": "text", "name": ID},
    key=["folder", "kind", "name"],
)


def tree(
    connection: Connection,
    project: str,
    made_folders: Iterable[str],
    under: str | None,
    search: str | None,
    paging: Paging,
) -> Page[Any]:
    where = Where().given("starts_with(folder || '/', %s || '/')", under or None)
    where.given("""(folder || '/' || name) COLLATE "default" ILIKE %s""", containing(search))
    where.values[:0] = [project, list(made_folders)]
    return select_page(connection, _TREE, "id", where, "folder, kind, name", paging)
