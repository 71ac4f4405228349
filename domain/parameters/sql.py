"""SQL as a language of tasks. Outside values stay placeholders, which the worker binds."""

from collections.abc import Mapping, Sequence

from domain.parameters.placeholders import Placeholder, placeholders_in
from domain.sql.binding import arguments
from domain.sql.syntax import syntax_of


class Sql:
    def __init__(self, engine: str) -> None:
        self.syntax = syntax_of(engine)

    def placeholders(self, code: str) -> Sequence[Placeholder]:
        spans = self.syntax.spans(code) if "${" in code else ()
        return [
            found
            for kind, start, end in spans
            if kind != "comment"
            for found in placeholders_in(code, start, end)
        ]

    def assigned_names(self, code: str) -> set[str]:
        return set()

    def refer_to(self, code: str, outside: Mapping[str, str]) -> str:
        list(arguments(code, self.syntax, outside))
        return code
