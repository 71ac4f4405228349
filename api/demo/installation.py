"""The demo, on a server of its own."""

import shlex
from contextlib import closing

from api.cli import terminal
from api.cli.session import Session
from api.cli.throwaway import with_own_server
from api.cli.verbs.console import sign_in_link
from api.demo.tour import tour
from api.site import Ready


def run_demo(stay: bool) -> None:
    def guide(ready: Ready, token: str) -> None:
        tour(ready.url, token, for_console=stay)
        with closing(Session(ready.url, token)) as admin:
            terminal.say(_invitation(ready, sign_in_link(admin)) if stay else _farewell(ready))

    terminal.say("Starting a temporary installation, with a database of its own.")
    with_own_server("demo", guide, stay)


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
