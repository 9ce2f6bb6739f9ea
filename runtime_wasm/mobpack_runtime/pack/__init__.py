"""Reading and verifying packs."""

from mobpack_runtime.pack.errors import PackError
from mobpack_runtime.pack.index import FileEntry
from mobpack_runtime.pack.ports import ByteSource, MemorySource, PackPlatform
from mobpack_runtime.pack.verifier import (
    PackFiles,
    PackShelf,
    UnverifiedPack,
    VerifiedPack,
    best_copy,
    open_pack,
    open_unverified,
)

__all__ = [
    "ByteSource",
    "FileEntry",
    "MemorySource",
    "PackError",
    "PackFiles",
    "PackPlatform",
    "PackShelf",
    "UnverifiedPack",
    "VerifiedPack",
    "best_copy",
    "open_pack",
    "open_unverified",
]
