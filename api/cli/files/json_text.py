"""Parsing JSON that a person typed. Python says what it expected, and they need what they wrote."""

import json
import re
from typing import Any

from api.cli.files.text import bad_line

_MISTAKES = {
    r"//|/\*|#": "It cannot hold comments",
    r"['‘’“”]": "Put text between straight double quotes",
    r"\xa0": "Replace the no-break space with a plain one",
}


def parse_json(text: str | bytes, file: object, **hooks: Any) -> Any:
    try:
        return json.loads(text, **hooks)
    except json.JSONDecodeError as error:
        raise bad_line(file, error.lineno, f"This is not valid JSON. {_cause(error)}.") from None


def _cause(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not (before or rest):
        return "It is empty"
    # Python 3.13 points at the comma, and earlier versions at the bracket.
    if re.match(r",\s*[]}]", rest) or (before.endswith(",") and rest.startswith(("}", "]"))):
        return "Remove the comma before the closing bracket"
    causes = (cause for pattern, cause in _MISTAKES.items() if re.match(pattern, rest))
    return next(causes, f"{error.msg.removesuffix(' at')} at column {error.colno}")
