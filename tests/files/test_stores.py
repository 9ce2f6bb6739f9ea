"""Both implementations of the `FileStore` port."""

import asyncio
import hashlib

import pytest

from mobpack.platform.folder_files import FilesInFolder
from mobpack_runtime.errors import InputError
from mobpack_runtime.files.in_store import FilesInStore
from mobpack_runtime.files.ports import FileStoreError
from mobpack_runtime.files.sources import NewFile, joined, pieces_of
from mobpack_runtime.files.uploads import Uploads
from mobpack_runtime.limits.files import UPLOAD_SECONDS
from mobpack_runtime.store.memory import MemoryStore
from tests.virtual_time import on_virtual_time, pass_time

DATA = bytes(range(251)) * 10_000


@pytest.fixture(params=["folder", "store"])
def files(request, tmp_path):
    (tmp_path / "store").touch()
    return (
        FilesInFolder(tmp_path / "store")
        if request.param == "folder"
        else FilesInStore(MemoryStore())
    )


@pytest.mark.parametrize("data", [b"", DATA, DATA[: 1 << 20]], ids=len)
async def test_a_content_is_read_from_any_offset_and_outlives_its_first_home(files, data):
    sha256 = await files.put("A", pieces_of(data))
    assert sha256 == hashlib.sha256(data).hexdigest()
    await files.copy(sha256, source="A", target="a")
    await files.erase("A")
    assert await files.homes() == ["a"]
    for start in (0, 5, 1 << 20, len(data), 1 << 53):
        assert await joined(files.read("a", sha256, start)) == data[start:]
    with pytest.raises(FileStoreError, match="has lost the file"):
        await joined(files.read("A", sha256))


async def test_a_put_that_is_cancelled_leaves_no_bytes(files, tmp_path):
    has_begun = asyncio.Event()

    async def endless():
        while True:
            yield DATA
            has_begun.set()
            await asyncio.Event().wait()

    putting = asyncio.create_task(files.put("m", endless()))
    await has_begun.wait()
    putting.cancel()
    await asyncio.wait([putting])
    assert not list(tmp_path.rglob("*.part"))
    assert isinstance(files, FilesInFolder) or await files.homes() == []


@on_virtual_time
async def test_an_upload_that_no_run_takes_expires():
    store = MemoryStore()
    files = FilesInStore(store)
    uploads = Uploads(store, files)
    upload = await uploads.add(NewFile.of("a.txt", "x"))
    await pass_time(UPLOAD_SECONDS - 1)
    assert uploads.get(upload.upload_id) == upload
    await pass_time(2)
    assert await files.homes() == []
    with pytest.raises(InputError, match="has expired"):
        uploads.get(upload.upload_id)
