"""Wording one message for any number of alerts, in the room that a service gives it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple, get_args

from domain.alerts.alert import Alert, AlertKind

Severity = Literal["failure", "warning", "success", "info"]  # the gravest first

MOST_SPELLED_OUT = 20

_MILDER: dict[AlertKind, Severity] = {
    "retrying": "warning",
    "blocked": "warning",
    "late": "warning",
    "lagging": "warning",
    "wal_held": "warning",
    "orphaned": "warning",
    "quality": "warning",
    "baseline_at_risk": "warning",
    "succeeded": "success",
}
_SHORT_TITLE = 60


class Message(NamedTuple):
    title: str
    text: str
    severity: Severity = "info"


Fits = Callable[[Message], bool]


def message_for(alerts: Sequence[Alert], fits: Fits) -> Message:
    """The fullest that fits, or else the shortest. The gravest alerts come first."""
    ordered = sorted(alerts, key=lambda alert: get_args(Severity).index(_severity(alert)))
    for message in _wordings(ordered):
        if fits(message):
            break
    return message


def _wordings(alerts: list[Alert]) -> Iterator[Message]:
    """Each says less than the one before: texts go first, and then whole alerts."""
    first, severity = alerts[0], _severity(alerts[0])
    others = f" (and {len(alerts) - 1} more)" if alerts[1:] else ""
    title, named = _heading(first) + others, alerts[:MOST_SPELLED_OUT]

    def message(parts: list[str]) -> Message:
        if more := len(alerts) - len(parts):
            parts = [*parts, f"And {more} more. See them all with: flowledger alert list"]
        return Message(title, "\n\n".join(parts), severity)

    full = [f"{_heading(alert)}\n{alert.text}\n({alert.id})" for alert in named]
    brief = [f"{_heading(alert)} ({alert.id})" for alert in named]
    for count in range(len(named), -1, -1):
        yield message(full[:count] + brief[count:])
    for count in range(len(named) - 1, 0, -1):
        yield message(brief[:count])
    yield Message(title, f"({first.id})", severity)
    if len(_heading(first)) > _SHORT_TITLE:
        yield Message(f"{_heading(first)[:_SHORT_TITLE]}...{others}", f"({first.id})", severity)


def _heading(alert: Alert) -> str:
    return f"[{alert.project}] {alert.title}"


def _severity(alert: Alert) -> Severity:
    return _MILDER.get(alert.kind, "failure")
