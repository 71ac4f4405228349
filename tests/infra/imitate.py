"""`python -m tests.infra.imitate MACHINE COMMAND...` runs a command as on that kind of machine.

Each kind is a user namespace, so nothing changes for any other process.
"""

import os
import sys
from pathlib import Path

from infra.system import linux

THIS_MACHINE = "this machine"
USER = "ordinary user"
ROOT_WITHOUT_NAMESPACES = "root without namespaces"
USER_WITHOUT_NAMESPACES = "ordinary user without namespaces"


def _become_root_of_all_users():
    """Only a process outside the namespace may map more than one user into it."""
    entered, announce = os.pipe()
    if not (helper := os.fork()):
        os.close(announce)
        if os.read(entered, 1):
            for name in ("uid_map", "gid_map"):
                Path(f"/proc/{os.getppid()}/{name}").write_text("0 0 65536")
        os._exit(0)
    linux.unshare(linux.CLONE_NEWUSER)
    os.write(announce, b".")
    assert os.waitpid(helper, 0)[1] == 0


if __name__ == "__main__":
    machine, *command = sys.argv[1:]
    if machine == ROOT_WITHOUT_NAMESPACES:
        _become_root_of_all_users()
    else:
        nobody = 65534
        linux.enter_user_namespace(nobody, nobody)
    if machine != USER:
        Path("/proc/sys/user/max_user_namespaces").write_text("0")  # of the new namespace only
    os.execvp(command[0], command)
