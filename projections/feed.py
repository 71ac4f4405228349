"""Events in their exact bytes, a page at a time, for those who pass them on."""

import orjson

from domain.subscribers.selection import Published, Selection
from projections.events import lines_at
from projections.selections import positions
from projections.tables import Connection

PAGE_EVENTS = 1000
PAGE_BYTES = 256 * 1024


def published(
    connection: Connection,
    selection: Selection,
    after: int,
    until: int,
    most_bytes: int = PAGE_BYTES,
) -> list[Published]:
    """The first of them, up to `most_bytes`; but one at least, if there is any."""
    found, room = list[Published](), most_bytes
    wanted = positions(connection, selection, after=after, last=until, limit=PAGE_EVENTS)
    for position, line in lines_at(connection, wanted):
        if (room := room - len(line)) < 0 and found:
            break
        event = orjson.loads(line)
        told = event["subject"], event["type"], event.get("project"), event["actor"]
        found.append(Published(position, *told, line))
    return found
