"""A grant's limits hold for all its runs together."""

import asyncio
import base64
from datetime import timedelta

import pytest

from mobpack.server.chores import remove_old_runs, shrink_after_bursts
from mobpack_runtime.engine.grants.records import HOLDERS
from mobpack_runtime.limits.grants import RUN_RECORD_BYTES
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.providers.scripted import ScriptedModel, tool_call
from mobpack_runtime.runs.erasing import UNCOMPACTED_PREFIX
from mobpack_runtime.runs.service import RunRequest
from mobpack_runtime.store.memory import MemoryStore
from tests.scenarios.world import Gate, flow_team, results, said, step, team
from tests.server.guests import costing, desk_of
from tests.server.support import Served, eventually
from tests.virtual_time import on_virtual_time


def data(size):
    return base64.b64encode(b"x" * size).decode()


@pytest.mark.parametrize("limits", [{"max_tokens": 300}, {"max_cost_usd": 0.75}])
async def test_spending_outlasts_removal_a_new_token_and_a_restart(limits):
    store = MemoryStore()
    (name,) = limits
    async with desk_of(costing(100, 0.25), store) as desk:
        ana = await desk.grant("ana", **limits)
        first = await ana.run()
        await ana("run/rm", run_ids=[first["run_id"]])
        ana = await desk.grant("ana")
        chat = {"mob_id": (await ana.run())["mob_id"]}
    async with desk_of(costing(100, 0.25), store) as desk:
        ana = desk.caller(ana.token)
        message = {"identity": "w", "content": "More"}
        await ana("mob/wait_work", **chat, **await ana("mob/send", **chat, **message))
        for error in (
            await ana.refusal("run/start", prompt="Again"),
            await ana.refusal("mob/send", **chat, **message),
        ):
            assert (error.code, error.facts["limit"]) == ("grant_spent", name)
        assert (await (await desk.grant("ben")).run())["status"] == "completed"
        await desk.owner("grant/limit", mob_id="crew", principal="ana", limits={name: 1000})
        assert (await ana.run())["started_by"] == "ana"
        await desk.owner("grant/revoke", mob_id="crew", principal="ana")
        holders = (await desk.owner("grant/usage", mob_id="crew"))["holders"]
        used = [(h["principal"], h["used"]["runs"], h["used"]["tokens"]) for h in holders]
        assert used == [("ana", 3, 400), ("ben", 1, 100)]
        assert holders[0]["used"]["cost_usd"] == 1
        assert desk.runtime.setup.model.requests[0].needs_price == (name == "max_cost_usd")


async def test_parallel_runs_stop_once_their_grant_is_spent():
    steps = {f"s{n}": step(after=[f"s{n - 1}"] if n else []) for n in range(20)}
    gate = Gate(costing(100))
    async with desk_of(gate, crew=flow_team(steps)) as desk:
        ana = await desk.grant("ana", max_tokens=1000)
        runs = [await ana("run/start") for _ in range(4)]
        await gate.reached(4)
        gate.open()
        reports = [await ana("run/wait", run_id=run["run_id"]) for run in runs]
        assert {report["error"]["cause"] for report in reports} == {"budget_exhausted"}
        assert "only the owner can raise" in reports[0]["error"]["message"]
        assert 1000 <= (await ana.used())["tokens"] <= 1300  # the calls under way end
        retry = {"run_id": runs[0]["run_id"]}
        assert (await ana.refusal("run/retry", **retry)).code == "grant_spent"
        await desk.owner("grant/limit", mob_id="crew", principal="ana", limits={"max_tokens": 9000})
        await ana("run/retry", **retry)
        assert (await ana("run/wait", **retry))["status"] == "completed"


