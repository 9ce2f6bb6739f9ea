"""Whole-process time, size and memory of packing, beside mcpb, tar with gzip, and tar with zstd.

    python -m benchmarks.packing [small] [mixed] [large] [changes] [large_changes] [memory] [bombs]

`changes` measures what one edit costs, beside a whole build and the whole pack.
Needs npm, tar, gzip, zstd and openssl, and 8 GB of temporary space for `large` and `memory`.
"""

import json
import os
import random
import resource
import shlex
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from mobpack.packs.opening import open_pack_now
from mobpack.web.folder import publish
from mobpack.web.pack_files import pack_files
from tests.outside_data import TEST_CACHE

MCPB = "@anthropic-ai/mcpb@2.1.2"
MOBPACK = shlex.quote(str(Path(sys.executable).with_name("mobpack")))
PYTHON = shlex.quote(sys.executable)
TEXT_SHARE = 0.38

TEAM = """\
[mobpack]
name = "bench"
version = "1.0.0"

[profiles.lead]
model = "openai/gpt-5.5"
skills = ["skills/lead.md"]
"""
MCPB_MANIFEST = {
    "manifest_version": "0.2",
    "name": "bench",
    "version": "1.0.0",
    "description": "The same files",
    "author": {"name": "bench"},
    "server": {"type": "binary", "entry_point": "skills/lead.md", "mcp_config": {"command": "x"}},
}
OPEN_TO_RUN = """
import asyncio, sys, tempfile
from mobpack.packs.opening import open_pack
from mobpack.packs.kept_packs import PacksInFolder
from mobpack.packs.trust import trust_policy
from mobpack_runtime.team import load_team

async def main():
    trust = trust_policy()
    pack = await open_pack(sys.argv[1], trust)
    await load_team(pack)
    await PacksInFolder(tempfile.mkdtemp(dir="."), trust).keep(pack)

asyncio.run(main())
"""

Row = tuple[str, str, str, str, str]


