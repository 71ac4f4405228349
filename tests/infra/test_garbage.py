import asyncio
import gc
import weakref

import pytest

from infra.background import garbage


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture
def step(cleanup):
    """Nothing else collects."""
    gc.disable()
    cleanup.callback(gc.enable)
    return lambda: asyncio.run(garbage.Garbage(None).run_once())


def test_a_step_leaves_what_outlived_an_earlier_one_to_the_full_collection(step, monkeypatch):
    gc.collect(1)
    kept = Cycle()
    old, young = weakref.ref(kept), weakref.ref(Cycle())
    step()
    del kept
    step()
    assert young() is None and old() is not None

    monkeypatch.setattr(garbage, "STEPS_A_FULL_COLLECTION", 2)
    step()
    assert old() is None
