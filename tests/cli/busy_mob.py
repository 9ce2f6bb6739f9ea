"""A program to kill: it keeps a mob busy, and writes down what it does and is told.

Usage: busy_mob FOLDER work|finish, or busy_mob FOLDER host NAME URL. The members run on the hosts
whose descriptors lie in FOLDER, if there are any.
"""

import asyncio
import json
import os
import sys
from itertools import count, cycle
from pathlib import Path

from msgspec import structs

import mobpack
from mobpack_runtime.providers.scripted import ScriptedModel, reply, tool_call
from mobpack_runtime.runs.mob_runs import MobRuns
from mobpack_runtime.runs.planning import plan_run
from tests.polling import poll_until
from tests.scenarios.world import flow_team, peer, profile, step, tool

SENDERS = ["s0", "s1", "s2"]
FLOW_MEMBER = "__flow_f_main"
CREW = flow_team(
    {f"n{n}": step("f", f"flow {n}", [f"n{n - 1}"] if n else []) for n in range(5)},
    {"w": profile(), "p": peer(), "f": profile()},
    wiring={"role_wiring": [{"a": "w", "b": "p"}]},
)


def note(*words):
    with (Path(sys.argv[1]) / "notes").open("a") as notes:
        notes.write(f"{' '.join(map(str, words))}\n")


async def effect(arguments, _):
    note("effect", arguments["job"])
    await asyncio.sleep(0.001)  # so that a kill can fall inside the call
    return "done"


async def answer(request):
    MODEL.requests.clear()
    last = request.messages[-1]
    note("asked", request.member, last.id)
    await asyncio.sleep(0.001)  # so that a kill can fall inside the call
    if last.text.startswith("job"):
        send = tool_call("send_message", peer_id="hub", body=last.text)
        return reply(send, tool_call("effect", job=last.text), input_tokens=1)
    return reply("ok", input_tokens=1)


MODEL = ScriptedModel(answer)
TOOLS = [tool("effect", effect)]


async def host(folder, name, url):
    trust = mobpack.trust_policy(policy="permissive")
    settings = mobpack.Host(
        storage=folder / name, default_llm_client=MODEL, tools=TOOLS, trust=trust
    )
    async with mobpack.member_host(url, settings) as serving:
        if serving.descriptor:
            (folder / f"{name}.descriptor").write_text(json.dumps(serving.descriptor))
        print("busy", flush=True)
        await serving.stopped


async def control(folder, mode):
    descriptors = [json.loads(path.read_text()) for path in sorted(folder.glob("*.descriptor"))]
    hosts = [descriptor["host_id"] for descriptor in descriptors]
    model = None if hosts else MODEL
    spec = mobpack.MobBootstrapSpec.persistent(
        CREW, folder / "store", default_llm_client=model, tools=TOOLS
    )
    async with mobpack.open_mob(spec) as mob:
        for descriptor in [] if mob.list_members() else descriptors:
            await mob.setup.hosts.bind(descriptor)
        places, roles = cycle(hosts or [None]), dict.fromkeys(SENDERS, "w") | {"hub": "p"}
        await mob.reconcile(
            [mobpack.MemberSpec(*pair, placement=next(places)) for pair in roles.items()]
        )
        await (finish(folder, mob) if mode == "finish" else work(mob, hosts))


async def finish(folder, mob):
    await poll_until(lambda: not mob.context.state.open_work and not mob.context.state.runs, 120)
    members = {}
    for member in mob.list_members():
        messages, _ = await mob.context.sessions.history(member.session_id, 0, 10**9)
        members[member.identity] = member.tokens_used, [(m.role, m.text) for m in messages]
    (folder / "members.json").write_text(json.dumps(members))


async def work(mob, hosts):
    async def feed(name):
        for number in count():
            job = f"job-{name}-{os.getpid()}-{number}"
            ref = await mob.send(name, job)
            note("acknowledged", job)
            if number % 3 == 0:
                await mob.wait_work(ref)

    async def start_run():
        plan = structs.replace(plan_run(CREW, None, None, None, mobpack.Limits()), hosts=hosts[1:])
        run_id = await MobRuns.of(mob.context).begin(plan)
        await mob.context.log.journal.sync()
        note("started", run_id)
        return run_id

    async def flows(run_id):
        while True:
            await mob.wait_run(run_id)
            run_id = await start_run()

    first = await start_run()
    print("busy", flush=True)
    await asyncio.gather(flows(first), *map(feed, SENDERS))


if __name__ == "__main__":
    folder, mode, *rest = Path(sys.argv[1]), *sys.argv[2:]
    try:
        asyncio.run(host(folder, *rest) if mode == "host" else control(folder, mode))
    except mobpack.MobpackError as error:
        sys.exit(f"{error.code}: {error}")
