"""The first moments of a PostgreSQL program: leave root, tie it to its parent, then exec it.

This is a program of its own because none of it is safe in a fork of a process with threads.
"""

import os
import pwd
import signal
import sys

from infra.system import linux
from infra.system.processes import become_user

UNPRIVILEGED_USER = "nobody"


def main() -> None:
    parent, identity, *command = sys.argv[1:]
    if identity != "unchanged":
        user = pwd.getpwnam(UNPRIVILEGED_USER)
        leave_root = linux.enter_user_namespace if identity == "namespace" else become_user
        leave_root(user.pw_uid, user.pw_gid)
    if sys.platform == "linux":
        linux.signal_on_parent_death(signal.SIGINT)  # PostgreSQL's fast shutdown
    if os.getppid() == int(parent):  # or it died before we asked to be told
        try:
            os.execv(command[0], command)
        except OSError as error:
            sys.exit(f"cannot run {command[0]}: {error.strerror}")
