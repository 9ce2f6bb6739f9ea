"""The least that a job could cost, done with no framework."""

import asyncio
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import aiohttp

from benchmarks.hosts import database
from benchmarks.workloads.common import ANSWER

BARE_PAGE = """const { url, batches, remembers, answer } = arg;
const done = (request, on) => new Promise((ok) => (request[on] = ok));
const opening = indexedDB.open("floor");
opening.onupgradeneeded = () => opening.result.createObjectStore("t", { autoIncrement: true });
await done(opening, "onsuccess");
const messages = [{ role: "user", content: "go" }];
const headers = { authorization: "Bearer x", "content-type": "application/json" };
const call = async () =>
  (await fetch(url, { method: "POST", body: JSON.stringify({ messages }), headers })).text();
for (const length of batches) {
  const answers = await Promise.all(Array.from({ length }, url ? call : () => answer));
  const writing = opening.result.transaction("t", "readwrite", { durability: "strict" });
  writing.objectStore("t").add(answers);
  await done(writing, "oncomplete");
  if (remembers) messages.push({ role: "assistant", content: answer }, messages[0]);
}"""


def in_batches(count, at_once=1):
    return [min(at_once, count - done) for done in range(0, count, at_once)]


def bare_calls(bench, batches, remembers=False, calls_model=True):
    """Each batch is that many calls at once, and one commit. `remembers` sends the history too."""
    clock = getattr(time, bench.clock)
    messages = [{"role": "user", "content": "go"}]

    async def call(session):
        if not calls_model:
            return ANSWER.encode()
        url = f"{bench.base_url}/chat/completions"
        async with session.post(url, json={"messages": messages}) as response:
            return await response.read()

    async def make_all():
        commit = database(tempfile.mktemp(dir="."))
        async with aiohttp.ClientSession() as session:
            start = clock()
            for batch in batches:
                commit(b"".join(await asyncio.gather(*(call(session) for _ in range(batch)))))
                if remembers:
                    messages.extend([{"role": "assistant", "content": ANSWER}, messages[0]])
            return clock() - start

    with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop
        return pool.submit(asyncio.run, make_all()).result()


def bare_calls_in_page(bench, pack, batches, remembers=False, calls_model=True):
    url = f"{bench.base_url}/chat/completions" if calls_model else None
    argument = {"url": url, "batches": batches, "remembers": remembers, "answer": ANSWER}
    return bench.page(pack, BARE_PAGE, argument, boots=False).seconds


def shell(bench, script):
    return bench.process("sh", "-c", script).seconds
