import fcntl


class Gate:
    """Shell code that runs until the test opens it, and tells if two copies ever ran at once."""

    def __init__(self, folder):
        self._lock, self._opened = folder / "gate.lock", folder / "gate.open"
        self._entries, self._overlap = folder / "gate.entries", folder / "gate.overlap"
        self._entries.touch()
        self.code = (
            f'exec 9>"{self._lock}"; flock -w 0.2 9 || touch "{self._overlap}"; '
            f'echo >> "{self._entries}"; until test -e "{self._opened}"; do sleep 0.02; done'
        )

    def open(self):
        self._opened.touch()

    def entries(self):
        return len(self._entries.read_text())

    def overlapped(self):
        return self._overlap.exists()

    def is_held(self):
        with self._lock.open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return self.entries() > 0
        return False
