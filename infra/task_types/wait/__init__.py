"""The lookout: the one process in a project's sandbox that looks for all its waits and watches."""
