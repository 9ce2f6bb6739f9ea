"""The pieces and copies of a pack that a site keeps."""

import asyncio
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mobpack.packs.building import build
from mobpack.packs.keys import keygen
from mobpack.packs.trust import add_key, revoke_key, trust_policy
from mobpack.platform.pack_reading import NativePlatform
from mobpack_runtime.browser.kept_packs import PacksInStore, PiecedSource
from mobpack_runtime.errors import RefusedError
from mobpack_runtime.pack import MemorySource
from mobpack_runtime.store.memory import MemoryStore
from tests.packs.helpers import PERMISSIVE, PROMPT, make_team

NO_HOST = SimpleNamespace(fetch_range=None)
DATA = bytes(range(200))
SPANS = st.lists(st.tuples(st.integers(0, 199), st.integers(0, 60)), max_size=12)


@given(SPANS)
def test_reads_give_the_packs_bytes_and_never_fetch_a_span_twice(spans):
    fetched = []

    async def fetch_range(url, offset, length):
        fetched.append(offset)
        return DATA[offset : offset + length]

    async def read_twice():
        source = PiecedSource(len(DATA), "pack", fetch_range)
        for _ in range(2):
            fetched.clear()
            for offset, length in spans:
                expected = DATA[offset : offset + length]
                assert await source.read(offset, len(expected)) == expected
        assert not fetched

    asyncio.run(read_twice())


async def test_a_revocation_stops_a_resume_until_another_key_signs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = MemoryStore()

    def new_page():
        return PacksInStore(store, trust_policy(), NativePlatform(), NO_HOST)

    async def run_signed_by(key):
        build(make_team(), "team.mobpack", sign=key)
        source, kept_packs = MemorySource((tmp_path / "team.mobpack").read_bytes()), new_page()
        pack = await kept_packs.open(source, from_folder=key is None)
        await kept_packs.keep(pack)
        kept = await store.scan("")
        await kept_packs.keep(pack)
        assert await store.scan("") == kept
        return pack.digest

    for name in "ana", "bo", "cy":
        add_key(keygen(f"{name}.key").public_file)
    digest = await run_signed_by("ana.key")
    assert await run_signed_by(None) == digest
    revoke_key("ana")
    with pytest.raises(RefusedError, match="revoked"):
        await new_page().reopen(digest)
    await run_signed_by("bo.key")
    await run_signed_by("cy.key")
    revoke_key("cy")
    pack = await new_page().reopen(digest)
    assert [signer.name for signer in pack.signers] == ["bo"]
    assert await pack.read("skills/lead.md") == PROMPT


async def test_only_packs_that_nothing_needs_are_dropped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = MemoryStore()
    digests = {}
    for name in "referenced", "spare", "open":
        page = PacksInStore(store, PERMISSIVE, NativePlatform(), NO_HOST)
        build(make_team(name, name=name), "team.mobpack")
        pack = await page.open(MemorySource((tmp_path / "team.mobpack").read_bytes()))
        await page.keep(pack)
        digests[name] = pack.digest

    async def referenced():
        return [digests["referenced"]]

    assert await page.drop_unreferenced(referenced) > 0
    keys = str([key for key, _ in await store.scan("")])
    assert [name for name, digest in digests.items() if digest in keys] == ["referenced", "open"]
