"""A list in a definition, which may be written as its only item."""

from typing import Any

from pydantic import BeforeValidator, GetJsonSchemaHandler


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | dict) else value


class _OneOrMore(BeforeValidator):
    def __get_pydantic_json_schema__(self, core: Any, build: GetJsonSchemaHandler) -> Any:
        """Editors must accept the short form too."""
        many = build(core)
        return {"anyOf": [many, many["items"]]} if build.mode == "validation" else many


OneOrMore = _OneOrMore(_as_list)
