"""The JSON Schema of each event type, and the AsyncAPI document, made from the models."""

import inspect
from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel, Field
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from domain.kernel.events import EVENT_TYPES, Event
from domain.kernel.model import Model
from domain.subscribers.topics import CHECKPOINTS_TOPIC, EVENTS_TOPIC, TRIGGERS_TOPIC
from domain.triggers.messages import TriggerMessage

Schema = dict[str, Any]

_REASON = {
    "type": "string",
    "description": "Why, if whoever did it said so.",
    "x-erasable": "reason",
}
_SCHEMAS = "#/components/schemas/"


class Envelope(Model):
    """CloudEvents 1.0."""

    specversion: str
    id: str
    source: str
    type: str
    subject: str
    time: str
    position: str = Field(description="Its place in the ledger, from 1, as a decimal number.")
    streamversion: int = Field(description="Its place among the events of its subject, from 1.")
    project: str | None = None
    actor: str
    tokenid: str | None = None
    correlationid: str = Field(description="Shared by all that one command did.")
    data: dict[str, Any]
    salts: str | None = Field(None, description="Where its values are, and what proves them.")


def summary_of(kind: type[Event]) -> str:
    """Its docstring's first line, or else its name in words."""
    words = kind.event_type.removeprefix("flowledger.").replace(".", " ").replace("_", " ")
    return inspect.cleandoc(kind.__doc__ or f"{words.capitalize()}.").partition("\n")[0]


@cache
def event_schema(name: str) -> Schema:
    """Of a whole event, and complete in itself."""
    kind = EVENT_TYPES[name]
    references, definitions = _definitions([kind], "#/$defs/")
    schema = _enveloped(kind, references[kind])
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema, "$defs": definitions}


@cache
def asyncapi() -> Schema:
    references, schemas = _definitions([*EVENT_TYPES.values(), TriggerMessage], _SCHEMAS)
    events = {
        name: {
            "name": name,
            "summary": summary_of(kind),
            "contentType": "application/cloudevents+json",
            "payload": _enveloped(kind, references[kind]),
            "bindings": {"kafka": {"key": {"type": "string", "description": "Its subject."}}},
        }
        for name, kind in sorted(EVENT_TYPES.items())
    }
    others = {
        "trigger": {"contentType": "application/json", "payload": references[TriggerMessage]},
        "checkpoint": {"contentType": "text/plain", "payload": {"type": "string"}},
    }
    channels = {
        "events": (EVENTS_TOPIC, "send", list(events), "Every event, at least once."),
        "checkpoints": (CHECKPOINTS_TOPIC, "send", ["checkpoint"], "Signed roots of the ledger."),
        "triggers": (TRIGGERS_TOPIC, "receive", ["trigger"], "Occurrences of triggers."),
    }
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Flowledger", "version": version("flowledger")},
        "channels": {
            name: {
                "address": topic,
                "description": description,
                "messages": {m: {"$ref": f"#/components/messages/{m}"} for m in messages},
            }
            for name, (topic, _, messages, description) in channels.items()
        },
        "operations": {
            f"{action}_{name}": {"action": action, "channel": {"$ref": f"#/channels/{name}"}}
            for name, (_, action, _, _) in channels.items()
        },
        "components": {"messages": events | others, "schemas": schemas},
    }


def _definitions(
    models: list[type[BaseModel]], prefix: str
) -> tuple[dict[type[BaseModel], Schema], Schema]:
    """An event is read back through its model, so what that accepts is what is stored."""
    references, document = models_json_schema(
        [(model, "validation") for model in models], ref_template=prefix + "{model}"
    )
    definitions = document["$defs"]
    by_model = {model: references[model, "validation"] for model in models}
    for model, reference in by_model.items():
        if issubclass(model, Event):
            definitions[reference["$ref"].removeprefix(prefix)]["properties"]["reason"] = _REASON
    return by_model, definitions


def _enveloped(kind: type[Event], data: Schema) -> Schema:
    schema = _envelope_schema()
    fixed = {"specversion": {"const": "1.0"}, "type": {"const": kind.event_type}, "data": data}
    described = {"title": kind.event_type, "description": summary_of(kind)}
    return schema | described | {"properties": schema["properties"] | fixed}


_envelope_schema = cache(Envelope.model_json_schema)
