"""The commands that make and read packs and sites."""

import sys
import time
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.features import floors
from benchmarks.packing import make_source
from benchmarks.workloads import indexing, teams

SOURCES = {"small": (300, 10_000_000), "large": (3_000, 100_000_000)}


class Command(NamedTuple):
    words: str
    call: str
    floor: str
    before: str = ""


BUILD = "build SOURCE -o PACK --sign me.key"
FORGET_BUILDS = "rm -rf home/cache/builds"  # or a build would reuse the last one's work
TAR = "tar c SOURCE | zstd -T0 | openssl dgst -sha256"
COMMANDS = {
    "validate": Command("validate SOURCE", "validate(SOURCE)", "find SOURCE -size +0"),
    "build and sign": Command(
        "build SOURCE -o NEW --sign me.key",
        "build(SOURCE, NEW, sign='me.key')",
        TAR,
        before=FORGET_BUILDS,
    ),
    "rebuild after an edit": Command(
        BUILD,
        "build(SOURCE, PACK, sign='me.key')",
        "find SOURCE -size +0; cp PACK NEW; sync NEW",
        before="echo Be brief. >> SOURCE/skills/lead.md",
    ),
    "verify": Command("verify PACK", "verify(PACK)", "zstd -dc PACK | openssl dgst -sha256"),
    "inspect": Command("inspect PACK", "inspect(PACK)", "tar --zstd -tf PACK"),
    "diff": Command(
        "diff PACK PACK", "diff(PACK, PACK)", "tar --zstd -tf PACK; tar --zstd -tf PACK"
    ),
    "unpack": Command(
        "unpack PACK -o NEW",
        "unpack(PACK, NEW)",
        "mkdir NEW; tar --zstd -xf PACK -C NEW; sync -f NEW",
    ),
    "web build": Command(
        "web build PACK -o NEW", "build_site(PACK, NEW)", "cp PACK NEW; openssl dgst -sha256 NEW"
    ),
}
ONE_FILE = Command(
    "web build PACK -o NEW.html",
    "build_site(PACK, NEW + '.html')",
    "base64 PACK > NEW; openssl dgst -sha256 NEW",
)
INDEXING = Command(
    "build SOURCE -o NEW",
    "build(SOURCE, NEW)",
    f"{sys.executable} {indexing.__file__} SOURCE",
    before=FORGET_BUILDS,
)


def filled(text, source, quote=""):
    values = {"SOURCE": source, "PACK": f"{source}.mobpack", "NEW": f"new-{time.monotonic_ns()}"}
    for word, value in values.items():
        text = text.replace(word, f"{quote}{value}{quote}")
    return text


def time_command(bench, label, command, sources):
    def prepared(source):
        if command.before:
            floors.shell(bench, filled(command.before, source))
        return source

    def by_cli(source):
        return bench.cli(*filled(command.words, prepared(source)).split())

    def by_python(source):
        return bench.python("mobpack." + filled(command.call, prepared(source), quote="'"))

    floor = cache(partial(floors.shell, bench, filled(command.floor, sources[-1])))
    bench.row(label, "CLI", by_cli, sources, floor)
    bench.row(label, "Python", by_python, sources, floor)


def measure(bench):
    @cache
    def packed(name, files, size):
        make_source(Path(name), files, size)
        bench.cli(*filled(BUILD, name).split())
        return name

    for feature, command in COMMANDS.items():
        if bench.wants(label := f"{feature}, 10 and 100 MB"):
            sources = [packed(name, *size) for name, size in SOURCES.items()]
            time_command(bench, label, command, sources)
    if bench.wants(label := "one-file build, 1 and 10 MB"):
        sources = [packed("tiny", 30, 1_000_000), packed("small", *SOURCES["small"])]
        time_command(bench, label, ONE_FILE, sources)
    if bench.wants(label := "build with an index, assets: 300, 3000"):
        sources = [bench.author.write(teams.search(size)).name for size in (300, 3_000)]
        time_command(bench, label, INDEXING, sources)
