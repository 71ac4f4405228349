"""Where this machine gets its packages: by uv's variables and uv.toml, or pip's variables."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

_SOURCES = re.compile(r"UV_(INDEX|INDEX_URL|DEFAULT_INDEX|EXTRA_INDEX_URL|FIND_LINKS|NO_INDEX)")
_ACCESS = re.compile(
    r"UV_(INDEX_\w+|HTTP_\w+|OFFLINE|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST|KEYRING_PROVIDER"
    r"|EXCLUDE_NEWER|PYTHON_INSTALL_DIR)|(?i:(HTTPS?|ALL|NO)_PROXY)|NETRC|SSL_CLIENT_CERT"
)
_OF_PIP = ("INDEX_URL", "EXTRA_INDEX_URL", "FIND_LINKS", "NO_INDEX")
_CREDENTIAL = re.compile(r"://(?:[^/\s:@]*:)?([^/\s]+)@")
_LOCAL = re.compile(r"(?:^|[\s,=]|file://)(/[^\s,]+)")


class PackageIndex(NamedTuple):
    variables: dict[str, str]
    secrets: dict[str, str]
    """Variables too, to be masked."""
    config: str
    """The text of a uv.toml. uv must not look for one, since a task can write to /tmp."""


def of_this_machine() -> PackageIndex:
    file = _config_file()
    config, variables = file.read_text() if file else "", _variables(file)
    secrets = {name: value for name, value in variables.items() if name.endswith("_PASSWORD")}
    in_urls = _CREDENTIAL.findall(" ".join([config, *variables.values()]))
    secrets |= {f"index_password_{n}": unquote(found) for n, found in enumerate(in_urls)}
    return PackageIndex(variables, secrets, config)


def local_paths() -> Iterator[Path]:
    """Whoever could write to these would choose every project's packages."""
    if file := _config_file():
        yield file
    for name, value in _variables(file).items():
        if _SOURCES.fullmatch(name) or name == "UV_PYTHON_INSTALL_DIR":
            yield from map(Path, _LOCAL.findall(re.sub(r"https?://\S+", "", value)))


def _variables(config: Path | None) -> dict[str, str]:
    given = {name: value for name, value in os.environ.items() if value}
    sources = {name: given[name] for name in given if _SOURCES.fullmatch(name)}
    if not (sources or config):
        sources = {f"UV_{name}": given[f"PIP_{name}"] for name in _OF_PIP if f"PIP_{name}" in given}
        # pip takes spaces between these, and passes over a folder that is absent.
        links = sources.pop("UV_FIND_LINKS", "").split()
        if links := [link for link in links if "://" in link or Path(link).exists()]:
            sources["UV_FIND_LINKS"] = ",".join(links)
    return sources | {name: given[name] for name in given if _ACCESS.fullmatch(name)}


def _config_file() -> Path | None:
    if named := os.environ.get("UV_CONFIG_FILE"):
        return Path(named)
    own = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")  # noqa: PTH111
    return next(filter(os.path.isfile, (Path(own, "uv/uv.toml"), Path("/etc/uv/uv.toml"))), None)
