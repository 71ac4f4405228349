import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import flowledger
from flowledger import plugin

ROOT = Path(__file__).parents[2]


def python(script, *options, **more):
    command = [sys.executable, *options, "-c", script]
    return subprocess.run(command, capture_output=True, text=True, **more)


def test_it_needs_only_the_standard_library_and_tells_a_plugin_what_it_lacks(tmp_path):
    shutil.copytree(ROOT / "flowledger", tmp_path / "flowledger")
    script = (
        "from flowledger import *; print(Client.__name__); from flowledger.plugin import Failed"
    )
    ran = python(script, "-S", "-E", cwd=tmp_path)
    assert ran.stdout == "Client\n" and "needs the package `flowledger`" in ran.stderr


def test_each_public_name_exists():
    for module in (flowledger, plugin):
        assert [name for name in module.__all__ if not hasattr(module, name)] == []


def test_a_task_and_a_plugins_pure_half_load_only_what_they_use():
    script = "from flowledger import task; from flowledger.plugin import TaskType; import sys"
    loaded = python(f"{script}; print(*sys.modules)", check=True).stdout.split()
    assert not {"flowledger.client", "infra", "sqlalchemy"} & set(loaded)


def test_both_distributions_have_one_version():
    server, sdk = (tomllib.loads((ROOT / f / "pyproject.toml").read_text()) for f in (".", "sdk"))
    assert server["project"]["version"] == sdk["project"]["version"]
