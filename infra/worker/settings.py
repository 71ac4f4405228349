"""What a worker is told when it starts."""

import json
from dataclasses import dataclass
from typing import Literal

Isolation = Literal["namespaces", "unprivileged", "none"]


@dataclass(frozen=True)
class WorkerSettings:
    isolation: Isolation
    folder: str  # for this worker's scratch files; its siblings are other workers'
    hidden: list[str]
    read_only: list[str]
    uid: int  # whom to become, if unprivileged
    grace: float  # seconds from TERM to KILL
    log_limit: int  # bytes

    def to_argument(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_argument(cls, argument: str) -> "WorkerSettings":
        return cls(**json.loads(argument))
