import pytest

from mobpack_runtime.agent.session import Heard
from mobpack_runtime.agent.transcripts import transcript
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.providers.scripted import ScriptedModel
from mobpack_runtime.store.journal import Journal, Stream
from mobpack_runtime.store.memory import MemoryStore
from tests.scenarios.world import team


class CountingStore(MemoryStore):
    session_rows = 0

    async def read(self, stream, after, limit):
        rows = await super().read(stream, after, limit)
        self.session_rows += len(rows) * ("/s/" in stream)
        return rows


@pytest.mark.parametrize("turns", [20, 200])
async def test_paging_reads_a_session_once(turns):
    store = CountingStore()
    async with Runtime(store=store, model=ScriptedModel("ok")) as runtime:
        mob = await runtime.open_mob(team(), "m")
        await mob.ensure_member("a", "w")
        for number in range(turns):
            await mob.wait_work(await mob.send("a", str(number)))
    texts = []
    async with Runtime(store=store, model=ScriptedModel("ok")) as runtime:
        while page := (await (await runtime.look_at("m")).history("a", len(texts), 4))[0]:
            texts += [message.text for message in page]
    assert texts[::2] == [str(number) for number in range(turns)]
    assert store.session_rows < 4 * turns


async def test_a_transcript_follows_its_stream_as_it_grows_and_is_erased():
    journal = Journal(MemoryStore(), pytest.fail)
    stream = Stream(journal, "s", 0)
    for number in 1, 2:
        stream.append(Heard(number))
        assert await transcript(journal, "s") == [1, 2][:number]
    await journal.store.erase("s")
    stream = Stream(journal, "s", 0)
    for number in 7, 8, 9:
        stream.append(Heard(number))
    assert await transcript(journal, "s") == [7, 8, 9]
    await journal.store.erase("s")
    assert await transcript(journal, "s") is None
