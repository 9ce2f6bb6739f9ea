"""Replaying a map, whose items fall to other members than when it was recorded."""

import random

import pytest
from msgspec import structs

from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.offline.replay import RecordingModel, ReplayModel
from mobpack_runtime.providers.scripted import ScriptedModel, tool_call
from mobpack_runtime.runs.service import RunRequest
from mobpack_runtime.store.memory import MemoryStore
from tests.scenarios.test_maps import crew, each
from tests.virtual_time import on_virtual_time, pass_time

ITEMS = [*"abcdefghijklmnopqrstuvwx", "a", "a"]


async def result_of(model, message="{{ item }}", concurrency=12):
    mapping = crew({"m": each(message, concurrency=concurrency)})
    async with Runtime(store=MemoryStore(), model=model) as runtime:
        run = await runtime.runs.start(mapping, RunRequest(params={"items": ITEMS}))
        return (await run.wait()).result


async def recorded():
    """Each item's second call hears the same as every other's, and equal items differ."""
    chance = random.Random(1)

    async def script(request):
        await pass_time(chance.random())
        if len(request.messages) == 1:
            return tool_call("peers")
        return f"{request.messages[0].text} {chance.random()}"

    recorder = RecordingModel(ScriptedModel(script))
    result = await result_of(recorder)
    for exchange in recorder.recording.exchanges:  # as from a server that numbers each reply's
        exchange.reply = [_renamed(block, "id") for block in exchange.reply]
        exchange.heard = [_renamed(block, "call_id") for block in exchange.heard]
    return ReplayModel(recorder.recording), result


def _renamed(block, field):
    return structs.replace(block, **{field: "call_0"}) if hasattr(block, field) else block


@pytest.mark.parametrize("concurrency", [1, 5, 12, 26])
@on_virtual_time
async def test_each_item_gets_its_own_replies(concurrency):
    replay, result = await recorded()
    assert await result_of(replay, concurrency=concurrency) == result
    assert not replay.drifts and not replay.unused


@on_virtual_time
async def test_a_changed_message_is_a_drift_and_the_items_keep_their_replies():
    replay, result = await recorded()
    assert await result_of(replay, "See {{ item }}", concurrency=3) == result
    assert len(replay.drifts) == len(ITEMS)
