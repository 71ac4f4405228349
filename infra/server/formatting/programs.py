"""Laying Python and shell out, with the formatters that their users know. Neither runs the code."""

import re
import shutil
import subprocess
import sysconfig

from domain.kernel.errors import Conflict, Invalid, Problem
from domain.parameters import python
from domain.parameters.placeholders import Edit, edited

TIMEOUT = 10


def formatted_python(code: str) -> str:
    """A bare placeholder is not Python, so a name stands in. Pasted text may rely on the quotes."""
    found = python.placeholders(code)
    edits = (Edit(each.start, each.end, f"zq{n}qz") for n, each in enumerate(found))
    options = ["--isolated", "--no-cache", "--config", "format.quote-style='preserve'"]
    done = _through(
        "ruff", ["format", *options, "-"], edited(code, edits), "uv tool install '.[format]'"
    )
    kept = {f"zq{n}qz": code[each.start : each.end] for n, each in enumerate(found)}
    return re.sub(r"zq\d+qz", lambda mark: kept.get(mark[0], mark[0]), done)


def formatted_shell(code: str) -> str:
    return _through("shfmt", ["-ln", "bash", "-i", "2"], code, "apt-get install shfmt")


def _through(name: str, arguments: list[str], code: str, install: str) -> str:
    program = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    if program is None:
        raise Conflict(f"Formatting this needs {name} on the server. Run: {install}")
    try:
        done = subprocess.run(
            [program, *arguments],
            input=code.encode(),
            capture_output=True,
            timeout=TIMEOUT,
            env={},
            cwd="/",
        )
    except subprocess.TimeoutExpired:
        raise Invalid(Problem(f"{name} took longer than {TIMEOUT} s.", ("code",))) from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise Invalid(Problem(f"It cannot be formatted: {cause}", ("code",)))
    return done.stdout.decode()
