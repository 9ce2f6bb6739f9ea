"""Reading what a run wrote, or was given. This needs neither its pack nor its mob's lock."""

from collections.abc import AsyncGenerator
from typing import Any, NamedTuple, Self

from mobpack_runtime.engine.open_mobs import OpenMobs, no_such_mob
from mobpack_runtime.errors import InputError
from mobpack_runtime.files import IN, FileTable, RunFile, outputs_in
from mobpack_runtime.files.contents import Contents
from mobpack_runtime.runs.reports import stored_detail
from mobpack_runtime.state.events import FlowStarted
from mobpack_runtime.state.ids import root_id
from mobpack_runtime.state.summaries import RunSummary


class RunOutputs:
    """A run's `out/`, as it was at one moment. Methods raise MobpackError."""

    def __init__(self, contents: Contents, files: list[RunFile]) -> None:
        self._contents = contents
        self.files = files
        self._by_name = {file.name: file for file in self.files}

    @classmethod
    async def of_run(cls, mobs: OpenMobs, summary: RunSummary) -> Self:
        _, table = await _start_and_files(mobs, summary)
        return cls(mobs.setup.files().contents(root_id(summary.mob_id)), outputs_in(table))

    @classmethod
    async def of_mob(cls, mobs: OpenMobs, mob_id: str) -> Self:
        """A mob shares its files with its children."""
        root = root_id(mob_id)
        mob = mobs.find(root)
        state = (mob.log if mob else await mobs.read_log(root)).state
        if state.status in ("Creating", "Destroyed"):
            raise no_such_mob(mob_id)
        outputs = cls(mobs.setup.files().contents(root), outputs_in(state.files))
        await mobs.catch_up()
        return outputs

    def get(self, name: str) -> RunFile:
        if name not in self._by_name:
            raise InputError(
                f"there is no file {name[:300]!r}; list the files", code="file_not_found"
            )
        return self._by_name[name]

    def read(self, name: str, start: int = 0) -> AsyncGenerator[bytes, None]:
        return self._contents.read(self.get(name).sha256, start)


class RunInput(NamedTuple):
    params: dict[str, Any]
    files: RunOutputs  # by the paths that `params` hold


async def input_of(mobs: OpenMobs, summary: RunSummary) -> RunInput:
    start, table = await _start_and_files(mobs, summary)
    given = [
        RunFile(path, file.size, file.media_type, file.sha256)
        for path, file in sorted(table.items())
        if path.startswith(IN)
    ]
    contents = mobs.setup.files().contents(root_id(summary.mob_id))
    return RunInput(start.params, RunOutputs(contents, given))


async def _start_and_files(mobs: OpenMobs, summary: RunSummary) -> tuple[FlowStarted, FileTable]:
    mob = mobs.find(summary.mob_id)
    log = mob.log if mob else await mobs.read_log(summary.mob_id)
    run = log.state.runs.get(summary.run_id)
    found = (run.start, dict(run.files)) if run else None
    await mobs.catch_up()
    if found is None:
        ended, _ = await stored_detail(log, summary.run_id)
        return ended.start, ended.files
    return found
