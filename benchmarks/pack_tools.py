"""What a pack's Python tool adds to a call, beside the same function in the runtime's process.

Whole turns are timed, from one model request to the next, in alternating order. The store is in
memory, so that a disk's noise does not hide the difference.
"""

import asyncio
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median, quantiles

import mobpack
from mobpack.packs.source import read_source
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.providers.scripted import ScriptedModel, tool_call
from mobpack_runtime.store.memory import MemoryStore
from tests.tools.python.helpers import results_in, team

CALLS = 300
TARGET_MS = 1.0
FIRST_TARGET_MS = 250
STARTS = 5
CODE = """
    def plain(text: str, times: int) -> str:
        "Repeat."
        return text * times

    async def awaited(text: str, times: int) -> str:
        "Repeat."
        return text * times
"""
LABELS = {"local": "in this process", "plain": "in a pack", "awaited": "in a pack, async"}


async def measure(folder: Path) -> dict[str, list[float]]:
    """Milliseconds for each call of each tool."""

    async def repeat(arguments, call):
        return arguments["text"] * arguments["times"]

    names, times, started = list(LABELS) * CALLS, defaultdict(list), []

    def line(request):
        if started:
            times[names[len(started) - 1]].append((time.perf_counter() - started[-1]) * 1000)
        if len(started) == len(names):
            assert results_in(request) == ["word " * 40] * len(names)
            return "done"
        started.append(time.perf_counter())
        return tool_call(names[len(started) - 1], text="word ", times=40)

    schema = read_source(folder).team.extension.tools["plain"].input_schema
    report = await mobpack.run_async(
        folder,
        "go",
        model=ScriptedModel(line),
        tools=[Tool("local", "Repeat.", schema, repeat)],
        allow=["python"],
        storage=MemoryStore(),
    )
    assert report.status == "completed", report.error
    return times


FIRST_CALL = """
import sys, psutil, mobpack
from mobpack_runtime.providers.scripted import ScriptedModel, tool_call
from mobpack_runtime.store.memory import MemoryStore

def spent():
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in [own, *own.children(recursive=True)])

def done(request):
    print((spent() - began) * 1000)
    return "done"

model = ScriptedModel([tool_call("plain", text="word", times=1), done])
run = mobpack.run
began = spent()
run(sys.argv[1], "go", model=model, allow=[sys.argv[2]], storage=MemoryStore())
"""


def first_calls(folder: Path) -> dict[str, float]:
    """Processor milliseconds of all processes, from a new one's `run` to the first result."""
    times = defaultdict(list)
    for grant in ["python", "python:unconfined"] * STARTS:
        command = [sys.executable, "-c", FIRST_CALL, folder, grant]
        times[grant].append(float(subprocess.check_output(command)))
    return {grant: median(each) for grant, each in times.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        times = asyncio.run(measure(team(Path(scratch), CODE, ["plain", "awaited"])))
        starts = first_calls(Path(scratch))
    local = median(times["local"][1:])
    print(f"{'ms for a call':18}{'first':>8}{'median':>8}{'p95':>8}{'added':>8}{'ratio':>8}")
    for name, label in LABELS.items():
        first, *warm = times[name]
        middle, slow = median(warm), quantiles(warm, n=20)[-1]
        figures = "".join(f"{n:8.3f}" for n in (middle, slow, middle - local, middle / local))
        print(f"{label:18}{first:8.1f}{figures}")
    print(f"Target: under {TARGET_MS:g} ms added.")
    confined = starts["python"]
    unconfined = starts["python:unconfined"]
    print(f"CPU ms to the first result: {confined:.0f} confined, {unconfined:.0f} unconfined")
    print(f"Confinement adds {confined - unconfined:.0f} ms. Target: under {FIRST_TARGET_MS} ms.")


if __name__ == "__main__":
    main()
