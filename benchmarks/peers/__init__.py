"""Flowledger beside Airflow and DBOS: the same workloads on the same PostgreSQL, in one run.

`python -m benchmarks peers` runs it all. `python -m benchmarks.peers --help` has the options.
"""

from benchmarks.peers.comparison import figures

__all__ = ["figures"]
