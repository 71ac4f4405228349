"""Placeholders in a type's settings, where a value from outside must stay a plain name or path."""

import re
from collections.abc import Iterable, Iterator

from domain.kernel.errors import Invalid, Problem
from domain.kernel.model import did_you_mean
from domain.parameters.code import code_problems
from domain.parameters.dates import date_expression
from domain.parameters.placeholders import NAME, PLACEHOLDER
from domain.task_types.base import Context


def in_a_name(value: str) -> str:
    if not re.fullmatch(r"[\w-]+", value):
        raise Invalid(
            f"{value[:80]!r} comes from outside the task, and in a name such a value may have "
            "only letters, digits, underscores and hyphens."
        )
    return value


def in_a_path(value: str) -> str:
    if ".." in value.split("/") or value in ("", "."):
        raise Invalid(
            f"{value[:80]!r} comes from outside the task, and would lead a path to another folder."
        )
    return value


def as_declared(text: str, context: Context) -> str:
    """For lineage: what changes with each run keeps its placeholder."""
    return PLACEHOLDER.sub(lambda found: context.params.get(found[1], found[0]), text)


def unfilled(
    texts: Iterable[str | None], context: Context, *where: str | int, secrets: bool = False
) -> Iterator[Problem]:
    """A setting has no variables of its own, so a placeholder that nothing fills is a mistake."""
    known = {*context.names, *(context.secrets if secrets else ())}
    for text in filter(None, texts):
        if dates := code_problems(text, "text", known):
            yield Problem(dates[0], where)
        elif name := next((n for n in PLACEHOLDER.findall(text) if _is_unknown(n, known)), None):
            hint = did_you_mean(name, known) or " Declare it in params or inputs."
            yield Problem(f"There is no parameter for ${{{name}}}.{hint}", where)


def _is_unknown(text: str, known: set[str]) -> bool:
    return bool(NAME.fullmatch(text)) and text not in known and not date_expression(text)
