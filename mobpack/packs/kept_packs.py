"""Keeps each run's pack, so that the run resumes whatever becomes of the original.

A small pack is kept as `DIGEST/ID.mobpack`, and any other as a folder `DIGEST/ID.pieces`, which
shares its unchanged content with other versions. One digest may have several copies, with different
signatures. Copying a large pack would delay its run, so only the front is copied at once, to
`ID.part`: the index, the signatures and every file but the bulky ones. A thread writes the pieces,
and a later run carries on where it stopped. Until then `ID.link`, a hard link, supplies the rest.
It outlives deleting or replacing the original, and reads are checked as ever.
"""

import asyncio
import os
import re
import threading
from collections.abc import Awaitable, Callable, Collection
from contextlib import ExitStack, closing, suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO
from weakref import WeakKeyDictionary

from mobpack.packs.framed import is_bulk
from mobpack.packs.kept_pieces import LIST, PiecesInFolder, write_pieces
from mobpack.packs.opening import verifying
from mobpack.packs.trust import with_revocations
from mobpack.platform.atomic import atomic_file
from mobpack.platform.folder_use import FolderUse, remove_whole, unused
from mobpack.platform.pack_reading import FileSource, archive_of, complete, open_source
from mobpack.platform.replaceable import open_replaceable
from mobpack_runtime.pack import ByteSource, VerifiedPack, best_copy
from mobpack_runtime.pack.errors import damaged
from mobpack_signing.errors import InputError, RefusedError
from mobpack_signing.trust import TrustPolicy

_LAYOUT = "v1"
_FROM_FOLDER = "source"  # the ID of a copy that needs no signature
_ONE_FILE_BYTES = 1 << 20
_SHARED_WITH = 4  # the latest copies of a pack of the same name
_COPY_NOW_BYTES = 8 << 20
_CHUNK_BYTES = 1 << 20
_DROPPED_AT_ONCE = 100  # each holds a file open meanwhile


class _PartSource(FileSource):
    """A partial copy, and past its end the linked original."""

    def __init__(self, part: Path, size: int) -> None:
        super().__init__(open_replaceable(part))
        self.size = size
        self._rest: FileSource | None = None
        with suppress(FileNotFoundError):
            self._rest = FileSource.open(part.with_suffix(".link"))

    async def read(self, offset: int, length: int) -> bytes:
        data = await super().read(offset, length)
        if len(data) < length and self._rest:
            data += await self._rest.read(offset + len(data), length - len(data))
        # The reader reads ahead. Zeros fail its checks only if they are really needed.
        return data.ljust(length, b"\0")

    def close(self) -> None:
        super().close()
        if self._rest:
            self._rest.close()


