from api.cli.declaring import Subject
from api.cli.options import Development, hidden_value
from api.cli.session import Session

source = Subject("source", "Keep the addresses of databases, with their passwords hidden.")


@source.command
def set_(cli: Session, name: str, *, development: Development = False) -> None:
    """Set a data source's URL, from standard input or a prompt."""
    answer = cli.put("sources", name, url=hidden_value("URL"), development=development)
    cli.done(answer, "{name} is {location}.")


@source.listing
def list_(cli: Session) -> None:
    """List the data sources."""
    cli.table(cli.page("sources"), "name", "engine", "location", "development", "changed_by")


@source.query
def show(cli: Session, name: str) -> None:
    """Show all about a data source but its credentials."""
    cli.show(cli.get("sources", name))


@source.command
def delete(cli: Session, name: str) -> None:
    """Delete a data source."""
    cli.done(cli.delete("sources", name), "Deleted the data source {name}.")
