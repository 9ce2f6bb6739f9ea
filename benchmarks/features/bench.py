"""The four interfaces, each as a way to time some work, and the table that they fill."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from benchmarks.features.processes import (
    MOBPACK,
    TOKEN,
    Cost,
    peak_of,
    processor_seconds,
    serving,
    whole_process,
)
from e2e.consoles import Console
from e2e.sites import READY, Author, chromium, load_mob, using

INTERFACES = ("CLI", "Python", "RPC", "browser", "console")
TIMED = """import time, mobpack
{setup}
start = time.{clock}()
{statement}
print(time.{clock}() - start)"""
PAGE_HELPERS = """() => {
  window.completed = (report) => {
    if (report.status !== "completed") throw Error(JSON.stringify(report.error));
    return report;
  };
}"""
HAS_COMPLETED = """() => document.querySelector("mob-console").shadowRoot
  .querySelector(".meta .pill.completed")"""


class Bench:
    def __init__(self, author, base_url, words, interfaces, by_processor, closing):
        self.author = author
        self.store_folder = author.home / "data"
        self.base_url = base_url
        self.by_processor = by_processor
        self.clock = "process_time" if by_processor else "perf_counter"
        self._words = words
        self._interfaces = interfaces
        self._closing = closing
        self._packs = {}
        self._site_urls = {}

    def wants(self, feature):
        return not self._words or any(word in feature for word in self._words)

    def print_heading(self):
        times = f"{'small s':>8} {'large s':>8} {'growth':>6}"
        floor = f"{'floor s':>8} {'x floor':>7}"
        print(f"{'feature':<38} {'through':<8} {times} {'MB':>7} {'MB':>7} {floor}")

    def row(self, feature, interface, cost_of, inputs, floor=None):
        """`cost_of` is called with the small input and the large, and then `floor` with nothing."""
        if interface not in self._interfaces:
            return
        small, large = map(cost_of, inputs)
        least = floor and floor()
        times = f"{small.seconds:>8.3f} {large.seconds:>8.3f} {large.seconds / small.seconds:>6.1f}"
        memory = f"{small.megabytes:>7.0f} {large.megabytes:>7.0f}"
        beside = f"{least:>8.3f} {large.seconds / least:>7.1f}" if least else ""
        print(f"{feature:<38} {interface:<8} {times} {memory} {beside}", flush=True)

    def pack(self, files):
        key = tuple(files.items())
        if key not in self._packs:
            self._packs[key] = self.author.pack(self.author.write(files))
        return self._packs[key]

    def empty_store(self):
        shutil.rmtree(self.store_folder)
        self.store_folder.mkdir()

    def model_calls(self):
        return int(urllib.request.urlopen(f"{self.base_url}/chat/completions").read())

    def process(self, *command, stdin=""):
        return whole_process(command, stdin, self.by_processor)

    def cli(self, *words, stdin=""):
        return self.process(MOBPACK, *words, stdin=stdin)

    def python(self, statement, setup=""):
        """Getting mobpack's names imports their modules, which is not timed."""
        setup = "\n".join([*re.findall(r"\bmobpack\.\w+", statement), setup])
        script = TIMED.format(setup=setup, statement=statement, clock=self.clock)
        cost = self.process(sys.executable, "-", stdin=script)
        return Cost(float(cost.output.split()[-1]), cost.megabytes)

    def rpc(self, pack, work, setup=lambda client: client):
        """`work` gets what `setup` gives."""
        with serving(pack) as (client, pid):
            clock = (lambda: processor_seconds(pid)) if self.by_processor else time.perf_counter
            given = setup(client)
            start = clock()
            work(given)
            return Cost(clock() - start, peak_of(pid))

    def page(self, pack, script, argument=None, setup="", boots=True):
        """Both scripts see `mob` and `arg`."""
        with self._browser.new_context() as context:
            page = context.new_page()
            if boots:
                load_mob(page, self._site(pack), using(self.base_url))
            else:
                page.goto(self._site(pack))
            page.evaluate(PAGE_HELPERS)
            page.evaluate(f"async (arg) => {{ window.arg = arg; {setup} }}", argument)
            return self._in_page(lambda: page.evaluate(f"async () => {{ {script} }}"))

    def console(self, pack, fields):
        """A run that a visitor starts and watches, with these texts by their labels."""
        with self._browser.new_context() as context:
            console = Console(context.new_page())
            console.page.goto(self._site(pack, template=()))
            console.page.evaluate(READY)
            console.use(self, key="sk-typed-by-the-visitor")
            for label, text in fields.items():
                console.page.get_by_label(label).fill(text)

            def watch():
                console.start.click()
                # Playwright's selectors would run on the thread that is being measured.
                console.page.wait_for_function(HAS_COMPLETED, polling=50, timeout=240_000)

            return self._in_page(watch)

    def _in_page(self, work):
        before = self._page_processes()
        start = time.perf_counter()
        work()
        seconds = time.perf_counter() - start
        after = self._page_processes()
        if self.by_processor:
            seconds = sum(used - before.get(pid, 0) for pid, used in after.items())
        return Cost(seconds, max(map(peak_of, after)))

    def _page_processes(self):
        """The processor time of each, by its id."""
        found = self._devtools.send("SystemInfo.getProcessInfo")["processInfo"]
        return {each["id"]: each["cpuTime"] for each in found if each["type"] == "renderer"}

    def _site(self, pack, template=("--template", "bare")):
        if (pack, template) not in self._site_urls:
            site = self.author.site(pack, "--allow", "python", *template)
            self._site_urls[pack, template] = self._closing.enter_context(self.author.serve(site))
        return self._site_urls[pack, template]

    @cached_property
    def _browser(self):
        return self._closing.enter_context(chromium())

    @cached_property
    def _devtools(self):
        return self._browser.new_browser_cdp_session()


@contextmanager
def model_server():
    command = [sys.executable, "-m", "benchmarks.workloads.model"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


@contextmanager
def open_bench(words, interfaces, by_processor):
    with model_server() as url, tempfile.TemporaryDirectory() as folder, ExitStack() as closing:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        author = Author(folder, [MOBPACK])
        os.chdir(folder)
        os.environ.update(MOBPACK_HOME=str(author.home), MOBPACK_TOKEN=TOKEN, OPENAI_BASE_URL=url)
        Path("bare").mkdir()
        Path("bare/index.html").write_text("<!doctype html><head><title>Bare</title></head>")
        bench = Bench(author, url, words, interfaces, by_processor, closing)
        # These fill the caches, bytecode among them.
        starter = author.pack()
        bench.cli("run", starter, "-q", "-p", "go", "-m", "openai/test")
        if not words:
            author.site(starter)
        yield bench
