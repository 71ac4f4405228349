"""Names, in any script, and how they differ from ids."""

import re
import unicodedata
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

MAX_NAME_LENGTH = 128

_ID = re.compile(r"[a-z]+_[0-9a-f]{20}")
# The two joiners and the dot are part of ordinary spelling in Persian, Hindi and Japanese.
_PUNCTUATION = "_- \u200c\u200d\u30fb"


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def normalized(text: str) -> str:
    """One spelling for text that looks the same, however a keyboard composed it."""
    return unicodedata.normalize("NFC", text)


def checked_name(text: str, also: str = "") -> str:
    name = normalized(text)
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise ValueError(f"A name has 1 to {MAX_NAME_LENGTH} characters.")
    for character in name:
        if unicodedata.category(character)[0] not in "LMN" and character not in _PUNCTUATION + also:
            raise ValueError(
                f"The name {name!r} holds {character!r}. Use letters, digits, spaces, '_' and '-'."
            )
    if name[0] in " -." or name[-1] == " ":
        raise ValueError(f"The name {name!r} must start with a letter or digit, and end unspaced.")
    if is_id(name):
        raise ValueError(f"The name {name!r} would be mistaken for an id.")
    return name


def _checked_folder(path: str) -> str:
    return "/".join(checked_name(part, also=".") for part in path.split("/") if part)


Name = Annotated[str, AfterValidator(checked_name)]
UserName = Annotated[str, AfterValidator(lambda text: checked_name(text, also=".@"))]
FolderPath = Annotated[str, StringConstraints(max_length=512), AfterValidator(_checked_folder)]
Prose = Annotated[str, StringConstraints(max_length=4000)]
