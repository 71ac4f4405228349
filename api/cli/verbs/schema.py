from api.cli import terminal
from api.cli.declaring import query
from api.cli.session import Session


@query
def schema(cli: Session) -> None:
    """Print the JSON Schema of workflow files, for editors."""
    terminal.say_json(cli.get("/schemas/workflow.json"))
