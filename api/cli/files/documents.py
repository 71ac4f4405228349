"""Reading YAML and JSON with the line of every value, and writing YAML that reads back the same.

A scalar stays the text that was typed. The server's models decide what is a number or a boolean, so
`02:00`, `no` and `010` survive.
"""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import yaml

from api.cli.files.text import MAX_BYTES, bad_line, parse_json

MAX_DEPTH = 32
MAX_VALUES = 500_000

_TOO_DEEP = f"This is nested more than {MAX_DEPTH} deep."
_NULLS = ("", "~", "null", "Null", "NULL")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


class Map(dict[str, Any]):
    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


class List(list[Any]):
    def __init__(self) -> None:
        self.lines: dict[int, int] = {}


def line_at(document: Any, path: Iterable[str | int]) -> int | None:
    """The line of as much of the path as was written."""
    line = None
    for step in path:
        lines = getattr(document, "lines", {})
        if step in lines:
            line, document = lines[step], document[step]
    return line


def read_yaml(text: str, file: object, quoted: Callable[[str], str] = str) -> Any:
    try:
        return _Builder(yaml.parse(text, yaml.CBaseLoader), file, quoted).document()
    except yaml.MarkedYAMLError as error:
        assert error.problem_mark
        lines = text.split("\n")
        at = min(error.problem_mark.line, len(lines) - 1)
        _refuse_no_break_space(r" *(-|[\w-]+:)?", "\n".join(lines[: at + 1]), file)
        if "nesting depth" in str(error.problem):  # the scanner reads ahead, to a limit of its own
            raise bad_line(file, at + 1, _TOO_DEEP) from None
        message = f"This is not valid YAML: {error.problem}"
        if error.context_mark:
            message += f", {error.context} from line {error.context_mark.line + 1}"
        raise bad_line(file, at + 1, f"{message}.{_remedy(message, lines[at])}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise bad_line(file, line, f"This is not valid YAML: {error.reason}.") from None


def read_json(text: str, file: object) -> Any:
    """JSON's structure is YAML's too, but not its strings. So each is swapped for its number."""
    with suppress(RecursionError):  # the builder names the limit and the line
        parse_json(text, file, parse_int=str)
    strings: list[str] = []

    def numbered(found: re.Match[str]) -> str:
        strings.append(found[0])
        return f'"{len(strings) - 1}"'

    structure = _JSON_STRING.sub(numbered, text).replace("\t", " ")
    return read_yaml(structure, file, lambda number: json.loads(strings[int(number)]))


def read_yaml_file(text: str, file: object) -> Any:
    _refuse_no_break_space("", text, file)
    return read_yaml(text, file)


def top_keys(content: bytes) -> set[str] | None:
    """Of any YAML, whatever its tags and documents. None if it is not YAML."""
    keys, depth, is_key = set[str](), 0, True
    try:
        for event in yaml.parse(content, yaml.CBaseLoader):
            if depth == 1 and isinstance(event, yaml.NodeEvent):
                if is_key and isinstance(event, yaml.ScalarEvent):
                    keys.add(event.value.strip().lower())
                is_key = not is_key
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
    except yaml.YAMLError:
        return None
    return keys


def _refuse_no_break_space(after: str, text: str, file: object) -> None:
    """Text pasted from a web page has no-break spaces. YAML reads them as text, and fails later."""
    if found := re.search(f"^{after}\xa0", text, re.M):
        line = text.count("\n", 0, found.start()) + 1
        message = "This is not valid YAML. Replace the no-break spaces with plain ones."
        raise bad_line(file, line, message)


def _remedy(message: str, line: str) -> str:
    if line.lstrip(" ").startswith("\t"):
        return " Indent with spaces, not tabs."
    if "mapping values" in message:
        return " Check the indentation, and quote text that holds ': '."
    if re.search(r"[:\[,-] +[@*]", line):
        return " Quote text that starts with '@' or '*'."
    if "flow" in message and "${" in line:
        return " Between braces or brackets, quote text that holds ${...}."
    return ""


class _Builder:
    """Builds from the parser's events, so that a limit stops it at once. An alias counts as all
    that it stands for.
    """

    def __init__(self, events: Iterator[Any], file: object, quoted: Callable[[str], str]) -> None:
        self._events, self._file, self._quoted = events, file, quoted
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._values = self._characters = self._deepest = 0

    def document(self) -> Any:
        documents: list[Any] = []
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (value := self._node(event, 0)) is not None:
                if documents:
                    raise self._bad(event, "A second document starts here. A file holds one.")
                documents.append(value)
        return documents[0] if documents else None

    def _node(self, event: Any, depth: int, is_key: bool = False) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._bad(event, f"No anchor &{event.anchor} ends before this alias.")
            value, values, characters, height = self._anchors[str(event.anchor)]
            self._count(event, values, characters, depth + height)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._bad(event, "Tags are not supported. Quote text that starts with '!'.")
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = 0
        self._count(event, 1, len(getattr(event, "value", "")), depth)
        if isinstance(event, yaml.MappingStartEvent):
            value = self._map(depth + 1)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._list(depth + 1)
        elif event.style == '"':
            value = self._quoted(event.value)
        else:
            is_bare = not (event.style or event.tag or is_key)
            value = None if is_bare and event.value in _NULLS else event.value
        if event.anchor:
            sizes = (self._values - values, self._characters - characters, self._deepest - depth)
            self._anchors[event.anchor] = (value, *sizes)
        self._deepest = max(deepest, self._deepest)
        return value

    def _list(self, depth: int) -> List:
        items = List()
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.lines[len(items)] = event.start_mark.line + 1
            items.append(self._node(event, depth))
        return items

    def _map(self, depth: int) -> Map:
        found, seen = Map(), dict[str, int]()
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key, line = self._node(event, depth, is_key=True), event.start_mark.line + 1
            if not isinstance(key, str):
                raise self._bad(event, "A key is text. Quote a value that starts with '{' or '['.")
            if (spelling := unicodedata.normalize("NFC", key)) in seen:
                raise self._bad(event, f"The key {key!r} is already on line {seen[spelling]}.")
            seen[spelling] = line
            value = self._node(next(self._events), depth)
            if key == "<<" and not getattr(event, "style", None):
                self._merge(found, value, event)
            else:
                found[key], found.lines[key] = value, line
        return found

    def _merge(self, into: Map, defaults: Any, event: Any) -> None:
        for other in defaults if isinstance(defaults, List) else [defaults]:
            if not isinstance(other, Map):
                raise self._bad(event, "'<<' takes a map, or a list of maps.")
            for key in other:
                if key not in into:
                    into[key], into.lines[key] = other[key], other.lines[key]

    def _count(self, event: Any, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._bad(event, _TOO_DEEP)
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            limits = f"{MAX_VALUES:,} values and {MAX_BYTES // 2**20} MiB"
            raise self._bad(event, f"A file holds at most {limits}, with its aliases written out.")

    def _bad(self, event: Any, message: str) -> Exception:
        return bad_line(self._file, event.start_mark.line + 1, message)


class _Dumper(yaml.SafeDumper):
    """The C emitter would escape every character past the basic plane."""


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # YAML 1.1 takes these three for line ends, and only an escape keeps them as they are.
    is_fragile = any(character in text for character in "\x85\u2028\u2029")
    style = '"' if is_fragile else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)


def as_yaml(document: Any) -> str:
    return yaml.dump(document, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=math.inf)
