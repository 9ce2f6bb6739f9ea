"""The index that a build ships, and the one that is made without it."""

import asyncio
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec import msgpack

from mobpack.cli import main
from mobpack.packs import search_index
from mobpack.packs.building import build, pack_for_now
from mobpack.packs.inspection.changes import diff
from mobpack.packs.unpacking import unpack
from mobpack.packs.validation import validate
from mobpack.platform.pack_reading import NativePlatform
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits import search as limits
from mobpack_runtime.pack import MemorySource, PackError, open_pack
from mobpack_runtime.pack.paths import SEARCH_FOLDER
from mobpack_runtime.search.files import CATALOG_PATH
from mobpack_runtime.search.library import Library
from mobpack_signing.trust import TrustPolicy
from tests.documents.samples import OLE, PICTURE, cell, docx, paragraph, pdf, xlsx
from tests.tools.helpers import source

ANYONE = TrustPolicy(policy="permissive")
OFFICE = {
    "assets/a.pdf": pdf("Cover", "The zebra clause"),
    "assets/b.docx": docx(paragraph("Fees", "H1"), paragraph("A zebra costs more")),
    "assets/c.xlsx": xlsx(Animals=[cell("zebra")]),
    "assets/d.html": "<h1>Zoo</h1><p class='stripes'>One zebra</p>",
    "assets/gbk.txt": "客户可以在三十天内申请退款。".encode("gbk"),
    "assets/western.txt": "Søren paid “twice” at the café.".encode("cp1252"),
    "assets/wide.txt": "A wide\r\nzebra".encode("utf-16"),
    "assets/plain.md": "\ufeff# Plain\r\n\r\nZebras graze.",
}
QUERIES = {"zebra": 6, "退款": 1, "soren cafe": 1, "stripes": 0}


class Counting(MemorySource):
    fetched = 0

    async def read(self, offset, length):
        self.fetched += length
        return await super().read(offset, length)


@pytest.fixture
def team(tmp_path):
    return lambda files, settings="tools.builtins = true": source(tmp_path / "t", settings, files)


def built(folder, name="pack.mobpack"):
    return Path(build(folder, folder.with_name(name)).path)


async def opened(data):
    return await open_pack(Counting(data), TrustPolicy(), NativePlatform(), from_folder=True)


async def found(data, query):
    pack = await opened(data)
    return await Library(pack).search(pack, query)


def unindexed(folder):
    file, _ = pack_for_now(folder)
    return file.getvalue()


async def has_index(data):
    return any(path.startswith(SEARCH_FOLDER) for path in (await opened(data)).files)


async def test_every_kind_is_found_alike_with_a_shipped_index_and_without(team):
    folder = team(OFFICE)
    shipped, made = built(folder).read_bytes(), unindexed(folder)
    assert await has_index(shipped) and not await has_index(made)
    for query, count in QUERIES.items():
        assert len(hits := await found(shipped, query)) == count
        assert hits == await found(made, query)


