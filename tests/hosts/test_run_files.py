"""A file's way between a host and a controller, when calls repeat and the controller restarts."""

import pytest

from mobpack.hosts import protocol
from mobpack.hosts.run_files import FetchedFiles, ServedFiles
from mobpack_runtime.errors import MobError
from mobpack_runtime.files.calls import CallFiles, check_unchanged
from mobpack_runtime.files.contents import Contents
from mobpack_runtime.files.in_store import FilesInStore
from mobpack_runtime.files.sources import joined, pieces_of
from mobpack_runtime.store.memory import MemoryStore

DATA = bytes(range(251)) * 10_000


class Controller:
    """It hears each call twice, and restarts before the call with the number `restart_at`."""

    def __init__(self, restart_at=None):
        self.contents = Contents(FilesInStore(MemoryStore()), "m")
        self.files = {}
        self._served = ServedFiles(self)
        self._calls = 0
        self._restart_at = restart_at

    async def table(self):
        return self.files

    async def record(self, changes, bases):
        check_unchanged(self.files, bases)
        self.files.update(changes)

    async def ask(self, kind, _answer, *fields):
        self._calls += 1
        if self._calls == self._restart_at:
            await self._served.close()
            self._served = ServedFiles(self)
        call = kind("session", 1, protocol.Spent(0, []), *fields)
        await self._served.answer(call)
        return await self._served.answer(call)

    def on_a_host(self):
        return CallFiles(
            FetchedFiles(Contents(FilesInStore(MemoryStore()), "copy"), self.ask, "run")
        )


@pytest.mark.parametrize("restart_at", range(1, 7))
@pytest.mark.parametrize("data", [b"", DATA], ids=len)
async def test_an_output_arrives_whole(restart_at, data):
    controller = Controller(restart_at)
    files = controller.on_a_host()
    written = await files.write("out/a.bin", pieces_of(data))
    await files.commit()
    assert controller.files == {"out/a.bin": written}
    assert await joined(controller.on_a_host().read(written)) == data


async def test_of_two_hosts_that_change_one_file_neither_undoes_the_other():
    controller = Controller()
    hosts = [controller.on_a_host(), controller.on_a_host()]
    written = []
    for files, line in zip(hosts, (b"first", b"second"), strict=True):
        written.append(await files.write("out/log", pieces_of(line)))
        files.builds_on("out/log", None)
    await hosts[0].commit()
    with pytest.raises(MobError) as caught:
        await hosts[1].commit()
    assert caught.value.code == "file_conflict"
    assert controller.files == {"out/log": written[0]}


async def test_a_host_gets_no_file_of_another_run():
    controller = Controller()
    other = await controller.contents.add("other.txt", pieces_of(b"not yours"))
    with pytest.raises(MobError) as refusal:
        await joined(controller.on_a_host().read(other))
    assert refusal.value.code == "file_gone"
