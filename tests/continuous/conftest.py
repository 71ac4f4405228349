import pytest

from domain.task_types import registry
from tests.continuous.toy import Toy


@pytest.fixture(autouse=True)
def _toy(monkeypatch):
    monkeypatch.setattr(registry, "_installed", lambda: {"toy": Toy})
