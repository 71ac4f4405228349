"""What needs attention, and the lists of what has run."""

from asyncio import gather

from api.console.visit import Values, Visit, page

SHOWN = 8
_IN_PRODUCTION = ["scheduled", "manual", "triggered", "backfill", "continuous"]


@page("", "operate/overview")
async def overview(visit: Visit) -> Values:
    states = ("failed", "running", "waiting", "frozen")
    lists = await gather(
        *(visit.get("instances", state=state, kind=_IN_PRODUCTION, limit=99) for state in states)
    )
    by_state = dict(zip(states, lists, strict=True))
    return {
        "by_state": by_state,
        "stuck": (by_state["failed"]["items"] + by_state["frozen"]["items"])[:SHOWN],
        "runs": await visit.items("runs", limit=SHOWN),
        "alerts": await visit.items("alerts", limit=5),
        "releases": await visit.items("releases", state="pending", limit=99),
        "baselines": await visit.items("baselines"),
        "changes": await visit.items("history", type="task.*,release.*", limit=SHOWN),
        "scheduling": await visit.get("/scheduling"),
    }


@page("/instances", "operate/instances")
async def instances(visit: Visit) -> Values:
    return await _searched(visit, "instances")


@page("/tasks", "operate/tasks")
async def tasks(visit: Visit) -> Values:
    return await _searched(visit, "tasks")


async def _searched(visit: Visit, things: str) -> Values:
    return {
        "found": await visit.listing(things, by=("q", "view", "task", "run", "workflow")),
        "views": [view for view in await visit.items("views") if view["list"] == things],
    }


@page("/instances/{id}", "operate/instance")
async def instance(visit: Visit, id: str) -> Values:
    instance = await visit.get("instances", id)
    is_parent = instance["children"] is not None
    return {
        "instance": instance,
        "children": is_parent and await visit.listing("instances", by=("state",), parent=id),
        "explanation": await visit.get("instances", id, "explain"),
        "timeline": await visit.get("instances", id, "timeline", limit=200),
    }


@page("/triggers", "operate/triggers")
async def triggers(visit: Visit) -> Values:
    return {
        "found": await visit.listing("triggers"),
        "set_aside": await visit.items("set-aside", limit=20),
    }


@page("/triggers/{name}", "operate/trigger")
async def trigger(visit: Visit, name: str) -> Values:
    return {
        "trigger": await visit.get("triggers", name),
        "found": await visit.listing("triggers", name, "occurrences"),
    }


@page("/alerts", "operate/alerts")
async def alerts(visit: Visit) -> Values:
    found = await visit.listing("alerts", by=("state",))
    return {"found": found, "rules": await visit.items("alert-rules")}


@page("/alerts/{id}", "operate/alert")
async def alert(visit: Visit, id: str) -> Values:
    return {"alert": await visit.get("alerts", id)}


@page("/baselines", "operate/baselines")
async def baselines(visit: Visit) -> Values:
    found = await visit.listing("baselines")
    name = visit.args.get("name") or next((each["name"] for each in found["items"]), None)
    return {
        "found": found,
        "chosen": name,
        "forecast": name and await visit.attempt("baselines", name, "forecast"),
    }
