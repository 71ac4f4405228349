"""The verbs of `flowledger`: one for each module in `verbs`, loaded when it is asked for."""

import os
from importlib import import_module

import click

from api.cli import verbs

SECTIONS = {
    "Start": "demo serve console whoami completion",
    "Develop": "apply workflow task diff batch release preview tree folder format schema",
    "Keep what tasks use": "source secret resource script function calendar trigger",
    "Run and operate": "run backfill runs instance logs explain view alert baseline lineage",
    "Audit": "history events audit",
    "Administer": (
        "project user member token resource-group webhook kafka worker scheduling backup restore "
        "rebuild outage"
    ),
}


class Contents(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        files = (file for folder in verbs.__path__ for file in os.listdir(folder))  # noqa: PTH208
        modules = (file.removesuffix(".py") for file in files if file.endswith(".py"))
        return sorted(name.replace("_", "-") for name in modules if not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        known = self.list_commands(ctx)
        if cmd_name in known:
            return _loaded(cmd_name)
        if ctx.resilient_parsing:
            return None
        raise click.NoSuchCommand(cmd_name, possibilities=known, ctx=ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = {title: names.split() for title, names in SECTIONS.items()}
        placed = {name for names in sections.values() for name in names}
        if others := [name for name in self.list_commands(ctx) if name not in placed]:
            sections["Other"] = others
        width = max(map(len, placed))
        for title, names in sections.items():
            with formatter.section(title):
                rows = [(name.ljust(width), _loaded(name).short_help or "") for name in names]
                formatter.write_dl(rows)


def _loaded(verb: str) -> click.Command:
    name = verb.replace("-", "_")
    command: click.Command = getattr(import_module(f"{verbs.__name__}.{name}"), name)
    return command
