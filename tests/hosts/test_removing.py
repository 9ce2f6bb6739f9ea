import pytest

import mobpack
from mobpack.hosts import protocol
from mobpack.hosts.peer import Peer
from mobpack_runtime.runs.service import RunRequest
from mobpack_runtime.team import team_from_definition

FLOW = {"steps": {"only": {"role": "w", "message": "{{ params.prompt }}"}}}
TEAM = {"id": "t", "profiles": {"w": {"model": "openai/test"}}, "flows": {"main": FLOW}}


async def placed_runs(world, count):
    world.model = mobpack.ScriptedModel("private")
    runtime = await world.new_runtime()
    team = team_from_definition(TEAM)
    request = RunRequest(prompt="Hi", hosts=[host.id for host in world.hosts])
    runs = [await (await runtime.runs.start(team, request)).wait() for _ in range(count)]
    assert any(store._streams for store in world.host_stores)
    return runtime, [run.run_id for run in runs]


async def test_hosts_erase_a_removed_runs_members_and_compact_once(world, monkeypatch):
    async def noting(peer, call, *args, **options):
        if isinstance(call, protocol.Erase):
            compactions.append(call.compact)
        return await ask(peer, call, *args, **options)

    runtime, run_ids = await placed_runs(world, 3)
    compactions = []
    ask = Peer.ask
    monkeypatch.setattr(Peer, "ask", noting)
    async with runtime:
        await runtime.removal.rm(run_ids)
    assert [store._streams for store in world.host_stores] == [{}, {}]
    assert compactions == [False, False, True]


async def test_a_run_stays_while_its_host_is_away_and_not_revoked(world):
    runtime, run_ids = await placed_runs(world, 1)
    async with runtime:
        await world._hosting.aclose()
        with pytest.raises(mobpack.MobError, match="start that host"):
            await runtime.removal.rm(run_ids)
        assert len(await runtime.runs.summaries()) == 1
        for host in world.hosts:
            await world.placement.revoke(host.id)
        assert (await runtime.removal.rm(run_ids)).run_ids == run_ids
