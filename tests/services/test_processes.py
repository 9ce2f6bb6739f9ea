"""Real processes on one SQLite store."""

import signal
import subprocess
import sys
from collections import Counter

import pytest

from mobpack.platform.sqlite_store import SqliteStore
from mobpack_runtime.services.schedules import Schedules
from mobpack_runtime.services.workgraph import WorkGraph
from tests.outside_data import ROOT
from tests.scenarios.world import World, flow_team, heard, profile, quiet, step
from tests.services.helpers import Clock, message, once
from tests.services.processes import DUE

CREW = flow_team({"s": step()}, {"w": profile(tools={"workgraph": True})})
ROUNDS = 1_000


@pytest.fixture
async def world(tmp_path):
    world = World(SqliteStore(tmp_path / "runs.sqlite3"))
    yield world
    await world.stop()
    await world.store.close()


def process(job, world, *arguments):
    command = [sys.executable, "-m", "tests.services.processes", job, world.store.path, *arguments]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, text=True, bufsize=1)


async def test_two_processes_that_race_for_one_binding_admit_exactly_one(world):
    graph = WorkGraph.of(await world.open(CREW))
    winners = {}
    with process("race", world) as first, process("race", world) as second:
        for number in range(ROUNDS):
            target = f"mob/m/agent/member-{number}"
            racers = (first, second) if number % 2 else (second, first)
            for racer, name in zip(racers, (target, f"member-{number}"), strict=True):
                print(name, file=racer.stdin)
            answers = {racer.stdout.readline().strip(): racer.pid for racer in racers}
            assert answers.keys() == {"admitted", "workgraph_conflict"}
            winners[target] = str(answers["admitted"])
    titles = {item.id: item.title for item in await graph.items(limit=ROUNDS)}
    assert {b.target: titles[b.work_ref] for b in await graph.bindings()} == winners
    assert (await graph.snapshot()).last_seq == 2 * ROUNDS  # the losers left nothing
    assert len(Counter(winners.values())) == 2, "one process won every time, so it was no race"


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("target", [message(), {"type": "flow", "flow_id": "main"}])
async def test_a_schedule_fires_exactly_once_across_a_kill(world, target, when):
    mob = await world.open(CREW, clock=Clock())
    await mob.ensure_member("a", "w")
    await Schedules.of(mob).create(once(DUE), target)
    await world.stop()
    with process("fire", world, when) as doomed:
        assert doomed.wait() == -signal.SIGKILL

    mob = await world.open(CREW, clock=Clock(DUE))
    schedules = Schedules.of(mob)
    assert len(await schedules.live()) == (when == "before")
    await schedules.fire_due()
    await quiet(mob)
    assert [o.status for o in await schedules.occurrences("schedule-1")] == ["started"]
    assert len(await heard(mob, "a")) == len(world.model.requests) == 1
