"""Turning a bearer token into an actor, before anything else of the request is read."""

from hmac import compare_digest

from cachetools import LRUCache

from api.http.allowance import Allowance
from domain.access.actors import NOBODY, Actor
from domain.access.tokens import digest_of, require_usable
from domain.kernel.errors import NotAuthenticated
from domain.kernel.names import is_id
from infra.ledger.reading import Reads
from projections.access import viewer


class Gate:
    """It remembers only that a token is genuine. Whether it still holds, and what it may do, is
    checked again by each command and query, so a revocation counts at once on every server.
    """

    def __init__(self) -> None:
        self._genuine: LRUCache[str, Actor] = LRUCache(10_000)
        self._allowances: dict[str, Allowance] = {}

    def allowance(self, actor: Actor, rate: int) -> Allowance:
        """Workers and health checks share one, so it has no rate that a stranger could use up."""
        if actor.name not in self._allowances:
            self._allowances[actor.name] = Allowance(None if actor is NOBODY else rate)
        return self._allowances[actor.name]

    async def identify(self, reads: Reads, authorization: str | None) -> Actor:
        scheme, _, token = (authorization or "").strip().partition(" ")
        if scheme.lower() != "bearer":
            raise NotAuthenticated(
                "Send a token as `Authorization: Bearer <token>`. The first one is in admin.token, "
                "in the server's data folder."
            )
        if (key := digest_of(token)) in self._genuine:
            return self._genuine[key]
        id, _, secret = token.strip().partition(".")
        share = reads.share_of(NOBODY.name)
        found = await share.run(lambda connection: viewer(connection, id)) if is_id(id) else None
        if found is None or not compare_digest(found.digest, digest_of(secret)):
            raise NotAuthenticated("This token is not known here.")
        require_usable(found.expires_at, found.revoked_at, reads.now())
        actor = self._genuine[key] = Actor(found.actor.name, token_id=id)
        return actor
