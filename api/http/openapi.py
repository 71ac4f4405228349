"""The OpenAPI document, with the names and shapes that a generator of clients needs."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

from fastapi.openapi.utils import get_openapi

from api.http.reports import describe_formats
from api.http.routing import PROJECT, Route

Schema = dict[str, Any]

DESCRIPTION = """
Every change is an event in one append-only ledger. A command answers once it is durable, with the
resource and the ledger's `position`. Errors are RFC 9457 problem details.
"""
_REFERENCE = re.compile(r'(?<="#/components/schemas/)[^"]+')


def openapi_document(routes: Sequence[Route]) -> Schema:
    uses = Counter(route.function.__name__ for route in routes)
    built = [route.build(documented=True) for route in routes]
    for each in built:
        is_twin = uses[each.name] > 1 and PROJECT in each.path
        each.operation_id = f"{each.name}_in_project" if is_twin else each.name
    document = get_openapi(
        title="Flowledger", version=version("flowledger"), description=DESCRIPTION, routes=built
    )
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for operations in document["paths"].values():
        for operation in operations.values():
            describe_formats(operation)
            for schema in _schemas_of(operation):
                _untitle(schema)
    return _with_plain_names(document)


def _with_plain_names(document: Schema) -> Schema:
    """A generator makes a class of each title, so each is its schema's key, and none repeats."""
    schemas: dict[str, Schema] = document["components"]["schemas"]
    wanted = {key: _name_for(key, schema) for key, schema in schemas.items()}
    uses = Counter(wanted.values())
    names = {key: name if uses[name] == 1 else _joined(key) for key, name in wanted.items()}
    for key, schema in schemas.items():
        _untitle(schema)
        schema["title"] = names[key]
        for field in schema.get("properties", {}).values():
            _tell_default(field)
    document["components"]["schemas"] = {
        names[key]: schemas[key] for key in sorted(schemas, key=names.__getitem__)
    }
    return dict(json.loads(_REFERENCE.sub(lambda key: names[key[0]], json.dumps(document))))


def _name_for(key: str, schema: Schema) -> str:
    """`Page[RunView]` is `RunViewPage`, and a `Schedule` in a request may be `ScheduleInput`."""
    outer, _, inner = schema.get("title", key).partition("[")
    return _joined(f"{inner} {outer} {key.partition('-')[2]}")


def _joined(words: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", words))


def _tell_default(field: Schema) -> None:
    """In words, since a generated client sends a `default` as if its user had chosen it. That would
    overrule a workflow's `defaults`, and in a PATCH reset what was not mentioned.
    """
    if (default := field.pop("default", None)) not in (None, "", [], {}):
        told = f"Default: `{json.dumps(default)}`."
        field["description"] = " ".join(filter(None, [field.get("description"), told]))


def _schemas_of(operation: Schema) -> Iterator[Schema]:
    yield from (parameter["schema"] for parameter in operation.get("parameters", ()))
    for message in (operation.get("requestBody", {}), *operation["responses"].values()):
        yield from (content["schema"] for content in message.get("content", {}).values())


def _untitle(schema: object) -> None:
    """The titles of fields only repeat their names, and collide."""
    if isinstance(schema, dict):
        schema.pop("title", None)
        for key in ("items", "additionalProperties"):
            _untitle(schema.get(key))
        for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
            for part in schema.get(key, ()):
                _untitle(part)
        for field in schema.get("properties", {}).values():
            _untitle(field)
