"""Reading a file that may be replaced meanwhile, which Windows allows only if asked to."""

import os
import sys
from io import BufferedReader
from pathlib import Path

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID

    # Python 3.11's own `_winapi.CreateFile` takes only names in the system's code page.
    _create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
    _create_file.argtypes = (LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE)
    _create_file.restype = HANDLE
    _READ = 0x8000_0000
    _SHARE_ALL = 7  # reading, writing and deleting
    _OPEN_EXISTING = 3

    def _opener(path: str, flags: int) -> int:
        handle = _create_file(os.fspath(path), _READ, _SHARE_ALL, None, _OPEN_EXISTING, 0, None)
        if handle == HANDLE(-1).value:
            error = ctypes.WinError(ctypes.get_last_error())
            error.filename = path
            raise error
        return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)

else:
    _opener = os.open


def open_replaceable(path: Path) -> BufferedReader:
    """It goes on giving the old bytes after `atomic_file` has replaced it. Raises OSError."""
    return open(path, "rb", opener=_opener)
