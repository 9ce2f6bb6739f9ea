"""A pack's digest. It is Meerkat's, so it names the content whatever the container."""

from collections.abc import Iterable
from hashlib import sha256


def is_executable(path: str, start: bytes) -> bool:
    """Decided by path and first bytes alone, since file modes differ between platforms."""
    return path.startswith("hooks/") and (path.endswith((".sh", ".bash")) or start[:2] == b"#!")


def content_digest(files: Iterable[tuple[str, str, bool]]) -> str:
    """The digest of (path, SHA-256 in hex, executable) records, given in any order."""
    # Code points sort as UTF-8 bytes do, and NUL puts a path before those that extend it.
    records = sorted(f"{path}\0{sha}\0{'1' if runs else '0'}\n" for path, sha, runs in files)
    return sha256("".join(records).encode()).hexdigest()
