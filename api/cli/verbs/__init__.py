"""One module a verb: `flowledger task` is `task` in task.py, which is loaded only when asked for.

See `api.cli.declaring` for how to write one. Import heavy modules inside the function that needs
them, since `--help` and completion load every verb.
"""
