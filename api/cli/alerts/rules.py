from typing import Annotated, Literal

from api.cli.declaring import Subject
from api.cli.session import Session

Users = Annotated[list[str] | None, "--user", "Who is told. Repeat for more. Default: the owners."]
Channels = Annotated[list[str] | None, "--channel", "Also on this channel. Repeat for more."]
Zone = Annotated[str | None, "The zone of --by. Default: the project's."]
EscalateTo = Annotated[
    list[str] | None, "--escalate-to", "A user or channel to tell if nobody acknowledges."
]
EscalateAfter = Annotated[str | None, "How long to wait for that. Default: 15m."]

rule = Subject("rule", "Alert on more than final failures.", name="The rule's name.")


@rule.command
def set_(
    cli: Session,
    name: str,
    *,
    when: Annotated[
        Literal[
            "any_failure",
            "timed_out",
            "succeeded",
            "not_finished",
            "orphaned",
            "lagging",
            "running_long",
        ],
        "What it alerts on.",
    ],
    by: Annotated[str | None, "For not_finished: a time of day, such as 08:00."] = None,
    lag: Annotated[str | None, "For lagging: the most that is allowed, such as 5m."] = None,
    factor: Annotated[float | None, "For running_long: times the usual. Default: 3."] = None,
    at_least: Annotated[str | None, "For running_long: nothing shorter is. Default: 1m."] = None,
    timezone: Zone = None,
    tasks: Annotated[list[str] | None, "--task", "A task that it covers. Repeat for more."] = None,
    workflows: Annotated[
        list[str] | None, "--workflow", "A workflow that it covers. Repeat for more."
    ] = None,
    kinds: Annotated[
        list[str] | None, "--kind", "Of instances. Default: all but test and debug."
    ] = None,
    users: Users = None,
    channels: Channels = None,
    escalate_to: EscalateTo = None,
    escalate_after: EscalateAfter = None,
) -> None:
    """Create or replace a rule. With no task or workflow, it covers the whole project."""
    answer = cli.put(
        "alert-rules",
        name,
        when=when,
        by=by,
        lag=lag,
        factor=factor,
        at_least=at_least,
        timezone=timezone,
        tasks=tasks,
        workflows=workflows,
        kinds=kinds,
        users=users,
        channels=channels,
        escalate_to=escalate_to,
        escalate_after=escalate_after,
    )
    cli.done(answer, "Set the rule {name}.")


@rule.listing
def list_(cli: Session) -> None:
    """List the rules."""
    columns = ("name", "when", "by", "lag", "tasks", "workflows", "users", "channels")
    cli.table(cli.page("alert-rules"), *columns)


@rule.command
def delete(cli: Session, name: str) -> None:
    """Delete a rule."""
    cli.done(cli.delete("alert-rules", name), "Deleted the rule {name}.")
