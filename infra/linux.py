"""The few Linux system calls that Python 3.11 does not wrap."""

import ctypes
import os
from pathlib import Path

CLONE_NEWNS = 0x0002_0000
CLONE_NEWIPC = 0x0800_0000
CLONE_NEWUSER = 0x1000_0000
CLONE_NEWPID = 0x2000_0000

_PR_SET_PDEATHSIG = 1

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: object) -> None:
    if getattr(_libc, name)(*arguments) == -1:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")


def _prctl(option: int, value: int) -> None:
    _call("prctl", option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def signal_on_parent_death(signal: int) -> None:
    """The parent is the thread that started us. A change of user clears this."""
    _prctl(_PR_SET_PDEATHSIG, signal)


def enter_user_namespace(uid: int, gid: int, also: int = 0) -> None:
    """Appear as `uid` and `gid`, with the same access to files as before."""
    outer_uid, outer_gid = os.geteuid(), os.getegid()
    _call("unshare", CLONE_NEWUSER | also)
    Path("/proc/self/setgroups").write_bytes(b"deny")
    Path("/proc/self/uid_map").write_bytes(b"%d %d 1" % (uid, outer_uid))
    Path("/proc/self/gid_map").write_bytes(b"%d %d 1" % (gid, outer_gid))
