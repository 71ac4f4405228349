import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote

import pytest

from tests.support.clock import eventually
from tests.task_types.running import failure, kill, outputs, run, start, submit

AWKWARD = '../a b?c=1&d#"}, ${token} 销'
SECRET = 's3cr3t/+ "key"'


class Application(ThreadingHTTPServer):
    """Gives its answers in turn, and the last one from then on."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.calls, self.charset = [(200, {})], [], "utf-8"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.calls.append(self)
        answers = self.server.answers
        status, document, *location = answers.pop(0) if len(answers) > 1 else answers[0]
        self.send_response(status)
        for each in location:
            self.send_header("Location", each)
        self.send_header("Content-Type", f"application/json; charset={self.server.charset}")
        self.end_headers()
        self.wfile.write(document if isinstance(document, bytes) else json.dumps(document).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def app(project):
    project.put("secrets/token", {"value": SECRET})
    with Application() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def http(url, **settings):
    return {"type": "http", "url": url, "secrets": "token", **settings}


def test_a_literal_is_sent_as_it_is_written(project, app):
    task = http(app.url, headers={"X-Note": "${literal:${token}}"}, json='["${literal:${x}}"]')
    outputs(project, task, {"x": "1"})
    assert (app.calls[0].headers["X-Note"], app.calls[0].body) == ("${token}", '["${x}"]')


def test_outside_values_stay_data_in_the_url_the_headers_and_the_body(project, app):
    url, headers = app.url + "/jobs/${x}?q=${x}", {"X-Note": "${x}", "X-Key": "${token}"}
    task = http(url, headers=headers, json='{"note": ["<${x}>", ${x}], "n": ${n}}')
    assert outputs(project, task, {"x": AWKWARD, "n": "1"}) == {"status": "200"}
    outputs(project, http(app.url, form={"note": "${x}"}), {"x": AWKWARD})
    outputs(project, http(app.url, body="<a>${x}</a>"), {"x": "</a>&"})

    first, form, markup = app.calls
    assert (first.command, first.path) == ("POST", "/jobs/{0}?q={0}".format(quote(AWKWARD, "")))
    assert first.headers["X-Note"].encode("latin-1").decode() == AWKWARD
    assert first.headers["X-Key"] == SECRET
    assert json.loads(first.body) == {"note": [f"<{AWKWARD}>", AWKWARD], "n": 1}
    assert parse_qs(form.body) == {"note": [AWKWARD]}
    assert markup.body == "<a>&lt;/a&gt;&amp;</a>"


@pytest.mark.parametrize(
    ("path", "settings", "value", "cause"),
    [
        ("${x}", {}, "/a", "cannot say which server"),
        ("/jobs/${x}/run", {}, "..", "would lead elsewhere"),
        ("/", {"headers": {"X-Note": "${x}"}}, "a\r\nX-Other: b", "line break"),
        ("/", {"body": '{"a": "${x}"}'}, '", "b": "', "Use `json` or `form`"),
    ],
)
def test_a_value_that_could_not_stay_data_is_not_sent(project, app, path, settings, value, cause):
    assert cause in failure(project, http(app.url + path, **settings), {"x": value})
    assert not app.calls


def test_it_polls_through_a_setback_until_the_job_is_done(project, app):
    states = [(200, {"state": "busy"}), (503, {}), (200, {"state": "done", "rows": 42})]
    app.answers = [(201, {"job": {"id": "a/1"}}), *states]
    poll = {"url": app.url + "/jobs/${id}", "every": "10ms", "until": "state == 'done'"}
    poll |= {"outputs": {"rows": "rows"}, "fail_if": "state == 'failed'"}
    task = http(app.url, method="POST", outputs={"id": "job.id"}, poll=poll)
    assert outputs(project, task) == {"id": "a/1", "rows": "42", "status": "200"}
    assert [call.path for call in app.calls] == ["/", *["/jobs/a%2F1"] * 3]

    app.answers = [(201, {"job": {"id": 2}}), (200, {"state": "failed", "why": "disk full"})]
    assert "disk full" in failure(project, task)
    app.answers = [(201, {"job": {"id": 3}}), (503, {})]
    assert "A poll was answered with 503" in failure(project, task)


def test_a_location_is_polled_only_on_the_same_server(project, app):
    task = http(app.url, poll={"every": "10ms"})
    app.answers = [(202, {}, "/status"), (202, {}), (200, {})]
    outputs(project, task)
    assert [call.path for call in app.calls] == ["/", "/status", "/status"]
    with Application() as other:
        app.answers = [(202, {}, other.url)]
        assert "another server" in failure(project, task)
        app.answers = [(302, {}, other.url)]
        assert "not followed" in failure(project, task)


def test_a_secret_is_masked_however_it_comes_back(project, app):
    app.answers = [(403, {"sent": SECRET, "url": quote(SECRET, "")})]
    result = run(project, http(app.url + "/?key=${token}"))
    assert "answered with 403" in result.message
    assert "s3cr3t" not in str(result) + str(project.events())
    keeping = http(app.url, expect=403, outputs={"url": "url"})
    assert "'url' holds the secret token" in failure(project, keeping)


def test_no_answer_and_a_kill(project, app):
    app.answers = [(202, {})]
    started = start(project, http(app.url, poll={"every": "1h"}))
    eventually(lambda: len(app.calls) == 2)
    kill(project, started)
    with Application() as silent:
        assert "did not answer" in failure(project, http(silent.url, request_timeout="50ms"))


def test_submit_refuses_what_cannot_work(project, app):
    assert "http://" in submit(project, http("ftp://files"), expect=422)
    assert "mean 'token'" in submit(project, http(app.url + "/${tokn}"), expect=422)
    assert "as text" in submit(project, http(app.url, json={"n": "1"}), expect=422)
    assert "JMESPath" in submit(project, http(app.url, outputs={"a": "a =="}), expect=422)


def test_an_answer_keeps_its_digits_and_is_read_in_its_charset(project, app):
    document = '{"sum": 12345678901234567.89, "p": 0.10, "name": "数据"}'
    app.answers, app.charset = [(200, document.encode("gbk"))], "gbk"
    wanted = {"sum": "sum", "is_tenth": "p == `0.1`", "name": "name"}

    found = outputs(project, http(app.url, outputs=wanted))

    assert [found[name] for name in wanted] == ["12345678901234567.89", "true", "数据"]
