"""Files into and out of a run, in the console and through `mobpack.js`."""

import json
import re

import pytest
from playwright.sync_api import expect

from e2e.console_fixtures import *  # noqa: F403
from e2e.console_fixtures import TOKEN
from e2e.sites import failure_of, load_mob, plain_host, until
from tests.documents.samples import PICTURE, docx, paragraph, pdf
from tests.model_server import Answer, last_text

READER = """
[mobpack]
name = "reader"
version = "1.0.0"

[input_schema]
type = "object"
required = ["doc"]
properties.doc = { type = "string", format = "file", title = "Contract" }
properties.notes = { type = "array", items = { type = "string", format = "file" } }

[profiles.clerk]
model = "openai/test"
instructions = "Read."
tools.files = true

[flows.main.steps.go]
ask = "Ready?"

[flows.main.steps.read]
role = "clerk"
depends_on = ["go"]
message = "{{ files.doc.text }} {{ files.notes.1.text }}"
"""

PAGE_OUT = "<script>alert('Grüße')</script>"
DROPPED = """(files) => {
  const transfer = new DataTransfer();
  for (const [name, bytes] of files) transfer.items.add(new File([new Uint8Array(bytes)], name));
  return transfer;
}"""
STORED_FILES = """async () => {
  const result = (request) =>
    new Promise((done) => (request.onsuccess = () => done(request.result)));
  const database = await result(indexedDB.open((await indexedDB.databases())[0].name));
  const tables = [...database.objectStoreNames];
  const keysOf = (name) => result(database.transaction(name).objectStore(name).getAllKeys());
  const keys = (await Promise.all(tables.map(keysOf))).flat().map(String);
  database.close();
  return keys.filter((key) => key.startsWith("files/"));
}"""


@pytest.fixture(scope="module")
def reader_site(author):
    return author.site(author.pack(READER))


def drop(target, files):
    listed = [[name, list(data)] for name, data in files.items()]
    transfer = target.page.evaluate_handle(DROPPED, listed)
    target.dispatch_event("drop", {"dataTransfer": transfer})


@pytest.mark.parametrize("place", ["site", "served"])
def test_dropped_files_outlast_a_reload_and_what_is_written_downloads(
    place, page, visit, enter, author, reader_site, serve, server, audit
):
    fetched = []
    if place == "site":
        console = visit(enter(plain_host(reader_site, requests=fetched)))
        console.use(server)
    else:
        console = visit(f"{serve(author.write({'mobpack.toml': READER}))}#token={TOKEN}")
    contract = page.get_by_role("group", name="Contract")
    notes = page.get_by_role("group", name="Notes")
    console.button("Run").click()
    expect(contract.get_by_role("alert")).to_contain_text("needs a file")

    drop(page.get_by_role("heading", name="reader", level=2), {"scan.pdf": pdf(PICTURE)})
    drop(notes.locator(".zone"), {"a.txt": b"First", "<b>.md": b"Gone"})
    console.button("Remove <b>.md").click()
    word = {"name": "b.docx", "mimeType": "text/plain", "buffer": docx(paragraph("From Word"))}
    notes.locator("input").set_input_files(word)
    expect(notes.get_by_role("listitem")).to_contain_text(["a.txt", "b.docx"])
    assert "/pdf.bin" not in str(fetched)
    console.button("Run").click()
    expect(contract.get_by_role("alert")).to_contain_text("scan")
    expect(console.alert).to_have_count(1)
    if place == "site":
        assert "/pdf.bin" in str(fetched) and "/word.bin" not in str(fetched)
        assert page.evaluate(STORED_FILES) == []
    else:
        audit()

    drop(contract.locator(".zone"), {"Vertrag #1.pdf": pdf("From the PDF")})
    console.button("Run").click()
    expect(console.status).to_have_text("Needs an answer")
    page.reload()
    write = ("write_file", {"path": "out/site/a #1.html", "content": PAGE_OUT})
    server.script = [Answer(calls=[write]), "Written"]
    page.get_by_role("textbox", name="Answer").fill("Yes")
    console.button("Send answer").click()
    expect(page.get_by_role("region", name="Files")).to_contain_text("33 bytes")
    assert last_text(server.requests[0]).split() == ["From", "the", "PDF", "From", "Word"]
    assert console.download("Download site/a #1.html") == ("a #1.html", PAGE_OUT)
    if place == "served":
        audit()


