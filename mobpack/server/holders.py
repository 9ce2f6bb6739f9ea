"""The holder of a grant as a server knows it: its uploads, and the check before it gives work."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager

from mobpack.server.turnstile import Turnstile
from mobpack_runtime.engine.grants.budget import GrantBudget, GrantLimitError
from mobpack_runtime.engine.grants.records import Share
from mobpack_runtime.files.sources import NewFile, Upload
from mobpack_runtime.limits.grants import MAX_GRANT_UPLOADS, NO_LIMITS
from mobpack_runtime.limits.server import GRANT_CALLS_IN_A_PASS
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.state.ids import root_id


class Holder:
    """Methods raise MobpackError."""

    def __init__(self, runtime: Runtime, budget: GrantBudget) -> None:
        self.budget = budget
        self.calls = Turnstile(GRANT_CALLS_IN_A_PASS)
        self.removing = asyncio.Lock()
        self._runtime = runtime
        self._upload_sizes: dict[str, int] = {}
        self._uploads_arriving = 0
        self._admitting = asyncio.Lock()

    @property
    def is_limited(self) -> bool:
        return self.budget.limits != NO_LIMITS

    @asynccontextmanager
    async def admitting(self, mob_id: str | None, size: int) -> AsyncIterator[None]:
        """Around a request that brings `size` bytes of work to a mob, or to a new one.

        One goes at a time, so that several cannot each take the last of the room.
        """
        async with self._admitting:
            try:
                await self._check(None if mob_id is None else root_id(mob_id), size)
                yield
            finally:
                self._forget_used_uploads()

    async def _check(self, mob_id: str | None, size: int) -> None:
        budget = self.budget
        self._forget_used_uploads()
        at_work = await budget.at_work()
        if not at_work:
            await budget.read()
        if refusal := budget.why_spent():
            raise refusal
        most = budget.limits.max_runs_at_once
        if most is not None and mob_id not in at_work and len(at_work) >= most:
            raise GrantLimitError(
                f"this grant may have {most} unfinished runs at once (max_runs_at_once); wait "
                "for one to end, or cancel one",
                code="too_many_runs",
                limit="max_runs_at_once",
            )
        await self._check_room(size)

    async def _check_room(self, size: int) -> None:
        if not self.budget.has_room(size):
            await self.budget.forget_removed()  # by a command, of which no word comes here
            self.budget.check_room(size)

    async def count_message(self, mob_id: str, size: int) -> None:
        journal = await self._runtime.journal()
        self.budget.charge(journal, root_id(mob_id), Share(stored_bytes=size))

    # Uploads

    def has_upload(self, upload_id: str) -> bool:
        return upload_id in self._upload_sizes

    async def add_upload(self, file: NewFile) -> Upload:
        self.tidy()
        if len(self._upload_sizes) + self._uploads_arriving >= MAX_GRANT_UPLOADS:
            raise GrantLimitError(
                f"{MAX_GRANT_UPLOADS:,} of this grant's files may wait for their runs; start those",
                code="storage_full",
                limit="max_stored_bytes",
            )
        arrived = 0

        async def counted(pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
            nonlocal arrived
            async for piece in pieces:
                if not self.budget.has_room(len(piece)):
                    self.tidy()  # a join uses up its parts as it goes
                    await self._check_room(len(piece))
                arrived += len(piece)
                self.budget.upload_bytes += len(piece)
                yield piece

        self._uploads_arriving += 1
        try:
            upload = await self._runtime.uploads.add(NewFile(file.name, counted(file.pieces)))
        except BaseException:
            self.budget.upload_bytes -= arrived
            raise
        finally:
            self._uploads_arriving -= 1
        self._upload_sizes[upload.upload_id] = arrived
        self.tidy()
        return upload

    def tidy(self) -> None:
        """Not while a request is admitted, whose uploads may be on their way to its run."""
        if not self._admitting.locked():
            self._forget_used_uploads()

    def _forget_used_uploads(self) -> None:
        for upload_id in list(self._upload_sizes):
            if not self._runtime.uploads.has(upload_id):
                self.budget.upload_bytes -= self._upload_sizes.pop(upload_id)
