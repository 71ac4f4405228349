"""The tests' fault run of a mirror, at length.

`python -m benchmarks.replication_faults [FAULTS [SEED [SOURCE [TARGET]]]]`, where each engine is
postgresql or mysql.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from tests.replication.faults import fault_run


def figures(faults: int = 100, seed: int = 1, *engines: str) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(prefix="flowledger-faults-") as folder:
        outcome = fault_run(Path(folder), seed, faults, *engines)
    yield Figure("Faults injected", outcome.struck.total(), "faults")
    yield Figure("Transactions mirrored", outcome.transactions, "")
    yield Figure("Reads of the target meanwhile", outcome.reads, "reads")
    yield Figure("Violations", len(outcome.violations), "", 0)
    print(*outcome.violations[:50], sep="\n", file=sys.stderr)


if __name__ == "__main__":
    for figure in figures(*map(int, sys.argv[1:3]), *sys.argv[3:]):
        print(figure, flush=True)
