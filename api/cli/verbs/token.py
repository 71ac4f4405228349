from typing import Annotated

from api.cli.declaring import Subject
from api.cli.failures import Failure
from api.cli.options import Description
from api.cli.session import Session

token = Subject(
    "token",
    "Issue and revoke tokens.",
    user="Whose. Default: your own.",
    id="From `token list`, or the token itself.",
)


@token.command
def create(
    cli: Session,
    user: str | None = None,
    *,
    description: Description = None,
    expires_in: Annotated[str | None, "Such as 12h or 90d."] = None,
    expires_at: Annotated[str | None, "A time with its offset."] = None,
) -> None:
    """Issue a token, and print it this once."""
    body = {"description": description, "expires_in": expires_in, "expires_at": expires_at}
    answer = cli.post(*_tokens_of(cli, user), **body)
    if not (answer["token"] or cli.dry_run):
        raise Failure(f"The answer that held {answer['id']} was lost. Revoke it, and ask again.")
    cli.done(answer, "{token}")


@token.listing
def list_(cli: Session, user: str | None = None) -> None:
    """List tokens."""
    page = cli.page(*_tokens_of(cli, user))
    cli.table(page, "id", "issuers", "issued_at", "expires_at", "revoked_at", "description")


@token.command
def revoke(
    cli: Session, id: str, *, user: Annotated[str | None, "Whose token it is."] = None
) -> None:
    """Revoke a token, at once and on every server."""
    # A whole token starts with its id, and the rest must not end up in a URL.
    cli.done(cli.delete(*_tokens_of(cli, user), id.partition(".")[0]), "Revoked {id}.")


def _tokens_of(cli: Session, user: str | None) -> tuple[str, ...]:
    return "/users", user or cli.get("/me")["name"], "tokens"
