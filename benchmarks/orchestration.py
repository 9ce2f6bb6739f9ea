"""Durable orchestration beside LangGraph with its SQLite checkpointer, and beside the bare floor.

Every side commits to SQLite with synchronous=FULL and has a model that answers 200 bytes at once.
Each measurement is a process of its own, the sides take turns, and the median is shown.
"""

import json
import statistics
import subprocess
import sys
import tempfile

ROUNDS = 5


def measure(side, case, size):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", f"benchmarks.workloads.{side}", case, str(size), folder]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def medians(*runs, rounds=ROUNDS):
    samples = [[measure(*run) for run in runs] for _ in range(rounds)]
    return [
        {key: statistics.median(sample[key] for sample in column) for key in column[0]}
        for column in zip(*samples, strict=True)
    ]


def row(what, ours, beside, verdict):
    print(f"{what:<44} {ours:>16} {beside:>34}  {verdict}", flush=True)


def main():
    row("durable work", "mobpack", "beside", "ratio (target)")
    ours, peer, floor, tenfold = medians(
        ("ours", "chain", 200),
        ("langgraph_peer", "chain", 200),
        ("ours", "floor", 200),
        ("ours", "chain", 2000),
    )
    ratio = f"{peer['seconds'] / ours['seconds']:.1f}x (4x)"
    rates = [f"{200 / side['seconds']:,.0f}" for side in (ours, peer, floor)]
    row("chain of 200, turns/s", rates[0], f"LangGraph {rates[1]}, floor {rates[2]}", ratio)
    row("chain of 2,000, turns/s", f"{2000 / tenfold['seconds']:,.0f}", "", "")

    ours, peer, tenfold = medians(
        ("ours", "fan_out", 1000), ("langgraph_peer", "fan_out", 1000), ("ours", "fan_out", 10_000)
    )
    ratio = f"{peer['seconds'] / ours['seconds']:.1f}x (10x)"
    row("fan-out to 1,000, s", f"{ours['seconds']:.3f}", f"LangGraph {peer['seconds']:.3f}", ratio)
    row("fan-out to 10,000, s", f"{tenfold['seconds']:.3f}", "", "")

    ours, peer, tenfold = medians(
        ("ours", "mapping", 5000),
        ("langgraph_peer", "fan_out", 5000),
        ("ours", "mapping", 50_000),
        rounds=3,
    )
    ratio = f"{peer['seconds'] / ours['seconds']:.1f}x (10x)"
    row("map of 5,000, s", f"{ours['seconds']:.3f}", f"LangGraph {peer['seconds']:.3f}", ratio)
    ratio = f"{tenfold['seconds'] / ours['seconds']:.1f}x as long (12x at most)"
    row("map of 50,000, s", f"{tenfold['seconds']:.3f}", "", ratio)

    ours, peer, usual, floor = medians(
        ("ours", "talk", 4000),
        ("langgraph_peer", "talk", 4000),
        ("langgraph_peer", "talk_in_messages", 4000),
        ("ours", "floor", 4000),
        rounds=3,
    )
    (tenfold,) = medians(("ours", "talk", 40_000), rounds=1)
    ratio = f"{peer['seconds'] / ours['seconds']:.1f}x (3.5x)"
    rates = [f"{4000 / side['seconds']:,.0f}" for side in (ours, peer, floor, usual)]
    row(
        "two members, 4,000 messages, turns/s",
        rates[0],
        f"LangGraph {rates[1]}, floor {rates[2]}",
        ratio,
    )
    ratio = f"{usual['seconds'] / ours['seconds']:.1f}x"
    row("  LangGraph holding AIMessage objects", rates[0], f"LangGraph {rates[3]}", ratio)
    row("  their store, MB", f"{ours['store']:.1f}", f"LangGraph {peer['store']:.1f}", "(6 MB)")
    row("two members, 40,000 messages, turns/s", f"{40_000 / tenfold['seconds']:,.0f}", "", "")
    row("  their store, MB", f"{tenfold['store']:.1f}", "", "")

    short, long = medians(("ours", "steps", 100), ("ours", "steps", 10_000), rounds=3)
    each = short["seconds"] / 100 * 1e6, long["seconds"] / 10_000 * 1e6
    ratio = f"{each[1] / each[0]:.2f}x (1.5x at most)"
    row("flow of 10,000 steps, us/step", f"{each[1]:.0f}", f"100 steps {each[0]:.0f}", ratio)

    idle, aged = medians(("ours", "idle", 10_000), ("ours", "reopen", 1_000_000), rounds=1)
    row("10,000 idle members, process MB", f"{idle['memory']:.0f}", "", "(120 MB)")
    row("opening a million events, s", f"{aged['seconds']:.3f}", "", "(1 s)")


if __name__ == "__main__":
    main()
