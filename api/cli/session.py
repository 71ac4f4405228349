"""What a client verb is given: the server, the options that all verbs share, and their output."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import click

from api.cli import layouts, terminal
from api.cli.connection import Connection, Document, encoded_path
from api.cli.discovery import locate
from api.cli.tables import Column, cell, details, table

PAGE_SIZE = 1000
NO_CHANGE = "Nothing to change."

Message = str | Callable[[Document], str]
"""A template for an answer's fields, which must hold no input, or a function of the answer."""


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


@dataclass
class Session:
    """A path is a list of parts, such as `"tasks", name, "lock"`. It lies within the project unless
    it starts with a slash. Keywords are the query of a read, or the body of a command; those that
    are None are left out, and a last underscore is dropped, as in `from_`.
    """

    url: str | None = None
    token: str | None = None
    project: str = "default"
    json: bool = False
    reason: str | None = None
    dry_run: bool = False
    limit: int = 100
    all: bool = False

    @classmethod
    def of(cls, ctx: click.Context) -> "Session":
        return cls(**given(**{field.name: ctx.meta.get(field.name) for field in fields(cls)}))

    @cached_property
    def connection(self) -> Connection:
        return Connection(*locate(self.url, self.token))

    def close(self) -> None:
        """The next request looks for the server afresh."""
        if connection := vars(self).pop("connection", None):
            connection.close()

    def path(self, *parts: str) -> str:
        if parts and parts[0].startswith("/"):
            return parts[0] + encoded_path(parts[1:])
        return encoded_path(["projects", self.project, *parts])

    def get(self, *path: str, **query: Any) -> Document:
        return self.connection.ask("GET", self.path(*path), _named(query))

    def ask(self, *path: str, **body: Any) -> Document:
        """A question that has a body, such as a preview."""
        return self.connection.ask("POST", self.path(*path), {}, _named(body))

    def stream(self, *path: str, **query: Any) -> Iterator[bytes]:
        return self.connection.stream(self.path(*path), _named(query))

    def reports(self, path: str, body: Document | None = None, **query: Any) -> Iterator[Document]:
        """The JSON lines of a long job, as they come. With a body it is a POST."""
        rest = b""
        for chunk in self.connection.stream(self.path(path), _named(query), body):
            *lines, rest = (rest + chunk).split(b"\n")
            yield from map(json.loads, lines)

    def text(self, *path: str) -> str:
        return b"".join(self.stream(*path)).decode(errors="replace")

    def pages(self, *path: str, **query: Any) -> Iterator[Document]:
        query = {"limit": PAGE_SIZE} | query
        yield (page := self.get(*path, **query))
        while page["next"]:
            yield (page := self.get(*path, **query | {"cursor": page["next"]}))

    def items(self, *path: str, **query: Any) -> list[Document]:
        """From every page."""
        return [item for page in self.pages(*path, **query) for item in page["items"]]

    def page(self, *path: str, **query: Any) -> Document:
        """As many items as --limit or --all ask for, as one page."""
        items: list[Document] = []
        while True:
            size = PAGE_SIZE if self.all else min(PAGE_SIZE, self.limit - len(items))
            page = self.get(*path, limit=size, **query)
            items += page["items"]
            if not page["next"] or (not self.all and len(items) >= self.limit):
                return page | {"items": items}
            query["cursor"] = page["next"]

    def send(
        self,
        method: str,
        *path: str,
        body: Mapping[str, Any] | bytes,
        query: Mapping[str, Any] | None = None,
        if_match: str | None = None,
    ) -> Document:
        """A command in full. It carries --reason and --dry-run, and is safe to repeat."""
        query = {**(query or {}), "dry_run": self.dry_run or None}
        if isinstance(body, bytes):
            query["reason"] = self.reason
        else:
            body = {**body, **given(reason=self.reason)}
        return self.connection.command(method, self.path(*path), given(**query), body, if_match)

    def post(self, *path: str, **body: Any) -> Document:
        return self.send("POST", *path, body=_named(body))

    def put(self, *path: str, **body: Any) -> Document:
        return self.send("PUT", *path, body=_named(body))

    def patch(self, *path: str, **body: Any) -> Document:
        return self.send("PATCH", *path, body=_named(body))

    def delete(self, *path: str, **body: Any) -> Document:
        return self.send("DELETE", *path, body=_named(body))

    def show(self, document: Any, render: Callable[[Any], str] = details) -> None:
        """As JSON if that was asked for, else as `render` writes it for people."""
        if self.json:
            terminal.say_json(document)
        else:
            terminal.say(render(document))

    def table(self, page: Document, *columns: Column) -> None:
        self.show(page, lambda page: table(page["items"], *columns))
        for id, erasure in () if self.json else page.get("erasures", {}).items():
            terminal.tell(f"{id} is by {cell(erasure['by'])}: {cell(erasure['reason'])}")
        if page.get("next") and not self.json:
            terminal.tell("There are more. Use --limit N or --all.")

    def search(self, things: str, line: list[str] | None, **filters: Any) -> None:
        """Show a list that takes a search line, and say how the line was read."""
        page = self.page(things, q=" ".join(line or ()) or None, **filters)
        if (line or "view" in filters) and not self.json:
            terminal.tell(f"Read as: {page['read_as']['text']}.")
        self.table(page, *layouts.LISTS[things])

    def done(
        self, answer: Document, message: Message, plan: bool = False, idle: str = NO_CHANGE
    ) -> None:
        """Report a command, with `plan` also each thing that it changed, or else say `idle`."""
        self.show(answer, lambda a: self._outcome(a, message, plan) if a["changed"] else idle)
        self.notes(answer)

    def notes(self, answer: Document) -> None:
        for note in () if self.json else answer["notes"]:
            terminal.tell(f"Note: {note}")
        if self.dry_run and not self.json:
            terminal.tell("This was a dry run, so nothing changed.")

    def _outcome(self, answer: Document, message: Message, plan: bool) -> str:
        steps = table(answer.get("plan") or (), "kind", "name", "events", "fields")
        if self.dry_run:
            return steps
        if answer.get("release") not in (None, answer.get("id")) and not plan:
            message = "Requested in {release}."
        if callable(message):
            outcome = message(answer)
        else:
            outcome = message.format_map({name: cell(value) for name, value in answer.items()})
        return f"{steps}\n{outcome}" if plan else outcome


def _named(values: Mapping[str, Any]) -> dict[str, Any]:
    return given(**{name.removesuffix("_"): value for name, value in values.items()})
