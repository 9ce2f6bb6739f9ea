"""Keeping the table in the cache, for as long as what it was drawn from stays the same."""

import asyncio
import zlib
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import msgspec

from mobpack.platform.atomic import write_atomically
from mobpack.platform.home import user_folder
from mobpack_runtime.prices import table
from mobpack_runtime.prices.table import PriceTable


def cache_file() -> Path:
    library = find_spec("genai_prices")
    assert library is not None and library.origin is not None
    sources = (
        Path(library.origin).with_name("data.py"),
        Path(__file__).with_name("drawing.py"),
        Path(table.__file__),
    )
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, sources)]
    return user_folder("cache") / "prices" / f"{zlib.crc32(repr(stamps).encode()):08x}.json"


async def read_table() -> PriceTable:
    return PriceTable(_cached() or await asyncio.to_thread(_draw))


def encoded_table() -> bytes:
    return _cached() or _draw()


def _cached() -> bytes | None:
    try:
        encoded = cache_file().read_bytes()
        PriceTable(encoded)
    except (OSError, msgspec.DecodeError):
        return None
    return encoded


def _draw() -> bytes:
    from mobpack.prices.drawing import draw_table

    encoded = draw_table()
    path = cache_file()
    with suppress(OSError):  # a run needs no cache that it can write
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, encoded)
    return encoded
