"""A site in Chromium, beside stock Pyodide in the same browser and run.

Start times run from navigation to a verified, runnable team on the real page with its console,
and for stock Pyodide until a bare `loadPyodide()` in a worker returns. One server sends both,
compressed. Each visitor is a new profile on disk, whose third visit is the repeat visit.
The first ends when the site has its copy for offline use. One file is opened from disk.
"""

import argparse
import gzip
import os
import socket
import socketserver
import statistics
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import brotli
from playwright.sync_api import sync_playwright

from e2e.consoles import CROWD, stream_crowd
from e2e.sites import Author, launch_options
from mobpack.web.downloads import PYODIDE, Downloads

SLOW_BYTES_PER_SECOND = 20_000_000 / 8

READY = "async () => (await document.querySelector('mob-console').mob, performance.now())"
NOTE_THE_FORM = """(function look() {
  const field = document.querySelector("mob-console")?.shadowRoot?.querySelector("form textarea");
  if (field) window.formAt = performance.now();
  else requestAnimationFrame(look);
})()"""
FORM_USABLE = """() => {
  const arrived = performance.getEntries().filter((entry) => entry.responseEnd <= formAt);
  return [formAt, arrived.reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0) / 1000];
}"""
STOCK_READY = "() => window.ready"
STOCK_PAGE = """<!doctype html><link rel="icon" href="data:,"><script>
const worker = new Worker("static/stock/worker.js", { type: "module" });
window.ready = new Promise((done) => (worker.onmessage = () => done(performance.now())));
</script>"""
STOCK_WORKER = b'import { loadPyodide } from "./pyodide.mjs"; await loadPyodide(); postMessage(0);'


def add_stock(site):
    files = Downloads(None, print).npm(PYODIDE) | {"worker.js": STOCK_WORKER}
    folder = site / "static" / "stock"
    folder.mkdir()
    for name, data in files.items():
        if name.startswith(("pyodide", "python", "worker")) and not name.endswith(".map"):
            (folder / name).write_bytes(data)
            (folder / f"{name}.gz").write_bytes(gzip.compress(data, 9))
            (folder / f"{name}.br").write_bytes(brotli.compress(data, quality=9, lgwin=24))
    (site / "stock.html").write_text(STOCK_PAGE)


