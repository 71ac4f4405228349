"""`for_each` as it is written, and the keys in a list, a file or a value."""

import json
import re
from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from domain.kernel.durations import Duration
from domain.kernel.erasable import Erasable
from domain.kernel.model import Written
from domain.parameters.values import ParamName
from domain.schedules.spelling import shown

MAX_KEYS = 50_000
MAX_KEY_LENGTH = 256
MAX_FILE_BYTES = 2 * 2**20

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def _checked_key(key: object) -> str:
    if not isinstance(key, str) or not key:
        raise ValueError("A key is a number, or text that is not empty.")
    if len(key) > MAX_KEY_LENGTH:
        raise ValueError(f"The key {shown(key)} has over {MAX_KEY_LENGTH} characters.")
    if _UNPRINTABLE.search(key):
        raise ValueError(f"The key {shown(key)} holds a tab, or another control character.")
    return key


Keys = Annotated[
    tuple[Annotated[str, AfterValidator(_checked_key)], ...], Field(max_length=MAX_KEYS)
]


class ForEach(Written):
    """Run the task once for each key."""

    keys: Annotated[Keys, Erasable("code")] | None = None
    resource: str | None = Field(
        None, description="One of its resources, with a key on each line, or a JSON array."
    )
    param: ParamName | None = Field(
        None, description="One of its inputs or parameters: a JSON array, or keys between commas."
    )
    name: ParamName = Field("key", alias="as", description="The parameter that holds the key.")
    concurrency: Annotated[int, Field(ge=1, le=MAX_KEYS)] | None = Field(
        None, description="How many keys run at once. Default: as many as there are slots."
    )
    timeout: Duration | None = Field(None, description="For all keys. The task's own is for each.")
    collect: Annotated[tuple[ParamName, ...], Field(max_length=64)] = Field(
        (), description="Outputs of the keys to pass on, each as a JSON object by key."
    )

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(each is not None for each in (self.keys, self.resource, self.param)) != 1:
            raise ValueError("Say where the keys come from, with one of keys, resource and param.")
        return self

    def shortest(self) -> Any:
        written = self.as_written()
        return written["keys"] if written.keys() == {"keys"} else written

    @staticmethod
    def upcast(stored: Any) -> Any:
        return {"keys": stored} if isinstance(stored, list | tuple) else stored


def _long_form(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError("Write a list of keys, {resource: NAME}, or {param: NAME}.")
    return ForEach.upcast(value)


WrittenForEach = Annotated[
    ForEach,
    BeforeValidator(_long_form, json_schema_input_type=list[str | float] | ForEach),
    PlainSerializer(ForEach.shortest),
]


def keys_in_file(name: str, content: bytes) -> list[str]:
    if name.lower().endswith((".csv", ".tsv")):
        raise ValueError(
            "A table's header would become a key. Use a .txt file, a key on each line."
        )
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"A file of keys has at most {MAX_FILE_BYTES // 2**20} MiB.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("It is not UTF-8. Save it in that encoding.") from None
    if not text.strip():
        raise ValueError("It is empty. To mean no keys, write [] in a .json file.")
    return _in_array(text) if name.lower().endswith(".json") else _between("[\r\n]", text)


def keys_in_value(text: str) -> list[str]:
    is_json = text.lstrip().startswith(("[", "{"))
    return _in_array(text) if is_json else _between("[,\r\n]", text)


def _between(separator: str, text: str) -> list[str]:
    return _distinct(filter(None, map(str.strip, re.split(separator, text))))


def _in_array(text: str) -> list[str]:
    try:
        items = json.loads(text, parse_int=str, parse_float=str)  # 1.10 stays as it was written
    except (ValueError, RecursionError) as error:
        raise ValueError(f"It is not a JSON array: {error}.") from None
    if not isinstance(items, list):
        raise ValueError("It is not a JSON array.")
    return _distinct(items)


def _distinct(items: Iterable[object]) -> list[str]:
    keys: dict[str, None] = {}
    for item in items:
        keys[_checked_key(item)] = None
        if len(keys) > MAX_KEYS:
            raise ValueError(f"There are over {MAX_KEYS:,} keys. Let each key stand for a batch.")
    return list(keys)
