"""A program to kill: it keeps a mob busy, and writes down what it does and is told.

Usage: busy_mob FOLDER [finish]. Without `finish` it never ends.
"""

import asyncio
import os
import sys
from itertools import count
from pathlib import Path

import mobpack
from mobpack_runtime.providers.scripted import ScriptedModel, reply, tool_call
from tests.scenarios.world import flow_team, peer, profile, quiet, step, tool

SENDERS = ["s0", "s1", "s2"]
CREW = flow_team(
    {f"n{n}": step("f", f"flow {n}", [f"n{n - 1}"] if n else []) for n in range(5)},
    {"w": profile(), "p": peer(), "f": profile()},
    wiring={"role_wiring": [{"a": "w", "b": "p"}]},
)


async def main(folder, finish):
    notes = os.open(folder / "notes", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def note(*words):
        os.write(notes, f"{' '.join(map(str, words))}\n".encode())

    async def effect(arguments, _):
        note("effect", arguments["job"])
        await asyncio.sleep(0.001)
        return "done"

    async def model(request):
        last = request.messages[-1]
        note("asked", request.member, last.id)
        await asyncio.sleep(0.001)
        if last.text.startswith("job"):
            send = tool_call("send_message", peer_id="hub", body=last.text)
            return reply(send, tool_call("effect", job=last.text))
        return "ok"

    class Forgetful(ScriptedModel):
        async def complete(self, request, on_delta):
            self.requests.clear()
            return await super().complete(request, on_delta)

    spec = mobpack.MobBootstrapSpec.persistent(
        CREW, folder / "store", default_llm_client=Forgetful(model), tools=[tool("effect", effect)]
    )
    async with mobpack.open_mob(spec) as mob:
        await mob.reconcile([mobpack.MemberSpec(n, "w") for n in SENDERS])
        await mob.ensure_member("hub", "p")
        if finish:
            await quiet(mob)
            for run_id in list(mob.log.state.runs):
                await mob.wait_run(run_id)
            return

        async def feed(name):
            for number in count():
                job = f"job-{name}-{os.getpid()}-{number}"
                work = await mob.send(name, job)
                note("acknowledged", job)
                if number % 3 == 0:
                    await mob.wait_work(work)

        async def flows():
            while True:
                run_id = await mob.start_run()
                note("started", run_id)
                await mob.wait_run(run_id)

        print("busy", flush=True)
        await asyncio.gather(flows(), *map(feed, SENDERS))


if __name__ == "__main__":
    try:
        asyncio.run(main(Path(sys.argv[1]), len(sys.argv) > 2))
    except mobpack.MobpackError as error:
        sys.exit(f"{error.code}: {error}")
