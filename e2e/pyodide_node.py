"""Run pytest inside Pyodide, under Node: `python -m e2e.pyodide_node tests/scenarios`.

The tests may import mobpack_runtime, pytest and their helpers under `tests`. Async tests and
fixtures run on the loop that a site uses, on virtual time. The root conftest.py is not loaded.
"""

import json
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from mobpack.web import node
from mobpack.web.bundles import runtime_sources
from mobpack.web.cache import read_folder
from mobpack.web.downloads import Downloads
from tests.outside_data import ROOT

# All pure Python, so this environment's copies serve.
BORROWED = "pytest _pytest py pluggy iniconfig packaging pygments pytest_asyncio typing_extensions"

SCRIPT = """
import asyncio, contextlib, io, json, os, pathlib, sys

sys.path[:0] = ["/job/site", "/job"]
sys.dont_write_bytecode = True
os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"

import pytest
from mobpack_runtime.browser.loop import WorkerLoop
from tests.virtual_time import VirtualClock


class BlockingLoop(WorkerLoop):
    # pytest cannot return to Node between slices, so this runs one after another.
    def __init__(self):
        self.clock = VirtualClock()
        super().__init__(wake_in=None)
        self.wake_time = None

    def time(self):
        return self.clock.now

    def wake_at(self, when):
        self.wake_time = when

    def is_running(self):
        return asyncio._get_running_loop() is self

    def run_until_complete(self, work):
        future = asyncio.ensure_future(work, loop=self)
        asyncio._set_running_loop(self)
        sys.set_asyncgen_hooks(self._asyncgen_firstiter_hook, self._asyncgen_finalizer_hook)
        try:
            while not future.done():
                if self.wake_time is None:
                    self.clock.idle(None)
                elif self.wake_time > self.time():
                    self.clock.idle(self.wake_time - self.time())
                self.wake_time = None
                self.agenda.run_slice()
        finally:
            asyncio._set_running_loop(None)
        return future.result()


class Policy(asyncio.events._BaseDefaultEventLoopPolicy):
    _loop_factory = BlockingLoop


class Loops:
    @pytest.hookimpl(tryfirst=True)
    def pytest_asyncio_loop_factories(self):
        return {"virtual": BlockingLoop}


class Tally:
    passed = 0

    def pytest_runtest_logreport(self, report):
        self.passed += report.when == "call" and report.passed


asyncio._set_running_loop(None)
asyncio.events._set_event_loop_policy(Policy())
arguments = json.loads(pathlib.Path("arguments.json").read_text())
tally, printed = Tally(), io.StringIO()
with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
    status = pytest.main(arguments, plugins=[Loops(), tally])
pathlib.Path("output").write_text(json.dumps([int(status), tally.passed, printed.getvalue()]))
"""

SETTINGS = b"""[pytest]
asyncio_mode = auto
asyncio_default_fixture_loop_scope = function
addopts = -q --import-mode=importlib --capture=sys -p pytest_asyncio.plugin
    -p no:cacheprovider -p no:faulthandler
"""


class Outcome(NamedTuple):
    status: int  # pytest's exit status
    passed: int
    output: str


def run_pytest(*arguments):
    """`arguments` are pytest's, with paths under `tests/` given from the repository's root."""
    downloads = Downloads(None, progress=lambda _: None)
    site = runtime_sources()
    for _, wheel in downloads.wheels():
        site |= wheel
    for name in BORROWED.split():
        origin = Path(find_spec(name).origin)
        if origin.name == "__init__.py":
            site |= _under(name, read_folder(origin.parent))
        else:
            site[origin.name] = origin.read_bytes()
    asks_its_version = metadata.distribution("pytest_asyncio")
    site["pytest_asyncio-0.dist-info/METADATA"] = asks_its_version.read_text("METADATA").encode()
    relative = [str(argument).removeprefix(f"{ROOT}/") for argument in arguments]
    files = {"pytest.ini": SETTINGS, "arguments.json": json.dumps(relative).encode()}
    files |= (
        downloads.pyodide() | _under("site", site) | _under("tests", read_folder(ROOT / "tests"))
    )
    return Outcome(*json.loads(node.run_script(files, SCRIPT)))


def _under(folder, files):
    return {f"{folder}/{path}": data for path, data in files.items()}


if __name__ == "__main__":
    outcome = run_pytest(*sys.argv[1:])
    print(outcome.output)
    sys.exit(outcome.status)
