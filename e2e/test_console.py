"""The console on a static site: starting, watching, steering and resuming runs."""

import json
import threading

import pytest
from playwright.sync_api import expect

from e2e.console_fixtures import *  # noqa: F403
from e2e.consoles import CROWD, Console, stream_crowd
from e2e.sites import plain_host, until
from tests.model_server import Answer, error, last_text

KEY = "sk-typed-by-the-visitor"

FORM = """
[mobpack]
name = "form"
version = "1.0.0"

[input_schema]
type = "object"
required = ["service", "severity"]
properties.service = { type = "string", pattern = "^[a-z]+$", description = "In lower case" }
properties.severity = { enum = ["low", "high", 3] }
properties.error_rate = { type = "number", default = 0.5 }
properties.page_someone = { type = "boolean", title = "Wake the on-call" }
properties.regions = { type = "array", items = { type = "string" } }
properties.limits = { type = "object" }
properties.note = { type = "string" }

[profiles.clerk]
model = "openai/test"
instructions = "Echo."

[flows.main.steps.first]
role = "clerk"
message = "{{ params.service }}"

[flows.audit.steps.everything]
role = "clerk"
message = "{{ params }}"
"""

# The model answers too much, just before the console's first call of `method`.
FILL_THE_STORE = """async (method) => {
  const noise = Array.from({ length: 20000 }, () => crypto.randomUUID()).join();
  const mob = await document.querySelector("mob-console").mob;
  const [asked, due, rpc] = [Promise.withResolvers(), Promise.withResolvers(), mob.rpc.bind(mob)];
  if (method === "any time") due.resolve();
  let started = false;
  mob.rpc = async (name, ...rest) => {
    started ||= name === "run/start";
    if (started && name === method) {
      await asked.promise;
      due.resolve();
      await new Promise((later) => setTimeout(later));
    }
    return rpc(name, ...rest);
  };
  const tooMuch = () => (asked.resolve(), due.promise.then(() => noise));
  await mob.configure({ model: () => (window.terse ? "Short." : tooMuch()) });
}"""


def stalled(text="Thinking it over"):
    return Answer(text, hang=True)


def stored(page):
    return page.evaluate("JSON.stringify([{ ...localStorage }, { ...sessionStorage }])")


def test_the_page_paints_with_progress_before_python_arrives(page, visit, starter_url):
    held = []
    page.route("**/*.wasm", lambda route: held.append(route))
    console = visit(starter_url)
    page.wait_for_function("() => customElements.get('mob-console')")
    expect(page.get_by_role("heading", name="release-triage")).to_be_visible()
    expect(page.get_by_role("progressbar", name="Getting ready")).to_be_visible()
    until(page, lambda: held)
    held[0].continue_()
    console.wait_until_ready()
    expect(page.get_by_role("progressbar")).to_be_hidden()


def test_it_names_the_signer_and_loads_little_until_a_run(
    page, visit, author, starter_pack, starter_url
):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    visit(starter_url)
    verified = json.loads(author.mobpack("verify", starter_pack, "--json").stdout)
    (signer,) = verified["signers"]
    facts = page.get_by_role("region", name="Signature and powers")
    signed = f"Signed by “{signer['name']}”"
    for text in signed, signer["fingerprint"], verified["digest"], "no code":
        expect(facts).to_contain_text(text)
    expect(page.get_by_role("region", name="Flow")).to_contain_text("decision")
    assert all(url.startswith((starter_url, "blob:")) for url in asked)
    assert not [url for url in asked if url.endswith(("marked.js", "purify.js", "run.js"))]


