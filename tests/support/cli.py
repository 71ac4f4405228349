"""The real command line, run in this process against a test's server."""

import io
import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

from api.cli.main import main


class Result(NamedTuple):
    code: int
    out: str
    err: str


def invoke(*arguments, stdin="", **variables):
    """The developer's own FLOWLEDGER_ settings do not reach it."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("FLOWLEDGER_")}
    environment = kept | {name: str(value) for name, value in variables.items()}
    out, err, source = (
        io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="", write_through=True)
        for content in (b"", b"", stdin.encode())
    )
    with (
        mock.patch.dict(os.environ, environment, clear=True),
        mock.patch.object(sys, "stdin", source),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        code = main([str(argument) for argument in arguments])
    return Result(code, *(s.buffer.getvalue().decode(errors="replace") for s in (out, err)))


class Cli:
    """`Cli(api)("task", "list")` acts as that client's user, in its project. A call fails unless
    its exit code is `expect`.
    """

    def __init__(self, client):
        self.variables = {
            "FLOWLEDGER_URL": client.http.base_url,
            "FLOWLEDGER_TOKEN": client.token,
            "FLOWLEDGER_PROJECT": client.project,
        }

    def __call__(self, *arguments, expect=0, stdin=""):
        result = invoke(*arguments, stdin=stdin, **self.variables)
        assert result.code == expect, result
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).out)