class PacksInFolder:
    def __init__(self, folder: str | os.PathLike[str], trust: TrustPolicy) -> None:
        self._folder = Path(folder) / _LAYOUT
        self._trust = trust
        self._lock = threading.Lock()
        self._copying: dict[Path, threading.Thread] = {}
        self._uses: dict[str, FolderUse] = {}
        self._copies: WeakKeyDictionary[VerifiedPack, Path] = WeakKeyDictionary()

    async def keep(self, pack: VerifiedPack) -> None:
        # Each run asks, and no other mob can open meanwhile.
        copy = self._copies.get(pack)
        if copy is None or not _is_whole(copy):
            await asyncio.to_thread(self._keep, pack)

    async def reopen(self, digest: str) -> VerifiedPack:
        """Raises RefusedError if it is no longer trusted, InputError if it was never kept."""
        return await asyncio.to_thread(self._reopen, digest)

    async def drop_unreferenced(self, referenced: Callable[[], Awaitable[Collection[str]]]) -> int:
        """Remove each pack whose digest `referenced` lacks, unless a live process has kept it.

        Returns the bytes freed. Raises what `referenced` does.
        """
        needed = await referenced()
        spare = [folder for folder in self._folder.glob("*") if folder.name not in needed]
        freed = 0
        for start in range(0, len(spare), _DROPPED_AT_ONCE):
            with ExitStack() as stack:
                batch = spare[start : start + _DROPPED_AT_ONCE]
                claimed = [folder for folder in batch if stack.enter_context(unused(folder))]
                needed = await referenced()  # a run may have come and gone since the first look
                for folder in claimed:
                    if folder.name not in needed:
                        freed += await asyncio.to_thread(remove_whole, folder)
        return freed

    def close(self) -> None:
        """Let the packs that were kept through this object be dropped."""
        self._copies.clear()
        while self._uses:
            self._uses.popitem()[1].close()

    def is_copying(self) -> bool:
        return any(thread.is_alive() for thread in self._copying.values())

    def wait(self) -> None:
        """Block until every copy under way is whole."""
        for thread in list(self._copying.values()):
            thread.join()

    def _keep(self, pack: VerifiedPack) -> None:
        source = pack.source
        origin = source.path if isinstance(source, FileSource) else None
        if isinstance(source, _PartSource | PiecesInFolder):
            return
        if origin and origin.is_relative_to(self._folder):
            return
        front = _front_size(pack)
        name = _FROM_FOLDER if pack.from_folder else _copy_id(source, front)
        whole = self._folder / pack.digest / f"{name}.mobpack"
        with self._lock:
            # The store refers to the pack only once its mob has been committed.
            if pack.digest not in self._uses:
                self._uses[pack.digest] = FolderUse.creating(whole.parent)
            self._copies[pack] = whole
            if _is_whole(whole) or (whole in self._copying and self._copying[whole].is_alive()):
                return
            if source.size <= _ONE_FILE_BYTES:
                _copy(source, source.size, whole)
                return
            versions = self._versions(pack)
            original = _open_again(source) if front < source.size else None
            if original is None:
                folder = whole.with_suffix(".pieces")
                if not write_pieces(source, pack.archive, folder, _latest_pieces(versions)):
                    raise damaged("it is cut short")
                return
            try:
                self._copying[whole] = _start_copy(
                    source, front, original=original, whole=whole, versions=versions
                )
            except BaseException:
                original.close()
                raise

    def _versions(self, pack: VerifiedPack) -> list[Path]:
        """The folders of all large packs of this one's name, with its own."""
        mark = f".named-{sha256(pack.name.encode()).hexdigest()[:16]}"
        (self._folder / pack.digest / mark).touch()
        found = (path.parent for path in self._folder.glob(f"*/{mark}"))
        return [folder for folder in found if not folder.name.startswith(".")]

    def _reopen(self, digest: str) -> VerifiedPack:
        folder = self._folder / digest
        is_kept = re.fullmatch("[0-9a-f]{64}", digest) and folder.is_dir()
        names = {path.stem for path in folder.iterdir()} if is_kept else set()
        opener = verifying(with_revocations(self._trust))
        label = f"the kept pack {digest[:12]}"
        opened: list[VerifiedPack] = []
        refusals: list[RefusedError] = []
        for name in sorted(name for name in names if not name.startswith(".")):
            try:
                source = _open_copy(folder, name)
                opened.append(open_source(source, label, opener, name == _FROM_FOLDER))
            except FileNotFoundError:
                continue
            except RefusedError as error:
                refusals.append(error)
        best = None
        try:
            best = best_copy(digest, opened, refusals)
        finally:
            for pack in opened:
                if pack is not best:
                    pack.close()
        if best:
            return best
        raise InputError(
            f"the pack {digest} is not kept in {self._folder}. Run that pack once to restore it.",
            code="pack_not_kept",
        )


def _front_size(pack: VerifiedPack) -> int:
    size = pack.source.size
    if size <= _COPY_NOW_BYTES or pack.format != "mobpack":
        return size
    end = 1
    for entry in pack.files.values():
        if is_bulk(entry.path, entry.size):
            break
        end = entry.offset + entry.size
    return pack.archive.body.place_after(end)


