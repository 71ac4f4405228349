from commands.work import Work, policy
from domain.instances.instance import SETBACKS, UNFINISHED, Instance
from domain.kernel.aggregates import Change
from domain.kernel.indexes import Index
from domain.runs import run as runs
from domain.runs.run import Run, RunCancelled, RunExtended


@policy(Instance)
def follow_its_instances(work: Work, change: Change[Instance]) -> None:
    if change.before is None or change.before.outcome != change.after.outcome:
        work.afterwards(_conclude, change.after.run, last=True)


@policy(RunExtended, RunCancelled)
def follow_its_growth(work: Work, change: Change[Run]) -> None:
    work.afterwards(_conclude, change.after.id, last=True)


def _conclude(work: Work, run_id: str) -> None:
    def first_in(index: Index) -> Instance | None:
        id = work.find(index, run_id)
        return work.load(Instance, id) if id else None

    run, unfinished = work.load(Run, run_id), first_in(UNFINISHED)
    can_advance = unfinished and unfinished.outcome == "pending"
    work.record(run, runs.conclude(run, unfinished, None if can_advance else first_in(SETBACKS)))
