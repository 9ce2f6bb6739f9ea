"""A run's `in/` in a working directory. Where it can, that shows the store's own files."""

import asyncio
import os
import shutil
from pathlib import Path

from mobpack.packs.unpacking import check_windows_names
from mobpack_runtime.limits import pack_tools as limits
from mobpack_runtime.tools.python.runners import Inputs


async def place_inputs(inputs: Inputs, folder: Path, *, is_confined: bool) -> dict[Path, Path]:
    """Gives the places at which the sandbox must show a stored file, each with that file.

    Raises OSError and MobpackError.
    """
    if os.name == "nt":
        check_windows_names(inputs.table)
    to_mount: dict[Path, Path] = {}
    for path, file in sorted(inputs.table.items(), key=lambda entry: -entry[1].size):
        place = folder / path
        place.parent.mkdir(parents=True, exist_ok=True)
        place.unlink(missing_ok=True)  # the pack's own
        stored = await inputs.files.local_path(file)
        if stored is None:
            with place.open("wb") as copy:
                async for piece in inputs.files.read(file):
                    await asyncio.to_thread(copy.write, piece)
        elif _link(Path(stored), place, is_confined=is_confined):
            await asyncio.sleep(0)
        elif is_confined and len(to_mount) < limits.MAX_MOUNTED_INPUTS:
            place.touch()
            to_mount[place] = Path(stored)
        else:
            await asyncio.to_thread(shutil.copyfile, stored, place)
    return to_mount


def _link(stored: Path, place: Path, *, is_confined: bool) -> bool:
    """False across file systems, and on Windows, where nothing would guard the stored file."""
    if os.name == "nt":
        return False
    try:
        if not is_confined:  # `copy_on_write` relies on this
            stored.chmod(stored.stat().st_mode & 0o444)
        place.hardlink_to(stored)
    except OSError:
        return False
    return True
