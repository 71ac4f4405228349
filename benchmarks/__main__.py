"""`uv run python -m benchmarks [SUITE ...]`. A suite is a module here that has `figures()`."""

import sys
from importlib import import_module

for suite in sys.argv[1:] or ["workloads"]:
    for figure in import_module(f"benchmarks.{suite}").figures():
        print(figure, flush=True)
