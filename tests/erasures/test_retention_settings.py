import pytest


def test_a_project_keeps_everything_until_told_otherwise(api):
    assert (api.get("")["keep_values"], api.get("")["keep_logs"]) == (None, None)
    changed = api.patch("", {"keep_values": "720h", "keep_logs": "7d"})
    assert (changed["keep_values"], changed["keep_logs"]) == ("30d", "7d")
    assert not api.patch("", {"keep_values": "30d"})["changed"]
    assert api.patch("", {"timezone": "Asia/Tokyo"})["keep_values"] == "30d"
    assert api.patch("", {"keep_values": None})["keep_values"] is None
    assert api.patch("", {"keep_logs": "forever"})["keep_logs"] is None
    assert not api.patch("", {"keep_logs": "for ever"})["changed"]


@pytest.mark.parametrize(("written", "advice"), [(30, "30d"), ("a month", "not a duration")])
def test_an_unclear_retention_is_refused(api, written, advice):
    assert advice in api.patch("", {"keep_values": written}, expect=422)["detail"]


@pytest.mark.parametrize("setting", ["keep_values", "keep_logs"])
def test_in_standard_mode_a_retention_waits_for_a_second_admin(api, setting):
    api.patch("", {"mode": "standard"})
    answer = api.patch("", {setting: "1d"})
    assert answer[setting] is None
    api.new_user("admin").post(f"releases/{answer['release']}/approve")
    assert api.get("")[setting] == "1d"
