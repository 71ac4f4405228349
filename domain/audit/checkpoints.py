"""Checkpoints as C2SP signed notes, with Ed25519. `cryptography` is imported on first use."""

import re
from base64 import b64decode, b64encode
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple, Self

from domain.audit.findings import Unverified

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

SEED_BYTES = 32

_ED25519 = b"\x01"
_BASE64 = "[A-Za-z0-9+/]"
_KEY = re.compile(rf"([^\s+]+)\+([0-9a-f]{{8}})\+({_BASE64}{{44}})")
_NOTE = re.compile(rf"([^\n]+)\n(0|[1-9][0-9]{{0,17}})\n({_BASE64}{{43}}=)\n\n(.+)", re.DOTALL)


def in_base64(value: bytes) -> str:
    return b64encode(value).decode()


class Checkpoint(NamedTuple):
    origin: str
    size: int
    root: bytes

    @property
    def body(self) -> str:
        return f"{self.origin}\n{self.size}\n{in_base64(self.root)}\n"

    @classmethod
    def claimed_by(cls, note: str) -> Self:
        """What a note says, whoever signed it."""
        if not (found := _NOTE.fullmatch(note)):
            raise Unverified(
                "It is not a checkpoint: an origin, a size, a root hash, an empty line and a "
                "signature, each on its own line."
            )
        return cls(found[1], int(found[2]), b64decode(found[3]))


class VerifierKey(NamedTuple):
    name: str
    public: bytes

    @property
    def id(self) -> bytes:
        return sha256(f"{self.name}\n".encode() + _ED25519 + self.public).digest()[:4]

    @property
    def label(self) -> str:
        return f"{self.name}+{self.id.hex()}"

    def __str__(self) -> str:
        return f"{self.label}+{in_base64(_ED25519 + self.public)}"

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _KEY.fullmatch(text.strip())):
            raise Unverified("It is not a verifier key, which reads <origin>+<key id>+<base64>.")
        key = cls(found[1], b64decode(found[3])[1:])
        if str(key) != found[0]:
            raise Unverified("The key is damaged: its id does not match the rest of it.")
        return key

    def signed(self, note: str) -> bool:
        """Others, such as witnesses, may have added signatures of their own."""
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        body, _, signatures = note.partition("\n\n")
        line = rf"^— {re.escape(self.name)} ({_BASE64}{{91}}=)$"
        for signature in map(b64decode, re.findall(line, signatures, re.MULTILINE)):
            if signature.startswith(self.id):
                try:
                    public = Ed25519PublicKey.from_public_bytes(self.public)
                    public.verify(signature[len(self.id) :], f"{body}\n".encode())
                except InvalidSignature:
                    raise Unverified("Its signature is wrong: it was changed.") from None
                return True
        return False


def opened(note: str, keys: list[VerifierKey], purpose: str = "") -> Checkpoint:
    """The checkpoint, if one of the keys signed it. A note with a `purpose` has that after its
    origin, so that it can never pass for a checkpoint of the ledger.
    """
    checkpoint = Checkpoint.claimed_by(note)
    signer = next((key for key in keys if key.signed(note)), None)
    if signer is None:
        raise Unverified(
            f"It is from {checkpoint.origin}, and is not signed by "
            f"{' or '.join(key.label for key in keys)}. The key is wrong, or it is foreign."
        )
    if checkpoint.origin != signer.name + purpose:
        raise Unverified(f"It is about {checkpoint.origin!r}, not {signer.name + purpose!r}.")
    return checkpoint


class Signer:
    def __init__(self, origin: str, seed: bytes) -> None:
        self.origin = origin
        self._seed = seed

    @cached_property
    def key(self) -> VerifierKey:
        return VerifierKey(self.origin, self._private.public_key().public_bytes_raw())

    def sign(self, size: int, root: bytes, purpose: str = "") -> str:
        body = Checkpoint(self.origin + purpose, size, root).body
        signature = self.key.id + self._private.sign(body.encode())
        return f"{body}\n— {self.origin} {in_base64(signature)}\n"

    @cached_property
    def _private(self) -> "Ed25519PrivateKey":
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        return Ed25519PrivateKey.from_private_bytes(self._seed)
