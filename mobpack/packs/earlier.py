"""What a folder's last build leaves in the cache, so that the next can copy frames from its pack.

Nothing here decides what a pack holds. Without it, the build gives the same bytes more slowly.
"""

import os
import sys
import threading
from contextlib import suppress
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

from msgspec import Raw, Struct, msgpack

from mobpack.packs.body import Body, Bundle, StaleError
from mobpack.packs.selection import Selection, SourceFile
from mobpack.platform.atomic import atomic_file
from mobpack.platform.home import user_folder
from mobpack.platform.replaceable import open_replaceable
from mobpack.platform.zstd import zstd

# What decides a frame's bytes, and whether a file may be packed.
_RECIPE_MODULES = (
    *(f"mobpack.packs.{name}" for name in ("body", "cutting", "earlier", "private", "tokens")),
    "mobpack_runtime.pack.tar",
    "mobpack_signing.digest",
)
_CRC_BYTES = 4
_COPIED_BYTES = 64 << 20  # at once; a thread may wait milliseconds for its next turn
# Whatever writes to a file there sets its time of change, which no program can set back.
_FAITHFUL_SYSTEMS = ("ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay", "apfs")
_SETTLED_NS = 50_000_000  # a second change within one tick of the clock would leave the same time


Stamp = tuple[int, int, int]  # a file's time of change, its time of modification and its inode


class IndexedSegment(Struct, array_like=True):
    """A segment of the search index."""

    described: Raw  # as the catalog has it
    characters: int
    paths: list[str]  # of its files in the pack


class Record(Struct):
    recipe: str
    pack: bytes  # its path
    body_start: int
    body_bytes: int  # the body ends the file, however often it is signed
    frame_bytes: int
    bundles: list[Bundle]
    stamps: dict[str, Stamp]
    segments: dict[str, IndexedSegment]  # by a hash of all that went into each


def _recipe() -> str:
    sources = [Path(str(import_module(name).__file__)).read_bytes() for name in _RECIPE_MODULES]
    return f"{sha256(b''.join(sources)).hexdigest()} {zstd.zstd_version}"


def _record_file(folder: Path) -> Path:
    return user_folder("cache") / "builds" / sha256(os.fsencode(folder.resolve())).hexdigest()[:32]


def stamps_of(selection: Selection) -> dict[str, Stamp]:
    """For the files that cannot change from now on without getting another stamp."""
    before = selection.began_ns - _SETTLED_NS
    return {
        path: (status.st_ctime_ns, status.st_mtime_ns, status.st_ino)
        for path, status in selection.statuses.items()
        if status.st_ctime_ns < before
        and status.st_ctime_ns % 1_000_000_000  # or the file system keeps whole seconds
        and status.st_dev == selection.device
    }


def keeps_time_of_change(folder: Path) -> bool:
    """On Windows, FAT and many shared folders, `st_ctime` is some other time."""
    if sys.platform == "win32":
        return False
    import psutil

    real = f"{folder.resolve()}/"
    mounts = {each.mountpoint.rstrip("/") + "/": each for each in psutil.disk_partitions(all=True)}
    nearest = max(filter(real.startswith, mounts), key=len, default=None)
    return nearest is not None and mounts[nearest].fstype in _FAITHFUL_SYSTEMS


def remember(
    folder: Path,
    pack: Path,
    body: Body,
    selection: Selection,
    segments: dict[str, IndexedSegment],
) -> None:
    record = Record(
        recipe=_recipe(),
        pack=os.fsencode(pack.resolve()),
        body_start=body.start,
        body_bytes=body.packed_bytes,
        frame_bytes=body.frame_bytes,
        bundles=body.bundles,
        stamps=stamps_of(selection),
        segments=segments,
    )
    data = msgpack.encode(record)
    # A build needs no cache that it can write to.
    with suppress(OSError), atomic_file(_record_file(folder), sync=False, private=True) as file:
        file.write(crc32(data).to_bytes(_CRC_BYTES) + data)


