"""What an empty installation starts with."""

from commands.access import users
from commands.projects import settings
from commands.work import Work
from domain.access.tokens import Token
from domain.access.users import ADMINS
from domain.projects.project import DEFAULT_PROJECT, Project, project_id


def found(work: Work, saved_token_id: str | None, digest: str) -> Token | None:
    """Make what is missing. An admin token is issued unless the saved one is this ledger's."""
    admin = work.find(ADMINS) or users.create(work, "admin", ("admin",)).name
    if work.get(Project, project_id(DEFAULT_PROJECT)) is None:
        settings.create(work, DEFAULT_PROJECT)
    if saved_token_id and work.get(Token, saved_token_id):
        return None
    return users.issue_token(work, admin, digest, "Written to the server's data folder")
