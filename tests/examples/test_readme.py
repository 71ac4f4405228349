import re
import shlex
from pathlib import Path

from tests.support.cli import Cli

README = (Path(__file__).parents[2] / "README.md").read_text()


def test_its_first_workflow_runs_as_written(admin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [file] = re.findall(r"```yaml\n(.*?)```", README, re.S)
    Path("sales.yaml").write_text(file)
    [script] = re.findall(r"```sh\n(flowledger apply.*?)```", README, re.S)
    cli = Cli(admin)

    printed = [cli(*shlex.split(line, comments=True)[1:]).out for line in script.splitlines()]

    assert f"# {printed[2]}" in script
    assert printed[4].startswith("Verified")
