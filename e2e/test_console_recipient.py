"""The page as its recipient meets it: the form, progress, the result and a chat, details closed."""

import gzip
import json
import threading

import pytest
from playwright.sync_api import expect

from e2e.console_fixtures import *  # noqa: F403
from e2e.consoles import Console
from e2e.sites import until
from tests.model_server import Answer, ModelServer, error, last_text

FORM_BYTES = 150_000
SAFARI = "Mozilla/5.0 (Macintosh) AppleWebKit/605.1.15 (KHTML) Version/26.0 Safari/605.1.15"
AN_HOUR_LATER = "() => { const now = Date.now; Date.now = () => now() + 3600_000; }"

UNSCHEMED = """
[mobpack]
name = "unschemed"
version = "2.0.0"

[profiles.clerk]
model = "openai/test"
instructions = "Echo."

[flows.main.steps.go]
ask = "Go on?"

[flows.main.steps.write]
role = "clerk"
depends_on = ["go"]
message = "{{ params.topic }} for {{ params.reader.name }}"

[flows.whole.steps.write]
role = "clerk"
message = "{{ params }}"
"""


@pytest.fixture
def console(first_visit, starter_url):
    return first_visit(starter_url)


def test_the_form_is_used_before_the_runtime_comes_and_nothing_is_lost(
    page, first_visit, starter_site, starter_url, server, audit
):
    held, let_through = [], []
    is_there = threading.Event()

    def only_the_form(route):
        path = route.request.url.removeprefix(starter_url) or "index.html"
        if (
            is_there.is_set()
            or path == "index.html"
            or path.startswith(("static/console-", "static/runtime-"))
        ):
            let_through.append(path)
            return route.continue_()
        return held.append(route)

    page.route(f"{starter_url}**", only_the_form)
    console = first_visit(starter_url)
    prompt = page.get_by_label("Prompt")
    prompt.fill("Checkout errors")
    sizes = [len(gzip.compress((starter_site / path).read_bytes())) for path in set(let_through)]
    assert sum(sizes) < FORM_BYTES
    expect(page.get_by_text("Checking who signed it")).to_be_visible()
    expect(page.get_by_text("Signed by")).to_have_count(0)
    expect(page.locator("[type=password], [type=radio]")).to_have_count(0)
    expect(page.get_by_text("More parameters")).to_have_count(0)
    audit()

    writing = Answer("Roll", hang=True)
    server.script = lambda body: writing if "triage note" in last_text(body) else "Seen"
    console.use(server)
    console.start.click()
    expect(page.get_by_text("It starts as soon as the page is ready")).to_be_visible()
    prompt.press("End")
    prompt.press_sequentially(" doubled")
    until(page, lambda: held)
    is_there.set()
    for route in held:
        route.continue_()

    progress = page.get_by_role("region", name="Progress").get_by_role("listitem")
    expect(progress).to_contain_text(["Done", "Done", "Lead is working"])
    expect(page.get_by_role("region", name="The answer so far")).to_contain_text("Roll")
    assert "Checkout errors doubled" in last_text(server.requests[0])
    expect(page.get_by_role("button", name="Signed by “me” (key ")).to_be_visible()
    expect(console.log.or_(console.members).or_(console.flow)).to_have_count(0)
    page.evaluate(AN_HOUR_LATER)
    expect(page.get_by_text("The model has sent nothing for 1 h 0 min")).to_be_visible()
    audit()

    console.button("Show details").press("Enter")
    expect(console.button("Hide details")).to_be_focused()
    expect(console.member("lead")).to_contain_text("Working")
    expect(console.log).to_contain_text("Write the triage note")


