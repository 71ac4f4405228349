import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Annotated

from api.cli.declaring import query
from api.cli.session import Session

_NEXT = """\
Wrote a project in {0}. Next:

  cd {0}
  flowledger check .
  flowledger try workflows/hello.yaml
  flowledger plan .
  flowledger apply . --submit"""


@query
def init(
    cli: Session,
    folder: Annotated[Path, "Where to write it."] = Path(),
    *,
    force: Annotated[bool, "Overwrite files that are in the way."] = False,
) -> None:
    """Write a small working project, with a CI file.

    It needs no server. Editors fetch the schemas from the one at --url, or on this machine.
    """
    from api.cli.files.trees import Tree
    from api.cli.repositories.starter import starter
    from api.cli.repositories.writing import write_all

    files = starter(cli.url or "http://127.0.0.1:8470")
    if not (folder / ".gitignore").exists():
        files[".gitignore"] = "__pycache__/\n.env\n.venv/\n"
    write_all(folder, {name: text.encode() for name, text in files.items()}, force)
    if not Tree(folder).repository and shutil.which("git"):
        subprocess.run(["git", "init", "--quiet", "--initial-branch=main"], cwd=folder, check=False)
    cli.show({"files": list(files)}, lambda _: _NEXT.format(shlex.quote(str(folder))))
