"""Runs outlive the page: reloads, second tabs, a dead worker, and storage that fails."""

import json

import pytest

from e2e.sites import READY, failure_of, launch_options, load_mob, until, using
from tests.model_server import Answer, ModelServer, last_text

START = "async () => (window.run = await mob.start({ prompt: 'Hello' })).runId"
RESUME = "(id) => mob.resume(id)"
STATUSES = "async () => Object.fromEntries((await mob.runs()).map((r) => [r.run_id, r.status]))"

IN_THE_DATABASE = """async () => {
  const done = (request) => new Promise((ok) => (request.onsuccess = () => ok(request.result)));
  const [{ name }] = await indexedDB.databases();
  const database = await done(indexedDB.open(name));
  const rows = database.transaction("rows").objectStore("rows");
  const [keys, values] = await Promise.all([done(rows.getAllKeys()), done(rows.getAll())]);
  database.close();
  return keys.map((key, at) => [JSON.stringify(key), new TextDecoder().decode(values[at])]);
}"""


@pytest.fixture
def server(enter):
    """Answers the starter's first two steps, and hangs on the last until `server.hangs` is off."""

    def script(body):
        is_last = "Write the triage note" in last_text(body)
        return Answer("Roll back." if is_last else "Seen.", hang=is_last and server.hangs)

    server = enter(ModelServer(script))
    server.hangs = True
    return server


def start_until_the_last_step(page, server):
    run_id = page.evaluate(START)
    until(page, lambda: len(server.requests) == 3)
    server.hangs = False
    return run_id


def test_a_reload_resumes_a_run_and_only_appends_to_its_journal(bare_url, page, server):
    load_mob(page, bare_url, using(server))
    run_id = start_until_the_last_step(page, server)
    before = dict(page.evaluate(IN_THE_DATABASE))

    load_mob(page, bare_url)
    assert page.evaluate(STATUSES) == {run_id: "interrupted"}
    # The key went with the page. Lacking it must not cost the run.
    assert failure_of(page, f"mob.resume('{run_id}')")["code"] == "missing_key"
    page.evaluate(f"mob.configure({using(server)})")
    report = page.evaluate(RESUME, run_id)

    assert report["outputs"] == {"causes": "Seen.", "impact": "Seen.", "decision": "Roll back."}
    assert server.requests[3:] == [server.requests[2]]
    after = dict(page.evaluate(IN_THE_DATABASE))
    assert before
    assert before.items() < after.items()
    assert "sk-typed" not in str(after)


def test_two_tabs_each_run_and_one_takes_over_only_when_the_other_closes(
    bare_url, context, page, server
):
    load_mob(page, bare_url, using(server))
    first = start_until_the_last_step(page, server)
    other = context.new_page()
    load_mob(other, bare_url, using(server))

    assert failure_of(other, f"mob.resume('{first}')")["code"] == "mob_busy"
    second = other.evaluate("mob.run({ prompt: 'Other' })")["run_id"]
    expected = {first: "running", second: "completed"}
    assert page.evaluate(STATUSES) == other.evaluate(STATUSES) == expected

    page.close()
    until(other, lambda: other.evaluate(STATUSES)[first] == "interrupted")
    assert other.evaluate(RESUME, first)["result"] == "Roll back."


def test_another_tab_can_cancel_a_run(bare_url, context, page, server):
    load_mob(page, bare_url, using(server))
    run_id = start_until_the_last_step(page, server)
    other = context.new_page()
    load_mob(other, bare_url)
    other.evaluate("(id) => mob.cancel(id)", run_id)
    assert page.evaluate("run.wait()")["status"] == "canceled"


def test_when_the_worker_dies_the_page_says_so_and_a_reload_resumes(
    author, starter_site, page, server, enter
):
    url = enter(author.serve(starter_site))
    page.goto(url)
    page.evaluate(READY)
    page.get_by_role("textbox").first.wait_for()
    page.evaluate(f"mob.configure({using(server)})")
    run_id = start_until_the_last_step(page, server)
    page.workers[0].evaluate("setTimeout(close)")  # like being killed, this fires no event

    assert failure_of(page, "run.wait()")["code"] == "worker_died"
    assert failure_of(page, "mob.runs()")["code"] == "worker_died"
    page.get_by_text("Reload the page to resume").wait_for()
    load_mob(page, f"{url}licenses.txt", using(server))
    assert page.evaluate(RESUME, run_id)["result"] == "Roll back."


def test_a_full_store_is_reported_and_the_run_resumes_once_there_is_room(
    bare_url, context, page, enter
):
    session, origin = context.new_cdp_session(page), {"origin": bare_url.rstrip("/")}
    session.send("Storage.overrideQuotaForOrigin", origin | {"quotaSize": 300_000})
    noise = "Array.from({ length: 20000 }, () => crypto.randomUUID()).join()"
    load_mob(page, bare_url, f"{{ model: () => (window.terse ? 'Short.' : {noise}) }}")
    run_id = page.evaluate(START)

    failure = failure_of(page, "run.wait()")
    assert failure["code"] == "store_full"
    assert "free some space" in failure["message"]
    session.send("Storage.overrideQuotaForOrigin", origin)
    page.evaluate("window.terse = true")
    assert page.evaluate(RESUME, run_id)["result"] == "Short."


def test_a_refused_store_is_reported_and_the_visitor_may_go_on_without(
    author, starter_site, browser, tmp_path, enter
):
    no_site_data = {"profile": {"default_content_setting_values": {"cookies": 2}}}
    (tmp_path / "Default").mkdir()
    (tmp_path / "Default" / "Preferences").write_text(json.dumps(no_site_data))
    # Playwright's own default is a cut-down browser that reads no preferences.
    options = launch_options() | {"channel": "chromium"}
    page = enter(browser.browser_type.launch_persistent_context(tmp_path, **options)).pages[0]
    page.goto(enter(author.serve(starter_site)))
    page.get_by_text("does not let this site store its runs").wait_for()
    page.get_by_role("button", name="Continue without saving").click()
    page.evaluate(READY)

    assert page.evaluate("mob.run({ prompt: 'Hi', model: 'rehearsal' })")["status"] == "completed"
    assert page.evaluate("mob.site.durable") is False
    assert page.get_by_text("Runs are not being saved").is_visible()


def test_a_store_of_a_newer_version_is_refused_untouched(bare_url, page):
    page.goto(bare_url)
    page.evaluate("""new Promise((done) => {
        indexedDB.open("runs", 99).onsuccess = (event) => done(event.target.result.close());
    })""")
    loading = "(await import('/mobpack.js')).loadMob({ store: 'runs' })"
    assert failure_of(page, loading)["code"] == "store_too_new"
    assert page.evaluate("indexedDB.databases()") == [{"name": "runs", "version": 99}]
