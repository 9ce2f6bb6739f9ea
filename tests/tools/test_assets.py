import asyncio
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mobpack_runtime.limits.tools import LISTED_ITEMS, PAGE_CHARS
from mobpack_runtime.pack import VerifiedPack
from mobpack_runtime.providers.scripted import reply, tool_call
from mobpack_runtime.tools.builtins import assets
from mobpack_runtime.tools.builtins.search import TextIndex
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


async def test_what_is_not_text_or_is_too_large_is_listed_and_named_as_unsearched(ask, monkeypatch):
    monkeypatch.setattr(assets, "MAX_INDEXED_BYTES", 1000)
    files = {
        "a.md": POLICY,
        "big.md": POLICY * 100,
        "data.bin": b"refund\0",
        "logo.png": b"refund",
        "old.txt": POLICY.encode("cp1252"),
    }
    listed, found, old = await ask(
        files, tool_call("list_assets"), search("refund"), read("old.txt")
    )
    assert [each["path"] for each in listed["assets"]] == [f"assets/{name}" for name in files]
    assert [hit["path"] for hit in found["hits"]] == ["assets/a.md"]
    assert found["not_searched"].startswith("4 files") and "UTF-8" in old["message"]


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
    assert paths.count("assets/a.md") == 1


@given(st.text(), st.text())
def test_any_query_is_text_and_any_snippet_is_where_it_says(text, query):
    index = TextIndex()
    text = "word " + text.replace("\0", "")
    asyncio.run(index.add("a", text))
    (hit,) = index.search(f"word {query}")
    assert text[hit.offset :].replace("\x1f", " ").startswith(hit.snippet)
