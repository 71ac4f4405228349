from api.cli.declaring import Subject
from api.cli.session import Session

folder = Subject(
    "folder", "Make and delete empty folders. `tree` lists them.", path="Such as finance/daily."
)


@folder.command
def create(cli: Session, path: str) -> None:
    """Make a folder."""
    cli.done(cli.put("folders", *path.strip("/").split("/")), "Made the folder.")


@folder.command
def delete(cli: Session, path: str) -> None:
    """Delete an empty folder."""
    cli.done(cli.delete("folders", *path.strip("/").split("/")), "Deleted the folder.")
