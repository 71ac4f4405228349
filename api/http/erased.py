"""What answers say of erasures: who erased what they show, and how one has ended."""

import orjson

from api.http.calls import Call, Query, poll
from api.http.finding import current
from domain.audit.commitments import MARKER
from projections.erasures import ERASURES, who_and_why
from projections.tables import Row

SECONDS_HELD = 60
MOST_EXPLAINED = 1000


async def explained(call: Call, answer: bytes) -> bytes:
    """With `erasures`, which says who and why for each marker in it, if it has any."""
    if b"[erased by " not in answer or not answer.startswith(b"{"):
        return answer
    ids = list(dict.fromkeys(MARKER.findall(answer.decode())))[:MOST_EXPLAINED]
    found = await call.query(
        lambda query: who_and_why(query.connection, ids, query.viewer.readable_projects)
    )
    return b'%b,"erasures":%b}' % (answer[:-1], orjson.dumps(found)) if found else answer


async def once_ended(call: Call, id: str, seconds: float) -> Row:
    def look(query: Query, is_last: bool) -> Row | None:
        view = current(query, ERASURES, id)
        return view if is_last or view["state"] != "erasing" else None

    return await poll(call, id, seconds, look)
