"""Windows' job objects: no process leaves its job, and all end when its last handle closes."""

import ctypes
import sys
from collections.abc import Callable
from ctypes import wintypes

import psutil

assert sys.platform == "win32"

_EXTENDED_LIMITS = 9
_KILL_ON_JOB_CLOSE = 0x2000
_SET_QUOTA_AND_TERMINATE = 0x0101

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = wintypes.HANDLE
_kernel.OpenProcess.restype = wintypes.HANDLE


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_sizes", ctypes.c_size_t * 2),
        ("active_process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (
        ("basic", _BasicLimits),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


def resume_in_a_job(pid: int) -> Callable[[], object]:
    """Let a suspended process go. Gives what ends the job; call it once. Raises OSError."""
    job = wintypes.HANDLE(_checked(_kernel.CreateJobObjectW(None, None)))
    try:
        limits = _ExtendedLimits(basic=_BasicLimits(flags=_KILL_ON_JOB_CLOSE))
        size = ctypes.sizeof(limits)
        _checked(_kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, ctypes.byref(limits), size))
        process = wintypes.HANDLE(_checked(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, 0, pid)))
        try:
            _checked(_kernel.AssignProcessToJobObject(job, process))
        finally:
            _kernel.CloseHandle(process)
        psutil.Process(pid).resume()
    except (OSError, psutil.Error) as error:
        _kernel.CloseHandle(job)
        raise OSError(f"cannot put its process in a job: {error}") from None

    def end() -> None:
        _kernel.TerminateJobObject(job, 1)  # closing alone would report success
        _kernel.CloseHandle(job)

    return end


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
