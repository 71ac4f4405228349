from commands.work import Reader
from domain.access.actors import Actor
from domain.access.tokens import Token, require_usable
from domain.access.users import User, user_id


def confirm(reader: Reader, actor: Actor) -> Actor:
    """The actor as of this very moment: a token may be revoked while its command is queued."""
    if actor.token_id is None:
        return actor
    token = reader.load(Token, actor.token_id)
    require_usable(token.expires_at, token.revoked_at, reader.now)
    return Actor(token.user, reader.load(User, user_id(token.user)).roles, token.id)
