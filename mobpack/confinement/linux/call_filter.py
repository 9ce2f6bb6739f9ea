"""A seccomp filter for what namespaces do not divide. A refused call seems not to exist."""

import errno
import socket
import struct

from mobpack.confinement.linux.kernel import MACHINES

# Each tuple of numbers is in the order of MACHINES.
_ARCHITECTURE = 0xC000_003E, 0xC000_00B7
_SOCKET = 41, 198
_REFUSED = {
    # The session's keyring is inherited.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # Memory that belongs to no process would not be counted.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "msgget": (68, 186),
    # A ring makes calls that no filter sees.
    "io_uring_setup": (425, 425),
    # These look into the kernel.
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "syslog": (103, 116),
    "userfaultfd": (323, 282),
}
# Others, such as the sockets to a hypervisor, may ignore the network's namespace.
_FAMILIES = socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK
_X32_CALLS = 0x4000_0000

_LOAD = 0x20
_IF_EQUAL = 0x15
_IF_AT_LEAST = 0x35
_RETURN = 0x06
_ALLOW = 0x7FFF_0000
_FAIL = 0x0005_0000
# Offsets in `struct seccomp_data`.
_NUMBER_AT = 0
_ARCHITECTURE_AT = 4
_FIRST_ARGUMENT_AT = 16


def instructions(machine: str) -> list[bytes]:
    column = MACHINES.index(machine)
    absent = _step(_RETURN, _FAIL | errno.ENOSYS)
    allow = _step(_RETURN, _ALLOW)
    program = [_step(_LOAD, _ARCHITECTURE_AT)]
    program += [_step(_IF_EQUAL, _ARCHITECTURE[column], skip_if_true=1), absent]
    program += [_step(_LOAD, _NUMBER_AT)]
    program += [_step(_IF_AT_LEAST, _X32_CALLS, skip_if_false=1), absent]
    for numbers in _REFUSED.values():
        program += [_step(_IF_EQUAL, numbers[column], skip_if_false=1), absent]
    program += [_step(_IF_EQUAL, _SOCKET[column], skip_if_true=1), allow]
    program += [_step(_LOAD, _FIRST_ARGUMENT_AT)]
    for family in _FAMILIES:
        program += [_step(_IF_EQUAL, family, skip_if_false=1), allow]
    return [*program, _step(_RETURN, _FAIL | errno.EAFNOSUPPORT)]


def _step(code: int, value: int, *, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)
