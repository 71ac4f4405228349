"""Bodies and parameters that many routes take."""

from collections.abc import Sequence
from typing import Annotated, Literal, cast

from fastapi import Query
from pydantic import Field, StringConstraints

from domain.kernel.model import Written
from domain.kernel.names import Prose
from domain.parameters.values import Values
from domain.resources.includes import SentParcel
from domain.resources.parcels import Parcel


class Reason(Written):
    reason: Prose | None = Field(None, description="Kept in the history with this change.")


class Justified(Written):
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]


class Described(Reason):
    description: Prose


class Included(Reason):
    included: Annotated[tuple[SentParcel, ...], Field(max_length=10_000)] = Field(
        (), description="For each entry of an `include`, its files' paths and base64 bytes."
    )

    @property
    def parcels(self) -> Sequence[Parcel]:
        return cast(Sequence[Parcel], self.included)


class Submit(Reason):
    description: Prose | None = None
    regenerate: bool = Field(False, description="Remake the instances made a day ahead.")


class Unfreeze(Reason):
    overdue: bool = Field(False, description="Also thaw instances whose time has passed.")


class Forced(Reason):
    force: bool = Field(False, description="Go ahead though it leaves dependants orphaned.")


class RunRequest(Reason):
    at: str | None = Field(None, description="A date or time in the schedule's zone. Default: now.")
    params: Values = {}


AsOf = Annotated[str | None, Query(description="A time, or a ledger position.")]
Wait = Annotated[float, Query(ge=0, le=600, description="Seconds to hold the answer, at most.")]
Order = Literal["oldest", "newest"]


def by_position(order: Order) -> str:
    return "position" if order == "oldest" else "position DESC"
