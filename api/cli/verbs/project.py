from pathlib import Path
from typing import Annotated, Literal

from api.cli.declaring import Subject
from api.cli.options import AsOf, Description, Overdue, Params
from api.cli.session import Session

project = Subject(
    "project",
    "Create and configure projects. Choose one with --project.",
    name="The project's name.",
)

Mode = Annotated[Literal["simple", "standard"] | None, "In standard mode, changes need approval."]
Timezone = Annotated[str | None, "Such as Asia/Shanghai."]


@project.command
def create(
    cli: Session,
    name: str,
    *,
    mode: Mode = None,
    timezone: Timezone = None,
    description: Description = None,
) -> None:
    """Create a project."""
    answer = cli.post("/projects", name=name, mode=mode, timezone=timezone, description=description)
    cli.done(answer, "Created the project {name}.")


@project.listing
def list_(cli: Session) -> None:
    """List the projects that you are in."""
    cli.table(cli.page("/projects"), "name", "mode", "timezone", "frozen", "description")


@project.query
def show(cli: Session, name: str | None = None, *, as_of: AsOf = None) -> None:
    """Show a project's settings and members."""
    cli.show(cli.get("/projects", name or cli.project, as_of=as_of))


@project.command
def set_(
    cli: Session,
    *,
    mode: Mode = None,
    timezone: Timezone = None,
    description: Description = None,
    generation: Annotated[str | None, "When instances are made: at_tick or day_ahead."] = None,
    params: Params = None,
    unset: Annotated[list[str] | None, "A parameter to remove. Repeat for more."] = None,
    keep_values: Annotated[str | None, "Erase instances' values at this age, or forever."] = None,
    keep_logs: Annotated[str | None, "Erase logs at this age, such as 90d, or forever."] = None,
) -> None:
    """Change its settings. Those not named stay."""
    if params or unset:
        merged = cli.get()["params"]
        for name, value in (params or {}).items():  # one with rules keeps them
            old = merged.get(name)
            merged[name] = old | {"default": value} if isinstance(old, dict) else value
        params = {name: value for name, value in merged.items() if name not in (unset or ())}
    answer = cli.patch(
        mode=mode,
        timezone=timezone,
        description=description,
        generation=generation,
        params=params,
        keep_values=keep_values,
        keep_logs=keep_logs,
    )
    cli.done(answer, "Changed the project {name}.")


@project.query
def export(
    cli: Session,
    folder: Annotated[Path, "Where to write it."],
    *,
    force: Annotated[bool, "Overwrite files that are in the way."] = False,
) -> None:
    """Write what is in production as a folder that `flowledger apply` takes."""
    from api.cli.repositories.writing import Export, write_all

    found = Export(cli)
    write_all(folder, found.files, force)
    answer = {"files": list(found.files), "notes": found.notes}
    cli.show(answer, lambda _: f"Wrote {len(found.files):,} files in {folder}.")
    cli.notes(answer)


@project.command
def freeze(cli: Session) -> None:
    """Keep all its unstarted and future instances from running."""
    cli.done(cli.post("freeze"), "Froze the project {name}.")


@project.command
def unfreeze(cli: Session, *, overdue: Overdue = False) -> None:
    """Let it run again."""
    cli.done(cli.post("unfreeze", overdue=overdue), "Unfroze the project {name}.")
