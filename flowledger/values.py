"""Python's values as the server reads them."""

import dataclasses
import json
from collections.abc import Mapping
from datetime import date, time, timedelta
from enum import Enum
from pathlib import PurePath
from typing import Any

Document = dict[str, Any]


def plain(value: Any) -> Any:
    """The `default` of `json.dumps`. A set is left out, since its order changes from run to run."""
    from decimal import Decimal  # here, since the command line's start would wait for them
    from uuid import UUID

    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Decimal | PurePath | UUID):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"A {type(value).__name__} cannot be sent. Give text, a number, or JSON.")


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=plain)


def as_text(value: object) -> str:
    """For a parameter or a query: text as it is, a date in ISO 8601, and the rest as JSON."""
    text = to_json(value)
    return str(json.loads(text)) if text.startswith('"') else text
