"""Safari's engine, as WebKitGTK, driven over WebDriver."""

import os
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx

from e2e.starting import START_SECONDS, started
from tests.polling import wait_until

# The document-review starter, on a page that has it in `window.mob`.
REVIEW = """async () => {
  const doc = new File(["# Rent\\n\\nIt is due monthly.\\n\\n# Pets\\n\\nNone.\\n"], "lease.md");
  const run = await mob.start({ files: { doc }, model: "rehearsal" });
  for await (const { kind } of run.events()) {
    if (kind.type === "question_asked") await mob.answer(run.runId, kind.question_id, "Risks");
  }
  const { status, error } = await run.wait();
  if (status !== "completed") throw new Error(error.message);
  return { runId: run.runId, report: await (await mob.file(run.runId, "report.md")).text() };
}"""

_CALL = """
const done = arguments[arguments.length - 1];
Promise.resolve([...arguments].slice(0, -1)).then((given) => (FUNCTION)(...given)).then(
  (value) => done({ value }),
  (error) => done({ failure: `${error.code ?? error.name}: ${error.message}` }),
);
"""


class Page:
    def __init__(self, driver, session):
        self._driver = driver
        self._session = session

    def send(self, command, **params):
        return _send(self._driver, f"/session/{self._session}/{command}", params)

    def goto(self, url):
        self.send("url", url=url)

    def evaluate(self, function, *arguments):
        """Call the JS text `function` in the page, and wait for its result."""
        done = self.send(
            "execute/async", script=_CALL.replace("FUNCTION", function), args=arguments
        )
        assert "failure" not in done, done["failure"]
        return done.get("value")


def _send(driver, path, params):
    reply = driver.post(path, json=params)
    assert reply.is_success, reply.text
    return reply.json()["value"]


@contextmanager
def _running(command, stop, **options):
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, stop)


def _answers(driver):
    with suppress(httpx.TransportError):
        return driver.get("/status").is_success


def webkit(home):
    """Gives its one page. It can reach nothing but loopback."""
    browser = max(Path("/usr/lib").glob("*/webkit2gtk-*/MiniBrowser"), default=None)
    assert browser, "this test needs WebKitGTK and its driver"
    failures = (httpx.TransportError, AssertionError)
    return started(partial(_page, browser, home), failures=failures)


@contextmanager
def _page(browser, home, log):
    with ExitStack() as stack:
        command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1280x900x24"]
        screen = stack.enter_context(
            _running([*command, "-noreset"], signal.SIGTERM, stdout=subprocess.PIPE, stderr=log)
        )
        display = screen.stdout.readline()
        assert display, "Xvfb has ended"
        # The driver cannot choose a port, so this keeps one from others until it listens there.
        reserved = stack.enter_context(socket.socket())
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        closed = stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        env = {
            "DISPLAY": f":{int(display)}",
            "HOME": str(home),
            "PATH": os.environ["PATH"],
            "NO_AT_BRIDGE": "1",
            "WEBKIT_DISABLE_COMPOSITING_MODE": "1",
        }
        stack.enter_context(
            _running(["WebKitWebDriver", f"--port={port}"], signal.SIGKILL, env=env, stderr=log)
        )
        address = f"http://127.0.0.1:{port}"
        driver = stack.enter_context(
            httpx.Client(base_url=address, trust_env=False, timeout=START_SECONDS)
        )
        wait_until(lambda: _answers(driver), START_SECONDS)
        # Not WebDriver's `proxy`: WebKit reads past the end of its `noProxy`, and at times crashes.
        arguments = [
            "--automation",
            f"--proxy=http://127.0.0.1:{closed.getsockname()[1]}",
            "--ignore-host=127.0.0.1",
            "--ignore-host=localhost",
        ]
        wanted = {
            "webkitgtk:browserOptions": {"binary": str(browser), "args": arguments},
            "timeouts": {"script": 200_000},
        }
        # If the browser dies while it starts, the driver never answers.
        session = _send(driver, "/session", {"capabilities": {"alwaysMatch": wanted}})
        driver.timeout = 240
        yield Page(driver, session["sessionId"])
