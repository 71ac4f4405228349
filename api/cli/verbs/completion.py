from typing import Annotated, Literal

import click

from api.cli import terminal
from api.cli.declaring import local


@local
def completion(shell: Annotated[Literal["bash", "zsh", "fish"], "Your shell."]) -> None:
    """Print the script that lets a shell complete verbs and options.

    In ~/.bashrc or ~/.zshrc: eval "$(flowledger completion bash)"
    """
    from click.shell_completion import get_completion_class

    completer, root = get_completion_class(shell), click.get_current_context().find_root()
    assert completer
    terminal.say(completer(root.command, {}, "flowledger", "_FLOWLEDGER_COMPLETE").source())
