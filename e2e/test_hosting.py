"""A site on hosts that are not ours, and opened in ways that cannot work."""

import os
import shutil

import pytest

from e2e.sites import OTHER_HOST, READY, failure_of, load_mob, plain_host, until, using
from tests.model_server import Answer, ModelServer

REHEARSE = "mob.run({ prompt: 'Hello', model: 'rehearsal' })"

EDITION = """
[mobpack]
name = "editions"
version = "{0}.0.0"
[profiles.lead]
model = "openai/test"
instructions = "This is edition {0}."
"""


def test_it_boots_under_a_sub_path_on_a_plain_host_with_no_outside_request(
    starter_site, tmp_path, context, page, enter
):
    (tmp_path / "teams").mkdir()
    (tmp_path / "teams" / "my team").symlink_to(starter_site)
    asked, served = [], []
    context.on("request", lambda request: asked.append(request.url))
    url = enter(plain_host(tmp_path, requests=served))
    page.goto(f"{url}teams/my team/")
    page.evaluate(READY)

    assert page.evaluate(REHEARSE)["status"] == "completed"
    assert all(address.startswith((url, f"blob:{url}")) for address in asked)
    assert all(path.startswith("/teams/my%20team/") for path in served)
    assert [path.rpartition("/")[2] for path in served if path.endswith(".bin")] == ["startup.bin"]


def test_it_boots_on_a_host_that_knows_neither_mjs_nor_wasm(starter_site, page, enter):
    page.goto(enter(plain_host(starter_site, {".mjs": "text/plain", ".wasm": "text/plain"})))
    page.evaluate(READY)
    assert page.evaluate("mob.info.name") == "release-triage"


def test_a_host_that_calls_every_script_plain_text_is_named(starter_site, page, enter):
    page.goto(enter(plain_host(starter_site, {".js": "text/plain"})))
    page.get_by_text("The host sends it as text/plain").wait_for()


def test_opened_from_disk_it_says_how_to_serve_it(starter_site, page):
    page.goto((starter_site / "index.html").as_uri())
    assert "mobpack web serve" in page.get_by_role("alert").inner_text()
    assert page.get_by_role("heading", name="release-triage").is_visible()


def test_over_plain_http_from_another_host_it_asks_for_https(starter_site, page, enter):
    page.goto(enter(plain_host(starter_site)).replace("127.0.0.1", OTHER_HOST))
    assert "https://" in page.get_by_role("alert").inner_text()


@pytest.mark.parametrize("lost", ["pyodide.asm.wasm", "pyodide.asm.js", "team.mobpack"])
def test_a_file_that_was_not_copied_is_reported(starter_site, tmp_path, page, enter, lost):
    shutil.copytree(starter_site, tmp_path / "site", copy_function=os.link)
    next(tmp_path.rglob(lost)).unlink()
    page.goto(enter(plain_host(tmp_path / "site")))
    page.get_by_text("copied whole" if lost.endswith(".js") else lost).wait_for()


def test_the_shell_paints_and_shows_progress_before_python_is_up(starter_site, page, enter):
    held = []
    page.route("**/startup.bin", lambda route: held.append(route))
    page.goto(enter(plain_host(starter_site)), wait_until="domcontentloaded")
    until(page, lambda: page.evaluate("document.querySelector('progress').value") > 0.3)
    assert page.get_by_role("progressbar", name="Getting ready").evaluate("bar => bar.value") > 0.3
    assert page.get_by_role("heading", name="release-triage").is_visible()
    held[0].continue_()
    page.evaluate(READY)