async def test_runs_at_once_are_counted_in_a_burst_and_after_a_restart():
    store = MemoryStore()
    asking = tool_call("ask_user", question="Which?")
    async with desk_of(asking, store) as desk:
        ana = await desk.grant("ana", max_runs_at_once=3)
        starts = [ana("run/start", prompt="Go") for _ in range(8)]
        answers = await asyncio.gather(*starts, return_exceptions=True)
        assert [getattr(each, "code", None) for each in answers].count("too_many_runs") == 5
    async with desk_of("Done.", store) as desk:
        ana = desk.caller(ana.token)
        assert (await ana.refusal("run/start", prompt="Go")).code == "too_many_runs"
        await ana("run/cancel", run_id=(await ana("run/list"))["runs"][0]["run_id"])
        assert (await ana.run())["status"] == "completed"


async def test_a_run_that_another_process_carries_on_is_charged():
    store = MemoryStore()
    async with desk_of(Gate(), store) as desk:
        ana = await desk.grant("ana", max_tokens=100)
        run = await ana("run/start", prompt="Go")
    async with desk_of(store=store) as desk:
        ana = desk.caller(ana.token)
        assert (await ana.used())["runs_at_once"] == 1
        async with Runtime(store=store, model=ScriptedModel(costing(100))) as terminal:
            await terminal.runs.wait(run["run_id"])
        assert (await ana.refusal("run/start", prompt="Go")).code == "grant_spent"


async def test_starting_a_run_does_not_read_what_each_earlier_run_spent():
    class Counting(MemoryStore):
        scanned = 0

        async def scan(self, prefix):
            found = await super().scan(prefix)
            self.scanned += len(found) if HOLDERS in prefix else 0
            return found

    store = Counting()
    async with desk_of(costing(1), store) as desk:
        ana = await desk.grant("ana")
        for _ in range(20):
            await ana.run()
        assert store.scanned < 20
        assert (await ana.used())["tokens"] == 20


async def test_a_reply_that_is_cancelled_before_its_end_is_not_free():
    gate = Gate()

    class Streaming(ScriptedModel):
        async def complete(self, request, on_delta):
            on_delta("text", "x" * 4000)
            await gate()

    async with desk_of(Streaming()) as desk:
        ana = await desk.grant("ana", max_tokens=1000)
        run = await ana("run/start", prompt="Go")
        await gate.reached()
        await ana("run/cancel", run_id=run["run_id"])
        assert (await ana.refusal("run/start", prompt="Go")).code == "grant_spent"


async def test_a_busy_guest_leaves_the_model_to_others():
    provider_slots = asyncio.Semaphore(20)
    gate = Gate()

    async def script(request):
        async with provider_slots:
            return await gate() if said(request) == "slow" else "Done."

    extension = {"flows": {"main": {"steps": {"s": {"for_each": "params.x", "concurrency": 200}}}}}
    flows = {"main": {"steps": {"s": step(message="{{ params.pace }}")}}}
    crew = team(flows=flows, extension=extension)
    async with desk_of(script, crew=crew) as desk:
        ana, ben = await desk.grant("ana"), await desk.grant("ben")
        busy = await ana("run/start", params={"x": [0] * 200, "pace": "slow"})
        await gate.reached(16)
        assert (await ben.run(params={"x": [0], "pace": "quick"}))["result"] == ["Done."]
        assert gate.entered == 16
        gate.open()
        assert (await ana("run/wait", run_id=busy["run_id"]))["status"] == "completed"


async def test_a_guests_flood_of_calls_does_not_go_before_anothers_one():
    async with desk_of() as desk:
        ana, ben = await desk.grant("ana"), await desk.grant("ben")
        flood = [asyncio.create_task(ana("run/list")) for _ in range(200)]
        await asyncio.create_task(ben("run/list"))
        assert sum(call.done() for call in flood) < 50
        await asyncio.gather(*flood)


