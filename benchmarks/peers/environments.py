"""The peers' own Python environments, kept outside the checkout between runs."""

import os
import subprocess
import sys
from pathlib import Path

from platformdirs import user_cache_path

CACHE = user_cache_path("flowledger-peers")


def installed(name: str, *requirements: str) -> Path:
    """The folder of its programs. Bytecode is compiled now, so that no start pays for it."""
    home = CACHE / name
    receipt, wanted = home / "installed.txt", "\n".join([sys.version, *requirements])
    if not receipt.exists() or receipt.read_text() != wanted:
        print(f"Installing {name} in {home}", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        _uv("venv", "--clear", "--python", sys.executable, home)
        _uv("pip", "install", "--compile-bytecode", "--python", home, *requirements)
        receipt.write_text(wanted)
    return home / "bin"


def variables(programs: Path, folder: Path) -> dict[str, str]:
    """Only the path is inherited, so no key, proxy or collector of the user's reaches a peer."""
    return {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(folder),
        "TMPDIR": str(folder),
        "LANG": "C.UTF-8",
        "DO_NOT_TRACK": "1",
        "SCARF_ANALYTICS": "false",
        "OTEL_SDK_DISABLED": "true",
    }


def _uv(*arguments: str | Path) -> None:
    subprocess.run(["uv", "--quiet", *arguments], cwd=CACHE, check=True)
