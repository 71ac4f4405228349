"""Copying rows, a batch at a time, so that the target has all of them or stays as it was."""

import shutil
from contextlib import suppress
from pathlib import Path

from domain.task_types.sync import Sync
from infra.databases.connecting import warm_up
from infra.task_types.sync.replacing import replacing
from infra.worker.running import Failed, RunningTask, require

__all__ = ["run", "warm_up"]

Sync.model_rebuild()
with suppress(ModuleNotFoundError):  # a plain file needs no pyarrow
    import pyarrow

    from infra.task_types.sync.copying import copy_rows

    pyarrow.enable_signal_handlers(False)
    pyarrow.array([""])  # the first one imports pandas, if that is installed


def run(task: RunningTask) -> None:
    sync = Sync.model_validate(task.job.settings)
    origin, to = sync.origin, sync.to
    if origin is None or to is None:
        raise Failed("Say where it reads and writes, in `from` and `to`.")
    try:
        if origin.file and to.file and "plain" in (origin.format, to.format):
            with Path(origin.file).open("rb") as content, replacing(Path(to.file)) as copy:
                shutil.copyfileobj(content, copy)
                task.set_outputs({"bytes": str(copy.tell())})
        else:
            require("pyarrow", "sync")
            copy_rows(task, sync, origin, to)
    except OSError as error:
        raise Failed(
            ": ".join(map(str, filter(None, (error.filename, error.strerror or error))))
        ) from None
    print("Done.")
