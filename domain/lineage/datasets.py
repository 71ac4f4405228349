"""A table by OpenLineage's naming conventions, so that it meets what other tools report."""

from urllib.parse import urlsplit

from domain.lineage.sql import DEFAULT_SCHEMAS
from domain.projects.credentials import Source
from domain.task_types.base import Table

_SCHEMES = {"postgresql": "postgres", "mariadb": "mysql", "spark": "hive"}
_PORTS = {"postgres": 5432, "mysql": 3306, "hive": 10000, "impala": 21050, "trino": 8080}


def dataset(table: Table, source: Source | None) -> dict[str, str]:
    if source is None:
        return {"namespace": table.source or "file", "name": table.name}
    place, scheme = urlsplit(source.location), _SCHEMES.get(source.engine, source.engine)
    if scheme in ("sqlite", "duckdb"):
        return {"namespace": f"{scheme}:{place.path[1:]}", "name": table.name}
    address = place.netloc or "localhost"
    if scheme in _PORTS and not address.rpartition(":")[2].isdigit():
        address += f":{_PORTS[scheme]}"
    # What the URL says of the database and the schema fills in what the name leaves out.
    defaults = [*filter(None, [*place.path.split("/"), DEFAULT_SCHEMAS.get(source.engine)])]
    parts = table.name.split(".")
    name = ".".join([*defaults[: max(len(defaults) + 1 - len(parts), 0)], *parts])
    return {"namespace": f"{scheme}://{address}", "name": name}