def test_a_run_is_shown_as_it_goes_and_its_result_downloads(page, console, server):
    release = threading.Event()

    def script(body):
        if "triage note" in last_text(body):
            return Answer("## Roll back\n\n- **now**", input_tokens=1000, output_tokens=200)
        if "Rank" in last_text(body):
            release.wait(60)
        return Answer("Found it", input_tokens=100, output_tokens=50)

    server.script = script
    console.use(server, KEY)
    console.run()
    expect(console.step("impact")).to_contain_text("Completed")
    expect(console.step("causes")).to_contain_text("Running")
    expect(console.step("decision")).to_contain_text("Not started")
    expect(console.member("investigator")).to_contain_text("Working")
    expect(console.member("assessor")).to_contain_text("150 tokens")
    expect(console.members).not_to_contain_text("__flow_")
    expect(page.locator(".tokens")).to_contain_text("150 tokens (100 in, 50 out)")
    expect(console.log).to_contain_text("Rank the likely causes")  # it follows the work
    release.set()

    expect(console.result.get_by_role("heading", name="Roll back")).to_be_visible()
    expect(page.locator(".tokens")).to_contain_text("1.5K tokens")
    name, text = console.download("Download")
    assert name.endswith(".md") and text == "## Roll back\n\n- **now**"
    report = json.loads(console.download("Download report")[1])
    assert report["status"] == "completed" and report["outputs"]["causes"] == "Found it"
    console.step("impact").click()
    expect(console.log.locator(".reply")).to_have_text(["Found it"])
    assert {headers["authorization"] for headers in server.headers} == {f"Bearer {KEY}"}
    assert KEY not in stored(page)


def test_a_reply_streams_as_markdown_until_the_run_is_cancelled(console, server):
    server.script = stalled("So far **bold** and `code`")
    console.use(server)
    console.run()
    expect(console.log.locator(".streaming strong")).to_have_text("bold")
    console.button("Cancel run").click()
    expect(console.status).to_have_text("Cancelled")
    expect(console.step("causes")).to_contain_text("Cancelled")
    expect(console.log.locator(".streaming")).to_have_count(0)


def test_a_missing_key_and_a_refused_key_are_explained(page, console, server):
    console.run()
    expect(console.alert).to_contain_text("needs your Anthropic key")
    expect(page.get_by_label("Anthropic key")).to_be_focused()
    server.script = error(401, "Incorrect API key")
    console.use(server, KEY)
    console.run()
    expect(console.status).to_have_text("Failed")
    expect(console.alert).to_contain_text("Incorrect API key")
    expect(console.log).to_contain_text("Incorrect API key")


def test_a_rehearsal_is_labelled_and_stays_one_after_a_reload(page, console):
    console.rehearse("First")
    expect(console.result).to_contain_text("no model ran")
    console.button("New run").click()
    console.rehearse("Second")
    expect(console.status).to_have_text("Completed")
    page.reload()
    expect(console.runs.get_by_role("listitem")).to_contain_text(["Second", "First"])
    # The reload brings back the second run, of which all that follows is true as well.
    expect(page.get_by_role("heading", name="Second", exact=True)).to_be_visible()
    console.runs.get_by_role("button", name="First").click()
    expect(page.get_by_role("heading", name="First", exact=True)).to_be_visible()
    expect(console.log).to_contain_text("Write the triage note. <report> First")
    expect(page.get_by_text("Rehearsal: no model ran", exact=True)).to_be_visible()
    expect(console.step("decision")).to_contain_text("Completed")
    expect(console.log.locator(".reply")).to_have_count(1)
    console.say("And then?")
    expect(console.log.locator(".reply").nth(1)).to_contain_text("was asked: And then?")


def test_a_run_that_opens_slowly_does_not_replace_a_later_choice(page, console):
    console.rehearse("First")
    expect(console.status).to_have_text("Completed")
    console.button("New run").click()
    page.evaluate("""async () => {
      const mob = await document.querySelector("mob-console").mob;
      const [held, rpc] = [Promise.withResolvers(), mob.rpc.bind(mob)];
      mob.rpc = (name, ...rest) =>
        name === "run/get"
          ? (window.read = held.promise.then(() => rpc(name, ...rest)))
          : rpc(name, ...rest);
      window.letGo = () => (held.resolve(), read);
    }""")
    console.runs.get_by_role("button", name="First").click()
    console.button("New run").click()
    page.evaluate("letGo().then(() => new Promise((drawn) => setTimeout(drawn, 200)))")
    expect(page.get_by_label("Prompt")).to_be_visible()
    expect(console.result).to_be_hidden()


