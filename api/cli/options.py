"""Options and inputs that several verbs take."""

import sys
from typing import Annotated, Literal

import click

AsOf = Annotated[str | None, "As it was at this time or ledger position."]
At = Annotated[str | None, "A date or time in the schedule's zone. Default: now."]
Description = Annotated[str | None, "--description", "-m", "What it is, or what changed."]
Development = Annotated[bool, "Let debug runs use it."]
Folder = Annotated[str | None, "A folder, such as finance/daily."]
Force = Annotated[bool, "Go ahead though it leaves dependants orphaned."]
Order = Annotated[Literal["oldest", "newest"] | None, "Which comes first."]
Overdue = Annotated[bool, "Also thaw the instances whose time has passed."]
Params = Annotated[dict[str, str] | None, "--param", "-p", "A parameter's value. Repeat for more."]
Regenerate = Annotated[bool, "Remake the instances that were made a day ahead."]
View = Annotated[Literal["draft", "production"] | None, "As saved, or as in production."]
Wait = Annotated[bool, "Stay until it ends, and fail if it does."]


def hidden_value(prompt: str) -> str:
    """Never an argument, which the shell's history and the process list would show."""
    if sys.stdin.isatty():
        return str(click.prompt(prompt, hide_input=True, err=True))
    text = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    return text.removesuffix("\n").removesuffix("\r")
