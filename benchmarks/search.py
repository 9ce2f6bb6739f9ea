"""Search over a pack's text assets, through the tool, on CPython and on Pyodide under Node.

The words follow Zipf's law, as in real text. The peer is what a tool without an index does: a
scan of the same texts, already in memory and in lower case, that counts the query's words.
A built pack ships its index, and a source folder makes one. Times on CPython are the
processor's, and on Pyodide the clock's.
"""

import asyncio
import json
import random
import statistics
import sys
import time
from itertools import accumulate
from pathlib import Path

from mobpack_runtime.pack import MemorySource, open_pack
from mobpack_runtime.tools.builtins.assets import Assets, SearchAssets
from mobpack_signing.trust import TrustPolicy

WORDS_IN_AN_ASSET, VOCABULARY, ROUNDS = 300, 50_000, 7
# Each word by its rank. The first is in every asset.
QUERIES = {
    "two keywords": (700, 4_000),
    "a question": (0, 3, 1, 40, 12, 250, 2, 1_500, 90, 7),
    "the commonest words": (0, 1, 2, 3),
    "60 words": tuple(range(5, 1_205, 20)),
}
IN_PYODIDE = """
import asyncio, json, pathlib, sys
sys.path[:0] = ["/job/site", "/job"]
from mobpack_runtime.browser.loop import WorkerLoop
from mobpack_runtime.browser.packs import WebPlatform
from search import measure

loop = WorkerLoop(lambda seconds: None)
asyncio._set_running_loop(loop)  # the script cannot return to Node between slices
task = loop.create_task(measure(pathlib.Path("pack").read_bytes(), WebPlatform(None)))
while not task.done():
    loop.agenda.run_slice()
pathlib.Path("output").write_text(json.dumps(task.result()))
"""


def vocabulary():
    dice = random.Random(1)
    letters = "etaoinshrdlucmfwyp"
    return ["".join(dice.choices(letters, k=dice.randint(3, 9))) for _ in range(VOCABULARY)]


def make_packs(count):
    """With an index and without, and the seconds that the first took to build."""
    import tempfile

    from mobpack.packs.building import build, pack_for_now

    dice, words = random.Random(2), vocabulary()
    weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "team"
        (folder / "assets").mkdir(parents=True)
        settings = '[mobpack]\nname = "kb"\nversion = "1"\n[profiles.w]\nmodel = "rehearsal"\n'
        (folder / "mobpack.toml").write_text(settings + "tools.builtins = true")
        for number in range(count):
            text = " ".join(dice.choices(words, cum_weights=weights, k=WORDS_IN_AN_ASSET))
            (folder / "assets" / f"{number:06}.md").write_text(text)
        started = time.process_time()
        build(folder, folder.with_name("pack"))
        seconds = time.process_time() - started
        with pack_for_now(folder)[0] as file:
            file.seek(0)
            return {"built": folder.with_name("pack").read_bytes(), "folder": file.read()}, seconds


async def measure(data, platform):
    pack = await open_pack(MemorySource(data), TrustPolicy(), platform, from_folder=True)
    assets, words = Assets(pack, 100_000), vocabulary()
    first = " ".join(words[rank] for rank in QUERIES["two keywords"])
    started, stall = time.process_time(), 0.0
    indexing = asyncio.create_task(assets.search_assets(SearchAssets(first), None))
    while not indexing.done():
        before = time.process_time()
        await asyncio.sleep(0)
        stall = max(stall, time.process_time() - before)
    indexing.result()
    rows = [
        ("first search", time.process_time() - started, None),
        ("its longest stall", stall, None),
    ]
    texts = [(await pack.read(path)).decode() for path in pack.files if path.startswith("assets/")]
    for label, ranks in QUERIES.items():
        query, times = [words[rank] for rank in ranks], []
        for _ in range(ROUNDS):
            started = time.process_time()
            found = await assets.search_assets(SearchAssets(" ".join(query)), None)
            times.append(time.process_time() - started)
        assert found["hits"]
        started = time.process_time()
        max(sum(map(text.count, query)) for text in texts)
        rows.append((label, statistics.median(times), time.process_time() - started))
    return rows


def on_cpython(data):
    from mobpack.platform.pack_reading import NativePlatform

    return asyncio.run(measure(data, NativePlatform()))


def on_pyodide(data):
    from mobpack.web import node
    from mobpack.web.bundles import runtime_sources
    from mobpack.web.downloads import Downloads

    downloads, site = Downloads(None, progress=lambda _: None), runtime_sources()
    for _, wheel in downloads.wheels():
        site |= wheel
    files = {f"site/{path}": content for path, content in site.items()}
    files |= downloads.pyodide() | {"pack": data, "search.py": Path(__file__).read_bytes()}
    return json.loads(node.run_script(files, IN_PYODIDE))


def main():
    print(f"{'':16} {'assets':>7}  {'':20} {'ms':>8} {'scan ms':>8} {'ratio':>6}")
    for count in map(int, sys.argv[1:] or (10_000, 99_000)):  # a pack holds under 100,000
        packs, seconds = make_packs(count)
        sizes = " and ".join(f"{len(data) / 1e6:.1f}" for data in packs.values())
        print(f"{'':16} {count:7}  {'building':20} {seconds * 1000:8.0f}  ({sizes} MB)")
        for kind, data in packs.items():
            for name, run in ("CPython", on_cpython), ("Pyodide", on_pyodide):
                for label, ours, scan in run(data) if name == "CPython" or count <= 10_000 else ():
                    peer = f" {scan * 1000:8.0f} {scan / ours:6.1f}" if scan else ""
                    print(f"{name} {kind:8} {count:7}  {label:20} {ours * 1000:8.1f}{peer}")


if __name__ == "__main__":
    main()
