"""Reporting a run that was started, and staying with it until it ends."""

from itertools import count
from shlex import quote

from api.cli import layouts, terminal
from api.cli.failures import Failure
from api.cli.session import Session
from api.cli.tables import table
from flowledger.values import Document

DONE = ("succeeded", "not_selected")
ENDED = (*DONE, "failed", "killed", "skipped")
MOST_SHOWN = 50
POLL_SECONDS = 1
POLLS_BEFORE_EXPLAINING = 3


def started(cli: Session, run: Document, wait: bool) -> None:
    if not wait or cli.dry_run:
        cli.done(run, "Started {id}.")
        return
    cli.notes(run)
    terminal.tell(f"Started {run['id']}.")
    follow(cli, run["id"])


def follow(cli: Session, id: str) -> None:
    where = f"{id} --project {quote(cli.project)}"
    try:
        run = _until_it_ends(cli, id)
    except KeyboardInterrupt:
        terminal.tell(f"\nThe run goes on. To stop it: flowledger runs cancel {where}")
        raise
    show_run(cli, run)
    if run["state"] != "succeeded":
        raise Failure(f"The run did not succeed. For the cause: flowledger explain {where}")


def show_run(cli: Session, run: Document) -> None:
    cli.show(run, lambda run: _described(cli, run))


def obstacles(cli: Session, run: str) -> list[Document]:
    """An explanation for each cause that holds the run up."""
    stuck = cli.get("instances", run=run, state=["failed", "killed", "frozen"], limit=10)["items"]
    stuck = stuck or cli.get("instances", run=run, state="waiting", limit=1)["items"]
    explained = (cli.get("instances", instance["id"], "explain") for instance in stuck)
    return list({each["command"]: each for each in explained}.values())


def _until_it_ends(cli: Session, id: str) -> Document:
    with terminal.progress("Instances") as advance:
        counts, moved_at = None, 0
        for poll in count():
            run = cli.get("runs", id, wait=POLL_SECONDS)
            if run["state"] != "running":
                break
            if run["counts"] != counts or "running" in run["counts"]:
                counts, moved_at = run["counts"], poll
                advance(sum(counts.get(state, 0) for state in ENDED), sum(counts.values()))
            elif poll - moved_at == POLLS_BEFORE_EXPLAINING:
                for obstacle in obstacles(cli, id):
                    terminal.tell(layouts.explanation(obstacle))
    return run


def _described(cli: Session, run: Document) -> str:
    """A big run shows only the instances that are not done."""
    counts = run["counts"]
    is_big = sum(counts.values()) > MOST_SHOWN
    states = [state for state in counts if state not in DONE or not is_big]
    page = cli.get("instances", run=run["id"], state=states, limit=MOST_SHOWN) if states else {}
    instances = sorted(
        page.get("items", ()),
        key=lambda each: (each["scheduled_at"], not each["started_at"], each["started_at"] or ""),
    )
    totals = ", ".join(f"{number:,} {state}" for state, number in counts.items())
    summary = f"{run['id']} {run['state']} ({totals})."
    return f"{table(instances, *layouts.INSTANCES)}\n{summary}" if instances else summary
