"""What the SDK raises. Each message names its cause, and is fit to show to a person."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flowledger.answers import RunProgress


class Failure(Exception):
    """The base of them all."""


class Unreachable(Failure):
    """Flowledger did not answer. A command may have taken effect all the same."""


class Mistakes(Failure):
    """`problem` has them as RFC 9457 details, with each one's place in `errors`."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return str(self.problem["detail"])


class Refused(Mistakes):
    """The server's answer was an error."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem)
        self.status: int = problem["status"]


class RunFailed(Failure):
    """A run that was waited for has failed, or was killed."""

    def __init__(self, run: "RunProgress") -> None:
        super().__init__(run)
        self.run = run

    def __str__(self) -> str:
        counts = ", ".join(f"{number} {state}" for state, number in self.run["counts"].items())
        return f"The run {self.run['id']} did not succeed ({counts})."
