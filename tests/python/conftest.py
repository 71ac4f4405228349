import pytest

from tests.support.servers import ServerThread
from tests.support.wheels import Wheels


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """The only index of the servers that start from now on."""
    wheels = Wheels(tmp_path_factory.mktemp("wheels"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in wheels.variables.items():
            patch.setenv(name, value)
        yield wheels


@pytest.fixture(scope="module")
def server(wheels, databases, tmp_path_factory):
    with ServerThread(
        data_dir=tmp_path_factory.mktemp("data"),
        database_url=databases(),
        environments_dir=tmp_path_factory.mktemp("environments"),
    ) as server:
        yield server
