from api.cli import terminal
from api.cli.declaring import Subject
from api.cli.naming import WorkflowOrTask, workflow_or_task
from api.cli.options import View
from api.cli.session import Session
from flowledger.values import Document

lineage = Subject(
    "lineage",
    "See which tables tasks read and write.",
    name="Its name or id.",
    source="The data source that has it.",
    table="The table's name.",
)


@lineage.query
def task(cli: Session, name: str, *, view: View = None) -> None:
    """Show a task's tables."""
    _show(cli, {"items": [cli.get("tasks", name, "lineage", view=view)], "next": None})


@lineage.listing
def workflow(cli: Session, name: str, *, view: View = None) -> None:
    """Show the tables of each task in a workflow."""
    _show(cli, cli.page("workflows", name, "lineage", view=view))


@lineage.listing
def table(cli: Session, source: str, table: str) -> None:
    """List the tasks in production that read or write a table."""
    _show(cli, cli.page("sources", source, "lineage", table=table))


@lineage.listing
def suggest(cli: Session, name: WorkflowOrTask, *, view: View = None) -> None:
    """Suggest dependencies for a workflow or a task."""
    page = workflow_or_task(name, lambda things: cli.page(things, name, "suggestions", view=view))
    cli.table(_named(cli, page, "tables"), "task", "upstream", "status", "tables")


def _show(cli: Session, page: Document) -> None:
    cli.table(_named(cli, page, "reads", "writes"), "task", "reads", "writes")
    for item in () if cli.json else page["items"]:
        for note in item["notes"]:
            terminal.tell(f"Note: {item['task']}: {note}")


def _named(cli: Session, page: Document, *keys: str) -> Document:
    def names(tables: list[Document]) -> list[str]:
        return [":".join(filter(None, (each["source"], each["name"]))) for each in tables]

    items = [item | {key: names(item[key]) for key in keys} for item in page["items"]]
    return page if cli.json else page | {"items": items}