def test_the_authors_replay_plays_without_a_key(page, visit, enter, author, starter_pack, server):
    case = author.folder / "console-case.json"
    server.script = "As recorded"
    arguments = ("--prompt", "The recorded question", "--model", "openai/test", "--record", case)
    author.mobpack("run", starter_pack, *arguments, env=server.env)
    console = visit(enter(plain_host(author.site(starter_pack, "--replay", case))))
    page.get_by_label("Replay").check()
    expect(page.get_by_text("The recorded question")).to_be_visible()
    console.button("Play the replay").click()
    expect(console.result).to_contain_text("As recorded")
    expect(page.get_by_text("Replay: recorded answers")).to_be_visible()
    assert len(server.requests) == 3


def test_a_proxy_needs_no_key_even_to_resume(page, visit, enter, author, starter_site, server):
    server.script = stalled()
    console = visit(enter(author.serve(starter_site, "--proxy", env=server.env)))
    page.get_by_label("One model").check()
    page.get_by_label("Model name").fill("test")
    expect(page.get_by_text("server holds the OpenAI key")).to_be_visible()
    console.run()
    expect(console.log).to_contain_text("Thinking it over")
    server.script = "Done"
    page.reload()
    expect(console.status).to_have_text("Completed")


def test_the_form_follows_the_input_schema(page, console, author, server):
    console.open_pack(author.pack(FORM), "form")
    console.use(server)
    page.get_by_role("combobox", name="Task").select_option("audit")
    page.get_by_label("Service").fill("Checkout")
    page.get_by_label("Severity").select_option(label="3")
    page.get_by_label("Wake the on-call").check()
    page.get_by_label("Regions").fill("Zürich \r\n\nus-east")
    page.get_by_label("Limits").fill("{oops")
    console.button("Run").click()
    expect(console.alert).to_contain_text("“Limits” is not valid JSON")
    page.get_by_label("Limits").fill('{"cpu": 2}')
    console.button("Run").click()
    expect(console.alert).to_contain_text("does not match")
    expect(console.alert).not_to_contain_text("--param")
    page.get_by_label("Service").fill("checkout")
    console.button("Run").click()
    expect(console.step("everything")).to_contain_text("Completed")
    assert json.loads(last_text(server.requests[0])) == {
        "service": "checkout",
        "severity": 3,
        "error_rate": 0.5,
        "page_someone": True,
        "regions": ["Zürich", "us-east"],
        "limits": {"cpu": 2},
    }


def test_a_loop_shows_its_round_and_only_that_rounds_steps(page, console, author, server):
    author.mobpack("init", "panel", "--template", "review-panel")
    console.open_pack(author.pack(author.folder / "panel"), "panel")
    verdict = {"reason": "Too long", "changes": ["Cut it"], "approved": False}
    server.script = ["Draft", "Fine", "Fine", verdict, stalled()]
    console.use(server)
    console.run()
    expect(console.flow).to_contain_text("round 2 of 4")
    expect(console.step("draft")).to_contain_text("Running")
    expect(console.step("verdict")).to_contain_text("Not started")
    console.pick("editor")
    expect(console.log.get_by_role("definition")).to_have_text(["Too long", "Cut it", "false"])


