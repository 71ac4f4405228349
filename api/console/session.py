"""Who a browser is signed in as."""

from typing import NamedTuple

from api.console.protection import require_known_host
from api.http.calls import Call
from domain.access.actors import Actor
from domain.access.tokens import require_usable
from domain.kernel.errors import NotAuthenticated
from infra.server import sessions
from projections.access import Viewer, viewer
from projections.events import last_position
from projections.tables import Connection


class Session(NamedTuple):
    cookie: str
    viewer: Viewer
    position: int
    """The ledger's head before the page was read. Live updates go on from here."""

    @property
    def actor(self) -> Actor:
        """Without roles, as the gate gives it: each command and query looks them up itself."""
        return self.viewer.actor._replace(roles=())


def cookie_name(call: Call) -> str:
    """Browsers share cookies among a host's ports, where other installations may be."""
    return f"flowledger-{call.services.reads.ledger.installation_id}"


async def session_of(call: Call) -> Session:
    require_known_host(call.request, call.services.settings)
    reads, cookie = call.services.reads, call.request.cookies.get(cookie_name(call), "")

    def find(connection: Connection) -> tuple[Viewer | None, int]:
        token_id = sessions.token_behind(connection, cookie, reads.now())
        return viewer(connection, token_id) if token_id else None, last_position(connection)

    found, position = await call.reads.run(find)
    if found is None:
        raise NotAuthenticated("You are signed out. Sign in again in another tab, then try again.")
    require_usable(found.expires_at, found.revoked_at, reads.now())
    return Session(cookie, found, position)
