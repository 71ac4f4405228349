"""What PostgreSQL's catalog says of the tables to follow.

Its log has no word of DDL, and some DDL changes rows. So a table's marks have all by which that
can be told: the transaction that last defined each column, and the file of each partition.
"""

from typing import Any

from infra.task_types.replicate.logs.log import Shape
from infra.worker.running import Failed

GENERATED_SINCE = 180_000
"""From this version on stored generated columns can be published, and in an identity must be."""
IS_WHOLE = """pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot
    AND coalesce(to_jsonb(p) ->> 'pubgencols', 's') = 's'"""
_IS_LOGGED = f"""(attgenerated = '' OR attgenerated = 's'
    AND current_setting('server_version_num')::int >= {GENERATED_SINCE})"""
CANDIDATES = """
    SELECT c.oid, nspname, relname, pg_table_is_visible(c.oid), relpersistence = 'u'
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND c.oid >= 16384
      AND nspname <> 'information_schema' AND (NOT relispartition OR relname = ANY(%s))
      AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0
        AND NOT attisdropped)
    ORDER BY nspname, relname
"""
DESCRIBED = f"""
    SELECT c.oid, c.oid::regclass::text AS name, relkind = 'p' AS is_partitioned,
        pg_has_role(relowner, 'USAGE') AS is_ours, quote_ident(current_user) AS role,
        (SELECT json_agg(json_build_array(attname, atttypid::int8, attnum, atttypmod,
                xmin::text, atthasmissing) ORDER BY attnum)
            FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
            AND {_IS_LOGGED}) AS columns,
        ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND NOT {_IS_LOGGED}
            AND NOT attisdropped) AS generated,
        EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v'
            AND NOT attisdropped) AS has_virtual,
        ARRAY(SELECT attname::text FROM pg_index i,
                unnest((indkey::int2[])[0:indnkeyatts - 1]) WITH ORDINALITY AS k (attnum, place)
            JOIN pg_attribute a USING (attnum)
            WHERE indrelid = c.oid AND attrelid = c.oid AND indimmediate AND indisvalid
            AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END
            ORDER BY place) AS key,
        (SELECT json_agg(json_build_array(p.oid::regclass::text, p.oid::text, p.relfilenode::int8,
                CASE WHEN p.relreplident <> 'd' OR EXISTS (SELECT FROM pg_index
                    WHERE indrelid = p.oid AND indisprimary AND indimmediate)
                THEN p.relreplident END, p.relpersistence = 'u') ORDER BY p.oid)
            FROM pg_class p WHERE p.oid = ANY(
                c.oid || CASE c.relkind WHEN 'p' THEN ARRAY(
                    WITH RECURSIVE tree (id) AS (SELECT c.oid
                        UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = id
                    ) SELECT id FROM tree) END)) AS parts,
        (SELECT json_object_agg(e.oid, enumlabel) FROM pg_enum e WHERE enumtypid IN (
            SELECT unnest(ARRAY[t.oid, typelem, typbasetype]) FROM pg_attribute
            JOIN pg_type t ON t.oid = atttypid WHERE attrelid = c.oid)) AS labels,
        (SELECT r.oid::int8 FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
            WHERE prrelid = c.oid AND pubname = %s AND {IS_WHOLE}) AS published
    FROM pg_class c WHERE c.oid = ANY(%s::oid[])
"""


def require_ownership(tables: list[Any]) -> None:
    if foreign := [each for each in tables if not (each.is_ours or each.published)]:
        raise Failed(
            "Only a table's owner may publish it. Make this role a member of the owner's, or run "
            "in the source: "
            + " ".join(f"ALTER TABLE {each.name} OWNER TO {each.role};" for each in foreign[:20])
        )


def require_logged_partitions(tables: list[Any]) -> None:
    """The log has a partition's changes once, under the name of its topmost published table."""
    followed = {each.name for each in tables}
    for table in tables:
        for name, *_, is_unlogged in table.parts:
            if is_unlogged:
                raise Failed(
                    f"{table.name} has an unlogged partition, so it cannot be mirrored. Leave it "
                    f"out with `exclude`, or run in the source: ALTER TABLE {name} SET LOGGED;"
                )
            if name != table.name and name in followed:
                raise Failed(
                    f"{name} is a partition of {table.name}, and one task cannot follow both. "
                    "Take one of them out of `from`."
                )


def key_of(table: Any) -> list[str]:
    """It is empty if the log tells a row by all its values.

    Once a table with no identity is published, PostgreSQL refuses to update or delete its rows.
    The mirror gives one to a table that has none, but leaves one that was chosen to its owner.
    """
    key = [] if set(table.key) & set(table.generated) else table.key
    if table.has_virtual and (not key or any(part[3] == "f" for part in table.parts)):
        raise Failed(
            f"{table.name} has a virtual column, so all its values cannot be its identity. Give "
            "it a primary key and REPLICA IDENTITY DEFAULT, or leave it out with `exclude`."
        )
    enough = ("f", "d", "i") if key else ("f", None)
    if lacking := [name for name, _, _, identity, _ in table.parts if identity not in enough]:
        identity = "DEFAULT" if key else "FULL"
        raise Failed(
            f"{table.name} has no {'replica identity' if key else 'usable primary key'}, so the "
            "log could not tell which of its rows changed. Leave it out with `exclude`, or run in "
            "the source: "
            + " ".join(f"ALTER TABLE {name} REPLICA IDENTITY {identity};" for name in lacking[:20])
        )
    return list(key)


def marks_of(table: Any) -> dict[str, Any]:
    return {
        "oid": table.oid,
        "is_partitioned": table.is_partitioned,
        "published": table.published,
        "columns": table.columns,
        "files": {oid: file for _, oid, file, *_ in table.parts},
        "labels": table.labels or {},
        "unidentified": [name for name, _, _, identity, _ in table.parts if identity is None],
    }


def new_partitions(old: Shape, new: Shape) -> set[str]:
    return set(new.marks["files"]) - set(old.marks["files"])


def is_altered(old: Shape, new: Shape) -> bool:
    """Whether the rows that it had may have other values now."""
    was, now = old.marks, new.marks
    count = len(was["columns"])
    same, added = now["columns"][:count], now["columns"][count:]
    is_rewritten = any(now["files"].get(oid) != file for oid, file in was["files"].items())
    return (
        (was["oid"], was["published"]) != (now["oid"], now["published"])
        or [each[:3] for each in was["columns"]] != [each[:3] for each in same]
        or any(has_default for *_, has_default in added)
        or any(now["labels"].get(oid) != label for oid, label in was["labels"].items())
        # The log tells of a TRUNCATE, unless it is of a partition. VACUUM FULL changes no value.
        or (is_rewritten and (now["is_partitioned"] or was["columns"] != now["columns"]))
        or (now["is_partitioned"] and bool(added))  # only its partitions know of a default
    )
