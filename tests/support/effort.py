import sys
from itertools import count


def calls_made_by(act):
    """A measure of work that no busy machine changes. `benchmarks.parsing` has the times."""
    calls, before = count(), sys.getprofile()
    sys.setprofile(lambda frame, event, _: event.endswith("call") and next(calls))
    try:
        act()
    finally:
        sys.setprofile(before)
    return next(calls)
