import os
from contextlib import closing
from pathlib import Path
from typing import Annotated

from api.cli.declaring import query
from api.cli.failures import Failure
from api.cli.options import At, Env, Params
from api.cli.session import Session


@query
def try_(
    cli: Session,
    file: Annotated[Path, "The workflow file."],
    *,
    env: Env = None,
    at: At = None,
    params: Params = None,
    secret: Annotated[list[str] | None, "A secret, from the variable of its name."] = None,
    source: Annotated[dict[str, str] | None, "A data source, as NAME=URL."] = None,
    resource: Annotated[list[Path] | None, "A file to store as a resource."] = None,
) -> None:
    """Run a workflow file on a throw-away server, with live logs.

    Its tasks really run, on this machine. No other server is asked or changed.
    """
    from api.cli.files.folders import Folder
    from api.cli.files.text import BadLines

    if file.is_dir():
        raise Failure(f"{file} is a folder. Name one workflow's file.")
    if (folder := Folder(file, env)).faults:
        raise BadLines.of(folder.faults)
    if unset := [name for name in secret or () if name not in os.environ]:
        raise Failure(f"Put the secret in the environment variable {unset[0]}.")
    secrets = {name: os.environ[name] for name in secret or ()}

    from api.cli.repositories.trying import Trial
    from api.cli.throwaway import with_own_server
    from api.site import Ready

    def run(ready: Ready, token: str) -> None:
        with closing(Session(ready.url, token, json=cli.json)) as own:
            Trial(folder, at, params or {}, secrets, source or {}, resource or []).run(own)

    with_own_server("try", run)
