"""A backup is a ZIP file: a manifest, the keys, the events, and the other tables as COPY text."""

from domain.kernel.model import Model

MANIFEST, EVENTS = "manifest.json", "events.jsonl"


class Manifest(Model):
    format: int = 1
    schema_version: int
    checkpoint: str
    """Signed, and of exactly the events in the backup."""
    key: str
    tables: dict[str, list[str]]
    """Each with its columns."""


def file_of(table: str) -> str:
    return f"tables/{table}.tsv"
