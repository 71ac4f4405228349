from typing import Annotated

from api.cli import layouts
from api.cli.declaring import Subject
from api.cli.failures import Failure
from api.cli.options import Description, Regenerate, Tasks
from api.cli.session import Session
from api.cli.tables import Row, cell, table
from flowledger.values import Document

release = Subject(
    "release",
    "Request and approve changes to production, in standard mode.",
    id="From `release list`.",
    workflow="Default: what is waiting in the project.",
)


@release.command
def create(
    cli: Session,
    workflow: str | None = None,
    *,
    tasks: Tasks = None,
    description: Description = None,
) -> None:
    """Bundle the submitted versions that are not live, for approval."""
    if not (workflow or tasks):
        workflow, tasks = _waiting(cli)
    answer = cli.post("releases", workflow=workflow, tasks=tasks, description=description)
    cli.done(answer, "Requested {id}. It waits for a second person to approve it.")


@release.listing
def list_(
    cli: Session, *, state: Annotated[str | None, "Such as pending or approved."] = None
) -> None:
    """List releases, the newest first."""
    columns = ("id", "state", "requested_at", "authors", "decided_by", "description")
    cli.table(cli.page("releases", state=state), *columns, ("holds", _contents))


@release.query
def show(cli: Session, id: str) -> None:
    """Show a release."""
    cli.show(cli.get("releases", id))


@release.query
def diff(cli: Session, id: str) -> None:
    """Show what it changes in production."""
    cli.show(cli.get("releases", id, "diff"), _differences)


@release.command
def approve(cli: Session, id: str, *, regenerate: Regenerate = False) -> None:
    """Put it live. Its authors cannot."""
    cli.done(cli.post("releases", id, "approve", regenerate=regenerate), "{id} is live.")


@release.command
def reject(cli: Session, id: str) -> None:
    """Turn it down."""
    cli.done(cli.post("releases", id, "reject"), "Rejected {id}.")


def _waiting(cli: Session) -> tuple[str | None, list[str] | None]:
    workflows, tasks = (
        [
            each
            for each in cli.items(things)
            if each["submitted_version"] != each["production_version"]
        ]
        for things in ("workflows", "tasks")
    )
    names = [workflow["name"] for workflow in workflows]
    if not names:
        return None, [task["id"] for task in tasks]
    if len(names) > 1 or any(task["workflow"] not in names for task in tasks):
        raise Failure(f"More than one release is needed. Name one of: {', '.join(names)}.")
    return names[0], None


def _contents(release: Row) -> str:
    parts = (*release["workflows"], *release["tasks"], *release["proposals"])
    return layouts.brief([part["name"] for part in parts])


def _differences(diff: Document) -> str:
    sections = [
        f"{kind} {cell(name)}\n{layouts.difference(difference)}"
        for kind in ("workflow", "task")
        for name, difference in diff[f"{kind}s"].items()
    ]
    if diff["proposals"]:
        sections.append(table(diff["proposals"], "action", "name", "arguments"))
        sections += [f"{id} is {cell(name)}" for id, name in diff["names"].items()]
    return "\n\n".join(sections)
