from api.cli.declaring import Subject
from api.cli.options import Development
from api.cli.session import Session
from api.cli.terminal import hidden_value

secret = Subject(
    "secret",
    "Keep values that tasks can use and nobody can read back.",
    name="Also the variable in which a task finds it.",
)


@secret.command
def set_(cli: Session, name: str, *, development: Development = False) -> None:
    """Set a secret, from standard input or a prompt."""
    answer = cli.put("secrets", name, value=hidden_value("Value"), development=development)
    cli.done(answer, "Set the secret {name}.")


@secret.listing
def list_(cli: Session) -> None:
    """List the secrets' names."""
    cli.table(cli.page("secrets"), "name", "development", "changed_by", "changed_at")


@secret.query
def show(cli: Session, name: str) -> None:
    """Show all about a secret but its value."""
    cli.show(cli.get("secrets", name))


@secret.command
def delete(cli: Session, name: str) -> None:
    """Delete a secret."""
    cli.done(cli.delete("secrets", name), "Deleted the secret {name}.")
