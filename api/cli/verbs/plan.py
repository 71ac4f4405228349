from pathlib import Path
from typing import Annotated, Literal

import click

from api.cli.declaring import query
from api.cli.options import Env, Files
from api.cli.session import Session

DIFFERS = 4


@query
def plan(
    cli: Session,
    folder: Files = Path(),
    *,
    env: Env = None,
    diff: Annotated[bool, "Also show each changed line and setting."] = False,
    format: Annotated[Literal["text", "markdown", "json"], "For whom."] = "text",
    exit_code: Annotated[bool, f"Exit with {DIFFERS} if they differ."] = False,
    prune: Annotated[bool, "As for an apply with --prune."] = False,
) -> None:
    """Compare a folder of workflows with production.

    It shows what `apply --submit` would change, and what was edited elsewhere.
    """
    from api.cli.files.folders import Folder
    from api.cli.repositories.plans import as_markdown, as_text

    files = Folder(folder, env)
    with files.sending(cli) as body:
        answer = cli.ask("repository", "plan", **body)
    answer["notes"] += files.notes
    cli.json |= format == "json"
    render = as_markdown if format == "markdown" else as_text
    cli.show(answer, lambda answer: render(answer, diff, prune))
    if format == "text":
        cli.notes(answer)
    if exit_code and answer["changed"]:
        raise click.exceptions.Exit(DIFFERS)
