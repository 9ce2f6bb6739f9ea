"""A pack's files on disk, for its tools: one copy in a process, and a folder for each user of it.

Such a folder has its own copy of the smallest files, and a hard link to each of the others. Those
are read-only, and `copy_on_write` replaces a link with a copy before a tool writes to it.
"""

import asyncio
import os
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from mobpack.packs.unpacking import check_windows_names
from mobpack.platform.caches import UNPACKED_PREFIX
from mobpack.platform.folder_use import FolderUse
from mobpack.platform.pack_reading import complete
from mobpack_runtime.limits import pack_tools as limits
from mobpack_runtime.pack import VerifiedPack


class Workspace:
    """A working directory. `beside` is free for what must go when it does."""

    def __init__(self, unpacked: "Unpacked") -> None:
        self._unpacked = unpacked
        self.root = unpacked.root
        self.shared = unpacked.shared
        self.path = unpacked.root / os.urandom(6).hex()
        self.beside = self.path.with_suffix(".beside")
        self.has_links = False

    @classmethod
    async def open(cls, pack: VerifiedPack) -> "Workspace":
        """Raises OSError and MobpackError."""
        if os.name == "nt":
            check_windows_names(pack.files)
        workspace = cls(Unpacked.join(pack))
        try:
            await workspace._fill(pack)
        except BaseException:
            workspace.remove()
            raise
        return workspace

    def remove(self) -> None:
        """Whatever used it must have ended."""
        _remove_folder(self.path)
        _remove_folder(self.beside)
        self._unpacked.leave()

    async def _fill(self, pack: VerifiedPack) -> None:
        copied = 0
        for entry in sorted(pack.files.values(), key=lambda entry: entry.size):
            file = self.path / entry.path
            file.parent.mkdir(parents=True, exist_ok=True)
            copied += entry.size
            # Windows can neither replace nor remove one name of a read-only file.
            is_shared = copied > limits.MAX_COPIED_BYTES and os.name != "nt"
            if is_shared and self._unpacked.link(pack, entry.path, file):
                self.has_links = True
            else:
                file.write_bytes(await pack.read(entry.path))
                if entry.exec:
                    file.chmod(0o700)
            await asyncio.sleep(0)


class Unpacked:
    """Private to this process, so that nothing but the verified pack is ever imported."""

    _by_digest: ClassVar[dict[str, "Unpacked"]] = {}
    _lock = threading.Lock()  # each thread may run mobs of its own

    def __init__(self, digest: str) -> None:
        self._digest = digest
        self._folder = tempfile.TemporaryDirectory(
            prefix=UNPACKED_PREFIX, ignore_cleanup_errors=True
        )
        self._use = FolderUse.creating(Path(self._folder.name))
        self.root = self._use.folder
        self.shared = self.root / "shared"
        self._written: dict[str, tuple[int, ...] | None] = {}
        self._users = 0

    @classmethod
    def join(cls, pack: VerifiedPack) -> "Unpacked":
        with cls._lock:
            unpacked = cls._by_digest.get(pack.digest)
            # The system may clean its temporary folder while a server runs.
            if unpacked is None or not unpacked._use.is_intact():
                unpacked = cls._by_digest[pack.digest] = cls(pack.digest)
            unpacked._users += 1
            return unpacked

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users:
                return
            if self._by_digest.get(self._digest) is self:
                del self._by_digest[self._digest]
        self._use.close()  # first, since Windows removes no open file
        self._folder.cleanup()

    def link(self, pack: VerifiedPack, path: str, link: Path) -> bool:
        """False where the file system has no hard links."""
        file = self.shared / path
        with self._lock:
            if (stamp := _stamp(file)) is None or stamp != self._written.get(path):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.unlink(missing_ok=True)
                file.write_bytes(complete(pack.read(path)))
                file.chmod(0o500 if pack.files[path].exec else 0o444)
                self._written[path] = _stamp(file)
            try:
                link.hardlink_to(file)
            except OSError:
                return False
        return True


def _remove_folder(top: Path) -> None:
    """A tool may have locked folders, or nested them beyond any path's length, so each is opened
    and moved to the top. What cannot be removed stays.
    """
    pending = [] if top.is_symlink() else [top]
    while pending:
        folder = pending.pop()
        with suppress(OSError):
            folder.chmod(0o700)
            for entry in list(os.scandir(folder)):
                path = Path(entry.path)
                if entry.is_dir(follow_symlinks=False):
                    path.chmod(0o700)
                    pending.append(path.rename(top / os.urandom(8).hex()))
                else:
                    path.unlink()
            if folder != top:
                folder.rmdir()
    with suppress(OSError):
        top.rmdir()


def _stamp(file: Path) -> tuple[int, ...] | None:
    """What changes when a file does."""
    try:
        status = file.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode
