"""Reading and verifying packs."""

from mobpack_runtime.pack.errors import PackError
from mobpack_runtime.pack.index import FileEntry
from mobpack_runtime.pack.ports import ByteSource, MemorySource, PackPlatform
from mobpack_runtime.pack.verifier import (
    KeptPacks,
    PackFiles,
    UnverifiedPack,
    VerifiedPack,
    best_copy,
    open_pack,
    open_unverified,
)

__all__ = [
    "ByteSource",
    "FileEntry",
    "KeptPacks",
    "MemorySource",
    "PackError",
    "PackFiles",
    "PackPlatform",
    "UnverifiedPack",
    "VerifiedPack",
    "best_copy",
    "open_pack",
    "open_unverified",
]
