"""The docs' examples work. A page's `sh` and `python` blocks run in order, in one empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

import mobpack
from mobpack.cli import main
from tests.outside_data import ROOT, TEST_CACHE

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RELEASED_PAGES = sorted((ROOT / "tests" / "released" / "docs").glob("*/*.md"))
BLOCK = re.compile(r"^```(\w+)(?: title=\"(.+?)\")?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def commands(group=main, path="mobpack"):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield f"{path} {name}", command
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")


def runnable(page):
    return any(language in RUNNERS for language, _, _ in BLOCK.findall(page.read_text()))


def examples(page):
    """The blocks that are run, or saved for others to use."""
    blocks = BLOCK.findall(page.read_text())
    return [(kind, title, body) for kind, title, body in blocks if title or kind in RUNNERS]


def pages_to_run():
    """Today's pages, and each released page unless one of today's starts with its examples."""
    current = [examples(page) for page in PAGES]
    for page in filter(runnable, PAGES):
        yield pytest.param(page, id=page.name)
    for page in RELEASED_PAGES:
        released = examples(page)
        if not any(blocks[: len(released)] == released for blocks in current):
            yield pytest.param(page, id=f"{page.parent.name}-{page.name}")


@pytest.mark.parametrize("page", list(pages_to_run()))
def test_a_pages_examples_run(page, tmp_path, home):
    (TEST_CACHE / "web").mkdir(parents=True, exist_ok=True)
    (home / "cache").mkdir()
    (home / "cache" / "web").symlink_to(TEST_CACHE / "web")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for language, title, body in examples(page):
        if title:
            (tmp_path / title).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title).write_text(body)
        else:
            command = [*RUNNERS[language], body]
            done = subprocess.run(
                command, cwd=tmp_path, env=environment, input="", capture_output=True, text=True
            )
            assert done.returncode == 0, f"{body}\n{done.stdout}{done.stderr}"


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]:
        prose = BLOCK.sub("", page.read_text())
        for target, _, anchor in (
            link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", prose)
        ):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            headings = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert not anchor or anchor in slugs, f"{page.name} links to {target}#{anchor}"
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"/{page.name})" not in readme] == []


def test_the_api_page_names_every_export():
    page = (ROOT / "docs/reference/python-api.md").read_text()
    assert all(getattr(mobpack, name) is not None for name in mobpack.__all__)
    assert [name for name in mobpack.__all__ if not re.search(rf"`{name}\b", page)] == []


def test_every_command_has_an_example():
    assert [name for name, command in commands() if "Example" not in (command.help or "")] == []
