import json
from contextlib import ExitStack, contextmanager
from itertools import islice

import pytest

from infra.reactors.subscribers import broadcast
from tests.support.client import shell
from tests.support.clock import eventually


@contextmanager
def stream(client, headers=None, **query):
    headers = {"Authorization": f"Bearer {client.token}", **(headers or {})}
    url = "/api/v1/events/stream"
    with client.http.stream("GET", url, headers=headers, params=query, timeout=20) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        lines = response.iter_lines()
        assert next(lines) == "retry: 1000"
        yield _events(lines)


def _events(lines):
    for line in lines:
        if line.startswith("id: "):
            event = json.loads(next(lines).removeprefix("data: "))
            assert line == f"id: {event['position']}"
            yield event


def test_a_stream_gives_what_the_feed_does_and_resumes(api):
    api.save("before", shell())
    with stream(api, project=api.project) as events:
        api.new_project().save("elsewhere", shell())
        api.save("after", shell())
        expected = api.events()
        assert list(islice(events, len(expected))) == expected

    resume = {"Last-Event-ID": expected[1]["position"]}
    with stream(api, resume, project=api.project, after=0) as events:
        assert list(islice(events, len(expected) - 2)) == expected[2:]


def test_a_member_is_sent_only_what_they_may_read_and_chose(api):
    auditor, other = api.new_user("auditor"), api.new_project()
    auditor.get("/events/stream", project=other.project, expect=404)
    auditor.get("/events/stream", type="task.savd", expect=422)

    with stream(auditor, type="task.saved", from_now=True) as events:
        other.save("hidden", shell())
        api.save("shown", shell())

        event = next(events)
        assert (event["type"], event["data"]["task"]) == ("flowledger.task.saved", "shown")


def test_a_user_takes_at_most_half_of_the_streams_that_others_leave(admin, monkeypatch):
    monkeypatch.setattr(broadcast, "MOST_SUBSCRIBERS", 4)
    ana, bo, cy = (admin.new_user("auditor") for _ in range(3))

    with ExitStack() as held:
        for user, share, status in [(ana, 2, 429), (bo, 1, 429), (cy, 1, 503)]:
            for _ in range(share):
                held.enter_context(stream(user))
            assert "streams open" in user.get("/events/stream", expect=status)["detail"]

    def is_let_in():
        headers = {"Authorization": f"Bearer {ana.token}"}
        with ana.http.stream("GET", "/api/v1/events/stream", headers=headers) as answer:
            return answer.is_success

    eventually(is_let_in)


@pytest.mark.parametrize("loss", ["token", "role"])
def test_a_stream_ends_with_its_token_or_role(api, loss):
    auditor = api.new_user("auditor")
    with stream(auditor, type="task", from_now=True) as events:
        if loss == "token":
            api.delete(f"/users/{auditor.name}/tokens/{auditor.token.partition('.')[0]}")
        else:
            api.put(f"members/{auditor.name}", {"roles": ["sender"]})
        api.save("later", shell())

        assert list(events) == []


def test_a_stream_ends_when_its_token_expires(start_server, clock):
    admin = start_server(clock).admin
    auditor = admin.new_user("auditor")
    auditor.token = admin.post(f"/users/{auditor.name}/tokens", {"expires_in": "1h"})["token"]
    with stream(auditor, from_now=True) as events:
        clock.advance(hours=2)
        admin.save("later", shell())

        assert list(events) == []


def test_a_subscriber_that_stalls_holds_no_memory_and_misses_nothing(api, monkeypatch):
    monkeypatch.setattr(broadcast, "TAIL_BYTES", 500_000)
    chosen = {"project": api.project, "type": "task.saved", "from_now": True}
    with stream(api, **chosen) as stalled, stream(api, **chosen) as brisk:
        for number in range(50):  # more than the sockets between them can hold
            api.save("big", shell(f"# {number} " + "x" * 200_000))
            assert next(brisk)["data"]["version"] == f"s{number + 1}"

        for shared in broadcast._OF_SERVERS.values():
            assert sum(len(event.envelope) for event in shared._tail) <= 500_000
        versions = [event["data"]["version"] for event in islice(stalled, 50)]
        assert versions == [f"s{number + 1}" for number in range(50)]