async def test_uploads_inputs_and_outputs_count_as_stored_until_their_run_is_removed():
    def script(request):
        if request.messages[-1].role == "tool":
            return str(results(request))
        return tool_call("write_file", path="out/a.txt", content="x" * int(said(request)[:4]))

    store = MemoryStore()
    async with desk_of(script, store) as desk:
        ana = await desk.grant("ana", max_stored_bytes=10_000)
        parts = [await ana("file/upload", name="a.txt", data=data(3000)) for _ in range(2)]
        whole = await ana("file/join", name="a.txt", upload_ids=[p["upload_id"] for p in parts])
        assert (await ana.refusal("file/upload", name="b", data=data(5000))).code == "storage_full"
        assert (await ana.refusal("run/start", prompt="x" * 5000)).code == "storage_full"
        assert (await ana.used())["stored_bytes"] == 6000
        first = await ana.run("1000", files={"doc": {"upload_id": whole["upload_id"]}})
        stored = 7000 + RUN_RECORD_BYTES + len('{"prompt":"1000"}')
        assert (await ana.used())["stored_bytes"] == stored
        second = await ana.run("3000")
        assert "max_stored_bytes" in second["result"] and not second["files"]
    async with desk_of(script, store) as desk:
        ana = desk.caller(ana.token)
        assert (await ana.refusal("file/upload", name="b", data=data(5000))).code == "storage_full"
        await desk.runtime.removal.rm([first["run_id"]])  # as a command would
        await ana("file/upload", name="b", data=data(5000))
        assert [run["run_id"] for run in (await ana("run/list"))["runs"]] == [second["run_id"]]


async def test_another_grant_with_limits_can_give_no_work_that_they_would_miss():
    async with desk_of(costing(100)) as desk:
        bot = await desk.grant("bot", "send_command", "list", max_tokens=100)
        other = await desk.owner.run()
        message = {"identity": "w", "content": "Hello"}
        for name, params in {
            "run/start": {"prompt": "Hello", "mob": "crew"},
            "mob/run": {"mob_id": "crew", "prompt": "Hello"},
            "mob/send": {"mob_id": other["mob_id"], **message},
            "mob/create": {},
        }.items():
            assert (await bot.refusal(name, **params)).code == "outside_budget"
        await bot.run()
        assert (await bot.refusal("run/start", prompt="Hello")).code == "grant_spent"


async def test_a_guests_removal_leaves_compacting_to_the_server():
    store = MemoryStore()
    async with desk_of(store=store) as desk:
        ana = await desk.grant("ana")
        await ana("run/rm", run_ids=[(await ana.run())["run_id"]])
        assert await store.scan(UNCOMPACTED_PREFIX)
        await desk.runtime.removal.compact_if_due()
        assert not await store.scan(UNCOMPACTED_PREFIX)
        assert (await ana.used())["stored_bytes"] == 0


@on_virtual_time
async def test_a_server_removes_only_its_packs_runs_that_ended_long_enough_ago():
    gate = Gate()
    async with desk_of(lambda request: gate() if said(request) == "hold" else "Done.") as desk:
        ana = await desk.grant("ana")
        await ana.run()
        unfinished = await ana("run/start", prompt="hold")
        named = await desk.owner.run(mob="crew")
        stranger = await desk.runtime.runs.start(team(id="other"), RunRequest(prompt="Hello"))
        await stranger.wait()
        await asyncio.sleep(100)
        young = await ana.run()
        await remove_old_runs(desk.service, timedelta(seconds=50))
        left = {run.run_id for run in await desk.runtime.runs.summaries()}
        assert left == {unfinished["run_id"], named["run_id"], young["run_id"], stranger.run_id}
        assert (await ana.used())["runs"] == 3


@on_virtual_time
async def test_after_a_burst_only_the_served_mob_stays_open():
    gate = Gate()
    async with desk_of(gate) as desk:
        shrinking = asyncio.create_task(shrink_after_bursts(desk.service))
        for _ in range(80):
            await desk.owner("run/start", prompt="Go")
        await asyncio.sleep(2)
        gate.open()
        await asyncio.sleep(12)
        assert [mob.id for mob in desk.runtime.open_mobs()] == ["crew"]
        shrinking.cancel()


def test_serve_removes_runs_after_the_span_that_it_is_given(pack):
    with Served(pack, "--model", "rehearsal", "--keep-runs", "0s") as server:
        server.rpc("run/start", prompt="Hello")
        eventually(lambda: not server.rpc("run/list")["runs"])
