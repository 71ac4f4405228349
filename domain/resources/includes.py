"""The files that `include` ships into a working folder.

A definition names each included file or folder by the hash of its listing, which has the hash of
each file in it. So a version pins them all in a few bytes, and each content is stored once.
"""

import binascii
from base64 import b64decode
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, WithJsonSchema

from domain.kernel.aggregates import InProject, unexpected
from domain.kernel.erasable import Erasable
from domain.kernel.events import Event, Fact
from domain.kernel.indexes import Entry, Index
from domain.kernel.model import on_mismatch
from domain.resources.parcels import MAX_FILES, Parcel, clashes

MAX_PATH_BYTES = 1024

# `content_key` → its id. A project cannot name what only another has sent.
CONTENTS: Index = Index("contents", streams=("content",))


class ContentStored(Event, name="content.stored"):
    content_digest: Annotated[str, Erasable("file")]
    size: int
    is_listing: bool = False


class Content(InProject, stream="content"):
    content_digest: str
    is_listing: bool

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        return cls.made_by(fact)

    def evolve(self, fact: Fact) -> Self:
        raise unexpected(fact)

    @property
    def label(self) -> str:
        return self.id

    def entries(self) -> list[Entry]:
        key = content_key(self.project, self.content_digest, self.is_listing)
        return [CONTENTS.entry(key, self.id, order=self.id)]


def content_key(project: str, digest: str, is_listing: bool) -> tuple[str, ...]:
    return project, digest, "listing" if is_listing else "file"


def _inside(path: str) -> str:
    if {"", ".", ".."} & set(path.split("/")) or len(path.encode()) > MAX_PATH_BYTES:
        raise ValueError(f"{path!r} is not a path inside the working folder, such as lib/a.py.")
    return path


def _pinned(include: Any) -> Any:
    if isinstance(include, str | list) and include:
        raise ValueError("The server opens no files. Use `flowledger apply`, which sends them.")
    return {} if include == [] else include


_PATH = {"type": "string"}
_AS_TYPED = [
    _PATH,
    {"type": "array", "items": _PATH},
    {"type": "object", "additionalProperties": _PATH},
]
_Digest = Annotated[
    str,
    StringConstraints(pattern="^[0-9a-f]{64}$"),
    on_mismatch("List paths, as in `include: [lib/, sql/]`."),
]
Include = Annotated[
    dict[Annotated[str, StringConstraints(max_length=MAX_PATH_BYTES)], _Digest],
    Field(max_length=64),
    BeforeValidator(_pinned),
    WithJsonSchema({"anyOf": _AS_TYPED}),
]


def read_parcel(sent: dict[str, str]) -> Parcel:
    if clash := next(clashes(sent), None):
        raise ValueError(f"{clash} is both a file and a folder.")
    try:
        return Parcel({path: b64decode(text, validate=True) for path, text in sent.items()})
    except binascii.Error:
        raise ValueError("Send each file's bytes as base64.") from None


SentParcel = Annotated[
    dict[Annotated[str, AfterValidator(_inside)], str],
    Field(max_length=MAX_FILES),
    AfterValidator(read_parcel),
]
