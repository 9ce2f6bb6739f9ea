"""A site's pack in pieces: what a deployment writes, and what a page fetches and stores."""

import json
import os
import random
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mobpack.packs import framed
from mobpack.packs.building import build
from mobpack.packs.keys import keygen
from mobpack.packs.opening import open_pack_now
from mobpack.packs.trust import add_key, trust_policy
from mobpack.platform.pack_reading import NativePlatform
from mobpack.web.folder import publish
from mobpack.web.pack_files import pack_files
from mobpack_runtime.browser.kept_packs import PacksInStore
from mobpack_runtime.pack import PackError
from mobpack_runtime.pack.pieces import parse_piece_list
from mobpack_runtime.ports import NetworkError
from mobpack_runtime.store.memory import MemoryStore
from tests.packs.helpers import EDITS, knowledge_base, make_team

SITE = Path("site")


class Host:
    """The site's folder, behind a cache that starts empty."""

    def __init__(self):
        self.cache = {}
        self.sent = 0

    async def fetch_file(self, url, cache):
        if cache == "reload" or url not in self.cache:
            if not Path(url).exists():
                raise NetworkError("HTTP 404")
            self.cache[url] = Path(url).read_bytes()
            self.sent += len(self.cache[url])
        return self.cache[url]


@pytest.fixture(autouse=True)
def trusted_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add_key(keygen("ana.key").public_file)


def deploy(**options):
    """The URL of the list of pieces."""
    file = Path(build("team", "team.mobpack", sign="ana.key", **options).path)
    with closing(open_pack_now(file)) as pack:
        files = pack_files(pack, file)
    publish(SITE, {"site.json": files.path.encode()}, files, {})
    return f"site/{files.path}"


def new_page(store, host):
    return PacksInStore(store, trust_policy(), NativePlatform(), host)


async def visit(page, url):
    return await page.open(await page.in_pieces(url, Path(url).read_bytes()))


def random_assets(count, size):
    chance = random.Random(1)
    return {f"assets/{number}.bin": chance.randbytes(size) for number in range(count)}


@pytest.mark.parametrize(
    ("count", "size", "format"),
    [(3, 200_000, "mobpack"), (600, 600, "mobpack"), (3, 200_000, "meerkat")],
)
async def test_the_pieces_give_the_signed_pack(count, size, format):
    make_team(files=random_assets(count, size), form="meerkat")
    url = deploy(format=format)
    assert bool(parse_piece_list(Path(url).read_bytes()).index_parts) == (count == 600)
    pack = await visit(new_page(MemoryStore(), Host()), url)
    await pack.check_all()
    assert [signer.name for signer in pack.signers] == ["ana"]
    assert await pack.read("assets/2.bin") == Path("team/assets/2.bin").read_bytes()


async def test_a_piece_is_checked_wherever_it_comes_from():
    make_team(files=random_assets(3, 200_000))
    url = deploy()
    store, host = MemoryStore(), Host()
    page = new_page(store, host)
    await page.keep(await visit(page, url))
    await store.commit([], {key: b"rot" for key, _ in await store.scan("pieces/")})
    host.cache = dict.fromkeys(host.cache, b"an error page")
    await (await visit(new_page(store, host), url)).check_all()

    largest = max(SITE.glob("static/pieces/*"), key=lambda file: file.stat().st_size)
    largest.write_bytes(largest.read_bytes()[::-1])
    with pytest.raises(PackError, match=largest.name):
        await (await visit(new_page(store, Host()), url)).check_all()
    await (await visit(new_page(store, Host()), deploy())).check_all()


async def test_versions_share_the_store_and_each_outlives_the_other():
    make_team(files=random_assets(3, 200_000))
    store = MemoryStore()

    async def stored():
        return sum(len(value) for _, value in await store.scan(""))

    async def drop_all_but(*digests):
        async def referenced():
            return digests

        before = await stored()
        freed = await new_page(store, Host()).drop_unreferenced(referenced)
        assert freed == before - await stored()

    digests = []
    for edition in "One", "Two":
        Path("team/skills/lead.md").write_text(edition)
        page = new_page(store, Host())
        pack = await visit(page, deploy())
        await page.keep(pack)
        digests.append(pack.digest)
    assert await stored() < 620_000
    SITE.rename("gone")
    await drop_all_but(digests[0])
    first = await new_page(store, Host()).reopen(digests[0])
    await first.check_all()
    assert await first.read("skills/lead.md") == b"One"
    await drop_all_but()
    assert await stored() == 0


@given(st.text(max_size=24), st.integers(), st.integers())
def test_a_list_names_only_pieces_of_a_bounded_size(name, size, first):
    listing = json.dumps({"mobpack_pieces": 1, "pieces": [["../" + name, size]], "first": first})
    with pytest.raises(PackError, match="malformed"):
        parse_piece_list(listing.encode())


@pytest.mark.parametrize("kind", ["notes and pictures", "scraps"])
async def test_a_deployment_and_a_returning_visitor_move_two_hundredths_of_the_pack(
    kind, monkeypatch
):
    if kind == "scraps":  # its index is 4% of it
        monkeypatch.setattr(framed, "_SMALL_FRAME_BYTES", 32 << 10)  # so that a small pack will do
        monkeypatch.setattr("mobpack.web.pack_files._JOINED_BYTES", 0)
        make_team(files=random_assets(3_000, 900) | {"assets/notes/150.md": "One more"})
        edits = list(EDITS.values())[:3]
    else:
        knowledge_base(notes=2_000)
        edits = EDITS.values()
    host = Host()
    await (await visit(new_page(MemoryStore(), host), deploy())).check_all()
    allowed = host.sent / 50
    for edit in edits:
        for file in SITE.rglob("*"):
            os.utime(file, (1e9, 1e9))
        edit()
        url = deploy()
        files = [file.stat() for file in SITE.rglob("*.*")]
        assert sum(file.st_size for file in files if file.st_mtime != 1e9) < allowed
        assert sum(file.st_size for file in files) < Path("team.mobpack").stat().st_size * 1.02
        host.sent = 0
        await (await visit(new_page(MemoryStore(), host), url)).check_all()
        assert host.sent < allowed
