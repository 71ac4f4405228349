"""Reads that take another road at size must give what the plain one does."""

from projections import touched
from tests.support.client import shell


def test_the_tree_merges_tasks_in_order_wherever_a_page_ends(api):
    for workflow in ("a", "a b", "a-b", "ab"):
        api.apply(workflow, {"x": shell(), "Straße": shell()}, folder="f")
    for name, folder in [("a", "f"), ("aa", "f"), ("x", "f/g"), ("y", "")]:
        api.put(f"tasks/{name}", shell())
        if folder:
            api.post(f"tasks/{name}/move", {"folder": folder})

    def tree(limit, **query):
        items = api.items("tree", limit=limit, **query)
        return [(item["folder"], item["kind"], item["name"]) for item in items]

    whole = tree(100)
    assert (len(whole), whole) == (18, sorted(whole))
    assert tree(3) == whole
    for text in ("X", "f/a.", "/x", "f/", "STRASSE"):
        holding = [item for item in whole if text.casefold() in f"{item[0]}/{item[2]}".casefold()]
        assert tree(2, q=text) == holding, text


def test_a_drafts_graph_follows_a_name_that_changed_hands(api):
    api.put("tasks/up", shell())
    api.apply("w", {"a": shell()})
    api.put("tasks/w.gone", shell())
    api.put("tasks/w.b", shell(after=["up", "gone", "w.a"]))
    api.delete("tasks/w.gone")
    api.put("tasks/w.gone", shell(priority=3))
    position = api.put("tasks/w.up", shell())["position"]

    graph = api.get("workflows/w/graph", view="draft")

    assert {edge["upstream"] for edge in graph["edges"]} == {"w.up", "w.gone", "w.a"}
    assert len(graph["nodes"]) == 4
    assert graph == api.get("workflows/w/graph", view="draft", as_of=position)


def test_a_busy_period_has_the_same_difference(api, monkeypatch):
    api.apply("w", {name: shell() for name in "abc"})
    api.put("triggers/ready", {"cycle": "day"})
    sorted_whole = api.items("difference", **{"from": 1})
    monkeypatch.setattr(touched, "MOST_EVENTS_SORTED", 0)

    assert {item["kind"] for item in sorted_whole} == {"project", "task", "trigger", "workflow"}
    assert api.items("difference", limit=2, **{"from": 1}) == sorted_whole
