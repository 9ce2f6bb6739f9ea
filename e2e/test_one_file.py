"""`web build -o NAME.html`, opened from disk."""

import base64
import json
import re

import pytest
from playwright.sync_api import expect

from e2e.consoles import Console
from e2e.sites import READY, failure_of, until, using
from tests.confinement.helpers import web_server
from tests.documents.samples import cell, docx, paragraph, pdf, xlsx
from tests.model_server import Answer, ModelServer, last_text
from tests.tools.python.helpers import parsed

READER = """
[mobpack]
name = "reader"
version = "1.0.0"

[input_schema]
type = "object"
properties.docs = { type = "array", items = { type = "string", format = "file" } }

[profiles.clerk]
model = "openai/test"
instructions = "Read."
tools.python = ["look"]

[tools.look]
function = "tools/kit.py:look"

[flows.main.steps.read]
role = "clerk"
message = '''{{ files.docs.0.text }} {{ files.docs.1.text }}
{{ files.docs.2.text }} {{ files.docs.3.text }}'''
"""

TOOL = '''
import js, os

async def look(urls: list[str]):
    """Say what a tool has."""
    reached = []
    for url in urls:
        try:
            reached.append(await (await js.fetch(url)).text())
        except Exception:
            pass
    stores = [name for name in ("indexedDB", "caches", "localStorage") if hasattr(js, name)]
    return {"inputs": len(os.listdir("in")), "reached": reached, "stores": stores}
'''

BRANDED = """{% extends "mobpack/index.html" %}
{% block head %}<link rel="stylesheet" href="{{ static }}brand.css">{% endblock %}
{% block body %}<header><img alt="Logo" src="{{ static }}logo.svg"></header>{% endblock %}
{% block start %}<script type="module">import "./{{ static }}own.js"</script>{% endblock %}
"""

OWN_SCRIPT = 'import { loadMob } from "../../mobpack.js"; window.own = loadMob({ replay: true })'

RUN_ON = """(files) => mob.run({
  files: { docs: files.map(([name, bytes]) => new File([new Uint8Array(bytes)], name)) },
})"""


@pytest.fixture(scope="module")
def starter_file(author, starter_pack):
    return author.site(starter_pack, output=author.folder / "my team's $& é.html")


def with_pack(page, change, output):
    """A copy of `page` whose pack has gone through `change`."""

    def changed(found):
        return found[1] + base64.b64encode(change(base64.b64decode(found[2])))

    output.write_bytes(re.sub(rb"(vnd\.mobpack[^>]*>)([^<]*)", changed, page.read_bytes()))
    return output


def test_from_disk_it_runs_resumes_after_a_reload_and_remembers_no_key(
    author, starter_file, tmp_path, context, page, enter
):
    asked, complaints = [], []
    context.on("request", lambda request: asked.append(request.url))
    page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
    holds = [True]
    server = enter(ModelServer(lambda _: Answer("Hm", hang=True) if holds else "Roll back."))
    page.goto(starter_file.as_uri())
    page.evaluate(READY)
    notices = page.get_by_role("complementary", name="About this file")
    expect(notices).to_contain_text("Only mobpack verify proves the signer, and only of the pack")
    expect(notices).to_contain_text("Runs are kept in this browser")
    assert [signer["name"] for signer in page.evaluate("mob.info.signers")] == ["me"]

    console = Console(page)
    console.use(server, key="sk-typed")
    expect(page.get_by_label("Remember keys")).to_have_count(0)
    console.run()
    until(page, lambda: server.requests)
    page.reload()
    page.evaluate(READY)
    assert "sk-typed" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    (run,) = page.evaluate("mob.runs()")
    holds.clear()
    page.evaluate(f"mob.configure({using(server)})")
    assert page.evaluate("(id) => mob.resume(id)", run["run_id"])["result"] == "Roll back."

    assert complaints == []
    assert {url for url in asked if not url.startswith(("blob:", server.origin))} == {
        page.url.partition("#")[0]
    }
    assert starter_file.stat().st_size < 10_000_000

    (other := tmp_path / "other.html").write_bytes(starter_file.read_bytes())
    page.goto(other.as_uri())
    page.evaluate(READY)
    assert page.evaluate("mob.runs()") == []


def test_from_disk_it_reads_documents_and_keeps_a_tool_from_storage_and_network(
    author, tmp_path, page, enter
):
    pack = author.pack(author.write({"mobpack.toml": READER, "tools/kit.py": TOOL}))
    file = author.site(pack, "--allow", "python", output=tmp_path / "reader.html")
    (beside := tmp_path / "notes.txt").write_text("hush")
    web = enter(web_server())
    urls = [f"http://127.0.0.1:{web.server_port}/", beside.as_uri()]
    server = enter(ModelServer([Answer(calls=[("look", {"urls": urls})]), "Read."]))
    page.goto(file.as_uri())
    page.evaluate(READY)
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
    assert web.seen == []
    assert page.evaluate("async (url) => (await fetch(url)).text()", urls[0]) == "hello"


def test_commands_read_the_pack_in_it_and_both_they_and_the_page_refuse_an_altered_one(
    author, starter_pack, starter_file, tmp_path, page
):
    def report(command, path):
        return json.loads(author.mobpack(command, path, "--json").stdout)

    assert report("inspect", starter_file) == report("inspect", starter_pack)
    verified = report("verify", starter_file)
    assert verified.pop("warnings") == [
        "this checks the pack in the page, and not the page around it"
    ]
    assert verified.items() <= report("verify", starter_pack).items()
    author.mobpack("run", starter_file, "--prompt", "Hello", "--model", "rehearsal")
    before = starter_file.read_bytes()
    assert "is a page" in author.mobpack("sign", starter_file, "--key", "me.key", status=2).stderr
    assert starter_file.read_bytes() == before

    unsigned = author.pack(key=None).read_bytes()
    swapped = with_pack(starter_file, lambda _: unsigned, tmp_path / "swapped.html")
    author.mobpack("verify", swapped, status=3)
    page.goto(swapped.as_uri())
    assert failure_of(page, "document.querySelector('mob-console').mob")["code"] == "unsigned"


def test_a_template_keeps_its_files_and_a_recording_plays(
    author, starter_pack, tmp_path, page, enter
):
    static = {
        "static/brand.css": "header { width: 77px }",
        "static/logo.svg": '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>',
        "static/own.js": OWN_SCRIPT,
    }
    template = author.write({"index.html": BRANDED, **static})
    server = enter(ModelServer(lambda _: "Recorded."))
    recording = tmp_path / "run.json"
    run = (
        "run",
        starter_pack,
        "--prompt",
        "Hello",
        "--model",
        "openai/test",
        "--record",
        recording,
    )
    author.mobpack(*run, env={"OPENAI_BASE_URL": server.base_url, "OPENAI_API_KEY": "unused"})
    options = ("--template", template, "--replay", recording)
    page.goto(author.site(starter_pack, *options, output=tmp_path / "own.html").as_uri())

    expect(page.locator("header")).to_have_css("width", "77px")
    assert page.get_by_alt_text("Logo").evaluate("(logo) => logo.naturalWidth") > 0
    expect(page.get_by_role("complementary", name="About this file")).to_be_visible()
    played = page.evaluate("own.then((mob) => mob.run(mob.site.replay))")
    assert played["result"] == "Recorded."
