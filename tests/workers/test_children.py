from tests.support.client import shell


def test_subtasks_and_keys_run_on_a_remote_worker(start_server, redis, start_worker):
    server = start_server(celery_broker_url=redis.url)
    api, each = server.admin, shell("echo $key", after="a", for_each=["x", "y"])
    api.apply("w", {"t": {"type": "composite", "tasks": {"a": shell(), "b": each}}})
    start_worker(server.url)

    assert api.run("w")["counts"] == {"succeeded": 5}

    keys = {each["key"]: each["id"] for each in api.items("instances") if each["key"]}
    assert api.get(f"instances/{keys['y']}/log") == "y\n"
