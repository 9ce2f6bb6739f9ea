"""A run keeps its model's address, a key stays with its address, and tabs share the settings."""

import json
import threading

import pytest
from playwright.sync_api import expect

from e2e.console_fixtures import *  # noqa: F403
from e2e.consoles import Console
from tests.model_server import Answer, ModelServer, last_text

SETTINGS = "mobpack:/:models"

# A release before this one stored runs without their addresses.
FORGET_ADDRESSES = """async () => {
  const done = (request) => new Promise((ok) => (request.onsuccess = () => ok(request.result)));
  const [{ name }] = await indexedDB.databases();
  const database = await done(indexedDB.open(name));
  const documents = database.transaction("documents", "readwrite").objectStore("documents");
  const keys = (await done(documents.getAllKeys())).filter((key) => key.endsWith("/addresses"));
  await Promise.all(keys.map((key) => done(documents.delete(key))));
  database.close();
}"""


@pytest.fixture
def second(enter):
    return enter(ModelServer("From the second"))


def stall_on_the_last_step(body):
    return Answer("Thinking it over", hang=True) if "triage note" in last_text(body) else "Seen"


def keys_at(server):
    return {headers.get("authorization") for headers in server.headers}


def stored(page):
    return page.evaluate("JSON.stringify({ ...localStorage })")


def other_tab(context, page):
    other = Console(context.new_page())
    other.page.goto(page.url)
    other.wait_until_ready()
    return other


def store_as_the_first_release(page, url, key, *, keep):
    accounts = {name: {"apiKey": "", "baseUrl": ""} for name in ("anthropic", "gemini", "ollama")}
    value = {
        "mode": "one",
        "api": "openai",
        "name": "test",
        "keepKeys": keep,
        "accounts": accounts | {"openai": {"apiKey": key if keep else "", "baseUrl": url}},
        "secret": [] if keep else ["openai"],
    }
    text = json.dumps({"version": 1, "value": value})
    page.evaluate("([name, text]) => localStorage.setItem(name, text)", [SETTINGS, text])


def test_a_run_keeps_its_address_while_another_starts_elsewhere(page, console, server, second):
    def script(body):
        if "triage note" not in last_text(body):
            release.wait(60)
        return "From the first"

    release = threading.Event()
    server.script = script
    console.use(server, "sk-first")
    console.run("Private")
    expect(console.status).to_have_text("Running")
    console.button("New run").click()
    console.use(second, "sk-second")
    console.run("Public")
    expect(console.result).to_contain_text("From the second")
    release.set()
    console.runs.get_by_role("button", name="Private").click()
    expect(console.result).to_contain_text("From the first")
    console.say("More")
    expect(console.log.locator(".reply")).to_have_text(["From the first"] * 2)

    assert "Private" not in json.dumps(second.requests)
    assert keys_at(server) == {"Bearer sk-first"}
    assert keys_at(second) == {"Bearer sk-second"}


@pytest.mark.parametrize("remember", [False, True])
def test_a_run_resumes_at_its_own_address_with_its_own_key(
    remember, page, console, server, second, audit
):
    server.script = stall_on_the_last_step
    console.use(server, "sk-first")
    page.get_by_label("Remember keys").set_checked(remember)
    console.run("Private")
    expect(console.log).to_contain_text("Thinking it over")
    console.button("New run").click()
    console.use(second, "sk-second")
    console.run("Public")
    expect(console.result).to_contain_text("From the second")
    server.script = "From the first"
    page.reload()
    console.runs.get_by_role("button", name="Private").click()
    if not remember:
        expect(page.get_by_label("OpenAI address")).to_have_value(server.base_url)
        expect(page.get_by_label("OpenAI address")).not_to_be_editable()
        audit()
        page.get_by_label("OpenAI key").fill("sk-first")
        console.button("Resume").click()
    expect(console.result).to_contain_text("From the first")

    assert "Private" not in json.dumps(second.requests)
    assert keys_at(server) == {"Bearer sk-first"}
    console.button("New run").click()
    expect(page.get_by_label("OpenAI address")).to_have_value(second.base_url)


