from pathlib import Path
from typing import Annotated

from api.cli import terminal
from api.cli.declaring import command
from api.cli.failures import Failure
from api.cli.layouts import brief
from api.cli.options import Description, Env, Regenerate
from api.cli.session import NO_CHANGE, Session
from flowledger.values import Document


@command
def apply(
    cli: Session,
    path: Annotated[Path, "A workflow file, or a folder of them; - is stdin."],
    *,
    submit: Annotated[bool, "Also submit it, so that it can run."] = False,
    prune: Annotated[bool, "Delete what the files no longer have."] = False,
    force: Annotated[bool, "Overwrite other people's unsubmitted drafts."] = False,
    env: Env = None,
    description: Description = None,
    regenerate: Regenerate = False,
) -> None:
    """Make a workflow match its file, or the project a folder of them.

    It changes all or nothing, and shows its plan. The same files twice change nothing.
    """
    from api.cli.files.folders import Folder

    options = {"submit": submit, "prune": prune, "force": force, "regenerate": regenerate}
    query = options | {"description": description}
    if path.is_dir():
        with (folder := Folder(path, env)).sending(cli) as body:
            answer = cli.send("POST", "repository", "apply", body=body, query=query)
        answer["notes"] += folder.notes
        count = len(answer["workflows"])
        what, drafts = f"{count} workflow{'s' * (count != 1)}", "drafts"
    else:
        answer = _apply_file(cli, path, env, query)
        what, drafts = "{name}", "a draft"
    done = f"Applied and submitted {what}." if submit else f"Applied {what} as {drafts}."
    differing = answer["differs_from_production"]
    idle = f"The drafts match the file, but production differs from it: {brief(differing)}."
    cli.done(answer, done, plan=True, idle=idle if differing else NO_CHANGE)


def _apply_file(cli: Session, file: Path, env: str | None, query: Document) -> Document:
    from api.cli.files.definitions import Loader, definition_in
    from api.cli.files.folders import choose_project
    from api.cli.files.project_file import ProjectFile
    from api.cli.files.text import STANDARD_INPUT
    from api.cli.files.trees import real

    loader = Loader(file.parent)
    choose_project(cli, settings := ProjectFile(loader.tree.top, env))
    with definition_in(file, loader) as body:
        if loader.tree.is_in_git and file != STANDARD_INPUT:
            read = [real(file), *loader.includes.paths]
            try:
                body["origin"] = loader.tree.origin(settings.repository, read)
            except Failure as no_git:  # one file can do without, as nothing is pruned by it
                terminal.tell(f"Note: No commit is recorded. {no_git}")
        return cli.send("POST", "apply", body=body, query=query)
