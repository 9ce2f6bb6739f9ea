"""Our container: zstd frames that hold the index, the signatures, then the files."""

from collections.abc import Callable
from hashlib import sha256
from itertools import accumulate

from mobpack_runtime.limits import packs as limits
from mobpack_runtime.pack import tar
from mobpack_runtime.pack.archive import Archive, Write
from mobpack_runtime.pack.body import Body, Container
from mobpack_runtime.pack.errors import FrameError, damaged, too_large
from mobpack_runtime.pack.index import INDEX_PATH, SIGNATURES_PATH, FileEntry, parse_index
from mobpack_runtime.pack.ports import PackPlatform
from mobpack_signing.ed25519 import SignatureCheck
from mobpack_signing.envelope import Subject, check_envelope, decode_envelopes
from mobpack_signing.trust import Claim

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
GAP_MAGIC = b"\x50\x2a\x4d\x18"  # a skippable frame
GAP_HEADER_BYTES = 8
_LONGEST_FRAME_HEADER = 14
_REPACKED = "its zstd frames are not as mobpack writes them"


def _measure(data: bytes, start: int, limit: int) -> tuple[int, int]:
    """Where the frame at `start` ends, and the size it declares (RFC 8878, 3.1.1).

    If `data` holds only part of the frame, the end is a lower bound past `len(data)`.
    """
    header = data[start : start + _LONGEST_FRAME_HEADER].ljust(_LONGEST_FRAME_HEADER, b"\0")
    flags = header[4]
    has_window = not flags & 0x20
    width = (0 if has_window else 1, 2, 4, 8)[flags >> 6]
    if header[:4] != ZSTD_MAGIC or flags & 0x1B or not width:
        raise damaged(_REPACKED)
    if has_window and 1 << (10 + (header[5] >> 3)) > limits.MAX_WINDOW_BYTES:
        raise too_large("a frame's window in bytes", limits.MAX_WINDOW_BYTES)
    at = 5 + has_window
    size = int.from_bytes(header[at : at + width], "little") + (256 if width == 2 else 0)
    if size > limit:
        raise too_large("the size in bytes that a frame declares", limit)
    at += start + width
    # The count is bounded because a frame of empty blocks could be as long as the file.
    for _ in range(16 + size // 256):
        if at + 3 > len(data):
            return at + 3, size
        block = int.from_bytes(data[at : at + 3], "little")
        at += 3 + (1 if block & 6 == 2 else block >> 3)
        if at - start > 1024 + size + size // 64:
            break
        if block & 1:
            return at + (4 if flags & 4 else 0), size
    raise damaged(_REPACKED)


def _expand(platform: PackPlatform, frame: bytes, size: int) -> bytes:
    # A second frame hidden behind the first would be extracted by tar and never seen here.
    if _measure(frame, 0, limits.MAX_PACK_BYTES) != (len(frame), size):
        raise damaged("a frame is not the size that the index gives")
    try:
        return platform.decompress(frame, size)
    except ValueError:
        raise damaged("a frame does not decompress", FrameError) from None


async def _head_member(
    container: Container, platform: PackPlatform, start: int, path: str, limit: int
) -> tuple[bytes, int]:
    """The content of the frame that holds only `path`, and where that frame ends."""
    end = start + _LONGEST_FRAME_HEADER
    while True:
        await container.load_start(end)
        end, size = _measure(container.start, start, limit + 2 * tar.BLOCK)
        if end <= len(container.start):
            break
    member = _expand(platform, container.start[start:end], size)
    content = member[tar.BLOCK :].rstrip(b"\0")
    if member != tar.member(path, content):
        raise damaged(f"{path} is missing or is not in a frame of its own")
    return content, end


class FramedArchive(Archive):
    format = "mobpack"

    @classmethod
    async def open(cls, container: Container, platform: PackPlatform) -> "FramedArchive":
        """Read the index and signatures, and nothing else. Raises RefusedError."""
        index, index_end = await _head_member(
            container, platform, start=0, path=INDEX_PATH, limit=limits.MAX_INDEX_BYTES
        )
        signatures, head_end = await _head_member(
            container,
            platform,
            start=index_end,
            path=SIGNATURES_PATH,
            limit=limits.MAX_SIGNATURES_BYTES,
        )
        after = await container.read(head_end, GAP_HEADER_BYTES)
        gap = len(after) + int.from_bytes(after[4:], "little") if after[:4] == GAP_MAGIC else 0
        if gap > limits.MAX_INDEX_BYTES:
            raise damaged(_REPACKED)
        return cls(
            container,
            platform,
            index_json=index,
            signatures=signatures,
            index_end=index_end,
            gap=(head_end, head_end + gap),
        )

    def __init__(
        self,
        container: Container,
        platform: PackPlatform,
        index_json: bytes,
        signatures: bytes,
        index_end: int,
        gap: tuple[int, int],
    ) -> None:
        index = parse_index(index_json)
        frames = index.frames
        places = list(accumulate((frame.packed for frame in frames), initial=gap[1]))
        if places[-1] > container.size:
            raise damaged("it is cut short")
        if places[-1] < container.size:
            raise damaged("it holds bytes that its index does not list")
        starts = list(accumulate((frame.size for frame in frames), initial=0))
        body = Body(container, places, starts, lambda n, f: _expand(platform, f, frames[n].size))
        super().__init__(body, index.files, index.digest)
        self.identity = (index.name, index.version)
        self.subject = Subject(*self.identity, index.digest, sha256(index_json).hexdigest())
        self.index_frame = container.start[:index_end]
        self.head_size = gap[0]  # of the index and signature frames
        self.envelopes = decode_envelopes(signatures)
        if len(self.envelopes) > limits.MAX_SIGNATURES:
            raise too_large("the number of signatures", limits.MAX_SIGNATURES)
        self._container = container
        self._gap = gap

    async def claims(self, check: SignatureCheck) -> list[Claim]:
        return [await check_envelope(each, self.subject, check) for each in self.envelopes]

    async def check_start(self) -> None:
        for entry in self.files.values():
            if entry.offset + entry.size > self.body.starts[1]:
                break
            await self.stream(entry, None)

    async def check_all(self, writer: Callable[[FileEntry], Write] | None = None) -> None:
        start, end = self._gap
        if (await self._container.read(start, end - start))[GAP_HEADER_BYTES:].strip(b"\0"):
            raise damaged("it holds bytes that its index does not list")
        # Whatever lies between two files is known in advance, so tar can find nothing else.
        at = 0
        padding = b""
        for entry in self.files.values():
            between = padding + tar.header(entry.path, entry.size, entry.exec)
            if not await self._holds(at, entry.offset, between):
                raise damaged(f"the tar entry before {entry.path} is not one that the index lists")
            await self.stream(entry, writer(entry) if writer else None)
            at = entry.offset + entry.size
            padding = tar.padding(entry.size)
        if not await self._holds(at, self.body.starts[-1], padding + tar.END):
            raise damaged("it holds a tar entry that its index does not list")

    async def _holds(self, start: int, end: int, expected: bytes) -> bool:
        return end - start == len(expected) and await self.body.read(start, end) == expected
