from datetime import datetime

from commands.work import Work, policy
from domain.access import tokens, users
from domain.access.actors import InstallationRole, require_installation_role
from domain.access.tokens import TOKENS_OF, Token, TokenIssued
from domain.access.users import ADMINS, User, UserCreated, UserDisabled, UserRolesChanged, user_id
from domain.kernel.aggregates import Change
from domain.kernel.errors import Conflict, Invalid, NotFound, Problem
from domain.kernel.names import normalized
from domain.reader import Reader


def user_named(reader: Reader, name: str) -> User:
    if user := reader.get(User, user_id(normalized(name))):
        return user
    raise NotFound(f"There is no user {name!r}.")


def create(work: Work, name: str, roles: tuple[InstallationRole, ...] = ()) -> User:
    require_installation_role(work.actor, "admin")
    if work.get(User, user_id(name)):
        raise Conflict(f"The user {name} exists already.")
    return work.create(User, user_id(name), UserCreated(user=name, roles=roles))


def set_roles(work: Work, name: str, roles: tuple[InstallationRole, ...]) -> User:
    user = _administered(work, name)
    return work.record(user, users.set_roles(user, roles))


def disable(work: Work, name: str) -> User:
    user = _administered(work, name)
    return work.record(user, users.disable(user))


def enable(work: Work, name: str) -> User:
    user = _administered(work, name)
    return work.record(user, users.enable(user))


def issue_token(
    work: Work,
    name: str,
    digest: str,
    description: str | None = None,
    expires_at: datetime | None = None,
) -> Token:
    user = _self_or_administered(work, name)
    if user.disabled:
        raise Conflict(f"{user.name} is disabled. Enable them first.")
    if expires_at and expires_at <= work.now:
        raise Invalid(Problem("That time has passed.", ("expires_at",)))
    issuers: tuple[str, ...] = ()
    if work.actor.token_id:
        used = work.load(Token, work.actor.token_id)
        issuers = tuple(dict.fromkeys([work.actor.name, *used.issuers]))
        if used.expires_at and "admin" not in work.actor.roles:
            # Without this cap, a token could outlive its expiry by issuing another.
            expires_at = min(expires_at or used.expires_at, used.expires_at)
    event = TokenIssued(
        user=user.name,
        digest=digest,
        issuers=issuers,
        description=description,
        expires_at=expires_at,
    )
    return work.create(Token, work.new_id(Token), event)


def revoke_token(work: Work, name: str, id: str) -> Token:
    user = _self_or_administered(work, name)
    token = work.get(Token, id)
    if token is None or token.user != user.name:
        raise NotFound(f"{user.name} has no token {id}.")
    return work.record(token, tokens.revoke(token))


@policy(UserDisabled)
def revoke_their_tokens(work: Work, change: Change[User]) -> None:
    for token in work.load_all(Token, work.scan(TOKENS_OF, change.after.name)):
        work.record(token, tokens.revoke(token))


@policy(UserDisabled, UserRolesChanged)
def keep_an_admin(work: Work, change: Change[User]) -> None:
    if work.find(ADMINS) is None:
        raise Conflict(f"{change.after.name} is the last admin. Make another one first.")


def _administered(reader: Reader, name: str) -> User:
    require_installation_role(reader.actor, "admin")
    return user_named(reader, name)


def _self_or_administered(reader: Reader, name: str) -> User:
    is_self = normalized(name) == reader.actor.name
    return user_named(reader, name) if is_self else _administered(reader, name)
