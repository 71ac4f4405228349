"""Triggers that watch for files."""

import asyncio

import pytest

from infra.task_types.wait.waiting import watch
from infra.worker.jobs import Job
from tests.support.alerts import alerts
from tests.support.client import shell
from tests.support.clock import eventually


def watching(api, path, expect=200, **settings):
    body = {"cycle": "day", "watch": {"path": str(path), "every": "100ms", **settings}}
    return api.put("triggers/landed", body, expect=expect)


def sent(api, count):
    def names():
        return sorted(each["payload"]["name"] for each in api.items("triggers/landed/occurrences"))

    return eventually(lambda: len(found := names()) >= count and found)


def test_each_file_starts_one_run_through_a_restart(start_server, tmp_path):
    server, inbox = start_server(), tmp_path / "in"
    api = server.admin
    inbox.mkdir()
    watching(api, inbox / "*.csv")
    tasks = {"load": shell('echo "loading $path"', params={"path": ""})}
    api.apply("w", tasks, type="triggered", listens=["landed"])
    for name in ("a.csv", "a.txt", ".b.csv"):
        (inbox / name).touch()
    api.instance("w.load", "succeeded")
    assert f"loading {inbox}/a.csv" in api.log("w.load")
    server.stop()

    (inbox / "a.csv").chmod(0o644)
    (inbox / "b.csv").touch()
    api = start_server().admin
    assert sent(api, 2) == ["a.csv", "b.csv"]
    watching(api, inbox / "*")
    assert sent(api, 3) == ["a.csv", "a.txt", "b.csv"]


def test_a_file_is_told_of_once_it_is_unchanged_at_two_looks(tmp_path, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    contents, told = ["a", "ab", "abc", None, None, "abcd", None], []

    class Writer:
        looks = 0

        async def run(self, place, look, seconds):
            if self.looks == len(contents):
                raise asyncio.CancelledError
            if content := contents[self.looks]:
                (tmp_path / "f").write_text(content)
            self.looks += 1
            return look()

        def in_background(self, act):
            pass

    settings = {"path": str(tmp_path), "source": None, "every": 0}
    job, pacer = Job("j", "p", "watch", "", {}, settings=settings), Writer()
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(
            watch(job, pacer, lambda f: told.append((pacer.looks, *(e["size"] for e in f.files))))
        )
    assert told == [(1,), (4, "3"), (7, "4")]


def test_one_that_cannot_look_alerts_until_it_can(api, tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path / "loop")
    watching(api, tmp_path / "loop" / "*")
    assert "cannot be read" in alerts(api, kind="triggers_missed")[0]["text"]

    watching(api, tmp_path / "in" / "*")

    [alert] = alerts(api, state="resolved")
    assert alert["resolution"] == "It can look again."
    api.delete("triggers/landed")


def test_what_cannot_be_watched_is_refused(api):
    assert "is relative" in str(watching(api, "in/*", 422))
    assert "needs `source`" in str(watching(api, "s3://in/*", 422))
    assert "no source 'lake'" in str(watching(api, "s3://in/*", 422, source="lake"))
    assert "Nothing fills" in str(watching(api, "/in/${yyyyMMdd}", 422))


def test_in_standard_mode_a_watch_waits_for_a_release(api):
    api = api.new_project(mode="standard")
    assert watching(api, "/nowhere/*")["watch"] is None
    [release] = api.items("releases")
    api.new_user("operator").post(f"releases/{release['id']}/approve")
    assert api.get("triggers/landed")["watch"]["path"] == "/nowhere/*"
    api.delete("triggers/landed")


@pytest.mark.slow
def test_two_servers_that_are_told_of_one_file_send_it_once(start_server, tmp_path):
    first = start_server(lease_seconds=1)
    (inbox := tmp_path / "in").mkdir()
    watching(first.admin, inbox)
    (inbox / "a").touch()
    assert sent(first.admin, 1) == ["a"]
    api = start_server(lease_seconds=1).admin
    first.stop()
    (inbox / "b").touch()
    assert sent(api, 2) == ["a", "b"]
