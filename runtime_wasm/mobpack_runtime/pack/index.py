"""`.mobpack/index.json`: every file's hash and place."""

from collections.abc import Iterable
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from mobpack_runtime.limits import packs as limits
from mobpack_runtime.pack.errors import PackError, damaged, too_large
from mobpack_runtime.pack.paths import check_identity, check_paths
from mobpack_signing.digest import content_digest

FORMAT_VERSION = 1
INDEX_PATH = ".mobpack/index.json"
SIGNATURES_PATH = ".mobpack/signatures.jsonl"


class FileEntry(Struct, frozen=True, gc=False, forbid_unknown_fields=True):
    path: str
    size: Annotated[int, Meta(ge=0, le=limits.MAX_FILE_BYTES)]
    sha256: Annotated[str, Meta(min_length=64, max_length=64)]
    exec: bool
    offset: Annotated[int, Meta(ge=0)]  # of the content, in the unpacked body


class Frame(Struct, frozen=True, gc=False, forbid_unknown_fields=True):
    packed: Annotated[int, Meta(gt=0, le=2 * limits.MAX_FRAME_BYTES)]
    size: Annotated[int, Meta(gt=0, le=limits.MAX_FRAME_BYTES)]


class Index(Struct, frozen=True, forbid_unknown_fields=True):
    format: int
    name: str
    version: str
    digest: str
    # Before the files, so that `pull` can learn from the start of an index what it has already.
    frames: Annotated[list[Frame], Meta(min_length=1, max_length=2 * limits.MAX_FILES)]
    files: Annotated[list[FileEntry], Meta(max_length=limits.MAX_FILES)]


class _Versioned(Struct):
    format: int


def digest_of(files: Iterable[FileEntry]) -> str:
    return content_digest((entry.path, entry.sha256, entry.exec) for entry in files)


def parse_index(data: bytes) -> Index:
    """Raises PackError."""
    try:
        version = msgspec.json.decode(data, type=_Versioned).format
        if version != FORMAT_VERSION:
            raise PackError(
                f"the pack has format {version}, and this mobpack reads format {FORMAT_VERSION}. "
                "Upgrade mobpack.",
                code="newer_format",
            )
        index = msgspec.json.decode(data, type=Index)
    except (ValueError, RecursionError) as error:
        raise damaged(f"its index is malformed or past a limit ({str(error)[:200]})") from None
    size = sum(frame.size for frame in index.frames)
    if size > limits.MAX_PACK_BYTES:
        raise too_large("the pack's unpacked size in bytes", limits.MAX_PACK_BYTES)
    check_identity(index.name, index.version)
    check_paths([entry.path for entry in index.files])
    # Files that shared bytes would let a small pack stand for any amount of content.
    end = 0
    for entry in index.files:
        if entry.offset < end:
            raise damaged(f"{entry.path} overlaps the file before it")
        end = entry.offset + entry.size
    if end > size:
        raise damaged("its index lists a file past the last frame")
    hashes = "".join([entry.sha256 for entry in index.files]).encode()
    if hashes.translate(None, b"0123456789abcdef") or digest_of(index.files) != index.digest:
        raise damaged("its digest does not match the files in its index")
    return index
