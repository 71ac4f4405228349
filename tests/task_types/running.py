"""One task of any type, in a workflow of its own."""

from itertools import count

from tests.task_types.warehouse import ran

_numbers = count()


def submit(api, task, expect=200, **settings):
    workflow = f"one{next(_numbers)}"
    answer = api.apply(workflow, {"t": task}, expect=expect, **settings)
    return workflow if expect == 200 else str(answer)


def start(api, task, outside=None, **settings):
    task = {"params": dict.fromkeys(outside or {}, "")} | task
    return api.post(f"workflows/{submit(api, task, **settings)}/run", {"params": outside or {}})


def run(api, task, outside=None, **settings):
    started = start(api, task, outside, **settings)
    for _ in range(4):  # on a busy machine a JVM takes minutes
        api.get(f"runs/{started['id']}", wait=60)
    return ran(api, started)


def outputs(api, task, outside=None, **settings):
    result = run(api, task, outside, **settings)
    assert result.state == "succeeded", f"{result.message}\n{result.log}"
    return result.outputs


def failure(api, task, outside=None, **settings):
    result = run(api, task, outside, **settings)
    assert result.state == "failed", result
    assert "Traceback" not in result.log, result.log
    return result.message


def kill(api, started):
    [instance] = api.items("instances", run=started["id"])
    api.post(f"instances/{instance['id']}/kill")
    assert ran(api, started).state == "killed"


def log_so_far(api, started):
    [instance] = api.items("instances", run=started["id"])
    return api.send("GET", f"instances/{instance['id']}/log").text
