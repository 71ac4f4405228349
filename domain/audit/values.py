"""Finding an event's values: in its data as it is written, and in its line afterwards."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import orjson

from domain.audit.commitments import spans_of
from domain.kernel.erasable import Erasable, ValueKind
from domain.kernel.events import EVENT_TYPES, Event
from domain.kernel.model import Model

CUT = b"\0"
"""It is put on both sides of each value. JSON never holds this byte."""

MOST_APART = 256
"""A longer list or mapping is one value, so that an event's salts stay a small part of it."""

_NOTHING = ("", sha256().hexdigest())

Path = tuple[str | int, ...]


class Value(NamedTuple):
    number: int
    path: Path
    """Within the event's `data`."""
    kind: ValueKind
    value: Any
    """Text, or a whole payload or long list."""
    erased_by: str | None


@dataclass(slots=True)
class _Shape:
    """Where the values are in a model's stored form, or in the items of a collection."""

    fields: dict[str, "_Shape | Erasable"] = field(default_factory=dict)
    items: "_Shape | Erasable | None" = None
    known: frozenset[str] = frozenset()
    """The keys that `items` does not apply to."""
    upcast: Callable[[Any], Any] = Model.upcast


def mark_values(kind: type[Event], data: dict[str, Any]) -> None:
    """Changes the data so that in its JSON each value stands between two of `CUT`."""
    event = data.copy()
    for holder, path, declared in _declared(_event_shape(kind), data, ()):
        kept = declared.but(event) if declared.but else ()
        holder[path[-1]] = _marked(holder[path[-1]], declared.kind, kept)


def values_in(line: bytes) -> list[Value]:
    """Those of a delivered line, the erased ones too."""
    spans, rest = spans_of(line)
    if not spans:
        return []
    # With each value's number in its place, the parser tells which field that is.
    numbered = (span.before + span.holding(rf"\u0000{n}\u0000") for n, span in enumerate(spans))
    event, found = orjson.loads(b"".join((*numbered, rest, b"}"))), {}
    for holder, path, declared in _declared(
        _event_shape(EVENT_TYPES[event["type"]]), event["data"], ()
    ):
        for number, place in _numbers(holder[path[-1]], path):
            span = spans[number]
            if span.before.endswith(b"{"):
                value = orjson.loads(b"{%b}" % span.text)
            elif len(value := orjson.loads(b'["%b"]' % span.text)) == 1:
                [value] = value
            kind = "key" if span.before.endswith(b"[") else declared.kind
            found[number] = Value(number, place, kind, value, span.erased_by)
    return [found[number] for number in sorted(found)]


def _declared(shape: _Shape, data: Any, path: Path) -> Iterator[tuple[Any, Path, Erasable]]:
    """Each declared field that is present, and the mapping or list that holds it."""
    if not isinstance(data, dict):
        data = shape.upcast(data)  # a short form, whose lists are the very same
    if isinstance(data, dict):
        inner: list[tuple[Any, Any]] = [each for each in shape.fields.items() if data.get(each[0])]
        if shape.items:
            inner += [(name, shape.items) for name in data if name not in shape.known]
    else:
        inner = [(n, shape.items) for n in range(len(data))] if isinstance(data, list) else []
    for key, below in inner:
        if isinstance(below, Erasable):
            yield data, (*path, key), below
        elif below:
            yield from _declared(below, data[key], (*path, key))


def _marked(value: Any, kind: ValueKind, kept: Collection[str] = ()) -> Any:
    if isinstance(value, str):
        if kind == "key":
            return _marked_key(value)
        return value if value in _NOTHING else _whole(value)
    if isinstance(value, dict):
        if value and (kind == "payload" or len(value) > MOST_APART):
            return _whole(value)
        return {name: _marked(v, "key" if name in kept else kind) for name, v in value.items()}
    if isinstance(value, list):
        if len(value) > MOST_APART and all(isinstance(item, str) for item in value):
            value[:] = [orjson.Fragment(b'"\0%b\0"' % orjson.dumps(value)[2:-2])]
        else:
            value[:] = [_marked(item, kind) for item in value]
    return value


def _whole(value: object) -> orjson.Fragment:
    text = orjson.dumps(value)
    return orjson.Fragment(CUT.join((text[:1], text[1:-1], text[-1:])))


def _marked_key(name: str) -> object:
    """From the first bracket to the last, as in `load[eu]/split[7]`: a key may hold brackets."""
    if "[" not in name:
        return name
    text = orjson.dumps(name)
    start, end = text.index(b"[") + 1, text.rfind(b"]")
    parts = (text[:start], text[start:end], text[end:])
    return orjson.Fragment(CUT.join(parts)) if start < end else name


def _numbers(value: Any, path: Path) -> Iterator[tuple[int, Path]]:
    if isinstance(value, str) and "\0" in value:
        yield int(value.split("\0")[1]), path
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _numbers(item, path if key == item else (*path, key))


@cache
def _event_shape(kind: type[Event]) -> _Shape:
    shape = _model_shape(kind, {}) or _Shape()
    shape.fields["reason"] = Erasable("reason")
    return shape


def _model_shape(kind: type[Model], begun: dict[type, _Shape]) -> _Shape | None:
    if kind in begun:  # a task holds subtasks
        return begun[kind]
    kind.model_rebuild()
    shape = begun[kind] = _Shape(upcast=kind.upcast)
    fields = {each.alias or name: each for name, each in kind.model_fields.items()}
    for name, each in fields.items():
        if below := _shape_of(each.rebuild_annotation(), begun):
            shape.fields[name] = below
    if kind.model_config.get("extra") == "allow":  # the keys of a task's type, such as a URL
        shape.items, shape.known = Erasable("code"), frozenset(fields)
    return shape if shape.fields or shape.items else None


def _shape_of(annotation: Any, begun: dict[type, _Shape]) -> _Shape | Erasable | None:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        declared = next((part for part in parts if isinstance(part, Erasable)), None)
        return declared or _shape_of(parts[0], begun)
    if origin is None:
        is_model = isinstance(annotation, type) and issubclass(annotation, Model)
        return _model_shape(annotation, begun) if is_model else None
    below = next(filter(None, (_shape_of(part, begun) for part in parts)), None)
    return _Shape(items=below) if below and origin in (dict, list, tuple) else below