def test_a_built_pack_is_searched_and_read_with_no_parser(team):
    script = """
import asyncio, sys
from mobpack.packs.opening import open_pack
from mobpack_runtime.search.library import Library
from mobpack_signing.trust import TrustPolicy

async def main():
    pack = await open_pack(sys.argv[1], TrustPolicy(policy="permissive"))
    library = Library(pack)
    assert len(await library.search(pack, "zebra")) == 6
    assert all([await library.text(pack, number) for number in range(len(library.paths))])

asyncio.run(main())
assert not {"pypdf", "mammoth", "openpyxl", "chardet"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script, built(team(OFFICE))], check=True)


def test_the_build_names_each_asset_that_cannot_be_searched(team, tmp_path):
    causes = {
        "assets/cut.docx": (docx()[:99], "is damaged"),
        "assets/logo.png": (b"\x89PNG", "is not a kind of file"),
        "assets/old.doc": (OLE, "is in the format of Office 97"),
        "assets/scan.pdf": (pdf(PICTURE), "holds only pictures"),
    }
    folder = team(OFFICE | {path: data for path, (data, _) in causes.items()})
    warnings = build(folder, tmp_path / "pack").warnings
    for warning, (path, (_, cause)) in zip(warnings, causes.items(), strict=True):
        assert warning.startswith(f"cannot be searched: {path} {cause}")


def test_validate_names_the_assets_whose_kind_cannot_be_searched(team):
    assets = {"assets/logo.png": b"\x89PNG", "assets/notes.md": b"Zebras."}
    (found,) = validate(team(assets)).diagnostics
    assert found.severity == "warning"
    assert found.message.startswith("cannot be searched: assets/logo.png is not a kind of file")
    assert not validate(team(assets, settings="")).diagnostics
    found = validate(team(assets | {"assets/scan.pdf": pdf(PICTURE), "assets/a.docx": docx()[:99]}))
    named = [each.message.split()[3] for each in found.diagnostics]
    assert sorted(named) == ["assets/a.docx", "assets/logo.png", "assets/scan.pdf"]


def test_a_person_sees_the_index_as_one_line(team):
    pack = str(built(team({"assets/notes.md": b"Zebras."})))
    shown = CliRunner().invoke(main, ["inspect", pack]).output
    assert shown.count(".mobpack-search/") == 1
    assert shown.index("assets/notes.md") < shown.index(".mobpack-search/ (the search index, ")


async def test_a_pack_that_cannot_search_has_no_index_and_no_warning(team, tmp_path):
    report = build(team({"assets/scan.pdf": pdf(PICTURE)}, settings=""), tmp_path / "pack")
    assert not report.warnings and not await has_index(Path(report.path).read_bytes())


def test_a_build_repeats_in_another_process_and_after_unpacking(team, tmp_path, monkeypatch):
    pack = built(folder := team(OFFICE))
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    command = [sys.executable, "-m", "mobpack", "build", folder, "-o", tmp_path / "again"]
    subprocess.run(command, check=True, capture_output=True)
    unpack(pack, tmp_path / "unpacked", ANYONE)
    rebuilt = built(tmp_path / "unpacked", "rebuilt")
    assert pack.read_bytes() == (tmp_path / "again").read_bytes() == rebuilt.read_bytes()
    assert not diff(pack, folder).files.removed


async def test_a_pack_without_an_index_builds_to_the_same_bytes_after_unpacking(team, tmp_path):
    (tmp_path / "old").write_bytes(old := unindexed(team(OFFICE)))
    unpack(tmp_path / "old", tmp_path / "unpacked", ANYONE)
    assert built(tmp_path / "unpacked").read_bytes() == old


async def test_an_index_of_other_assets_is_never_used(team, tmp_path):
    unpack(built(team(OFFICE)), folder := tmp_path / "unpacked", ANYONE)
    (folder / "assets/a.pdf").write_bytes(pdf("An okapi"))
    for data in unindexed(folder), built(folder).read_bytes():
        assert [hit.path for hit in await found(data, "okapi clause")] == ["assets/a.pdf"]
        assert not await found(data, "clause")
    shutil.rmtree(folder / "assets")
    assert not await has_index(built(folder).read_bytes())


async def test_what_the_build_leaves_out_is_not_in_the_index(team):
    from cryptography.hazmat.primitives import serialization as s
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = Ed25519PrivateKey.generate().private_bytes(
        s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption()
    )
    data = built(team({"assets/a.txt": key, "assets/b.txt": "zebra"})).read_bytes()
    assert [hit.path for hit in await found(data, "begin private zebra")] == ["assets/b.txt"]


def many(count):
    chance = random.Random(1)
    words = [chance.randbytes(4).hex() for _ in range(20_000)]
    files = {f"assets/{n}.txt": " ".join(chance.choices(words, k=400)) for n in range(count)}
    return files | {"assets/7.txt": "A zebra."}


async def test_a_search_fetches_a_small_part_of_a_pack(team):
    pack = await opened(built(team(many(1500))).read_bytes())
    pack.source.fetched = 0
    assert [hit.path for hit in await Library(pack).search(pack, "zebra")] == ["assets/7.txt"]
    assert pack.source.fetched < pack.source.size / 20


async def test_an_altered_index_is_refused(team):
    data = bytearray(built(team(OFFICE)).read_bytes())
    data[-40] ^= 1
    with pytest.raises(PackError):
        await found(bytes(data), "zebra")


def word_file(*postings):
    data = msgpack.encode(postings)
    return msgpack.encode([" zebra ", [len(data)], data])


@pytest.mark.parametrize(
    ("path", "content"),
    [
        (CATALOG_PATH, b"\xc1"),
        (f"{SEARCH_FOLDER}*/words/0", word_file(999, 1)),
        (f"{SEARCH_FOLDER}*/words/0", word_file(0, 1, 1)),
        (f"{SEARCH_FOLDER}*/words/0", msgpack.encode([" zebra ", [], b""])),
        (f"{SEARCH_FOLDER}*/passages", msgpack.encode([])),
        (f"{SEARCH_FOLDER}*/texts/0", msgpack.encode([1])),
    ],
)
async def test_a_malformed_index_gives_a_plain_error(team, tmp_path, path, content):
    unpack(built(team(OFFICE)), tmp_path / "unpacked", ANYONE)
    next((tmp_path / "unpacked").glob(path)).write_bytes(content)
    with pytest.raises(InputError, match="index is malformed"):
        await found(unindexed(tmp_path / "unpacked"), "zebra")


async def test_a_pack_with_no_room_for_an_index_is_built_without(team, tmp_path, monkeypatch):
    monkeypatch.setattr(search_index, "MAX_FILES", len(OFFICE) + 3)
    report = build(team(OFFICE), tmp_path / "pack")
    assert "first search waits" in report.warnings[0]
    assert len(await found(Path(report.path).read_bytes(), "zebra")) == 6


async def test_indexing_lets_others_run_and_carries_on_after_a_cancel(team, monkeypatch):
    monkeypatch.setattr(limits, "INDEX_SLICE_SECONDS", -1)
    pack = await opened(unindexed(team({"assets/a.txt": "first " + "filler " * 9_000 + "last"})))
    library = Library(pack)
    searching = asyncio.create_task(library.search(pack, "last"))
    for _ in range(5):
        await asyncio.sleep(0)
    assert searching.cancel()
    await asyncio.wait([searching])
    assert len(await library.search(pack, "first")) == len(await library.search(pack, "last")) == 1
