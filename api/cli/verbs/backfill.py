from typing import Annotated, Literal

import click

from api.cli.declaring import command
from api.cli.following import started
from api.cli.options import Params, Tasks
from api.cli.session import Session
from api.cli.tables import table
from flowledger.values import Document

Missing = Annotated[
    Literal["refuse", "include", "ignore"], "What to do about upstream instances that are missing."
]


@command
def backfill(
    cli: Session,
    workflow: Annotated[str | None, "All its tasks, unless --task names some."] = None,
    *,
    from_: Annotated[str, "The first date, in the schedule's zone."],
    to: Annotated[str, "The last date, included."],
    tasks: Tasks = None,
    downstream: Annotated[bool, "Also all that depends on them."] = False,
    parallelism: Annotated[int | None, "How many may run at once."] = None,
    order: Annotated[Literal["oldest", "newest"], "Which dates go first."] = "oldest",
    params: Params = None,
    missing_upstream: Missing = "refuse",
    wait: Annotated[bool, "Show progress until it ends, which is the default."] = True,
) -> None:
    """Run a workflow or tasks over a range of dates.

    --dry-run lists the instances with their versions and parameters. Ctrl-C only stops the
    watching: `flowledger runs cancel` stops the backfill.
    """
    if not (workflow or tasks):
        raise click.UsageError("Name a workflow, or give --task.")
    answer = cli.post(
        "backfills",
        workflow=workflow,
        tasks=tasks,
        from_=from_,
        to=to,
        downstream=downstream,
        parallelism=parallelism,
        order=f"{order}_first",
        params=params,
        missing_upstream=missing_upstream,
    )
    if cli.dry_run:
        cli.show(answer, _previewed)
    else:
        started(cli, answer, wait)


def _previewed(run: Document) -> str:
    shown, total = len(run["preview"]), run["backfill"]["total"]
    part = f", of which these are the first {shown:,}" if shown < total else ""
    rows = table(run["preview"], "scheduled_at", "task", "version", "params")
    return f"{rows}\nIt would make {total:,} instances{part}. Nothing was started."
