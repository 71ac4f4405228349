from pathlib import Path
from typing import Annotated

from api.cli.declaring import Subject
from api.cli.files.text import read_bytes
from api.cli.options import Description, Folder
from api.cli.session import Session
from api.cli.shared_verbs import add_file_verbs

resource = Subject(
    "resource",
    "Keep versioned files that tasks find in their working folder.",
    name="What a task lists in its `resources`.",
    file="What to upload.",
)


@resource.command
def save(
    cli: Session,
    file: Path,
    *,
    name: Annotated[str | None, "Default: the file's."] = None,
    folder: Folder = None,
    description: Description = None,
) -> None:
    """Upload a file, byte for byte. New content makes a new version."""
    query = {"folder": folder, "description": description}
    answer = cli.send("PUT", "resources", name or file.name, body=read_bytes(file), query=query)
    cli.done(answer, "Saved {name} as {version}.")


add_file_verbs(resource, "resources")
