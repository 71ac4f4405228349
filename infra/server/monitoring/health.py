"""Whether this server should get requests. Any module that is imported at start can add a check:

@health_check("kafka", required=False)
async def broker_answers(services: Services) -> bool | None: ...
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from domain.kernel.model import Model
from infra.ledger.schema import MIGRATIONS
from infra.ledger.versions import views_version
from infra.server.services import Services

TIME_LIMIT = 2.0

Probe = Callable[[Services], Awaitable[bool | None]]
"""None means that it does not apply to this server."""


class _Check(NamedTuple):
    probe: Probe
    required: bool


class Readiness(Model):
    """Anyone may ask, so it holds no message and no name but those of the checks."""

    ready: bool
    checks: dict[str, bool]


_CHECKS: dict[str, _Check] = {}


def health_check(name: str, required: bool = True) -> Callable[[Probe], Probe]:
    """One that is not required is shown, but its failure leaves the server ready."""

    def register(probe: Probe) -> Probe:
        _CHECKS[name] = _Check(probe, required)
        return probe

    return register


async def readiness(services: Services) -> Readiness:
    outcomes = await asyncio.gather(
        *(asyncio.wait_for(check.probe(services), TIME_LIMIT) for check in _CHECKS.values()),
        return_exceptions=True,
    )
    named = zip(_CHECKS, outcomes, strict=True)
    checks = {name: outcome is True for name, outcome in named if outcome is not None}
    ready = all(passed for name, passed in checks.items() if _CHECKS[name].required)
    return Readiness(ready=ready, checks=checks)


@health_check("database")
async def database_is_ours(services: Services) -> bool:
    """It answers, takes writes, and no other version of the program has taken it over."""
    query = "SELECT schema_version, views_version FROM installation WHERE NOT pg_is_in_recovery()"
    row = await services.reads.run(lambda connection: connection.execute(query).fetchone())
    return row == {"schema_version": len(MIGRATIONS), "views_version": views_version()}


@health_check("ledger")
async def nothing_is_lost(services: Services) -> bool:
    return await services.reads.run(services.reads.watchdog.loss) is None


@health_check("clock")
async def clock_is_believed(services: Services) -> bool:
    return await services.reads.run(services.reads.watchdog.clock_fault) is None


@health_check("accepting")
async def is_not_stopping(services: Services) -> bool:
    return not services.signals.closing
