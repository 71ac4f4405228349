"""Looks at an object store, and at each engine."""

from tests.waiting.test_waits import start, wait
from tests.waiting.test_watches import sent, watching


def test_an_object_is_waited_for_and_watched(api, bucket):
    api.put("sources/lake", {"url": bucket.url})
    watching(api, bucket.path("in/*.csv"), source="lake")
    assert "the watch of landed" in str(api.delete("sources/lake", expect=409))
    api.apply("w", {"t": wait(path=bucket.path("in/*.csv"), source="lake")})
    run = start(api)
    bucket.put("in/a.csv", b"1")
    assert api.finished(run)["state"] == "succeeded"
    assert api.instance("w.t")["outputs"]["path"] == bucket.path("in/a.csv")
    assert sent(api, 1) == ["a.csv"]
    api.delete("triggers/landed")


def test_only_a_true_value_ends_the_wait(api, new_url):
    api.put("sources/db", {"url": new_url("postgresql")})
    values = {"null": "NULL", "zero": "0.00", "false": "1 = 2", "none": "1 WHERE false"}
    settings = {"source": "db", "timeout": "1ms", "on_timeout": "not_selected"}
    tasks = {name: wait(query=f"SELECT {value}", **settings) for name, value in values.items()}
    api.apply("w", tasks | {"true": wait(query="SELECT true AS ok, 7 AS n;", source="db")})
    assert api.run("w")["counts"] == {"not_selected": 4, "succeeded": 1}
    assert api.instance("w.true")["outputs"] == {"ok": "true", "n": "7"}
