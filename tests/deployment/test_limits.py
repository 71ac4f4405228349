import socket

import pytest

from api.http import guard, limits
from api.http.limits import MAX_HEAD_BYTES, Allowance
from domain.kernel.errors import TooMany


def test_a_user_past_the_rate_is_refused_and_others_are_not(start_server):
    admin = start_server(rate_limit=2).admin
    other = admin.new_user("auditor")

    answers = [other.send("GET", "tasks") for _ in range(40)]

    assert {answer.status_code for answer in answers[:9]} == {200}
    refusal = next(answer for answer in answers if answer.status_code != 200)
    assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1")
    assert "FLOWLEDGER_RATE_LIMIT" in refusal.json()["detail"]
    admin.get("tasks")
    assert {admin.http.get("/healthz").status_code for _ in range(20)} == {200}


def test_the_rate_holds_over_time_and_refusals_cost_nothing():
    now, admitted = 0.0, 0
    user = Allowance(100, lambda: now)
    for step in range(10_000):
        now = step / 1000
        try:
            user.admit()
        except TooMany:
            continue
        admitted += 1
        user.release(0)
    assert admitted == pytest.approx(100 * (10 + limits.BURST_SECONDS), abs=2)


def test_waiting_requests_are_bounded_until_one_is_answered():
    user = Allowance(None)
    for _ in range(limits.MOST_REQUESTS_IN_FLIGHT):
        user.admit()
    with pytest.raises(TooMany, match="5,000 requests waiting"):
        user.admit()
    user.release(0)
    user.admit()


def test_a_body_counts_only_while_it_is_in_hand(api, monkeypatch):
    monkeypatch.setattr(limits, "MOST_BYTES_IN_FLIGHT", 2**20)
    for _ in range(3):
        api.put("resources/big", b"x" * (2**20 + 1), expect=429)
        api.put("resources/fits", b"x" * 2**20)


def test_a_full_queue_of_commands_answers_503(api, monkeypatch):
    monkeypatch.setattr("infra.ledger.bus.MOST_COMMANDS_WAITING", 0)
    refusal = api.send("PUT", "folders/a")
    assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "1")
    assert api.items("tasks") == []


def test_headers_that_never_end_are_refused(api):
    start = b"GET /healthz HTTP/1.1\r\nX-Long: "
    with socket.create_connection(("127.0.0.1", api.http.base_url.port), 60) as connection:
        connection.sendall(start.ljust(MAX_HEAD_BYTES + 1, b"x"))
        assert b"headers are at most 1 MiB" in connection.makefile("rb").read()


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"a":' * 65 + b"1" + b"}" * 65, 422, "nested at most 64"),
        (b"[" * 1000 + b'"\\u0000"' + b"]" * 1000, 422, "nested at most 64"),
        (b"[" * 100_000, 422, "not valid JSON"),
        (b"[" + b"0," * guard.MAX_VALUES + b"0]", 413, "1,000,000 values"),
        (b" " * (guard.MAX_BODY_BYTES + 1), 413, "32 MiB"),
    ],
    ids=["deep", "deep with a NUL", "deeper than the parser goes", "many values", "large"],
)
def test_a_body_past_a_limit_is_refused_with_the_limit(api, body, status, cause):
    assert cause in api.post("apply", body, expect=status)["detail"]
