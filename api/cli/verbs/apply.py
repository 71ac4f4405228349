from pathlib import Path
from typing import Annotated

from api.cli.declaring import command
from api.cli.layouts import brief
from api.cli.options import Description, Regenerate
from api.cli.session import NO_CHANGE, Session


@command
def apply(
    cli: Session,
    file: Annotated[Path, "The workflow file; - is stdin."],
    *,
    submit: Annotated[bool, "Also submit it, so that it can run."] = False,
    prune: Annotated[bool, "Delete the tasks that the file lacks."] = False,
    force: Annotated[bool, "Overwrite other people's unsubmitted drafts."] = False,
    description: Description = None,
    regenerate: Regenerate = False,
) -> None:
    """Make a workflow match a YAML or JSON file.

    It changes all or nothing, and shows its plan. The same file twice changes nothing.
    """
    from api.cli.files.definitions import definition_in

    options = {"submit": submit, "prune": prune, "force": force, "regenerate": regenerate}
    with definition_in(file) as body:
        answer = cli.send("POST", "apply", body=body, query=options | {"description": description})
    done = "Applied and submitted {name}." if submit else "Applied {name} as a draft."
    differing = answer["differs_from_production"]
    idle = f"The drafts match the file, but production differs from it: {brief(differing)}."
    cli.done(answer, done, plan=True, idle=idle if differing else NO_CHANGE)
