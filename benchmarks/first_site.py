"""The size of a fresh install, and its first `web build` with neither Node nor npm on PATH.

Downloads are left out of the time. The peer is stock Pyodide, which starts under the same Deno
and compiles the same sources with `compile`.
"""

import marshal
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from mobpack.web import node
from mobpack.web.bundles import runtime_sources
from mobpack.web.downloads import Downloads, unzip

ROOT = Path(__file__).parents[1]
COMPILE = """
import marshal, pathlib
for path, source in marshal.loads(pathlib.Path("input").read_bytes()).items():
    marshal.dumps(compile(source, path, "exec"))
pathlib.Path("output").touch()
"""


def run(*command):
    subprocess.run(command, check=True, capture_output=True)


def megabytes(folder):
    return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file()) / 2**20


def processor_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


@contextmanager
def timed(name, times):
    started = time.perf_counter()
    used = processor_seconds()
    yield
    times[name] = time.perf_counter() - started, processor_seconds() - used


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, ROOT)
        run(sys.executable, "-m", "venv", folder / "venv")
        empty = megabytes(folder / "venv")
        run(folder / "venv/bin/pip", "install", *folder.glob("*.whl"))
        size = megabytes(folder / "venv")
        print(f"The installed environment has {size:.0f} MiB, of which {empty:.0f} were there.\n")

        os.environ.update(PATH=str(folder / "venv/bin"), MOBPACK_HOME=str(folder / "home"))
        run("mobpack", "init", folder / "team")
        build = "mobpack", "web", "build", folder / "team", "-o", folder / "site"
        run(*build)
        shutil.rmtree(folder / "site")
        for made in (folder / "home/cache/web").iterdir():
            if made.name != "downloads":
                shutil.rmtree(made)
        times = {}
        for name in "first build", "next build":
            with timed(name, times):
                run(*build)

        downloads = Downloads(None, print)
        pyodide = downloads.pyodide()
        files = unzip(pyodide["python_stdlib.zip"]) | runtime_sources()
        for _, wheel in downloads.wheels():
            files |= wheel
        sources = {path: data for path, data in files.items() if path.endswith(".py")}
        with timed("stock Pyodide, only compiling", times):
            node.run_script(pyodide | {"input": marshal.dumps(sources, 2)}, COMPILE)

    peer, _ = times["stock Pyodide, only compiling"]
    print("| | Time | Processor time | Beside the peer |\n|---|---|---|---|")
    for name, (seconds, used) in times.items():
        print(f"| {name} | {seconds:.1f} s | {used:.1f} s | {seconds / peer:.2f} |")


if __name__ == "__main__":
    main()