def test_a_models_fault_is_named_by_its_field_and_one_click_goes_on(page, console, server, audit):
    page.set_viewport_size({"width": 390, "height": 664})
    page.get_by_label("Prompt").fill("Typed once")
    page.reload()
    console.start.click()
    expect(page.get_by_label("Anthropic key")).to_be_focused()
    expect(console.alert).to_contain_text("needs your Anthropic key")
    expect(console.alert).to_be_in_viewport(ratio=1)

    address, key = page.get_by_label("OpenAI address"), page.get_by_label("OpenAI key")
    with ModelServer() as stopped:
        page.context.route(f"{stopped.origin}/**", lambda route: route.abort())
        console.use(stopped)
        console.start.click()
        expect(address).to_have_accessible_description(
            f"Cannot reach {stopped.origin.removeprefix('http://')}. "
            "Its server may be stopped, or the address may be wrong."
        )
    expect(address).to_have_attribute("aria-invalid", "true")
    expect(console.alert).to_be_in_viewport(ratio=1)

    server.script = error(401, "Incorrect API key")
    address.fill(server.base_url)
    key.fill("sk-wrong")
    console.button("Try again").click()
    expect(key).to_have_accessible_description(
        f"{server.origin.removeprefix('http://')} did not accept the key. "
        "It said: “Incorrect API key”"
    )
    expect(key).to_have_attribute("aria-invalid", "true")
    audit()

    refused_at = page.url
    server.script = error(503, "busy")
    key.fill("sk-right")
    console.button("Try again").click()
    expect(page.get_by_text("error 503; trying again for up to 5 minutes")).to_be_visible()
    page.evaluate(AN_HOUR_LATER)
    expect(page.get_by_text("The model has not answered for 1 h 0 min")).to_be_visible()
    server.script = "Roll back"
    expect(console.result).to_contain_text("Roll back")
    expect(page.locator(".notice")).to_have_count(0)
    assert page.url == refused_at
    assert "Typed once" in last_text(server.requests[-1])
    assert server.headers[-1]["authorization"] == "Bearer sk-right"


def test_a_chat_keeps_its_draft_queue_and_half_reply_and_waits_for_the_key(
    page, console, room_pack, server, audit
):
    note = ("send_message", {"peer_id": "scribe", "body": "Between us"})
    server.script = lambda body: Answer(calls=[note]) if last_text(body) == "Begin" else "Welcome"
    console.open_pack(room_pack, "room")
    console.use(server, "sk-typed")
    expect(console.start).to_have_text("Start chat")
    console.run("Begin")
    expect(console.log.locator(".reply").first).to_have_text("Welcome")
    expect(console.button("Delete run")).to_be_visible()
    expect(console.log).not_to_contain_text("Between us")
    page.evaluate("() => { navigator.clipboard.writeText = async (text) => (window.copy = text) }")
    console.log.get_by_role("button", name="Copy").first.click()
    assert page.evaluate("window.copy") == "Welcome"

    server.script = Answer("Half a repl", hang=True)
    console.say("Second")
    expect(console.log).to_contain_text("Half a repl")
    console.say("Third")
    expect(console.log.locator(".queued")).to_contain_text("Third")
    box = page.get_by_role("textbox", name="Message chair")
    box.fill("Fourth, not yet sent")
    server.script = lambda body: f"Re: {last_text(body)}"
    server.requests.clear()
    page.reload()

    expect(page.get_by_role("heading", name="Enter the key to go on")).to_be_visible()
    expect(page.get_by_role("heading", level=1)).to_have_text("room")  # not the site's own pack
    expect(console.log.locator(".cut-off")).to_contain_text(["Half a repl"])
    expect(console.log.locator(".cut-off")).to_contain_text("was interrupted")
    expect(console.log.locator(".queued")).to_contain_text("Third")
    expect(box).to_have_value("Fourth, not yet sent")
    audit()
    assert server.requests == []
    page.get_by_label("OpenAI key").fill("sk-typed")
    console.button("Use this key").click()
    expect(console.log.locator(".reply")).to_contain_text(["Re: Second", "Re: Third"])
    expect(console.log.locator(".heard")).to_have_text(["Begin", "Second", "Third"])
    expect(console.log.locator(".cut-off")).to_have_count(0)
    assert {headers["authorization"] for headers in server.headers} == {"Bearer sk-typed"}

    server.script = Answer("On and on", hang=True)
    box.press("Enter")
    expect(console.log).to_contain_text("On and on")
    console.button("Stop").click()
    expect(console.log).to_contain_text("The turn was stopped")


