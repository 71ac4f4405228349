"""SQL as a language of tasks. Outside values stay placeholders, which the worker binds."""

from collections.abc import Iterator, Mapping, Sequence

from domain.parameters.placeholders import Edit, Placeholder, placeholders_in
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

    def kept_apart(self, code: str, edits: list[Edit]) -> Iterator[Edit]:
        """Pasted as it is, -5 would make a comment of `10-${n}`."""
        bare = self.syntax.bare(code) if edits else code
        for edit in edits:
            is_joined = edit.text.startswith("-") and bare.endswith("-", 0, edit.start)
            yield edit._replace(text=f" {edit.text}") if is_joined else edit

    def refer_to(self, code: str, outside: Mapping[str, str]) -> str:
        list(arguments(code, self.syntax, outside))
        return code
