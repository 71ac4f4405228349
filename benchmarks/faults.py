"""The tests' fault run, at length. `python -m benchmarks.faults [FAULTS [SEED [MINUTES]]]`."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from tests.faults.run import fault_run


def figures(faults: int = 500, seed: int = 1, minutes: int = 60) -> Iterator[Figure]:
    folder = Path(tempfile.mkdtemp(prefix="flowledger-faults-"))
    outcome = fault_run(folder, seed, faults, gap=0.8, patience=300, most_seconds=minutes * 60)
    evidence, violations = outcome.evidence, outcome.violations
    failures = [event["data"]["failure"] for event in evidence.of_type("instance.failed")]
    yield Figure("Faults injected", outcome.struck.total(), "faults")
    yield Figure("Connections cut at a commit", outcome.cuts, "cuts")
    yield Figure("Commands acknowledged", len(evidence.acknowledged), "commands")
    yield Figure("Instances that succeeded", len(evidence.of_type("instance.succeeded")), "")
    yield Figure("Attempts lost, and retried", failures.count("lost"), "attempts")
    yield Figure("Events archived meanwhile", outcome.archived, "events")
    yield Figure("Events checked", len(evidence.events), "events")
    yield Figure("From the last fault until all work is done", outcome.seconds_to_settle, "s")
    yield Figure("Violations", len(violations), "", 0)
    if violations:
        print(*violations[:50], f"The logs are in {folder}.", sep="\n", file=sys.stderr)
    else:
        shutil.rmtree(folder)


if __name__ == "__main__":
    for figure in figures(*map(int, sys.argv[1:])):
        print(figure, flush=True)