def test_a_conversation_shows_wiring_tool_calls_and_who_wrote(page, console, room_pack, server):
    note = ("send_message", {"peer_id": "scribe", "body": "Take a note"})
    lost = ("send_message", {"peer_id": "nobody", "body": "Hello"})
    server.script = lambda body: Answer(calls=[note, lost]) if "Begin" in last_text(body) else "Ok"
    console.open_pack(room_pack, "room")
    console.use(server)
    console.run("Begin")
    expect(console.status).to_have_text("Completed")
    expect(console.member("chair")).to_contain_text("wired to scribe")
    calls = console.log.locator(".call")
    expect(calls.locator("summary")).to_contain_text(["answered", "failed"])
    calls.last.locator("summary").click()
    expect(calls.last.get_by_text("is not your peer")).to_be_visible()
    page.get_by_role("region", name="Who talks to whom").get_by_role(
        "button", name="scribe"
    ).click()
    expect(console.log.locator(".heard")).to_contain_text(["Message from chair Take a note"])


def test_a_member_is_messaged_stopped_respawned_and_retired(page, console, server):
    console.use(server)
    console.run()
    expect(console.status).to_have_text("Completed")
    console.button("Spawn").click()
    console.dialog.get_by_label("Role").select_option("assessor")
    console.dialog.get_by_label("Name").fill("no spaces")
    console.dialog.get_by_role("button", name="Spawn").click()
    expect(console.dialog.get_by_role("alert")).to_contain_text("must have no space")
    console.dialog.get_by_label("Name").fill("extra")
    console.dialog.get_by_label("First message").fill("Hello")
    console.dialog.get_by_role("button", name="Spawn").click()
    expect(console.log.locator(".reply")).to_have_text(["Re: Hello"])
    console.say("Hello")
    expect(console.log.locator(".reply")).to_have_text(["Re: Hello"] * 2)
    expect(console.log.locator(".heard")).to_have_text(["Hello"] * 2)

    server.script = stalled()
    console.say("Go on")
    console.button("Stop this turn").click()
    expect(console.log).to_contain_text("The turn was stopped")

    console.pick("lead")
    console.button("Respawn").click()
    console.dialog.get_by_role("button", name="Respawn").click()
    expect(console.member("lead")).to_contain_text("generation 2")
    expect(console.log).to_have_text("No messages yet.")

    console.pick("investigator")
    console.button("Retire").click()
    console.dialog.get_by_role("button", name="Retire").click()
    expect(console.member("investigator")).to_contain_text("Retired")
    page.reload()
    console.pick("investigator")
    expect(console.log.locator(".reply")).to_contain_text("Rank the likely causes")
    expect(console.button("Send")).to_be_hidden()


def test_after_a_reload_a_run_asks_for_its_key_and_then_resumes(page, console, server, audit):
    server.script = lambda body: stalled() if "Rank" in last_text(body) else "Early"
    console.use(server, KEY)
    console.run()
    expect(console.step("impact")).to_contain_text("Completed")
    expect(console.log).to_contain_text("Thinking it over")
    server.script = "Late"
    page.reload()
    expect(console.status).to_have_text("Interrupted")
    expect(console.step("impact")).to_contain_text("Completed")
    audit()
    assert len(server.requests) == 2
    page.get_by_label("OpenAI key").fill(KEY)
    console.button("Resume").click()
    expect(console.result).to_contain_text("Late")
    assert [headers["authorization"] for headers in server.headers] == [f"Bearer {KEY}"] * 4

    page.reload()
    console.say("More")
    page.get_by_label("OpenAI key").fill(KEY)
    console.button("Use this key").click()
    console.button("Send").click()
    expect(console.log.locator(".reply")).to_have_count(2)
    assert server.headers[4]["authorization"] == f"Bearer {KEY}"


def test_with_a_remembered_key_a_new_tab_resumes_by_itself(context, page, console, server):
    server.script = stalled()
    console.use(server, KEY)
    page.get_by_label("Remember keys").check()
    console.run()
    expect(console.log).to_contain_text("Thinking it over")

    other = Console(context.new_page())
    other.page.goto(page.url)
    expect(other.page.get_by_text("Another tab is running this")).to_be_visible()
    other.button("New run").click()
    server.script = "Done"
    page.close()
    other.runs.get_by_role("button", name="Completed").click()
    expect(other.result).to_contain_text("Done")
    assert server.headers[-1]["authorization"] == f"Bearer {KEY}"

    other.button("New run").click()
    assert KEY in stored(other.page)
    other.page.get_by_label("Remember keys").uncheck()
    assert KEY not in stored(other.page)


