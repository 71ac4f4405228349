"""The text that pins a version's packages: a requirements file with hashes, under a few notes.

# python: 3.12
tabulate==0.9.0 --hash=sha256:0095b1… --hash=sha256:024ca4…
"""

from collections.abc import Iterable

PACKAGES = "packages"
_PYTHON = "# python: "


def lock_of(python: str, lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in (_PYTHON + python, *lines))


def python_in(lock: str) -> str:
    return lock.partition("\n")[0].removeprefix(_PYTHON)


def packages_in(lock: str) -> list[str]:
    lines = (line for line in lock.splitlines() if not line.startswith(("#", "-")))
    return [line.partition(" --hash=")[0] for line in lines]
