"""Parameters in a task's code.

What the definition declares is its author's own text, and is pasted in. A value from outside never
is: its placeholder becomes a reference to the environment, in the way that each language needs.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from domain.kernel.errors import Invalid
from domain.parameters import python, shell
from domain.parameters.dates import DateExpression, Moment, date_expression, date_problem
from domain.parameters.misspellings import looks_like_date
from domain.parameters.placeholders import (
    NAME,
    PLACEHOLDER,
    Edit,
    Placeholder,
    edited,
    placeholders_in,
)
from domain.parameters.sql import Sql
from domain.sql.binding import named_parameters

MAX_PROBLEMS = 20
MAX_PASTED_LENGTH = 4_000_000


class Language(Protocol):
    def placeholders(self, code: str) -> Sequence[Placeholder]:
        """In order, without those in comments."""

    def assigned_names(self, code: str) -> Collection[str]:
        """Variables of the code's own, for which `${name}` is the language's syntax."""

    def refer_to(self, code: str, outside: Mapping[str, str]) -> str:
        """The code, reading these parameters from its environment. Raises Invalid if unsafe."""


class _Text:
    """Never run as code, such as a request's body, so any value is safe in it."""

    def placeholders(self, code: str) -> Sequence[Placeholder]:
        return placeholders_in(code, 0, len(code))

    def assigned_names(self, code: str) -> Collection[str]:
        return ()

    def refer_to(self, code: str, outside: Mapping[str, str]) -> str:
        return PLACEHOLDER.sub(lambda found: outside.get(found[1], found[0]), code)


_LANGUAGES: dict[str, Language] = {"shell": shell, "python": python, "text": _Text()}


def _language(name: str) -> Language:
    """SQL names its engine too, as in `sql/mysql`."""
    family, _, engine = name.partition("/")
    return Sql(engine) if family == "sql" else _LANGUAGES[name]


class Filling(NamedTuple):
    """One attempt's values, for the placeholders in its code and settings."""

    values: Mapping[str, str]
    outside: Collection[str]
    moment: Moment

    def code(self, code: str, language: str) -> str:
        return render(code, language, *self)

    def text(self, text: str, escape: Callable[[str], str] = str) -> str:
        """For a path or a URL. `escape` sees each value from outside, and may raise Invalid."""
        used = self.values.keys() & self.outside & set(PLACEHOLDER.findall(text))
        values = {**self.values, **{name: escape(self.values[name]) for name in used}}
        return render(text, "text", values, used, self.moment)


def render(
    code: str, language: str, values: Mapping[str, str], outside: Collection[str], moment: Moment
) -> str:
    """The code to run, with all of `values` in its environment."""
    syntax = _language(language)
    data = {name: values[name] for name in outside if name in values}
    edits = []
    for found in syntax.placeholders(code) if "${" in code else ():
        if found.text in data:
            continue
        if found.text in values:
            edits.append(Edit(found.start, found.end, values[found.text]))
        elif expression := _date_in_code(found.text):
            edits.append(Edit(found.start, found.end, expression.evaluate(moment)))
    if sum(len(edit.text) for edit in edits) > MAX_PASTED_LENGTH:
        raise Invalid(
            f"Parameters add more than {MAX_PASTED_LENGTH:,} characters to the code. "
            "Read the long ones from the environment."
        )
    # Pasted text can open a quote or name a parameter, so references are placed afterwards.
    pasted = edited(code, edits)
    return syntax.refer_to(pasted, data) if data else pasted


def variables(code: str, language: str) -> list[str]:
    """The names and date expressions in the code's placeholders, in order of first use."""
    found = [text for text in _texts(code, language) if NAME.fullmatch(text) or _date_in_code(text)]
    if isinstance(sql := _language(language), Sql):
        found += named_parameters(code, sql.syntax)
    return list(dict.fromkeys(found))


def code_problems(code: str, language: str, known: Collection[str]) -> list[str]:
    """A problem for each placeholder that looks like a date, and that nothing would fill."""
    filled = {*known, *_language(language).assigned_names(code)}
    problems = []
    for text in _texts(code, language):
        name = NAME.search(text)
        if (name and name[0] in filled) or not looks_like_date(text) or _date_in_code(text):
            continue
        problems.append(
            date_problem(text)
            or f"${{{text}}} is not replaced, because a date in code needs both yyyy and MM. "
            f"Declare a parameter, such as part: ${{{text}}}, and write ${{part}}."
        )
        if len(problems) == MAX_PROBLEMS:
            break
    return problems


def outside_problems(code: str, language: str, outside: Collection[str]) -> list[str]:
    """For names that only a value from outside can fill: where any value would be refused."""
    if language != "shell" or not any(name in code for name in outside):
        return []
    names = sorted(shell.run_as_code(code) & {*outside})
    return [f"The value of {name} {shell.RUN_AS_CODE}" for name in names[:MAX_PROBLEMS]]


def _texts(code: str, language: str) -> list[str]:
    return list(dict.fromkeys(found.text for found in _language(language).placeholders(code)))


def _date_in_code(text: str) -> DateExpression | None:
    # Anything shorter, such as ${dd}, could be the script's own variable.
    return date_expression(text) if "yyyy" in text and "MM" in text else None
