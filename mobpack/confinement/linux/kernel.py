"""The system calls that Python 3.11 has no function for. Each raises OSError."""

import ctypes
import os
import struct

MACHINES = "x86_64", "aarch64"

NEW_MOUNTS = 0x0002_0000
NEW_HOST_NAME = 0x0400_0000
NEW_IPC = 0x0800_0000
NEW_USERS = 0x1000_0000
NEW_PROCESSES = 0x2000_0000
NEW_NETWORK = 0x4000_0000

# As `mount_setattr` takes them.
READ_ONLY = 0x1
NO_SETUID = 0x2
NO_DEVICES = 0x4

_MS_NOSUID_NODEV = 0x6
_MS_PRIVATE_RECURSIVE = 0x4_4000
_MNT_DETACH = 2
_AT_FDCWD = -100
_AT_EMPTY_PATH = 0x1000
_AT_RECURSIVE = 0x8000
_OPEN_TREE_CLONE = 1
_MOVE_MOUNT_F_EMPTY_PATH = 4
_RESOLVE_NO_SYMLINKS = 4

_PR_SET_DUMPABLE = 4
_PR_SET_SECCOMP = 22
_PR_CAPBSET_DROP = 24
_SECCOMP_MODE_FILTER = 2

_OPEN_TREE = 428
_MOVE_MOUNT = 429
_OPENAT2 = 437
_MOUNT_SETATTR = 442
_LANDLOCK_CREATE_RULESET = 444
_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41}

_libc = ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: int | str | bytes | None, about: str) -> int:
    converted = [
        ctypes.c_long(each) if isinstance(each, int) else each and os.fsencode(each)
        for each in arguments
    ]
    result: int = getattr(_libc, function)(*converted)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"cannot {about}: {os.strerror(number)}")
    return result


def unshare(namespaces: int) -> None:
    _call("unshare", namespaces, about="make a namespace")


def become_own_user() -> None:
    """The same user as before, but with the right to arrange namespaces of its own."""
    user = os.geteuid()
    group = os.getegid()
    unshare(NEW_USERS | NEW_PROCESSES)
    settings = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in settings.items():
        with open(f"/proc/self/{name}", "w") as file:  # noqa: PTH123 (pathlib is slow to import)
            file.write(text)


def landlock_version() -> int:
    return _call("syscall", _LANDLOCK_CREATE_RULESET, None, 0, 1, about="use Landlock")


def stop_sharing_mounts() -> None:
    _call("mount", None, "/", None, _MS_PRIVATE_RECURSIVE, None, about="make the mounts private")


def mount_new(kind: str, path: str, options: str | None = None) -> None:
    _call("mount", kind, path, kind, _MS_NOSUID_NODEV, options, about=f"mount {kind} at {path}")


def copy_tree(path: str, attributes: int) -> int:
    """A descriptor for `attach`. The path is a real one, so a link on it was planted since."""
    how = struct.pack("QQQ", os.O_PATH | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)
    source = _call("syscall", _OPENAT2, _AT_FDCWD, path, how, len(how), about=f"open {path}")
    whole = _AT_EMPTY_PATH | _AT_RECURSIVE
    flags = whole | _OPEN_TREE_CLONE | os.O_CLOEXEC
    tree = _call("syscall", _OPEN_TREE, source, b"", flags, about=f"share {path}")
    os.close(source)
    _set_attributes(tree, "", whole, attributes)
    return tree


def attach(tree: int, path: str) -> None:
    flags = _MOVE_MOUNT_F_EMPTY_PATH
    _call("syscall", _MOVE_MOUNT, tree, b"", _AT_FDCWD, path, flags, about=f"mount {path}")
    os.close(tree)


def make_read_only(path: str) -> None:
    """Not the mounts below it."""
    _set_attributes(_AT_FDCWD, path, 0, READ_ONLY)


def _set_attributes(folder: int, path: str, flags: int, attributes: int) -> None:
    change = struct.pack("QQQQ", attributes, 0, 0, 0)
    arguments = folder, os.fsencode(path), flags, change, len(change)
    _call("syscall", _MOUNT_SETATTR, *arguments, about="restrict a mount")


def make_root(path: str) -> None:
    """The old root is gone afterwards."""
    os.chdir(path)
    _call("syscall", _PIVOT_ROOT[os.uname().machine], ".", ".", about="change the root")
    _call("umount2", ".", _MNT_DETACH, about="drop the old root")
    os.chdir("/")


def forbid_inspection() -> None:
    _call("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0, about="forbid inspection")


def drop_capabilities(last: int) -> None:
    """The next program starts with none, even as root."""
    for capability in range(last + 1):
        _call("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0, about="drop a capability")


def filter_calls(instructions: list[bytes]) -> None:
    code = ctypes.create_string_buffer(b"".join(instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    _call("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, program, 0, 0, about="apply seccomp")
