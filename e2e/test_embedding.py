"""`mobpack.js`, as another page would use it."""

import json

import pytest

from e2e.sites import Author, failure_of, load_mob, until, using
from tests.model_server import Answer, ModelServer, error, last_text

HELPER = """
[mobpack]
name = "helper"
version = "1.0.0"
[profiles.lead]
model = "openai/test"
instructions = "Help."
"""


@pytest.fixture(scope="module")
def helper_pack(author):
    return author.pack(HELPER)


def test_the_page_supplies_a_streaming_model_and_tools(bare_url, helper_pack, page):
    options = """{
      onProgress: (progress) => (window.steps ??= []).push(progress),
      pack: new Uint8Array(PACK),
      tools: [
        { name: "sales", description: "Sales of a region", readOnly: true,
          inputSchema: { type: "object", properties: { region: { type: "string" } } },
          run: async ({ region }, { identity }) => ({ region, total: 42, identity }) },
        { name: "broken", description: "Fails", run() { throw new Error("no such chart"); } },
      ],
      async *model({ messages, tools }) {
        window.offered = tools.map((tool) => tool.name);
        if (messages.at(-1).role !== "tool") {
          const sales = (region) => ({ name: "sales", arguments: { region } });
          return yield { toolCalls: [sales("north"), sales(7), { name: "broken" }] };
        }
        window.results = messages.filter((m) => m.role === "tool").flatMap((m) => m.blocks);
        yield "North ";
        yield { text: "sold 42 \\ud83d", usage: { inputTokens: 1000000, outputTokens: 4 } };
      },
    }"""
    load_mob(page, bare_url, options.replace("PACK", str(list(helper_pack.read_bytes()))))
    report, deltas = page.evaluate("""async () => {
      const run = await mob.start({ prompt: "How is the north?" });
      const kinds = (await Array.fromAsync(run.events())).map((event) => event.kind);
      return [await run.wait(), kinds.filter((k) => k.type === "text_delta").map((k) => k.delta)];
    }""")

    assert report["result"] == "".join(deltas) == "North sold 42 \ufffd"
    assert report["accounting"]["usage_total"]["input_tokens"] > 1_000_000
    assert {"sales", "broken"} <= set(page.evaluate("offered"))
    good, mistyped, broken = [result["content"] for result in page.evaluate("results")]
    assert json.loads(good) == {"region": "north", "total": 42, "identity": "lead"}
    assert "is not of type 'string'" in mistyped
    assert "no such chart" in broken
    steps = page.evaluate("steps")
    assert list({step["stage"]: 0 for step in steps}) == ["download", "start", "verify", "ready"]
    assert [step["fraction"] for step in steps] == sorted(step["fraction"] for step in steps)

    page.evaluate("mob.configure({ model: () => ({ txet: 'Oops' }) })")
    assert "txet" in page.evaluate("mob.run({ prompt: 'Again' })")["error"]["message"]


def test_a_model_in_a_page_is_told_of_the_built_in_tools(bare_url, author, page):
    """A build drops most docstrings, and these descriptions are docstrings."""
    pack = author.pack(HELPER + "tools = { builtins = true, comms = true, mob = true }")
    model = "({ tools }) => ((window.offered = tools), 'Seen.')"
    load_mob(
        page, bare_url, f"{{ pack: new Uint8Array({list(pack.read_bytes())}), model: {model} }}"
    )
    page.evaluate("mob.run({ prompt: 'Hello' })")
    offered = page.evaluate("offered")
    assert len(offered) > 5
    assert [tool["name"] for tool in offered if not tool["description"]] == []


def test_aborting_cancels_the_run_and_reaches_the_pages_model(bare_url, page):
    hang = "(_, { signal }) => new Promise(() => (window.signals ??= []).push(signal))"
    load_mob(page, bare_url, f"{{ model: {hang} }}")
    page.evaluate("""() => {
      window.stop = new AbortController();
      window.running = mob.run({ prompt: "Hello", signal: stop.signal });
    }""")
    until(page, lambda: page.evaluate("window.signals?.length") == 2)

    assert failure_of(page, "(stop.abort(), running)")["name"] == "AbortError"
    assert [run["status"] for run in page.evaluate("mob.runs()")] == ["canceled"]
    until(page, lambda: page.evaluate("signals.every((signal) => signal.aborted)"))

    assert (
        failure_of(page, "loadMob({ signal: AbortSignal.timeout(50) })")["name"] == "TimeoutError"
    )
    assert page.evaluate("(mob.close(), mob.closed)") is None
    assert failure_of(page, "mob.runs()")["code"] == "closed"
    until(page, lambda: not page.workers)


