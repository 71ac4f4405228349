from pathlib import Path
from typing import Annotated, Literal

import click

from api.cli import terminal
from api.cli.declaring import query
from api.cli.files.text import STANDARD_INPUT, read_text
from api.cli.session import Session
from api.cli.verbs.script import TYPES


@query
def format(
    cli: Session,
    file: Annotated[Path, "The code; - is stdin."],
    *,
    type: Annotated[Literal["sql", "python", "shell"] | None, "Default: by its name."] = None,
    source: Annotated[str | None, "The data source whose SQL it is."] = None,
    write: Annotated[bool, "Replace the file, in place of printing."] = False,
) -> None:
    """Lay out a file of SQL, Python or shell code."""
    if not (kind := type or TYPES.get(file.suffix.lower())):
        raise click.UsageError("Say what kind of code it is with --type.")
    answer = cli.ask("format", type=kind, code=read_text(file), source=source)
    if write and file != STANDARD_INPUT:
        file.write_text(answer["code"], "utf-8")
    elif cli.json:
        cli.show(answer)
    else:
        terminal.pour([answer["code"].encode()])
