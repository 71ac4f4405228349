"""The text that pins a version's packages: a requirements file with hashes, under a few notes.

# python: 3.12
tabulate==0.9.0 --hash=sha256:0095b1… --hash=sha256:024ca4…
"""

import codecs
import re
from collections.abc import Iterable

PACKAGES = "packages"
NESTED = re.compile(r"^[ \t]*(?:-[rc]|--requirement|--constraint)[ =]*(\S+)", re.M)
"""The line by which a requirements file names another."""
_PYTHON = "# python: "


def text_of(requirements: bytes) -> str:
    """PowerShell saves `pip freeze > requirements.txt` as UTF-16."""
    is_wide = requirements.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return requirements.decode("utf-16" if is_wide else "utf-8-sig", "replace").replace(
        "\r\n", "\n"
    )


def lock_of(python: str, lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in (_PYTHON + python, *lines))


def python_in(lock: str) -> str:
    return lock.partition("\n")[0].removeprefix(_PYTHON)


def packages_in(lock: str) -> list[str]:
    lines = (line for line in lock.splitlines() if not line.startswith(("#", "-")))
    return [line.partition(" --hash=")[0] for line in lines]
