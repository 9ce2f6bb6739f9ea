"""Whether a folder may be shared with other machines, which do not share its files' memory."""

import os
import sys
from pathlib import Path

MOUNTS = Path("/proc/self/mountinfo")

# Nothing tells what lies behind FUSE, so it counts too. `fuseblk` is a local disk.
_SHARED_KINDS = """
    9p afs beegfs ceph cifs coda drvfs fuse gfs2 glusterfs gpfs lustre ncpfs nfs nfs4 ocfs2
    orangefs panfs prl_fs pvfs2 smb3 smbfs vboxsf virtiofs vmhgfs wekafs
"""
_DRIVE_REMOTE = 4


def is_on_a_network(path: Path) -> bool:
    """`path` must exist. Raises OSError."""
    if sys.platform == "win32":
        import ctypes

        drives = {each.drive.removeprefix("\\\\?\\") for each in (path.absolute(), path.resolve())}
        kind_of = ctypes.windll.kernel32.GetDriveTypeW
        # A share that has no letter is named like \\server\share.
        return any(
            not each.endswith(":") or kind_of(f"{each}\\") == _DRIVE_REMOTE for each in drives
        )
    if sys.platform == "linux":
        return _kind_on_linux(path).partition(".")[0] in _SHARED_KINDS.split()
    return lacks_the_local_flag(path)


def _kind_on_linux(path: Path) -> str:
    """The table is told in proc_pid_mountinfo(5)."""
    if not MOUNTS.exists():
        return ""
    device = path.stat().st_dev
    wanted = f"{os.major(device)}:{os.minor(device)}".encode()
    for line in MOUNTS.read_bytes().splitlines():
        mount, _, source = line.partition(b" - ")
        if mount.split()[2] == wanted:
            return source.split()[0].decode(errors="replace")
    return ""


def lacks_the_local_flag(path: Path) -> bool:
    """macOS marks each volume that is on the machine itself."""
    import psutil

    real = path.resolve()
    volumes = [
        each for each in psutil.disk_partitions(all=True) if real.is_relative_to(each.mountpoint)
    ]
    nearest = max(volumes, key=lambda volume: len(volume.mountpoint), default=None)
    return nearest is not None and "local" not in nearest.opts.split(",")