def test_a_lasting_mob_is_managed_and_remembers_across_a_reload(bare_url, page, enter):
    server = enter(
        ModelServer(lambda body: Answer(last_text(body)[-4:], hang="Slow?" in last_text(body)))
    )
    load_mob(page, bare_url, using(server))
    first = page.evaluate("""async () => {
      window.desk = await mob.createMob("desk");
      for (const name of ["ana", "ben", "cy"]) await desk.spawn("lead", name);
      await desk.wire("ana", "ben");
      await desk.wire("ana", "cy");
      await desk.unwire("ana", "cy");
      await desk.respawn("ben");
      await desk.retire("cy");
      return desk.ask("ana", "Say One.");
    }""")
    page.evaluate("""() => {
      window.stop = new AbortController();
      window.asking = desk.ask("ben", "Slow?", { signal: stop.signal });
    }""")
    until(page, lambda: any("Slow?" in last_text(body) for body in server.requests))
    assert failure_of(page, "(stop.abort(), asking)")["name"] == "AbortError"
    assert failure_of(page, "desk.spawn('nobody', 'dee')")["name"] == "MobpackError"

    load_mob(page, bare_url, using(server))
    second, members, history, events = page.evaluate("""async () => {
      const desk = await mob.createMob("desk"), types = [];
      for await (const { kind } of mob.events("desk", { after: 0 })) {
        if (types.push(kind.type) && kind.type === "member_retired") break;
      }
      const reply = await desk.ask("ana", "Say Two.");
      return [reply, await desk.members(), await desk.history("ana"), types];
    }""")

    assert (first, second) == ("One.", "Two.")
    assert {m["identity"]: m["wired_to"] for m in members} == {"ana": ["ben"], "ben": ["ana"]}
    replies = [m["blocks"][0]["text"] for m in history if m["role"] == "assistant"]
    assert replies[-2:] == ["One.", "Two."]
    assert events[0] == "mob_created"


def test_another_pack_loads_only_if_the_site_trusts_its_signer(
    author, installed, helper_pack, starter_pack, bare_template, tmp_path, page, enter
):
    site = author.site(starter_pack, "--template", bare_template)
    stranger = Author(tmp_path, [installed]).pack(HELPER)
    for name, pack in ("trusted", helper_pack), ("stranger", stranger):
        (site / f"{name}.mobpack").write_bytes(pack.read_bytes())
    load_mob(page, enter(author.serve(site)))

    assert failure_of(page, "mob.loadPack('stranger.mobpack')")["code"] == "unknown_signer"
    assert failure_of(page, "mob.loadPack('index.html')")["code"] == "not_a_pack"
    assert failure_of(page, "mob.loadPack(new Blob([]))")["code"] == "not_a_pack"
    assert page.evaluate("[mob.info.name, mob.site.providers]") == ["release-triage", ["anthropic"]]
    page.evaluate("mob.loadPack('trusted.mobpack')")
    assert page.evaluate("[mob.info.name, mob.site.providers]") == ["helper", ["openai"]]
    assert page.evaluate("mob.run({ prompt: 'Hi', model: 'rehearsal' })")["name"] == "helper"


def test_an_included_recording_replays_with_no_key(
    author, starter_pack, bare_template, page, enter
):
    server = enter(ModelServer())
    arguments = ("run", starter_pack, "-p", "Errors doubled", "-m", "openai/test", "--json")
    recorded = json.loads(
        author.mobpack(*arguments, "--record", "demo.json", env=server.env).stdout
    )
    site = author.site(starter_pack, "--template", bare_template, "--replay", "demo.json")
    load_mob(page, enter(author.serve(site)), "{ replay: true }")

    for _ in range(2):
        report = page.evaluate("mob.run(mob.site.replay)")
        assert report["outputs"] == recorded["outputs"]
        assert report["model"].startswith("replay/")
    assert len(server.requests) == 3


