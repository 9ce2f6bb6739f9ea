"""A model that runs in the page: SmolLM2 for answers, and a few bytes for the ways of weights."""

import json
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from e2e.consoles import Console
from e2e.sites import READY, failure_of, load_mob, plain_host
from mobpack_runtime.limits.web import WEIGHTS_PIECE_BYTES
from tests.local_model import weights_with_tools

TEAM = """
[mobpack]
name = "brief"
version = "1"

[profiles.one]
model = "openai/test"
instructions = "Be brief."
provider_params = { temperature = 0, max_output_tokens = 40 }

[flows.main.steps.plain]
role = "one"
message = "{{ params.prompt }}"

[flows.shaped.steps.city]
role = "one"
message = "{{ params.prompt }}"
schema = { type = "object", properties = { city = { enum = ["Paris", "Rome"] } }, required = ["city"], additionalProperties = false }
"""  # noqa: E501
QUESTION = "What is the capital of France?"
SLOW_MS = 300_000
STREAM = """async (prompt) => {
  const run = await mob.start({ flow: "shaped", prompt });
  let deltas = 0;
  for await (const event of run.events()) deltas += event.kind.type === "text_delta";
  return { deltas, ...(await run.wait()) };
}"""
CALL_A_TOOL = """async () => {
  const { promise, resolve, reject } = Promise.withResolvers();
  const properties = { city: { enum: ["Paris"] } };
  const inputSchema = { type: "object", properties, required: ["city"] };
  const tools = [{ name: "get_weather", description: "Weather.", inputSchema, run: resolve }];
  const other = await loadMob({ tools, store: false });
  const ran = other.run({ prompt: "Call get_weather for Paris." });
  ran.then((report) => reject(JSON.stringify(report)), reject);
  return promise;
}"""


def open_sealed(page, enter, site):
    """Gives the requests that the site gets from then on, and those of the page to any other."""
    late = []
    url = enter(plain_host(site, requests=late))
    foreign = []
    own = (url, "blob:", "data:")
    page.on("request", lambda asked: asked.url.startswith(own) or foreign.append(asked.url))
    page.goto(url)
    page.evaluate(
        """async () => void ({ loadMob: window.loadMob } = await import("./mobpack.js"))"""
    )
    accept = page.get_by_role("button", name="Download 145 MB and start")
    expect(accept).to_be_visible()
    assert not any("/weights-" in path for path in late)
    accept.click()
    page.evaluate(READY)
    late.clear()
    return late, foreign


@pytest.mark.outside_data
def test_a_sealed_page_streams_enforces_a_schema_and_calls_a_tool(author, page, enter):
    site = author.site(author.pack(TEAM), "--model", f"local/{weights_with_tools()}", "--sealed")
    late, foreign = open_sealed(page, enter, site)
    expect(page.get_by_text("This page is sealed")).to_be_visible()
    expect(page.locator("input[type=password]")).to_have_count(0)

    console = Console(page)
    console.run(QUESTION)
    expect(console.result).to_contain_text("Paris", timeout=SLOW_MS)
    assert len(page.workers) == 2  # the runtime's, and the engine's
    shaped = page.evaluate(STREAM, QUESTION)
    assert shaped["result"] == {"city": "Paris"}
    assert shaped["deltas"] > 1
    assert shaped["accounting"]["usage_total"]["output_tokens"] > 1
    assert shaped["accounting"]["cost_usd"] == 0
    assert failure_of(page, "mob.run({ prompt: 'Hi', model: 'openai/test' })")["code"] == "sealed"

    assert page.evaluate(CALL_A_TOOL) == {"city": "Paris"}
    assert len(page.workers) == 3  # another runtime, and the same engine
    assert late == foreign == []


@pytest.mark.soak
@pytest.mark.timeout(1200)
@pytest.mark.outside_data
def test_the_starter_answers_on_a_sealed_site(author, starter_pack, page, enter, tmp_path):
    # So small a model may ramble without end, so in this copy a full stop ends a reply.
    terse = tmp_path / "terse.gguf"
    edit = ["gguf.scripts.gguf_new_metadata", weights_with_tools(), terse, "--special-token"]
    subprocess.run([sys.executable, "-m", *edit, "eos", "."], check=True, capture_output=True)
    site = author.site(starter_pack, "--model", f"local/{terse}", "--sealed")
    late, foreign = open_sealed(page, enter, site)
    console = Console(page)
    console.run()
    expect(console.result).to_be_visible(timeout=3 * SLOW_MS)
    (run,) = page.evaluate("mob.runs()")
    assert (run["status"], run["model"]) == ("completed", "local")
    assert late == foreign == []


def test_weights_are_fetched_on_demand_checked_and_kept(
    author, starter_pack, bare_template, page, enter
):
    content = b"GGUF" + bytes(WEIGHTS_PIECE_BYTES)
    folder = author.write({"odd-00001-of-00002.gguf": content, "odd-00002-of-00002.gguf": b"GGUF"})
    model = f"local/{folder}/odd-00001-of-00002.gguf"
    site = author.site(starter_pack, "--model", model, "--template", bare_template)
    (first, last), (other,) = json.loads((site / "site.json").read_text())["model"]["files"]
    assert (site / first["path"]).read_bytes() + (site / last["path"]).read_bytes() == content
    assert "wllama" in (site / "licenses.txt").read_text()
    requests = []
    url = enter(plain_host(site, requests=requests))

    def fetched():
        paths = [path[1:] for path in requests if "/weights-" in path or "wllama" in path]
        requests.clear()
        return paths

    load_mob(page, url)
    assert page.evaluate("mob.run({ prompt: 'Hi', model: 'rehearsal' })")["status"] == "completed"
    assert fetched() == []

    (site / other["path"]).write_bytes(b"EVIL")
    refusal = failure_of(page, "mob.run({ prompt: 'Hi' })")
    assert refusal["code"] == "download_altered"
    assert other["path"] in refusal["message"]

    (site / other["path"]).write_bytes(b"GGUF")
    for _ in range(2):  # the engine starts afresh
        refusal = failure_of(page, "mob.run({ prompt: 'Hi' })")
        assert refusal["message"].startswith("llama.cpp cannot run odd: ")
        assert "version" in refusal["message"]

    damage = """async ([name, url]) => (await caches.open(name)).put(url, new Response("rot!"))"""
    page.evaluate(damage, [f"mobpack-weights:{url}", url + last["path"]])
    load_mob(page, url)
    assert page.evaluate("mob.localModel.heldBytes") == len(content) + 4
    fetched()
    page.evaluate("mob.localModel.download()")
    assert [path for path in fetched() if "/weights-" in path] == [last["path"]]


@pytest.mark.parametrize(
    ("model", "said"),
    [
        ("openai/gpt-5.5", "a site cannot hold the model 'openai/gpt-5.5'"),
        ("local/nowhere.gguf", "nowhere.gguf, where there is no file"),
    ],
)
def test_a_model_that_a_site_cannot_hold_is_refused(author, starter_pack, tmp_path, model, said):
    arguments = ("web", "build", starter_pack, "-o", tmp_path / "site", "--model", model)
    assert said in author.mobpack(*arguments, status=2).stderr
    assert not (tmp_path / "site").exists()
