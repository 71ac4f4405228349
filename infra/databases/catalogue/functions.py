"""The functions that an engine has."""

from infra.databases.connecting import Database
from infra.worker.running import Failed

# Each gives a name, a signature and a description.
_POSTGRES = """
    SELECT proname,
        proname || '(' || pg_get_function_arguments(oid) || ')'
            || coalesce(' -> ' || pg_get_function_result(oid), ''),
        obj_description(oid, 'pg_proc')
    FROM pg_proc
    WHERE pg_function_is_visible(oid)
        AND NOT CAST(CAST('internal' AS regtype) AS oid) = ANY (proargtypes || prorettype)
        AND oid NOT IN (SELECT oprcode FROM pg_operator)
"""
_DUCKDB = """
    SELECT function_name,
        function_name || '(' || coalesce(array_to_string(parameters, ', '), '') || ')'
            || coalesce(' -> ' || return_type, ''),
        description
    FROM duckdb_functions() WHERE regexp_matches(function_name, '^[a-z]')
"""
_MYSQL = """
    SELECT routine_name, NULL, routine_comment FROM information_schema.routines
    WHERE routine_type = 'FUNCTION' AND routine_schema = database()
"""
_MARIADB = (
    f"{_MYSQL} UNION SELECT lower(`function`), NULL, NULL FROM information_schema.sql_functions"
)
_QUERIES = {
    **dict.fromkeys(["postgresql", "postgres"], _POSTGRES),
    **dict.fromkeys(["hive", "spark", "trino"], "SHOW FUNCTIONS"),
    "impala": "SHOW FUNCTIONS IN _impala_builtins",
    "sqlite": "SELECT name, NULL, NULL FROM pragma_function_list WHERE name GLOB '[a-z]*'",
    "duckdb": _DUCKDB,
    "mysql": _MYSQL,
}


def functions(database: Database, containing: str) -> list[dict[str, str | None]]:
    is_mariadb = getattr(database.connection.dialect, "is_mariadb", False)
    if (query := _MARIADB if is_mariadb else _QUERIES.get(database.engine)) is None:
        raise Failed(f"Flowledger does not know how to list the functions of {database.engine}.")
    rows = (_entry(database.engine, [str(v or "") for v in row]) for row in database.execute(query))
    found = sorted({row for row in rows if containing.casefold() in row[0].casefold()})
    return [
        {"name": name, "signature": signature or None, "description": description or None}
        for name, signature, description in found
    ]


def _entry(engine: str, row: list[str]) -> tuple[str, ...]:
    match engine, row:
        case "trino", [name, returns, arguments, *_, description]:
            return name, f"{name}({arguments}) -> {returns}", description
        case "impala", [returns, signature, *_]:
            return signature.partition("(")[0], f"{signature} -> {returns}", ""
    return (*row, "", "")[:3]
