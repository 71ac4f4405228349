"""Verbs that two subjects share: tasks and workflows, or resources and scripts."""

from collections.abc import Mapping
from typing import Annotated, Any

from api.cli import layouts, terminal
from api.cli.declaring import Subject
from api.cli.failures import Failure, Refused
from api.cli.following import started
from api.cli.options import (
    AsOf,
    At,
    Force,
    GroupBy,
    NewVersion,
    OldVersion,
    Order,
    Overdue,
    Params,
    View,
    Wait,
)
from api.cli.session import Session
from flowledger.values import Document

Base = Annotated[str | None, "What you started from: the `etag` that `show` gave."]
Overwrite = Annotated[bool, "Save over whatever is there."]


def saved(
    cli: Session, *path: str, body: Mapping[str, Any], base: str | None, overwrite: bool
) -> Document:
    try:
        return cli.send("PUT", *path, body=body, if_match="*" if overwrite else base)
    except Refused as refusal:
        if refusal.status != 428:
            raise
        raise Failure(f"{path[-1]} exists. Give --base with its etag, or --overwrite.") from None


def add_life_cycle(subject: Subject, things: str, label: str) -> None:
    """`things` is their part of a path, and `label` is the template of one's name."""

    @subject.command
    def freeze(cli: Session, name: str) -> None:
        """Keep its unstarted and future instances from running."""
        cli.done(cli.post(things, name, "freeze"), f"Froze {label}.")

    @subject.command
    def unfreeze(cli: Session, name: str, *, overdue: Overdue = False) -> None:
        """Let it run again."""
        cli.done(cli.post(things, name, "unfreeze", overdue=overdue), f"Unfroze {label}.")

    @subject.command
    def offline(cli: Session, name: str, *, force: Force = False) -> None:
        """Take it out of production. Its draft stays."""
        cli.done(cli.post(things, name, "offline", force=force), f"Took {label} offline.")

    @subject.command
    def delete(cli: Session, name: str, *, force: Force = False) -> None:
        """Delete it. Its history stays."""
        cli.done(cli.delete(things, name, force=force), f"Deleted {label}.")

    @subject.command
    def run(
        cli: Session, name: str, *, at: At = None, params: Params = None, wait: Wait = False
    ) -> None:
        """Run it as it is in production."""
        started(cli, cli.post(things, name, "run", at=at, params=params), wait)

    @subject.command
    def test(
        cli: Session, name: str, *, at: At = None, params: Params = None, wait: Wait = False
    ) -> None:
        """Try production code for a chosen time. It writes real data."""
        started(cli, cli.post(things, name, "test", at=at, params=params), wait)

    @subject.command
    def describe_version(cli: Session, name: str, version: str, description: str) -> None:
        """Change a version's description. The old one stays in the history."""
        answer = cli.patch(things, name, "versions", version, description=description)
        cli.done(answer, f"Described that version of {label}.")

    @subject.listing
    def history(cli: Session, name: str, *, order: Order = "newest") -> None:
        """Show who did what to it."""
        cli.table(cli.page(things, name, "history", order=order), *layouts.OPERATIONS)

    @subject.query
    def diff(cli: Session, name: str, *, from_: OldVersion = None, to: NewVersion = None) -> None:
        """Compare two of its versions."""
        cli.show(cli.get(things, name, "diff", from_=from_, to=to), layouts.difference)

    @subject.query
    def graph(
        cli: Session,
        name: str,
        *,
        up: Annotated[int, "Levels upstream."] = 1,
        down: Annotated[int, "Levels downstream."] = 1,
        view: View = None,
        group_by: GroupBy = None,
        as_of: AsOf = None,
    ) -> None:
        """Show what it depends on, and what depends on it."""
        found = cli.get(
            things, name, "graph", up=up, down=down, view=view, group_by=group_by, as_of=as_of
        )
        cli.show(found, layouts.graph)


def add_file_verbs(subject: Subject, things: str) -> None:
    @subject.listing
    def list_(cli: Session) -> None:
        """List them, each at its latest version."""
        cli.table(cli.page(things), "name", "type", "version", "size", "folder", "description")

    @subject.query
    def show(cli: Session, name: str) -> None:
        """Show all about it but its content."""
        cli.show(cli.get(things, name))

    @subject.query
    def content(cli: Session, name: str) -> None:
        """Print its content. NAME may pin a version, as in name@v2."""
        terminal.pour(cli.stream(things, name, "content"))

    @subject.listing
    def versions(cli: Session, name: str, *, order: Order = "newest") -> None:
        """List its versions."""
        cli.table(cli.page(things, name, "versions", order=order), *layouts.VERSIONS)

    @subject.command
    def delete(cli: Session, name: str) -> None:
        """Delete it."""
        cli.done(cli.delete(things, name), "Deleted {name}.")
