"""The entry point: finding the verb, and turning its end into an exit code."""

import os
from collections.abc import Sequence
from importlib import import_module

import click

from api.cli import terminal, verbs
from api.cli.failures import Failure, Refused
from api.cli.session import CLIENT_OPTIONS, wants_json

INTERRUPTED = 130


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        files = (file for folder in verbs.__path__ for file in os.listdir(folder))  # noqa: PTH208
        modules = (file.removesuffix(".py") for file in files if file.endswith(".py"))
        return sorted(name.replace("_", "-") for name in modules if not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        known = self.list_commands(ctx)
        if cmd_name in known:
            name = cmd_name.replace("-", "_")
            command: click.Command = getattr(import_module(f"{verbs.__name__}.{name}"), name)
            return command
        if ctx.resilient_parsing:
            return None
        from difflib import get_close_matches

        hints = (f" Did you mean {name}?" for name in get_close_matches(cmd_name, known, 1))
        raise click.UsageError(f"There is no verb {cmd_name!r}.{''.join(hints)}", ctx)

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except Refused as refusal:
            if wants_json(ctx):
                terminal.say_json(refusal.problem)
            raise


@click.group(
    cls=_Verbs,
    params=list(CLIENT_OPTIONS),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="flowledger", message="flowledger %(version)s")
def flowledger() -> None:
    """Develop, schedule and operate data workflows, on a ledger of all that happened.

    New here? `flowledger demo` shows it at work, and `flowledger serve` starts your own.
    """


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return int(flowledger.main(arguments, "flowledger", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return INTERRUPTED
    except Failure as failure:
        terminal.tell(f"Error: {failure}")
        return failure.exit_code
    except OSError as error:
        terminal.tell(f"Error: {error.strerror}: {error.filename}" if error.filename else error)
        return Failure.exit_code
