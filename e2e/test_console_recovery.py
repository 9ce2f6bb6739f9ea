"""Runs that fail, stop or are watched from elsewhere: retrying, resuming and deleting them."""

import threading

import pytest
from playwright.sync_api import expect

from e2e.console_fixtures import *  # noqa: F403
from e2e.console_fixtures import TOKEN
from e2e.consoles import Console
from tests.model_server import Answer, error, last_text

KEY = "sk-typed-by-the-visitor"

CHAIN = """
[mobpack]
name = "chain"
version = "1.0.0"

[profiles.clerk]
model = "openai/test"
instructions = "Work."

[flows.main]
result = "extra"

[flows.main.steps.first]
role = "clerk"
message = "First: {{ params.prompt }}"

[flows.main.steps.aside]
role = "clerk"
depends_on = ["first"]
condition = { op = "eq", path = "params.prompt", value = "never" }
message = "Aside"

[flows.main.steps.second]
role = "clerk"
depends_on = ["first"]
message = "Second"

[flows.main.steps.third]
role = "clerk"
depends_on = ["second"]
message = "Third"

[flows.main.steps.extra]
role = "clerk"
depends_on = ["third"]
condition = { op = "eq", path = "params.prompt", value = "never" }
message = "Extra"
"""

NOTE_CALLS = """async () => {
  const mob = await document.querySelector("mob-console").mob;
  const rpc = mob.rpc.bind(mob);
  window.called = [];
  mob.rpc = (name, ...rest) => (called.push(name), rpc(name, ...rest));
}"""

DAMAGE = """async () => {
  const result = (request) =>
    new Promise((done) => (request.onsuccess = () => done(request.result)));
  const database = await result(indexedDB.open((await indexedDB.databases())[0].name));
  for (const name of database.objectStoreNames) {
    const table = database.transaction(name, "readwrite").objectStore(name);
    for (const key of await result(table.getAllKeys())) {
      if (String(key).startsWith("run/")) await result(table.put(new Uint8Array([123]), key));
    }
  }
  database.close();
}"""


@pytest.mark.parametrize("place", ["site", "served"])
def test_a_failed_run_is_retried_with_a_higher_limit_and_then_deleted(
    place, page, visit, starter_url, author, serve, server, audit
):
    if place == "site":
        console = visit(starter_url)
        console.open_pack(author.pack(CHAIN), "chain")
        console.use(server, KEY)
    else:
        console = visit(f"{serve(author.write({'mobpack.toml': CHAIN}))}#token={TOKEN}")
    server.script = Answer("Costly", input_tokens=2_000_000)
    console.run()
    expect(console.status).to_have_text("Failed")
    expect(console.alert).to_contain_text("max_tokens")

    release = threading.Event()
    server.script = lambda _: release.wait(60) and "Cheap"
    console.button("Retry").click()
    expect(console.dialog.get_by_label("max_tokens")).to_have_value("4000010")
    if place == "served":
        audit()
    console.dialog.get_by_role("button", name="Retry").click()
    expect(console.status).to_have_text("Running")
    expect(console.alert).to_have_count(0)
    expect(console.step("second")).to_contain_text("Running")
    expect(console.step("first")).to_contain_text("Completed")
    expect(console.step("aside")).to_contain_text("Skipped")
    expect(console.step("third")).to_contain_text("Not started")
    expect(console.step("extra")).to_contain_text("Not started")
    release.set()

    expect(console.status).to_have_text("Completed")
    expect(page.get_by_text("There is no result, because step 'extra' was skipped")).to_be_visible()
    assert [last_text(body)[:5] for body in server.requests] == ["First", "Secon", "Third"]
    expect(console.runs.get_by_role("listitem")).to_have_count(1)
    console.button("New run").click()
    console.runs.get_by_role("button", name="Checkout").click()  # from its stored events
    expect(console.step("second")).to_contain_text("Completed")

    console.button("Delete run").click()
    console.dialog.get_by_role("button", name="Delete").click()
    expect(console.runs).to_contain_text("Your runs will be listed here")
    expect(console.button("Run")).to_be_visible()


