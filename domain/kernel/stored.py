"""Reading back what was stored. It was checked when it came in, by the rules of that day.

So a model's stored shape is its fields and their types alone. Its limits and validators apply to
input, and can be tightened without making history unreadable.
"""

from functools import cache, partial
from typing import Any, TypeVar, cast, get_args

from pydantic_core import SchemaValidator, core_schema

from domain.kernel.model import Model, Written

M = TypeVar("M", bound=Model)

_LIMITS = frozenset({"min_length", "max_length", "pattern", "gt", "ge", "lt", "le"})
_PARTS = ("schema", "items_schema", "keys_schema", "values_schema", "choices", "definitions")


def load(kind: type[M], data: object, from_attributes: bool = False) -> M:
    return cast(M, _reader(kind).validate_python(data, from_attributes=from_attributes))


def field_names(*kinds: type[Model]) -> list[list[str]]:
    """Theirs, and those of every model inside them: enough to tell that a shape has changed."""
    found: dict[type[Model], list[str]] = {}
    waiting: list[Any] = list(kinds)
    while waiting:
        kind = waiting.pop()
        if parts := get_args(kind):
            waiting += parts
        elif isinstance(kind, type) and issubclass(kind, Model) and kind not in found:
            found[kind] = list(kind.model_fields)
            waiting += (field.annotation for field in kind.model_fields.values())
    return sorted(found.values())


@cache
def _reader(kind: type[Model]) -> SchemaValidator:
    kind.model_rebuild()
    # Left to itself, pydantic would use each nested model's own validator, checks and all.
    return SchemaValidator(_shape(kind.__pydantic_core_schema__, False), _use_prebuilt=False)


def _shape(schema: Any, is_input: bool) -> Any:
    """A pydantic core schema without its checks."""
    if isinstance(schema, list):
        return [_shape(each, is_input) for each in schema]
    shape = {key: value for key, value in schema.items() if key not in _LIMITS}
    kind = shape["type"]
    if kind == "model":
        is_input = issubclass(shape["cls"], Written)
    shape |= {part: _shape(shape[part], is_input) for part in _PARTS if part in shape}
    if kind == "model-fields":
        shape["fields"] = {name: _shape(field, is_input) for name, field in shape["fields"].items()}
    # Outside input, a before-validator converts: a view turns a list into its length.
    if kind in ("function-after", "function-wrap") or (kind == "function-before" and is_input):
        return shape["schema"] | ({"ref": shape["ref"]} if "ref" in shape else {})
    if kind == "model" and shape["cls"].upcast is not Model.upcast:
        upcast, ref = partial(_upcast, shape["cls"]), shape.pop("ref", None)
        return core_schema.no_info_before_validator_function(upcast, shape, ref=ref)
    return shape


def _upcast(kind: type[Model], stored: object) -> object:
    return stored if isinstance(stored, kind) else kind.upcast(stored)
