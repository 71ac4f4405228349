"""Schemathesis hooks. Random names find nothing, so most requests are led to things that exist."""

import json
import os
import zlib
from itertools import pairwise

import schemathesis

EXISTING = json.loads(os.environ["EXISTING"])
"""By the path's segment before the name."""


@schemathesis.hook
def before_load_schema(context, raw_schema):
    """It cannot generate a task from the keys that depend on its type, so it gets the others."""
    for schema in raw_schema["components"]["schemas"].values():
        if schema.pop("unevaluatedProperties", None) is False:
            del schema["allOf"]


@schemathesis.hook
def before_call(context, case, kwargs):
    for before, segment in pairwise(case.path.split("/")):
        name = segment.strip("{}")
        if name in (case.path_parameters or {}) and before in EXISTING:
            drawn = ascii([name, case.path_parameters[name], case.query, case.body])
            if zlib.crc32(drawn.encode()) % 8:
                case.path_parameters[name] = EXISTING[before]
    for holds_the_answer in ("wait", "follow"):
        if isinstance(case.query, dict):
            case.query.pop(holds_the_answer, None)