def test_after_a_deployment_all_is_new_and_stored_runs_keep_their_own_pack(author, page, enter):
    server = enter(ModelServer([Answer("Hm", hang=True), "Resumed.", "Fresh."]))
    site = author.site(author.pack(EDITION.format(1)))
    for file in site.rglob("*"):
        os.utime(file, (1e9, 1e9))  # a browser keeps an old file for long without asking again
    url = enter(plain_host(site))
    load_mob(page, f"{url}licenses.txt", using(server))
    ended = page.evaluate(REHEARSE)
    run_id = page.evaluate("async () => (await mob.start({ prompt: 'Hello' })).runId")
    until(page, lambda: server.requests)

    author.site(author.pack(EDITION.format(2)), output=site)
    assert len(list(site.glob("static/pack-*"))) == 1
    load_mob(page, f"{url}licenses.txt", using(server))

    assert page.evaluate("mob.info.version") == "2.0.0"
    assert page.evaluate("(id) => mob.resume(id)", ended["run_id"]) == ended
    assert page.evaluate("(id) => mob.resume(id)", run_id)["result"] == "Resumed."
    assert page.evaluate("mob.run({ prompt: 'Hello' })")["result"] == "Fresh."
    editions = ["edition 1" in request["messages"][0]["content"] for request in server.requests]
    assert editions == [True, True, False]


def test_a_large_pack_runs_and_resumes_without_its_assets_being_downloaded(
    author, bare_template, context, page, enter
):
    files = {"mobpack.toml": EDITION.format(1), "assets/film.bin": os.urandom(20 << 20)}
    site = author.site(author.pack(author.write(files)), "--template", bare_template)
    server, url = (
        enter(ModelServer([Answer("Hm", hang=True), "Resumed."])),
        enter(author.serve(site)),
    )
    responses = []
    context.on("response", lambda response: responses.append(response))
    load_mob(page, url, using(server))
    run_id = page.evaluate("async () => (await mob.start({ prompt: 'Hello' })).runId")
    until(page, lambda: server.requests)
    of_pack = [r for r in responses if "/static/pack-" in r.url or "/static/pieces/" in r.url]
    sizes = [int(response.headers["content-length"]) for response in of_pack]
    assert 0 < sum(sizes) < 2 << 20

    author.site(author.pack(EDITION.format(2)), "--template", bare_template, output=site)
    load_mob(page, url, using(server))
    assert page.evaluate("(id) => mob.resume(id)", run_id)["result"] == "Resumed."


def test_what_the_start_left_out_is_fetched_when_it_is_needed(author, bare_template, page, enter):
    team = (
        EDITION.format(1)
        + """
        [flows.main.steps.count]
        role = "lead"
        message = "{{ params.prompt }}"
        schema = { type = "object", required = ["n"], properties = { n = { type = "integer" } } }
    """
    )
    server, served = enter(ModelServer([{"n": "seven"}, {"n": 7}])), []
    site = author.site(author.pack(team), "--template", bare_template)
    load_mob(page, enter(plain_host(site, requests=served)), using(server))

    assert page.evaluate("mob.run({ prompt: 'Count' })")["result"] == {"n": 7}
    assert any(path.endswith("schemas.bin") for path in served)
    assert not any(path.endswith("library.bin") for path in served)


def test_a_served_source_folder_is_rebuilt_on_change_and_its_faults_are_shown(
    author, bare_template, page, enter
):
    source = author.write({"mobpack.toml": EDITION.format(1)})
    url = enter(author.serve(source, "--template", bare_template))
    load_mob(page, url)
    assert page.evaluate(REHEARSE)["status"] == "completed"
    # That its own folder needs no signature does not open the page to any other pack.
    unsigned = list(author.pack(EDITION.format(3), key=None).read_bytes())
    assert failure_of(page, f"mob.loadPack(new Uint8Array({unsigned}))")["code"] == "unsigned"

    (source / "mobpack.toml").write_text(EDITION.format(2).replace("model", "modle"))
    page.reload()
    assert "modle" in page.inner_text("body")
    (source / "mobpack.toml").write_text(EDITION.format(2))
    load_mob(page, url)
    assert page.evaluate("mob.info.version") == "2.0.0"
