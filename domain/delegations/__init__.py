"""Attempts that have no process: an approval waits for a person, a `workflow` task for a run."""
