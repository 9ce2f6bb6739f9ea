"""Writing a site's folder, so that a visitor meets the old site or the new one and never a mix."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import brotli
import deflate
from msgspec import Struct

from mobpack.web.cache import Files, cached, content_key, write_folder
from mobpack.web.pack_files import PackFiles
from mobpack_runtime.browser.site_file import HASHED, PIECE_SUFFIX, PIECES_FOLDER
from mobpack_runtime.errors import InputError

SITE_FILE = "site.json"

_HASHED_NAME = re.compile(r"[a-z]+-[0-9a-f]{12}")
_PIECES = f"{HASHED}/{PIECES_FOLDER}/"
_PIECE_NAME = re.compile("[0-9a-f]{20}" + re.escape(PIECE_SUFFIX))
_SMALLEST_TO_COMPRESS = 1024
# Brotli's top levels take twenty times as long to save another 8%. libdeflate is smaller than
# zlib at its best, in a quarter of the time.
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".br": lambda data: brotli.compress(data, quality=8, lgwin=21),
    ".gz": lambda data: bytes(deflate.gzip_compress(data, 8)),
}
_RECIPE = "brotli 8 21, libdeflate 8"  # for the cache


class PublicFile(Struct):
    path: str
    size: int
    gzip: int
    brotli: int


class Excerpt(Struct, frozen=True):
    """A part of a file that is too large to hold in memory."""

    file: Path
    offset: int
    size: int

    def read(self) -> bytes:
        with self.file.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.size)


def hashed(name: str, files: Files) -> tuple[str, Files]:
    """A folder for `files` that is named by their content, and the files under it."""
    folder = f"{HASHED}/{name}-{content_key(files)[:12]}/"
    return folder, {folder + path: data for path, data in files.items()}


def check_output(output: Path, names: list[str]) -> None:
    """Raises InputError if a site in `output` would replace anything but an earlier site."""
    marker = output / SITE_FILE
    if marker.is_file() and b'"mobpack_site"' in marker.read_bytes():
        return
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file, and a site needs a folder", case="other_output")
    if taken := [name for name in [HASHED, *names] if (output / name).exists()]:
        raise InputError(
            f"{output} is not a mobpack site, and has its own {taken[0]}; choose another folder"
        )


@contextmanager
def compressing(files: Files) -> Iterator[dict[str, Future[bytes]]]:
    """The compressed copies by path, which are made and cached during the block."""
    largest_first = sorted(files.items(), key=lambda file: -len(file[1]))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield {
            path + suffix: pool.submit(_compressed, data, suffix)
            for path, data in largest_first
            for suffix in _COMPRESSORS
            if path.startswith(f"{HASHED}/") and len(data) >= _SMALLEST_TO_COMPRESS
            if not path.endswith(".whl")
        }


def publish(
    output: Path, files: Files, pack: PackFiles, excerpts: Mapping[str, Excerpt]
) -> list[PublicFile]:
    """Write the site. Files in `output` that no build wrote are left alone.

    So are those that are right already, since tools that upload go by a file's time. The result
    has one entry for all the pieces of a pack.
    """
    with compressing(files) as copies:
        everything = {path: copy.result() for path, copy in copies.items()} | files

    output.mkdir(parents=True, exist_ok=True)
    sizes: dict[str, int] = {}
    with tempfile.TemporaryDirectory(dir=output, prefix=".building-") as scratch:
        changed = []
        large = ((path, excerpt.read()) for path, excerpt in excerpts.items())
        for path, data in chain(pack.contents(), large, everything.items()):
            sizes[path] = len(data)
            if not _holds(output / path, data):
                write_folder(Path(scratch), {path: data})
                changed.append(path)
        # The marker first, if there is none, so that a build that is cut short can be repeated.
        is_new = not (output / SITE_FILE).exists()
        order = sorted(
            changed,
            key=lambda path: (
                not (is_new and path == SITE_FILE),
                not path.startswith(f"{HASHED}/"),
            ),
        )
        for path in order:
            (output / path).parent.mkdir(parents=True, exist_ok=True)
            (Path(scratch) / path).replace(output / path)
    _remove_stale(output, set(sizes))

    listed = [pack.path, *excerpts, *files]
    if pack.is_in_pieces:
        sizes[_PIECES] = sum(size for path, size in sizes.items() if path.startswith(_PIECES))
        listed.append(_PIECES)
    return [
        PublicFile(
            path,
            size=sizes[path],
            gzip=sizes.get(f"{path}.gz", sizes[path]),
            brotli=sizes.get(f"{path}.br", sizes[path]),
        )
        for path in sorted(listed)
    ]


def _holds(file: Path, data: bytes) -> bool:
    return file.is_file() and file.stat().st_size == len(data) and file.read_bytes() == data


def _compressed(data: bytes, suffix: str) -> bytes:
    return cached(
        "compressed", content_key(data, _RECIPE) + suffix, lambda: _COMPRESSORS[suffix](data)
    )


def _remove_stale(output: Path, current: set[str]) -> None:
    in_use = {path.split("/")[1] for path in current if path.startswith(f"{HASHED}/")}
    for entry in (output / HASHED).iterdir():
        if entry.name not in in_use and _HASHED_NAME.fullmatch(entry.name):
            shutil.rmtree(entry)
    for piece in (output / _PIECES).glob("*"):
        if _PIECES + piece.name not in current and _PIECE_NAME.fullmatch(piece.name):
            piece.unlink()
