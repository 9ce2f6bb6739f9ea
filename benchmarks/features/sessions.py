"""Features that take many exchanges: questions, a chat, guests, Chat Completions, an evaluation."""

import json
import time
from functools import cache, partial
from pathlib import Path

from benchmarks.features import floors
from benchmarks.features.processes import Client
from benchmarks.workloads import documents, teams
from benchmarks.workloads.common import ANSWER

PAGE_QUESTIONS = """const run = await mob.start({ prompt: "go" });
for await (const { kind } of run.events())
  if (kind.type === "question_asked") await mob.answer(run.runId, kind.question_id, "yes");
completed(await run.wait());"""
PAGE_CHAT = 'for (const prompt of arg) completed(await mob.run({ prompt, mob: "chat" }));'
PYTHON_CHAT = """
async def chat():
    async with mobpack.open_mob(mobpack.MobBootstrapSpec(definition=pack, name=name)) as mob:
        for line in lines:
            assert (await mob.run(prompt=line)).status == "completed"
asyncio.run(chat())"""


def time_questions(bench, label, sizes):
    packs = {size: bench.pack(teams.questions(size)) for size in sizes}

    def by_cli(size):
        return bench.cli("chat", packs[size], stdin="go\n" + "yes\n" * size)

    def by_python(size):
        run = f"mobpack.run({str(packs[size])!r}, 'go', ask=lambda question: 'yes')"
        return bench.python(f"assert {run}.status == 'completed'")

    def answer_all(client, size):
        run = client.call("run/start", prompt="go", subscribe=True)
        while size:
            for event in client.call("stream/next", stream_id=run["stream_id"])["events"]:
                if event["kind"]["type"] == "question_asked":
                    asked = {"run_id": run["run_id"], "question_id": event["kind"]["question_id"]}
                    client.call("run/answer", value="yes", **asked)
                    size -= 1
        client.wait(run["run_id"])

    def by_rpc(size):
        return bench.rpc(packs[size], partial(answer_all, size=size))

    commits = floors.in_batches(2 * sizes[-1])  # a question, and its answer
    floor = cache(partial(floors.bare_calls, bench, commits, calls_model=False))
    page_floor = partial(
        floors.bare_calls_in_page, bench, packs[sizes[-1]], commits, calls_model=False
    )
    bench.row(label, "CLI", by_cli, sizes, floor)
    bench.row(label, "Python", by_python, sizes, floor)
    bench.row(label, "RPC", by_rpc, sizes, floor)
    bench.row(
        label, "browser", lambda size: bench.page(packs[size], PAGE_QUESTIONS), sizes, page_floor
    )


def time_chat(bench, label, sizes):
    pack = bench.pack(teams.lead())
    chats = [documents.lines(size) for size in sizes]

    def new_name():
        return f"chat-{time.monotonic_ns()}"

    def by_cli(lines):
        return bench.cli("chat", pack, "--mob", new_name(), stdin="\n".join(lines))

    def by_python(lines):
        setup = f"import asyncio\npack, name, lines = {str(pack), new_name(), lines!r}"
        return bench.python(PYTHON_CHAT, setup)

    def by_rpc(lines):
        name = new_name()
        return bench.rpc(pack, lambda client: [client.run(prompt=line, mob=name) for line in lines])

    calls = floors.in_batches(sizes[-1])
    floor = cache(partial(floors.bare_calls, bench, calls, remembers=True))
    page_floor = partial(floors.bare_calls_in_page, bench, pack, calls, remembers=True)
    bench.row(label, "CLI", by_cli, chats, floor)
    bench.row(label, "Python", by_python, chats, floor)
    bench.row(label, "RPC", by_rpc, chats, floor)
    bench.row(label, "browser", partial(bench.page, pack, PAGE_CHAT), chats, page_floor)


def as_guest(owner):
    [served] = owner.call("mob/list")["mobs"]
    grant = owner.call("grant/add", mob_id=served["mob_id"], principal="ana", scopes=["guest"])
    return Client(owner.port, grant["token"])


def time_guest(bench, label, sizes, ask):
    def by_rpc(size):
        lines = documents.lines(size)
        pack = bench.pack(teams.lead())
        return bench.rpc(pack, lambda guest: [ask(guest, line) for line in lines], setup=as_guest)

    floor = partial(floors.bare_calls, bench, floors.in_batches(sizes[-1]))
    bench.row(label, "RPC", by_rpc, sizes, floor)


def complete(client, line):
    request = {"model": "bench", "messages": [{"role": "user", "content": line}]}
    reply = client.post("/v1/chat/completions", request)
    assert reply["choices"][0]["message"]["content"] == ANSWER, reply


def time_eval(bench, label, sizes):
    pack = str(bench.pack(teams.chain(1)))

    def cases_of(size):
        expect = {"result_contains": ["roll back"]}
        cases = [{"params": {"prompt": line}, "expect": expect} for line in documents.lines(size)]
        Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
        return "cases.jsonl"

    def by_cli(size):
        return bench.cli("eval", pack, "--cases", cases_of(size), "--min-pass", 1)

    def by_python(size):
        report = f"mobpack.eval({pack!r}, cases={cases_of(size)!r})"
        return bench.python(f"assert {report}.sides[0].pass_rate == 1")

    floor = cache(partial(floors.bare_calls, bench, floors.in_batches(sizes[-1], at_once=8)))
    bench.row(label, "CLI", by_cli, sizes, floor)
    bench.row(label, "Python", by_python, sizes, floor)


FEATURES = {
    "questions": (time_questions, 20),
    "chat, messages": (time_chat, 20),
    "a guest's runs": (partial(time_guest, ask=lambda guest, line: guest.run(prompt=line)), 30),
    "Chat Completions, requests": (partial(time_guest, ask=complete), 30),
    "eval, cases": (time_eval, 50),
}


def measure(bench):
    for name, (time_feature, size) in FEATURES.items():
        if bench.wants(label := f"{name}: {size}, {10 * size}"):
            bench.empty_store()
            time_feature(bench, label, (size, 10 * size))
