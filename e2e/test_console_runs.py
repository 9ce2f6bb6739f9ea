"""The visitor's own runs: their addresses, and finding, renaming, repeating and deleting them."""

import re

from playwright.sync_api import expect

from e2e.console_fixtures import *  # noqa: F403
from e2e.console_fixtures import TOKEN
from e2e.consoles import Console
from tests.cli.commands import mobpack_json
from tests.model_server import Answer, last_text

READER = """
[mobpack]
name = "reader"
version = "1.0.0"

[input_schema]
type = "object"
properties.doc = { type = "string", format = "file" }
properties.pages = { type = "integer" }

[profiles.clerk]
model = "anthropic/the-authors"
instructions = "Read."

[flows.main.steps.read]
role = "clerk"
message = "{{ params.pages }} of {{ files.doc.text }}"
"""

ALL_THAT_IS_STORED = """async () => {
  const result = (request) =>
    new Promise((done) => (request.onsuccess = () => done(request.result)));
  const keys = [...Object.keys(localStorage), ...Object.keys(sessionStorage)];
  for (const { name } of await indexedDB.databases()) {
    const database = await result(indexedDB.open(name));
    for (const table of database.objectStoreNames) {
      keys.push(...(await result(database.transaction(table).objectStore(table).getAllKeys())));
    }
    database.close();
  }
  const workers = await navigator.serviceWorker.getRegistrations();
  return [...keys, ...(await caches.keys()), ...workers.map(({ scope }) => scope)].map(String);
}"""


def rename(console, title):
    console.button("Rename run").click()
    expect(console.dialog.get_by_label("Name")).to_be_focused()
    console.page.keyboard.type(title)
    console.page.keyboard.press("Enter")
    expect(console.page.get_by_role("heading", name=title, exact=True)).to_be_visible()


def test_runs_have_addresses_and_are_found_renamed_repeated_and_erased(
    context, page, first_visit, starter_url, server, audit
):
    console = first_visit(starter_url)
    title, listed = page.locator(".heading .title"), console.runs.get_by_role("listitem")
    console.use(server, "sk-remembered")
    page.get_by_label("Remember keys").check()
    console.run("Slow search")
    expect(console.result).to_be_visible()
    first = page.url
    assert re.fullmatch(re.escape(starter_url) + r"#run=[\w-]+", first)
    rename(console, "<b>März</b> report")

    console.button("Edit and run again").click()
    expect(page.get_by_label("Prompt")).to_have_value("Slow search")
    expect(page.get_by_label("OpenAI key")).to_have_count(0)
    console.run("Slow checkout")
    expect(console.result).to_contain_text("Slow checkout")
    page.go_back()
    expect(page.get_by_label("Prompt")).to_be_empty()
    page.go_back()
    expect(title).to_have_text("<b>März</b> report")
    page.reload()
    expect(title).to_have_text("<b>März</b> report")
    expect(console.result).to_contain_text("Slow search")
    audit()

    search = console.runs.get_by_label("Search runs")
    search.fill("report MÄRZ")
    expect(listed).to_contain_text(["März"])
    expect(listed).to_have_count(1)
    search.fill("nothing")
    expect(console.runs).to_contain_text("No run has those words")
    search.clear()
    console.button("Delete run").click()
    console.dialog.get_by_role("button", name="Delete").click()
    expect(listed).to_have_count(1)
    page.goto(first)
    expect(console.alert).to_contain_text("That run is not here")
    expect(page).to_have_url(starter_url)

    server.script = Answer("Still going", hang=True)
    console.run("Unfinished")
    expect(console.status).to_have_text("Running")
    page.evaluate("""async () => {
      const mob = await document.querySelector("mob-console").mob;
      await mob.run({ prompt: "Kept", mob: "desk", model: "rehearsal" });
      localStorage["mobpack:/other/:models"] = "another site's";
    }""")
    other = Console(context.new_page())
    other.page.goto(starter_url)
    other.page.get_by_label("Prompt").fill("A draft")
    expect(other.runs.get_by_role("listitem")).to_have_count(3)
    console.button("Delete everything").click()
    console.dialog.get_by_role("button", name="Delete").click()
    expect(console.dialog).to_be_hidden()
    for tab in console, other:
        expect(tab.runs).to_contain_text("Your runs will be listed here")
        expect(tab.button("Model: Anthropic")).to_be_visible()
        expect(tab.page.get_by_label("Prompt")).to_be_empty()
    assert sorted(page.evaluate(ALL_THAT_IS_STORED)) == ["format", "mobpack:/other/:models"]
    console.rehearse("It still works")
    expect(console.result).to_contain_text("no model ran")


def test_the_offline_copy_goes_too(browser, enter, starter_url):
    console = Console(enter(browser.new_context()).new_page())
    console.page.goto(starter_url)
    console.page.wait_for_function("() => navigator.serviceWorker.controller")
    assert f"mobpack-offline:{starter_url}" in console.page.evaluate(ALL_THAT_IS_STORED)
    console.button("Delete everything").click()
    console.dialog.get_by_role("button", name="Delete").click()
    expect(console.page.get_by_text("Runs deleted")).to_be_attached()
    assert set(console.page.evaluate(ALL_THAT_IS_STORED)) <= {"format"}


def test_a_guest_has_the_same_page_with_only_its_own_runs(
    page, first_visit, author, serve, server, audit, home, monkeypatch
):
    monkeypatch.setenv("MOBPACK_HOME", str(home))
    url = serve(author.write({"mobpack.toml": READER}), "--model", "openai/in-use")
    console = first_visit(f"{url}#token={TOKEN}")
    doc = page.get_by_role("group", name="Doc")
    file = {"name": "Größe.txt", "mimeType": "text/plain", "buffer": "Maß".encode()}
    doc.locator("input").set_input_files(file)
    page.get_by_label("Pages").fill("1")
    console.start.click()
    rename(console, "The owners")
    owners_run = page.url

    token = mobpack_json("mob", "grant", "reader", "ana", "--scope", "guest")["token"]
    page.goto(f"{url}#token={token}")
    expect(console.runs).to_contain_text("Your runs will be listed here")
    expect(page.get_by_role("button", name=re.compile("Model:|Served mob"))).to_have_count(0)
    console.button("About this team").click()
    expect(page.get_by_role("region", name="Team").locator("code")).to_have_text("openai/in-use")
    page.goto(owners_run)
    expect(console.alert).to_contain_text("That run is not here")

    doc.locator("input").set_input_files(file)
    page.get_by_label("Pages").fill("2")
    console.start.click()
    expect(console.result).to_contain_text("2 of Maß")
    rename(console, "Mine")
    page.reload()
    expect(console.runs.get_by_role("listitem")).to_contain_text(["Mine"])
    console.button("Edit and run again").click()
    expect(doc.get_by_role("listitem")).to_contain_text(["Größe.txt"])
    expect(page.get_by_label("Pages")).to_have_value("2")
    page.get_by_label("Pages").fill("3")
    console.start.click()
    expect(console.result).to_be_visible()
    assert last_text(server.requests[-1]) == "3 of Maß"

    console.button("Delete all runs").click()
    expect(console.dialog).to_contain_text("2 runs")
    audit()
    console.dialog.get_by_role("button", name="Delete").click()
    expect(console.runs).to_contain_text("Your runs will be listed here")
    page.goto(f"{url}#token={TOKEN}")
    expect(console.runs.get_by_role("listitem")).to_contain_text(["The owners"])
    expect(console.runs.get_by_role("listitem")).to_have_count(1)
