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
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.01)
    return value
