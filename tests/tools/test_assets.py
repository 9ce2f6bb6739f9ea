import unicodedata

import pytest

from mobpack_runtime.limits import search as limits
from mobpack_runtime.limits.tools import LISTED_ITEMS, PAGE_CHARS
from mobpack_runtime.pack import VerifiedPack
from mobpack_runtime.providers.scripted import reply, tool_call
from tests.documents.samples import PICTURE, cell, docx, paragraph, pdf, xlsx
from tests.tools.helpers import offered, play, source

POLICY = "# Refunds\n\nA café gets its money back\nwithin 14 days.\n"


@pytest.fixture
def ask(tmp_path):
    async def ask(files, *calls):
        files = {f"assets/{name}": data for name, data in files.items()}
        return (await play(source(tmp_path, "tools.builtins = true", files), *calls))[0]

    return ask


def search(query):
    return tool_call("search_assets", query=query)


def read(path, **arguments):
    return tool_call("read_asset", path=path, **arguments)


async def test_asset_tools_are_offered_only_with_assets(tmp_path):
    folder = source(tmp_path, "tools.builtins = true")
    assert "search_assets" not in offered((await play(folder))[1])
    source(folder, "tools.builtins = true\ntools.read_only = true", {"assets/a.md": POLICY})
    assert (await play(folder, read("a.md")))[0] == [POLICY]


async def test_a_file_saved_on_windows_reads_and_is_found_like_a_clean_one(ask):
    files = {"clean.md": POLICY, "win.md": "\ufeff" + POLICY.replace("\n", "\r\n")}
    clean, windows, found = await ask(
        files, read("clean.md"), read("win.md"), search("CAFE refund")
    )
    assert clean == windows == POLICY
    assert [hit["path"] for hit in found["hits"]] == ["assets/clean.md", "assets/win.md"]
    assert {hit["snippet"] for hit in found["hits"]} == {POLICY}


async def test_a_path_may_be_spelled_in_any_usual_way(ask):
    name = unicodedata.normalize("NFD", "faq/menü 1.md")
    spellings = ["assets/faq/menü 1.md", "./assets/faq/menü 1.md", "faq\\menü 1.md", name]
    assert await ask({name: POLICY}, *map(read, spellings)) == [POLICY] * 4


async def test_nothing_outside_assets_can_be_read(ask):
    answers = await ask({"a.md": POLICY}, read("../definition.json"), read("/definition.json"))
    assert [answer["error"] for answer in answers] == ["not_found"] * 2


async def test_what_cannot_be_searched_is_listed_and_named_with_the_cause(ask, monkeypatch):
    monkeypatch.setattr(limits, "MAX_INDEXED_CHARS", 1000)
    files = {
        "a.md": POLICY,
        "big.md": POLICY * 100,
        "data.bin": b"refund\0",
        "logo.png": b"refund",
        "scan.pdf": pdf(PICTURE),
    }
    listed, found, scan, big = await ask(
        files, tool_call("list_assets"), search("refund"), read("scan.pdf"), read("big.md")
    )
    assert [each["path"] for each in listed["assets"]] == [f"assets/{name}" for name in files]
    assert [hit["path"] for hit in found["hits"]] == ["assets/a.md"]
    assert found["not_searched"].startswith("4 files, such as assets/big.md, assets/data.bin")
    assert scan["error"] == "document_scanned" and "OCR" in scan["message"]
    assert big == POLICY * 100


async def test_a_hit_names_its_page_heading_or_sheet(ask):
    files = {
        "a.pdf": pdf("Cover", "The zebra clause"),
        "b.docx": docx(paragraph("Terms", "H1"), paragraph("Fees", "H2"), paragraph("A zebra")),
        "c.xlsx": xlsx(Animals=[cell("zebra")]),
    }
    (found,) = await ask(files, search("zebra"))
    by_path = {hit.pop("path"): hit for hit in found["hits"]}
    assert by_path == {
        "assets/a.pdf": {"page": 2, "offset": 7, "snippet": "The zebra clause\n\n"},
        "assets/b.docx": {
            "heading": "Terms > Fees",
            "offset": 0,
            "snippet": "# Terms\n\n## Fees\n\nA zebra\n\n",
        },
        "assets/c.xlsx": {"sheet": "Animals", "offset": 0, "snippet": "# Animals\n\n| zebra |\n\n"},
    }
    assert await ask({}, read("a.pdf", offset=7)) == ["The zebra clause\n\n"]


async def test_a_hit_deep_in_a_long_file_says_where_to_read(ask):
    text = "Nothing to see in this line é.\n" * 5000 + "The zebra clause applies.\n" + "More.\n" * 9
    found, first = await ask({"long.md": text}, search("zebra"), read("long.md"))
    (hit,) = found["hits"]
    assert "zebra clause" in hit["snippet"]
    assert first.startswith(text[:PAGE_CHARS]) and first.endswith(f"offset {PAGE_CHARS}]")
    assert await ask({}, read(hit["path"], offset=hit["offset"])) == [text[hit["offset"] :]]
    assert text[hit["offset"] :].startswith(hit["snippet"])


async def test_a_long_list_comes_in_pages(ask):
    files = {f"faq/{n:03}.md": "x" for n in range(LISTED_ITEMS + 1)} | {"other.md": "x"}
    first, rest = await ask(
        files,
        tool_call("list_assets", prefix="faq/"),
        tool_call("list_assets", prefix="assets/faq", offset=LISTED_ITEMS),
    )
    assert (len(first["assets"]), first["next_offset"]) == (LISTED_ITEMS, LISTED_ITEMS)
    assert rest == {"assets": [{"path": "assets/faq/200.md", "bytes": 1}], "total": 201}


async def test_the_runs_of_one_pack_share_one_index(ask, monkeypatch):
    paths, pack_read = [], VerifiedPack.read
    monkeypatch.setattr(
        VerifiedPack, "read", lambda p, path: paths.append(path) or pack_read(p, path)
    )
    first = await ask({"a.md": POLICY}, reply(search("money"), search("days")))
    assert await ask({}, search("money"), search("days")) == first
    assert paths.count("assets/a.md") == 2  # for the index, and for its snippets
