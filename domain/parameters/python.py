"""Outside values in Python code.

A value is read from the environment when the code runs. Bare, its placeholder becomes a number or a
string. In a string literal it becomes a marker, which is swapped for the value once Python has
built the string, so no quote, escape or brace in the value is ever parsed.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256

from domain.kernel.errors import Invalid, Problem
from domain.parameters.placeholders import (
    PLACEHOLDER,
    Edit,
    Placeholder,
    edited,
    placeholders_in,
    unwrapped,
)

# The standard tokenizer will not do: a bare placeholder is not Python, and how it splits f-strings
# depends on the server's version rather than the task's.
_TOKEN = re.compile(
    "|".join(
        [
            r"(?P<skipped>#.*|\\\r?\n)",
            r"(?P<string>(?P<prefix>(?i:[rbuft]{0,2}))(?P<quote>'''|\"\"\"|'|\")"
            r"(?:\\[\s\S]|(?!(?P=quote))[^\\])*+(?P=quote)?)",
            f"(?P<bare>{PLACEHOLDER.pattern})",
            r"\w+|\S|\n",
        ]
    )
)
_BRACES = re.compile(rf"{PLACEHOLDER.pattern}|[{{}}]")
_WHOLE_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})")
_FRACTION = re.compile(r"-?[0-9]+\.[0-9]+(?:[eE][+-]?[0-9]+)?")
_CONSTANTS = {"True": True, "False": False, "None": None}
_FILLS_TEMPLATES = re.compile(r"(?:substitute|format|format_map|render)\(")
_GIVEN_NAME = re.compile(r"""[(,]\s*+(\w++)\s*+=|["'](\w++)["']\s*+:""")
_ESCAPED_FIELD = re.compile(r"\{\{\w++\}\}")
_JOINS_ON = re.compile(r"[\w'\"$]")


@dataclass(slots=True)
class _Run:
    """String literals that Python joins into one, or else a bare placeholder."""

    tokens: list[re.Match[str]]

    def placeholders(self) -> list[Placeholder]:
        return [p for token in self.tokens for p in placeholders_in(token.string, *token.span())]


def placeholders(code: str) -> Sequence[Placeholder]:
    return [found for run in _runs(code) for found in run.placeholders()]


def assigned_names(code: str) -> set[str]:
    """The names that it gives to an f-string, or to a template of its own."""
    if _FILLS_TEMPLATES.search(code):
        return {name for names in _GIVEN_NAME.findall(code) for name in names} | _in_f_strings(code)
    return _in_f_strings(code)


def _in_f_strings(code: str) -> set[str]:
    tokens = list(_TOKEN.finditer(code))
    fields = {
        name
        for token in tokens
        if "f" in (token["prefix"] or "").lower()
        for name in re.findall(r"\$\{(\w+)", token[0])
    }
    return fields & {token[0] for token in tokens}


def without_escaped_fields(code: str) -> str:
    """Blanks out what f-strings and `format` read as braces of their own, as in `f"{{day}}"`."""

    def blanked(token: re.Match[str]) -> str:
        is_format = "f" in (token["prefix"] or "").lower() or code.startswith(
            ".format(", token.end()
        )
        return _ESCAPED_FIELD.sub("x", token[0]) if is_format else token[0]

    return _TOKEN.sub(blanked, code) if "{{" in code else code


def refer_to(code: str, outside: Mapping[str, str]) -> str:
    # Derived from the code, so that data which an f-string takes in will not hold it.
    marker = f"Z{sha256(code.encode(errors='replace')).hexdigest()[:12]}Z"
    edits: list[Edit] = []
    for run in _runs(code):
        used = [found for found in run.placeholders() if found.text in outside]
        if used and run.tokens[0]["bare"]:
            edits.append(_bare(code, used[0], outside[used[0].text]))
        elif used:
            edits += _in_strings(run, used, outside, marker)
    return unwrapped(edited(code, edits))


def _runs(code: str) -> list[_Run]:
    runs: list[_Run] = []
    brackets, joinable = 0, False
    for token in _TOKEN.finditer(code):
        if token["skipped"] or (token[0] == "\n" and brackets):
            continue
        if token["string"] and joinable:
            runs[-1].tokens.append(token)
        elif token["string"] or token["bare"]:
            runs.append(_Run([token]))
        elif token[0] in "([{)]}":
            brackets += 1 if token[0] in "([{" else -1
        joinable = bool(token["string"])
    return runs


def _bare(code: str, found: Placeholder, value: str) -> Edit:
    neighbours = code[max(found.start - 1, 0) : found.start] + code[found.end : found.end + 1]
    if _JOINS_ON.search(neighbours):
        raise _refusal(found, "is joined to a name, a number or a quote")
    text = f"__import__('os').environ['{found.text}']"
    if value in _CONSTANTS:
        text = value
    elif (kind := type(bare_value(value))) is not str:
        text = f"{kind.__name__}({text})"
    return Edit(found.start, found.end, text)


def bare_value(text: str) -> str | int | float | bool | None:
    """What a placeholder outside a string stands for."""
    if _WHOLE_NUMBER.fullmatch(text):
        return int(text)
    return float(text) if _FRACTION.fullmatch(text) else _CONSTANTS.get(text, text)


def _in_strings(
    run: _Run, used: list[Placeholder], outside: Mapping[str, str], marker: str
) -> Iterator[Edit]:
    first, last = run.tokens[0], run.tokens[-1]
    b = "b" if "b" in first["prefix"].lower() else ""
    swap = f"{b}'{marker}(.+?){marker}', lambda name: __import__('os').environ{b}[name[1]]"
    yield Edit(first.start(), first.start(), f"(__import__('re').sub({swap}, ")
    in_fields = {start for token in run.tokens for start in _starts_in_fields(token)}
    for found in used:
        if found.start not in in_fields:
            yield Edit(found.start, found.end, f"{marker}{found.text}{marker}")
        elif _WHOLE_NUMBER.fullmatch(outside[found.text]):
            yield Edit(found.start, found.end, outside[found.text])
        else:
            raise _refusal(found, "is inside the braces of an f-string, and is not a whole number")
    yield Edit(last.end(), last.end(), "))")


def _starts_in_fields(literal: re.Match[str]) -> Iterator[int]:
    """Where placeholders start that are in an f-string's expressions, rather than its text."""
    if not {"f", "t"} & set(literal["prefix"].lower()):
        return
    depth, escaped = 0, -1
    for mark in _BRACES.finditer(literal.string, *literal.span()):
        if mark[1]:
            if depth:
                yield mark.start()
        elif mark[0] == "}":
            depth = max(depth - 1, 0)
        elif not depth and mark.start() != escaped and literal.string.startswith("{", mark.end()):
            escaped = mark.end()
        elif mark.start() != escaped:
            depth += 1


def _refusal(found: Placeholder, cause: str) -> Invalid:
    name = found.text
    remedy = f'Assign it first, as in value = "${{{name}}}", and use that variable.'
    return Invalid(Problem(f"The parameter {name!r} {cause}. {remedy}", ("params", name)))