def test_a_dead_worker_is_reported_and_a_reload_resumes(page, console, server, audit):
    server.script = stalled()
    console.use(server)
    console.run()
    expect(console.log).to_contain_text("Thinking it over")
    server.script = "Done"
    page.workers[0].evaluate("setTimeout(() => self.close())")
    expect(page.get_by_role("heading", name="The team has stopped")).to_be_visible()
    audit()
    console.button("Reload").click()
    expect(console.status).to_have_text("Completed")


@pytest.mark.parametrize("fills_at", ["any time", "run/get", "run/list", "stream/next"])
def test_a_full_store_is_reported_and_resume_goes_on(context, page, visit, starter_url, fills_at):
    session, origin = context.new_cdp_session(page), {"origin": starter_url.rstrip("/")}
    session.send("Storage.overrideQuotaForOrigin", origin | {"quotaSize": 300_000})
    console = visit(starter_url)
    console.wait_until_ready()
    page.evaluate(FILL_THE_STORE, fills_at)
    console.run()
    expect(console.status).to_have_text("Interrupted")
    expect(console.alert).to_contain_text(["free some space"])
    expect(console.alert).to_have_count(1)
    expect(page.get_by_text("Working")).to_have_count(0)
    session.send("Storage.overrideQuotaForOrigin", origin)
    page.evaluate("window.terse = true")
    console.button("Resume").click()
    expect(console.result).to_contain_text("Short.")


def test_a_dropped_pack_is_verified_before_it_is_used(page, console, author, room_pack):
    def drop(data):
        files = page.evaluate_handle(
            """(bytes) => {
              const files = new DataTransfer();
              files.items.add(new File([new Uint8Array(bytes)], "sent.mobpack"));
              return files;
            }""",
            list(data),
        )
        page.locator("mob-console").dispatch_event("dragover", {"dataTransfer": files})
        expect(page.get_by_text("Drop a .mobpack")).to_be_visible()
        page.locator("mob-console").dispatch_event("drop", {"dataTransfer": files})

    console.rehearse()
    expect(console.status).to_have_text("Completed")
    drop(author.pack(CROWD, key=None).read_bytes())
    expect(console.alert).to_contain_text("“sent.mobpack” was not opened")
    expect(console.alert).to_contain_text("sign")
    expect(page.get_by_role("heading", level=1)).to_have_text("release-triage")
    drop(room_pack.read_bytes())
    expect(page.get_by_role("heading", level=1)).to_have_text("room")
    console.runs.get_by_role("button", name="Checkout").click()
    expect(console.step("decision")).to_contain_text("Completed")
    expect(page.get_by_role("heading", level=1)).to_have_text("release-triage")


def test_a_pack_that_does_not_load_is_explained(page, visit, starter_url):
    page.route("**/*.mobpack", lambda route: route.fulfill(body=b"not a pack" * 100))
    console = visit(starter_url)
    expect(page.get_by_role("heading", name="This team cannot start")).to_be_visible()
    expect(console.alert).to_contain_text("pack")


def test_fifty_members_stream_at_once_and_every_word_arrives(page, console, author):
    console.open_pack(author.pack(CROWD), "crowd")
    seen = stream_crowd(page, words=50)
    assert seen["deltas"] == 2500
    expect(console.step("write")).to_contain_text("50/50")
    console.pick("writer-37")
    words = [f"word{n}" if n % 25 else f"Part {n}" for n in range(50)]
    expect(console.log.locator(".reply p")).to_have_text(
        [" ".join(words[:25]), " ".join(words[25:])]
    )
