"""Finding files by name, and their content by its hash."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

from domain.erasures.erasure import ERASED_CONTENTS
from domain.kernel.erasable import erased_by
from domain.kernel.errors import Conflict, NotFound
from domain.kernel.names import normalized
from domain.reader import Reader
from domain.resources.includes import CONTENTS, content_key
from domain.resources.parcels import Listing
from domain.resources.resource import VersionedFile, blob_key
from domain.tasks.definition import split_pin

F = TypeVar("F", bound=VersionedFile)


def find_file(reader: Reader, kind: type[F], project: str, pin: str) -> F | None:
    """`pin` is `name` for the latest version, or `name@v2`, which outlives deletion."""
    name, version = split_pin(normalized(pin))
    file = reader.get(kind, kind.id_of(project, name))
    if file and version:
        return reader.at_version(file, version)
    return file if file and not file.deleted else None


def file_named(reader: Reader, kind: type[F], project: str, pin: str) -> F:
    if file := find_file(reader, kind, project, pin):
        return file
    raise NotFound(f"There is no {kind.stream_kind} {pin!r} in {project}.")


def has_listing(reader: Reader, project: str, digest: str) -> bool:
    return reader.find(CONTENTS, content_key(project, digest, is_listing=True)) is not None


def included_files(
    reader: Reader, project: str, include: Mapping[str, str], unstored: Mapping[str, bytes] = {}
) -> Listing:
    """Of two with one path, the later counts."""
    files: Listing = {}
    for place, digest in include.items():
        if not (digest in unstored or erased_by(digest) or has_listing(reader, project, digest)):
            raise Conflict(f"{project} does not hold the files of {place}. Apply them again.")
        files |= json.loads(unstored.get(digest) or blob(reader, digest))
    return files


def contents_behind(reader: Reader, project: str, include: Mapping[str, str]) -> list[str]:
    """The ids of the streams that stored its listings and files, unless those were erased."""
    keys = [content_key(project, digest, is_listing=True) for digest in include.values()]
    for place, digest in include.items():
        with suppress(Conflict):
            files = included_files(reader, project, {place: digest})
            keys += (content_key(project, each, is_listing=False) for each in files.values())
    reader.prefetch(CONTENTS, keys)
    return [id for key in keys if (id := reader.find(CONTENTS, key))]


def blob(reader: Reader, digest: str) -> bytes:
    if (content := reader.attachment(blob_key(digest))) is not None:
        return content
    if erasure := erased_by(digest) or reader.find(ERASED_CONTENTS, digest):
        raise Conflict(f"The code or file that this needs was erased, by {erasure}.")
    raise LookupError(f"The blob {digest} is missing from the database.")