def test_a_wrong_key_or_a_stopped_server_leaves_a_run_resumable(page, console, server):
    server.script = Answer("Thinking it over", hang=True)
    console.use(server, KEY)
    console.run()
    expect(console.log).to_contain_text("Thinking it over")
    server.script = error(401, "Incorrect API key")
    page.reload()
    expect(console.button("Resume")).to_be_visible()
    page.get_by_label("OpenAI key").fill("sk-wrong")
    console.button("Resume").click()
    expect(console.alert).to_contain_text("Incorrect API key")
    expect(console.status).to_have_text("Interrupted")

    page.context.route(f"{server.origin}/**", lambda route: route.abort())
    page.get_by_label("OpenAI key").fill(KEY)
    console.button("Resume").click()
    expect(console.alert).to_contain_text("reach")
    expect(console.status).to_have_text("Interrupted")

    page.context.unroute(f"{server.origin}/**")
    server.script = "Done"
    console.button("Resume").click()
    expect(console.result).to_contain_text("Done")
    expect(console.alert).to_have_count(0)
    assert server.headers[-1]["authorization"] == f"Bearer {KEY}"


def test_a_second_tab_watches_a_run_without_driving_it(context, page, console, server):
    release = threading.Event()
    server.script = lambda body: "Early" if "Rank" not in last_text(body) else late()

    def late():
        release.wait(60)
        return "Late"

    console.use(server, KEY)
    console.run()
    expect(console.step("impact")).to_contain_text("Completed")
    other = Console(context.new_page())
    other.page.goto(page.url.partition("#")[0])
    other.wait_until_ready()
    other.page.evaluate(NOTE_CALLS)
    other.runs.get_by_role("button", name="Checkout").click()
    expect(other.page.get_by_text("Another tab is running this")).to_be_visible()
    expect(other.member("investigator")).to_contain_text("Working")
    expect(other.button("Send")).to_be_hidden()
    release.set()
    expect(other.status).to_have_text("Completed")
    other.pick("investigator")
    expect(other.log.locator(".reply")).to_have_text(["Late"])
    assert "run/resume" not in other.page.evaluate("called")

    page.close()
    other.button("New run").click()
    other.runs.get_by_role("button", name="Checkout").click()
    expect(other.log.locator(".reply")).to_have_count(1)
    locks = other.page.evaluate("navigator.locks.query()")["held"]
    assert [lock["name"].partition(":")[0] for lock in locks] == ["mobpack-worker"]

    other.page.evaluate(DAMAGE)
    other.page.reload()
    other.runs.get_by_role("button", name="Damaged run").click()
    expect(other.dialog).to_contain_text("damaged")
    other.dialog.get_by_role("button", name="Delete").click()
    expect(other.runs).to_contain_text("Your runs will be listed here")


def test_a_page_shows_its_cost_and_keeps_to_the_packs_limit(
    page, visit, starter_url, author, server
):
    priced = CHAIN + "\n[budget]\nmax_cost_usd = 0.2\n"
    console = visit(starter_url)
    console.open_pack(author.pack(priced), "chain")
    console.use(server, KEY)
    page.get_by_label("Model name").fill("gpt-4o")
    server.script = Answer("Costly", input_tokens=100_000, output_tokens=0)
    console.run()
    expect(console.alert).to_contain_text("max_cost_usd")
    expect(page.locator(".cost")).to_have_text("$0.2500")
    expect(console.member("clerk")).to_contain_text("100K tokens, $0.2500")

    console.button("Retry").click()
    console.dialog.get_by_label("max_cost_usd").fill("0.45")
    console.dialog.get_by_role("button", name="Retry").click()
    expect(page.locator(".cost")).to_have_text("$0.5000")
