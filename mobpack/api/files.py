"""The files that a run wrote. All raise MobpackError."""

from os import PathLike
from pathlib import Path

from mobpack.api.forms import plain_form
from mobpack.api.mobs import Host, Storage, open_runtime
from mobpack.platform.output_folder import write_files
from mobpack_runtime.files import RunFile
from mobpack_runtime.files.sources import joined


async def files_async(
    run_id: str,
    output: str | PathLike[str] | None = None,
    *,
    overwrite: bool = False,
    storage: Storage | None = None,
) -> list[RunFile]:
    """List a run's files, and write them into the folder `output` if that is given.

    A different file that is there already stops all writing, unless `overwrite` is set.
    """
    async with open_runtime(Host(storage=storage)) as runtime:
        outputs = await runtime.runs.open_files(run_id)
        if output is not None:
            await write_files(outputs.files, outputs.read, Path(output), overwrite=overwrite)
        return outputs.files


async def read_file_async(run_id: str, name: str, *, storage: Storage | None = None) -> bytes:
    """The whole content of one of a run's files."""
    async with open_runtime(Host(storage=storage)) as runtime:
        return await joined((await runtime.runs.open_files(run_id)).read(name))


files = plain_form(files_async)
read_file = plain_form(read_file_async)
