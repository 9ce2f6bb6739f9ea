"""What a platform supplies for reading a pack."""

from typing import Protocol


class ByteSource(Protocol):
    """A pack's bytes. If it also has a `close()`, closing the pack calls it.

    If it has a `start_size`, the reader takes that much at first, rather than guess.
    """

    @property
    def size(self) -> int: ...

    async def read(self, offset: int, length: int) -> bytes:
        """The reader never asks for bytes past `size`."""


class PackPlatform(Protocol):
    def decompress(self, frame: bytes, size: int) -> bytes:
        """Expand one zstd frame to at most `size` bytes. Raises ValueError if it is damaged."""

    async def verify_signature(self, public_key: bytes, signature: bytes, message: bytes) -> bool:
        """Plain Ed25519, with a raw 32-byte key. False, not an error, for a bad key."""


class MemorySource:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.size = len(data)

    async def read(self, offset: int, length: int) -> bytes:
        return self._data[offset : offset + length]
