"""The entry point: running a verb, and turning its end into an exit code."""

from collections.abc import Sequence

import click

from api.cli import terminal
from api.cli.contents import Contents
from api.cli.failures import Failure, Refused
from api.cli.shared_options import CLIENT_OPTIONS, wants_json

INTERRUPTED = 130


class _Flowledger(Contents):
    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except Refused as refusal:
            if wants_json(ctx):
                terminal.say_json(refusal.problem)
            raise


@click.group(
    cls=_Flowledger,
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
