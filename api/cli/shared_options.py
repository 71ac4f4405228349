"""The options that whole kinds of verbs take. A `Session` has their values."""

from typing import Any

import click


def _shared(*flags: str, **settings: Any) -> click.Option:
    """It may stand before or after the verb. Either way it ends up in the context's `meta`."""

    def keep(ctx: click.Context, option: click.Parameter, value: Any) -> None:
        name, source = str(option.name), ctx.get_parameter_source(str(option.name))
        if value and (source is click.ParameterSource.COMMANDLINE or name not in ctx.meta):
            ctx.meta[name] = value

    return click.Option(flags, expose_value=False, callback=keep, show_envvar=True, **settings)


CLIENT_OPTIONS = (
    _shared("--json", is_flag=True, help="Print the server's answer as JSON."),
    _shared("--project", envvar="FLOWLEDGER_PROJECT", help="The project, if not `default`."),
    _shared("--url", envvar="FLOWLEDGER_URL", help="The server, if not this machine's."),
    _shared("--token", envvar="FLOWLEDGER_TOKEN", help="Who you are, if not its admin."),
)
COMMAND_OPTIONS = (
    _shared("--reason", help="Why. It is kept in the history."),
    _shared("--dry-run", is_flag=True, help="Show what would happen, and change nothing."),
)
PAGING_OPTIONS = (
    _shared("--limit", type=click.IntRange(1), metavar="N", help="At most N rows. Default: 100."),
    _shared("--all", is_flag=True, help="Every row."),
)


def wants_json(ctx: click.Context) -> bool:
    return bool(ctx.meta.get("json"))
