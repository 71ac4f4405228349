"""Users, tokens and memberships, and who is asking."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from domain.access.actors import Actor, InstallationRole, Permission, ProjectRole
from domain.access.tokens import Token
from domain.access.users import User
from domain.kernel.aggregates import Change
from domain.kernel.model import Model
from domain.projects.project import MemberChanged, Project
from projections.tables import ID, Connection, Gone, Projection, Row
from projections.views import Listing, View


class UserView(View):
    name: str
    roles: tuple[InstallationRole, ...]
    disabled: bool


class TokenView(View):
    id: str
    user: str
    description: str | None
    issuers: tuple[str, ...]
    issued_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class MemberView(Model):
    user: str
    roles: tuple[ProjectRole, ...]


USERS = Listing("users", User, UserView, indexes=["(name)"])
TOKENS = Listing(
    "tokens",
    Token,
    TokenView,
    {"digest": "text", "expires_at": "timestamptz", "revoked_at": "timestamptz"},
    lambda token: token.model_dump(include={"digest", "expires_at", "revoked_at"}),
    indexes=["(name)"],
)
MEMBERS = Projection("members", {"name": ID, "project": ID, "roles": "json"}, ["name", "project"])


@MEMBERS.follows(MemberChanged)
def member(change: Change[Project]) -> Iterator[Row | Gone]:
    event = change.fact.event_as(MemberChanged)
    row = {"name": event.user, "project": event.project, "roles": event.roles}
    yield row if event.roles else Gone(row)


class Viewer(NamedTuple):
    actor: Actor
    memberships: dict[str, list[ProjectRole]]
    digest: str
    expires_at: datetime | None
    revoked_at: datetime | None
    project_exists: bool

    @property
    def readable_projects(self) -> list[str] | None:
        """None for all of them."""
        if self.actor.roles:
            return None
        return [p for p, roles in self.memberships.items() if Permission.READ.granted_by(roles)]


def viewer(connection: Connection, token_id: str, project: str | None = None) -> Viewer | None:
    query = """
        SELECT t.name, t.digest, t.expires_at, t.revoked_at, u.view -> 'roles' AS roles,
            (SELECT json_object_agg(project, roles) FROM members WHERE name = t.name) AS member_of,
            EXISTS (SELECT FROM projects WHERE id = 'project:' || %s::text) AS project_exists
        FROM tokens t JOIN users u ON u.id = 'user:' || t.name WHERE t.id = %s
    """
    if (row := connection.execute(query, [project, token_id], prepare=True).fetchone()) is None:
        return None
    actor = Actor(row.pop("name"), tuple(row.pop("roles")), token_id)
    return Viewer(actor, row.pop("member_of") or {}, **row)


def count_users(connection: Connection) -> int:
    [row] = connection.execute("SELECT count(*) FROM users")
    return int(row["count"])
