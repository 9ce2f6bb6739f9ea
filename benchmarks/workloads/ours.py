"""The orchestration workloads on mobpack. A run's time includes spawning its members."""

import asyncio
import json
import sqlite3
import time

from msgspec import convert, structs

import mobpack
from benchmarks.workloads.common import ANSWER, report
from mobpack_runtime.messages import Message, Text, ToolCall, Usage
from mobpack_runtime.providers.model import ModelReply
from mobpack_runtime.team import team_from_definition
from mobpack_runtime.team.definition.extension import Extension

USAGE = Usage(50, 50)
LIFTED = mobpack.Limits(
    max_hops=10**9, max_tokens=10**12, max_tool_calls=10**9, max_message_chars=10**9
)
PROFILE = {"model": "gpt-test", "tools": {"comms": True}, "external_addressable": True}
BARE = {"dispatch_mode": "one_to_one", "collection_policy": {"type": "any"}}


class InstantModel:
    """With `messages`, each turn sends the answer to the peer and then ends: two model calls."""

    def __init__(self, messages=0):
        self.messages = messages

    def check(self, model, params=None):
        pass

    async def complete(self, request, on_delta):
        if request.messages[-1].role == "tool":
            return ModelReply(Message("assistant", (Text("Sent."),)), USAGE, "end_turn")
        if not self.messages:
            on_delta("text", ANSWER)
            return ModelReply(Message("assistant", (Text(ANSWER),)), USAGE, "end_turn")
        self.messages -= 1
        peer = "b" if request.member == "a" else "a"
        arguments = f'{{"peer_id":"{peer}","body":"{ANSWER}"}}'
        call = ToolCall(f"call_{self.messages}", "send_message", arguments)
        return ModelReply(Message("assistant", (call,)), USAGE, "tool_use")


def team(profiles, counts=None, **fields):
    made = team_from_definition(json.loads(json.dumps({"id": "b", "profiles": profiles, **fields})))
    extension = {
        "format_version": 1,
        "profiles": {r: {"count": n} for r, n in (counts or {}).items()},
    }
    return structs.replace(made, extension=convert(extension, type(made.extension)))


def spec(crew, path, model=None):
    return mobpack.MobBootstrapSpec.persistent(
        crew,
        path,
        default_llm_client=model or InstantModel(),
        options=mobpack.MobOptions(limits=LIFTED),
    )


def timed_run(crew, path, calls, model=None, params=None):
    async def run():
        async with mobpack.open_mob(spec(crew, path, model)) as mob:
            start = time.perf_counter()
            result = await mob.run(ANSWER, params=params)
            seconds = time.perf_counter() - start
        assert result.status == "completed", result.error
        assert result.accounting["usage_total"]["model_calls"] == calls
        return seconds

    return asyncio.run(run())


def serial(roles, path):
    steps = {"s0": {"role": roles[0], "message": "{{ params.prompt }}", **BARE}}
    for n, role in enumerate(roles[1:]):
        message = f"{{{{ steps.s{n} }}}}"
        steps[f"s{n + 1}"] = {"role": role, "message": message, "depends_on": [f"s{n}"], **BARE}
    crew = team(dict.fromkeys(roles, PROFILE), flows={"main": {"steps": steps}})
    return timed_run(crew, path, len(roles))


def chain(size, path):
    return serial([f"r{n}" for n in range(size)], path)


def steps(size, path):
    return serial(["r"] * size, path)


def fan_out(size, path):
    flow = {
        "spread": {"role": "w", "message": "{{ params.prompt }}"},
        "join": {"role": "lead", "message": "{{ steps.spread }}", "depends_on": ["spread"], **BARE},
    }
    crew = team({"w": PROFILE, "lead": PROFILE}, {"w": size}, flows={"main": {"steps": flow}})
    return timed_run(crew, path, size + 1)


def mapping(size, path):
    flow = {"steps": {"each": {"for_each": "params.items", "concurrency": 256}}, "result": "each"}
    extension = convert({"format_version": 2, "flows": {"main": flow}}, Extension)
    steps = {"each": {"role": "w", "message": "{{ item }}", **BARE}}
    definition = {"id": "b", "profiles": {"w": PROFILE}, "flows": {"main": {"steps": steps}}}
    crew = team_from_definition(definition, extension=extension)
    return timed_run(crew, path, size, params={"items": [ANSWER] * size})


def pair():
    wiring = {"auto_wire_orchestrator": True}
    return team({"a": PROFILE, "b": PROFILE}, orchestrator={"profile": "a"}, wiring=wiring)


def talk(size, path):
    return timed_run(pair(), path, 2 * size + 1, InstantModel(size))


def idle(size, path):
    async def run():
        async with mobpack.open_mob(spec(team({"w": PROFILE}), path)) as mob:
            start = time.perf_counter()
            await mob.spawn_many(mobpack.MemberSpec(f"m{n}", "w") for n in range(size))
            assert {m.kickoff for m in await mob.wait_kickoff()} == {"started"}
            return time.perf_counter() - start

    return asyncio.run(run())


def reopen(size, path):
    async def run():
        async with mobpack.open_mob(spec(team({"w": PROFILE}), path)) as mob:
            names = [f"m{n}" for n in range(200)]
            await mob.spawn_many(mobpack.MemberSpec(name, "w") for name in names)
            while mob.context.state.cursor < size:
                refs = await asyncio.gather(*(mob.send(name, "go") for name in names))
                await mob.wait_work(refs[-1])
        start = time.perf_counter()
        async with mobpack.open_mob(spec(team({"w": PROFILE}), path)) as mob:
            await mob.wait_work(await mob.send("m0", "once more"))
            return time.perf_counter() - start

    return asyncio.run(run())


def floor(size, path):
    """A bare loop that commits each turn."""
    db = sqlite3.connect(path)
    db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t (x)")
    start = time.perf_counter()
    for _ in range(size):
        with db:
            db.execute("INSERT INTO t VALUES (?)", (ANSWER,))
    return time.perf_counter() - start


if __name__ == "__main__":
    cases = (chain, steps, fan_out, mapping, talk, idle, reopen, floor)
    report({case.__name__: case for case in cases})
