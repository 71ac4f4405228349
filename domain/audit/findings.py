class Unverified(Exception):
    """Why something does not verify, and the first position that is in doubt, if one is known."""

    def __init__(self, message: str, position: int | None = None) -> None:
        super().__init__(message)
        self.position = position
