"""Faults of the database under which no command can be decided rightly."""

from datetime import datetime, timedelta
from typing import Annotated

from domain.kernel.erasable import Erasable
from domain.kernel.model import Model

CLOCK_TOLERANCE = timedelta(minutes=5)


class ClockFault(Model):
    database: datetime
    """What the database's clock says."""
    expected: datetime
    """What it should say, by the time that has passed on this server."""
    ledger: datetime
    """The time of the last event."""

    def __str__(self) -> str:
        if self.ledger - self.database > CLOCK_TOLERANCE:
            doubt = f"the last event was recorded at {_shown(self.ledger)}"
        else:
            doubt = f"this server expected {_shown(self.expected)}"
        return (
            f"The database's clock says {_shown(self.database)}, but {doubt}. Correct the clock "
            "that is wrong. If the database's is right, an admin can run "
            f"`flowledger outage confirm-clock {_shown(self.database)}`."
        )


def clock_fault(
    database: datetime, expected: datetime, ledger: datetime, has_grown: bool
) -> ClockFault | None:
    """A new event's time is trusted, so that one confirmation reaches every server."""
    is_vouched_for = has_grown and agree(database, ledger)
    if is_vouched_for or (agree(database, expected) and ledger - database <= CLOCK_TOLERANCE):
        return None
    return ClockFault(database=database, expected=expected, ledger=ledger)


def agree(one: datetime, other: datetime) -> bool:
    return abs(one - other) <= CLOCK_TOLERANCE


class EventSummary(Model):
    position: int
    id: str
    time: datetime
    type: str
    actor: str
    project: str | None = None
    subject: str
    name: Annotated[str, Erasable("description")]


class Loss(Model):
    number: int
    """1 for an installation's first."""
    reached: int
    """The last position that is known to have been committed."""
    head: int
    """The database's last position when the loss was looked at."""
    head_time: datetime | None = None
    events: tuple[EventSummary, ...]
    """Those of the lost events that the server remembers: the last that it wrote itself."""
    foreign: int | None = None
    """If no server committed the rows after `head`: the position of the last."""
    is_rewritten: bool = False
    """Those rows stand in place of committed events, so removing them is no way out."""

    def __str__(self) -> str:
        if self.foreign:
            return self._about_foreign_events()
        if self.head < self.reached:
            when = f", recorded at {_shown(self.head_time)}" if self.head_time else ""
            state = f"it now ends at {self.head}{when}"
        else:
            state = "it now holds other events up to there"
        return (
            f"The database has lost committed events: the ledger had reached position "
            f"{self.reached}, and {state}. Bring back the database that has them. To go on "
            f"without them, an admin can run `flowledger outage accept-loss {self.reached}`."
        )

    def _about_foreign_events(self) -> str:
        removal = (
            "To have them removed and go on, an admin can run "
            f"`flowledger outage accept-loss {self.reached}`."
        )
        return (
            f"The events from position {self.head + 1} to {self.foreign} were not committed, as "
            "they stand, by a server with this one's keys, and are never signed. Find out who can "
            f"write to the database. {'Put back a copy of it.' if self.is_rewritten else removal}"
        )


class Outage(Model):
    loss: Loss | None = None
    clock: ClockFault | None = None

    def __bool__(self) -> bool:
        return bool(self.loss or self.clock)

    def __str__(self) -> str:
        return " ".join(str(fault) for fault in (self.loss, self.clock) if fault)


def _shown(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"
