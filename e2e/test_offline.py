"""A site that was visited once, and whose host is gone."""

import os
import shutil

import pytest

from e2e.sites import READY, launch_options, plain_host, until, using
from e2e.test_one_file import READER, RUN_ON, TOOL
from tests.documents.samples import cell, docx, paragraph, pdf, xlsx
from tests.model_server import Answer, ModelServer, last_text
from tests.tools.python.helpers import parsed

EDITION = """
[mobpack]
name = "editions"
version = "{0}.0.0"
[profiles.lead]
model = "openai/test"
instructions = "This is edition {0}."
"""

CODE_ONLY = """
[mobpack]
name = "loud"
version = "1"
[tools.shout]
function = "tools/kit.py:shout"
[flows.main.steps.shout]
tool = "shout"
arguments = { text = "{{ params.prompt }}" }
"""

COPIED = "async () => void (await navigator.serviceWorker.ready)"
UPDATE = """async () => {
  const registration = await navigator.serviceWorker.ready;
  await registration.update();
  const next = registration.installing ?? registration.waiting;
  while (next && !["activated", "redundant"].includes(next.state)) {
    await new Promise((changed) => (next.onstatechange = changed));
  }
}"""
KEPT = """async () => {
  const all = await Promise.all((await caches.keys()).map((name) => caches.open(name)));
  return (await Promise.all(all.map((cache) => cache.keys()))).flat().map(({ url }) => url);
}"""


@pytest.fixture
def context(browser, tmp_path):
    """With a profile on disk, since a private window installs nothing."""
    context = browser.browser_type.launch_persistent_context(
        tmp_path / "profile", **launch_options()
    )
    context.set_default_timeout(60_000)
    yield context
    context.close()


def visit(page, url):
    page.goto("about:blank")
    page.goto(url)
    page.evaluate(READY)


def test_it_can_be_installed_and_does_its_whole_job_without_its_host(author, context, page, enter):
    files = {"mobpack.toml": READER, "tools/kit.py": TOOL, "assets/noise.bin": os.urandom(1 << 20)}
    site = author.site(author.pack(author.write(files)), "--allow", "python")
    server = enter(ModelServer([Answer(calls=[("look", {"urls": []})]), "Read."]))
    devtools = context.new_cdp_session(page)
    with plain_host(site) as url:
        visit(page, url)
        page.evaluate(COPIED)
        assert devtools.send("Page.getAppManifest")["errors"] == []
        assert devtools.send("Page.getInstallabilityErrors")["installabilityErrors"] == []
    devtools.send("Network.clearBrowserCache")
    answered = {}
    context.on("response", lambda each: answered.update({each.url: each.from_service_worker}))

    visit(page, f"{url}?from=mail")
    page.evaluate(f"mob.configure({using(server)})")
    documents = {
        "a.pdf": pdf("Café"),
        "b.docx": docx(paragraph("Thé")),
        "c.xlsx": xlsx(Menu=[cell("Maté")]),
        "d.csv": "客户可以申请退款".encode("gbk"),
    }
    report = page.evaluate(RUN_ON, [[name, list(data)] for name, data in documents.items()])

    assert report["result"] == "Read.", report["error"]
    assert all(word in last_text(server.requests[0]) for word in ("Café", "Thé", "Maté", "退款"))
    assert parsed(last_text(server.requests[1])) == {"inputs": 4, "reached": [], "stores": []}
    assert answered[f"{server.base_url}/chat/completions"] is False
    assert all(each.startswith(url) for each in page.evaluate(KEPT))


def test_a_deployment_is_taken_whole_or_not_at_all_and_a_neighbour_is_left_alone(
    author, starter_site, tmp_path, page
):
    site = author.site(author.pack(EDITION.format(1)))
    (site / "next door").symlink_to(starter_site)
    page_text = '{% extends "mobpack/index.html" %}'
    template = author.write({"index.html": page_text, "static/late.txt": "Late"})
    large = {"mobpack.toml": EDITION.format(2), "assets/film.bin": os.urandom(17 << 20)}
    second = author.site(author.pack(author.write(large)), "--template", template)
    for file in site.iterdir():
        os.utime(file, (1e9, 1e9), follow_symlinks=False)  # a browser then keeps it unasked
    down = set()

    def edition_seen():
        visit(page, url)
        page_of = {(folder / "index.html").read_text(): n for n, folder in editions.items()}
        name = page.locator("meta[name=mobpack-offline]").get_attribute("data-edition")
        (number,) = (n for text, n in page_of.items() if name in text)
        assert page.evaluate("mob.info.version") == f"{number}.0.0"
        return number

    editions = {1: shutil.copytree(site, tmp_path / "first", symlinks=True), 2: second}
    with plain_host(site, unanswered=down) as url:
        assert edition_seen() == 1
        page.evaluate(COPIED)
        assert not page.goto(f"{url}next door/site.json").from_service_worker

        # The new one is up but for a file that a start does not need.
        down.add("late.txt")
        shutil.copytree(second, site, dirs_exist_ok=True)
        assert edition_seen() == 2
        page.evaluate(UPDATE)
        down.add("/")
        assert edition_seen() == 1  # although the host would give the new site.json

        down.remove("/")  # late.txt stays away, or the new copy might be ready in time
        down.add("site.json")
        page.goto(url)
        page.get_by_text("cannot download").wait_for()  # and not the old one in the new page

        down.clear()
        assert edition_seen() == 2
        page.evaluate(UPDATE)
        old_pack = next(editions[1].glob("static/pack-*")).name
        until(page, lambda: old_pack not in str(page.evaluate(KEPT)))
        assert sum("/pieces/" in each for each in page.evaluate(KEPT)) < 9
    page.context.new_cdp_session(page).send("Network.clearBrowserCache")
    assert edition_seen() == 2
    assert page.evaluate("mob.run({ prompt: 'Hi', model: 'rehearsal' })")["status"] == "completed"


def test_a_sealed_site_makes_its_copy_before_it_gives_up_the_network(author, page):
    files = {
        "mobpack.toml": CODE_ONLY,
        "tools/kit.py": 'def shout(text: str):\n    "Shout."\n    return text.upper()',
    }
    site = author.site(author.pack(author.write(files)), "--sealed", "--allow", "python")
    with plain_host(site) as url:
        visit(page, url)
    page.evaluate(COPIED)
    page.context.new_cdp_session(page).send("Network.clearBrowserCache")
    visit(page, url)
    assert page.evaluate("mob.run({ prompt: 'hi' })")["result"] == "HI"