def test_a_key_does_not_follow_a_change_of_address(page, console, server, second):
    key = page.get_by_label("OpenAI key")
    console.use(server, "sk-first")
    page.get_by_label("Remember keys").check()
    page.reload()
    expect(key).to_have_value("sk-first")
    page.get_by_label("OpenAI address").fill(second.base_url)
    expect(page.get_by_text("A key goes only to the address")).to_be_visible()
    console.run()
    expect(console.status).to_have_text("Completed")
    assert keys_at(second) == {None}

    console.button("New run").click()
    key.fill("sk-not-used-yet")
    page.get_by_label("OpenAI address").fill(server.base_url)
    expect(key).to_have_value("sk-first")


def test_an_address_with_a_query_is_not_stored_and_is_asked_for_again(
    page, console, server, second
):
    address = page.get_by_label("OpenAI address")
    server.script = stall_on_the_last_step
    console.use(server)
    address.fill(f"{server.base_url}?token=hush")
    console.run()
    expect(console.log).to_contain_text("Thinking it over")
    server.script = "Done"
    page.reload()
    expect(address).to_have_value(f"{server.base_url}?")
    assert "hush" not in stored(page)
    address.fill(f"{second.base_url}?token=hush")
    console.button("Resume").click()
    expect(console.alert).to_contain_text(f"began at {server.base_url}")
    address.fill(f"{server.base_url}?token=hush")
    console.button("Resume").click()
    expect(console.result).to_contain_text("Done")
    assert server.paths[-1].endswith("?token=hush")
    assert second.connections == 0


@pytest.mark.parametrize("keep", [True, False])
def test_the_first_releases_settings_and_runs_keep_their_address(
    keep, page, console, server, second
):
    console.use(server, "sk-first")
    console.run("Private")
    expect(console.status).to_have_text("Completed")
    console.button("New run").click()
    page.evaluate(FORGET_ADDRESSES)
    store_as_the_first_release(page, server.base_url, "sk-first", keep=keep)
    page.reload()
    expect(page.get_by_label("Model name")).to_have_value("test")
    expect(page.get_by_label("OpenAI address")).to_have_value(server.base_url)
    expect(page.get_by_label("OpenAI key")).to_have_value("sk-first" if keep else "")
    expect(page.get_by_label("Remember keys")).to_be_checked(checked=keep)
    # A tab that still runs that release leaves a later version alone.
    assert page.evaluate("(name) => JSON.parse(localStorage[name]).version", SETTINGS) == 2

    page.get_by_label("OpenAI address").fill(second.base_url)
    console.run("Public")
    expect(console.result).to_contain_text("From the second")
    page.reload()
    console.runs.get_by_role("button", name="Private").click()
    expect(console.log).to_contain_text("Private")
    console.say("More")
    if not keep:
        page.get_by_label("OpenAI key").fill("sk-first")
        console.button("Use this key").click()
        console.button("Send").click()
    expect(console.log.locator(".reply")).to_have_count(2)
    assert "Private" not in json.dumps(second.requests)
    assert keys_at(server) == {"Bearer sk-first"}
    assert keys_at(second) == {None}


@pytest.mark.parametrize("hears", [True, False], ids=["awake", "frozen"])
def test_a_second_tab_does_not_write_back_a_key_that_was_cleared(
    hears, context, page, console, server
):
    console.use(server, "sk-first")
    page.get_by_label("Remember keys").check()
    if not hears:
        context.add_init_script("addEventListener('storage', (e) => e.stopImmediatePropagation())")
    other = other_tab(context, page)
    page.get_by_label("Remember keys").uncheck()
    if hears:
        expect(other.page.get_by_label("Remember keys")).not_to_be_checked()
    other.page.get_by_label("OpenAI key").fill("sk-first-and-more")
    other.run()
    expect(other.status).to_have_text("Completed")
    assert "sk-first" not in stored(other.page)


def test_a_stale_tab_stores_only_what_was_changed_in_it(context, page, console, server, second):
    console.use(server, "sk-old")
    page.get_by_label("Remember keys").check()
    other = other_tab(context, page)
    console.use(server, "sk-new")
    console.run()
    expect(console.status).to_have_text("Completed")
    console.button("New run").click()
    console.use(second, "sk-second")
    page.get_by_label("Model name").fill("newer")
    console.run()
    expect(console.status).to_have_text("Completed")
    console.button("New run").click()
    other.run()
    expect(other.status).to_have_text("Completed")

    page.reload()
    expect(page.get_by_label("Model name")).to_have_value("newer")
    expect(page.get_by_label("OpenAI address")).to_have_value(second.base_url)
    page.get_by_label("OpenAI address").fill(server.base_url)
    expect(page.get_by_label("OpenAI key")).to_have_value("sk-new")
