"""Builds the root that a confined program sees, and holds it there with Landlock."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from landlockpy import AccessFS, AccessNet, Ruleset, Scope

from mobpack.confinement.linux import kernel

_SHARED = {
    "read": kernel.READ_ONLY | kernel.NO_SETUID | kernel.NO_DEVICES,
    "write": kernel.NO_SETUID | kernel.NO_DEVICES,
    "device": kernel.READ_ONLY | kernel.NO_SETUID,
}
_STREAMS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
}
_STAGE = "/tmp"  # any folder would do: the mount is this process's own
_MAX_TEMPORARY_FILES = 500_000

_READ = AccessFS.EXECUTE | AccessFS.READ_FILE | AccessFS.READ_DIR
_CHANGE_FILE = AccessFS.WRITE_FILE | AccessFS.TRUNCATE
# Without RESOLVE_UNIX, the only sockets that answer are those made inside.
_CHANGE_FOLDER = ~(AccessFS.RESOLVE_UNIX | AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK)


def enter(
    mounts: dict[str, str], sources: dict[str, str], links: dict[str, str], temporary_bytes: int
) -> None:
    """`mounts` gives the kind of each path, a folder before what it holds."""
    kernel.stop_sharing_mounts()
    trees = {}
    for path, kind in mounts.items():
        if kind in _SHARED:
            trees[path] = kernel.copy_tree(sources.get(path, path), _SHARED[kind])
        elif kind == "hidden" and not Path(path).is_dir():
            trees[path] = kernel.copy_tree(os.devnull, _SHARED["read"])  # which cannot be opened
    kernel.mount_new("tmpfs", _STAGE, "mode=0755")
    Path(_STAGE, "proc").mkdir()
    kernel.mount_new("proc", f"{_STAGE}/proc")
    kernel.make_root(_STAGE)

    options = f"mode=0700,size={temporary_bytes},nr_inodes={_MAX_TEMPORARY_FILES}"
    for path in mounts:
        is_folder = path not in trees or stat.S_ISDIR(os.fstat(trees[path]).st_mode)
        _make_mount_point(Path(path), is_folder=is_folder)
        if path in trees:
            kernel.attach(trees[path], path)
        else:
            kernel.mount_new("tmpfs", path, options)
    for path, target in (links | _STREAMS).items():
        with suppress(FileExistsError):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).symlink_to(target)
    for path, kind in mounts.items():
        if kind == "hidden":
            kernel.make_read_only(path)
    kernel.make_read_only("/")


def _make_mount_point(path: Path, *, is_folder: bool) -> None:
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if is_folder:
        path.mkdir()
    else:
        path.touch()


def restrict(rules: Ruleset, mounts: dict[str, str]) -> None:
    rules.allow_path("/", _READ)
    for path, kind in mounts.items():
        if kind in ("write", "temporary", "device"):
            rules.allow_path(path, _CHANGE_FOLDER if Path(path).is_dir() else _CHANGE_FILE)
    rules.restrict()


def new_rules() -> Ruleset:
    """Raises OSError. The network is left to its namespace, where a program may serve itself."""
    rules = Ruleset(handled_net=AccessNet.NONE, scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET)
    if not rules.handled_fs:
        raise OSError("Landlock would guard nothing")
    return rules
