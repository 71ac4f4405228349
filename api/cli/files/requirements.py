"""A file that `requirements` names is shipped as if it were included, with those that it needs."""

import posixpath
from collections.abc import Iterator
from pathlib import Path

from api.cli.files.documents import Map
from api.cli.files.includes import Includes, place_of
from api.cli.files.text import read_bytes
from domain.resolutions.locks import NESTED, text_of


def files_required(entry: Map, folder: Path, includes: Includes) -> Iterator[str]:
    """Of a task, or a workflow's `defaults`. It then names the file by its place when shipped.

    One that is not here may be a resource, and if not the server says so.
    """
    name, resources = entry.get("requirements"), entry.get("resources")
    if not isinstance(name, str):
        return
    if isinstance(resources, list) and name in (str(pin).partition("@")[0] for pin in resources):
        return
    names = [posixpath.normpath(name.replace("\\", "/"))]
    for each in names:
        if not (file := includes.find(folder, each)).is_file():
            continue
        yield each
        entry["requirements"] = place_of(names[0])
        text = text_of(read_bytes(file))
        for needed in ["pyproject.toml"] if file.name == "uv.lock" else NESTED.findall(text):
            if (path := posixpath.normpath(posixpath.join(each, "..", needed))) not in names:
                names.append(path)