def test_the_console_drops_into_any_page(author, starter_pack, page, enter):
    site = author.site(starter_pack)
    (site / "host.html").write_text(
        '<!doctype html><script type="module" src="mob-console.js"></script><mob-console>'
    )
    page.goto(enter(author.serve(site)) + "host.html")
    page.get_by_role("textbox").first.wait_for()
    assert (
        page.evaluate("async () => (await document.querySelector('mob-console').mob).info.name")
        == "release-triage"
    )


def test_a_template_extends_the_page_with_its_own_files(author, starter_pack, page, enter):
    page_text = """\ufeff{% extends "mobpack/index.html" %}\r
      {% block body %}<h2>Ask {{ team.name }}</h2>{{ super() }}\r
        <script src="{{ static }}extra.js"></script><script>window.inline =\r\n"ran";</script>\r
      {% endblock %}"""
    files = {
        "index.html": page_text,
        "static/extra.js": "window.extra = 'ran'",
        "notes.txt": "Mine",
    }
    site = author.site(starter_pack, "--template", author.write(files))
    page.goto(enter(author.serve(site)))

    page.get_by_role("textbox").first.wait_for()
    assert page.get_by_role("heading", name="Ask release-triage").is_visible()
    assert page.evaluate("[window.extra, window.inline]") == ["ran", "ran"]
    assert not list(site.rglob("notes.txt"))


def test_thinking_in_the_text_of_a_pages_model_is_not_the_answer(bare_url, page):
    load_mob(page, bare_url, "{ model: () => '<think>Say no.</think>Yes.' }")
    assert page.evaluate("mob.run({ prompt: 'Well?' })")["result"] == "Yes."


ASKING = (
    HELPER
    + """
[flows.main.steps.law]
ask = "Which law?"
schema = { enum = ["Swiss", "French"] }

[flows.main.steps.review]
role = "lead"
depends_on = ["law"]
message = "Under {{ steps.law }} law"
"""
)


def test_a_question_is_answered_and_a_run_retried_at_the_runs_own_address(
    bare_url, author, page, enter
):
    own = enter(ModelServer([error(401, "Wrong key"), error(400, "Not today"), "Reviewed"]))
    other = enter(ModelServer())
    load_mob(page, bare_url, using(own))
    page.evaluate(
        "(pack) => mob.loadPack(new Uint8Array(pack))", [*author.pack(ASKING).read_bytes()]
    )
    asked = page.evaluate("""async () => {
      const run = await mob.start();
      for await (const { kind } of run.events()) if (kind.type === "question_asked") return kind;
    }""")
    run = json.dumps(asked["run_id"])
    answer = f"mob.answer({run}, {json.dumps(asked['question_id'])}, VALUE)"

    load_mob(page, bare_url, using(other))
    report = page.evaluate(f"mob.report({run})")
    assert report["status"] == "parked"
    assert [question["text"] for question in report["questions"]] == ["Which law?"]
    assert failure_of(page, answer.replace("VALUE", "'Swiss'"))["code"] == "missing_key"
    page.evaluate(f"mob.configure({using(own)}).then(() => mob.configure({using(other)}))")
    stopped = f"""(async () => {{
      const {{ stream_id }} = await mob.rpc("stream/open", {{ mob_id: "{report["mob_id"]}" }});
      await {answer.replace("VALUE", "'Swiss'")};
      while (!(await mob.rpc("stream/next", {{ stream_id }})).ended);
    }})()"""
    assert failure_of(page, stopped)["code"] == "unauthorized"
    assert page.evaluate(f"mob.resume({run})")["status"] == "failed"

    load_mob(page, bare_url, using(other))
    assert failure_of(page, f"mob.retry({run})")["code"] == "missing_key"
    page.evaluate(f"mob.configure({using(own)}).then(() => mob.configure({using(other)}))")
    report = page.evaluate(f"mob.retry({run}, {{ limits: {{ max_tokens: 5000 }} }})")
    assert report["outputs"] == {"law": "Swiss", "review": "Reviewed"}
    assert report["retries"] == 1
    assert other.requests == []
