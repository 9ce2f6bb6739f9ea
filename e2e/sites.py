"""Authors, hosts and a browser, for the end-to-end tests and the browser benchmark."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.outside_data import TEST_CACHE

# A name that is not loopback to the browser, and so no secure context, but leads there.
OTHER_HOST = "elsewhere.test"

# On a page with a console: wait for its runtime, and leave it in `window.mob`.
READY = "async () => void (window.mob = await document.querySelector('mob-console').mob)"


class Author:
    """Someone with a folder, a private home, and a signing key that they trust."""

    def __init__(self, folder, command=(sys.executable, "-m", "mobpack")):
        self.folder = Path(folder)
        self.command = list(command)
        self.home = self.folder / "home"
        self._numbers = count(1)
        (TEST_CACHE / "web").mkdir(parents=True, exist_ok=True)
        (self.home / "cache").mkdir(parents=True)
        (self.home / "cache" / "web").symlink_to(TEST_CACHE / "web", target_is_directory=True)
        self.mobpack("keygen", "-o", "me.key")
        self.mobpack("trust", "add", "me.key.pub")

    def start_with(self, arguments, env):
        env = {**os.environ, "MOBPACK_HOME": str(self.home), **(env or {})}
        env.pop("PYTHONPATH", None)
        command = [*self.command, *map(str, arguments)]
        return {"args": command, "cwd": self.folder, "env": env, "text": True}

    def mobpack(self, *arguments, env=None, status=0):
        """Run the command in the author's folder, and check its exit status."""
        done = subprocess.run(**self.start_with(arguments, env), capture_output=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def write(self, files):
        """A new folder of `files`, which maps paths to text or bytes."""
        folder = self.folder / f"folder-{next(self._numbers)}"
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return folder

    def pack(self, source=None, key="me.key"):
        """A signed pack of a folder, of the text of a mobpack.toml, or of the starter."""
        pack = self.folder / f"team-{next(self._numbers)}.mobpack"
        if source is None:
            self.mobpack("init", source := pack.with_suffix("") / "release-triage")
        elif isinstance(source, str):
            source = self.write({"mobpack.toml": source})
        self.mobpack("build", source, "-o", pack, *(["--sign", key] if key else []))
        return pack

    def site(self, pack, *options, output=None):
        output = output or self.folder / f"site-{next(self._numbers)}"
        self.mobpack("web", "build", pack, "-o", output, *options)
        return output

    @contextmanager
    def serve(self, path, *options, env=None):
        """`mobpack web serve`. Gives its URL."""
        arguments = ("web", "serve", path, "--port", 0, *options)
        with subprocess.Popen(**self.start_with(arguments, env), stdout=subprocess.PIPE) as server:
            try:
                yield server.stdout.readline().removeprefix("Serving ").strip()
            finally:
                server.terminate()


@contextmanager
def plain_host(folder, types=None, requests=None, unanswered=()):
    """What `python -m http.server` does: no ranges, compression or cache rules. Gives its URL.

    `types` overrides content types by suffix. Each path that is asked for is added to `requests`.
    The connection is dropped for a path that ends as one of `unanswered` does.
    """

    class Handler(SimpleHTTPRequestHandler):
        extensions_map = SimpleHTTPRequestHandler.extensions_map | (types or {})

        def do_GET(self):
            if not self.path.endswith(tuple(unanswered)):
                super().do_GET()

        def log_request(self, *_):
            if requests is not None:
                requests.append(self.path)

        def log_error(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *_):
            """A page that closes breaks its connections."""

    with Server(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def launch_options():
    """Chromium from PATH, or else Playwright's own. It can reach nothing but loopback."""
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    rules = f"MAP {OTHER_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
    arguments = [f"--host-resolver-rules={rules}", "--no-proxy-server"]
    return {"executable_path": next(found, None), "args": arguments}


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(**launch_options())


def load_mob(page, url, options="{}"):
    """Open `url`, and leave in `window.mob` what `loadMob` gives for the JS text `options`."""
    page.goto(url)
    page.evaluate(f"""async () => {{
        window.loadMob = (await import(new URL("mobpack.js", location))).loadMob;
        window.mob = await loadMob({options});
    }}""")


def using(server):
    """Options for `load_mob` that send every model call to a test's server."""
    base_url = getattr(server, "base_url", server)
    providers = {"openai": {"baseUrl": base_url, "apiKey": "sk-typed-by-the-visitor"}}
    return json.dumps({"model": "openai/test", "providers": providers})


def failure_of(page, promise):
    """The code and message with which the JS text `promise` rejects."""
    caught = "(error) => ({ code: error.code, name: error.name, message: error.message })"
    failure = page.evaluate(f"(async () => {{ await {promise}; }})().catch({caught})")
    assert failure is not None, f"{promise} did not fail"
    return failure


def until(page, condition):
    """Wait for a Python condition, while Playwright goes on serving the page."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        page.wait_for_timeout(20)