def _copy_id(source: ByteSource, front: int) -> str:
    hasher = sha256()
    for offset in range(0, front, _CHUNK_BYTES):
        hasher.update(complete(source.read(offset, min(_CHUNK_BYTES, front - offset))))
    return f"{hasher.hexdigest()[:24]}-{source.size}"


def _is_whole(whole: Path) -> bool:
    return whole.exists() or (whole.with_suffix(".pieces") / LIST).exists()


def _open_copy(folder: Path, name: str) -> FileSource:
    whole = folder / f"{name}.mobpack"
    if not _is_whole(whole) and (size := name.partition("-")[2]).isdigit():
        with suppress(FileNotFoundError):  # it may have become whole just now
            return _PartSource(whole.with_suffix(".part"), int(size))
    if whole.exists():
        return FileSource.open(whole)
    return PiecesInFolder(whole.with_suffix(".pieces"))


def _latest_pieces(versions: list[Path]) -> list[Path]:
    times: dict[Path, int] = {}
    for version in versions:
        with suppress(FileNotFoundError):
            times |= {each: each.stat().st_mtime_ns for each in version.glob("*.pieces")}
    return sorted(times, key=times.__getitem__, reverse=True)[:_SHARED_WITH]


def _copy(source: ByteSource, size: int, path: Path) -> None:
    with atomic_file(path) as out:
        for offset in range(0, size, _CHUNK_BYTES):
            out.write(complete(source.read(offset, min(_CHUNK_BYTES, size - offset))))


def _open_again(source: ByteSource) -> BinaryIO | None:
    """A second handle on the source's file, which outlives the pack's own."""
    if isinstance(source, FileSource) and source.path:
        with suppress(OSError):
            file = open_replaceable(source.path)
            if os.path.samestat(os.fstat(file.fileno()), source.stat()):
                return file
            file.close()
    return None


def _start_copy(
    source: ByteSource, front: int, original: BinaryIO, whole: Path, versions: list[Path]
) -> threading.Thread:
    part = whole.with_suffix(".part")
    link = whole.with_suffix(".link")
    if not part.exists():
        _copy(source, front, part)
    try:
        link.unlink(missing_ok=True)
        link.hardlink_to(os.path.realpath(original.name))
        linked = True
    except OSError:  # another file system: the process will wait for the copy before it exits
        linked = False

    # Once its original is replaced, a link holds on to all of a version. So with more than one
    # version, the process waits until each is in pieces.
    unfinished = [each for folder in versions for each in folder.glob("*.link") if each != link]
    is_alone = not unfinished and not _latest_pieces([v for v in versions if v != whole.parent])
    before = os.fstat(original.fileno())

    def copy_rest() -> None:
        with suppress(OSError, RefusedError):
            _finish(FileSource(original), before, part, versions)
        for other in unfinished:
            with suppress(OSError, RefusedError):
                source = FileSource.open(other)
                _finish(source, source.stat(), other.with_suffix(".part"), versions)

    thread = threading.Thread(
        target=copy_rest, name="mobpack-keep-pack", daemon=linked and is_alone
    )
    thread.start()
    return thread


def _finish(original: FileSource, before: os.stat_result, part: Path, versions: list[Path]) -> None:
    """Turn a partial copy into pieces, unless its original was overwritten."""

    def is_unchanged() -> bool:
        now = original.stat()
        return (now.st_size, now.st_mtime_ns) == (before.st_size, before.st_mtime_ns)

    with closing(original):
        with part.open("rb") as front:
            while chunk := front.read(_CHUNK_BYTES):
                if complete(original.read(front.tell() - len(chunk), len(chunk))) != chunk:
                    return
        is_whole = write_pieces(
            original,
            archive_of(original),
            folder=part.with_suffix(".pieces"),
            others=_latest_pieces(versions),
            is_unchanged=is_unchanged,
        )
    if is_whole:
        part.unlink(missing_ok=True)
        part.with_suffix(".link").unlink(missing_ok=True)
