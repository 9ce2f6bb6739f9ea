"""A run's files, as one tool call has them."""

from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from contextlib import aclosing
from typing import Protocol

from mobpack_runtime.errors import MobError
from mobpack_runtime.files import FileChanges, StoredFile
from mobpack_runtime.files.attaching import IMAGE_TYPES, block_for
from mobpack_runtime.files.contents import Contents
from mobpack_runtime.files.names import check_output_path
from mobpack_runtime.limits import files as limits
from mobpack_runtime.messages import File

CONFLICT = "file_conflict"
Bases = Mapping[str, str | None]  # by path, the hash of the file that a change was made from


def conflict_over(path: str) -> MobError:
    return MobError(
        f"another call changed {path} while this one was changing it, so none of this call's "
        "files were kept; give each call a file of its own, or make the calls one at a time",
        code=CONFLICT,
    )


def hash_of(file: StoredFile | None) -> str | None:
    return file.sha256 if file else None


def check_unchanged(table: Mapping[str, StoredFile], bases: Bases) -> None:
    """Raises MobError."""
    for path, sha256 in bases.items():
        if hash_of(table.get(path)) != sha256:
            raise conflict_over(path)


class RunFiles(Protocol):
    """One run's table, beside its mob or seen from a member's host. Methods raise MobpackError."""

    contents: Contents
    is_beside_mob: bool

    @property
    def run(self) -> str:
        """The run that owns the table, or "" for the mob's own."""

    async def table(self) -> Mapping[str, StoredFile]: ...

    async def fetch(self, sha256: str) -> None:
        """See to it that `contents` has this."""

    async def record(self, changes: FileChanges, bases: Bases) -> None:
        """Beside the mob this never yields, so it shares a commit with what follows it."""


class CallFiles:
    """Methods raise MobpackError."""

    def __init__(self, run: RunFiles) -> None:
        self._run = run
        self._contents = run.contents
        self._changes: FileChanges = {}
        self._bases: dict[str, str | None] = {}
        self.images: list[File] = []  # that go to the model with the result

    @property
    def run(self) -> str:
        return self._run.run

    async def table(self) -> Mapping[str, StoredFile]:
        """By path. It does not show this call's own changes."""
        return await self._run.table()

    async def local_path(self, file: StoredFile) -> str | None:
        """The store's own copy, which must not be written to. None if that is no real file."""
        await self._run.fetch(file.sha256)
        return self._contents.local_path(file)

    async def read(self, file: StoredFile, start: int = 0) -> AsyncGenerator[bytes, None]:
        await self._run.fetch(file.sha256)
        async with aclosing(self._contents.read(file.sha256, start)) as pieces:
            async for piece in pieces:
                yield piece

    async def read_text(
        self, path: str, file: StoredFile, start: int = 0
    ) -> AsyncGenerator[bytes, None]:
        """Its text in UTF-8, from the byte `start` on. The text is taken out only once."""
        await self._run.fetch(file.text_sha256 or file.sha256)
        extracted = await self._contents.with_text(path, file)
        if extracted != file and (await self.table()).get(path) == file:
            await self._run.record({path: extracted}, {})
        async with aclosing(self._contents.read(extracted.text_sha256, start)) as pieces:
            async for piece in pieces:
                yield piece

    async def write(self, path: str, pieces: AsyncIterable[bytes]) -> StoredFile:
        """Add a file under `out/`, or replace one."""
        check_output_path(path)
        file = await self._contents.add(path, pieces)
        self._changes[path] = file
        return file

    def builds_on(self, path: str, file: StoredFile | None) -> None:
        """Let the commit fail if the run has another file there by then, as from another host."""
        self._bases[path] = hash_of(file)

    def remove(self, path: str) -> None:
        check_output_path(path)
        self._changes[path] = None

    def show_to_model(self, path: str, file: StoredFile) -> None:
        """If it is an image that a model can take. The result must name it in any case."""
        fits = file.size <= limits.MAX_RESULT_IMAGE_BYTES
        has_room = len(self.images) < limits.MAX_RESULT_IMAGES
        if file.media_type in IMAGE_TYPES and fits and has_room:
            self.images.append(block_for(path, file))

    def forget(self) -> None:
        """Drop this call's changes."""
        self._changes = {}
        self._bases = {}

    async def commit_if_apart(self) -> None:
        """On a member's host they cannot share a commit with the result, so need not wait."""
        if not self._run.is_beside_mob:
            await self.commit()
            self.forget()

    async def commit(self) -> None:
        """For whoever made the call, just before recording its result."""
        if self._changes:
            await self._run.record(self._changes, self._bases)
