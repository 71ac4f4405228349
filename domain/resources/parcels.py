"""One included file or folder, as it is hashed. The command line and the server must agree on it,
so this imports nothing that is slow to load.
"""

import json
from collections.abc import Iterator, Mapping
from hashlib import sha256

MAX_FILES = 5000

Listing = dict[str, str]
"""Each file's path in the working folder, and its hash."""


class Parcel:
    def __init__(self, files: Mapping[str, bytes]) -> None:
        listing = {path: sha256(content).hexdigest() for path, content in files.items()}
        self.files = dict(zip(listing.values(), files.values(), strict=True))
        """By their hashes."""
        self.listing = json.dumps(listing, sort_keys=True, ensure_ascii=False).encode()
        self.digest = sha256(self.listing).hexdigest()


def clashes(files: Mapping[str, object]) -> Iterator[str]:
    """The files whose path another needs for a folder."""
    folders = {path[:at] for path in files for at, letter in enumerate(path) if letter == "/"}
    return (path for path in files if path in folders)