class Earlier:
    """The last build's pack, open, and what is known of it."""

    @classmethod
    def find(cls, folder: Path) -> "Earlier | None":
        with suppress(OSError, ValueError):
            stored = _record_file(folder).read_bytes()
            data = stored[_CRC_BYTES:]
            if stored[:_CRC_BYTES] != crc32(data).to_bytes(_CRC_BYTES):
                return None
            record = msgpack.decode(data, type=Record)
            pack = Path(os.fsdecode(record.pack))
            if (
                record.recipe == _recipe()
                and pack.is_file()
                and pack.stat().st_size > record.body_bytes
            ):
                return cls(record, pack)
        return None

    def __init__(self, record: Record, pack: Path) -> None:
        self.frame_bytes = record.frame_bytes
        self.segments = record.segments
        self.bundles = {bundle.files[0].path: bundle for bundle in record.bundles}
        self.paths = {entry.path for bundle in record.bundles for entry in bundle.files}
        self._record = record
        self._untouched: set[str] = set()
        self._pack = open_replaceable(pack)
        self._status = os.fstat(self._pack.fileno())
        self._shift = self._status.st_size - record.body_bytes - record.body_start
        self._copying: threading.Thread | None = None
        self._copied = 0
        self._is_closing = False

    def close(self) -> None:
        self._is_closing = True
        self.copy_has_ended()
        self._pack.close()

    def begin_copy(self, out: BinaryIO) -> None:
        """Have the kernel copy the body while the folder is listed. Most of it will stay put."""
        if hasattr(os, "copy_file_range"):
            self._copying = threading.Thread(target=self._copy_body, args=[out.fileno()])
            self._copying.start()

    def copy_has_ended(self) -> bool:
        """Waits for it. False if the body is not all there."""
        if self._copying:
            self._copying.join()
        return self._copied == self._record.body_bytes

    def _copy_body(self, out: int) -> None:
        with suppress(OSError):  # as between two file systems; each frame is then written
            while not self._is_closing:
                place = self._record.body_start + self._copied
                pack = self._pack.fileno()
                count = os.copy_file_range(pack, out, _COPIED_BYTES, place + self._shift, place)
                if not count:
                    return
                self._copied += count

    def check_pack(self) -> None:
        """Raises StaleError if what was checked of it may not be what was copied."""
        now = os.fstat(self._pack.fileno())
        if (now.st_size, now.st_mtime_ns) != (self._status.st_size, self._status.st_mtime_ns):
            raise StaleError

    def compare_stamps(self, folder: Path, selection: Selection) -> None:
        """Spare `bundle_of` reading the files that nothing has written to."""
        if keeps_time_of_change(folder):
            were = self._record.stamps
            same = {path for path, now in stamps_of(selection).items() if were.get(path) == now}
            # The team may have come to name a file, which is then searched for tokens.
            self._untouched = same - selection.needed_paths()

    def bundle_of(self, files: list[SourceFile], selection: Selection) -> Bundle | None:
        """The one that holds just these files, as they are now. Raises InputError."""
        bundle = self.bundles.get(files[0].path)
        if bundle is None or len(bundle.files) != len(files):
            return None
        for file, entry in zip(files, bundle.files, strict=True):
            if file.path != entry.path or file.size != entry.size:
                return None
            if file.path not in self._untouched and _hash(file, selection) != entry.sha256:
                return None
        return bundle

    def copy(self, bundle: Bundle, body: Body) -> None:
        """Raises StaleError."""
        body.copy(bundle, self._pack, self._shift)


def _hash(file: SourceFile, selection: Selection) -> str | None:
    """None if it has proved to be a private key."""
    for opened in selection.read([file]):
        hasher = sha256(opened.start)
        for chunk in opened.rest:
            hasher.update(chunk)
        return hasher.hexdigest()
    return None
