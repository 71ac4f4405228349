import pytest

from tests.support.cli import Cli


@pytest.fixture
def cli(api):
    return Cli(api)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Files in the working folder, so that errors name them briefly."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write
