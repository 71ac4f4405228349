from pathlib import Path
from typing import Annotated

import click

from api.cli.declaring import Subject
from api.cli.files.text import read_text
from api.cli.following import started
from api.cli.options import At, Description, Folder, Params, Wait
from api.cli.session import Session
from api.cli.shared_verbs import add_file_verbs

script = Subject(
    "script",
    "Keep versioned code, to run alone or as a task's.",
    name="What a task gives as its `script`.",
    file="Its code.",
)

TYPES = {".py": "python", ".sh": "shell", ".sql": "sql"}


@script.command
def save(
    cli: Session,
    file: Path,
    *,
    name: Annotated[str | None, "Default: the file's."] = None,
    type: Annotated[str | None, "shell, python or sql. Default: by the file's name."] = None,
    source: Annotated[str | None, "The data source on which SQL runs alone."] = None,
    folder: Folder = None,
    description: Description = None,
) -> None:
    """Upload a script. New code makes a new version."""
    if not (type := type or TYPES.get(file.suffix.lower())):
        raise click.UsageError("Say what kind of script it is with --type.")
    body = {
        "type": type,
        "code": read_text(file),
        "source": source,
        "folder": folder,
        "description": description,
    }
    cli.done(cli.put("scripts", name or file.name, **body), "Saved {name} as {version}.")


@script.command
def run(
    cli: Session, name: str, *, at: At = None, params: Params = None, wait: Wait = False
) -> None:
    """Run it alone, as a debug run."""
    started(cli, cli.post("scripts", name, "run", at=at, params=params), wait)


add_file_verbs(script, "scripts")