class Wire(socketserver.ThreadingTCPServer):
    """A relay that counts what the server sends, and can share out a limited rate."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target = ("127.0.0.1", urlsplit(url).port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/"
        self.sent, self.rate, self.gzip_only = 0, None, False
        self._free_at, self._lock = 0.0, threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def request_passes(self, data):
        return data.replace(b"deflate, br, zstd", b"deflate") if self.gzip_only else data

    def response_passes(self, data):
        with self._lock:
            self.sent += len(data)
            if self.rate:
                # A little credit, or each late wake-up would lower the rate.
                self._free_at = max(self._free_at, time.monotonic() - 0.01) + len(data) / self.rate
        time.sleep(max(0, self._free_at - time.monotonic()))
        return data


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.target) as server:
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            up = (self.request, server, self.server.request_passes)
            threading.Thread(target=self._carry, args=up, daemon=True).start()
            self._carry(server, self.request, self.server.response_passes)

    def _carry(self, source, target, passes):
        with suppress(OSError):
            while data := source.recv(1 << 14):
                target.sendall(passes(data))
            target.shutdown(socket.SHUT_WR)


@contextmanager
def visitor(playwright, **options):
    with tempfile.TemporaryDirectory() as profile:
        context = playwright.chromium.launch_persistent_context(
            profile, **launch_options(), **options
        )
        time.sleep(1)  # until the browser has finished starting
        yield context.pages[0]
        context.close()


def visit(page, url, *, is_copied=False):
    """Milliseconds from navigation until ready."""
    page.goto(url, wait_until="domcontentloaded")
    elapsed = page.evaluate(STOCK_READY if url.endswith("stock.html") else READY)
    if is_copied:
        page.evaluate("async () => void (await navigator.serviceWorker.ready)")
    page.wait_for_timeout(700)  # the browser writes its caches, and the console loads the rest
    page.goto("about:blank")
    page.wait_for_timeout(300)
    return elapsed


def start_times(playwright, urls, rounds):
    """The median first and repeat visit for each URL, taken in turn."""
    times = {url: [] for url in urls}
    for _ in range(rounds):
        for url in urls:
            with visitor(playwright) as page:
                first, _, repeat = [visit(page, url, is_copied=url.endswith("/")) for _ in range(3)]
            times[url].append((first, repeat))
    return [list(map(statistics.median, zip(*times[url], strict=True))) for url in urls]


def over_the_wire(playwright, wire, path, *, gzip_only=False, rate=None, is_copied=False):
    """Milliseconds and megabytes of a first visit."""
    wire.sent, wire.gzip_only, wire.rate = 0, gzip_only, rate
    with visitor(playwright, service_workers="allow" if is_copied else "block") as page:
        return visit(page, wire.url + path, is_copied=is_copied), wire.sent / 1e6


def form_usable(playwright, url):
    """Milliseconds until a first visitor can type, and the kilobytes of the files here by then."""
    with visitor(playwright) as page:
        page.add_init_script(NOTE_THE_FORM)
        page.goto(url, wait_until="domcontentloaded")
        page.evaluate(READY)
        page.wait_for_function("() => window.formAt")
        return page.evaluate(FORM_USABLE)


def fifty_members(playwright, url):
    with visitor(playwright) as page:
        page.goto(url)
        return stream_crowd(page)


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure(author, stack, rounds):
    playwright = stack.enter_context(sync_playwright())
    pack = author.pack()
    site = author.site(pack)
    again = statistics.median(timed(lambda: author.site(pack, output=site)) for _ in range(3))
    edited = pack.with_suffix("") / "release-triage"
    with (edited / "skills" / "lead.md").open("a") as skill:
        skill.write(f"\nThis is edition {time.time()}.\n")
    new_pack = author.pack(edited)
    after_edit = timed(lambda: author.site(new_pack))

    (edited / "assets").mkdir()
    for number in range(20):
        (edited / "assets" / f"{number}.bin").write_bytes(os.urandom(10_000_000))
    large = author.site(author.pack(edited))
    add_stock(site)
    url, large_url = (stack.enter_context(author.serve(folder)) for folder in (site, large))

    one_file = author.site(pack, output=author.folder / "team.html")
    urls = [url, f"{url}stock.html", large_url, one_file.as_uri()]
    ours, stock, heavy, from_disk = start_times(playwright, urls, rounds)
    yield "first visit, ms", ours[0], stock[0], f"{stock[0] / ours[0]:.2f}x faster", "3x"
    yield "repeat visit, ms", ours[1], stock[1], f"{stock[1] / ours[1]:.2f}x faster", "5x"
    yield "200 MB pack (small one), ms", heavy[0], ours[0], f"{heavy[0] / ours[0]:.2f}x", "1.3x"
    yield "one file (site), ms", from_disk[0], ours[0], f"{from_disk[0] / ours[0]:.2f}x", "1.5x"
    yield "  opened again, ms", from_disk[1], ours[1], f"{from_disk[1] / ours[1]:.2f}x", ""
    yield "  release-triage, MB", one_file.stat().st_size / 1e6, None, "", "10"
    author.mobpack("init", review := author.folder / "review", "--template", "document-review")
    one_file = author.site(author.pack(review), "--allow", "python", output=one_file)
    yield "  document-review, MB", one_file.stat().st_size / 1e6, None, "", ""

    form = statistics.median(form_usable(playwright, url)[0] for _ in range(rounds))
    yield "form usable, ms", form, stock[0], f"{stock[0] / form:.2f}x sooner", "8x"

    wire = stack.enter_context(Wire(url))
    for name, gzip_only, target in ("gzip", True, "5.8"), ("brotli", False, "5.0"):
        (our_time, our_size), (stock_time, stock_size) = (
            over_the_wire(playwright, wire, path, gzip_only=gzip_only, rate=SLOW_BYTES_PER_SECOND)
            for path in ("", "stock.html")
        )
        yield f"first visit with {name}, MB", our_size, stock_size, "", target
        faster = f"{stock_time / our_time:.2f}x faster"
        yield "  at 20 Mbit/s, ms", our_time, stock_time, faster, ""
    form, kilobytes = form_usable(playwright, wire.url)
    yield "form usable at 20 Mbit/s, ms", form, stock_time, f"{stock_time / form:.2f}x sooner", "8x"
    yield "  after kB", kilobytes, None, "", "150"
    _, size = over_the_wire(playwright, wire, "", is_copied=True)
    yield "visit and offline copy, MB", size, None, "", ""

    crowd = stack.enter_context(author.serve(author.site(author.pack(CROWD))))
    seen = fifty_members(playwright, crowd)
    longest = f"longest {max(seen['tasks']):.0f} ms" if seen["tasks"] else ""
    yield f"tasks over 50 ms, {seen['most']} streaming", len(seen["tasks"]), None, longest, "0"
    yield "second build, s", again, None, "", "2"
    yield "  after an edit, s", after_edit, None, "", "2"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    line = "{:<34}{:>10}{:>10}  {:<16}{}".format
    print(line("", "mobpack", "stock", "", "target"))
    with ExitStack() as stack:
        author = Author(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["MOBPACK_HOME"] = str(author.home)
        for name, *figures, remark, target in measure(author, stack, rounds):
            shown = ["" if n is None else f"{n:,.2f}" if n < 100 else f"{n:,.0f}" for n in figures]
            print(line(name, *shown, remark, target), flush=True)


if __name__ == "__main__":
    main()
