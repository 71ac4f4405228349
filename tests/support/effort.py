import gc
from time import thread_time


def cpu_seconds(act):
    """Of `act` alone: not of other tests' servers in this process, nor collecting their garbage."""
    gc.disable()
    try:
        started = thread_time()
        act()
        return thread_time() - started
    finally:
        gc.enable()
