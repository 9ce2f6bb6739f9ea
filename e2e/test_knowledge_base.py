"""Searching a pack's documents in a page."""

import json
import os
import random

from e2e.sites import load_mob, plain_host, using
from mobpack_runtime.limits.web import KEEP_WHOLE_PACK_BYTES
from tests.documents.samples import cell, docx, paragraph, pdf, xlsx
from tests.model_server import Answer, ModelServer

TEAM = """
[mobpack]
name = "library"
version = "1.0.0"
[profiles.agent]
model = "openai/test"
tools.builtins = true
"""


def test_a_page_searches_office_files_with_no_parser_and_little_of_the_pack(
    author, bare_template, context, page, enter
):
    chance = random.Random(1)
    words = [chance.randbytes(4).hex() for _ in range(20_000)]
    files = {f"assets/{n}.txt": " ".join(chance.choices(words, k=500)) for n in range(2_000)}
    files |= {
        "mobpack.toml": TEAM,
        "assets/film.mp4": chance.randbytes(KEEP_WHOLE_PACK_BYTES),  # or a run keeps all of it
        "assets/a.pdf": pdf("Cover", "Søren's zebra"),
        "assets/b.docx": docx(paragraph("Fees", "H1"), paragraph("Zebras cost more")),
        "assets/c.xlsx": xlsx(Animals=[cell("zebra")]),
        "assets/d.txt": "客户可以在三十天内申请退款。".encode("gbk"),
    }
    pack = author.pack(author.write(files))
    calls = [
        ("search_assets", {"query": "soren zebra 退款"}),
        ("read_asset", {"path": "a.pdf", "offset": 7}),
    ]
    model = enter(ModelServer([Answer(calls=calls), "Done."]))
    responses = []
    context.on("response", lambda response: responses.append(response))
    site = author.site(pack, "--template", bare_template)
    load_mob(page, enter(author.serve(site)), using(model))

    assert page.evaluate("mob.run({ prompt: 'Go' })")["result"] == "Done."
    found, text = [m["content"] for m in model.requests[1]["messages"] if m["role"] == "tool"]
    places = {
        hit["path"]: hit.get("page") or hit.get("heading") or hit.get("sheet")
        for hit in json.loads(found)["hits"]
    }
    assert places == {
        "assets/a.pdf": 2,
        "assets/b.docx": "Fees",
        "assets/c.xlsx": "Animals",
        "assets/d.txt": None,
    }
    assert text == "Søren's zebra\n\n"
    parsers = ("/pdf.bin", "/word.bin", "/excel.bin", "/charsets.bin")
    assert not [response.url for response in responses if response.url.endswith(parsers)]
    sizes = [int(r.headers["content-length"]) for r in responses if "/pieces" in r.url]
    assert 0 < sum(sizes) < (pack.stat().st_size - KEEP_WHOLE_PACK_BYTES) / 4


def test_a_plain_host_serves_a_large_pack_lazily_and_a_new_version_costs_what_changed(
    author, bare_template, page, enter
):
    chance = random.Random(1)
    files = {f"assets/film-{n}.mp4": chance.randbytes(3 << 20) for n in range(8)}
    files["assets/notes.txt"] = chance.randbytes(400_000).hex()
    model = enter(ModelServer([Answer(calls=[("read_asset", {"path": "notes.txt"})]), "Read."] * 2))
    site = author.site(
        author.pack(author.write(files | {"mobpack.toml": TEAM})), "--template", bare_template
    )
    requests = []
    url = enter(plain_host(site, requests=requests))

    def bytes_for_a_run():
        requests.clear()
        load_mob(page, url, using(model))
        assert page.evaluate("mob.run({ prompt: 'Go' })")["result"] == "Read."
        assert files["assets/notes.txt"][:100] in model.requests[-1]["messages"][-1]["content"]
        return sum((site / path[1:]).stat().st_size for path in requests if "/pieces" in path)

    assert 400_000 < bytes_for_a_run() < 5 << 20
    assert max(file.stat().st_size for file in site.rglob("*")) <= 20 << 20

    for file in site.rglob("*"):
        os.utime(file, (1e9, 1e9))
    edited = author.pack(author.write(files | {"mobpack.toml": TEAM.replace("1.0.0", "1.0.1")}))
    author.site(edited, "--template", bare_template, output=site)
    written = [file for file in site.rglob("*.*") if file.stat().st_mtime != 1e9]
    assert sum(file.stat().st_size for file in written) < 100_000
    for file in site.rglob("*"):  # as a host does that dates every file by its deployment
        os.utime(file, (4e9, 4e9))
    assert bytes_for_a_run() < 100_000
    assert page.evaluate("mob.info.version") == "1.0.1"