def make_source(folder: Path, files: int, size: int) -> None:
    """Text is cut from Python's own library, and the rest cannot be compressed."""
    (folder / "skills").mkdir(parents=True)
    (folder / "mobpack.toml").write_text(TEAM)
    (folder / "manifest.json").write_text(json.dumps(MCPB_MANIFEST))
    (folder / "skills/lead.md").write_text("Lead the team.\n")
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-r]*/*.py"))
    text = b"".join(path.read_bytes() for path in sources)
    chance = random.Random(1)
    binaries = files // 10
    kinds = ((files - binaries, TEXT_SHARE, "md"), (binaries, 1 - TEXT_SHARE, "png"))
    for count, share, suffix in kinds:
        weights = [chance.lognormvariate(0, 1) for _ in range(count)]
        scale = size * share / sum(weights)
        for number, weight in enumerate(weights):
            length = min(int(weight * scale), len(text) - 1)
            start = chance.randrange(len(text) - length)
            path = folder / f"assets/part-{number % 40}/file-{number}.{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                text[start : start + length] if suffix == "md" else chance.randbytes(length)
            )


def run(command: str) -> float:
    start = time.perf_counter()
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", command], capture_output=True)
    if done.returncode:
        sys.exit(f"{command}\n{done.stdout.decode()}{done.stderr.decode()}")
    return time.perf_counter() - start


def medians(commands: dict[str, str], rounds: int) -> dict[str, float]:
    """Interleaved, and each writes a new file: ext4 flushes one that replaces another."""
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            Path(f"out.{name}").unlink(missing_ok=True)
            os.sync()
            times[name].append(run(command))
    return {name: statistics.median(each) for name, each in times.items()}


def compare(what: str, ours: float, theirs: float, unit: str, most: float) -> Row:
    ratio = ours / theirs
    measured = f"{ratio:.2f}x" if most >= 1 else f"{1 / ratio:.1f}x faster"
    target = f"at most {most:g}x" if most >= 1 else f"{1 / most:g}x faster"
    verdict = "met" if ratio <= most else "MISSED"
    return what, f"{ours:.3f} {unit}", f"{theirs:.3f} {unit}", measured, f"{target}: {verdict}"


def builders(folder: str) -> dict[str, str]:
    prefix = TEST_CACHE / "mcpb"
    mcpb = prefix / "node_modules/.bin/mcpb"
    if not mcpb.exists():
        run(f"npm install --ignore-scripts --prefix {shlex.quote(str(prefix))} {MCPB}")
    return {
        "mobpack": f"{MOBPACK} build {folder} -o out.mobpack --sign bench.key",
        "mcpb": f"{shlex.quote(str(mcpb))} pack {folder} out.mcpb",
        "gzip": f"find {folder} -type f -print0 | xargs -0 openssl dgst -sha256 >/dev/null; "
        f"tar -cf - {folder} | gzip -6 >out.gzip",
        "zstd": f"tar -cf - {folder} | zstd -q -T0 -o out.zstd; openssl dgst -sha256 out.zstd",
    }


def small() -> Iterator[Row]:
    commands = builders("small")
    took = medians({name: commands[name] for name in ("mobpack", "mcpb")}, 11)
    yield compare("small: build --sign / mcpb pack", took["mobpack"], took["mcpb"], "s", 1)


def packing(folder: str, files: int, size: int, rounds: int) -> Iterator[Row]:
    make_source(Path(folder), files, size)
    commands = builders(folder)
    slow = medians({name: commands[name] for name in ("mobpack", "mcpb", "gzip")}, rounds)
    fast = medians({name: commands[name] for name in ("mobpack", "zstd")}, 7)
    label = f"{size // 10**6:,} MB: build --sign /"
    yield compare(f"{label} mcpb pack", slow["mobpack"], slow["mcpb"], "s", 1 / 7)
    yield compare(f"{label} hashes, tar | gzip -6", slow["mobpack"], slow["gzip"], "s", 1 / 6)
    yield compare(f"{label} tar | zstd -T0, SHA-256", fast["mobpack"], fast["zstd"], "s", 1.5)
    ours, gzip = (Path(f"out.{name}").stat().st_size / 1e6 for name in ("mobpack", "gzip"))
    yield compare(f"{label} gzip, in size", ours, gzip, "MB", 1)


def mixed() -> Iterator[Row]:
    return packing("mixed", 2_000, 10**8, 3)


def large() -> Iterator[Row]:
    yield from packing("large", 20_000, 10**9, 1)
    run(f"mv out.mobpack large.mobpack; {MOBPACK} build small -o small.mobpack --sign bench.key")
    # No pack is kept yet, so this is the first run of the pack, which has to keep it.
    opening = f"{PYTHON} -c {shlex.quote(OPEN_TO_RUN)}"
    took = medians({name: f"{opening} {name}.mobpack" for name in ("large", "small")}, 7)
    yield compare("open to run: 1 GB / 10 KB", took["large"], took["small"], "s", 2)


@contextmanager
def ranged_host(sent: list[int]) -> Iterator[str]:
    """Serves the working folder, and adds the length of each answer to `sent`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path = Path(self.path[1:])
            size = path.stat().st_size
            wanted = self.headers.get("Range", f"bytes=0-{size}").removeprefix("bytes=")
            first, last = (min(int(number), size - 1) for number in wanted.split("-"))
            self.send_response(206 if "Range" in self.headers else 200)
            self.send_header("Content-Range", f"bytes {first}-{last}/{size}")
            self.send_header("Content-Length", str(last + 1 - first))
            self.end_headers()
            with path.open("rb") as file:
                sent.append(self.connection.sendfile(file, first, last + 1 - first))

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def deployed(pack: Path, site: Path) -> int:
    """The bytes of the pack's files that a site gains, and so the most that a visitor lacks."""
    before = set(site.rglob("*"))
    with closing(open_pack_now(pack)) as opened:
        publish(site, {}, pack_files(opened, pack), {})
    return sum(file.stat().st_size for file in set(site.rglob("*")) - before if file.is_file())


def timed(command: str) -> tuple[float, float]:
    """By the clock, and by the processors."""
    os.sync()
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return run(command), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def changing(folder: Path, files: int, size: int, searches: bool) -> Iterator[Row]:
    make_source(folder, files, size)
    if searches:
        (folder / "mobpack.toml").write_text(TEAM + "tools.builtins = true\n")
    label = f"{size // 10**6:,} MB{', searched' if searches else ''}"
    pack = folder.with_suffix(".mobpack")
    site = folder.with_suffix(".site")
    build = f"{MOBPACK} build {folder} -o {pack} --sign bench.key"
    prompt = folder / "skills/lead.md"
    notes = sorted(folder.glob("assets/*/*.md"))

    def edit_prompt() -> None:
        prompt.write_text(prompt.read_text() + "Be brief.\n")

    full = []
    again = []
    for _ in range(1 if searches else 5):
        pack.unlink(missing_ok=True)
        full.append(timed(build))
        edit_prompt()
        again.append(timed(build))

    def speed(what: str, ours: float, whole: float) -> Row:
        row = compare(what, ours, whole, "s", 1 / 4)
        return (
            row if searches or size >= 10**9 else (*row[:4], "none: most of it is Python's start")
        )

    for number, clock in enumerate(["", ", processor"]):
        ours, whole = (statistics.median(each[number] for each in runs) for runs in (again, full))
        yield speed(f"{label}: rebuild / build{clock}", ours, whole)

    edits: dict[str, Callable[[], object]] = {
        "a prompt": edit_prompt,
        "an added asset": lambda: notes[files // 3].with_suffix(".txt").write_text("A new note."),
        "a removed asset": notes[files // 2].unlink,
    }
    sent: list[int] = []
    with ranged_host(sent) as url:
        pull = f"{MOBPACK} pull {url}/{pack} -o pulled.mobpack"
        run(pull)
        deployed(pack, site)
        for name, edit in edits.items():
            edit()
            took = timed(build)[0]
            if name == "an added asset":
                whole = statistics.median(each[0] for each in full)
                yield speed(f"{label}, {name}: rebuild / build", took, whole)
            sent.clear()
            run(pull)
            for how, moved in ("site", deployed(pack, site)), ("pull", sum(sent)):
                share = moved / pack.stat().st_size
                sizes = f"{moved / 1e6:.3f} MB", f"{pack.stat().st_size / 1e6:.3f} MB"
                verdict = f"at most 2%: {'met' if share <= 0.02 else 'MISSED'}"
                yield f"{label}, {name}: {how} / pack", *sizes, f"{share:.2%}", verdict


def changes() -> Iterator[Row]:
    yield from changing(Path("edited"), 2_000, 10**8, searches=False)
    yield from changing(Path("searched"), 2_000, 10**8, searches=True)


def large_changes() -> Iterator[Row]:
    return changing(Path("large-edited"), 20_000, 10**9, searches=False)


def peak_megabytes(command: str) -> float:
    """Measured from a fresh process, as a child starts with its parent's peak."""
    probe = (
        "import resource, subprocess, sys\n"
        "subprocess.run(sys.argv[1], shell=True, check=True, capture_output=True)\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = int(subprocess.check_output([sys.executable, "-c", probe, command]))
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def memory() -> Iterator[Row]:
    make_source(Path("huge"), 20, 10_000)
    with Path("huge/assets/huge.bin").open("wb") as file:
        for _ in range(2048):
            file.write(os.urandom(1 << 19) + b"half of it repeats" * 29_127)
    commands = {
        "build": "build huge -o huge.mobpack",
        "sign": "sign huge.mobpack --key bench.key",
        "verify": "verify huge.mobpack",
        "unpack": "unpack huge.mobpack -o unpacked",
    }
    for name, command in commands.items():
        peak = peak_megabytes(f"{MOBPACK} {command}")
        verdict = f"under 150 MB: {'met' if peak < 150 else 'MISSED'}"
        yield f"one 2 GB asset: peak memory of {name}", f"{peak:.0f} MB", "", "", verdict


def bombs() -> Iterator[Row]:
    """Each is given to the most lenient reader, which must still refuse it with status 3."""
    make_source(Path("zeros"), 20, 10_000)
    run("truncate -s 2G zeros/assets/zeros.bin; mkdir empty")
    makers = {
        "2 GB of zeros, ours": f"{MOBPACK} build zeros -o bomb.mobpack",
        "2 GB of zeros, tar.zst": "tar -cf - zeros | zstd -q >bomb.mobpack",
        "2 GB of zeros, tar.gz": "tar -cf - zeros | gzip -4 >bomb.mobpack",
        "500,000 entries, tar.gz": "tar -czf bomb.mobpack -T <(yes empty | head -500000)",
    }
    for name, maker in makers.items():
        run(maker)
        verify = f"{MOBPACK} verify bomb.mobpack --trust-policy permissive"
        command = f"status=0; {verify} || status=$?; test $status = 3"
        took, peak = run(command), peak_megabytes(command)
        verdict = f"1 s, 200 MB: {'met' if took < 1 and peak < 200 else 'MISSED'}"
        yield f"bomb refused: {name}", f"{took:.2f} s", "", f"{peak:.0f} MB", verdict


def main() -> None:
    parts = {
        part.__name__: part for part in (small, mixed, large, changes, large_changes, memory, bombs)
    }
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    line = "{:<56} {:>11} {:>11} {:>13}  {}".format
    with tempfile.TemporaryDirectory(prefix="mobpack-bench-") as scratch:
        os.chdir(scratch)
        # An installed wheel has its bytecode.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.update(MOBPACK_HOME=f"{scratch}/home", PYTHONPYCACHEPREFIX=f"{scratch}/bytecode")
        make_source(Path("small"), 20, 10_000)
        run(f"{MOBPACK} keygen -o bench.key; {MOBPACK} trust add bench.key.pub")
        run(f"{MOBPACK} build small -o small.mobpack --sign bench.key")
        print(line("", "mobpack", "peer", "ratio", "target"))
        for name in sys.argv[1:] or parts:
            for row in parts[name]():
                print(line(*row), flush=True)


if __name__ == "__main__":
    main()
