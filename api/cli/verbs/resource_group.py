from api.cli.declaring import Subject
from api.cli.session import Session

resource_group = Subject(
    "resource-group",
    "Limit how many of a group's tasks run at once.",
    name="What a task gives as its `resource_group`.",
    slots="How many of its tasks may run at once.",
)


@resource_group.query
def list_(cli: Session) -> None:
    """List the groups."""
    groups = [
        {"name": name, "slots": slots} for name, slots in cli.get()["resource_groups"].items()
    ]
    cli.table({"items": groups, "next": None}, "name", "slots")


@resource_group.command
def set_(cli: Session, name: str, slots: int) -> None:
    """Create a group, or change its number of slots."""
    cli.done(cli.put("resource-groups", name, slots=slots), "Slots: {resource_groups}.")


@resource_group.command
def delete(cli: Session, name: str) -> None:
    """Delete a group that no task uses."""
    cli.done(cli.delete("resource-groups", name), "Deleted the resource group.")
