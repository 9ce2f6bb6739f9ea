"""Finds out whether this machine has the mechanism, by the steps that a system may forbid."""

import os
import sys

from mobpack.confinement.linux import kernel

_OLDEST_LANDLOCK = 2  # before which no file can change its folder


def main() -> None:
    try:
        if os.uname().machine not in kernel.MACHINES or sys.maxsize < 1 << 32:
            raise OSError("this kind of processor is not supported")
        if kernel.landlock_version() < _OLDEST_LANDLOCK:
            raise OSError("Landlock is older than that of Linux 5.19")
        kernel.become_own_user()
        if os.fork():
            os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
        kernel.unshare(kernel.NEW_MOUNTS | kernel.NEW_NETWORK)
        kernel.stop_sharing_mounts()
        kernel.mount_new("proc", "/proc")
        kernel.mount_new("tmpfs", "/tmp")
        kernel.make_root("/tmp")
    except OSError as error:
        os.write(2, (error.strerror or str(error)).encode())
        os._exit(1)
    os._exit(0)
