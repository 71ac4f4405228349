import time
from datetime import datetime, timedelta


def at(text):
    return datetime.fromisoformat(text)


class FakeClock:
    def __init__(self, start):
        self.now = at(start)
        self.listeners = []

    def __call__(self):
        return self.now

    def set(self, moment):
        self.now = at(moment) if isinstance(moment, str) else moment
        for wake in self.listeners:
            wake()

    def advance(self, **length):
        self.set(self.now + timedelta(**length))


def eventually(condition, seconds=60):
    """The condition's first true value. Asking costs CPU, so a long wait asks less often."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, "The condition never came true."
        time.sleep(min(0.01 + waited / 10, 0.1))
    return value
