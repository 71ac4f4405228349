from tests.support.client import shell


def test_nothing_starts_until_scheduling_resumes(start_server, clock):
    api = start_server(clock).admin
    api.apply("ticking", {"a": shell()}, schedule={"cycle": "day", "at": "02:00"})
    api.apply("manual", {"a": shell()})
    api.post("/scheduling/pause")
    clock.set("2027-01-04T02:00:00Z")
    run = api.post("workflows/manual/run")["id"]

    assert api.get(f"runs/{run}", wait=0.3)["counts"] == {"waiting": 1}
    assert api.items("instances", task="ticking.a") == []

    api.post("/scheduling/resume")

    assert api.finished(run)["state"] == "succeeded"
    assert api.instance("ticking.a", "succeeded")["kind"] == "scheduled"
