"""Splitting a definition between a form's own fields and its box of JSON, so that none is lost."""

from collections.abc import Collection
from typing import Any

Definition = dict[str, Any]

WORKFLOW_FIELDS = ("type", "description", "folder", "owners", "params")
TASK_FIELDS = (
    *("type", "code", "source", "description", "tags", "params", "inputs", "secrets"),
    *("retries", "retry_delay", "timeout", "priority"),
)
_SCHEDULE_FIELDS = ("cycle", "at", "every", "days", "cron", "timezone")


def for_editing(definition: Definition, fields: Collection[str]) -> tuple[Definition, Definition]:
    shown, rest = _split(definition, fields)
    shown["schedule"], others = _split(rest.pop("schedule", None) or {}, _SCHEDULE_FIELDS)
    return shown, rest | ({"schedule": others} if others else {})


def _split(values: Definition, fields: Collection[str]) -> tuple[Definition, Definition]:
    shown = {
        name: value
        for name, value in values.items()
        if name in fields and (name == "code" or _fits(value))
    }
    return shown, {name: value for name, value in values.items() if name not in shown}


def _fits(value: Any) -> bool:
    """Whether it comes back the same from a line of text, a list with commas, or name=value."""
    if isinstance(value, list):
        return all(_fits(item) and "," not in str(item) for item in value)
    parts = value.values() if isinstance(value, dict) else [value]
    return all(isinstance(part, str | int) and not {"\n", "\r"} & set(str(part)) for part in parts)
