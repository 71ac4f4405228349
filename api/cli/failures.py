"""Why a verb ends early. `main` prints the message, with no traceback, and exits with the code."""

from typing import Any


class Failure(Exception):
    exit_code = 1


class Unreachable(Failure):
    exit_code = 3


class Mistakes(Failure):
    """With --json, its `problem` is printed too."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.problem = problem


class Refused(Mistakes):
    """The server's answer was an error."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem)
        self.status: int = problem["status"]
