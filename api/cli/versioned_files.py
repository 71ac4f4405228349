"""The verbs that resources and scripts have in common."""

from api.cli import layouts, terminal
from api.cli.declaring import Subject
from api.cli.options import Order
from api.cli.session import Session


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
