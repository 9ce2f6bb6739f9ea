"""The built wheel in a clean environment, an author who uses it, and Chromium.

Tests here are not async: Playwright's blocking API holds the thread's event loop.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from e2e.sites import Author, chromium
from e2e.wine import WindowsAuthor, running_wine
from tests.outside_data import ROOT


def _run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def install(environment, requirement, python=sys.executable):
    """Make a virtual environment with only `requirement`, and return its `mobpack`."""
    _run(python, "-m", "venv", environment)
    inside = environment / "bin" / "python"
    if uv := shutil.which("uv"):
        _run(uv, "pip", "install", "--compile-bytecode", "--python", inside, requirement)
    else:
        _run(inside, "-m", "pip", "install", requirement)
    return environment / "bin" / "mobpack"


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The `mobpack` command of the wheel. Parallel workers share one installation."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent
    with (folder / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (command := folder / "clean" / "bin" / "mobpack").exists():
            _run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, ROOT)
            install(folder / "clean", *folder.glob("mobpack-*.whl"))
    return command


@pytest.fixture(scope="session")
def author(installed, tmp_path_factory):
    author = Author(tmp_path_factory.mktemp("author"), [installed])
    yield author
    shutil.rmtree(author.folder)  # each site has the size of Pyodide


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    """An author on Windows, under Wine. Its tests need the mark `wine`."""
    with running_wine():
        yield WindowsAuthor(folder := tmp_path_factory.mktemp("Zoë's files"))
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def starter_pack(author):
    return author.pack()


@pytest.fixture(scope="session")
def starter_site(author, starter_pack):
    """The starter, with the console."""
    return author.site(starter_pack)


@pytest.fixture(scope="session")
def bare_template(author):
    """A page with the policy and nothing else, for tests that call `loadMob` themselves."""
    page = '<!doctype html><head><title>Bare</title><link rel="icon" href="data:,"></head>'
    return author.write({"index.html": page})


@pytest.fixture(scope="session")
def bare_url(author, starter_pack, bare_template):
    """The starter on a bare page, served."""
    with author.serve(author.site(starter_pack, "--template", bare_template)) as url:
        yield url


@pytest.fixture
def enter():
    """Enter a context manager, such as a server, until the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture(scope="module")  # no longer, so that async tests elsewhere get the thread back
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def context(browser):
    """A visitor, with empty storage, who keeps no copy of a site for offline use."""
    context = browser.new_context(service_workers="block")
    context.set_default_timeout(60_000)
    yield context
    context.close()


@pytest.fixture
def page(context):
    return context.new_page()
