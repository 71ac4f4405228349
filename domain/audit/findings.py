from collections.abc import Iterator
from contextlib import contextmanager


class Unverified(Exception):
    """Why something does not verify, and the first position that is in doubt, if one is known."""

    def __init__(self, message: str, position: int | None = None) -> None:
        super().__init__(message)
        self.position = position


@contextmanager
def blaming(what: str) -> Iterator[None]:
    try:
        yield
    except Unverified as fault:
        raise Unverified(f"{what}: {fault}", fault.position) from None
