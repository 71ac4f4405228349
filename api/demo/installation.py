"""The demo's own server, which leaves nothing behind."""

import os
import shlex
import signal
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from api.cli import hosting, terminal
from api.cli.failures import Unreachable
from api.cli.session import Session
from api.cli.verbs.console import sign_in_link
from api.demo.tour import tour
from api.server import serve
from api.site import Ready
from infra.server.monitoring.logging import start_logging


def run_demo(stay: bool) -> None:
    for name in [name for name in os.environ if name.upper().startswith("FLOWLEDGER_")]:
        del os.environ[name]
    # However it is told to end, and however early, the folder is removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    tours: list[Future[None]] = []
    with TemporaryDirectory(prefix="flowledger-demo-") as folder, ThreadPoolExecutor(1) as guide:
        settings = hosting.settings_from(
            data_dir=Path(folder), port=0, agent_wait_seconds=0, log_level="warning"
        )
        start_logging(settings)
        terminal.say("Starting a temporary installation, with a database of its own.")
        with hosting.explained(settings):
            serve(settings, lambda ready: tours.append(guide.submit(_guide, ready, stay)))
    try:
        tours[0].result()
    except Unreachable:  # the server was stopped under the tour
        raise KeyboardInterrupt from None


def _guide(ready: Ready, stay: bool) -> None:
    try:
        token = ready.folder.admin_token.read_text().strip()
        tour(ready.url, token, for_console=stay)
        with closing(Session(ready.url, token)) as admin:
            terminal.say(_invitation(ready, sign_in_link(admin)) if stay else _farewell(ready))
    except Unreachable:
        raise
    except BaseException:
        ready.stop()
        raise
    if not stay:
        ready.stop()


def _invitation(ready: Ready, link: str) -> str:
    return f"""
The API is at {ready.url}/docs. To try the command line on it, in another terminal:

  export FLOWLEDGER_URL={ready.url}
  export FLOWLEDGER_TOKEN=$(cat {shlex.quote(str(ready.folder.admin_token))})
  flowledger task list
  flowledger workflow export sales

This link opens the console and signs you in, once. `flowledger console` prints another.

  {link}

Ctrl-C ends the demo, and deletes all that it made."""


def _farewell(ready: Ready) -> str:
    return f"""
The console was at {ready.url}/. Without --exit, it stays up for you to explore.
To start an installation of your own: flowledger serve"""
