"""Parameters in a task's code.

What the definition declares is its author's own text, and is pasted in. A value from outside never
is: its placeholder becomes a reference to the environment, in the way that each language needs.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from domain.kernel.errors import Invalid, Problem, refuse_any
from domain.parameters import python, shell
from domain.parameters.dates import DateExpression, Moment, date_expression
from domain.parameters.placeholders import (
    LITERAL_OPENER,
    NAME,
    PLACEHOLDER,
    Edit,
    Placeholder,
    edited,
    filled,
    placeholders_in,
    unwrapped,
)
from domain.parameters.sql import Sql
from domain.parameters.strict_shell import SHELLS, program_in, shebang
from domain.sql.binding import named_parameters

MAX_PASTED_LENGTH = 4_000_000
READ_THE_ENVIRONMENT = (
    "comes from outside the definition, and cannot be written into code for this shebang's "
    "program. Read it from the environment."
)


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
        return filled(code, outside)


class OtherProgram(_Text):
    """What a shebang gives to a program whose quoting we do not know."""

    def refer_to(self, code: str, outside: Mapping[str, str]) -> str:
        refuse_any(
            Problem(f"The parameter {name!r} {READ_THE_ENVIRONMENT}", ("params", name))
            for name in sorted(outside.keys() & PLACEHOLDER.findall(code))
        )
        return unwrapped(code)


_LANGUAGES: dict[str, Language] = {"shell": shell, "python": python, "text": _Text()}


def language_of(name: str, code: str) -> Language:
    """SQL names its engine too, as in `sql/mysql`. A shell task's shebang may name another."""
    if name == "shell" and not SHELLS.fullmatch(program := program_in(shebang(code))):
        return python if program.startswith(("python", "pypy")) else OtherProgram()
    family, _, engine = name.partition("/")
    return Sql(engine) if family == "sql" else _LANGUAGES[name]


class Filling(NamedTuple):
    """One attempt's values, for the placeholders in its code and settings."""

    values: Mapping[str, str]
    outside: Collection[str]
    moment: Moment

    def code(self, code: str, language: str) -> str:
        return render(code, language, *self)

    def pasted(self, text: str) -> str:
        """For a text whose outside values and literals are left to the worker."""
        return _pasted(text, _Text(), *self)

    def text(self, text: str, escape: Callable[[str], str] = str) -> str:
        """For a path or a URL. `escape` sees each value from outside, and may raise Invalid."""
        used = self.values.keys() & self.outside & set(PLACEHOLDER.findall(text))
        values = {**self.values, **{name: escape(self.values[name]) for name in used}}
        return render(text, "text", values, used, self.moment)


def render(
    code: str, language: str, values: Mapping[str, str], outside: Collection[str], moment: Moment
) -> str:
    """The code to run, with all of `values` in its environment."""
    code = as_run(code, language)
    syntax = language_of(language, code)
    data = {name: values[name] for name in outside if name in values}
    # Pasted text can open a quote or name a parameter, so references are placed afterwards.
    pasted = _pasted(code, syntax, values, data, moment)
    return syntax.refer_to(pasted, data) if data or LITERAL_OPENER in pasted else pasted


def as_run(code: str, language: str) -> str:
    """Bash would take the byte order mark and line ends of a Windows editor for parts of words."""
    if language != "shell":
        return code
    is_crlf = code.partition("\n")[0].endswith("\r")
    return (code.replace("\r\n", "\n") if is_crlf else code).removeprefix("\ufeff")


def _pasted(
    code: str, syntax: Language, values: Mapping[str, str], outside: Collection[str], moment: Moment
) -> str:
    edits = []
    for found in syntax.placeholders(code) if "${" in code else ():
        if found.text in outside:
            continue
        if found.text in values:
            edits.append(Edit(found.start, found.end, values[found.text]))
        elif expression := date_in_code(found.text):
            edits.append(Edit(found.start, found.end, expression.evaluate(moment)))
    if sum(len(edit.text) for edit in edits) > MAX_PASTED_LENGTH:
        raise Invalid(
            f"Parameters add more than {MAX_PASTED_LENGTH:,} characters to the code. "
            "Read the long ones from the environment."
        )
    return edited(code, syntax.kept_apart(code, edits) if isinstance(syntax, Sql) else edits)


def variables(code: str, language: str) -> list[str]:
    """The names and date expressions in the code's placeholders, in order of first use."""
    syntax = language_of(language, code)
    texts = (found.text for found in syntax.placeholders(code))
    found = [text for text in texts if NAME.fullmatch(text) or date_in_code(text)]
    if isinstance(syntax, Sql):
        found += named_parameters(code, syntax.syntax)
    return list(dict.fromkeys(found))


def date_in_code(text: str) -> DateExpression | None:
    # Anything shorter, such as ${dd}, could be the script's own variable.
    return date_expression(text) if "yyyy" in text and "MM" in text else None
