"""Fixtures and teams that the console's tests share."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

import pytest

from e2e.consoles import Console, unfold_everything
from e2e.sites import plain_host
from mobpack.web.downloads import Downloads, Package
from tests.model_server import ModelServer

AXE = Package(
    "axe-core",
    "4.14.1",
    "sha512-FHfa+lmNjQZfJz1q8wKqIDwC6DExcHt/pkjNQb09a3NPjCKg2rhu5qb2S4r76ASyFNNtuFooJpZe37OgudVGtQ==",
)
TOKEN = "a+token/of=some-kind-that-is-long-enough"
PHONE = {"width": 360, "height": 720}
DESKTOP = {"width": 1280, "height": 720}

ROOM = """
[mobpack]
name = "room"
version = "1.0.0"
orchestrator = "chair"

[wiring]
auto_wire_orchestrator = true

[profiles.chair]
model = "openai/test"
instructions = "You chair."

[profiles.scribe]
model = "openai/test"
instructions = "You take notes."
"""

_OVERFLOWING = """() => {
  const host = document.querySelector("mob-console");
  const panes = host.shadowRoot.querySelectorAll(".content, .overview, .log");
  return [document.documentElement, host, ...panes]
    .filter((part) => part.scrollWidth > part.clientWidth)
    .map((part) => part.className || part.tagName);
}"""


@pytest.fixture(scope="session")
def starter_url(starter_site):
    with plain_host(starter_site) as url:
        yield url


@pytest.fixture(scope="session")
def room_pack(author):
    return author.pack(ROOM)


@pytest.fixture
def first_visit(page):
    """Open a URL. Any uncaught error in the page fails the test."""
    errors = []
    page.on("pageerror", lambda error: errors.append(error.stack))

    def visit(url):
        page.goto(url)
        return Console(page)

    yield visit
    assert errors == []


@pytest.fixture
def visit(context, first_visit):
    """The same, with all the parts open that are one click away."""
    unfold_everything(context)
    return first_visit


@pytest.fixture
def console(visit, starter_url):
    return visit(starter_url)


@pytest.fixture
def server(enter):
    return enter(ModelServer())


@pytest.fixture
def serve(author, server, home, enter):
    """Start `mobpack serve` and give its URL. The clean installation lacks the extra for it."""
    (home / "cache").mkdir(exist_ok=True)
    (home / "cache" / "web").symlink_to(author.home / "cache" / "web")
    env = os.environ | server.env | {"MOBPACK_HOME": str(home), "MOBPACK_TOKEN": TOKEN}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}

    @contextmanager
    def serving(team, *more):
        options = ["--port", "0", "--allow", "python", "--drain", "0", *more]
        command = [sys.executable, "-m", "mobpack", "serve", team, *options]
        with subprocess.Popen(command, env=env, **pipes) as process:
            try:
                said = ""
                while not (found := re.search(r"http://127.0.0.1:\d+", said)):
                    line = process.stdout.readline()
                    assert line, said
                    said += line
                yield f"{found[0]}/"
            finally:
                process.terminate()

    return lambda team, *options: enter(serving(team, *options))


@pytest.fixture
def audit(page, author, monkeypatch):
    """Check the screen with axe-core: light and dark, on a phone and on a desktop."""
    monkeypatch.setenv("MOBPACK_HOME", str(author.home))  # whose download cache is kept
    source = Downloads(None, print).npm(AXE)["axe.min.js"].decode()

    def audit():
        if not page.evaluate("'axe' in window"):
            page.evaluate(f"() => {{ {source}\n}}")
        for size in PHONE, DESKTOP:
            page.set_viewport_size(size)
            for scheme in "dark", "light":
                page.emulate_media(color_scheme=scheme)
                found = page.evaluate("axe.run({ resultTypes: ['violations'], preload: false })")
                serious = [
                    (rule["id"], [node["target"] for node in rule["nodes"]])
                    for rule in found["violations"]
                    if rule["impact"] in ("serious", "critical")
                ]
                assert found["passes"] and not serious, f"{size}, {scheme}: {serious}"
            assert page.evaluate(_OVERFLOWING) == [], size

    return audit
