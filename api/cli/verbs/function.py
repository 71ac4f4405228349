from typing import Annotated

from api.cli.declaring import Subject
from api.cli.options import Description
from api.cli.session import Session

function = Subject(
    "function",
    "Keep the project's own SQL functions, made from resources.",
    name="What SQL calls it.",
    resource="The resource that holds its code.",
)


@function.command
def save(
    cli: Session,
    name: str,
    resource: str,
    *,
    symbol: Annotated[str | None, "The Python function, or the Java class."] = None,
    description: Description = None,
) -> None:
    """Make a function from a .py, .sql or .jar resource."""
    answer = cli.put("functions", name, resource=resource, symbol=symbol, description=description)
    cli.done(answer, "Saved {name} as {version}. A task calls it with `functions: [{name}]`.")


@function.listing
def list_(cli: Session) -> None:
    """List them. An engine's own: `flowledger source functions`."""
    cli.table(cli.page("functions"), "name", "version", "resource", "engines", "description")


@function.query
def show(cli: Session, name: str) -> None:
    """Show one."""
    cli.show(cli.get("functions", name))


@function.command
def delete(cli: Session, name: str) -> None:
    """Delete one. Tasks in production keep the version that they pinned."""
    cli.done(cli.delete("functions", name), "Deleted the function {name}.")
