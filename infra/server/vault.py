"""Encrypting secrets with a key that the database never sees."""

from functools import cached_property
from typing import TYPE_CHECKING

from domain.kernel.errors import Conflict

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV


class Vault:
    """AES-256-SIV, bound to the project and name, so that a sealed value opens nowhere else.

    It is deterministic, which is how setting the same value again is seen to change nothing.
    """

    def __init__(self, key: bytes) -> None:
        self._key = key

    def seal(self, project: str, name: str, value: str) -> bytes:
        return self._cipher.encrypt(value.encode(), [project.encode(), name.encode()])

    def open(self, project: str, name: str, sealed: bytes) -> str:
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(sealed, [project.encode(), name.encode()]).decode()
        except InvalidTag:
            raise Conflict(
                f"{name} was encrypted with another key. Give every server the same secrets.key, "
                "or set the value again."
            ) from None

    @cached_property
    def _cipher(self) -> "AESSIV":
        # Imported on first use: it costs start-up time and memory.
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        return AESSIV(self._key)
