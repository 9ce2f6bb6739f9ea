"""Taking in the files of one request, so that a refusal leaves nothing behind."""

from collections.abc import Iterable
from os import PathLike
from typing import Self

from mobpack_runtime.errors import InputError
from mobpack_runtime.files import IN, FileTable
from mobpack_runtime.files.contents import Contents
from mobpack_runtime.files.names import UniqueNames, safe_name
from mobpack_runtime.files.service import FileService
from mobpack_runtime.files.sources import FileSource, NewFile, Upload
from mobpack_runtime.files.tables import check_totals
from mobpack_runtime.files.uploads import Staged


class Intake:
    """Use it in `async with`. An upload is used up only if the block succeeds.

    Methods raise MobpackError.
    """

    def __init__(self, service: FileService, taken: Iterable[str] = ()) -> None:
        self._service = service
        self._names = UniqueNames(taken)
        self._sources: dict[str, NewFile | Upload] = {}
        self.staged: dict[str, Staged] = {}  # by path

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: object, traceback: object) -> None:
        for path, staged in self.staged.items():
            if error is not None and isinstance(self._sources[path], Upload):
                self._service.uploads.offer(staged)
            else:
                await self._service.uploads.discard(staged)

    def name(self, source: FileSource) -> str:
        """Give a file its path, without reading it yet."""
        if isinstance(source, str | PathLike):
            source = self._service.read_path(source)
        if not isinstance(source, NewFile | Upload):
            raise InputError(f"a file is a path or a NewFile, not {type(source).__name__}")
        path = self._names.claim(IN + safe_name(source.name))
        self._sources[path] = source
        check_totals(len(self._sources), 0)
        return path

    async def stage(self) -> None:
        uploads = self._service.uploads
        size = 0
        for path, source in self._sources.items():
            if isinstance(source, Upload):
                self.staged[path] = uploads.take(source.upload_id)
            else:
                self.staged[path] = await uploads.stage(source)
            size += self.staged[path].file.size
            check_totals(len(self.staged), size)

    async def move_to(self, contents: Contents) -> FileTable:
        """Make the files durable in a mob's home. The caller then records them."""
        for staged in self.staged.values():
            await contents.copy_from(staged.contents, staged.file)
        return {path: staged.file for path, staged in self.staged.items()}
