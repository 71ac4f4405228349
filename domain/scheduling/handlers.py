"""Handlers are the tasks with `run_if: failed`, and the clean-ups, which have `run_if: always`.

Here is what they are told, and what spares them. What they wait for is in `needs.py`.
"""

import json
from collections.abc import Iterable, Iterator

from domain.instances.instance import UNSUCCESSFUL, Instance
from domain.parameters.values import FAILED, FAILURES
from domain.reader import Reader
from domain.scheduling.needs import Need, Needs
from domain.scheduling.versions import version_of

MOST_TOLD = 20
LONGEST_MESSAGE = 500

# Many scripts are refused a value that holds a shell's substitution, and a message may quote one.
_NO_SUBSTITUTIONS = {ord(sign): f"\\u{ord(sign):04x}" for sign in "$`<>"}


def failures_above(reader: Reader, handler: Instance) -> list[Need]:
    """All upstream of it that failed, was killed or skipped, or waits for one that did."""
    above = Needs(reader, handler).ancestry()
    return [need for need in above if need.status and need.status.outcome in UNSUCCESSFUL]


def told_to(reader: Reader, handler: Instance) -> dict[str, str]:
    """The causes, and not what merely waits behind them. Another project's stay unnamed."""
    needs = failures_above(reader, handler)
    ids = {need.status.instance for need in needs if need.status and not need.foreign_edge_to}
    found = sorted(
        reader.load_all(Instance, ids), key=lambda each: (each.state, each.task, each.id)
    )
    causes = [each for each in found if each.state in ("failed", "killed")] or found
    failures: list[dict[str, str | None]] = [
        {
            "task": each.task,
            "instance": each.id,
            "state": each.state,
            "message": (each.message or "")[:LONGEST_MESSAGE],
        }
        for each in causes[:MOST_TOLD]
    ]
    if any(need.foreign_edge_to for need in needs):
        hidden = {"task": "another project", "instance": None, "state": "failed", "message": ""}
        failures.append(hidden)
    names = dict.fromkeys(str(each["task"]) for each in failures)
    as_json = json.dumps(failures, ensure_ascii=False).translate(_NO_SUBSTITUTIONS)
    return {FAILED: ",".join(names), FAILURES: as_json}


def cleans_up(reader: Reader, instance: Instance) -> bool:
    return version_of(reader, instance).definition.run_if == "always"


def is_part_of_a_clean_up(reader: Reader, instance: Instance) -> bool:
    above = reader.load_all(Instance, instance.descent.ancestors if instance.descent else ())
    return any(cleans_up(reader, each) for each in (instance, *above))


def to_stop(reader: Reader, unfinished: Iterable[Instance]) -> Iterator[Instance]:
    """When a run is cancelled, or a parent is stopped."""
    return (each for each in unfinished if not (each.kill_requested or cleans_up(reader, each)))
