"""Searching a pack's documents in a page."""

import json
import random

from e2e.sites import load_mob, using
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
    sizes = [int(r.headers["content-length"]) for r in responses if r.url.endswith(".mobpack")]
    assert sum(sizes) < (pack.stat().st_size - KEEP_WHOLE_PACK_BYTES) / 4
