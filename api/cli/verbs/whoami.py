from api.cli.declaring import query
from api.cli.session import Session


@query
def whoami(cli: Session) -> None:
    """Show the server in use, and who you are to it."""
    cli.show({"server": cli.connection.url} | cli.get("/me"))
