import json
import os
import pty
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import click
import pytest

from api.cli.main import flowledger
from api.cli.tables import table
from tests.support.cli import invoke
from tests.support.client import shell
from tests.support.servers import FLOWLEDGER, clean_environment

HOSTILE = "[bold]\x1b]0;title\x07\x9b2J\u202e{x}\rfake"


def every_verb(command=flowledger, path=()):
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from every_verb(command.get_command(context, name), (*path, name))


def test_every_verb_argument_and_option_is_explained():
    for path, command in every_verb():
        assert command.help, path
        assert all(parameter.help for parameter in command.params), path
        assert invoke(*path, "--help").code == 0


def test_version_mistakes_and_completion():
    assert invoke("--version").out.startswith("flowledger 0.")
    assert "Did you mean 'task'?" in invoke("tsak").err
    assert invoke("run", "w", "--param", "day").code == 2
    assert "_FLOWLEDGER_COMPLETE" in invoke("completion", "zsh").out
    env = {
        "_FLOWLEDGER_COMPLETE": "bash_complete",
        "COMP_WORDS": "flowledger task fr",
        "COMP_CWORD": "2",
    }
    assert subprocess.check_output([FLOWLEDGER], env=env, text=True) == "plain,freeze\n"


def test_client_verbs_load_no_server_code():
    script = "import sys; from api.cli.main import main; main(['--help']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1]
    heavy = {"pydantic", "domain", "commands", "projections", "infra", "httpx", "rich", "yaml"}
    assert not heavy & set(loaded.split())


def test_users_text_stays_text(cli, api):
    api.apply("w", {"a": shell(f"# {HOSTILE}", description=HOSTILE)})
    cli("task", "freeze", "w.a", "--reason", HOSTILE + "\nforged row")
    for verb in (
        ("history", "w"),
        ("task", "show", "w.a"),
        ("events",),
        ("workflow", "show", HOSTILE),
    ):
        result = invoke(*verb, **cli.variables)
        assert "[bold]\\x1b]0;title\\x07\\x9b2J\\u202e{x}\\rfake" in result.out + result.err
        assert "\nforged" not in result.out or "show" in verb
    printed = cli("task", "show", "w.a", "--json").out
    assert printed.replace("\n", "").isprintable()
    assert json.loads(printed)["definition"]["description"] == HOSTILE


def test_a_log_cannot_steer_a_terminal(cli, api, tmp_path):
    api.apply("w", {"a": shell(r"printf '\e[31mred\e[0m \e]0;title\a\n'")})
    api.run("w")
    screen, line = pty.openpty()
    env = clean_environment(tmp_path, **cli.variables)
    subprocess.run([FLOWLEDGER, "logs", "w.a"], env=env, stdout=line, check=True)
    assert os.read(screen, 1000) == b"red \\x1b]0;title\\x07\r\n"
    os.close(screen), os.close(line)


def test_a_name_cannot_reach_another_route(cli, api):
    api.apply("w", {"a": shell()})
    for name in ("w.a/history", "..", "", "w.a?force=true", "w.a#", "\udcff"):
        cli("task", "show", name, expect=1)


def test_lists_are_paged(cli, api, monkeypatch):
    monkeypatch.setattr("api.cli.session.PAGE_SIZE", 2)
    api.apply("w", {name: shell() for name in "abcde"}, submit=False)
    some = cli("task", "list", "--limit", 3)
    assert len(some.out.splitlines()) == 4
    assert "There are more" in some.err
    assert [task["name"] for task in cli.json("task", "list", "--all")["items"]] == list("abcde")


def test_wide_characters_line_up():
    assert (
        table([{"a": "销售", "b": 1}, {"a": "x", "b": 0}], "a", "b") == "A     B\n销售  1\nx     0"
    )


@pytest.fixture
def flaky():
    """A server that answers with each of `statuses` in turn. With None, it hangs up."""
    statuses, keys = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            keys.append(self.headers["Idempotency-Key"])
            if status := statuses.pop(0):
                answer = {"status": status, "detail": "Busy.", "changed": False, "notes": []}
                self.send_response_only(status)
                self.send_header("Content-Type", "application/problem+json")
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}", statuses, keys
        server.shutdown()


def test_a_command_is_retried_briefly_under_one_key(flaky, monkeypatch):
    monkeypatch.setattr("flowledger.connection.RETRY_PAUSES", (0, 0))
    url, statuses, keys = flaky
    statuses += [503, None, 200, 503, 503, 503]
    freeze = ("task", "freeze", "a", "--url", url, "--token", "t")
    assert invoke(*freeze).code == 0
    assert invoke(*freeze) == (1, "", "Error: Busy.\n")
    assert [keys.count(key) for key in dict.fromkeys(keys)] == [3, 3]
