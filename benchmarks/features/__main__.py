"""Every feature through each interface that has it, on a small input and one ten times larger.

    python -m benchmarks.features [--processor] [--through CLI] [WORD...]

Words choose the features whose names hold one of them. `--processor` counts the processor time of
the process that does the work instead of the time that passes, which suits a busy machine.

Runs call an instant model server on loopback. CLI times are the whole process; the others are the
call alone, the first in its process or page. Memory is the peak of the process that does the work
(in a browser, its largest). `floor` is the least that the larger job could cost: tar and zstd for
packs, and for runs one bare HTTP call and one commit for each model call (in a browser, from
JavaScript), and the bare library that reads a document. Needs Linux.
"""

import argparse
import sys

from benchmarks.features import packs, runs, sessions, upkeep
from benchmarks.features.bench import INTERFACES, open_bench
from benchmarks.features.processes import MOBPACK


def time_starting(bench):
    if not bench.wants("starting"):
        return

    def best(*command):
        return min(bench.process(*command).seconds for _ in range(9))

    bare = best(sys.executable, "-c", "pass")
    helped = best(MOBPACK, "--help")
    print(
        f"\nmobpack --help: {helped * 1000:.0f} ms, {helped / bare:.1f}x bare Python (5x at most)"
    )
    peer = best(sys.executable, "-c", "import langgraph.graph") - bare
    for statement in "import mobpack", "from mobpack import run":
        cost = max(best(sys.executable, "-c", statement) - bare, 0)
        print(f"{statement}: {cost * 1000:.0f} ms, {cost / peer:.2f}x LangGraph (0.25x at most)")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("words", nargs="*")
    parser.add_argument("--processor", action="store_true")
    parser.add_argument("--through", action="append", choices=INTERFACES)
    asked = parser.parse_args()
    with open_bench(asked.words, asked.through or INTERFACES, asked.processor) as bench:
        bench.print_heading()
        for part in packs, runs, sessions, upkeep:
            part.measure(bench)
        time_starting(bench)


if __name__ == "__main__":
    main()
