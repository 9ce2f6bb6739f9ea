"""The one way that mobpack spells a tar header, so that a verifier can compare bytes."""

BLOCK = 512
END = bytes(2 * BLOCK)
_NAME_BYTES = 100
_ZERO_ID = b"0000000\0"
_MAGIC = bytes(100) + b"ustar  \0" + bytes(247)  # no link name, GNU's magic, no owner
_MAGIC_SUM = sum(_MAGIC)


def padding(size: int) -> bytes:
    return bytes(-size % BLOCK)


def _block(name: bytes, size: int, mode: int, kind: bytes) -> bytes:
    numbers = b"%07o\0%b%b%011o\0%011o\0" % (mode, _ZERO_ID, _ZERO_ID, size, 0)
    checksum = sum(name) + sum(numbers) + 8 * ord(" ") + kind[0] + _MAGIC_SUM
    return b"%b%b%06o\0 %b%b" % (name.ljust(_NAME_BYTES, b"\0"), numbers, checksum, kind, _MAGIC)


def header(path: str, size: int, executable: bool = False) -> bytes:
    """A GNU header with no time and no owner, after an `L` record if the name is long."""
    name = path.encode()
    block = _block(name[:_NAME_BYTES], size, 0o755 if executable else 0o644, b"0")
    if len(name) <= _NAME_BYTES:
        return block
    name += b"\0"
    return _block(b"././@LongLink", len(name), 0o644, b"L") + name + padding(len(name)) + block


def member(path: str, content: bytes) -> bytes:
    return header(path, len(content)) + content + padding(len(content))