def test_the_form_asks_what_the_flow_reads_and_a_second_tab_follows_the_run(
    context, page, console, author, server
):
    console.open_pack(author.pack(UNSCHEMED), "unschemed")
    page.get_by_role("combobox", name="Task").select_option("whole")
    expect(page.get_by_text("More parameters")).to_be_visible()
    page.get_by_role("combobox", name="Task").select_option("main")
    expect(page.locator("form .field > span")).to_have_text(["Task", "Topic", "Reader"])
    other = Console(context.new_page())
    other.page.goto(page.url)
    expect(other.runs).to_contain_text("Your runs will be listed here")

    page.get_by_label("Topic").fill("Tides")
    page.get_by_label("Reader").fill(json.dumps({"name": "Ana"}))
    console.use(server)
    console.start.click()
    for tab in console, other:
        expect(tab.page).to_have_title("(1) Needs an answer · release-triage")
        expect(tab.runs.get_by_text("Needs an answer")).to_be_in_viewport()
    other.button("Open").click()
    expect(other.page.locator(".bar")).to_contain_text("unschemed 2.0.0")
    expect(other.page.get_by_text("Answer this in the tab that is running it")).to_be_visible()
    expect(other.button("Send answer")).to_have_count(0)

    server.script = Answer("The moon pulls", hang=True)
    page.get_by_role("textbox", name="Answer").fill("Yes")
    console.button("Send answer").click()
    expect(other.page.get_by_role("region", name="so far")).to_contain_text("The moon pulls")
    expect(other.page).to_have_title("Tides · Ana · release-triage")
    assert last_text(server.requests[0]) == "Tides for Ana"
    other.button("Cancel run").click()
    expect(console.status).to_have_text("Cancelled")

    # An answer that is sent before the key is given again loses neither form.
    other.page.close()
    server.script = "The sun too"
    console.button("Edit and run again").click()
    console.use(server, "sk-typed")
    console.start.click()
    answer = page.get_by_role("textbox", name="Answer")
    answer.fill("Again")
    page.reload()
    key = page.get_by_label("OpenAI key")
    expect(key).to_be_visible()
    console.button("Send answer").click()
    expect(console.alert).to_contain_text("key first")
    expect(key).to_be_focused()
    key.fill("sk-typed")
    console.button("Resume").click()
    expect(key).to_have_count(0)
    expect(console.alert).to_have_count(0)
    expect(answer).to_have_value("Again")
    console.button("Send answer").click()
    expect(console.result).to_contain_text("The sun too")


def test_safari_on_an_https_site_says_why_it_cannot_call_a_local_model(
    browser, enter, starter_site, server
):
    site = "https://site.test/"

    def host(route):
        route.fulfill(path=starter_site / (route.request.url.removeprefix(site) or "index.html"))

    context = enter(browser.new_context(user_agent=SAFARI, service_workers="block"))
    context.route(f"{site}**", host)
    # As WebKit does: a request that needs CORS is blocked, and any other passes.
    context.route(
        f"{server.origin}/**",
        lambda route: route.fulfill() if route.request.method == "HEAD" else route.abort(),
    )
    console = Console(context.new_page())
    console.page.goto(site)
    console.use(server)
    console.run()
    expect(console.alert).to_contain_text("Safari does not let an https:// page call plain HTTP")
    expect(console.alert).to_contain_text("Chrome, Edge or Firefox")
    expect(console.alert).not_to_contain_text("CORS")
