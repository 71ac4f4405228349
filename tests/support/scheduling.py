"""Short ways to say, in a `world`, what is scheduled and what became of it."""

from commands.projects.calendars import set_calendar
from commands.projects.settings import configure
from commands.runs import backfills
from domain.instances.instance import Instance
from domain.schedules.calendars import Calendar
from projections.queries.backfill_plans import BackfillRequest, plan_backfill

HOURLY = {"cycle": "hour"}


def daily(at, **more):
    return {"cycle": "day", "at": at, **more}


def short(moment):
    """The day of the month and the time, in UTC."""
    return moment[8:16].replace("T", " ") if isinstance(moment, str) else f"{moment:%d %H:%M}"


def states(world, task):
    return {short(view["scheduled_at"]): view["state"] for view in world.instances(task)}


def ran(world, failing=()):
    """Run all that can. Each is named like `w.a 04 02:00`, and fails if that is in `failing`."""

    def name(instance):
        return f"{instance.task} {short(instance.scheduled_at)}"

    return [*map(name, world.run_all(lambda i: "error" if name(i) in failing else "succeeded"))]


def instance_at(world, task, when):
    view = [view for view in world.instances(task) if short(view["scheduled_at"]) == when][-1]
    return world.do(lambda work: work.load(Instance, view["id"]))


def generate(world, generation):
    world.do(configure, "default", {"generation": generation})


def calendar(world, name, **dates):
    world.do(set_calendar, "default", name, Calendar(**dates))


def backfill(world, first, last, project="default", **request):
    def start(work):
        asked = BackfillRequest.model_validate({"from": first, "to": last, **request})
        plan = plan_backfill(work, project, asked)
        return backfills.start(work, project, plan, backfills.slices_of(plan))

    return world.do(start)
