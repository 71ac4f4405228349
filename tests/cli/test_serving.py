import json
import socket
import subprocess

import pytest

from api.cli.discovery import Running, announced
from tests.support.cli import invoke
from tests.support.servers import FLOWLEDGER, clean_environment


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The one that `start_process` gives its servers."""
    for kind in ("DATA", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / "home" / kind.lower()))


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_a_server_is_found_while_it_lives(start_process, tmp_path):
    server = start_process()
    assert str(server.data_dir / "admin.token") in server.output.read_text()
    assert json.loads(invoke("whoami", "--json").out)["server"] == server.url
    assert invoke("whoami", "--url", server.url).code == 0
    assert invoke("whoami", FLOWLEDGER_DATA_DIR=server.data_dir).code == 0
    assert invoke("whoami", FLOWLEDGER_DATA_DIR=tmp_path / "other").code == 3
    online = invoke("rebuild")
    assert online.out.startswith("Rebuilt")
    assert "Another Flowledger is using" in serve(tmp_path, "--port", "0")

    server.kill()
    assert "No server is running" in invoke("whoami").err
    assert "There is no token" in invoke("whoami", "--url", server.url).err
    assert "no installation" in invoke("rebuild").err
    command = [FLOWLEDGER, "rebuild", "--data-dir", server.data_dir]
    assert subprocess.check_output(command, env=server.env, text=True) == online.out


def test_a_found_token_goes_to_its_own_server_alone(tmp_path, cleanup, taken_port):
    def announce(name, url):
        (folder := tmp_path / name).mkdir()
        cleanup.enter_context(announced(Running(url, folder)))

    announce("one", f"http://127.0.0.1:{taken_port}/one")
    elsewhere = invoke("whoami", FLOWLEDGER_URL=f"http://127.0.0.1:{taken_port}")
    assert "There is no token" in elsewhere.err
    announce("two", f"http://127.0.0.1:{taken_port}/two")
    several = invoke("whoami").err
    assert all(word in several for word in ("Several", "/one", "/two"))


def serve(tmp_path, *options, **variables):
    command = [FLOWLEDGER, "serve", "--data-dir", tmp_path / "data", *options]
    env = clean_environment(tmp_path / "home", **variables)
    ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1
    [line] = ended.stderr.splitlines()
    return line


def test_a_port_in_use(tmp_path, taken_port, database_url):
    line = serve(tmp_path, "--port", str(taken_port), FLOWLEDGER_DATABASE_URL=database_url)
    assert f"Port {taken_port} is in use" in line


def test_a_database_that_cannot_be_used(tmp_path, database_url):
    absent = f"{database_url} dbname=absent"
    assert '"absent" does not exist' in serve(
        tmp_path, "--port", "0", FLOWLEDGER_DATABASE_URL=absent
    )
    line = serve(tmp_path, "--port", "0", FLOWLEDGER_DATABASE_URL="pg:/me:hunter2@db")
    assert "FLOWLEDGER_DATABASE_URL" in line
    assert "hunter2" not in line


def test_bad_settings():
    assert invoke("serve", FLOWLEDGER_SLOTS="many").err.startswith("Error: FLOWLEDGER_SLOTS: ")
    assert invoke("serve", "--port", 70000).err.startswith("Error: --port: ")
