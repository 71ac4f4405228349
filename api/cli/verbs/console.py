from api.cli.declaring import query
from api.cli.session import Session


def sign_in_link(cli: Session) -> str:
    link = cli.ask("/console/links")
    return f"{link['origin'] or cli.connection.url.rstrip('/')}{link['path']}"


@query
def console(cli: Session) -> None:
    """Print a link that signs you in to the web console.

    It works once, within an hour. The browser stays signed in no longer than your token is valid.
    """
    cli.show({"url": sign_in_link(cli)}, lambda link: link["url"])
