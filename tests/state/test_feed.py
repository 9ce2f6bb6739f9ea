"""However its readers dawdle, a feed holds a bounded number of bytes and loses no stored event."""

import json
import random
import tracemalloc

import pytest

from mobpack_runtime.limits import runs as limits
from tests.scenarios.world import World, team


async def next_events(subscription, as_text):
    if not as_text:
        return await subscription.next_batch(0)
    lines = (await subscription.next_text(0)).splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith(b"data: ")]


@pytest.mark.parametrize("seed", range(6))
async def test_each_reader_gets_each_stored_event_once_and_in_order(seed, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BACKLOG_BYTES", 6000)
    monkeypatch.setattr(limits, "MAX_BATCH_BYTES", 1500)
    chance = random.Random(seed)
    world = World()
    mob = await world.open(team(), "ok")
    await mob.ensure_member("w", "w")
    readers = []
    for _ in range(40):
        work = await mob.send("w", "x" * chance.choice([1, 900, 9000]))
        if chance.random() < 0.3:
            subscription = mob.subscribe(chance.choice([None, 0, 1]))
            readers.append((subscription, subscription.cursor, []))
        await mob.wait_work(work)
        for subscription, _, seen in readers:
            while chance.random() < 0.6:
                seen += await next_events(subscription, as_text=chance.random() < 0.5)
    stored = await mob.events()
    assert readers
    for subscription, start, seen in readers:
        subscription.close()
        while events := await next_events(subscription, as_text=chance.random() < 0.5):
            seen += events
        durable = [event for event in seen if event["cursor"]]
        assert json.dumps(durable) == json.dumps(stored[start:])
    await world.stop()


@pytest.mark.parametrize("as_text", [True, False])
async def test_readers_that_are_far_behind_hold_one_small_batch_each(as_text):
    world = World()
    mob = await world.open(team(), "ok")
    await mob.ensure_member("w", "w")
    for _ in range(100):
        await mob.wait_work(await mob.send("w", "x" * 100_000))
    readers = [mob.subscribe(0) for _ in range(30)]
    tracemalloc.start()
    batches = [await next_events(reader, as_text) for reader in readers]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 30 * 2 * limits.MAX_BATCH_BYTES
    assert all(0 < len(json.dumps(batch)) < 2 * limits.MAX_BATCH_BYTES for batch in batches)
    await world.stop()


async def test_a_prompt_reader_gets_live_activity_of_any_size(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BACKLOG_BYTES", 6000)
    world = World()
    mob = await world.open(team())
    with mob.subscribe() as subscription:
        mob._live.feed.announce({"type": "text_delta", "delta": "x" * 9000})
        mob._live.feed.announce({"type": "text_delta", "delta": "y"})
        assert [len(e["kind"]["delta"]) for e in await subscription.next_batch()] == [9000, 1]
    await world.stop()