def test_a_page_gives_and_gets_blobs(page, enter, reader_site):
    model = """({ messages }) => {
      if (messages.at(-1).role === "tool") return "Done";
      const content = messages[0].blocks[0].text.slice(-7);
      return { toolCalls: [{ name: "write_file", arguments: { path: "out/end.html", content } }] };
    }"""
    load_mob(page, enter(plain_host(reader_site)) + "licenses.txt", f"{{ model: {model} }}")
    assert failure_of(page, "mob.run({ files: { doc: 'a.pdf' } })")["code"] == "invalid_params"
    report = page.evaluate("""async () => {
      const doc = new File(["x".repeat(1 << 20), "y".repeat(1 << 20)], "long.txt");
      const run = await mob.start({ files: { doc, notes: [new Blob([]), new Blob(["the end"])] } });
      for await (const { kind } of run.events()) {
        if (kind.type === "question_asked") await mob.answer(run.runId, kind.question_id, "Yes");
      }
      return (window.report = await run.wait());
    }""")
    assert report["accounting"]["usage_total"]["input_tokens"] > (2 << 20) // 4
    got = "mob.file(report.run_id, 'end.html').then(async (b) => [b.type, await b.text()])"
    assert page.evaluate(got) == ["application/octet-stream", "the end"]
    assert failure_of(page, "mob.file(report.run_id, '../in/long.txt')")["code"] == "file_not_found"
    page.evaluate("mob.rpc('run/rm', { run_ids: [report.run_id] })")
    assert page.evaluate(STORED_FILES) == []


def review_of(body):
    number = re.search(r'<section number="(\d+)">', last_text(body))[1]
    finding = {"quote": "pays", "problem": f"={number}+ü", "suggestion": "Cap", "severity": "high"}
    return Answer(json.dumps({"summary": f"Part {number}", "findings": [finding]}))


def test_the_starter_gives_the_clis_files_though_reloaded_in_mid_map(
    page, visit, enter, author, server, tmp_path
):
    clauses = [
        paragraph(f"Clause {number}", "H1") + paragraph(f"The buyer pays {number} €.")
        for number in range(1, 9)
    ]
    contract = tmp_path / "contract.docx"
    contract.write_bytes(docx(*clauses))
    author.mobpack("init", tmp_path / "review", "--template", "document-review")
    pack = author.pack(tmp_path / "review")
    server.script = review_of
    options = "--allow", "python", "--model", "openai/test", "--file", f"doc={contract}", "--json"
    parked = json.loads(author.mobpack("run", pack, *options, env=server.env, status=4).stdout)
    answer = f"{parked['questions'][0]['question_id']}=Risks"
    options = "--allow", "python", "--answer", answer, "--output", tmp_path / "out"
    author.mobpack("resume", parked["run_id"], *options, env=server.env)

    def stalling(body):
        is_early = re.search(r'<section number="[1-5]">', last_text(body))
        return review_of(body) if is_early else Answer(hang=True)

    server.script = stalling
    console = visit(enter(plain_host(author.site(pack, "--allow", "python"))))
    console.use(server)
    page.get_by_role("group", name="Document").locator("input").set_input_files(contract)
    console.button("Run").click()
    page.get_by_role("textbox", name="Answer").fill("Risks")
    server.requests.clear()
    console.button("Send answer").click()
    expect(console.step("review")).to_contain_text("5 of 8")
    until(page, lambda: len(server.requests) == 8)
    server.script = review_of
    page.reload()
    expect(console.step("review")).to_contain_text("8 of 8", timeout=60_000)
    expect(console.status).to_have_text("Completed", timeout=90_000)  # a tool's worker starts
    assert len(server.requests) == 8 + 3
    for name in "findings.csv", "report.md":
        with page.expect_download() as started:
            console.button(f"Download {name}").click()
        assert started.value.path().read_bytes() == (tmp_path / "out" / name).read_bytes()
