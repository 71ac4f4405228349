"""A mirror whose slot is a file in a folder, and which does what other files there tell it."""

import time
from datetime import UTC, datetime
from pathlib import Path

from domain.task_types.base import Leftovers, Mirror
from infra.worker.running import Failed, Halted


class Toy(Mirror):
    name = "toy"
    runner = __name__

    folder: str = "shop"
    note: str = ""

    def leftovers(self, task_id, engines):
        return Leftovers(self.folder, f"DROP SLOT {task_id};")


def run(task):
    folder = Path(task.job.settings["folder"])
    match task.job.chore:
        case "drop":
            (folder / "slot").unlink()
        case "measure":
            task.set_outputs({"wal_bytes": str(3 * 2**20)})
        case "compare":
            print("Compared orders.")
            if (folder / "differs").exists():
                raise Failed("orders differs.")
        case None:
            (folder / "slot").touch()
            while task.job.resyncs or not (folder / "broken").exists():
                rows = {"orders": 7 + task.job.resyncs}
                task.report(lag_seconds=0.25, passed=datetime.now(UTC), wal_bytes=56, rows=rows)
                time.sleep(0.05)
            raise Halted("Its slot is gone.")
