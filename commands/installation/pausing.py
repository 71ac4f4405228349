from commands.work import Reader
from domain.installation.installation import INSTALLATION, Installation


def is_paused(reader: Reader) -> bool:
    """While it is, no tick may be made and no attempt claimed."""
    installation = reader.get(Installation, INSTALLATION)
    return installation is not None and installation.paused
