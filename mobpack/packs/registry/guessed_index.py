"""Working out a remote pack's index from an earlier version, where the index is much of the pack.

An index starts with its digest and the sizes of its frames. A frame with the sizes of an earlier
one is most likely that frame. With the others downloaded, the tar gives the list of files, and the
digest says whether the guess was right.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from hashlib import sha256
from itertools import accumulate, pairwise

import msgspec
from msgspec import structs

from mobpack.packs.body import compress
from mobpack.platform.pack_reading import FileSource, NativePlatform, complete
from mobpack.platform.zstd import zstd
from mobpack_runtime.limits import packs as limits
from mobpack_runtime.pack import FileEntry, PackError, tar
from mobpack_runtime.pack.archive import check_expansion
from mobpack_runtime.pack.body import Body, Container
from mobpack_runtime.pack.framed import FramedArchive
from mobpack_runtime.pack.index import INDEX_PATH, Frame, Index, digest_of

_FILES = b',"files":['
_MOST_NEW_BYTES = 32 << 20  # they are held in memory


def outline_of(start: bytes) -> Index | None:
    """The index without its files, if this much of a pack has all the rest of it."""
    try:
        text = zstd.ZstdDecompressor().decompress(start, limits.MAX_INDEX_BYTES)[tar.BLOCK :]
        before, found, _ = text.partition(_FILES)
        return msgspec.json.decode(before + found + b"]}", type=Index)
    except (zstd.ZstdError, ValueError, RecursionError):
        return None


class _Guess:
    """A pack's bytes, as far as its frames go."""

    def __init__(self, places: list[int], earlier: FileSource) -> None:
        self.size = places[-1]
        self.frames: list[bytes | range] = []  # downloaded, or where the earlier pack has it
        self._places = places
        self._earlier = earlier

    async def read(self, offset: int, length: int) -> bytes:
        first = bisect_left(self._places, offset)
        frames = self.frames[first : bisect_left(self._places, offset + length)]
        return b"".join(
            [
                each if isinstance(each, bytes) else await self._earlier.read(each.start, len(each))
                for each in frames
            ]
        )


def guess_index_frame(
    outline: Index,
    size: int,
    earlier: FileSource,
    old: FramedArchive,
    download: Callable[[list[range]], list[bytes]],
) -> bytes | None:
    """As this zstd library compresses it. None if the guess fails. Raises what `download` does."""
    body_bytes = sum(frame.packed for frame in outline.frames)
    places = list(accumulate((frame.packed for frame in outline.frames), initial=size - body_bytes))
    starts = list(accumulate((frame.size for frame in outline.frames), initial=0))
    spans = [range(start, end) for start, end in pairwise(places)]
    matches = _matches(outline.frames, old)
    missing = [span for span, match in zip(spans, matches, strict=True) if match is None]
    if places[0] <= 0 or sum(map(len, missing)) > _MOST_NEW_BYTES:
        return None
    downloaded = iter(download(missing))
    guess = _Guess(places, earlier)
    guess.frames = [next(downloaded) if match is None else match for match in matches]
    expand = NativePlatform().decompress
    body = Body(
        Container(guess), places, starts, lambda n, data: expand(data, starts[n + 1] - starts[n])
    )
    try:
        check_expansion(size, starts[-1])
        files = complete(_files_in(body, old, is_new=[match is None for match in matches]))
    except (PackError, ValueError):
        return None
    if digest_of(files) != outline.digest:
        return None
    index = msgspec.json.encode(structs.replace(outline, files=files))
    return compress(tar.member(INDEX_PATH, index))


def _matches(frames: list[Frame], old: FramedArchive) -> list[range | None]:
    """Small frames have the same sizes by chance, so a neighbour must match as well."""
    spans = [range(start, end) for start, end in pairwise(old.body.places)]
    sizes = [end - start for start, end in pairwise(old.body.starts)]
    old_frames = [Frame(len(span), size) for span, size in zip(spans, sizes, strict=True)]
    pairs: dict[tuple[Frame, Frame], list[int]] = {}
    for number, pair in enumerate(pairwise(old_frames)):
        pairs.setdefault(pair, []).append(number)
    matches: list[range | None] = [None] * len(frames)
    expected = 0
    for number, pair in enumerate(pairwise(frames)):
        if candidates := pairs.get(pair):
            found = candidates[min(bisect_left(candidates, expected), len(candidates) - 1)]
            matches[number : number + 2] = spans[found : found + 2]
            expected = found + 1
    matches[0] = None  # which has the prompts and the version, and often changes in no size
    return matches


async def _files_in(body: Body, old: FramedArchive, is_new: list[bool]) -> list[FileEntry]:
    """Raises PackError or ValueError."""
    files: list[FileEntry] = []
    long_name = b""
    at = 0
    for _ in range(2 * limits.MAX_FILES + 1):
        header = await body.read(at, at + tar.BLOCK)
        if not header[0]:
            break
        size = int(header[124:135], 8)
        start = at + tar.BLOCK
        at = start + size + -size % tar.BLOCK
        if not start <= at <= body.starts[-1]:
            raise ValueError("a member passes the end")
        if header[156:157] == b"L":
            long_name = await body.read(start, start + min(size, limits.MAX_PATH_BYTES + 1))
            continue
        path = (long_name or header[:100]).rstrip(b"\0").decode()
        long_name = b""
        frames = slice(bisect_right(body.starts, start - 1) - 1, bisect_left(body.starts, at))
        if path in old.files and not any(is_new[frames]):
            digest = old.files[path].sha256
        else:
            hasher = sha256()
            async for piece in body.pieces(start, start + size):
                hasher.update(piece)
            digest = hasher.hexdigest()
        is_executable = header[100:107] == b"0000755"
        files.append(
            FileEntry(path=path, size=size, sha256=digest, exec=is_executable, offset=start)
        )
    return files
