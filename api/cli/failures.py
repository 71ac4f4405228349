"""Why a verb ends early. `main` prints the message, with no traceback, and exits with its code."""

from flowledger.errors import Failure, Mistakes, Refused, Unreachable

__all__ = ["Failure", "Mistakes", "Refused", "Unreachable", "exit_code"]


def exit_code(failure: Exception) -> int:
    return 3 if isinstance(failure, Unreachable) else 1
