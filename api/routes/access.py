import secrets
from typing import Annotated, Any

from fastapi import Response
from pydantic import AwareDatetime, Field

from api.http.calls import Call, Query
from api.http.inputs import Reason
from api.http.routing import Routes
from commands.access import users
from commands.work import Work
from domain.access.actors import InstallationRole, ProjectRole, require_installation_role
from domain.access.tokens import Token, digest_of
from domain.access.users import User, user_id
from domain.kernel.durations import Duration
from domain.kernel.errors import NotFound
from domain.kernel.model import Model
from domain.kernel.names import Prose, UserName, normalized
from domain.reader import Reader
from projections.access import TOKENS, USERS, TokenView, UserView
from projections.paging import Page, Paging, Where

routes = Routes("Users and tokens")


class Roles(Reason):
    roles: tuple[InstallationRole, ...] = Field(description="These span all projects.")


class NewUser(Reason):
    name: UserName
    roles: tuple[InstallationRole, ...] = ()


class NewToken(Reason):
    description: Prose | None = None
    expires_at: AwareDatetime | None = None
    expires_in: Duration | None = None


class IssuedToken(TokenView):
    token: Annotated[str | None, Field(description="Shown only this once.")] = None


class Me(Model):
    name: str
    roles: tuple[InstallationRole, ...]
    projects: dict[str, list[ProjectRole]]
    token: str


@routes.query("/me", Me)
def who_am_i(query: Query) -> Me:
    name, roles, token = query.viewer.actor
    return Me(name=name, roles=roles, projects=query.viewer.memberships, token=token)


@routes.command("POST", "/users", UserView)
def create_user(work: Work, body: NewUser) -> User:
    return users.create(work, body.name, body.roles)


@routes.query("/users", Page[UserView])
def list_users(query: Query, paging: Paging) -> Page[Any]:
    require_installation_role(query.viewer.actor, "admin", "auditor")
    return USERS.page(query.connection, Where(), paging)


@routes.query("/users/{name}", UserView)
def get_user(query: Query, name: str) -> Any:
    if row := USERS.find(query.connection, None, user_id(_self_or_overseen(query, name))):
        return row["view"]
    raise NotFound(f"There is no user {name!r}.")


def _has_roles(reader: Reader, _: str, name: str) -> bool:
    user = reader.get(User, user_id(name))
    return bool(user and user.roles)


@routes.command("PUT", "/users/{name}/roles", UserView, exists=_has_roles)
def set_roles(work: Work, name: str, body: Roles) -> User:
    return users.set_roles(work, name, body.roles)


@routes.command("POST", "/users/{name}/disable", UserView)
def disable_user(work: Work, name: str, body: Reason = Reason()) -> User:
    """Revokes their tokens and releases their locks."""
    return users.disable(work, name)


@routes.command("POST", "/users/{name}/enable", UserView)
def enable_user(work: Work, name: str, body: Reason = Reason()) -> User:
    return users.enable(work, name)


@routes.command("POST", "/users/{name}/tokens", TokenView, IssuedToken)
async def issue_token(call: Call, name: str, body: NewToken = NewToken()) -> Response:
    secret, issued = secrets.token_hex(32), list[Token]()

    def issue(work: Work) -> Token:
        expiry = work.now + body.expires_in if body.expires_in is not None else body.expires_at
        issued.append(users.issue_token(work, name, digest_of(secret), body.description, expiry))
        return issued[-1]

    done = await call.submit(issue)
    is_new = not (done.repeated or call.dry_run)
    return call.respond(done.value, token=f"{issued[-1].id}.{secret}" if is_new else None)


@routes.query("/users/{name}/tokens", Page[TokenView])
def list_tokens(query: Query, name: str, paging: Paging) -> Page[Any]:
    return TOKENS.page(query.connection, Where(name=_self_or_overseen(query, name)), paging)


@routes.command("DELETE", "/users/{name}/tokens/{id}", TokenView)
def revoke_token(work: Work, name: str, id: str, body: Reason = Reason()) -> Token:
    return users.revoke_token(work, name, id)


def _self_or_overseen(query: Query, name: str) -> str:
    if normalized(name) != query.viewer.actor.name:
        require_installation_role(query.viewer.actor, "admin", "auditor")
    return normalized(name)
