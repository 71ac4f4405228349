"""Why a verb ends early. `main` prints the message, with no traceback, and exits with the code."""

from typing import Any


class Failure(Exception):
    exit_code = 1


class Unreachable(Failure):
    exit_code = 3


class Refused(Failure):
    """The server's answer was an error."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.problem = problem
        self.status: int = problem["status"]
