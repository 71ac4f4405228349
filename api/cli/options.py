"""Options and inputs that several verbs take."""

import sys
from typing import Annotated, Literal

import click

Actor = Annotated[str | None, "Only what this user did."]
AsOf = Annotated[str | None, "As it was at this time or ledger position."]
At = Annotated[str | None, "A date or time in the schedule's zone. Default: now."]
Batch = Annotated[str | None, "Only what the command or batch with this id did."]
Description = Annotated[str | None, "--description", "-m", "What it is, or what changed."]
Development = Annotated[bool, "Let debug runs use it."]
EventType = Annotated[str | None, "Such as task.frozen or task.*; several with commas."]
Everywhere = Annotated[bool, "--all-projects", "In every project that you may read."]
Folder = Annotated[str | None, "A folder, such as finance/daily."]
Force = Annotated[bool, "Go ahead though it leaves dependants orphaned."]
GroupBy = Annotated[Literal["workflow", "owner", "project", "priority"] | None, "Group the tasks."]
NewVersion = Annotated[str | None, "The version to compare with. Default: draft."]
OldVersion = Annotated[str | None, "Such as s3, v2 or draft. Default: production."]
Order = Annotated[Literal["oldest", "newest"] | None, "Which comes first."]
Overdue = Annotated[bool, "Also thaw the instances whose time has passed."]
Params = Annotated[dict[str, str] | None, "--param", "-p", "A parameter's value. Repeat for more."]
Partial = Annotated[bool, "Pass over those that are refused, and do the rest."]
Regenerate = Annotated[bool, "Remake the instances that were made a day ahead."]
Schedule = Annotated[str, "A cron expression, or as in a file: '{cycle: day, at: 02:00}'."]
Sort = Annotated[str | None, "A field to sort by. A leading - reverses it."]
Since = Annotated[str | None, "From this date or time on."]
View = Annotated[Literal["draft", "production"] | None, "As saved, or as in production."]
Wait = Annotated[bool, "Stay until it ends, and fail if it does."]


def hidden_value(prompt: str) -> str:
    """Never an argument, which the shell's history and the process list would show."""
    if sys.stdin.isatty():
        return str(click.prompt(prompt, hide_input=True, err=True))
    text = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    return text.removesuffix("\n").removesuffix("\r")
