from commands.work import Reader
from domain.installation.installation import INSTALLATION, UNTOUCHED, Installation


def installation_of(reader: Reader) -> Installation:
    return reader.get(Installation, INSTALLATION) or UNTOUCHED


def is_paused(reader: Reader) -> bool:
    """While it is, no tick may be made and no attempt claimed."""
    return installation_of(reader).paused
