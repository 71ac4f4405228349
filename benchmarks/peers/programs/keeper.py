"""Runs a command, and ends all its descendants when it ends or when standard input closes.

The input closes however the benchmark ends, even by SIGKILL. Airflow's tasks leave their process
group, so descendants are found by parentage, and orphans are adopted to keep that whole.
"""

import select
import subprocess
import sys
from contextlib import suppress

import psutil

from infra.system.linux import adopt_orphans


def end_descendants() -> None:
    end = psutil.Process.terminate
    while family := psutil.Process().children(recursive=True):
        for each in family:
            with suppress(psutil.NoSuchProcess):
                end(each)
        psutil.wait_procs(family, timeout=2)
        end = psutil.Process.kill


adopt_orphans()
print("starting", flush=True)
command = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=sys.stderr)
try:
    while command.poll() is None and not select.select([sys.stdin], [], [], 0.5)[0]:
        pass
finally:
    end_descendants()
