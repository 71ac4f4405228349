from typing import Annotated

from api.cli.declaring import Subject
from api.cli.session import Session

contact = Subject(
    "contact", "Keep users' e-mail addresses and phone numbers.", user="The account's name."
)


@contact.command
def set_(
    cli: Session,
    user: str,
    *,
    email: Annotated[str | None, "Such as ana@example.com."] = None,
    phone: Annotated[str | None, "Such as +12025550100."] = None,
) -> None:
    """Replace a user's contact; with no option, erase it. For installation admins."""
    answer = cli.put("/users", user, "contact", email=email, phone=phone)
    cli.done(answer, "Set the contact of {user}.")


@contact.listing
def list_(cli: Session) -> None:
    """List who has which kind of contact."""
    cli.table(cli.page("/contacts"), "user", "has")
