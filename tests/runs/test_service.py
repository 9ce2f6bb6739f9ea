"""The run service, where it differs from a mob's own methods."""

import pytest

from mobpack_runtime.errors import ModelError
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.providers.scripted import ScriptedModel
from mobpack_runtime.runs.service import RunRequest
from mobpack_runtime.store.memory import MemoryStore
from tests.scenarios.world import flow_team, step

CREW = flow_team({"a": step(), "b": step(after=["a"])})


class WatchedStore(MemoryStore):
    touched = False

    async def lock(self, name):
        self.touched = True
        return await super().lock(name)

    async def commit(self, rows, documents):
        self.touched = True
        await super().commit(rows, documents)


async def stored_run(store):
    async with Runtime(store=store, model=ScriptedModel([])) as runtime:
        return await runtime.runs.store(CREW, RunRequest())


async def resumed(store, run_id, script):
    async with Runtime(store=store, model=ScriptedModel(script)) as runtime:
        return await runtime.runs.wait(run_id)


async def test_looking_takes_no_lock_and_writes_nothing():
    store = WatchedStore()
    run = await stored_run(store)
    store.touched = False
    async with Runtime(store=store, model=ScriptedModel([])) as runtime:
        assert [each.status for each in await runtime.runs.summaries()] == ["interrupted"]
        assert (await runtime.runs.get(run.run_id)).status == "interrupted"
        assert [event async for event in runtime.runs.events(run.run_id, follow=True)]
        assert (await runtime.look_at(run.mob_id)).unfinished_runs() == [run.run_id]
    assert not store.touched


@pytest.mark.parametrize("code", ["unauthorized", "network_error", "blocked", "out_of_credit"])
async def test_a_resume_that_cannot_reach_its_model_leaves_the_run_resumable(code):
    store = MemoryStore()
    run = await stored_run(store)
    with pytest.raises(ModelError, match="no way through"):
        await resumed(store, run.run_id, ModelError("no way through", code=code))
    report = await resumed(store, run.run_id, ["A", "B"])
    assert (report.status, report.outputs) == ("completed", {"a": "A", "b": "B"})


async def test_a_model_that_has_answered_fails_its_step_as_in_any_run():
    store = MemoryStore()
    run = await stored_run(store)
    report = await resumed(store, run.run_id, ["A", ModelError("no", code="unauthorized")])
    assert (report.status, report.outputs) == ("failed", {"a": "A"})
