from contextlib import contextmanager


@contextmanager
def nothing_recorded(api):
    """The project's history is the same after the block as before."""
    before = api.get("history", limit=1)["items"]
    yield
    assert api.get("history", limit=1)["items"] == before


def places(problem):
    """The task and field of each error in an answer."""
    return {(error["task"], error["field"]) for error in problem["errors"]}
